"""Remove the HTML that rich-text editors leave in a table's cells."""

import html
import re

lazy from data_tat.documents.html_reader import extract_html_paragraphs

_BLOCK_TAGS = r"p|div|h[1-6]|ul|ol|li|blockquote|pre|table|tbody|tr|td|html|body"
_PAIRED_TAGS = rf"{_BLOCK_TAGS}|span|font|a|b|i|u|em|strong|sub|sup"
_ATTRIBUTES = r"(?:\s+[\w:-]+=[^<>]*+)?\s*/?"
_TAG = rf"/?(?:{_PAIRED_TAGS}|br|hr|img){_ATTRIBUTES}>"  # without the opening "<"
_MARKUP_PATTERN = re.compile(rf"</(?:{_PAIRED_TAGS})>|<br{_ATTRIBUTES}>|\A\s*<(?:p|div|img){_ATTRIBUTES}>", re.I)
_DOCUMENT_START_PATTERN = re.compile(rf"\s*<(?:!|(?:{_BLOCK_TAGS}|link|meta|style){_ATTRIBUTES}>)", re.I)
_LITERAL_BRACKET_PATTERN = re.compile(rf"<(?!{_TAG})", re.I)
_ENTITY_PATTERN = re.compile(r"&(?:nbsp|amp|quot|apos|lt|gt|[lr][sd]quo|[mn]dash|hellip|#\d{2,5}|#x[\da-fA-F]{2,4});")


def strip_markup(cell: str) -> str:
    """Convert a cell that contains HTML to plain text.

    Args:
        cell: The cell's text.

    Returns:
        The visible paragraphs, separated by blank lines. Text that merely contains "<" or "&" is unchanged.
    """
    if "<" not in cell or not _MARKUP_PATTERN.search(cell):
        return _ENTITY_PATTERN.sub(lambda match: html.unescape(match[0]), cell) if "&" in cell else cell
    if not _DOCUMENT_START_PATTERN.match(cell):  # plain text with some tags: its line breaks and other "<" are text
        cell = re.sub(r"(?:<br ?/?>)?(?:\r\n?|\n)", "<br>", _LITERAL_BRACKET_PATTERN.sub("&lt;", cell))
    return "\n\n".join(extract_html_paragraphs(cell))
