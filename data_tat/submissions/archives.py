"""List the files in a directory or a ZIP archive, within limits and without extracting anything."""

import io
import os
import re
import stat
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from data_tat.encoding import decode_bytes
from data_tat.errors import InputError, translate_read_errors
from data_tat.file_validation import BYTES_PER_MB, TABLE_TYPES, get_file_type
from data_tat.submissions.input_files import InputFile, get_natural_sort_key, is_ignored_name
from data_tat.tables.cells import format_cell

ARCHIVE_TYPE = ".zip"
MAX_ARCHIVE_ENTRIES = 10_000  # this and the next limit include the contents of nested archives
MAX_ARCHIVE_BYTES = 1_000 * BYTES_PER_MB  # uncompressed
MAX_NESTED_ARCHIVE_BYTES = 200 * BYTES_PER_MB  # for all nested archives together, which are held in memory
MAX_ARCHIVE_TABLE_BYTES = 50 * BYTES_PER_MB  # for all tables together, because a row costs far more than its bytes
MAX_NESTING_DEPTH = 2
_MAX_READ_BYTES = 5 * BYTES_PER_MB
_MAX_PATH_COMPONENTS = 50
_ENCRYPTED_FLAG, _UTF8_NAME_FLAG = 0x1, 0x800
_LIMIT_REMEDY = "Unpack it yourself, and give the folder."


class _ArchiveLimitError(InputError):
    """An archive exceeds a limit, so the outermost archive is refused too."""


@dataclass
class _ArchiveUsage:
    label: str
    entry_count: int = 0
    byte_count: int = 0
    nested_byte_count: int = 0
    table_byte_count: int = 0

    def check_limits(self) -> None:
        if self.entry_count > MAX_ARCHIVE_ENTRIES:
            raise _build_entry_limit_error(self.label)
        for scope, byte_count, max_bytes in (
            ("unpacked", self.byte_count, MAX_ARCHIVE_BYTES),
            ("counting only the ZIP files in it", self.nested_byte_count, MAX_NESTED_ARCHIVE_BYTES),
            ("counting only the tables in it", self.table_byte_count, MAX_ARCHIVE_TABLE_BYTES),
        ):
            if byte_count > max_bytes:
                raise _ArchiveLimitError(
                    f"{self.label}, {scope}, is too large: the limit is {max_bytes // BYTES_PER_MB} MB. {_LIMIT_REMEDY}"
                )


class _ArchiveStream(io.RawIOBase):
    """A stream that reopens its source for each read, so that a lazily read archive holds no file descriptor."""

    def __init__(self, open_source: Callable[[], IO[bytes]], label: str) -> None:
        self._open_source, self._label, self._position = open_source, label, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with self._open_source() as source:
            source.seek(self._position)
            self._position = source.seek(offset, whence)
        return self._position

    def read(self, size: int = -1) -> bytes:
        # `zipfile` loads the whole central directory in one read, whatever entry count the archive declares.
        # Entries are read in smaller chunks.
        if size > _MAX_READ_BYTES:
            raise _build_entry_limit_error(self._label)
        with self._open_source() as source:
            source.seek(self._position)
            data = source.read(size)
        self._position += len(data)
        return data


def list_directory(directory: Path) -> list[InputFile]:
    """List the files under a directory and in its ZIP archives, except hidden, system and lock files.

    Args:
        directory: The directory.

    Returns:
        The files in natural order. An archive that cannot be read is one file with `error` set.

    Raises:
        InputError: If a directory cannot be listed.
    """
    visited_paths: set[Path] = set()

    def walk_directory(parent: Path) -> Iterator[InputFile]:
        if parent.resolve() in visited_paths:  # a symbolic link can form a cycle
            return
        visited_paths.add(parent.resolve())
        with translate_read_errors(parent, "a folder"):
            names = [path.name for path in parent.iterdir() if not is_ignored_name(path.name)]
        for name in sorted(names, key=get_natural_sort_key):
            path = parent / name
            file = InputFile(format_cell(str(path)), tuple(map(format_cell, path.relative_to(directory).parts)), path)
            if os.path.isdir(path):  # noqa: PTH112  (never raises)
                yield from list(walk_directory(path)) or [_mark_empty_directory(file)]
            elif file.suffix == ARCHIVE_TYPE:
                try:
                    yield from (replace(entry, parts=file.parts + entry.parts) for entry in list_archive(path))
                except InputError as error:
                    yield replace(file, error=error.message)
            else:
                yield file

    return list(walk_directory(directory))


def list_archive(path: Path) -> list[InputFile]:
    """List the files in a ZIP archive and in its nested archives, except hidden, system and lock files.

    `zipfile` stops reading an entry at its declared size, so false headers cannot exceed the limits.

    Args:
        path: The archive.

    Returns:
        The files in natural order. Their `parts` are unique, and never include "..". An encrypted entry, a link or an
        unreadable nested archive has `error` set.

    Raises:
        InputError: If the archive is damaged or empty, or exceeds a limit.
    """
    get_file_type(path, [ARCHIVE_TYPE])
    root = InputFile(format_cell(str(path)), ())
    absolute_path = path.absolute()  # entries are read later, when the working directory may differ
    files = _list_entries(root, lambda: absolute_path.open("rb"), _ArchiveUsage(root.label), depth=0)
    return [replace(file, archive_path=path) for file in files]


def _list_entries(
    root: InputFile, open_source: Callable[[], IO[bytes]], usage: _ArchiveUsage, depth: int
) -> list[InputFile]:
    with translate_read_errors(root.label, "a ZIP file"):
        archive = zipfile.ZipFile(_ArchiveStream(open_source, usage.label))
    usage.entry_count += len(archive.infolist())
    usage.byte_count += sum(info.file_size for info in archive.infolist())
    usage.table_byte_count += sum(
        info.file_size for info in archive.infolist() if PurePosixPath(info.filename).suffix.lower() in TABLE_TYPES
    )
    usage.check_limits()
    entries = [(parts, info) for info in archive.infolist() if (parts := _split_entry_name(info))]
    if any(len(parts) > _MAX_PATH_COMPONENTS for parts, _ in entries):
        raise InputError(f"{root.label} has folders nested over {_MAX_PATH_COMPONENTS} deep. {_LIMIT_REMEDY}")
    entries = [(parts, info) for parts, info in entries if not any(map(is_ignored_name, parts))]
    parents = {parts[:length] for parts, _ in entries for length in range(len(parts))}
    reserved_parts = parents | {parts for parts, _ in entries}
    occurrence_counts = Counter(parents)
    files = []
    for parts, info in sorted(entries, key=lambda entry: list(map(get_natural_sort_key, entry[0]))):
        is_directory = info.filename.endswith(("/", "\\"))
        if is_directory and parts in occurrence_counts:
            continue
        occurrence_counts[parts] += 1
        unique_parts, name = parts, PurePosixPath(parts[-1])
        while occurrence_counts[parts] > 1 and unique_parts in reserved_parts:  # an archive can repeat a name
            unique_parts = (*parts[:-1], f"{name.stem} ({occurrence_counts[parts]}){name.suffix}")
            occurrence_counts[parts] += unique_parts in reserved_parts
        reserved_parts.add(unique_parts)
        label = "/".join((root.label, *unique_parts))
        file = InputFile(label, root.parts + unique_parts, None, partial(archive.open, info), info.file_size)
        if is_directory:
            files.append(_mark_empty_directory(file))
        elif info.flag_bits & _ENCRYPTED_FLAG:
            files.append(replace(file, error=f"{label} has a password. {_LIMIT_REMEDY}"))
        elif stat.S_ISLNK(info.external_attr >> 16):
            files.append(replace(file, error=f"{label} is a link. Put the file itself in the ZIP file."))
        else:
            files += _list_nested_archive(file, usage, depth + 1) if file.suffix == ARCHIVE_TYPE else [file]
    if not files:
        raise InputError(f"{root.label} has no essays: it is empty. Download it again.")
    return files


def _list_nested_archive(file: InputFile, usage: _ArchiveUsage, depth: int) -> list[InputFile]:
    if depth > MAX_NESTING_DEPTH:
        return [replace(file, error=f"{file.label} is inside more than {MAX_NESTING_DEPTH} ZIP files. {_LIMIT_REMEDY}")]
    usage.nested_byte_count += file.byte_count
    usage.check_limits()
    try:
        with file.open_stream() as stream:
            data = b"".join(iter(partial(stream.read, BYTES_PER_MB), b""))
        return _list_entries(file, partial(io.BytesIO, data), usage, depth)
    except _ArchiveLimitError:
        raise
    except InputError as error:
        return [replace(file, error=error.message)]


def _split_entry_name(info: zipfile.ZipInfo) -> tuple[str, ...]:
    """Return the components of an entry's name, decoded and without any that could leave a directory."""
    name = info.filename
    if not name.isascii() and not info.flag_bits & _UTF8_NAME_FLAG and name == info.orig_filename:
        data = name.encode("cp437", "replace")  # `zipfile` assumes this encoding, as Windows writes it
        try:
            name = data.decode()  # macOS writes UTF-8 without the flag
        except UnicodeDecodeError:
            name = name if re.fullmatch(r"[\0-\x7fÀ-ÿ]*", name) else decode_bytes(data)
    name = re.sub(r"[\0-\x1f\x7f]", "", unicodedata.normalize("NFC", name))
    return tuple(part for part in re.split(r"[/\\]", name) if part not in ("", ".", ".."))


def _mark_empty_directory(file: InputFile) -> InputFile:
    return replace(file, error=f"{file.label} is an empty folder. Ask the student for the essay.", is_directory=True)


def _build_entry_limit_error(label: str) -> _ArchiveLimitError:
    return _ArchiveLimitError(f"{label} has too many entries: the limit is {MAX_ARCHIVE_ENTRIES:,}. {_LIMIT_REMEDY}")
