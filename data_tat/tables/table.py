"""The format-independent table of text cells."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from data_tat.errors import InputError, Message
from data_tat.tables.cells import deduplicate_names, has_min_words, normalize_key
from data_tat.tables.columns import MIN_ESSAY_WORDS, get_column_key
from data_tat.tables.markup import strip_markup
from data_tat.tables.profiles import ColumnProfile, profile_columns

_MAX_LISTED_ROWS = 20

type NumberedRows = Iterable[tuple[int, list[str]]]  # (row number, cells)


class Row(NamedTuple):
    """One row of a `Table`.

    Attributes:
        number: The row number that a spreadsheet shows, the line number in JSONL, or the position from 1 in a Parquet
            file or a `datasets.Dataset`.
        cells: The text of each cell, by column name. Every column is present.
    """

    number: int
    cells: dict[str, str]


@dataclass(frozen=True)
class Table:
    """Named columns, and rows that can be iterated any number of times.

    Attributes:
        name: The table's name in messages.
        columns: The unique column names, in order.
        iter_rows: Returns a new iterator over the rows.
        path: The file, or None for a `datasets.Dataset`.
        sheet_column: The column with each row's sheet name, if the table combines several sheets of a workbook.
        sheets: For a workbook, the table of each sheet that was read, by title. Each has only that sheet's columns.
        notes: Messages for the user about the sheets and rows that were left out.
        aliases: Column names by their alternative name, such as a Qualtrics question's text by its code.
        precomputed_profiles: The profile of each column, in order, if opening the table has already read every row.
    """

    name: str
    columns: list[str]
    iter_rows: Callable[[], Iterator[Row]]
    path: Path | None = None
    sheet_column: str | None = None
    sheets: dict[str, Table] = field(default_factory=dict)
    notes: list[Message] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)
    precomputed_profiles: list[ColumnProfile] | None = field(default=None, repr=False)

    def __iter__(self) -> Iterator[Row]:
        return self.iter_rows()

    @cached_property
    def profiles(self) -> dict[str, ColumnProfile]:
        """The profile of each column, by column name. The first access may read every row."""
        profiles = self.precomputed_profiles or profile_columns((row.cells.values() for row in self), len(self.columns))
        return dict(zip(self.columns, profiles, strict=True))

    def get_column(self, name: str) -> str | None:
        """Look up an optional column.

        Args:
            name: The column name. Case, HTML and extra whitespace are ignored, and an underscore equals a space.

        Returns:
            The name as the table spells it, or None if no column matches.
        """
        if name in self.columns:
            return name
        key = normalize_key(strip_markup(name).replace("_", " "))
        names = [*zip(self.columns, self.columns, strict=True), *self.aliases.items()]
        return next((column for alias, column in names if normalize_key(alias.replace("_", " ")) == key), None)

    def require_column(self, name: str) -> str:
        """Look up a required column.

        Args:
            name: The column name, matched as in `get_column`.

        Returns:
            The name as the table spells it.

        Raises:
            InputError: If no column matches.
        """
        if (column := self.get_column(name)) is None:
            raise InputError(f"{self.name} has no column {name!r}. Choose one of its columns: {self.format_columns()}.")
        return column

    def format_columns(self) -> str:
        """Return the column names for a message: quoted, comma-separated and truncated to 60 characters each."""
        return format_names(self.columns)

    def format_row(self, row_number: int | None, cells: Mapping[str, str]) -> str:
        """Return a row's location for a message, such as "row 3" or "sheet '7B', row 3".

        Args:
            row_number: Its `Row.number`, which is unique only within a sheet.
            cells: Its `Row.cells`.
        """
        sheet_prefix = f"sheet {cells[self.sheet_column]!r}, " if self.sheet_column else ""
        return f"{sheet_prefix}row {row_number}"


def format_names(names: Iterable[str], separator: str = ", ") -> str:
    """Return `names` for a message: quoted, truncated to 60 characters each and joined by `separator`."""
    return separator.join(repr(name if len(name) <= 60 else name[:60] + "…") for name in names)


def format_row_numbers(numbers: Sequence[int]) -> str:
    """Return "row 3" or "rows 3, 5" for a message. A long list is truncated."""
    suffix = ", ..." * (len(numbers) > _MAX_LISTED_ROWS)
    return f"row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:_MAX_LISTED_ROWS]))}{suffix}"


def build_table(
    name: str, path: Path, title_rows: NumberedRows, header: Sequence[str], iter_body_rows: Callable[[], NumberedRows]
) -> Table:
    """Build a table from a header and the rows below it.

    Args:
        name: The table's name in messages.
        path: The table's file.
        title_rows: The rows above the header. Those that contain prose get a note.
        header: The header's cells, which may be blank or repeated.
        iter_body_rows: Returns the rows below the header. It is consumed here, and again on each iteration.

    Returns:
        The table, with short rows padded. A column is omitted only if it has neither a name nor a value. A row is
        omitted, with a note, only if it repeats the header or belongs to an export's header.
    """
    first_rows = list(islice(iter_body_rows(), 3))
    has_question_row, extra_header_count = _detect_extra_headers(header, [cells for _, cells in first_rows])
    header_numbers = {number for number, _ in first_rows[:extra_header_count]}
    named_indices = {index for index, cell in enumerate(header) if cell.strip()}
    repeatable_header = list(header) if len(named_indices) > 1 else None

    def iter_student_cells() -> Iterator[list[str]]:
        for number, cells in iter_body_rows():
            if cells == repeatable_header:
                header_numbers.add(number)
            elif number not in header_numbers:
                yield cells

    profiles = profile_columns(iter_student_cells(), len(header))
    used_indices = [index for index, profile in enumerate(profiles) if profile.cells or index in named_indices]
    codes = [*header, *[""] * (len(profiles) - len(header))]
    questions = dict(enumerate(first_rows[0][1])) if has_question_row else {}
    names = deduplicate_names(strip_markup(questions.get(index) or code) for index, code in enumerate(codes))
    index_by_name = {names[index]: index for index in used_indices}

    def iter_rows() -> Iterator[Row]:
        for number, cells in iter_body_rows():
            if number not in header_numbers:
                yield Row(number, {column: cells[i] if i < len(cells) else "" for column, i in index_by_name.items()})

    title_numbers = [number for number, cells in title_rows if has_min_words(" ".join(cells), MIN_ESSAY_WORDS)]
    notes = [
        Message(f"{name}: left out {format_row_numbers(sorted(numbers))} ({reason}).")
        for numbers, reason in ((title_numbers, "text above the header"), (header_numbers, "headings, not a student"))
        if numbers
    ]
    aliases = {codes[index]: column for column, index in index_by_name.items() if has_question_row}
    profiles = [profiles[index] for index in used_indices]
    return Table(
        name, list(index_by_name), iter_rows, path, notes=notes, aliases=aliases, precomputed_profiles=profiles
    )


def _detect_extra_headers(header: Sequence[str], first_rows: list[list[str]]) -> tuple[bool, int]:
    """Return whether the first row holds Qualtrics question texts, and how many of `first_rows` extend the header."""
    for index, cells in enumerate(first_rows):
        if index < 2 and any(cell.lstrip().startswith('{"ImportId"') for cell in cells):
            return index == 1, index + 1
        # Canvas may put a row of posting policies, which has no student, above this row.
        if "pointspossible" in map(get_column_key, cells[:3]) and not any(row[0].strip() for row in first_rows[:index]):
            return False, index + 1
    # A Qualtrics workbook has no row of import ids. Below the code "StartDate" it has the text "Start Date".
    has_question_row = any(
        code != text and get_column_key(code) == get_column_key(text) in ("startdate", "recordeddate", "responseid")
        for cells in first_rows[:1]
        for code, text in zip(header, cells, strict=False)
    )
    return has_question_row, int(has_question_row)
