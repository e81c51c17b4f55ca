"""Split an essay into paragraphs and sentences, as offsets into its original text."""

import re
from collections.abc import Iterator
from itertools import pairwise

import sentencex

from essay_tat.feedback_records import Span

# The line lengths, in characters, at which an editor or a page may wrap text.
MIN_WRAP_WIDTH, MAX_WRAP_WIDTH = 30, 160
MIN_FULL_LINE_RATIO = 0.8  # of the wrap width; proportional fonts vary the character count of a full line
_LINE = re.compile(r"\S(?:[^\n\r\v\f\x85\u2028\u2029]*\S)?")
_SINGLE_LINE_BREAK = re.compile(r"[ \t\xa0]*(?:\r\n|[\n\r\v\f\x85\u2028])[ \t\xa0]*")
# sentencex cannot encode a lone surrogate, and would split at a wrapped line's break.
_SPACE_OR_SURROGATE = re.compile(r"[\s\ud800-\udfff]")
# sentencex takes these words for abbreviations, so they are masked. In an essay they usually end a sentence.
_FALSE_ABBREVIATION = re.compile(r"\b(?:me|no|ok|or|art|ill|miss|arc|ore|ref|(?<=[a-z] )I)(?=\.(?! ?\d))|\bOK(?=\.)")
_TERMINAL_PUNCTUATION = re.compile(r"[.!?…][\"'”’)\]]*$")
_QUOTATION_END = re.compile(r"[!?][\"'”’]$")
_SPEECH_VERBS = (
    "said|says|asked|asks|replied|answered|shouted|yelled|screamed|cried|called|whispered|exclaimed|questioned|"
    "responded|demanded|begged|wondered|thought|muttered|mumbled|groaned|laughed|snapped|added"
)
# A speech tag, such as `Tom asked.`, unless it introduces the next quotation.
_SPEECH_TAG = re.compile(rf"(?:\S+ +){{0,3}}(?:{_SPEECH_VERBS})\b(?![,:]? *[\"“‘'])")
_CITATION = re.compile(r"\([^()]{0,40}\d\)\.?")
_LIST_MARKER = re.compile(r"\d{1,2}[.)]")


def split_paragraphs(text: str) -> list[Span]:
    """Find the paragraphs of a text. Every line break ends one, except where the text is hard-wrapped.

    Args:
        text: The essay.

    Returns:
        Each paragraph's start and end in code points, in order and without surrounding white space.
    """
    lines = list(_LINE.finditer(text))
    if not lines:
        return []
    wrap_width = sorted(len(line[0]) for line in lines)[len(lines) * 9 // 10]
    single_breaks = [
        (line, next_line)
        for line, next_line in pairwise(lines)
        if len(line[0]) <= MAX_WRAP_WIDTH and _SINGLE_LINE_BREAK.fullmatch(text, line.end(), next_line.start())
    ]
    full_lines = [
        line
        for line, next_line in single_breaks
        if MIN_WRAP_WIDTH <= wrap_width <= MAX_WRAP_WIDTH
        and len(line[0]) + 1 + len(next_line[0].split(maxsplit=1)[0]) >= MIN_FULL_LINE_RATIO * wrap_width
    ]
    if all(_TERMINAL_PUNCTUATION.search(line[0]) for line in full_lines):  # short paragraphs, not wrapped lines
        full_lines = []
    wrapped_line_ends = {line.end() for line in full_lines} | {
        line.end()
        for line, next_line in single_breaks
        if next_line[0][0].islower() and not _TERMINAL_PUNCTUATION.search(line[0])
    }
    paragraphs = [lines[0].span()]
    for line in lines[1:]:
        start = paragraphs.pop()[0] if paragraphs[-1][1] in wrapped_line_ends else line.start()
        paragraphs.append((start, line.end()))
    return paragraphs


def split_sentences(text: str) -> list[Span]:
    """Find the sentences of a text. None crosses a paragraph boundary, and a quotation stays with its speech tag.

    Args:
        text: The essay.

    Returns:
        Each sentence's start and end in code points, in order and without surrounding white space. Together they cover
        every character that is not white space.
    """
    return [sentence for paragraph in split_paragraphs(text) for sentence in split_paragraph_sentences(text, paragraph)]


def split_paragraph_sentences(text: str, paragraph: Span) -> list[Span]:
    """Return the spans of `split_sentences` that are in `paragraph`, which is one of `split_paragraphs(text)`."""
    offset = paragraph[0]
    line = _SPACE_OR_SURROGATE.sub(lambda match: " " if match[0].isspace() else "\ufffd", text[slice(*paragraph)])
    sentences: list[Span] = []
    previous_segment = ""
    for start, end in _iter_segments(line):
        is_continuation = sentences and _is_continuation(previous_segment, line[start:end])
        sentences.append((sentences.pop()[0] if is_continuation else offset + start, offset + end))
        previous_segment = line[start:end]
    return sentences


def _iter_segments(line: str) -> Iterator[Span]:
    """Yield the non-empty spans between sentencex's boundaries, without surrounding spaces."""
    masked_line = _FALSE_ABBREVIATION.sub(lambda match: "_" * len(match[0]), line)
    ends = [boundary["end_index"] for boundary in sentencex.get_sentence_boundaries("en", masked_line)]
    for start, end in pairwise([0, *ends[:-1], len(line)]):
        if match := _LINE.search(line, start, end):
            yield match.span()


def _is_continuation(previous_segment: str, segment: str) -> bool:
    """Return whether sentencex's boundary between two segments is inside a sentence."""
    return bool(
        not any(map(str.isalnum, segment))
        or _LIST_MARKER.fullmatch(previous_segment)
        or _CITATION.fullmatch(segment)
        or (_QUOTATION_END.search(previous_segment) and _SPEECH_TAG.match(segment))
    )
