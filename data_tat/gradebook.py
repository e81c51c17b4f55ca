"""Write CSV, TSV and XLSX gradebooks in which no text is evaluated as a formula."""

import csv
import datetime
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cache
from itertools import count, pairwise
from pathlib import Path
from typing import Any

lazy import openpyxl
lazy import xlsxwriter

from data_tat.atomic_io import write_file_atomically
from data_tat.errors import InputError
from data_tat.tables.cells import TypedCell, format_cell, is_number, normalize_key
from data_tat.tables.table import Table
from data_tat.tables.workbook import OVERFLOW_SHEET_TITLE

GRADEBOOK_TYPES = (".csv", ".tsv", ".xlsx")
COMMENTS_COLUMN = "comments"
CONTINUATION_MARKER = f" [continued on the sheet {OVERFLOW_SHEET_TITLE!r}]"

type CellValue = str | int | float | None

# Excel's limits.
_MAX_CELL_LENGTH = 32_767  # UTF-16 code units
_MAX_ROWS = 1_048_576
_MAX_COLUMNS = 16_384
_DATE_COLUMN_WIDTH = 20  # characters; a date that does not fit is displayed as "####"
_WRAPPED_COLUMN_WIDTH = 120  # characters
_ALERT_FORMAT = {"bold": True, "font_color": "#9C0006", "bg_color": "#FFC7CE"}
_MAX_HEADER_LENGTH = 1 << 20
_XLSXWRITER_SIGNATURE = b"<AppVersion>12.0000</AppVersion>"  # a program that saves a workbook writes its own version
# A number that a spreadsheet displays exactly as written: no leading zeros, and no digits lost to rounding.
_LOSSLESS_NUMBER_PATTERN = re.compile(r"(?=.{1,16}$)-?(?:0|[1-9][0-9]{0,10})(?:\.([0-9]+))?")


def write_gradebook(
    path: str | Path,
    input_columns: list[str],
    added_columns: list[str],
    rows: Iterable[tuple[dict[str, str], Sequence[CellValue]]],
    input_paths: Iterable[Path] = (),
    *,
    sheet_title: str = "Scores",
    wrapped_column: str | None = None,
    alert: tuple[str, str] | None = None,
) -> None:
    """Atomically write a table with the user's columns followed by the added columns.

    Args:
        path: The output file. Its extension selects the format.
        input_columns: The names of the user's columns.
        added_columns: The names of the columns to append. A name that is already in use gets the prefix "tat_".
        rows: For each row, the user's cells by column name, and one value for each of `added_columns`. None, NaN and
            infinite values are written as empty cells. In XLSX, a `TypedCell` keeps its value and number format.
        input_paths: Files that must not be replaced.
        sheet_title: The worksheet's title, in XLSX.
        wrapped_column: A column of long text to display in full, in XLSX.
        alert: A column's name, before any "tat_" is added, and a prefix. In XLSX, each row whose cell in that column
            starts with the prefix is highlighted. The highlight follows the row when the sheet is sorted.

    Raises:
        InputError: If the extension is not in `GRADEBOOK_TYPES`, `path` cannot be written, or the table exceeds
            the dimensions of an XLSX worksheet.
    """
    extension = Path(path).suffix.lower()
    if extension not in GRADEBOOK_TYPES:
        raise InputError(f"{path} is not a gradebook's name. End it with one of {', '.join(GRADEBOOK_TYPES)}.")
    header = list(input_columns)
    for name in added_columns:
        while normalize_key(name) in map(normalize_key, header):
            name = f"tat_{name}"
        header.append(name)
    column_indices = {name: index for index, name in enumerate([*input_columns, *added_columns])}
    indexed_alert = (column_indices[alert[0]], alert[1]) if alert else None
    if wrapped_column in column_indices:
        wrapped_column = header[column_indices[wrapped_column]]

    def iter_output_rows() -> Iterator[list[CellValue]]:
        yield list(header)
        for input_cells, values in rows:
            added_cells = [_normalize_value(value) for _, value in zip(added_columns, values, strict=True)]
            yield [*(input_cells.get(column, "") for column in input_columns), *added_cells]

    with write_file_atomically(path, input_paths) as temporary_path:
        if extension == ".xlsx":
            layout = len(input_columns), sheet_title, wrapped_column, indexed_alert
            _write_workbook(temporary_path, header, iter_output_rows(), *layout)
        else:
            with temporary_path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the BOM
                # All text is quoted, because spreadsheets may also split cells at semicolons and tabs.
                writer = csv.writer(file, delimiter="\t" if extension == ".tsv" else ",", quoting=csv.QUOTE_NONNUMERIC)
                writer.writerows(map(escape_formula, row) for row in iter_output_rows())


def is_gradebook_table(table: Table) -> bool:
    """Return whether `table` has the columns that this package adds to its output. It may have been edited since."""
    return _has_columns(table.columns, "model", "flags")


def find_result_columns(columns: Sequence[str]) -> list[str]:
    """Return those of a table's `columns` that hold a model's results, if the table is a gradebook."""
    if not _has_columns(columns, "model", "flags"):
        return []
    trait_names = [column.removesuffix("_raw") for column in columns if column.endswith("_raw")]
    patterns = [f"{re.escape(name.removeprefix('tat_'))}_(score|raw|level|low|high)" for name in trait_names]
    pattern = re.compile(f"(tat_)*({'|'.join(['tat_id|tat_name|model|flags|note|expected_length', *patterns])})")
    positional_columns = find_positional_columns(columns)
    return [column for column in columns if pattern.fullmatch(column) or column in positional_columns]


def find_positional_columns(columns: Sequence[str]) -> set[str]:
    """Return the columns of generated comments and of the model's revision.

    A teacher may have columns with those names, so they are identified by their position beside "model".
    """
    positional_columns = set()
    for column, next_column in pairwise(columns):
        if re.fullmatch(f"(tat_)*{COMMENTS_COLUMN}", column) and re.fullmatch("(tat_)*model", next_column):
            positional_columns.add(column)
        elif re.fullmatch("(tat_)*model", column) and re.fullmatch("(tat_)*revision", next_column):
            positional_columns.add(next_column)
    return positional_columns


def is_own_gradebook(path: str | Path) -> bool:
    """Return whether `path` holds scores from `write_gradebook`, so that replacing it loses none of the user's work.

    No row below the header is parsed. The result is False for an unreadable file, and for a gradebook that a
    spreadsheet has saved again, because the user may have typed labels into it.
    """
    return _has_columns(read_unedited_header(Path(path)), "model", "flags", "note", ".+_score", ".+_raw")


def read_unedited_header(path: Path) -> list[str]:
    """Return the header of a file from `write_gradebook`. It is empty for any other file, or one saved again since."""
    with suppress(Exception):  # parsers raise anything from KeyError to zlib.error
        if path.suffix.lower() in GRADEBOOK_TYPES and path.is_file():
            return _parse_unedited_header(path)
    return []


def _has_columns(columns: Sequence[str], *patterns: str) -> bool:
    keys = [normalize_key(column) for column in columns]
    return all(any(re.fullmatch(f"(tat_)*{pattern}", key) for key in keys) for pattern in patterns)


def _parse_unedited_header(path: Path) -> list[str]:
    """Return the header, or an empty list if another program saved the file last."""
    if path.suffix.lower() == ".xlsx":
        with zipfile.ZipFile(path) as archive, archive.open("docProps/app.xml") as properties:
            if _XLSXWRITER_SIGNATURE not in properties.read(_MAX_HEADER_LENGTH):
                return []
        with closing(openpyxl.load_workbook(path, read_only=True)) as workbook:
            return [format_cell(value) for value in next(workbook.worksheets[0].values)]
    with path.open(encoding="utf-8", newline="") as file:
        text = file.read(_MAX_HEADER_LENGTH)
    # Spreadsheets drop the BOM or the quotes around a header's cells.
    header_match = re.match(r'\ufeff((?:"[^"]*+"[,\t]?)++)\r\n', text)
    return re.findall(r'"([^"]*)"', header_match[1]) if header_match else []


def _normalize_value(value: CellValue) -> CellValue:
    """Format text as a cell, and replace a non-finite number with None."""
    if isinstance(value, str):
        return format_cell(value)
    return value if value is not None and math.isfinite(value) else None


def escape_formula(value: CellValue) -> CellValue:
    """Prevent a spreadsheet from evaluating a CSV or TSV cell as a formula.

    Args:
        value: The cell's value.

    Returns:
        `value` with a leading apostrophe if it is non-numeric text that starts like a formula, otherwise `value`.
    """
    if isinstance(value, str) and re.match(r"[\s\0]*[=+\-@＝＋－＠]", value) and not is_number(value):
        return f"'{value}"
    return value


def unescape_formula(cell: str) -> str:
    """Return `cell` without the apostrophe that `escape_formula` adds."""
    return cell[1:] if cell.startswith("'") and escape_formula(cell[1:]) == cell else cell


def _write_workbook(
    path: Path,
    header: list[str],
    rows: Iterable[list[CellValue]],
    input_column_count: int,
    sheet_title: str,
    wrapped_column: str | None,
    alert: tuple[int, str] | None,
) -> None:
    """Write `rows`, which start with the header, as XLSX. Text over the cell limit continues on a second sheet."""
    workbook = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True})
    sheet = workbook.add_worksheet(sheet_title)
    overflow_row_indices = count()

    @cache
    def get_format(number_format: str) -> Any:
        # A built-in format is written by its index, so that a date is still displayed in the user's locale.
        index = openpyxl.styles.numbers.builtin_format_id(number_format)
        return workbook.add_format(
            {"num_format": index or number_format} | ({"valign": "top"} if wrapped_column else {})
        )

    header_format = workbook.add_format({"bold": True})
    sheet.freeze_panes(1, 0)
    for column_index, name in enumerate(header):
        is_wrapped = name == wrapped_column
        width = _WRAPPED_COLUMN_WIDTH if is_wrapped else min(max(len(name) + 2, 10), 40)
        # Wrapped text makes a row tall, so its other cells are aligned with the first line.
        column_format = workbook.add_format({"valign": "top", "text_wrap": is_wrapped}) if wrapped_column else None
        sheet.set_column(column_index, column_index, width, column_format)
    has_alert = False
    try:
        for row_index, row in enumerate(rows):
            has_alert |= bool(alert and str(row[alert[0]]).startswith(alert[1]))
            if row_index == _MAX_ROWS or len(row) > _MAX_COLUMNS:
                raise InputError(
                    f"{path.name} would have more rows or columns than a workbook holds. Write a CSV file."
                )
            for column_index, value in enumerate(row):
                if value is None or value == "":
                    continue
                is_input_cell = row_index > 0 and column_index < input_column_count
                if not isinstance(value, str):
                    sheet.write_number(row_index, column_index, value)
                elif isinstance(value, TypedCell):
                    sheet.write(row_index, column_index, value.value, get_format(value.number_format))
                    if isinstance(value.value, datetime.date):
                        sheet.set_column(column_index, column_index, _DATE_COLUMN_WIDTH)
                elif is_input_cell and (number_match := _LOSSLESS_NUMBER_PATTERN.fullmatch(value)):
                    number_format = f"0.{'0' * len(number_match[1])}" if number_match[1] else "General"
                    sheet.write_number(row_index, column_index, float(value), get_format(number_format))
                else:
                    text = _move_overflow(workbook, overflow_row_indices, row_index, column_index, value)
                    _write_text(sheet, row_index, column_index, text, None if row_index else header_format)
        if alert and has_alert:
            cell_reference = xlsxwriter.utility.xl_rowcol_to_cell(1, alert[0], col_abs=True)
            criteria = f'=LEFT({cell_reference},{len(alert[1])})="{alert[1]}"'
            rule = {"type": "formula", "criteria": criteria, "format": workbook.add_format(_ALERT_FORMAT)}
            sheet.conditional_format(1, 0, row_index, len(header) - 1, rule)
    finally:
        try:
            workbook.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # unwrap the OSError, which `write_file_atomically` translates


def _move_overflow(
    workbook: Any, overflow_row_indices: Iterator[int], row_index: int, column_index: int, text: str
) -> str:
    """Return the part of `text` that fits in a cell, and append any remainder to the overflow sheet."""
    if len(text.encode("utf-16-le")) // 2 <= _MAX_CELL_LENGTH:
        return text
    sheet = workbook.get_worksheet_by_name(OVERFLOW_SHEET_TITLE) or workbook.add_worksheet(OVERFLOW_SHEET_TITLE)
    overflow_row_index = next(overflow_row_indices)
    chunk_size = _MAX_CELL_LENGTH // 2 - len(CONTINUATION_MARKER)
    chunks = [text[start : start + chunk_size] for start in range(0, len(text), chunk_size)]
    cell_reference = xlsxwriter.utility.xl_rowcol_to_cell(row_index, column_index)
    for overflow_column_index, chunk in enumerate([cell_reference, *chunks[1:]]):
        _write_text(sheet, overflow_row_index, overflow_column_index, chunk)
    return chunks[0] + CONTINUATION_MARKER


def _write_text(sheet: Any, row_index: int, column_index: int, text: str, cell_format: Any = None) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # write_string would emit this as unescaped XML
        formats = [cell_format] if cell_format else []
        sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:], *formats)
    else:
        sheet.write_string(row_index, column_index, text, cell_format)
