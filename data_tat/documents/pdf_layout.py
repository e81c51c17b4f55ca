"""Layout analysis of a PDF's text lines: separate body text from headers and footnotes, and find paragraphs."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from statistics import median, mode

from data_tat.documents.heading import BULLET_PATTERN, DOT_LEADER_PATTERN, ends_sentence, is_heading, strip_heading

_MAX_MARGIN_FRACTION = 0.15  # headers and footers lie within this fraction of the page height from the top or bottom
_SECTION_TITLE_PATTERN = re.compile(r"(?:chapter|part|day|act|scene|question|task|essay) \d+$", re.IGNORECASE)
_ROMAN_NUMERALS = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x")


@dataclass(frozen=True, eq=False)
class Line:
    """One line of text. Coordinates are in points, from the top left corner of the page.

    Attributes:
        text: The line's text, with a tab for each wide gap.
        left: The x coordinate of the left edge.
        right: The x coordinate of the right edge.
        top: The y coordinate of the top edge.
        font_size: The median font size, in points.
        is_bold: Whether the first character is bold.
        is_artifact: Whether the PDF tags the first character as an artifact, that is, as not content.
        superscript_indices: The indices in `text` of superscript digits.
        page_number: The page number, starting at 1.
        page_width: The page width, in points.
        page_height: The page height, in points.
    """

    text: str
    left: float
    right: float
    top: float
    font_size: float
    is_bold: bool
    is_artifact: bool
    superscript_indices: list[int]
    page_number: int
    page_width: float
    page_height: float

    @property
    def is_centered(self) -> bool:
        """Whether the line is horizontally centered, and narrower than a full line of text."""
        return abs(self.left + self.right - self.page_width) < 20 and self.left > self.page_width / 6

    @property
    def edge_distance(self) -> float:
        """The distance in points to the top or bottom edge of the page, whichever is nearer."""
        return min(self.top, self.page_height - self.top - self.font_size)

    def compute_repetition_keys(self) -> set[tuple[str, int]]:
        """Compute keys, at least one of which a running header has in common with its copies on other pages.

        Returns:
            Pairs of a text and the quantized y coordinate. The texts are the line itself, and variants in which one
            number is replaced by its offset from `page_number`, which is constant for a page counter.
        """
        text = " ".join(self.text.split())
        variants = (
            f"{text[: match.start()]}<{int(match[0]) - self.page_number}>{text[match.end() :]}"
            for match in list(re.finditer(r"\d{1,4}", text))[:6]
        )
        return {(variant, round(self.top / 4)) for variant in (text, *variants)}

    def find_superscript_numbers(self) -> list[re.Match[str]]:
        """Find the superscript numbers, which may be footnote references.

        Returns:
            One match for each number. Its span indexes `text`.
        """
        masked_text = "".join(
            char if index in self.superscript_indices else " " for index, char in enumerate(self.text)
        )
        return list(re.finditer(r"\d+", masked_text))


class Layout:
    """The metrics of a document's body text, which are the reference for classifying each line.

    Args:
        lines: All lines of the document, in content order. Must not be empty.

    Attributes:
        lines: The same lines.
        page_count: The number of the last page that has text.
        font_size: The font size of the body text, in points.
        right: The x coordinate of the right edge of the body text, in points.
        line_spacing: The most common vertical distance between wrapped lines, in points.
        vertical_margin: The estimated height of the top and bottom margins, in points.
        repetition_counts: The number of lines that have each key of `Line.compute_repetition_keys`.
    """

    def __init__(self, lines: list[Line]) -> None:
        self.lines = lines
        self.page_count = lines[-1].page_number
        longest_lines = sorted(lines, key=lambda line: -len(line.text))[: len(lines) // 2 + 1]
        self.font_size = median(line.font_size for line in longest_lines)
        self.right = max(0.7 * lines[0].page_width, *(line.right for line in longest_lines))
        line_pairs = [(upper, lower) for upper, lower in pairwise(lines) if lower.top > upper.top]
        spacings = [round(lower.top - upper.top) for upper, lower in line_pairs]
        wrap_spacings = [round(lower.top - upper.top) for upper, lower in line_pairs if self._is_wrapped(upper, lower)]
        self.line_spacing = mode(wrap_spacings or spacings or [0])
        body_edge_distances = (
            line.edge_distance
            for line, next_line in pairwise(lines)
            if self._is_full_width(line) and round(next_line.top - line.top) == self.line_spacing
        )
        left_margin = min(line.left for line in longest_lines)
        self.vertical_margin = min(left_margin, 72, *body_edge_distances)
        self.repetition_counts = Counter(key for line in lines for key in line.compute_repetition_keys())

    def _is_full_width(self, line: Line) -> bool:
        return len(line.text) > 60 and line.right > 0.8 * self.right and "\t" not in line.text

    def _is_wrapped(self, line: Line, next_line: Line) -> bool:
        """Return whether `line` ends because the first word of `next_line` did not fit on it."""
        word_length = len(next_line.text.split()[0]) + 1
        word_width = 1.4 * word_length * (next_line.right - next_line.left) / len(next_line.text)
        return line.right + word_width + 10 > self.right

    def extract_body_lines(self) -> list[Line]:
        """Remove headers, footers, page numbers, footnotes and any heading block in a text box.

        Returns:
            The remaining lines in content order, without their footnote references.
        """
        artifact_length = sum(len(line.text) for line in self.lines if line.is_artifact)
        # Artifact tags are unreliable if they cover half of the text or more.
        skip_artifacts = 2 * artifact_length < sum(len(line.text) for line in self.lines)
        body_lines = []
        for _, group in groupby(self.lines, key=lambda line: line.page_number):
            page_lines = [line for line in group if not (skip_artifacts and line.is_artifact)]
            margin_lines = self._find_headers_and_footers(sorted(page_lines, key=lambda line: line.top))
            content_lines = [line for line in page_lines if line not in margin_lines]
            body_lines += _remove_footnotes(_remove_heading_box(content_lines))
        return body_lines

    def _find_headers_and_footers(self, page_lines: list[Line]) -> set[Line]:
        """Return the headers and footers among the first and last three of `page_lines`, which are sorted by `top`."""
        margin_lines = {page_lines[0]} if self._has_single_page_header(page_lines) else set()
        for lines_from_edge in (page_lines, page_lines[::-1]):
            for line_count in range(1, min(3, len(page_lines)) + 1):
                outer_lines, inner_lines = lines_from_edge[:line_count], lines_from_edge[line_count:]
                gap = abs(inner_lines[0].top - outer_lines[-1].top) / max(self.line_spacing, 1) if inner_lines else 2
                # If the inner lines also start inside the estimated margin, the page only has a narrow margin.
                starts_in_margin = self._is_in_margin(outer_lines[0]) and (
                    not inner_lines or inner_lines[0].edge_distance > self.vertical_margin - 6
                )
                is_single_spaced = all(
                    abs(line.top - next_line.top) < 1.4 * line.font_size for line, next_line in pairwise(outer_lines)
                )
                if all(
                    self._is_header_or_footer(
                        line, gap, in_margin=starts_in_margin and (is_single_spaced or self._is_in_margin(line))
                    )
                    for line in outer_lines
                ):
                    margin_lines.update(outer_lines)
        return margin_lines

    def _is_in_margin(self, line: Line) -> bool:
        return line.edge_distance < self.vertical_margin - 12

    def _is_header_or_footer(self, line: Line, gap: float, in_margin: bool) -> bool:
        """Classify one of a page's outermost lines. `gap` is the distance to the body, in units of `line_spacing`."""
        if line.edge_distance > _MAX_MARGIN_FRACTION * line.page_height:
            return False
        if _SECTION_TITLE_PATTERN.match(line.text) and not in_margin:
            return False
        text = line.text.strip()
        is_detached = abs(gap - 1) > 0.15
        repetition_count = max(self.repetition_counts[key] for key in line.compute_repetition_keys())
        is_repeated = repetition_count >= max(2, (self.page_count - 1) // 2)
        is_small = line.font_size < 0.93 * self.font_size
        in_lower_half = line.top > line.page_height / 2
        resembles_footnote = is_small and in_lower_half and re.match(r"\d+ ?[^\W\d]", text)
        if resembles_footnote and any(other_line.superscript_indices for other_line in self.lines):
            return is_repeated  # otherwise `_remove_footnotes` removes it together with its reference
        if self._is_full_width(line):
            return (
                is_detached
                and (in_margin or is_small)
                and (is_repeated or self.page_count == 1)
                and not ends_sentence(text)
            )
        if ends_sentence(text):
            return is_repeated and is_detached and (in_margin or is_small or repetition_count == self.page_count > 2)
        page_number = line.page_number
        page_number_regex = rf"\b{page_number}( ?(of|/) ?\d+)?\W*$|^\W*(Page )?{page_number}\b(?![.)] )"
        has_page_number = (len(text.split()) <= 12 and bool(re.search(page_number_regex, text))) or (
            in_lower_half and page_number <= len(_ROMAN_NUMERALS) and text == _ROMAN_NUMERALS[page_number - 1]
        )
        is_number_only = not re.search(r"[^\W\d]", re.sub(r"(?i)\b(?:page|p|of|[ivx]+)\b", "", text))
        has_header_alignment = (
            "\t" in text or line.left > line.page_width / 2 or (in_lower_half and is_detached and line.is_centered)
        )
        if is_repeated or (has_page_number and (in_margin or is_number_only or has_header_alignment)):
            return True
        is_title = line.font_size > 1.07 * self.font_size or (line.is_bold and line.is_centered)
        return (in_lower_half and gap > 3) or (is_detached and (in_margin or is_small) and not is_title)

    def _has_single_page_header(self, page_lines: list[Line]) -> bool:
        """Return whether a one-page document starts with a header, which repetition cannot identify.

        Such a line is unstyled, precedes the title or the heading block, and is not a whole number of lines above it.
        """
        if self.page_count > 1 or len(page_lines) < 3:
            return False
        first, second = page_lines[:2]
        is_styled = first.is_bold or first.is_centered or first.font_size > 1.07 * self.font_size
        if first.edge_distance > _MAX_MARGIN_FRACTION * first.page_height or is_styled:
            return False
        gap = second.top - first.top
        spacings = {round(lower.top - upper.top, 1) for upper, lower in pairwise(page_lines[1:])}
        is_body_spacing = any(
            abs(gap - spacing - blank_height) < 0.3
            for spacing in spacings
            for blank_height in (0, 2 * spacing, *spacings)
        )
        if is_body_spacing or gap < 1.7 * first.font_size:
            return False
        if ends_sentence(first.text) or first.text.endswith((",", ":")):
            return False
        remaining_text = "\n".join(line.text for line in page_lines[1:])
        precedes_title = second.is_centered or second.is_bold or second.font_size > 1.15 * self.font_size
        return precedes_title or not strip_heading(remaining_text).startswith(second.text)

    def group_paragraphs(self, body_lines: list[Line]) -> list[list[str]]:
        """Group consecutive lines into paragraphs.

        Args:
            body_lines: The result of `extract_body_lines`.

        Returns:
            For each paragraph, the text of its lines without bullet characters.
        """
        paragraphs: list[list[str]] = []
        for previous_line, line in zip([None, *body_lines], body_lines, strict=False):
            bullet_match = BULLET_PATTERN.match(line.text)
            if previous_line is None or bullet_match or self._starts_paragraph(previous_line, line):
                paragraphs.append([])
            paragraphs[-1].append(line.text[bullet_match.end() if bullet_match else 0 :])
        return paragraphs

    def _starts_paragraph(self, previous_line: Line, line: Line) -> bool:
        if re.search(r"\w[-‐\xad]$", previous_line.text) and line.text[0].islower():
            return False
        if (
            DOT_LEADER_PATTERN.search(previous_line.text[-30:])
            or abs(line.font_size / previous_line.font_size - 1) > 0.2
        ):
            return True
        is_same_page = line.page_number == previous_line.page_number
        has_extra_spacing = is_same_page and line.top - previous_line.top > 1.2 * self.line_spacing
        is_indented = line.left > previous_line.left + self.font_size and ends_sentence(previous_line.text)
        return (
            has_extra_spacing or is_indented or "\t" in previous_line.text or not self._is_wrapped(previous_line, line)
        )


def _remove_heading_box(page_lines: list[Line]) -> list[Line]:
    """Remove a heading block in a text box, which is above the body on the page but after it in content order."""
    for start in range(1, len(page_lines)):
        is_above_previous = page_lines[start].top < page_lines[start - 1].top
        if is_above_previous and is_heading("\n".join(line.text for line in page_lines[start:])):
            return page_lines[:start]
    return page_lines


def _remove_footnotes(page_lines: list[Line]) -> list[Line]:
    """Remove the small-font footnotes at the end of a page, and their superscript references in the body."""
    reference_font_sizes = {
        reference[0]: line.font_size
        for line in page_lines
        for reference in line.find_superscript_numbers()
        if reference.start()
    }

    def get_footnote_number(line: Line) -> str | None:
        match = re.match(r"\d+", line.text)
        if not match or match[0] not in reference_font_sizes:
            return None
        is_footnote = line.font_size < 0.95 * reference_font_sizes[match[0]] or 0 in line.superscript_indices
        return match[0] if is_footnote else None

    start = next((index for index, line in enumerate(page_lines) if get_footnote_number(line)), len(page_lines))
    if any(line.font_size > 1.05 * page_lines[start].font_size for line in page_lines[start:]):
        return page_lines
    footnote_numbers = {get_footnote_number(line) for line in page_lines[start:]}
    body_lines = []
    for line in page_lines[:start]:
        text = line.text
        for reference in reversed(line.find_superscript_numbers()):
            if reference[0] in footnote_numbers:
                text = text[: reference.start()] + text[reference.end() :]
        body_lines.append(replace(line, text=text.strip() or line.text))
    return body_lines
