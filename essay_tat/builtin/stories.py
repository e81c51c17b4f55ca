"""Read the table of edited stories, on which the tagger, the genre classifier and the relevance detector are fitted."""

import zlib
from pathlib import Path

from data_tat.tables.loading import open_table

HELD_OUT_AUTHOR_MODULUS = 8  # one author in this many is held out, since an author's stories share passages


def read_stories(path: str | Path, held_out: bool | None = None) -> list[str]:
    """Read the stories of a table.

    Args:
        path: A table with a story in each row of its `text` column.
        held_out: True for the held-out authors' stories, False for the others', or None for all. A split needs the
            column `author`.

    Returns:
        The texts, in row order.

    Raises:
        InputError: If the table is invalid, or lacks a column.
    """
    table = open_table(path, ["text"])
    text_column = table.require_column("text")
    if held_out is None:
        return [row.cells[text_column] for row in table]
    author_column = table.require_column("author")
    return [
        row.cells[text_column]
        for row in table
        if (zlib.crc32(row.cells[author_column].encode()) % HELD_OUT_AUTHOR_MODULUS == 0) == held_out
    ]
