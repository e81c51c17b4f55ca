"""Resolve the file names in a table's essay column to paths."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from data_tat.errors import InputError, translate_read_errors
from data_tat.file_validation import DOCUMENT_TYPES
from data_tat.tables.cells import has_min_words, normalize_key
from data_tat.tables.columns import is_file_name, is_file_name_column
from data_tat.tables.table import Table

type AllowFiles = bool | Literal["confined"]  # any file, no file, or only files under the table's directory

_MIN_INLINE_ESSAY_WORDS = 30  # in a column of file names, a shorter cell is a file name


class FileReferenceResolver:
    """Distinguishes file names from essay text in one column, and resolves them.

    Args:
        table: The table. File names are relative to its directory.
        column: The essay column.
        allow_files: Which files a cell may reference: any (True), none (False), or only those under the table's
            directory ("confined").

    Attributes:
        is_file_column: Whether the column mainly contains file names rather than essay text.
    """

    def __init__(self, table: Table, column: str, allow_files: AllowFiles) -> None:
        self._table, self._column, self._allow_files = table, column, allow_files
        self._directory = table.path.parent if table.path else Path()
        self._document_indexes: dict[Path, dict[str, list[Path]]] = {}
        cells = table.profiles[column].cells
        # Names without an extension can be recognized only by matching them to existing documents.
        match_count = sum(
            len(cell) < 100 and normalize_key(cell) in self._index_documents(self._directory) for cell in cells
        )
        self.is_file_column = is_file_name_column(column, cells) or 2 * match_count >= len(cells) > 0

    def is_reference(self, cell: str) -> bool:
        """Return whether `cell` references a file.

        In a column of file names, every short non-blank cell does. In a column of essays, it must be a URL or have a
        file extension.
        """
        if self.is_file_column:
            return bool(cell.strip()) and not has_min_words(cell, _MIN_INLINE_ESSAY_WORDS)
        return is_file_name(cell)

    def resolve_path(self, cell: str) -> Path:
        """Resolve a file reference.

        Args:
            cell: A file name. It may differ from the file's in case, and may omit the extension.

        Returns:
            The path, which may not exist.

        Raises:
            InputError: If `cell` is a URL, matches several files, or references a file that is not allowed.
        """
        name = cell.strip()
        if "://" in name:
            raise InputError(f"{name} is a link. Download the file, and give its name.")
        if not self._allow_files:
            raise InputError(f"{name} names a file, and files are not read here. Put the essay's text in the cell.")
        with translate_read_errors(name, "a file's name"):
            path = self._require_allowed(self._directory / name.replace("\\", "/"), name)
            matches = [] if path.exists() else self._index_documents(path.parent).get(normalize_key(path.name), [])
            if len(matches) > 1:
                raise InputError(f"{name} could be {' or '.join(file.name for file in matches)}. Give its full name.")
            return self._require_allowed(matches[0], name) if matches else path

    def iter_paths(self) -> Iterator[Path]:
        """Yield the path of every reference in the column that can be resolved."""
        if not (self.is_file_column or self._table.profiles[self._column].has_file_name):
            return
        for row in self._table:
            if self.is_reference(row.cells[self._column]):
                with suppress(InputError):  # it becomes `Essay.error` when the row is read
                    yield self.resolve_path(row.cells[self._column])

    def _require_allowed(self, path: Path, name: str) -> Path:
        # Students write the cells of an essay text column, and must not be able to reference the teacher's other files.
        is_confined = self._allow_files == "confined" or not self.is_file_column
        if is_confined and not (self._table.path and path.resolve().is_relative_to(self._directory.resolve())):
            raise InputError(f"{name} is outside the table's folder. Put the file beside the table.")
        return path

    def _index_documents(self, directory: Path) -> dict[str, list[Path]]:
        """Return the documents in `directory` by normalized name, with and without the extension, from a cache."""
        if directory not in self._document_indexes:
            paths_by_key = self._document_indexes[directory] = {}
            with suppress(OSError):
                for path in sorted(directory.iterdir()):
                    if path.suffix.lower() in DOCUMENT_TYPES:
                        for name in (path.name, path.stem):
                            paths_by_key.setdefault(normalize_key(name), []).append(path)
        return self._document_indexes[directory]
