"""Character encoding detection and decoding."""

import codecs
import io
import re
from collections.abc import Iterator
from pathlib import Path

import chardet
import ftfy

from data_tat.errors import InputError

# Latin-1 accepts the five bytes that Windows-1252 leaves undefined. Without it, one of them would select Mac Roman.
_ENCODINGS = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "iso-8859-1", "mac-roman")
_BLOCK_BYTES = 250_000
_UTF8_SEQUENCE_PATTERN = re.compile(rb"[\xc2-\xf4][\x80-\xbf]")
_NON_ASCII_RUN_PATTERN = re.compile(r"[ -~]?[^\x00-\x7f]+[ -~]?")  # with context for ftfy
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_NON_TEXT_SIGNATURES = ("%PDF-", "PK\x03\x04", "{\\rtf")


def _detect_encoding(data: bytes, max_bytes: int) -> str:
    """Return the Python codec name for the first `max_bytes` of `data`. Binary data gives "utf-8"."""
    result = chardet.detect(data, max_bytes=max_bytes, include_encodings=_ENCODINGS, compat_names=False)
    encoding = result["encoding"] or "utf-8"
    return "sloppy-cp1252" if encoding.startswith("iso") else encoding  # ftfy's codec, which defines all 256 bytes


def decode_bytes(data: bytes) -> str:
    """Decode UTF-8, UTF-16, Windows-1252 or Mac Roman, detecting which it is.

    Args:
        data: The encoded text.

    Returns:
        The text without a byte order mark (BOM). Line endings are unchanged.
    """
    data = data.removeprefix(codecs.BOM_UTF8)
    encoding = _detect_encoding(data, max_bytes=len(data) + 1)
    text = data.decode(encoding, errors="replace")
    if not encoding.startswith("utf") and _UTF8_SEQUENCE_PATTERN.search(data):
        # One stray byte makes chardet reject UTF-8. ftfy restores the UTF-8 sequences in each run without that byte.
        text = _NON_ASCII_RUN_PATTERN.sub(lambda run: ftfy.fix_encoding(run[0]), text)
    return text.removeprefix("\ufeff")


def read_text_lines(path: Path) -> Iterator[str]:
    """Read a text file line by line, in constant memory.

    Unless the file is UTF-16, `decode_bytes` decodes each block of whole lines separately, because the first byte that
    identifies the encoding can be anywhere in the file.

    Args:
        path: The file to read.

    Yields:
        Each line, with its original line ending.
    """
    with path.open("rb") as binary_file:
        encoding = _detect_encoding(binary_file.read(_BLOCK_BYTES + 1), _BLOCK_BYTES)
    is_utf16 = encoding.startswith("utf-16")
    # Latin-1 round-trips every byte.
    with path.open(encoding=encoding if is_utf16 else "latin-1", errors="replace", newline="") as file:
        while block := "".join(file.readlines(_BLOCK_BYTES)):
            for line in io.StringIO(block if is_utf16 else decode_bytes(block.encode("latin-1")), newline=""):
                yield line.removeprefix("\ufeff")


def require_text(text: str, source_name: object) -> str:
    """Check that `text` was decoded from a plain text file.

    Only the first 8,192 characters are inspected. One control character, or up to 2% of them, is accepted.

    Args:
        text: The decoded content.
        source_name: The input's name or path, for the error message.

    Returns:
        `text`, unchanged.

    Raises:
        InputError: If `text` starts with a PDF, ZIP or RTF signature, or has too many control characters.
    """
    sample = text[:8192]
    control_count = len(_CONTROL_CHARACTER_PATTERN.findall(sample))
    if sample.startswith(_NON_TEXT_SIGNATURES) or control_count > max(1, len(sample) // 50):
        raise InputError(f"{source_name} is not plain text. Give it its right extension, or save it as UTF-8 text.")
    return text
