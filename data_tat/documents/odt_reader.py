"""Extract plain-text paragraphs from an OpenDocument text (ODT) file, with its tracked changes accepted."""

import re
from pathlib import Path

from data_tat.documents.paragraphs import (
    MAX_MARKER_CHARACTERS,
    PARAGRAPH_END,
    check_not_scanned,
    format_numeral,
    format_text_box,
    join_table_cells,
)
from data_tat.documents.xml_parts import (
    MAX_STYLE_DEPTH,
    Element,
    find_descendant,
    get_attribute,
    get_local_name,
    open_archive,
    parse_part,
)
from data_tat.file_validation import check_character_count

# "tracked-changes" holds the deleted text, "title" and "desc" describe a picture, and "number" caches a list marker.
_SKIPPED_TAGS = {
    *("tracked-changes", "annotation", "note", "table-of-content", "placeholder", "hidden-text", "ruby-text"),
    *("forms", "script", "image", "object", "title", "desc", "number", "covered-table-cell"),
}
_CHARACTER_BY_TAG = {"s": " ", "tab": "\t", "line-break": "\n"}
_STYLE_FAMILY_BY_TAG = {"p": "paragraph", "h": "paragraph", "span": "text", "a": "text"}
_MAX_LIST_DEPTH = 10


def extract_odt_paragraphs(path: Path) -> list[str]:
    """Extract the paragraphs of the body, omitting deleted, hidden and strikethrough text and the table of contents.

    Args:
        path: An ODT file.

    Returns:
        The text of each paragraph or table cell, which may be empty. A numbered list item keeps its number.

    Raises:
        InputError: If the file is encrypted or too large, or appears to contain a scan.
        ValueError: If the archive has no text body.
    """
    with open_archive(path) as archive:
        content, styles = parse_part(archive, "content.xml"), parse_part(archive, "styles.xml")
    body = find_descendant(content, "body/text")
    if body is None:
        raise ValueError(f"{path} has no text body")
    check_character_count(path, sum(len(text.strip()) for text in body.itertext()))
    paragraphs = _TextExtractor(styles, content).extract_text(body).split(PARAGRAPH_END)
    check_not_scanned(path, paragraphs, has_picture=body.find(".//{*}image") is not None)
    return paragraphs


class _TextExtractor:
    """Extracts the visible text of one document's elements, applying its styles and list numbering."""

    def __init__(self, styles: Element, content: Element) -> None:
        # The automatic styles of styles.xml apply to headers and footers, and can reuse names from content.xml.
        definitions = [*styles.iterfind("{*}styles/*"), *content.iterfind("{*}automatic-styles/*")]
        self.styles = {
            (get_attribute(style, "family") or get_local_name(style), get_attribute(style, "name")): style
            for style in definitions
        }
        self.item_counts: dict[str | None, list[int]] = {}  # by list style: the running count at each level
        self.list_stack: list[str | None] = []  # the style name of each enclosing list

    def extract_text(self, element: Element, is_hidden: bool = False, is_struck: bool = False) -> str:
        """Return the visible text of `element` and its descendants, with `PARAGRAPH_END` after each paragraph."""
        tag = get_local_name(element)
        is_title_field = tag == "title" and "xmlns:text:" in element.tag
        if (tag in _SKIPPED_TAGS and not is_title_field) or get_attribute(element, "display") == "none":
            return ""
        if display := self._get_text_property(element, "display"):
            is_hidden = display == "none"
        if line_style := self._get_text_property(element, "text-line-through-style"):
            is_struck = line_style != "none"

        def get_visible_text(text: str | None) -> str:
            return "" if is_hidden or is_struck else re.sub(r"[ \t\r\n]+", " ", text or "")

        if tag in _CHARACTER_BY_TAG:
            return "" if is_hidden or is_struck else _CHARACTER_BY_TAG[tag]
        if tag == "list":
            self._enter_list(element)
        marker = self._generate_marker(element) if tag == "list-item" or tag == "h" else ""
        child_texts = [
            self.extract_text(child, is_hidden, is_struck) + get_visible_text(child.tail) for child in element
        ]
        if tag == "list":
            self.list_stack.pop()
        if tag == "table-row":
            return join_table_cells(child_texts)
        text = get_visible_text(element.text) + "".join(child_texts)
        if marker and text.strip(f"{PARAGRAPH_END} "):
            text = marker + text.lstrip()
        if tag in ("text-box", "custom-shape"):
            return format_text_box(text)
        return text + PARAGRAPH_END if tag in ("p", "h") else text

    def _get_text_property(self, element: Element, name: str) -> str | None:
        """Return the text property `name` that the style of `element` defines or inherits."""
        family = _STYLE_FAMILY_BY_TAG.get(get_local_name(element), "")
        style_name = get_attribute(element, "style-name")
        for _ in range(MAX_STYLE_DEPTH):
            if (style := self.styles.get((family, style_name))) is None:
                break
            if value := get_attribute(find_descendant(style, "text-properties"), name):
                return value
            style_name = get_attribute(style, "parent-style-name")
        return None

    def _enter_list(self, element: Element) -> None:
        """Push the style of the list `element`, and restart its numbering unless it continues an earlier list."""
        style_name = get_attribute(element, "style-name") or (self.list_stack[-1] if self.list_stack else None)
        is_continued = get_attribute(element, "continue-numbering") == "true" or get_attribute(element, "continue-list")
        if not self.list_stack and not is_continued:
            self.item_counts.pop(style_name, None)
        self.list_stack.append(style_name)

    def _generate_marker(self, element: Element) -> str:
        """Advance the counter of a list item or a heading and return its marker, or "" if it is unnumbered."""
        if get_local_name(element) == "h":
            if self.list_stack or get_attribute(element, "is-list-header") == "true":
                return ""
            style_name: str | None = "Outline"
            style, depth = (
                self.styles.get(("outline-style", "Outline")),
                int(get_attribute(element, "outline-level") or 1),
            )
        else:
            if len(element) and get_local_name(element[0]) == "list":  # an item that only holds a deeper list
                return ""
            style_name = self.list_stack[-1]
            style, depth = self.styles.get(("list-style", style_name)), len(self.list_stack)
        levels = [] if style is None else style[:_MAX_LIST_DEPTH]
        levels_by_depth = {int(get_attribute(level, "level") or 0): level for level in levels}
        level = levels_by_depth.get(depth)
        if depth > _MAX_LIST_DEPTH or not get_attribute(level, "num-format"):
            return ""
        counts = self.item_counts.setdefault(style_name, [0] * (_MAX_LIST_DEPTH + 1))
        next_number = counts[depth] + 1 if counts[depth] else int(get_attribute(level, "start-value") or 1)
        counts[depth:] = [int(get_attribute(element, "start-value") or next_number)] + [0] * (_MAX_LIST_DEPTH - depth)
        first_depth = max(depth - int(get_attribute(level, "display-levels") or 1) + 1, 1)
        numerals = ".".join(
            format_numeral(counts[index] or 1, get_attribute(levels_by_depth.get(index), "num-format") or "1")
            for index in range(first_depth, depth + 1)
        )
        marker = f"{get_attribute(level, 'num-prefix') or ''}{numerals}{get_attribute(level, 'num-suffix') or ''}"
        return marker[:MAX_MARKER_CHARACTERS] + " "
