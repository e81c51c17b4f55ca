"""Read the essay in a document, dispatching on the file extension."""

import re
from pathlib import Path
from typing import BinaryIO

from data_tat.documents.heading import strip_heading
from data_tat.documents.paragraphs import check_not_scanned
from data_tat.encoding import decode_bytes, require_text
from data_tat.errors import InputError, translate_read_errors
from data_tat.file_validation import (
    DOCUMENT_SIZE_REMEDY,
    DOCUMENT_TYPES,
    MAX_FILE_BYTES,
    MAX_TEXT_BYTES,
    check_byte_count,
    get_file_type,
)
lazy from data_tat.documents.docx_reader import extract_docx_paragraphs
lazy from data_tat.documents.html_reader import extract_html_paragraphs
lazy from data_tat.documents.markdown import extract_markdown_paragraphs
lazy from data_tat.documents.odt_reader import extract_odt_paragraphs
lazy from data_tat.documents.pdf import extract_pdf_paragraphs
lazy from data_tat.documents.rtf_reader import extract_rtf_paragraphs

MAX_HTML_TAGS = 50_000

_BASE64_DATA_PATTERN = re.compile(rb";base64,[\w+/=\r\n]+")


def read_document(path: str | Path) -> str:
    """Extract the essay from a document.

    Args:
        path: A file with an extension in `DOCUMENT_TYPES`.

    Returns:
        The text without markup, page numbers, running headers and footers, or the heading block. A TXT file keeps its
        whitespace. In the other formats, a blank line separates paragraphs.

    Raises:
        InputError: If the file is missing, unsupported, corrupt, encrypted or too large, or if its text cannot be
            extracted completely, as in a scan.
    """
    path = Path(path)
    extension = get_file_type(path, DOCUMENT_TYPES)
    with translate_read_errors(path, f"a {extension} document"):
        match extension:
            case ".pdf":
                paragraphs = extract_pdf_paragraphs(path)
            case ".docx":
                paragraphs = extract_docx_paragraphs(path)
            case ".odt":
                paragraphs = extract_odt_paragraphs(path)
            case ".rtf":
                paragraphs = extract_rtf_paragraphs(path)
            case ".html" | ".htm":
                paragraphs = _read_html_paragraphs(path)
            case _:
                with path.open("rb") as file:
                    text = read_text_stream(file, path)
                if extension == ".txt":
                    return strip_heading(text)
                paragraphs = list(extract_markdown_paragraphs(text, path))
    text = "\n\n".join(filter(None, map(str.strip, paragraphs)))
    return strip_heading(text.replace("\xad", "").replace("\u2011", "-")).strip()  # soft and non-breaking hyphens


def _read_html_paragraphs(path: Path) -> list[str]:
    """Check the size of an HTML file, not counting its embedded pictures, and extract its paragraphs."""
    check_byte_count(path, path.stat().st_size, MAX_FILE_BYTES, DOCUMENT_SIZE_REMEDY)
    data = _BASE64_DATA_PATTERN.sub(b"", path.read_bytes())
    check_byte_count(path, len(data), MAX_TEXT_BYTES, DOCUMENT_SIZE_REMEDY)
    markup = require_text(decode_bytes(data), path)
    if markup.count("<") > MAX_HTML_TAGS:
        raise InputError(f"{path} is too large: the limit is {MAX_HTML_TAGS:,} HTML tags. {DOCUMENT_SIZE_REMEDY}")
    paragraphs = extract_html_paragraphs(markup)
    check_not_scanned(path, paragraphs, has_picture="<img" in markup.lower())
    return paragraphs


def read_text_stream(stream: BinaryIO, source_name: object) -> str:
    """Read and decode a stream that contains one essay.

    Args:
        stream: A binary stream, such as an open file or standard input.
        source_name: The stream's name or path, for error messages.

    Returns:
        The decoded text.

    Raises:
        InputError: If the stream exceeds `MAX_TEXT_BYTES` or is not plain text.
    """
    data = stream.read(MAX_TEXT_BYTES + 1)
    check_byte_count(source_name, len(data), MAX_TEXT_BYTES, "Give one essay in each file, or many in a table.")
    return require_text(decode_bytes(data), source_name)
