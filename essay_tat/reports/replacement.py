"""Decide whether an existing output file may be replaced. Only this package's unedited outputs may by default."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from data_tat.atomic_io import check_output_file
from data_tat.errors import InputError, Parameter
lazy from data_tat.gradebook import find_positional_columns, is_own_gradebook
lazy from data_tat.tables.loading import open_table
lazy from pipeline_tat import Record

_HEADER_BYTES = 2048
# What the start of each of this package's other outputs matches, by extension.
_SIGNATURE_PATTERNS = {
    ".html": rb'<meta name="generator" content="essay-tat">',
    ".json": rb'\A\{\n "(report": "essay-tat evaluation",|reference": .*\n( .*\n)* "divisions": )',
    ".png": rb"tEXtCreator\0essay-tat",
    ".svg": rb"<dc:title>essay-tat</dc:title>",
}
_ID_COLUMN_PATTERN = re.compile(r"(tat_)*id")
_ADDED_COLUMN_PATTERN = re.compile(
    r"(tat_)*(name|model|flags|note|expected_length)|.+_(score|raw|level|low|high)", re.DOTALL
)


def check_replaceable(path: str | Path, input_paths: Iterable[Path] = (), overwrite: bool = False) -> None:
    """Check that writing an output file loses none of the user's work.

    Args:
        path: The output file, which need not exist.
        input_paths: Files that must not be replaced, even with `overwrite`.
        overwrite: Whether to allow replacing a file that is not an unedited output of this package.

    Raises:
        InputError: If `path` is an input, is not writable, or needs `overwrite`.
    """
    check_output_file(path, input_paths)
    target = Path(os.path.realpath(path))
    if not overwrite and target.exists() and target.stat().st_size and not _is_unedited_output(target):
        raise InputError(
            t"{path} already exists, and essay-tat did not write it, or it has been edited or saved again since. "
            t"Choose another output name, or pass {Parameter('overwrite', True)} to replace it."
        )


def _is_unedited_output(path: Path) -> bool:
    extension = path.suffix.lower()
    with suppress(OSError, ValueError, RecursionError):
        if extension == ".jsonl":
            with path.open(encoding="utf-8") as file:
                return all(_is_record(json.loads(line)) for line in file)
        if extension in _SIGNATURE_PATTERNS:
            with path.open("rb") as file:
                return re.search(_SIGNATURE_PATTERNS[extension], file.read(_HEADER_BYTES)) is not None
        return is_own_gradebook(path) and (extension == ".xlsx" or not _has_inserted_column(path))
    return False


def _is_record(value: object) -> bool:
    """Return whether `value` is a scoring record to which no key has been added."""
    return isinstance(value, dict) and {"id", "model", "scores", "flags"} <= value.keys() <= set(Record.__annotations__)


def _has_inserted_column(path: Path) -> bool:
    """Return whether a gradebook has a foreign column among or after the added ones, as a text editor can leave it."""
    columns = open_table(path).columns
    added_columns = {*filter(_ADDED_COLUMN_PATTERN.fullmatch, columns), *find_positional_columns(columns)}
    other_columns = [name for name in columns if name not in added_columns]
    return not (other_columns and _ID_COLUMN_PATTERN.fullmatch(other_columns[-1]))  # the id is the first added column
