"""Extract plain-text paragraphs from an RTF file, with its tracked changes accepted.

striprtf decodes the text, but ignores character formatting and loses the table structure. A first pass therefore
removes the text that is not prose, and replaces structural control words with control characters.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from striprtf.striprtf import destinations, rtf_to_text

from data_tat.documents.paragraphs import PARAGRAPH_END, check_not_scanned, format_text_box, join_table_cells
from data_tat.errors import InputError
from data_tat.file_validation import DOCUMENT_SIZE_REMEDY, MAX_FILE_BYTES, check_byte_count, check_character_count

MAX_TOKENS = 1_000_000

_CELL_END, _ROW_END, _MARKER_START, _MARKER_END, _BOX_START, _BOX_END = "\x01\x02\x03\x04\x05\x06"
_TOKEN_PATTERN = re.compile(r"\\([a-zA-Z]+)(-?\d{1,10})? ?|\\'[0-9a-fA-F]{2}|\\.|[{}]|[^\\{}]+", re.DOTALL)
_SEPARATOR_BY_WORD = {
    **dict.fromkeys(("par", "sect", "page", "column", "nestcell"), PARAGRAPH_END),
    "cell": _CELL_END,
    "row": _ROW_END,
}
_DELIMITERS_BY_WORD = {
    "listtext": (_MARKER_START, _MARKER_END),
    "pntext": (_MARKER_START, _MARKER_END),
    "shptxt": (_BOX_START, _BOX_END),
}
_HIDING_WORDS = {"v", "deleted", "strike", "striked"}
_SKIPPED_DESTINATIONS = destinations - {"fonttbl", "pntext"}


@dataclass(frozen=True)
class _GroupState:
    """The formatting that a group in braces inherits, and that its closing brace restores."""

    skipped_destination: str = ""
    hiding_words: frozenset[str] = frozenset()
    is_drop_cap: bool = False
    end_delimiter: str = ""


def extract_rtf_paragraphs(path: Path) -> list[str]:
    """Extract the paragraphs of the body, omitting deleted, hidden and strikethrough text and the table of contents.

    Args:
        path: An RTF file.

    Returns:
        The text of each paragraph or table cell, which may be empty. A numbered list item keeps its number.

    Raises:
        InputError: If the file is too large, or appears to contain a scan.
        ValueError: If the file is not RTF, or is truncated.
    """
    check_byte_count(path, path.stat().st_size, MAX_FILE_BYTES, DOCUMENT_SIZE_REMEDY)
    source = path.read_bytes().decode("latin-1").removeprefix("\xef\xbb\xbf").lstrip()
    if not source.startswith("{\\rtf"):
        raise ValueError(f"{path} has no RTF signature")
    tokens = list(_filter_tokens(_iter_tokens(source, path)))
    check_character_count(path, sum(len(token) for token in tokens if not token.startswith(("\\", "{", "}"))))
    # As hexadecimal escapes, bytes above 127 are decoded with the document's code page.
    escaped_source = re.sub(r"[\x80-\xff]", lambda match: f"\\'{ord(match[0]):x}", "".join(tokens))
    text = rtf_to_text(escaped_source, errors="replace")
    text = re.sub(r"[\ud800-\udfff]", "\ufffd", text)
    text = re.sub(f"{_MARKER_START}([^{_MARKER_START}{_MARKER_END}]*){_MARKER_END}", _format_list_marker, text)
    text = "".join(map(_format_last_row, text.split(_ROW_END)))
    text = re.sub(f"{_BOX_START}([^{_BOX_START}{_BOX_END}]*){_BOX_END}", lambda box: format_text_box(box[1]), text)
    paragraphs = re.split(f"[{PARAGRAPH_END}-{_BOX_END}]", text)
    check_not_scanned(path, paragraphs, has_picture="\\pict" in source)
    return paragraphs


def _iter_tokens(source: str, path: Path) -> Iterator[tuple[str, str | None, str | None]]:
    """Yield each token with its control word and numeric argument, if any. Binary data is skipped."""
    index = 0
    for _ in range(MAX_TOKENS):
        if not (match := _TOKEN_PATTERN.match(source, index)):
            raise ValueError(f"{path} ends before its closing brace")
        index = match.end()
        if match[1] == "bin":
            index += max(int(match[2] or 0), 0)
        elif match[0] in ("\\\n", "\\\r"):  # TextEdit's paragraph mark
            yield match[0], "par", None
        else:
            yield match[0], match[1], match[2]
    raise InputError(f"{path} is too large: the limit is {MAX_TOKENS:,} RTF commands. {DOCUMENT_SIZE_REMEDY}")


def _filter_tokens(tokens: Iterator[tuple[str, str | None, str | None]]) -> Iterator[str]:
    """Yield the RTF source of the visible prose, up to the document's closing brace."""
    state, outer_states, is_toc_field = _GroupState(), list[_GroupState](), False
    for token, word, argument in tokens:
        if token == "{":
            outer_states.append(state)
            state = replace(state, end_delimiter="") if state.end_delimiter else state
            yield token
        elif token == "}":
            yield from (state.end_delimiter, token)
            state = outer_states.pop()
            if not outer_states:
                return
        elif state.skipped_destination:
            if state.skipped_destination == "fldinst" and re.match(r"\s*TOC\b", token):
                is_toc_field = True
        elif word in _SKIPPED_DESTINATIONS or (word == "fldrslt" and is_toc_field):
            state, is_toc_field = replace(state, skipped_destination=word or ""), False
        elif word in _HIDING_WORDS:
            hiding_words = state.hiding_words - {word} if argument == "0" else state.hiding_words | {word}
            state = replace(state, hiding_words=hiding_words)
        elif word == "plain":
            state = replace(state, hiding_words=frozenset())
            yield "\\plain "
        elif word in ("pard", "dropcapt"):  # Word stores a drop cap as a paragraph before the rest of its word
            state = replace(state, is_drop_cap=word == "dropcapt")
        elif word in _SEPARATOR_BY_WORD:
            if word != "par" or not (state.is_drop_cap or "deleted" in state.hiding_words):
                yield _SEPARATOR_BY_WORD[word]
        elif word in _DELIMITERS_BY_WORD:
            state = replace(state, end_delimiter=_DELIMITERS_BY_WORD[word][1])
            yield _DELIMITERS_BY_WORD[word][0]
        elif not state.hiding_words or word in ("f", "uc") or token == "\\*":
            yield f"\\{word}{argument or ''} " if word else token


def _format_list_marker(match: re.Match[str]) -> str:
    """Return a marker such as "2." followed by a space, or "" for a bullet."""
    marker = match[1].strip()
    return f"{marker} " if re.search(r"\d|[a-zA-Z][.)]", marker) else ""


def _format_last_row(text: str) -> str:
    """Apply `join_table_cells` to the table row that ends `text`, if there is one."""
    first_cell, *other_cells = text.split(_CELL_END)
    preceding_text, separator, first_cell = first_cell.rpartition(PARAGRAPH_END)
    return preceding_text + separator + join_table_cells([first_cell, *other_cells]) if other_cells else text
