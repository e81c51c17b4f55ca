"""Operations on offsets into an essay."""

from collections.abc import Iterable

from essay_tat.feedback_records import CommentRecord, ElementRecord, ErrorRecord, Span
from records_tat import Passage


def get_span(record: ErrorRecord | ElementRecord | CommentRecord | Passage) -> Span:
    """Return the start and end offsets of `record`."""
    return record["start"], record["end"]


def overlaps_any(span: Span, other_spans: Iterable[Span]) -> bool:
    """Return whether `span` shares a character with one of `other_spans`."""
    return any(start < span[1] and span[0] < end for start, end in other_spans)
