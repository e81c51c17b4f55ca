"""Remove a known handout's text from an essay, by aligning their words."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from data_tat.documents.heading import has_heading_field

_MIN_PHRASE_WORDS = 4  # a shorter match can be a coincidence
_MIN_PASSAGE_WORDS = 20  # a match of this length needs no other match as evidence
# A list number belongs to the gap, because file formats differ in whether it is text.
_WORD_PATTERN = re.compile(r"^[ \t]*\(?\d{1,2}[.)](?=\s)|((?:[^\W_]|[\xad\u0300-\u036f])+)", re.MULTILINE)
_LINE_BREAK_PATTERN = re.compile(r"[\n\r\t\f\v\u2028\u2029]|___")  # a tab separates cells, and underscores are a blank
_SENTENCE_GAP_PATTERN = re.compile(r"[.?!…][\"'”’)]*\s*")
_CLOSING_PUNCTUATION_PATTERN = re.compile(r"[^\w\s]*")


class _Words:
    """The words of a text. `gaps[i]` is the text before word `i`, with a newline added at each end of the text."""

    def __init__(self, text: str) -> None:
        matches = [match for match in _WORD_PATTERN.finditer(text) if match[1]]
        self.words = [match[1] for match in matches]
        self.keys = [unicodedata.normalize("NFKC", word).casefold().replace("\xad", "") for word in self.words]
        self.starts = [*(match.start() for match in matches), len(text)]
        self.ends = [0, *(match.end() for match in matches)]
        self.gaps = [text[end:start] for end, start in zip(self.ends, self.starts, strict=True)]
        self.gaps[0] = f"\n\n{self.gaps[0]}"
        self.gaps[-1] += "\n"

    def is_line_boundary(self, index: int) -> bool:
        return bool(_LINE_BREAK_PATTERN.search(self.gaps[index]))

    def is_sentence_boundary(self, index: int) -> bool:
        return self.is_line_boundary(index) or bool(_SENTENCE_GAP_PATTERN.match(self.gaps[index]))

    def get_closing_punctuation(self, index: int) -> str:
        match = _CLOSING_PUNCTUATION_PATTERN.match(self.gaps[index])
        return match[0] if match else ""


class _Match(NamedTuple):
    essay_start: int  # a word index, like `handout_start`
    handout_start: int
    word_count: int


class Handout:
    """The text that a teacher gave to every student.

    Matching ignores case, punctuation, spacing and line wrapping. A match is removed if it fills whole lines of the
    essay, or if it is a whole line of the handout that stands between sentences of the essay. Words within a student's
    sentence are kept, including a sentence starter that the student completed.

    Args:
        text: The handout's text.
    """

    def __init__(self, text: str) -> None:
        self._handout = _Words(text)
        self._starts_by_key: dict[str, list[int]] = defaultdict(list)
        for index, key in enumerate(self._handout.keys):
            if self._handout.is_sentence_boundary(index):
                self._starts_by_key[key].append(index)

    def remove_from(self, text: str) -> str:
        """Remove the handout from an essay.

        Args:
            text: The essay.

        Returns:
            The remaining text without blanks (`___`), or `text` itself if nothing matches.
        """
        essay = _Words(text)
        spans = [self._get_span(text, essay, match) for match in self._select_matches(essay)]
        return re.sub(r"[ \t]*_{3,}", "", remove_spans(text, spans)).strip() if spans else text

    def _select_matches(self, essay: _Words) -> Iterator[_Match]:
        """Yield the matches to remove. A repetition of text that is already matched is the student's quotation."""

        def count_line_boundaries(words: _Words, start: int, word_count: int) -> int:
            return words.is_line_boundary(start) + words.is_line_boundary(start + word_count)

        def get_priority(match: _Match) -> tuple[int, int]:
            return count_line_boundaries(essay, match.essay_start, match.word_count), match.word_count

        used_indices: set[int] = set()
        for match in sorted(self._find_matches(essay), key=get_priority, reverse=True):
            essay_start, handout_start, word_count = match
            indices = range(handout_start, handout_start + word_count)
            is_full_line = get_priority(match)[0] == 2 == count_line_boundaries(self._handout, *match[1:])
            has_evidence = essay.is_line_boundary(essay_start) or used_indices or word_count >= _MIN_PASSAGE_WORDS
            if is_full_line or (has_evidence and not used_indices.issuperset(indices)):
                used_indices.update(indices)
                yield match

    def _find_matches(self, essay: _Words) -> Iterator[_Match]:
        """Yield the longest match at each position, from left to right and without overlap."""
        essay_end = handout_end = 0
        for index, key in enumerate(essay.keys):
            if index < essay_end or key not in self._starts_by_key or not essay.is_sentence_boundary(index):
                continue
            # Among identical lines of the handout, prefer the next one.
            starts = sorted(self._starts_by_key[key], key=lambda start: start < handout_end)
            matches = (_Match(index, start, self._count_matching_words(essay, index, start)) for start in starts)
            match = max(matches, key=lambda match: match.word_count)
            if match.word_count:
                essay_end, handout_end = index + match.word_count, match.handout_start + match.word_count
                yield match

    def _count_matching_words(self, essay: _Words, essay_start: int, handout_start: int) -> int:
        """Return the length of the longest removable match at these word indices, or 0."""
        handout = self._handout
        gap, is_line_start = essay.gaps[essay_start], essay.is_line_boundary(essay_start)
        is_wrapped_sentence = re.fullmatch(r",? *\r?\n", gap) and essay.words[essay_start].islower()
        if not is_line_start and not (handout.is_line_boundary(handout_start) and _SENTENCE_GAP_PATTERN.fullmatch(gap)):
            return 0
        max_count = min(len(essay.keys) - essay_start, len(handout.keys) - handout_start)
        best_count = line_start = 0
        for count in range(1, max_count + 1):
            essay_end, handout_end = essay_start + count, handout_start + count
            if essay.keys[essay_end - 1] != handout.keys[handout_end - 1]:
                break
            if essay.is_line_boundary(essay_end) and handout.is_sentence_boundary(handout_end):
                best_count = count
            elif handout.is_line_boundary(handout_end) and handout.is_line_boundary(handout_start):
                # The student typed on the same line, so the handout's text must visibly end here.
                punctuation = handout.get_closing_punctuation(handout_end)
                if re.search(r"[.?!:…)\]]", punctuation):
                    is_end = bool(re.search(r"[.?!:…)\]]", essay.get_closing_punctuation(essay_end)))
                else:
                    is_starter = "___" in handout.gaps[handout_end].partition("\n")[0]
                    is_phrase = count - line_start >= _MIN_PHRASE_WORDS and not is_starter
                    is_end = is_phrase and essay.gaps[essay_end].isspace() and essay.words[essay_end].istitle()
                best_count = count if is_end else best_count
            if handout.is_line_boundary(handout_end):
                line_start = count
        is_full_handout_line = handout.is_line_boundary(handout_start) and handout.is_line_boundary(
            handout_start + best_count
        )
        can_be_short = is_line_start and not is_wrapped_sentence and is_full_handout_line
        return best_count if can_be_short or best_count >= _MIN_PHRASE_WORDS else 0

    def _get_span(self, text: str, essay: _Words, match: _Match) -> tuple[int, int]:
        """Return the character offsets of `match`, with its list marker and punctuation."""
        end_index = match.essay_start + match.word_count
        start, end = essay.starts[match.essay_start], essay.ends[end_index]
        if essay.is_line_boundary(match.essay_start):
            gap_start = essay.ends[match.essay_start]
            line_breaks = [line_break.end() for line_break in _LINE_BREAK_PATTERN.finditer(text, gap_start, start)]
            start = max(line_breaks, default=gap_start)
        line_end = text.find("\n", end) % (len(text) + 1)
        if has_heading_field(text[text.rfind("\n", 0, end) + 1 : line_end].strip()):  # "Name: ____", filled in
            return start, line_end
        if essay.is_line_boundary(end_index):
            return start, min(line_end, essay.starts[end_index])
        return start, end + len(self._handout.get_closing_punctuation(match.handout_start + match.word_count))


def remove_spans(text: str, spans: list[tuple[int, int]]) -> str:
    """Delete parts of a text.

    Args:
        text: The text.
        spans: The start and end offset of each part. They may overlap.

    Returns:
        The remaining parts, stripped. Each pair is joined by the adjacent whitespace that has more newlines.
    """
    pieces: list[str] = []
    trailing_whitespace, position = "", 0
    for start, end in [*sorted(spans), (len(text), len(text))]:
        if (part := text[position:start]).strip():
            separators = (trailing_whitespace, part[: -len(part.lstrip())])
            separator = max(separators, key=lambda whitespace: whitespace.count("\n"))
            pieces += [separator or " ", part.strip()]
            trailing_whitespace = part[len(part.rstrip()) :]
        position = max(position, end)
    return "".join(pieces[1:])
