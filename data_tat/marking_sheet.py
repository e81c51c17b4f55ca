"""The layout of a marking sheet: a class's essays with a column for each trait's labels, as `select` writes it."""

import re
from collections.abc import Collection, Mapping
from itertools import count, takewhile

from data_tat.gradebook import unescape_formula

SELECTED_COLUMN = "to_mark"
ID_COLUMN = "id"
NAME_COLUMN = "name"
TEXT_COLUMN = "essay_text"
NOTE_COLUMN = "selection_note"

_MAX_CHUNK_LENGTH = 32_000  # UTF-16 code units; a spreadsheet truncates or splits a cell over 32,767, even from CSV
_LAST_WORD_INTERIOR_PATTERN = re.compile(r".*[^\W\d_](?=[^\W\d_])", re.DOTALL)


def is_marking_sheet(columns: Collection[str]) -> bool:
    """Return whether a table with these `columns` is a marking sheet. It may have been edited since it was written."""
    return SELECTED_COLUMN in columns and TEXT_COLUMN in columns


def is_reserved_column(column: str) -> bool:
    """Return whether `column` is the name of one of the layout's own columns."""
    fixed_columns = (SELECTED_COLUMN, ID_COLUMN, NAME_COLUMN, NOTE_COLUMN)
    return column in fixed_columns or bool(re.fullmatch(rf"{TEXT_COLUMN}(_\d+)?", column))


def split_text(text: str) -> dict[str, str]:
    """Split an essay into cells of its row, so that it stays whole when the rows are sorted.

    Args:
        text: The essay.

    Returns:
        The chunks by column: `TEXT_COLUMN`, and for a long essay "essay_text_2" and so on. A boundary is inside a word
        if possible, because a spreadsheet may trim the white space around a cell.
    """
    max_length = _MAX_CHUNK_LENGTH // (2 if max(text, default="") > "\uffff" else 1)
    chunks = []
    while len(text) > max_length:
        match = _LAST_WORD_INTERIOR_PATTERN.match(text, max_length // 2, max_length)
        boundary = match.end() if match else max_length
        chunks.append(text[:boundary])
        text = text[boundary:]
    return {_get_chunk_column(index): chunk for index, chunk in enumerate([*chunks, text])}


def join_text(cells: Mapping[str, str]) -> str:
    """Return the essay that `split_text` stored in a row's `cells`."""
    columns = takewhile(cells.__contains__, map(_get_chunk_column, count()))
    return "".join(unescape_formula(cells[column]) for column in columns)


def _get_chunk_column(index: int) -> str:
    return f"{TEXT_COLUMN}_{index + 1}" if index else TEXT_COLUMN
