"""Detect and remove a list of works cited, in MLA, APA, Chicago or Harvard style or as plain links."""

import re
from itertools import takewhile
from typing import NamedTuple

from data_tat.boilerplate.handouts import remove_spans

_MAX_HEADING_CANDIDATES = 5  # each one costs a pass over the rest of the text
_MAX_ENTRY_WORDS = 80
_MAX_INFORMAL_ENTRY_WORDS = 15
_MAX_TITLE_WORDS = 30
_WRAPPED_LINE_LENGTHS = range(50, 101)  # in characters

_CERTAIN_HEADING_REGEX = (
    r"works? (?:[cs]ited|consulted)(?: page)?|(?:annotated |selected )?bibliography|reference list|list of references"
    r"|(?:sources|references|literature|websites) (?:I )?(?:cited|used|consulted)"
)
# The other headings can also be subheadings of the essay, as in one about energy sources.
_HEADING_REGEX = rf"(?P<certain>{_CERTAIN_HEADING_REGEX})|(?:my )?(?:references?|sources?|resources|citations?)"
_HEADING_PATTERN = re.compile(rf"[\W\d_]{{0,6}}(?:{_HEADING_REGEX})[\W_]*", re.IGNORECASE)
_INLINE_HEADING_PATTERN = re.compile(
    r"(?:Works? [Cc]ited|WORKS CITED|References?|Bibliography|Sources?)(?: ?[:–—-] *|\.? +(?=[A-Z\"“]|http|www))"
)
_URL_REGEX = r"(?:https?://|www\.|doi:)\S+|\b[\w.-]{1,60}\.(?:com|org|edu|gov|net)\b\S*"
_YEAR_REGEX = r"(?:(?:1[5-9]|20)\d\d[a-z]?\b|n\.d\.)"
_NAME_REGEX = r"(?:(?:de|van|von|der|la|al) )*[A-ZÀ-Þ][\w'’-]*"
_LIST_MARKER_PATTERN = re.compile(r"^(?:[-–•*]|\[?\d{1,2}[.)\]])\s+")
_URL_PATTERN = re.compile(_URL_REGEX)
_EVIDENCE_PATTERN = re.compile(rf"{_URL_REGEX}|\b{_YEAR_REGEX}|\b(?:Print|Web)\.|Wikipedia")
_AUTHOR_DATE_PATTERN = re.compile(  # "Quill, N., & Alder, B. (2019). " or "Bee Trust (2019) "
    rf"{_NAME_REGEX}(?:[.,]* (?:{_NAME_REGEX}|&|and|of|for|et al)|\.[A-Z]){{0,30}}[.,]* "
    rf"\({_YEAR_REGEX}[^()]{{0,20}}\)(?:[.,] [\"“'‘*]?[A-Z\d]| [\"“'‘*]?[A-Z])"
)
_AUTHOR_PATTERN = re.compile(  # "Quill, Nora. " or "Quill, Nora, and Bo Alder. "
    rf"{_NAME_REGEX}(?: {_NAME_REGEX})?, (?!(?:Mrs?|Ms|Dr|St|Prof)\.){_NAME_REGEX}"
    rf"(?:\.?,? (?:{_NAME_REGEX}|&|and|et al|editors?|eds?)|\.[A-Z]){{0,12}}\. [\"“'‘*]?[A-Z\d]"
)
_PUBLICATION_PATTERN = re.compile(  # the end of an entry: a publisher's year, pages, a link or a medium
    rf"(?:(?:[,.]|\b[A-Z][a-z]{{2,8}}) {_YEAR_REGEX}|\d[-–]\d+|\bp\. \d+|\b(?:Print|Web)|{_URL_REGEX})\W*$"
)
_QUOTATION_PATTERN = re.compile(r"[\"“][^\"“”]{1,200}[\"”]")


class _Line(NamedTuple):
    start: int
    end: int
    text: str


def remove_works_cited(text: str) -> str:
    """Remove the list of works cited from an essay.

    Under a heading such as "Works Cited" or "References", the list ends at the first line of prose. Without a heading,
    it must end the essay and consist of formal citations or links.

    Args:
        text: The essay.

    Returns:
        The remaining text, or `text` itself if it has no such list.
    """
    lines = _split_lines(text)
    headings = [(index, match) for index, line in enumerate(lines) if (match := _HEADING_PATTERN.fullmatch(line.text))]
    for index, heading in headings[-_MAX_HEADING_CANDIDATES:]:
        following_lines = _unwrap_lines(lines[index + 1 :])
        entries = list(takewhile(lambda entry: _is_entry(entry.text), following_lines))
        other_lines = following_lines[len(entries) :]
        has_evidence = any(_EVIDENCE_PATTERN.search(entry.text) for entry in entries)
        # In an annotated bibliography, prose alternates with citations.
        is_later_entry = _is_listed_work if heading["certain"] else _is_citation
        later_entries = [entry for entry in other_lines if is_later_entry(entry.text)]
        is_final_list = entries and not other_lines and heading[0].endswith(":")
        if has_evidence or is_final_list or (heading["certain"] and (entries or later_entries or not other_lines)):
            entries += later_entries
            return remove_spans(text, [(entry.start, entry.end) for entry in (lines[index], *entries)])
    start = _find_inline_list(text, lines) if lines else None
    if start is None and len(lines) > 1 and _EVIDENCE_PATTERN.search(text[-200:]):
        start = _find_trailing_citations(lines)
    return text if start is None else text[:start].strip()


def _split_lines(text: str) -> list[_Line]:
    """Return the non-blank lines of `text`, stripped and without list markers."""
    lines, start = [], 0
    for line in text.splitlines(keepends=True):
        if stripped := line.strip():
            lines.append(_Line(start, start + len(line.rstrip()), _LIST_MARKER_PATTERN.sub("", stripped, count=1)))
        start += len(line)
    return lines


def _unwrap_lines(lines: list[_Line]) -> list[_Line]:
    """Join the lines of each entry that was wrapped at a fixed width."""
    entries: list[_Line] = []
    is_open = False
    for line in lines:
        is_adjacent = is_open and line.start - entries[-1].end <= len("\r\n")
        if is_adjacent and len(line.text) < _WRAPPED_LINE_LENGTHS.stop and not _is_citation(line.text):
            entries[-1] = _Line(entries[-1].start, line.end, f"{entries[-1].text} {line.text}")
        else:
            entries.append(line)
        is_complete = line.text.endswith((".", "?", "!")) or _has_publication_end(line.text)
        is_open = len(line.text) in _WRAPPED_LINE_LENGTHS and not is_complete
    return entries


def _find_inline_list(text: str, lines: list[_Line]) -> int | None:
    """Return the offset of a final list whose heading shares a line with an entry, as in a cell without newlines."""
    for heading in list(_INLINE_HEADING_PATTERN.finditer(text))[-_MAX_HEADING_CANDIDATES:]:
        if not re.search(r"(?:[.?!][\"”’]?\s|\n)\s*$", text[max(heading.start() - 20, 0) : heading.start()]):
            continue
        first_entry = next(line for line in lines if line.end > heading.start())
        entry_text = text[heading.end() : first_entry.end]
        citation_count = len(re.findall(_YEAR_REGEX, entry_text))
        is_list = _is_citation(entry_text, max(citation_count, 1)) or (
            not _find_sentences(entry_text) and ":" in heading[0] and _EVIDENCE_PATTERN.search(entry_text)
        )
        if is_list and all(_is_entry(line.text) for line in lines if line.start > first_entry.start):
            return heading.start()
    return None


def _find_trailing_citations(lines: list[_Line]) -> int | None:
    """Return the offset of the citations that end the text, if they are unmistakable."""
    entries = list(takewhile(lambda line: _is_entry(line.text), reversed(_unwrap_lines(lines))))
    citations = [entry for entry in entries if _is_citation(entry.text) and not _is_narration(entry.text)]
    # A single line that starts with a quotation can be dialogue.
    if not citations or (len(citations) == 1 and _QUOTATION_PATTERN.match(citations[0].text)):
        return None
    start = citations[-1].start
    other_entries = [entry for entry in entries if entry.start > start and entry not in citations]
    return start if all(_EVIDENCE_PATTERN.search(entry.text) for entry in other_entries) else None


def _is_citation(text: str, max_count: int = 1) -> bool:
    """Return whether `text` is a link, or at most `max_count` formal citations."""
    if len(text.split()) > _MAX_ENTRY_WORDS * max_count:
        return False
    sentences = _find_sentences(text)  # a title, a subtitle or a journal's name in sentence case counts as one
    max_sentence_count = 3 if max_count == 1 and _has_publication_end(text) else max_count
    if len(sentences) > max_sentence_count or sum(map(len, sentences)) > _MAX_TITLE_WORDS * max_count:
        return False
    if _AUTHOR_DATE_PATTERN.match(text) or _URL_PATTERN.fullmatch(text):
        return True
    has_start = _AUTHOR_PATTERN.match(text) or (not sentences and _QUOTATION_PATTERN.match(text))
    return bool(has_start and _has_publication_end(text))


def _is_listed_work(text: str) -> bool:
    """Return whether `text` is a citation in any style, given that it stands under an unmistakable heading."""
    is_short = len(text.split()) <= _MAX_ENTRY_WORDS
    return _is_citation(text) or (is_short and _has_publication_end(text) and not _is_narration(text))


def _is_narration(text: str) -> bool:
    """Return whether `text` has a first-person clause outside quotations."""
    return bool(re.search(r"\b(?:I|[Ww]e) [a-z]+ [a-z]", _QUOTATION_PATTERN.sub("", text)))


def _is_entry(text: str) -> bool:
    """Return whether `text` can belong to a list of sources, which a student may write informally."""
    word_count = len(text.split())
    if _is_citation(text) or (word_count <= _MAX_ENTRY_WORDS and not _find_sentences(text)):
        return True
    is_sentence = text.endswith((".", "?", "!")) and not _has_publication_end(text)
    return word_count <= _MAX_INFORMAL_ENTRY_WORDS and not is_sentence and not _is_narration(text)


def _has_publication_end(text: str) -> bool:
    return bool(_PUBLICATION_PATTERN.search(text[-300:]))  # the slice bounds the pattern's backtracking


def _find_sentences(text: str) -> list[list[str]]:
    """Return the words of each sentence outside quotations and links, except those that are mostly names or numbers."""
    sentences = []
    for sentence in re.split(r"[.?!]\s", _URL_PATTERN.sub("", _QUOTATION_PATTERN.sub(". ", text))):
        words = re.findall(r"\w[\w'’]*", sentence)
        common_count = sum(word[0].islower() or (word.isupper() and len(word) > 1) for word in words)
        if len(words) > _MAX_TITLE_WORDS or (len(words) >= 3 and 2 * common_count > len(words)):
            sentences.append(words)
    return sentences
