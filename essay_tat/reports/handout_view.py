"""The view model of a student's handout, paginated into at most two sheets, unless its comments need more.

The layout is computed here, so that each sheet has its own heading in every browser, with or without scripts. Lengths
are in points, and must match templates/handout.css.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from essay_tat.feedback_generation.spans import get_span, overlaps_any
from essay_tat.feedback_records import ElementType, Feedback, Revision, Span
from essay_tat.reports.essay_view import EssayView, TraitView
from essay_tat.reports.feedback_view import CommentView, Correction, build_comment_view, build_correction
from essay_tat.reports.segmentation import Excerpt, Segment, SegmentedText, truncate_text
from essay_tat.reports.text_measurement import count_lines, iter_line_counts, measure_word

# The width fits A4 and the height fits Letter, inside 16 mm margins. The height excludes the header and the footer.
SHEET_WIDTH, SHEET_HEIGHT = 500, 625
FONT_SIZE, LINE_HEIGHT, HEADING_HEIGHT, BLOCK_GAP = 10, 13, 28, 5
SCORES_PER_ROW, SCORE_ROW_HEIGHT, SCORE_SOURCE_HEIGHT = 6, 62, 9
COMMENT_WIDTH = 488
ESSAY_LINE_HEIGHT, ERROR_NUMBER_WIDTH = 15, 9
CORRECTION_FONT_SIZE, CORRECTION_LINE_HEIGHT = 9, 12
EXAMPLE_WIDTH, MESSAGE_WIDTH = 138, 318  # the first leaves room for an arrow and for bold type
MIN_CORRECTIONS_FRACTION = 0.5  # of the last sheet's free height; reserved if needed, however long the essay is
MIN_FREE_HEIGHT = 0.25 * SHEET_HEIGHT  # if continued comments leave less, the essay and corrections get another sheet
MAX_COMMENT_CHARACTERS, MAX_QUOTE_CHARACTERS, MAX_ERROR_CHARACTERS, MAX_SUGGESTIONS = 600, 200, 60, 2


@dataclass
class Sheet:
    """One printed page of a handout.

    Attributes:
        comments: Its part of the strengths and next steps.
        ends_summary: Whether the missing elements and the comparison with the previous draft follow `comments`.
        paragraphs: Its part of the essay. Each `span_index` is a key of `Handout.error_numbers`, if it is listed.
    """

    comments: list[CommentView] = field(default_factory=list)
    ends_summary: bool = False
    paragraphs: list[list[Segment]] = field(default_factory=list)


@dataclass
class Handout:
    """Everything on one student's handout. It has no field for anything that is meant for the teacher.

    Attributes:
        name: The student's name, or else the essay's id.
        trait_views: The scores.
        missing_elements: The discourse types that the argument lacks.
        revision: The comparison with the previous draft, or None.
        word_count: The number of words, before any are omitted for space.
        error_count: The number of errors in those words.
        sheets: The pages. The first has the scores.
        corrections: The corrections that are listed on the last sheet. A repeated error is listed once.
        error_numbers: By error index, the 1-based position of its entry in `corrections`.
        printed_word_count: The number of words in `sheets`.
    """

    name: str
    trait_views: list[TraitView]
    missing_elements: list[ElementType]
    revision: Revision | None
    word_count: int
    error_count: int
    sheets: list[Sheet] = field(default_factory=list)
    corrections: list[Correction] = field(default_factory=list)
    error_numbers: dict[int, int] = field(default_factory=dict)
    printed_word_count: int = 0

    @property
    def has_score_sources(self) -> bool:
        """Whether each score has a line that says who gave it."""
        return any(view.source for view in self.trait_views)


def build_handout(essay: EssayView, feedback: Feedback, full_text: str, unlearned_traits: Sequence[str]) -> Handout:
    """Lay out one handout. No comment is left out for space, and the corrections have priority over the essay's text.

    A handout may be taken home, so the text and its corrections stop before the first sensitive passage. That omission
    is not noted on the sheet, because a note would point at the passage.

    Args:
        essay: The essay's view.
        feedback: Its record's feedback.
        full_text: The text that the feedback's offsets index.
        unlearned_traits: The names of traits whose scores are left out, unless the teacher gave them.

    Returns:
        The view model.
    """
    text = SegmentedText(full_text[: min((start for start, _ in essay.sensitive_spans), default=None)])
    comments = [
        _truncate_comment(build_comment_view(comment, text))
        for comment in feedback["comments"]
        if not overlaps_any(get_span(comment), essay.sensitive_spans)
    ]
    errors = [error for error in feedback["errors"] if error["end"] <= len(text.text)]
    handout = Handout(
        name=essay.name or essay.id,
        trait_views=[
            view for view in essay.trait_views if view.source == "teacher" or view.trait.name not in unlearned_traits
        ],
        missing_elements=feedback["missing_elements"],
        revision=feedback.get("revision"),
        word_count=len(text.words),
        error_count=len(errors),
    )
    free_height = _add_summary(handout, comments)
    may_add_sheet = len(handout.sheets) == 1 or free_height < MIN_FREE_HEIGHT
    first_max_height, last_max_height = (free_height, SHEET_HEIGHT) if may_add_sheet else (0, free_height)
    min_corrections_height = MIN_CORRECTIONS_FRACTION * last_max_height

    error_spans = list(map(get_span, errors))
    first_stop, first_height = _fit_words(text, error_spans, 0, first_max_height)
    _, remaining_height = _fit_words(text, error_spans, first_stop, last_max_height)
    min_stop, _ = _fit_words(text, error_spans, first_stop, last_max_height - min_corrections_height)
    # An error that is certain to be in the printed text is located by its number, and any other by its context.
    min_printed_end = text.word_spans[min_stop - 1][1] if min_stop else 0
    corrections = [
        _truncate_correction(build_correction(error, text), error["end"] > min_printed_end) for error in errors
    ]
    corrections_height = _add_corrections(
        handout, corrections, max(last_max_height - remaining_height, min_corrections_height)
    )
    last_stop, _ = _fit_words(text, error_spans, first_stop, last_max_height - corrections_height)

    def add_paragraphs(start: int, stop: int) -> None:
        paragraphs = _clip_paragraphs(text, start, stop)
        handout.sheets[-1].paragraphs += [text.split_at_spans(words, error_spans) for words in paragraphs]

    add_paragraphs(0, first_stop)
    corrections_overflow = corrections_height and first_height + corrections_height > free_height
    if may_add_sheet and (last_stop > first_stop or corrections_overflow):
        handout.sheets.append(Sheet())
    add_paragraphs(first_stop, last_stop)
    handout.printed_word_count = last_stop
    return handout


def _truncate_comment(comment: CommentView) -> CommentView:
    return comment._replace(
        text=truncate_text(comment.text, MAX_COMMENT_CHARACTERS),
        quote=truncate_text(comment.quote, MAX_QUOTE_CHARACTERS),
    )


def _truncate_correction(correction: Correction, needs_context: bool) -> Correction:
    """Limit the error's text. A long suggestion is dropped, since a truncated one would be wrong."""
    suggestions = [suggestion for suggestion in correction.suggestions if len(suggestion) <= MAX_ERROR_CHARACTERS]
    error_text = truncate_text(correction.excerpt.text, MAX_ERROR_CHARACTERS)
    excerpt = correction.excerpt._replace(text=error_text) if needs_context else Excerpt("", error_text, "")
    return correction._replace(excerpt=excerpt, suggestions=suggestions[:MAX_SUGGESTIONS])


def _add_summary(handout: Handout, comments: Sequence[CommentView]) -> float:
    """Add the sheets for everything that precedes the essay, and return the free height on the last of them."""
    row_height = SCORE_ROW_HEIGHT + SCORE_SOURCE_HEIGHT * handout.has_score_sources
    free_height: float = SHEET_HEIGHT - math.ceil(len(handout.trait_views) / SCORES_PER_ROW) * row_height
    handout.sheets.append(sheet := Sheet())
    for comment in comments:
        paragraphs = comment.text, comment.quote and f"“{comment.quote}”"
        height = BLOCK_GAP + LINE_HEIGHT * sum(count_lines(text, COMMENT_WIDTH / FONT_SIZE) for text in paragraphs)
        free_height -= height + HEADING_HEIGHT * all(other.kind != comment.kind for other in sheet.comments)
        if free_height < 0:
            handout.sheets.append(sheet := Sheet())
            free_height = SHEET_HEIGHT - height - HEADING_HEIGHT
        sheet.comments.append(comment)
    line_counts = len(handout.missing_elements), int(handout.revision is not None)
    if (height := sum(HEADING_HEIGHT + count * LINE_HEIGHT for count in line_counts if count)) > free_height:
        handout.sheets.append(sheet := Sheet())
        free_height = SHEET_HEIGHT
    sheet.ends_summary = True
    return free_height - height


def _clip_paragraphs(text: SegmentedText, start: int, stop: int) -> list[slice]:
    """Return the paragraphs' non-empty intersections with the words from index `start` to `stop`."""
    paragraphs = (slice(max(words.start, start), min(words.stop, stop)) for words in text.paragraphs)
    return [words for words in paragraphs if words.start < words.stop]


def _fit_words(text: SegmentedText, error_spans: Sequence[Span], start: int, max_height: float) -> tuple[int, float]:
    """Return the index after the last word from `start` that fits in `max_height`, and the height that they use."""
    number_counts = Counter(bisect_left(text.word_spans, (end,)) - 1 for _, end in error_spans)
    heights: list[float] = []  # in use after each word, with the heading
    for words in _clip_paragraphs(text, start, len(text.words)):
        top = (heights[-1] if heights else HEADING_HEIGHT) + BLOCK_GAP
        widths = (
            measure_word(text.words[index]) + number_counts[index] * ERROR_NUMBER_WIDTH / FONT_SIZE
            for index in range(words.start, words.stop)
        )
        heights += (top + count * ESSAY_LINE_HEIGHT for count in iter_line_counts(widths, SHEET_WIDTH / FONT_SIZE))
        if heights[-1] > max_height:
            break
    word_count = bisect_right(heights, max_height)
    return start + word_count, heights[word_count - 1] if word_count else 0


def _measure_correction(correction: Correction) -> float:
    example = "".join(correction.excerpt) + "".join(f" or {text or '(remove)'}" for text in correction.suggestions)
    line_count = max(
        count_lines(example, EXAMPLE_WIDTH / CORRECTION_FONT_SIZE),
        count_lines(correction.message, MESSAGE_WIDTH / CORRECTION_FONT_SIZE),
    )
    return BLOCK_GAP + line_count * CORRECTION_LINE_HEIGHT


def _add_corrections(handout: Handout, corrections: Sequence[Correction], max_height: float) -> float:
    """List the corrections that fit in `max_height`, and return their height. Error types are taken round-robin."""
    indices_by_key: dict[tuple[str, ...], list[int]] = {}
    for index, correction in enumerate(corrections):
        key = (correction.excerpt.text, correction.message, *correction.suggestions)
        indices_by_key.setdefault(key, []).append(index)
    type_counts: Counter[str] = Counter()
    ranked_groups = []
    for indices in sorted(indices_by_key.values(), key=len, reverse=True):
        type_counts[corrections[indices[0]].type] += 1
        ranked_groups.append((type_counts[corrections[indices[0]].type], indices))
    height, listed_groups = float(HEADING_HEIGHT), []
    for _, indices in sorted(ranked_groups):
        if height + (row_height := _measure_correction(corrections[indices[0]])) <= max_height:
            height += row_height
            listed_groups.append(indices)
    for number, indices in enumerate(sorted(listed_groups), 1):
        handout.corrections.append(corrections[indices[0]])
        handout.error_numbers |= dict.fromkeys(indices, number)
    return height if listed_groups else 0
