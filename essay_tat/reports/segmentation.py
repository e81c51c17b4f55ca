"""Cut an essay into words, sentences, paragraphs and excerpts for display.

Offsets are resolved here and not in the page, because JavaScript indexes by UTF-16 code unit.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from essay_tat.feedback_generation.sentences import split_paragraphs, split_sentences
from essay_tat.feedback_records import Span
from essays_tat import WORD_PATTERN

MAX_SENTENCE_WORDS = 40  # a longer sentence is split into equal parts
CONTEXT_CHARACTERS = 18  # on each side of an excerpt, at most
# HTML parsers drop a NUL, and the two direction overrides would reverse the rest of a paragraph.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")
_WHITE_SPACE = re.compile(r"[\s\ufeff]+")


class Excerpt(NamedTuple):
    """A passage in its context, which is `before + text + after`."""

    before: str
    text: str
    after: str


class Segment(NamedTuple):
    """A run of a paragraph's text, with the index of the marked span that covers it, or None."""

    text: str
    span_index: int | None = None


def normalize_for_display(text: str) -> str:
    """Return `text` with one space for each run of white space, and U+FFFD for each control character."""
    return _CONTROL_CHARACTER.sub("\ufffd", _WHITE_SPACE.sub(" ", text))


def truncate_text(text: str, max_length: int) -> str:
    """Return `text`, or if it exceeds `max_length` characters, its first words and an ellipsis."""
    return text if len(text) <= max_length else re.sub(r" \S{0,20}$", "", text[:max_length]) + "…"


class SegmentedText:
    """An essay's words, grouped into paragraphs.

    Attributes:
        text: The original text, which every offset indexes.
        word_spans: The start and end of each word. They equal the spans of an explanation.
        words: The words, after `normalize_for_display`.
        paragraphs: Slices that partition `words`.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.word_spans = [match.span() for match in WORD_PATTERN.finditer(text)]
        self.words = [self.get_text(*span) for span in self.word_spans]
        self.paragraphs = self._group_words(split_paragraphs(text))

    def _group_words(self, spans: Sequence[Span]) -> list[slice]:
        """Partition the words at the end of each span. A word belongs to the span in which it starts."""
        boundaries = {0, *(bisect_left(self.word_spans, (end,)) for _, end in spans)}
        return [slice(*bounds) for bounds in pairwise(sorted(boundaries))]

    def get_text(self, start: int, end: int) -> str:
        """Return `text[start:end]`, after `normalize_for_display`."""
        return normalize_for_display(self.text[start:end])

    def get_span(self, words: slice) -> Span:
        """Return the offsets of `words`, which is a non-empty slice of word indices."""
        return self.word_spans[words.start][0], self.word_spans[words.stop - 1][1]

    def get_excerpt(self, start: int, end: int) -> Excerpt:
        """Return `text[start:end]` with the whole words that lie within `CONTEXT_CHARACTERS` of it."""
        before = self.get_text(max(start - CONTEXT_CHARACTERS, 0), start)
        after = self.get_text(end, end + CONTEXT_CHARACTERS)
        if start > CONTEXT_CHARACTERS:
            before = "…" + before.split(" ", 1)[-1]
        if end + CONTEXT_CHARACTERS < len(self.text):
            after = after.rsplit(" ", 1)[0] + "…"
        return Excerpt(before, self.get_text(start, end), after)

    def split_sentences(self) -> list[slice]:
        """Return slices that partition `words` into sentences of at most `MAX_SENTENCE_WORDS` words."""
        sentences = []
        for sentence in self._group_words(split_sentences(self.text)):
            word_count = sentence.stop - sentence.start
            part_count = math.ceil(word_count / MAX_SENTENCE_WORDS)
            boundaries = [sentence.start + word_count * part // part_count for part in range(part_count + 1)]
            sentences += [slice(*bounds) for bounds in pairwise(boundaries)]
        return sentences

    def split_at_spans(self, words: slice, spans: Sequence[Span]) -> list[Segment]:
        """Cut a passage at the boundaries of the spans that overlap it.

        Args:
            words: The passage, as a non-empty slice of word indices.
            spans: The spans to mark, in text order. They do not overlap each other.

        Returns:
            The segments, whose texts join to give the passage.
        """
        offset, passage_end = self.get_span(words)
        segments = []
        for index, (start, end) in enumerate(spans):
            start, end = max(start, offset), min(end, passage_end)
            # The span of an insertion or a deletion includes the preceding space, which is not marked.
            if start < end and (word := WORD_PATTERN.search(self.text, start, end)):
                start = word.start()
                segments += [Segment(self.get_text(offset, start)), Segment(self.get_text(start, end), index)]
                offset = end
        return [*segments, Segment(self.get_text(offset, passage_end))]
