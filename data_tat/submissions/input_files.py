"""The `InputFile` type, which represents a file on disk and an entry of a ZIP archive alike."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from data_tat.documents.loading import read_document
from data_tat.errors import InputError, Message, translate_read_errors
from data_tat.file_validation import DOCUMENT_TYPES, MAX_FILE_BYTES, check_byte_count, get_file_type
from data_tat.temporary_directories import create_private_directory

_SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx", "icon\r"}


@dataclass(frozen=True, eq=False)
class InputFile:
    """A file that may hold an essay.

    Attributes:
        label: The file's name in messages, such as "submissions.zip/story.docx".
        parts: The components of its path within the input. A ZIP archive is a component, like a directory.
        path: The file on disk, or None for an entry of an archive.
        open_entry: Opens an entry of an archive. None for a file on disk.
        byte_count: The uncompressed size of an entry of an archive.
        archive_path: The outermost archive on disk, for an entry of an archive.
        error: Why the file cannot be read, if that is already known.
        is_directory: Whether this is an empty directory, which can stand for a submission without files.
    """

    label: str
    parts: tuple[str, ...]
    path: Path | None = None
    open_entry: Callable[[], IO[bytes]] | None = None
    byte_count: int = 0
    archive_path: Path | None = None
    error: str | None = None
    is_directory: bool = False

    @property
    def suffix(self) -> str:
        """The lowercase extension, with its dot."""
        return PurePosixPath(self.parts[-1]).suffix.lower()

    @property
    def relative_path(self) -> str:
        """The path within the input, with forward slashes."""
        return "/".join(self.parts)

    @contextmanager
    def open_stream(self) -> Iterator[IO[bytes]]:
        """Open the file for reading.

        Yields:
            A binary stream.

        Raises:
            InputError: If the file cannot be opened or read.
        """
        if self.error:
            raise InputError(self.error)
        with translate_read_errors(self.label, f"a {self.suffix} file"):
            if self.open_entry:
                stream = self.open_entry()
            else:
                get_file_type(path := self.path or Path(), [self.suffix])  # opening a named pipe would block
                stream = path.open("rb")
            with stream:
                yield stream

    @contextmanager
    def extract_entry(self) -> Iterator[Path]:
        """Copy an entry of an archive to a private temporary directory.

        Yields:
            The copy's path. Its directory is removed on exit.

        Raises:
            InputError: If the entry is larger than `MAX_FILE_BYTES` or cannot be copied, or if the block raises one.
                The message has `label` in place of the temporary path.
        """
        check_byte_count(self.label, self.byte_count, MAX_FILE_BYTES, "Save it without large pictures.")
        with create_private_directory() as directory:
            path = Path(directory, f"entry{self.suffix}")
            with self.open_stream() as source, path.open("wb") as destination:
                shutil.copyfileobj(source, destination)
            try:
                yield path
            except InputError as error:
                raise InputError(replace_in_message(error.message, str(path), self.label)) from None

    def read_text(self) -> str:
        """Return the essay, as `read_document` does. An entry of an archive is on disk only during the call.

        Raises:
            InputError: If the file cannot be read as a document.
        """
        if self.error:
            raise InputError(self.error)
        if self.path:
            return read_document(self.path)
        if self.suffix not in DOCUMENT_TYPES:
            raise InputError(f"{self.label} is of an unsupported type. Save it as one of {', '.join(DOCUMENT_TYPES)}.")
        with self.extract_entry() as path:
            return read_document(path)


def replace_in_message(message: str, old: str, new: str) -> Message:
    """Return `message` with each `old` replaced by `new`, keeping its parameter references."""
    result = Message("")
    for part in Message(message).parts:
        result = Message(t"{result}{part.replace(old, new) if isinstance(part, str) else part}")
    return result


def is_ignored_name(name: str) -> bool:
    """Return whether `name` is that of a hidden file, a system file or an Office lock file."""
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_FILES


def get_natural_sort_key(name: str) -> tuple[list[str], str]:
    """Return a key for a file name that sorts "2" before "10"."""
    parts = re.split(r"([0-9]+)", PurePosixPath(name).stem.casefold())
    return [part.zfill(30) if index % 2 else part for index, part in enumerate(parts)], name
