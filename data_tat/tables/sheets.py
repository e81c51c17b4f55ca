"""Read the cells of XLSX, XLS and ODS workbooks, and of the HTML tables that some systems export as XLS."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

lazy import lxml.html
lazy import odfdo
lazy import openpyxl
lazy import xlrd

from data_tat.encoding import decode_bytes
from data_tat.errors import InputError
from data_tat.file_validation import MAX_FILE_BYTES, check_byte_count, check_office_file
from data_tat.tables.cells import format_workbook_cell
lazy from data_tat.documents.html_reader import extract_html_paragraphs

MAX_XML_TAGS = 5_000_000  # about a million cells
MAX_CELL_COUNT = 10_000_000  # includes the empty cells to the left of and above non-empty ones
MAX_REPEATED_CHARACTERS = 100_000_000  # ODS stores a run of equal cells or rows once
_SIZE_LIMIT_ADVICE = "Save it as CSV, which has no limit."
_STRICT_NAMESPACE_PATTERN = re.compile(rb'(?<==")http://purl\.oclc\.org/ooxml/(\w+)/')


@dataclass
class Sheet:
    """One sheet of a workbook.

    Attributes:
        title: The name on its tab.
        is_hidden: Whether the workbook hides it.
        rows: The text of the cells of each non-empty row, by row number from 1.
    """

    title: str
    is_hidden: bool = False
    rows: dict[int, list[str]] = field(default_factory=dict)

    def add_row(self, number: int, cells: list[str]) -> None:
        """Store `cells` as row `number`, unless they are all blank."""
        if any(cell.strip() for cell in cells):
            self.rows[number] = cells


class _SizeCounter:
    """Counts a workbook's cells while they are read, because a small file can declare a huge area."""

    def __init__(self, path: Path) -> None:
        self._path, self._cell_count, self._character_count = path, 0, 0

    def add_cells(self, cell_count: int, character_count: int = 0) -> None:
        """Add to the totals, and raise `InputError` if one exceeds its limit."""
        self._cell_count += cell_count
        self._character_count += character_count
        if self._cell_count > MAX_CELL_COUNT or self._character_count > MAX_REPEATED_CHARACTERS:
            raise InputError(
                f"{self._path} is too large: the limit is an area of {MAX_CELL_COUNT:,} cells, with "
                f"{MAX_REPEATED_CHARACTERS:,} characters. {_SIZE_LIMIT_ADVICE}"
            )


def read_sheets(path: Path) -> list[Sheet] | None:
    """Read a workbook into memory.

    Args:
        path: An XLSX, XLS or ODS file. The format of an XLS file is detected from its contents.

    Returns:
        The non-empty sheets, or None if `path` is delimited text with the extension ".xls".

    Raises:
        InputError: If the workbook is encrypted or exceeds a size limit.
    """
    with path.open("rb") as file:
        prefix = file.read(1024)
    if path.suffix.lower() != ".xls" or prefix.startswith(b"PK\x03\x04"):
        check_office_file(path, MAX_XML_TAGS, _SIZE_LIMIT_ADVICE)
        iter_sheets = _iter_ods_sheets if path.suffix.lower() == ".ods" else _iter_xlsx_sheets
    elif prefix.startswith(xlrd.XLS_SIGNATURE):
        iter_sheets = _iter_xls_sheets
    elif decode_bytes(prefix).lstrip().startswith("<"):
        iter_sheets = _iter_html_sheets
    else:
        return None
    check_byte_count(path, path.stat().st_size, MAX_FILE_BYTES, _SIZE_LIMIT_ADVICE)
    return [sheet for sheet in iter_sheets(path) if sheet.rows]


def _iter_xlsx_sheets(path: Path) -> Iterable[Sheet]:
    """Return the sheets, with each formula replaced by its cached value."""
    data = _convert_strict_xlsx(path)
    sheets: dict[str, Sheet] = {}
    formula_cells: dict[tuple[str, int], list[str]] = {}
    for worksheet, number, cells in _iter_xlsx_rows(path, data, use_cached_values=False):
        sheet = sheets.setdefault(worksheet.title, Sheet(worksheet.title, worksheet.sheet_state != "visible"))
        if any(cell.data_type == "f" for cell in cells):
            formula_cells[sheet.title, number] = list(map(_format_xlsx_cell, cells))
        else:
            sheet.add_row(number, list(map(_format_xlsx_cell, cells)))
    for worksheet, number, cells in _iter_xlsx_rows(path, data, use_cached_values=True) if formula_cells else ():
        if sources := formula_cells.get((worksheet.title, number)):
            # A formula without a cached value keeps its source text, so that it is never mistaken for an empty cell.
            texts = [
                source if cell.value is None and cell.data_type == "n" else _format_xlsx_cell(cell)
                for source, cell in zip(sources, cells, strict=True)
            ]
            sheets[worksheet.title].add_row(number, texts)
    return sheets.values()


def _convert_strict_xlsx(path: Path) -> bytes:
    """Return the file's contents, with Strict Open XML namespaces replaced by the Transitional ones of openpyxl."""
    with zipfile.ZipFile(path) as archive:
        if not _STRICT_NAMESPACE_PATTERN.search(archive.read("_rels/.rels")):
            return path.read_bytes()
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as converted_archive:
            for member in archive.infolist():
                with archive.open(member) as stream:
                    content = stream.read(member.file_size)
                content = _STRICT_NAMESPACE_PATTERN.sub(rb"http://schemas.openxmlformats.org/\1/2006/", content)
                converted_archive.writestr(member.filename, content)
    return buffer.getvalue()


def _iter_xlsx_rows(path: Path, data: bytes, use_cached_values: bool) -> Iterator[tuple[Any, int, Any]]:
    """Yield (openpyxl worksheet, row number, openpyxl cells) for every row of every sheet that has cells."""
    counter = _SizeCounter(path)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # they concern features that do not affect cell values
        file = io.BytesIO(data)
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=use_cached_values, keep_links=False)
        with closing(workbook):
            for worksheet in workbook.worksheets:
                worksheet.reset_dimensions()  # some programs declare too few rows, and the others would be dropped
                for number, cells in enumerate(worksheet.iter_rows(), 1):
                    counter.add_cells(len(cells) + 1)
                    if cells:
                        yield worksheet, number, cells


def _format_xlsx_cell(cell: Any) -> str:
    if cell.value is None:
        return ""
    if isinstance(cell.value, str):
        return format_workbook_cell(openpyxl.utils.escape.unescape(cell.value), "General")
    if cell.data_type == "f":  # an array formula
        return str(getattr(cell.value, "text", "="))
    return format_workbook_cell(cell.value, cell.number_format or "General")


def _iter_xls_sheets(path: Path) -> Iterator[Sheet]:
    counter = _SizeCounter(path)
    options = {"formatting_info": True, "ragged_rows": True, "on_demand": True, "logfile": io.StringIO()}
    try:
        workbook = xlrd.open_workbook(file_contents=path.read_bytes(), **options)
    except xlrd.XLRDError as error:
        if "encrypted" not in str(error):
            raise
        raise InputError(f"{path} has a password. Save it without a password.") from None
    for index in range(workbook.nsheets):
        worksheet = workbook.sheet_by_index(index)
        sheet = Sheet(worksheet.name, bool(worksheet.visibility))
        for number, cells in enumerate(worksheet.get_rows(), 1):
            counter.add_cells(len(cells) + 1)
            sheet.add_row(number, [_format_xls_cell(workbook, cell) for cell in cells])
        workbook.unload_sheet(index)
        yield sheet


def _format_xls_cell(workbook: Any, cell: Any) -> str:
    if isinstance(value := cell.value, str):
        return format_workbook_cell(value, "General")
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return str(xlrd.error_text_from_code[value])
    format_key = workbook.xf_list[cell.xf_index].format_key
    formats, dates = openpyxl.styles.numbers, openpyxl.utils.datetime
    number_format = formats.BUILTIN_FORMATS.get(format_key) or workbook.format_map[format_key].format_str or "General"
    if cell.ctype == xlrd.XL_CELL_DATE and 0 <= value < 2_900_000:  # up to the year 9999
        epoch = dates.MAC_EPOCH if workbook.datemode else dates.WINDOWS_EPOCH
        value = dates.from_excel(value, epoch, formats.is_timedelta_format(number_format))
    return format_workbook_cell(bool(value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else value, number_format)


def _iter_ods_sheets(path: Path) -> Iterator[Sheet]:
    counter = _SizeCounter(path)
    document: Any = odfdo.Document(io.BytesIO(path.read_bytes()))  # its queries are not typed by element
    for table in document.body.get_elements("table:table"):
        style = document.get_style("table", table.style) if table.style else None
        is_hidden = style is not None and (style.get_properties() or {}).get("table:display") == "false"
        sheet, number = Sheet(table.name or "", is_hidden), 1
        # The iterators of odfdo would expand the million repeated empty rows that end a formatted sheet.
        for row in table.get_elements("descendant::table:table-row"):
            cells: list[str] = []
            width, row_count = 0, row.repeated or 1
            for cell in row.get_elements("table:table-cell|table:covered-table-cell"):
                cell_count = cell.repeated or 1
                if text := _format_ods_cell(cell):
                    counter.add_cells(row_count * (width + cell_count - len(cells)), row_count * cell_count * len(text))
                    cells += [""] * (width - len(cells)) + [text] * cell_count
                width += cell_count
            for offset in range(row_count if cells else 0):
                sheet.add_row(number + offset, cells)
            number += row_count
        yield sheet


def _format_ods_cell(cell: Any) -> str:
    """Return the cell's text. Its number format is derived from the text that the file stores for display."""
    text = "\n".join(paragraph.inner_text for paragraph in cell.get_elements("text:p|text:h"))
    if cell.type in (None, "string") or text.startswith("#"):  # "#" starts an error such as "#DIV/0!"
        return text or cell.get_attribute_string("office:string-value") or ""
    value = cell.value
    if cell.type == "date":
        has_time = isinstance(value, datetime.datetime) and value.time() != datetime.time()
        is_representable = value.year >= 1900 and getattr(value, "tzinfo", None) is None
        return format_workbook_cell(value, "yyyy-mm-dd" + " hh:mm:ss" * has_time) if is_representable else text
    if cell.type == "time":
        if datetime.timedelta() <= value < datetime.timedelta(days=1):
            return format_workbook_cell((datetime.datetime.min + value).time(), "hh:mm:ss")
        return format_workbook_cell(value, "[h]:mm:ss")
    if cell.type == "boolean":
        return format_workbook_cell(value, "General")
    digits = re.fullmatch(r"-?(\d+)(?:[.,](\d+))?\s*%?", text)
    number_format = "0" * len(digits[1]) if digits and text.startswith("0") else "0"
    number_format += f".{'0' * len(digits[2])}" if digits and digits[2] else ""
    if cell.type == "percentage":
        return format_workbook_cell(float(value), f"{number_format}%")
    is_exact = digits and float(f"{digits[1]}.{digits[2] or 0}") == abs(float(value))
    return format_workbook_cell(float(value), number_format if is_exact else "General")


def _iter_html_sheets(path: Path) -> Iterator[Sheet]:
    counter, markup = _SizeCounter(path), decode_bytes(path.read_bytes())
    if markup.count("<") > MAX_XML_TAGS:
        raise InputError(f"{path} is too large: the limit is {MAX_XML_TAGS:,} HTML tags. {_SIZE_LIMIT_ADVICE}")
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    tables = lxml.html.document_fromstring(markup.encode(), parser).xpath("//table[.//tr][not(ancestor::table)]")
    if not tables:
        raise InputError(f"{path} is HTML or XML without a table of rows. Open it, and save it as XLSX.")
    for table_number, table in enumerate(tables, 1):
        sheet, last_spanned_rows = Sheet(f"Table {table_number}"), dict[int, int]()  # by column index
        for number, row in enumerate(table.xpath("tr|*/tr"), 1):
            cells: list[str] = []
            for cell in row.xpath("td|th"):
                initial_width = len(cells)
                while last_spanned_rows.get(len(cells), 0) >= number:
                    cells.append("")
                column_span, row_span = (_get_span(cell, attribute) for attribute in ("colspan", "rowspan"))
                last_spanned_rows |= dict.fromkeys(range(len(cells), len(cells) + column_span), number + row_span - 1)
                cells += [_format_html_cell(cell), *[""] * (column_span - 1)]
                counter.add_cells(len(cells) - initial_width)
            sheet.add_row(number, cells)
        yield sheet


def _get_span(cell: Any, attribute: str) -> int:
    value = cell.get(attribute, "")
    return int(value) if re.fullmatch(r"[1-9]\d{0,3}", value) else 1


def _format_html_cell(cell: Any) -> str:
    if len(cell) == 0:  # exports write an essay's line breaks unescaped
        return str(cell.text or "").strip()
    cell.tag = "div"
    return "\n\n".join(extract_html_paragraphs(lxml.html.tostring(cell, encoding="unicode", with_tail=False)))
