"""Extract plain-text paragraphs from HTML."""

import re
import warnings
from itertools import islice

import tinycss2
from bs4 import BeautifulSoup, Tag, UnusualUsageWarning
from bs4.element import PreformattedString

from data_tat.documents.paragraphs import PARAGRAPH_END, format_numeral, join_table_cells

_BLOCK_TAGS = {
    *("address", "article", "aside", "blockquote", "caption", "center", "dd", "details", "div", "dl", "dt"),
    *("fieldset", "figcaption", "figure", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "li", "main"),
    *("ol", "p", "pre", "section", "summary", "table", "td", "textarea", "th", "ul"),
}
_EXCLUDED_TAGS = {
    *("head", "title", "script", "style", "template", "noscript", "noembed", "noframes", "iframe", "object", "svg"),
    *("audio", "video", "canvas", "button", "select", "rp", "rt", "nav", "footer", "del", "s", "strike"),
}
# How ARIA, LibreOffice, Word and Google Docs mark headers, footers, notes, comments and tables of contents.
_EXCLUDED_PATTERNS_BY_ATTRIBUTE = {
    "hidden": re.compile(r".*"),
    "role": re.compile(r"navigation|contentinfo|doc-(?:toc|noteref|footnote|endnotes|pageheader|pagefooter)"),
    "title": re.compile(r"header|footer"),
    "id": re.compile(r"sd(?:foot|end)note\d+|Table of Contents\d*"),
    "class": re.compile(r"sd(?:foot|end)noteanc|Mso(?:Toc\w+|Header|Footer|CommentReference)|footnotes|footnote-ref"),
    "href": re.compile(r"#(?:_ftn|_edn|_msocom_|ftnt|cmnt)\d+"),
    "style": re.compile(r".*mso-element:\s*(?:footnote|endnote|comment|header|footer).*", re.DOTALL),
}
_GOOGLE_NOTE_LINK_PATTERN = re.compile(r"#(?:ftnt|cmnt)_ref\d+")
_HIDING_DECLARATION_PATTERN = re.compile(
    r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse)|text-decoration(?:-line)?\s*:[^;]{0,80}line-through"
    r"|(?:font-size|opacity)\s*:\s*0(?:\.0+)?[a-z%]*\s*(?:[;!]|$))",
    re.IGNORECASE,
)
_PREFORMATTED_DECLARATION_PATTERN = re.compile(r"white-space\s*:\s*pre", re.IGNORECASE)
_LINE_BREAK = "\x01"  # distinguishes a rendered line break from a newline in the source, which is a space


def extract_html_paragraphs(markup: str) -> list[str]:
    """Extract the visible paragraphs of an HTML document or fragment. No linked resource is loaded.

    The head, scripts, hidden and strikethrough text, headers, footers, notes, comments and tables of contents are
    omitted.

    Args:
        markup: The HTML source.

    Returns:
        The text of each non-empty paragraph or table cell. An ordered list item keeps its number.
    """
    with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):  # XHTML, or text that resembles a URL
        soup = BeautifulSoup(re.sub(r"[\x00\x01\xad]", "", markup), "lxml")
    excluded_ids = {id(element) for element in _find_excluded_elements(soup)}
    texts_by_id: dict[int, str] = {}
    # Reverse document order visits children before their parent without recursion, which deep nesting would overflow.
    for element in reversed([soup, *soup.find_all(True)]):
        child_texts = [
            texts_by_id.pop(id(child)) if isinstance(child, Tag) else str(child)
            for child in element.children
            if not isinstance(child, PreformattedString)
        ]
        texts_by_id[id(element)] = "" if id(element) in excluded_ids else _render_element(element, child_texts)
    text = re.sub(r"\s+", lambda match: "\t" if match[0] == "\t" else " ", texts_by_id[id(soup)])
    text = re.sub(rf"\s?{_LINE_BREAK}\s?", "\n", text)
    return [paragraph for block in re.split(rf"{PARAGRAPH_END}|\n\n", text) if (paragraph := block.strip())]


def _find_excluded_elements(soup: BeautifulSoup) -> list[Tag]:
    """Return the elements that are not prose, including those that an embedded style sheet hides."""
    hiding_selectors = _find_hiding_selectors(soup)
    elements = [
        element
        for element in soup.find_all(True)
        if element.name not in ("html", "body")  # a page can hide its body until a script has run
        and (_is_excluded(element) or not hiding_selectors.isdisjoint(_list_simple_selectors(element)))
    ]
    for link in soup.find_all("a", href=_GOOGLE_NOTE_LINK_PATTERN):  # each note is a <div> that links to its reference
        elements += [parent for parent in islice(link.parents, 2) if parent.name == "div"][:1]
    return elements


def _find_hiding_selectors(soup: BeautifulSoup) -> set[str]:
    """Return the selectors of the embedded style rules that hide or strike through text on a screen."""
    return {
        re.sub(r"^\w+", lambda tag_name: tag_name[0].lower(), selector.strip())
        for style in soup.find_all("style")
        if style.get("media") != "print"
        for rule in tinycss2.parse_stylesheet(style.string or "", skip_comments=True)
        if rule.type == "qualified-rule" and _HIDING_DECLARATION_PATTERN.search(tinycss2.serialize(rule.content))
        for selector in tinycss2.serialize(rule.prelude).split(",")
    }


def _list_simple_selectors(element: Tag) -> list[str]:
    """Return the tag, class and ID selectors of `element`. Combinators are unsupported, which keeps matching linear."""
    suffixes = [f".{name}" for name in element.get_attribute_list("class")] + [f"#{element.get('id')}", ""]
    return [prefix + suffix for suffix in suffixes for prefix in ("", element.name)]


def _is_excluded(element: Tag) -> bool:
    if element.name in _EXCLUDED_TAGS or _HIDING_DECLARATION_PATTERN.search(str(element.get("style", ""))):
        return True
    if element.name == "header":  # a header with a heading holds the essay's title
        children = element.find_all(True, recursive=False)
        return not any(parent.find(("h1", "h2"), recursive=False) for parent in (element, *children))
    return any(
        pattern.fullmatch(value)
        for attribute, pattern in _EXCLUDED_PATTERNS_BY_ATTRIBUTE.items()
        if attribute in element.attrs
        for value in element.get_attribute_list(attribute)
    )


def _render_element(element: Tag, child_texts: list[str]) -> str:
    """Return the text of `element`, given the text of each child that is an element or a text node."""
    if element.name == "br":
        return _LINE_BREAK
    if element.name == "tr":
        return join_table_cells(child_texts)
    if element.name == "ol":
        child_texts = _number_list_items(element, child_texts)
    text = "".join(child_texts)
    if element.name in ("pre", "textarea") or _PREFORMATTED_DECLARATION_PATTERN.search(str(element.get("style", ""))):
        text = text.replace("\n", _LINE_BREAK)
    return f"{PARAGRAPH_END}{text}{PARAGRAPH_END}" if element.name in _BLOCK_TAGS else text


def _number_list_items(ordered_list: Tag, child_texts: list[str]) -> list[str]:
    """Return `child_texts` with a marker such as "2. " before the text of each list item."""
    children = (child for child in ordered_list.children if not isinstance(child, PreformattedString))
    number, numbered_texts = _get_integer(ordered_list, "start", default=1), []
    for child, text in zip(children, child_texts, strict=True):
        if isinstance(child, Tag) and child.name == "li" and text:
            number = _get_integer(child, "value", default=number)
            if content := text.lstrip(f"{PARAGRAPH_END} \t\r\n\xa0"):
                text = f"{PARAGRAPH_END}{format_numeral(number, str(ordered_list.get('type', '1')))}. {content}"
            number += 1
        numbered_texts.append(text)
    return numbered_texts


def _get_integer(element: Tag, attribute: str, default: int) -> int:
    value = str(element.get(attribute, ""))
    return int(value) if re.fullmatch(r"\d{1,9}", value) else default
