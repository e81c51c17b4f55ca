"""A script that extracts the text lines of PDF files, with their coordinates.

Each line of standard input is a JSON array of arguments for `read_pages`, and gets its result as one line of JSON.

It runs as a subprocess because PDFium is not thread-safe, and because only a process boundary can limit the time and
memory that a small, highly compressed file consumes.
"""

import ctypes
import json
import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from queue import SimpleQueue
from statistics import median_high
from typing import Any, NamedTuple

import pypdfium2
from pypdfium2 import raw

MAX_MEMORY_BYTES = 1_500_000_000
MAX_ROTATED_CHARACTERS = 100  # per page; up to this many are ignored as a watermark or a stamp
_LINE_END_HYPHENS = ("\x02", "\ufffe")  # PDFium's codes for a hyphen at the end of a line


class _Character(NamedTuple):
    """One non-whitespace character. Coordinates are in points, from the bottom left corner of the page."""

    text_index: int  # the index in PDFium's text page
    text: str
    preceding_space: str  # "explicit", "inferred" by PDFium from a gap, or "" for none
    left: float
    right: float
    baseline: float
    font_size: float
    is_upright: bool


def _is_artifact(text_page: Any, index: int) -> bool:
    """Return whether a character is tagged as an artifact, which is how word processors tag headers and footers."""
    text_object = raw.FPDFText_GetTextObject(text_page, index)
    name_buffer, name_length = (ctypes.c_ushort * 32)(), ctypes.c_ulong()
    return any(
        raw.FPDFPageObjMark_GetName(raw.FPDFPageObj_GetMark(text_object, mark_index), name_buffer, 64, name_length)
        and bytes(name_buffer).decode("utf-16-le", "replace").startswith("Artifact\0")
        for mark_index in range(raw.FPDFPageObj_CountMarks(text_object) if text_object else 0)
    )


def _is_bold(text_page: Any, index: int) -> bool:
    font_name = ctypes.create_string_buffer(200)
    raw.FPDFText_GetFontInfo(text_page, index, font_name, len(font_name), None)
    return b"bold" in font_name.value.lower()


def _iter_characters(text_page: Any) -> Iterator[_Character]:
    matrix, origin_x, origin_y, preceding_space = raw.FS_MATRIX(), ctypes.c_double(), ctypes.c_double(), ""
    for index in range(text_page.count_chars()):
        char = chr(raw.FPDFText_GetUnicode(text_page, index))
        if char.isspace():
            if not raw.FPDFText_IsGenerated(text_page, index):
                preceding_space = "explicit"
            elif char == " ":
                preceding_space = preceding_space or "inferred"
            continue
        left, bottom, right, top = text_page.get_charbox(index, loose=True)
        raw.FPDFText_GetMatrix(text_page, index, matrix)
        raw.FPDFText_GetCharOrigin(text_page, index, origin_x, origin_y)
        font_size = abs(raw.FPDFText_GetFontSize(text_page, index)) * math.hypot(matrix.a, matrix.b)
        char = "-" if char in _LINE_END_HYPHENS else char
        font_size = font_size if font_size > 2 else max(top - bottom, 1)  # bitmap fonts report no meaningful size
        is_upright = abs(matrix.b) < 0.2 * matrix.a
        yield _Character(index, char, preceding_space, left, right, origin_y.value, font_size, is_upright)
        preceding_space = ""


def _group_characters(characters: list[_Character]) -> list[list[_Character]]:
    """Group consecutive `characters` into lines by baseline."""
    lines: list[list[_Character]] = []
    for char in _move_drop_caps(characters):
        if not lines or (char.baseline != lines[-1][0].baseline and _starts_line(lines[-1], char)):
            lines.append([])
        lines[-1].append(char)
    return lines


def _move_drop_caps(characters: list[_Character]) -> list[_Character]:
    """Put each drop cap before the rest of its word. It has a lower baseline, and may be drawn several lines later."""
    min_cap_size = 1.8 * median_high([char.font_size for char in characters] or [0])
    runs = [list(run) for _, run in groupby(characters, key=lambda char: char.font_size > min_cap_size)]
    body_characters = [char for char in characters if char.font_size <= min_cap_size]
    caps_by_index: dict[int, list[_Character]] = {}  # by the `text_index` of the character that follows the cap
    for run in runs:
        cap = run[-1]  # a quotation mark may precede it
        if len(run) <= 2 and cap.font_size > min_cap_size and cap.text.isalpha():
            adjacent_characters = [
                char
                for char in body_characters
                if -0.5 < (char.left - cap.right) / char.font_size < 2
                and 0.5 * char.font_size < char.baseline - cap.baseline < 0.8 * cap.font_size
            ]
            if adjacent_characters:
                next_char = max(adjacent_characters, key=lambda char: (round(char.baseline), -char.left))
                caps_by_index[next_char.text_index] = run
    cap_indices = {cap.text_index for run in caps_by_index.values() for cap in run}
    ordered_characters = []
    for char in characters:
        if caps := caps_by_index.get(char.text_index):
            ordered_characters += [
                cap._replace(baseline=char.baseline, font_size=char.font_size, right=char.left) for cap in caps
            ]
            ordered_characters.append(char._replace(preceding_space=char.preceding_space.replace("inferred", "")))
        elif char.text_index not in cap_indices:
            ordered_characters.append(char)
    return ordered_characters


def _starts_line(line: list[_Character], char: _Character) -> bool:
    min_size, max_size = sorted((char.font_size, line[0].font_size))
    # Below a large title, the next baseline can be as near as a superscript's, but the text returns to the left.
    is_further_left = char.left < line[-1].left - min_size
    return abs(char.baseline - line[0].baseline) > (
        0.5 * min_size if is_further_left else min(0.65 * max_size, min_size)
    )


def _iter_lines(page: Any, text_page: Any, characters: list[_Character]) -> Iterator[dict[str, Any]]:
    """Yield the fields of each `pdf_layout.Line` in `characters`, except `page_number`."""
    path_bounds = (path.get_bounds() for path in page.get_objects([raw.FPDF_PAGEOBJ_PATH], max_depth=1))
    horizontal_rules = [
        (left, right, (bottom + top) / 2) for left, bottom, right, top in path_bounds if top - bottom < 3
    ]
    for line in _group_characters(characters):
        font_size = median_high(char.font_size for char in line)
        baseline = median_high(char.baseline for char in line)
        # A rule through the text is a strikethrough, unless it extends past the text, as on ruled paper.
        min_x, max_x = line[0].left - font_size / 2, line[-1].right + font_size / 2
        strikethrough_spans = [
            (left, right)
            for left, right, y in horizontal_rules
            if 0.15 < (y - baseline) / font_size < 0.45 and min_x < left < right < max_x
        ]
        text, superscript_indices = _build_line_text(line, font_size, baseline, strikethrough_spans)
        if text.strip():
            yield {
                # PDFium returns an emoji as two surrogates, which this round trip combines.
                "text": text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"),
                "left": line[0].left,
                "right": line[-1].right,
                "top": page.get_bbox()[3] - baseline - 0.8 * font_size,
                "font_size": font_size,
                "is_bold": _is_bold(text_page, line[0].text_index),
                "is_artifact": _is_artifact(text_page, line[0].text_index),
                "superscript_indices": superscript_indices,
                "page_width": page.get_width(),
                "page_height": page.get_height(),
            }


def _build_line_text(
    line: list[_Character], font_size: float, baseline: float, strikethrough_spans: list[tuple[float, float]]
) -> tuple[str, list[int]]:
    """Return the text of `line` without strikethrough characters, and the indices of its superscript digits."""
    code_units, superscript_indices, separator = list[str](), [], ""
    for previous_char, char in zip([line[0], *line], line, strict=False):
        gap = (char.left - previous_char.right) / font_size if char is not previous_char else 0
        is_attached_hyphen = char is line[-1] and char.text == "-" and gap < 0.22
        if gap > 2:
            separator = "\t"
        elif char.preceding_space == "explicit" or ((char.preceding_space or gap > 0.15) and not is_attached_hyphen):
            separator = separator or " "
        if not any(left < (char.left + char.right) / 2 < right for left, right in strikethrough_spans):
            code_units += [*separator, char.text] if code_units else [char.text]
            separator = ""
            is_superscript = char.font_size < 0.85 * font_size and char.baseline > baseline + 0.15 * font_size
            if char.text.isdigit() and is_superscript:
                low_surrogate_count = sum("\udc00" <= code_unit <= "\udfff" for code_unit in code_units)
                superscript_indices.append(len(code_units) - 1 - low_surrogate_count)
    return "".join(code_units), superscript_indices


def _measure_graphics(page: Any) -> tuple[float, int]:
    """Return the fraction of `page` that images cover, and the number of paths complex enough to be handwriting."""
    image_area, stroke_count = 0.0, 0
    for page_object in page.get_objects():
        if page_object.type == raw.FPDF_PAGEOBJ_IMAGE:
            while page_object.container:  # a nested object's bounds are not in page coordinates
                page_object = page_object.container
            left, bottom, right, top = page_object.get_bounds()
            image_area += (right - left) * (top - bottom)
        elif page_object.type == raw.FPDF_PAGEOBJ_PATH:
            stroke_count += raw.FPDFPath_CountSegments(page_object) > 8
    return image_area / (page.get_width() * page.get_height()), stroke_count


def _has_annotation_text(page: Any) -> bool:
    """Return whether a form field or free-text annotation contains a long text, which the text page omits."""
    text_keys = {raw.FPDF_ANNOT_WIDGET: b"V", raw.FPDF_ANNOT_FREETEXT: b"Contents"}
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        key = text_keys.get(raw.FPDFAnnot_GetSubtype(annotation))
        utf16_byte_count = raw.FPDFAnnot_GetStringValue(annotation, key, None, 0) if key else 0
        raw.FPDFPage_CloseAnnot(annotation)
        if utf16_byte_count > 200:
            return True
    return False


def read_pages(path: str, max_pages: int, max_characters: int) -> list[dict[str, Any]] | str:
    """Extract the text lines and graphics statistics of each page.

    Args:
        path: A PDF file.
        max_pages: The largest accepted number of pages.
        max_characters: The largest accepted number of characters, summed over all pages.

    Returns:
        For each page, a dictionary with "lines", "image_fraction" and "stroke_count". If the file is rejected, an
        error code instead: "encrypted", "corrupt", "too_long", "annotation_text" or "rotated_text".
    """
    try:
        document = pypdfium2.PdfDocument(path)
    except pypdfium2.PdfiumError as error:
        return "encrypted" if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY) else "corrupt"
    with document:  # an open file could not be deleted on Windows
        return "too_long" if len(document) > max_pages else _extract_pages(document, max_characters)


def _extract_pages(document: Any, max_characters: int) -> list[dict[str, Any]] | str:
    pages, character_count = [], 0
    for page in document:
        text_page = page.get_textpage()
        character_count += text_page.count_chars()
        if character_count > max_characters:
            return "too_long"
        if _has_annotation_text(page):
            return "annotation_text"
        characters = list(_iter_characters(text_page))
        upright_characters = [char for char in characters if char.is_upright]
        rotated_count = len(characters) - len(upright_characters)
        if rotated_count > MAX_ROTATED_CHARACTERS or (characters and not upright_characters):
            return "rotated_text"
        image_fraction, stroke_count = _measure_graphics(page)
        lines = list(_iter_lines(page, text_page, upright_characters))
        pages.append({"lines": lines, "image_fraction": image_fraction, "stroke_count": stroke_count})
    return pages


def _forward_requests(requests: SimpleQueue[str]) -> None:
    """Queue the lines of standard input. It closes when the parent exits, which ends this process even if it hangs."""
    for line in sys.stdin:
        requests.put(line)
    os._exit(0)


def _serve_requests() -> None:
    with suppress(ImportError, ValueError, OSError):  # not every platform supports RLIMIT_DATA
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    os.chdir(os.sep)  # Windows cannot delete a process's working directory
    requests = SimpleQueue[str]()
    threading.Thread(target=_forward_requests, args=(requests,), daemon=True).start()
    while True:
        print(json.dumps(read_pages(*json.loads(requests.get()))), flush=True)


if __name__ == "__main__":
    try:
        _serve_requests()
    finally:
        os._exit(1)  # a normal shutdown would abort on the lock of standard input
