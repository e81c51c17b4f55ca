"""Read one essay from each row of a table."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from data_tat.documents.loading import read_document
from data_tat.errors import InputError, Message, Parameter
from data_tat.essay_type import Essay
from data_tat.file_references import AllowFiles, FileReferenceResolver
from data_tat.gradebook import CONTINUATION_MARKER, is_gradebook_table, unescape_formula
from data_tat.marking_sheet import ID_COLUMN, NAME_COLUMN, TEXT_COLUMN, is_marking_sheet, is_reserved_column, join_text
from data_tat.tables.cells import has_min_words, is_number
from data_tat.tables.columns import (
    MIN_ESSAY_WORDS,
    find_id_column,
    find_name_columns,
    is_essay_column_name,
    matches_most_cells,
)
from data_tat.tables.essay_columns import find_essay_columns, find_part_columns, is_continuation_column
from data_tat.tables.markup import strip_markup
from data_tat.tables.profiles import is_sentence
from data_tat.tables.table import Row, Table, format_names, format_row_numbers

_UNANSWERED_MARKERS = ("<Unanswered>", "-")  # Blackboard and Moodle write these for a question without an answer


def get_class_names(table_name: str, sheet_column: str | None, essay: Essay) -> tuple[str, ...]:
    """Return the names of a table essay's classes: the table, and its sheet if there are several."""
    if sheet_column is None:
        return (table_name,)
    return table_name, f"{table_name}, sheet {essay.cells[sheet_column]!r}"


def decode_essay_cell(cell: str, is_gradebook: bool = False) -> str:
    """Return the plain text of an essay's cell.

    Args:
        cell: The cell, which may hold HTML, a JSON list of paragraphs or a school system's marker for no answer.
        is_gradebook: Whether this package wrote the table, and so escaped its formulas.

    Raises:
        InputError: If `cell` has only the start of an essay.
    """
    if cell in _UNANSWERED_MARKERS:
        return ""
    if cell.endswith(CONTINUATION_MARKER):
        raise InputError("only the start of the essay is in this cell. Give the original file.")
    if is_gradebook:
        cell = unescape_formula(cell)
    if cell.startswith('["'):  # a list of paragraphs in JSONL or Parquet
        with suppress(ValueError, TypeError, RecursionError):
            cell = "\n\n".join(json.loads(cell))
    return strip_markup(cell)


class TableEssayReader:
    """Resolves a table's essay, id and name columns on construction, and reads its rows on demand.

    Each sheet of a workbook has its own columns. If only some sheets are ambiguous, their rows get `Essay.error`.

    Args:
        table: The table.
        text_column: The column of essays or file names, or None to detect it. Sheets without this column are left out,
            unless it only settles the choice between plausible columns on the other sheets.
        id_column: The column of ids, or None to detect it. It is also detected on sheets without this column.
        allow_files: Which files a cell may reference: any (True), none (False), or only those under the table's
            directory ("confined").

    Attributes:
        table: The table.
        notes: Messages for the user that name the sheets and columns that are read, and the prose that is not.

    Raises:
        InputError: If the table has no rows, lacks a named column, or has no unambiguous essay column.
    """

    def __init__(
        self, table: Table, text_column: str | None = None, id_column: str | None = None, allow_files: AllowFiles = True
    ) -> None:
        if next(iter(table), None) is None:
            raise InputError(f"{table.name} has a header but no rows. Add a row for each essay.")
        text_column, id_column = (
            None if name is None else table.require_column(name) for name in (text_column, id_column)
        )
        self.table = table
        self.notes: list[Message] = []
        self._sheet_readers: dict[str, _SheetReader] = {}
        sheets = table.sheets or {"": table}
        candidates = {title: _find_candidates(sheet) for title, sheet in sheets.items()}
        is_tiebreak = any(text_column in columns and len(columns) > 1 for columns in candidates.values())
        for title, sheet in sheets.items():
            if text_column is not None and text_column in sheet.columns:
                text_columns = [text_column]
            elif text_column is not None and not is_tiebreak:
                self.notes.append(Message(f"{sheet.name} was left out: it has no column {text_column!r}."))
                continue
            else:
                text_columns = _select_text_columns(sheet, candidates[title])
            sheet_id_column = id_column if id_column in sheet.columns else None
            reader = _SheetReader(sheet, text_columns, candidates[title], sheet_id_column, allow_files)
            self._sheet_readers[title] = reader
            self.notes += reader.iter_notes()
        errors = [reader.error for reader in self._sheet_readers.values()]
        if all(errors):
            raise InputError(t"{errors[0] if errors else f'{table.name}: {text_column!r} holds no essays.'}")
        self.notes += table.notes

    def iter_essays(self, id_prefix: str = "") -> Iterator[Essay]:
        """Yield one essay per row. A row that cannot be read gives an `Essay` with `error` set.

        Args:
            id_prefix: Prepended to the ids that are generated from row positions.
        """
        table, positions = self.table, count(1)
        for row in table:
            title = row.cells[table.sheet_column] if table.sheet_column else next(iter(self._sheet_readers))
            if (reader := self._sheet_readers.get(title)) is None:
                continue
            location, position, name = table.format_row(*row), next(positions), reader.get_name(row)
            if reader.id_column is not None:
                explicit_id, positional_id = row.cells[reader.id_column].strip() or None, location
            elif reader.name_columns:
                explicit_id, positional_id = name, location
            else:
                explicit_id, positional_id = reader.get_file_name(row), str(position)
            essay_id = explicit_id or f"{id_prefix}{positional_id}"
            if reader.is_marking_sheet:
                essay_id = unescape_formula(essay_id)
            text, error = None, reader.error
            try:
                text = None if error else reader.read_text(row)
            except InputError as row_error:
                error = Message(t"{table.name}, {location}: {row_error}")
            distinct_name = name if name != essay_id else None
            yield Essay(essay_id, text, error, row.cells, row.number, distinct_name, has_positional_id=not explicit_id)

    def get_text_columns(self) -> list[str]:
        """Return the columns that essays are read from, on any sheet."""
        return [column for reader in self._sheet_readers.values() for column in reader.text_columns]

    def iter_paths(self) -> Iterator[Path]:
        """Yield the path of every file that the essay columns reference."""
        for reader in self._sheet_readers.values():
            if reader.resolver:
                yield from reader.resolver.iter_paths()


class _SheetReader:
    """Reads the rows of one sheet, or of a table without sheets. Without `text_columns`, `error` says why."""

    def __init__(
        self,
        table: Table,
        text_columns: list[str],
        candidates: list[str],
        id_column: str | None,
        allow_files: AllowFiles,
    ) -> None:
        self._table, self.text_columns, self._is_gradebook = table, text_columns, is_gradebook_table(table)
        self.error = None if text_columns else _build_ambiguity_message(table, candidates)
        self.resolver = FileReferenceResolver(table, text_columns[0], allow_files) if len(text_columns) == 1 else None
        profiles = table.profiles
        other_columns = [column for column in table.columns if column not in text_columns and profiles[column].cells]
        self.id_column = id_column or find_id_column(other_columns)
        self.name_columns = find_name_columns(
            [column for column in other_columns if not matches_most_cells(is_number, profiles[column].cells)]
        )
        self.is_marking_sheet = is_marking_sheet(table.columns) and text_columns == [TEXT_COLUMN]
        if self.is_marking_sheet and ID_COLUMN in other_columns:  # its columns were resolved when it was written
            self.name_columns = [NAME_COLUMN] if NAME_COLUMN in other_columns else []
        if id_column is None and self.id_column in self.name_columns:
            self.id_column = None  # the name is the id, together with any separate last name
        may_overflow = text_columns and not self.is_marking_sheet
        following_columns = table.columns[table.columns.index(text_columns[-1]) + 1 :] if may_overflow else []
        self._continuation_columns = list(filter(is_continuation_column, following_columns))
        self._adjacent_label_columns = [
            column for column in following_columns[:1] if matches_most_cells(is_number, profiles[column].cells)
        ]
        self._id_columns = [self.id_column] if self.id_column else self.name_columns
        self._anonymous_rows: list[int] = []
        self._split_rows: dict[int, list[int]] = {}
        if self.resolver and not self.resolver.is_file_column and self._id_columns:
            self._anonymous_rows, self._split_rows = _find_anonymous_rows(table, text_columns[0], self._id_columns)

    def get_name(self, row: Row) -> str | None:
        """Return the student's name, if the row has one."""
        return " ".join(word for column in self.name_columns for word in row.cells[column].split()) or None

    def get_file_name(self, row: Row) -> str | None:
        """Return the file reference in the essay column, if the row has one."""
        if self.resolver and self.resolver.is_reference(cell := row.cells[self.text_columns[0]]):
            return cell.strip()
        return None

    def read_text(self, row: Row) -> str:
        """Return the row's essay. Raise `InputError` if it cannot be read, or if its cell holds only a part."""
        if self.resolver and (file_name := self.get_file_name(row)):
            return read_document(self.resolver.resolve_path(file_name))
        if row.number in self._split_rows:
            raise InputError(
                f"one essay seems to be spread over {format_row_numbers(self._split_rows[row.number])}. "
                "Put it in one cell, or give each row an id."
            )
        if self.is_marking_sheet:  # its text is already decoded, so markup in it is the student's
            return join_text(row.cells)
        overflow_columns = [
            column for column in self._adjacent_label_columns if has_min_words(row.cells[column], MIN_ESSAY_WORDS)
        ] + [column for column in self._continuation_columns if is_sentence(row.cells[column].strip())]
        if overflow_columns:
            raise InputError(
                f"the essay seems to continue in the column {overflow_columns[0]!r}. Put the whole essay in one cell. "
                "If that text is not part of it, give it a column with a header of its own."
            )
        texts = [decode_essay_cell(row.cells[column], self._is_gradebook) for column in self.text_columns]
        return texts[0] if len(texts) == 1 else "\n\n".join(text for text in texts if text.strip())

    def iter_notes(self) -> Iterator[Message]:
        """Yield the messages that name the columns that are read, and the prose that is not."""
        table = self._table
        if self.error:
            yield self.error
            return
        id_columns = self._id_columns
        clauses = [f"essays are read from {format_names(self.text_columns, ' + ')}"]
        if id_columns:
            clauses.append(f"ids from {format_names(id_columns, ' + ')}")
        else:
            is_file_column = self.resolver and self.resolver.is_file_column
            clauses.append(f"ids are the {'file names' if is_file_column else 'row positions'}")
        if self.name_columns and self.name_columns != id_columns:
            clauses.append(f"names from {format_names(self.name_columns, ' + ')}")
        yield Message(f"{table.name}: {', '.join(clauses)}.")
        part_columns = find_part_columns(table.profiles)
        if omitted_columns := [
            column
            for column, profile in table.profiles.items()
            if column not in self.text_columns
            and (profile.has_prose or column in part_columns)
            and not (self.is_marking_sheet and is_reserved_column(column))
        ]:
            yield Message(
                t"{table.name}: left out the text in {format_names(omitted_columns)}. "
                t"To read another column as the essays, name it with {Parameter('text_column')}."
            )
        if self._anonymous_rows:
            yield Message(
                f"{table.name}: no id in {format_row_numbers(self._anonymous_rows)}. Each row is read as a whole essay."
            )


def _find_anonymous_rows(
    table: Table, text_column: str, id_columns: list[str]
) -> tuple[list[int], dict[int, list[int]]]:
    """Return the numbers of the whole essays' rows without an id, and for each row of a split essay, all its rows."""
    id_profile = table.profiles[id_columns[0]]
    if not id_profile.has_blank:
        return [], {}
    anonymous_rows: list[int] = []
    groups: dict[int, list[Row]] = {}  # the rows of each possible split essay, by its first row's number
    first_row: Row | None = None
    for row in table:
        text = row.cells[text_column].strip()
        has_id = any(row.cells[column].strip() for column in id_columns)
        if text and not has_id:
            anonymous_rows.append(row.number)
        # Pasting an essay into a spreadsheet puts each paragraph in its own row, with nothing beside it.
        is_paragraph = text and "\n" not in text
        if is_paragraph and first_row and _count_filled_cells(row) == 1:
            groups.setdefault(first_row.number, [first_row]).append(row)
        else:
            first_row = row if is_paragraph and has_id else None
    # One row that lacks only an id may be a student who gave no name, unless such a row follows most students.
    pair_count = sum(len(rows) == 2 for rows in groups.values())
    is_common = pair_count > 1 and 2 * pair_count > id_profile.cell_count
    split_rows: dict[int, list[int]] = {}
    for rows in groups.values():
        if is_common or len(rows) > 2 or _count_filled_cells(rows[0]) > 2:
            numbers = [row.number for row in rows]
            split_rows |= dict.fromkeys(numbers, numbers)
    return [number for number in anonymous_rows if number not in split_rows], split_rows


def _count_filled_cells(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells.values())


def _find_candidates(table: Table) -> list[str]:
    """Return the plausible essay columns of a table with one header."""
    if is_marking_sheet(table.columns):
        return [TEXT_COLUMN]
    file_columns = [
        column
        for column in filter(is_essay_column_name, table.columns)
        if FileReferenceResolver(table, column, allow_files=False).is_file_column
    ]
    return find_essay_columns(table.profiles, file_columns)


def _select_text_columns(table: Table, candidates: list[str]) -> list[str]:
    """Return the columns to join into each essay, or an empty list if `candidates` is ambiguous."""
    part_columns = find_part_columns(table.profiles)
    if candidates and set(candidates) <= set(part_columns):
        return part_columns
    return candidates if len(candidates) == 1 else []


def _build_ambiguity_message(table: Table, candidates: list[str]) -> Message:
    if candidates:
        cause, advice = f"the essays could be in {format_names(candidates, ' or ')}", ""
    else:
        cause, advice = "cannot determine which column holds the essays", " (and add a header row if there is none)"
    return Message(
        t"{table.name}: {cause}. Choose one with {Parameter('text_column')}{advice}. "
        t"Its columns are {table.format_columns()}."
    )


def has_inline_essays(table: Table, text_column: str | None) -> bool:
    """Return whether `table` contains essay text. Following file references would score a directory's files twice."""
    for sheet in table.sheets.values() or [table]:
        requested_column = sheet.get_column(text_column) if text_column else None
        for column in [requested_column] if requested_column else _find_candidates(sheet):
            profile = sheet.profiles[column]
            is_essay_column = requested_column or is_essay_column_name(column) or profile.has_prose
            if is_essay_column and profile.cells and not FileReferenceResolver(sheet, column, False).is_file_column:
                return True
    return False
