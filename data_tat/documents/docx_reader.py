"""Extract plain-text paragraphs from a DOCX file, with its tracked changes accepted.

Elements are matched by local name, because Strict and Transitional Open XML differ in their namespaces.
"""

import posixpath
import re
from pathlib import Path
from zipfile import ZipFile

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
from data_tat.errors import InputError
from data_tat.file_validation import check_character_count

# A Fallback element duplicates a text box for older versions of Word.
_SKIPPED_TAGS = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "Fallback"}
_CHARACTER_BY_TAG = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_HIDING_PROPERTIES = ("vanish", "strike", "dstrike")
_NUMERAL_TYPES = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_TOC_STYLE_PATTERN = re.compile(r"(?:toc|contents) ?(?:\d+|heading)", re.IGNORECASE)
_TOC_FIELD_PATTERN = re.compile(r"\s*TOC\b")
_MIN_SCAN_WIDTH, _MIN_SCAN_HEIGHT = 4_572_000, 5_943_600  # 5 by 6.5 inches, in EMUs


def extract_docx_paragraphs(path: Path) -> list[str]:
    """Extract the paragraphs of the body, omitting deleted, hidden and strikethrough text and the table of contents.

    Args:
        path: A DOCX file.

    Returns:
        The text of each paragraph or table cell, which may be empty. A numbered list item keeps its number.

    Raises:
        InputError: If the file is encrypted or too large, embeds another document, or appears to contain a scan.
        ValueError: If the archive has no document body.
    """
    with open_archive(path) as archive:
        document_name = _resolve_relationship(archive, "", "officeDocument")
        body = find_descendant(parse_part(archive, document_name), "body")
        styles = parse_part(archive, _resolve_relationship(archive, document_name, "styles"))
        numbering = parse_part(archive, _resolve_relationship(archive, document_name, "numbering"))
    if body is None:
        raise ValueError(f"{path} has no document body")
    check_character_count(path, sum(len(element.text or "") for element in body.iter("{*}t")))
    if body.find(".//{*}altChunk") is not None:
        raise InputError(f"{path} has another document embedded in it. Open it in Word and save it again.")
    _clear_toc_fields(body)
    paragraphs = _TextExtractor(styles, numbering).extract_text(body).split(PARAGRAPH_END)
    check_not_scanned(path, paragraphs, has_picture=body.find(".//{*}blip") is not None)
    if any(
        int(extent.get("cx", 0)) > _MIN_SCAN_WIDTH and int(extent.get("cy", 0)) > _MIN_SCAN_HEIGHT
        for extent in body.iterfind(".//{*}inline/{*}extent")
    ):
        raise InputError(
            f"{path} has a picture that fills a page, and may be a scan. Type its text, or remove it if it has none."
        )
    return paragraphs


def _resolve_relationship(archive: ZipFile, source_name: str, relationship_type: str) -> str:
    """Return the name of the part that `source_name` references with `relationship_type`, or "" if there is none."""
    directory, file_name = posixpath.split(source_name)
    for relationship in parse_part(archive, posixpath.join(directory, "_rels", f"{file_name}.rels")):
        if relationship.get("Type", "").endswith(f"/{relationship_type}"):
            return posixpath.normpath(posixpath.join(directory, relationship.get("Target", ""))).lstrip("/")
    return ""


def _clear_toc_fields(body: Element) -> None:
    """Empty the text elements inside each TOC field, whose begin and end marks can be in different paragraphs."""
    text_elements: list[Element] = []
    open_fields: list[tuple[int, list[str]]] = []  # the start index in `text_elements`, and the instruction's parts
    for element in body.iter("{*}t", "{*}fldChar", "{*}instrText"):
        tag, mark_type = get_local_name(element), get_attribute(element, "fldCharType")
        if tag == "t":
            text_elements.append(element)
        elif mark_type == "begin":
            open_fields.append((len(text_elements), []))
        elif tag == "instrText" and open_fields:
            open_fields[-1][1].append(element.text or "")
        elif mark_type == "end" and open_fields:
            start_index, instruction_parts = open_fields.pop()
            while len(text_elements) > start_index and _TOC_FIELD_PATTERN.match("".join(instruction_parts)):
                text_elements.pop().text = ""


def _get_property(element: Element | None, tag_path: str) -> str | None:
    """Return the `w:val` attribute of the descendant at `tag_path`, or None if either is missing."""
    return get_attribute(find_descendant(element, tag_path), "val")


def _is_enabled(toggle: Element | None) -> bool:
    return toggle is not None and get_attribute(toggle, "val") not in ("0", "false", "off")


class _TextExtractor:
    """Extracts the visible text of one document's elements, applying its styles and list numbering."""

    def __init__(self, styles: Element, numbering: Element) -> None:
        self.styles = {get_attribute(style, "styleId"): style for style in styles.iter("{*}style")}
        self.style_properties: dict[tuple[str | None, str], Element | None] = {}  # a cache, by style ID and tag path
        self.item_counts: dict[str | None, list[int]] = {}  # by list ID: the running count at each of the nine levels
        self.list_definitions = {}
        definitions = {get_attribute(item, "abstractNumId"): item for item in numbering.iter("{*}abstractNum")}
        levels_by_definition = {
            definition_id: {get_attribute(level, "ilvl"): level for level in definition.iter("{*}lvl")}
            for definition_id, definition in definitions.items()
        }
        for list_element in numbering.iter("{*}num"):
            levels = levels_by_definition.get(_get_property(list_element, "abstractNumId"), {})
            self.list_definitions[get_attribute(list_element, "numId")] = levels

    def extract_text(self, element: Element, paragraph_style_id: str | None = None) -> str:
        """Return the visible text of `element` and its descendants, with `PARAGRAPH_END` after each paragraph."""
        tag = get_local_name(element)
        if tag == "t":
            return element.text or ""
        if tag == "p":
            paragraph_style_id = _get_property(element, "pPr/pStyle")
        if tag in _SKIPPED_TAGS or self._is_excluded(element, tag, paragraph_style_id):
            return ""
        child_texts = [self.extract_text(child, paragraph_style_id) for child in element]
        if tag == "tr":
            return join_table_cells(child_texts)
        text = "".join(child_texts)
        if tag == "p":
            # Word stores a drop cap as a framed paragraph before the rest of its word.
            is_drop_cap = get_attribute(find_descendant(element, "pPr/framePr"), "dropCap") in ("drop", "margin")
            if is_drop_cap or _is_enabled(find_descendant(element, "pPr/rPr/del")):
                return text
            return (self._generate_marker(element, paragraph_style_id) if text.strip() else "") + text + PARAGRAPH_END
        return format_text_box(text) if tag == "txbxContent" else _CHARACTER_BY_TAG.get(tag, text)

    def _is_excluded(self, element: Element, tag: str, paragraph_style_id: str | None) -> bool:
        """Return whether `element` is hidden, struck through, deleted, a placeholder or a table of contents."""
        match tag:
            case "r":
                style_ids = (_get_property(element, "rPr/rStyle"), paragraph_style_id)
                return any(
                    _is_enabled(self._find_property(element, f"rPr/{name}", *style_ids)) for name in _HIDING_PROPERTIES
                )
            case "p":
                style_name = _get_property(self.styles.get(paragraph_style_id), "name") or paragraph_style_id
                return bool(_TOC_STYLE_PATTERN.fullmatch(style_name or ""))
            case "sdt":
                is_toc = _get_property(element, "sdtPr/docPartObj/docPartGallery") == "Table of Contents"
                return is_toc or _is_enabled(find_descendant(element, "sdtPr/showingPlcHdr"))
            case "fldSimple":
                return bool(_TOC_FIELD_PATTERN.match(get_attribute(element, "instr") or ""))
        return tag == "tr" and _is_enabled(find_descendant(element, "trPr/del"))

    def _find_property(self, element: Element, tag_path: str, *style_ids: str | None) -> Element | None:
        """Return the property at `tag_path` from `element`, or else from the first of `style_ids` that defines it."""
        properties = [find_descendant(element, tag_path)]
        for style_id in filter(None, style_ids):
            if (style_id, tag_path) not in self.style_properties:
                self.style_properties[style_id, tag_path] = self._find_style_property(style_id, tag_path)
            properties.append(self.style_properties[style_id, tag_path])
        return next((item for item in properties if item is not None), None)

    def _find_style_property(self, style_id: str, tag_path: str) -> Element | None:
        style = self.styles.get(style_id)
        for _ in range(MAX_STYLE_DEPTH):
            if (style_property := find_descendant(style, tag_path)) is not None:
                return style_property
            style = self.styles.get(_get_property(style, "basedOn") or "")
        return None

    def _generate_marker(self, paragraph: Element, style_id: str | None) -> str:
        """Advance the counter of `paragraph`'s list and return its marker, such as "2. ", or "" if it is unnumbered."""
        list_id = get_attribute(self._find_property(paragraph, "pPr/numPr/numId", style_id), "val")
        depth = int(get_attribute(self._find_property(paragraph, "pPr/numPr/ilvl", style_id), "val") or 0)
        levels = self.list_definitions.get(list_id, {})
        if _get_property(levels.get(str(depth)), "numFmt") in (None, "bullet", "none"):
            return ""
        counts = self.item_counts.setdefault(list_id, [0] * 9)
        counts[depth:] = [counts[depth] + 1] + [0] * (8 - depth)

        def expand_placeholder(placeholder: re.Match[str]) -> str:
            level_index = int(placeholder[1]) - 1
            level = levels.get(str(level_index))
            number = int(_get_property(level, "start") or 1) + max(counts[level_index], 1) - 1
            return format_numeral(number, _NUMERAL_TYPES.get(_get_property(level, "numFmt") or "", "1"))

        marker_format = (_get_property(levels[str(depth)], "lvlText") or "")[:MAX_MARKER_CHARACTERS]
        return re.sub(r"%([1-9])", expand_placeholder, marker_format) + " "
