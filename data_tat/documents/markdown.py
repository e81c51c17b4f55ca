"""Extract plain-text paragraphs from Markdown."""

import html
import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

from data_tat.documents.paragraphs import PARAGRAPH_END, join_table_cells
from data_tat.errors import InputError
from data_tat.file_validation import check_character_count

MAX_MARKUP_COUNT = 20_000  # line breaks and markup delimiters, whose number determines the parsing time

_IMAGE_DATA_PATTERN = re.compile(r"(?<=[(<]data:image/)[\w+;,/=]+")  # Google Docs embeds images as data URIs
_FRONT_MATTER_PATTERN = re.compile(
    r"\A---[ \t]*\n(?:[\w-]+:.*\n(?:[ \t-].*\n)*?|[ \t]*\n)+?(?:---|\.\.\.)[ \t]*(?:\n|\Z)"
)
_FOOTNOTE_PATTERN = re.compile(r"^\[\^[\w-]+\]:.*(?:\n(?![ \t]*$|\[\^).*)*|\[\^[\w-]+\]", re.MULTILINE)
# Only known HTML tags are matched, because text such as "<sigh>" is part of the essay.
_BLOCK_TAG_PATTERN = re.compile(
    r"</?(?:br|p|div|center|h[1-6]|hr|li|ul|ol|blockquote|table|tr|td|th)(?:\s[^<>]*)?/?>", re.I
)
_INLINE_TAG_PATTERN = re.compile(
    r"<!--(?:(?!<!--).)*?-->|<style>[^<]*</style>|</?(?:[abisu]|em|strong|span|font|img|su[bp]|mark|small|ins|del|code)"
    r"(?:\s+[\w-]+=[^<>]*)?\s*/?>",
    re.I | re.S,
)


class _AnyLinkParser(MarkdownIt):
    """A Markdown parser without link validation."""

    def validateLink(self, url: str) -> bool:
        """Accept every `url`. No HTML is rendered, and a rejected link's markup would remain in the text."""
        return True


def extract_markdown_paragraphs(text: str, source_name: object) -> Iterator[str]:
    """Extract paragraphs, omitting markup, front matter, footnotes, images and strikethrough text.

    Args:
        text: The Markdown source.
        source_name: The document's name or path, for error messages.

    Yields:
        The text of each block or table cell, which may be empty. An ordered list item keeps its number.

    Raises:
        InputError: If `text` exceeds the character limit or `MAX_MARKUP_COUNT`.
    """
    text = _IMAGE_DATA_PATTERN.sub("", re.sub(r"\r\n?", "\n", text.replace("\xa0", " ").replace("\0", "")))
    check_character_count(source_name, len(text))
    if len(re.findall(r"[\n\[<|]|[*_~`]+", text)) > MAX_MARKUP_COUNT:
        raise InputError(f"{source_name} has over {MAX_MARKUP_COUNT:,} lines and markup signs. Save the essay as TXT.")
    # Indented code blocks are disabled, because students indent ordinary paragraphs.
    parser = _AnyLinkParser("commonmark").enable(["table", "strikethrough"]).disable("code")
    list_marker, row_cells = "", None
    for token in parser.parse(_FOOTNOTE_PATTERN.sub("", _FRONT_MATTER_PATTERN.sub("", text))):
        if token.type == "list_item_open":
            list_marker = f"{token.info}{token.markup} " if token.info else ""
        elif token.type == "tr_open":
            row_cells = list[str]()
        elif token.type == "tr_close":
            yield from join_table_cells(row_cells or []).split(PARAGRAPH_END)
            row_cells = None
        elif token.type == "inline" and row_cells is not None:
            row_cells.append(_extract_inline_text(token))
        elif token.type == "inline":
            yield list_marker + _extract_inline_text(token)
            list_marker = ""
        elif token.type == "html_block":
            yield _extract_inline_text(parser.parseInline(_strip_html(token.content))[0])
        elif token.type == "fence":
            yield token.content


def _extract_inline_text(token: Token) -> str:
    fragments, strikethrough_depth = [], 0
    for child in token.children or []:
        if child.tag == "s":
            strikethrough_depth += child.nesting
        elif strikethrough_depth:
            continue
        elif child.type in ("softbreak", "hardbreak"):
            fragments.append("\n")
        elif child.type != "image":
            fragments.append(_strip_html(child.content) if child.type == "html_inline" else child.content)
    return "".join(fragments)


def _strip_html(text: str) -> str:
    return html.unescape(_INLINE_TAG_PATTERN.sub("", _BLOCK_TAG_PATTERN.sub("\n", text)))
