"""The view model of an essay's feedback, which the essay report and the handout share."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from essay_tat.feedback_generation.spans import get_span
from essay_tat.feedback_records import CommentRecord, ElementType, ErrorRecord, Feedback, Revision
from essay_tat.reports.segmentation import Excerpt, Segment, SegmentedText, normalize_for_display, truncate_text

MAX_OUTLINE_CHARACTERS = 90  # per entry
MAX_ANNOTATION_CHARACTERS = 24  # of both an error and the suggestion that is set above it


class Correction(NamedTuple):
    """One error, for display.

    Attributes:
        type: A key of `ERROR_TYPE_NAMES`.
        message: The explanation.
        suggestions: Replacements for `excerpt.text`, best first.
        excerpt: The error in its context.
        annotation: The suggestion to set above the error in the essay, or None if there is no short one.
    """

    type: str
    message: str
    suggestions: list[str]
    excerpt: Excerpt
    annotation: str | None


class CommentView(NamedTuple):
    """One comment, with the passage that it is about. The `quote` is empty if it is about the whole essay."""

    kind: str
    trait: str
    text: str
    quote: str


class OutlineEntry(NamedTuple):
    """A run of consecutive sentences of one discourse type, with its first words."""

    type: ElementType
    sentence_count: int
    text: str


@dataclass
class FeedbackView:
    """Everything that the essay report shows of the feedback.

    Attributes:
        comments: The strengths, and then the next steps.
        corrections: One per error, in text order.
        paragraphs: The essay's segments. Each `span_index` indexes `corrections`.
        outline: The argument's parts, in text order. It is empty unless the essay is an argument.
        missing_elements: The discourse types that the argument lacks.
        revision: The comparison with the previous draft, or None.
        changes: For each changed passage, the previous draft's text and this draft's.
    """

    comments: list[CommentView]
    corrections: list[Correction]
    paragraphs: list[list[Segment]]
    outline: list[OutlineEntry]
    missing_elements: list[ElementType]
    revision: Revision | None
    changes: list[tuple[str, Excerpt]]

    @property
    def correction_groups(self) -> list[tuple[str, list[int]]]:
        """Each error type with its indices into `corrections`, the most frequent type first."""
        indices_by_type = defaultdict(list)
        for index, correction in enumerate(self.corrections):
            indices_by_type[correction.type].append(index)
        return sorted(indices_by_type.items(), key=lambda group: -len(group[1]))


def build_correction(error: ErrorRecord, text: SegmentedText) -> Correction:
    """Return the view of `error`, whose offsets index `text`."""
    (start, end), suggestions = get_span(error), error["suggestions"]
    is_short = suggestions and max(len(suggestions[0]), end - start) <= MAX_ANNOTATION_CHARACTERS
    annotation = suggestions[0] if is_short else None
    # Inserted punctuation attaches to the preceding word, so the excerpt takes in that word: "wait, good".
    word_index = bisect_left(text.word_spans, (start,)) - 1
    if word_index >= 0 and text.text[start].isspace() and suggestions and suggestions[0].startswith(tuple(",.;:?!")):
        start = text.word_spans[word_index][0]
        suggestions = [text.words[word_index] + suggestion for suggestion in suggestions]
    return Correction(error["type"], error["message"], suggestions, text.get_excerpt(start, end), annotation)


def build_comment_view(comment: CommentRecord, text: SegmentedText) -> CommentView:
    """Return the view of `comment`, whose offsets index `text`."""
    quote = text.get_text(*get_span(comment))
    return CommentView(comment["kind"], comment["trait"], comment["text"], quote)


def build_feedback_view(feedback: Feedback, text: SegmentedText) -> FeedbackView:
    """Build the view model of one essay's feedback.

    Args:
        feedback: The record's feedback.
        text: The essay that its offsets index.

    Returns:
        The view model.
    """
    error_spans = list(map(get_span, feedback["errors"]))
    outline = []
    for element_type, group in groupby(feedback["elements"], itemgetter("type")):
        elements = list(group)
        passage = text.get_text(elements[0]["start"], elements[-1]["end"])
        outline.append(OutlineEntry(element_type, len(elements), truncate_text(passage, MAX_OUTLINE_CHARACTERS)))
    revision = feedback.get("revision")
    return FeedbackView(
        comments=[build_comment_view(comment, text) for comment in feedback["comments"]],
        corrections=[build_correction(error, text) for error in feedback["errors"]],
        paragraphs=[text.split_at_spans(paragraph, error_spans) for paragraph in text.paragraphs],
        outline=outline,
        missing_elements=feedback["missing_elements"],
        revision=revision,
        changes=[
            (normalize_for_display(str(change["previous"])), text.get_excerpt(int(change["start"]), int(change["end"])))
            for change in (revision["changes"] if revision else ())
        ],
    )
