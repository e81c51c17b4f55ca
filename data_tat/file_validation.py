"""Supported file types, size limits, and the validation that runs before a parser opens a file."""

import re
import stat
import zipfile
from collections.abc import Collection
from pathlib import Path

from data_tat.errors import InputError, translate_read_errors

TABLE_TYPES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".jsonl", ".parquet")
DOCUMENT_TYPES = (".txt", ".md", ".markdown", ".docx", ".odt", ".rtf", ".html", ".htm", ".pdf")

BYTES_PER_MB = 1_000_000
MAX_TEXT_BYTES = 2 * BYTES_PER_MB
MAX_DOCUMENT_CHARACTERS = 500_000  # twice the maximum essay length, to allow for markup and headers
MAX_FILE_BYTES = 50 * BYTES_PER_MB
MAX_UNCOMPRESSED_BYTES = 100 * BYTES_PER_MB
DOCUMENT_SIZE_REMEDY = "Give one essay in each file, without large pictures."

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # the container of both legacy and encrypted Office files
_XML_MEMBER_PATTERN = re.compile(r"\.(xml|rels)$", re.IGNORECASE)


def require_exists(path: Path) -> int:
    """Check that a file or directory exists.

    Args:
        path: The path to check. Symbolic links are followed.

    Returns:
        The `st_mode` of `path`.

    Raises:
        InputError: If `path` does not exist or cannot be accessed.
    """
    with translate_read_errors(path, "a file"):
        try:
            return path.stat().st_mode
        except FileNotFoundError, NotADirectoryError:
            raise InputError(f"{path} does not exist. Check its name and folder.") from None


def get_file_type(path: Path, extensions: Collection[str]) -> str:
    """Validate that `path` is a regular file of a supported type, and return its extension.

    Args:
        path: The file to check.
        extensions: The supported extensions, in lowercase and with the leading dot.

    Returns:
        The lowercase extension of `path`, such as ".csv".

    Raises:
        InputError: If `path` does not exist, is not a regular file, or has an unsupported extension.
    """
    mode = require_exists(path)
    if not stat.S_ISREG(mode):
        description = "a folder" if stat.S_ISDIR(mode) else "a pipe or a device"
        raise InputError(f"{path} is {description}, not a file. Give a file: {', '.join(extensions)}.")
    if path.suffix.lower() not in extensions:
        raise InputError(f"{path} is of an unsupported type. Save it as one of {', '.join(extensions)}.")
    return path.suffix.lower()


def check_byte_count(source_name: object, byte_count: int, max_bytes: int, remedy: str) -> None:
    """Check the size of an input against a limit.

    Args:
        source_name: The input's name or path, for the error message.
        byte_count: The size of the input.
        max_bytes: The largest accepted size.
        remedy: The sentence that ends the error message and tells the user what to do.

    Raises:
        InputError: If `byte_count` exceeds `max_bytes`.
    """
    if byte_count > max_bytes:
        raise InputError(f"{source_name} is too large: the limit is {max_bytes // BYTES_PER_MB} MB. {remedy}")


def check_character_count(source_name: object, character_count: int) -> None:
    """Check the length of a document's text against `MAX_DOCUMENT_CHARACTERS`.

    Args:
        source_name: The document's name or path, for the error message.
        character_count: The length of the text.

    Raises:
        InputError: If `character_count` exceeds the limit.
    """
    if character_count > MAX_DOCUMENT_CHARACTERS:
        raise InputError(
            f"{source_name} is too long: the limit is {MAX_DOCUMENT_CHARACTERS:,} characters. "
            "Give one essay in each file."
        )


def check_office_file(path: Path, max_tags: int, remedy: str) -> None:
    """Reject an Open XML or OpenDocument file that is encrypted, or that would take too much time or memory to parse.

    Args:
        path: The file to check.
        max_tags: The largest accepted number of XML tags, summed over the members of the ZIP archive.
        remedy: The sentence that ends a size error and tells the user what to do.

    Raises:
        InputError: If the file is encrypted or in a legacy format, or if its size, uncompressed size or tag count
            exceeds the limit.
        zipfile.BadZipFile: If the file is not a valid ZIP archive.
    """
    check_byte_count(path, path.stat().st_size, MAX_FILE_BYTES, remedy)
    with path.open("rb") as file:
        if file.read(4) == _OLE_SIGNATURE:
            raise InputError(
                f"{path} has a password, or is in an old Office format. Save it as {path.suffix} without a password."
            )
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        uncompressed_bytes = sum(member.file_size for member in members)
        check_byte_count(f"{path}, unpacked,", uncompressed_bytes, MAX_UNCOMPRESSED_BYTES, remedy)
        tag_count = 0
        for member in members:
            if _XML_MEMBER_PATTERN.search(member.filename):
                with archive.open(member) as stream:
                    content = stream.read(member.file_size)
                if member.filename == "META-INF/manifest.xml" and b"encryption-data" in content:
                    raise InputError(f"{path} has a password. Save a copy without one.")
                tag_count += content.count(b"<")
    if tag_count > max_tags:
        raise InputError(f"{path} is too large: the limit is {max_tags:,} XML tags. {remedy}")
