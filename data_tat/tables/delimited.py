"""Read CSV and TSV files so that a stray quote, separator or line break never merges, splits or truncates an essay."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from data_tat.encoding import read_text_lines, require_text
from data_tat.errors import InputError, translate_read_errors
from data_tat.tables.cells import has_min_words
from data_tat.tables.columns import SAMPLE_ROW_COUNT, find_header
from data_tat.tables.table import NumberedRows, Table, build_table

csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))  # a long essay exceeds the default limit

_SINGLE_COLUMN_SEPARATOR = "\x1f"  # does not occur in text, so a single-column file keeps its commas
_QUOTED_FIELD_PATTERN = r'"(?:[^"]++|"")*+"'
_MIN_PROSE_WORDS = 6


class _Dialect(NamedTuple):
    separator: str
    skip_initial_space: bool = False  # a space follows each separator


class _Layout(NamedTuple):
    dialect: _Dialect
    header: list[str]
    header_end_line: int  # from 1; a quoted cell can span several lines
    title_rows: Sequence[list[str]]  # the rows above the header


class _Record(NamedTuple):
    line_number: int  # of the record's first line
    raw_text: str
    cells: list[str]
    is_repaired: bool = False  # its quoting was invalid, so its line was split at every separator


def read_delimited(path: Path, expected_columns: Sequence[str]) -> Table:
    """Open a CSV or TSV file and validate every row, so that an error is reported before any essay is processed.

    Args:
        path: The file. Its separator is detected, unless the first line declares it as "sep=;".
        expected_columns: Column names that help to detect the header and the separator.

    Returns:
        A table that reads the file again on each iteration.

    Raises:
        InputError: If the file is empty or binary, or has a malformed row.
    """
    first_lines = list(islice(read_text_lines(path), SAMPLE_ROW_COUNT))
    require_text("".join(first_lines), path)
    declaration = re.fullmatch(r'"?sep=(.)"?[,;\s]*', first_lines[0], re.IGNORECASE) if first_lines else None
    declaration_line_count = 1 if declaration else 0
    separators = declaration[1] if declaration else ",;\t|" if path.suffix.lower() == ".csv" else "\t,;|"
    layout = _detect_layout(first_lines[declaration_line_count:], separators, expected_columns)
    dialect, header = layout.dialect, layout.header
    if not any(cell.strip() for cell in header):
        raise InputError(f"{path} is empty. Give a table with a header and a row for each essay.")
    skipped_line_count = declaration_line_count + layout.header_end_line

    def iter_body_rows() -> NumberedRows:
        with translate_read_errors(path, "a CSV file"):
            lines = islice(read_text_lines(path), skipped_line_count, None)
            records = _parse_records(path, lines, skipped_line_count + 1, dialect, header)
            previous = None
            for row_number, record in enumerate(records, len(layout.title_rows) + 2):
                text = record.raw_text.strip()  # "" is an empty essay, and ``` closes a table pasted from a chat
                if text == '""' or (text != "```" and any(cell.strip() for cell in record.cells)):
                    _validate_record(path, record, previous, dialect, header)
                    previous = record
                    yield row_number, record.cells

    return build_table(str(path), path, enumerate(layout.title_rows, 1), header, iter_body_rows)


def _detect_layout(first_lines: list[str], separators: str, expected_columns: Sequence[str]) -> _Layout:
    """Return the layout for the separator that gives the highest-ranked header."""
    candidates = []
    for separator in separators:
        reader = csv.reader(first_lines, delimiter=separator, skipinitialspace=True)
        rows, end_lines = zip(*([(cells, reader.line_num) for cells in reader] or [([], 0)]), strict=True)
        index, rank = find_header(rows, expected_columns)
        header_lines = first_lines[end_lines[index - 1] if index else 0 : end_lines[index]]
        width = len(rows[index])
        skip_initial_space = width > 1 and "".join(header_lines).count(separator + " ") >= width - 1
        header = next(csv.reader(header_lines, delimiter=separator, skipinitialspace=skip_initial_space), [])
        dialect = _Dialect(separator if width > 1 else _SINGLE_COLUMN_SEPARATOR, skip_initial_space)
        candidates.append(((*rank, width), _Layout(dialect, header, end_lines[index], rows[:index])))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _parse_records(
    path: Path, lines: Iterator[str], line_number: int, dialect: _Dialect, header: list[str]
) -> Iterator[_Record]:
    """Yield records, and check their quoting against RFC 4180 because the csv module accepts any quoting."""
    separator, skip_initial_space = dialect
    escaped_separator = re.escape(separator)
    padding_pattern = " *+" if skip_initial_space else ""
    field_pattern = rf'{padding_pattern}(?:{_QUOTED_FIELD_PATTERN} *+|(?!")[^{escaped_separator}\r\n]*+)'
    record_pattern = re.compile(rf"{field_pattern}(?:{escaped_separator}{field_pattern})*+[\r\n]*")
    pushed_back_lines: deque[str] = deque()
    consumed_lines: list[str] = []

    def consume_lines() -> Iterator[str]:
        while line := pushed_back_lines.popleft() if pushed_back_lines else next(lines, ""):
            consumed_lines.append(line)
            yield line

    while True:
        try:
            cells = next(csv.reader(consume_lines(), delimiter=separator, skipinitialspace=skip_initial_space), None)
        except csv.Error:  # a cell exceeded the field size limit, which is far longer than any essay
            cause = "has a quotation mark that is not closed, or a cell of over 16 MB"
            raise _build_line_error(path, line_number, cause) from None
        if cells is None:
            return
        raw_text = "".join(consumed_lines)
        if record_pattern.fullmatch(raw_text) and not _has_merged_rows(consumed_lines, cells, separator):
            yield _Record(line_number, raw_text, cells)
            line_number += len(consumed_lines)
        else:
            # Essays contain commas and semicolons but rarely tabs, so only tabs delimit a row with invalid quoting.
            first_line = consumed_lines[0]
            cells = first_line.rstrip("\r\n").split(separator)
            is_repairable = separator == "\t" or (
                separator == _SINGLE_COLUMN_SEPARATOR and first_line.count('"') % 2 == 0
            )
            if not is_repairable or len(cells) != len(header):
                raise _build_line_error(path, line_number, "has a quotation mark that is not closed or not doubled")
            yield _Record(line_number, first_line, [_unquote_cell(cell) for cell in cells], is_repaired=True)
            pushed_back_lines.extendleft(reversed(consumed_lines[1:]))
            line_number += 1
        consumed_lines.clear()


def _has_merged_rows(lines: list[str], cells: list[str], separator: str) -> bool:
    """Return whether a multi-line record is several rows enclosed by two stray quotes that form a pair."""

    def classify_cells(cells: Iterable[str]) -> list[str]:
        return ["number" if re.fullmatch(r"\S{0,20}\d\S{0,20}", cell) else "text" if cell else "" for cell in cells]

    if len(lines) == 1 or len(cells) == 1:
        return False
    cell_types = classify_cells(cells)
    is_distinctive = separator == "\t" or "number" in cell_types  # prose with commas can match text-only cells
    return is_distinctive and all(classify_cells(line.rstrip("\r\n").split(separator)) == cell_types for line in lines)


def _unquote_cell(cell: str) -> str:
    if re.fullmatch(_QUOTED_FIELD_PATTERN, cell):
        return cell[1:-1].replace('""', '"')
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _validate_record(
    path: Path, record: _Record, previous: _Record | None, dialect: _Dialect, header: list[str]
) -> None:
    """Raise `InputError` if `record` appears to be part of an unquoted essay with separators or line breaks."""
    cells, width = record.cells, len(header)
    if any(cell.strip() for cell in cells[width:]):
        raise _build_line_error(path, record.line_number, f"has {len(cells)} cells, but the header has {width}")
    for index in range(1, len(cells)):
        left_cell, cell = cells[index - 1], cells[index]
        if (
            cell.startswith(" ")
            and cell[1:2].isalpha()
            and dialect.separator in ",;"
            and left_cell + dialect.separator + cell in record.raw_text
        ):
            exceeds_header = len(cells) > width or not any(name.strip() for name in header[index:])
            if exceeds_header or (has_min_words(left_cell, _MIN_PROSE_WORDS) and has_min_words(cell, 2)):
                cause = f"has a text that is split at a {dialect.separator!r}"
                raise _build_line_error(path, record.line_number, cause)
    if previous and width > 1 and not previous.raw_text.rstrip().endswith('"'):
        follows_unclosed_quote = previous.is_repaired and len(cells) < width
        continues_prose = has_min_words(previous.cells[-1], 3) and (
            has_min_words(cells[0], _MIN_PROSE_WORDS) or (len(cells) < width and cells[0].endswith((".", "!", "?")))
        )
        if follows_unclosed_quote or (
            continues_prose and (len(previous.cells) < width or not has_min_words(previous.cells[0], _MIN_PROSE_WORDS))
        ):
            raise _build_line_error(path, record.line_number, "seems to continue the text of the row before it")


def _build_line_error(path: Path, line_number: int, cause: str) -> InputError:
    return InputError(
        f"{path}: line {line_number} {cause}. Put each essay in double quotes and double the quotes inside it, "
        "or save the table as XLSX."
    )
