"""Detect a class's handout from the paragraphs that its essays share."""

import re
import statistics
import string
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from data_tat.boilerplate.handouts import Handout
from data_tat.boilerplate.works_cited import remove_works_cited
from data_tat.errors import Message, Parameter
from data_tat.essay_type import Essay
from data_tat.formatting import format_count

type GroupedEssay = tuple[Essay, tuple[str, ...]]  # an essay, and the names of its classes from outermost to innermost

MIN_SHARING_ESSAYS = 4
MAX_SAMPLE_ESSAYS = 500  # a larger class is judged by its first essays, so that memory use is bounded
_MIN_PARAGRAPH_WORDS = 4  # students write a shorter line, such as "The End", independently
_MIN_RESPONSE_WORDS = 15  # with fewer words of its own, a document can be a copy of the shared text
_MAX_LABEL_WORDS = 5

_ASCII_SEPARATORS = (string.punctuation + string.whitespace).encode()
_LETTER_FORMULA_PATTERN = re.compile(
    r"(?:dear|to whom)\b[^!?]{0,40}|(?:yours )?(?:sincerely|faithfully|truly)(?: yours)?\W*", re.IGNORECASE
)
_DIRECTION_PATTERN = re.compile(
    r"^\W*(?:directions|instructions|(?:writing )?prompt) ?:"
    r"|^\W*(?:type|write|start|begin) your \w+(?: \w+){0,4} (?:below|here)\b",
    re.IGNORECASE | re.MULTILINE,
)
_PLACEHOLDER_PATTERN = re.compile(r"^\W*(?:\w+ ){1,6}here\W*$", re.IGNORECASE)
_TASK_PATTERN = re.compile(  # weaker evidence of a handout than `_DIRECTION_PATTERN`
    r"(?:^|[.:?)] )(?:Write|Describe|Explain|Discuss|Read|Answer|Include|Use|Compare|Analy[sz]e|Proofread|Choose"
    r"|Tell (?:about|of|us|a|the)|Think (?:about|of|back)|(?:Be|Make) sure|Remember to) "
    r"|\b[Yy]our (?:essay|story|answer|response|writing|paragraph)|___",
    re.MULTILINE,
)


def get_text_key(text: str) -> bytes:
    """Return a comparison key for `text` that ignores case, punctuation and whitespace."""
    if not text.isascii():
        text = re.sub(r"[\xad\u2000-\u206f]", "", unicodedata.normalize("NFKC", text))
    return text.casefold().encode(errors="replace").translate(None, _ASCII_SEPARATORS)


def has_directions(text: str) -> bool:
    """Return whether `text` starts with a teacher's directions, or has a task and a blank (`___`) for its answer."""
    has_blank = "___" in text and bool(_TASK_PATTERN.search(text.replace("_", "")))
    return has_blank or bool(_DIRECTION_PATTERN.search(text[:500]))


def detect_handouts(
    essays: Iterable[GroupedEssay], add_note: Callable[[str], None]
) -> Iterator[tuple[Essay, Handout | None]]:
    """Pair each essay with the handout of its classes.

    Args:
        essays: The essays with their classes. Up to `MAX_SAMPLE_ESSAYS` are read ahead.
        add_note: Receives a message that quotes the paragraphs of each handout.

    Yields:
        Each essay in order, with its handout or None.
    """
    samples: dict[str, list[Essay]] = defaultdict(list)
    paragraphs_by_class: dict[str, dict[bytes, str]] = {}
    handouts: dict[tuple[str, ...], Handout | None] = {}

    def attach_handout(essay: Essay, class_names: tuple[str, ...]) -> tuple[Essay, Handout | None]:
        if class_names not in handouts:
            paragraphs: dict[bytes, str] = {}
            for name in class_names:
                if name not in paragraphs_by_class:
                    paragraphs_by_class[name] = _detect_paragraphs(name, samples.pop(name), paragraphs, add_note)
                paragraphs |= paragraphs_by_class[name]
            handouts[class_names] = Handout("\n".join(paragraphs.values())) if paragraphs else None
        return essay, handouts[class_names]

    pending: deque[GroupedEssay] = deque()
    for essay, class_names in essays:
        pending.append((essay, class_names))
        for name in class_names:
            if name not in paragraphs_by_class:
                samples[name].append(essay)
        if len(pending) == MAX_SAMPLE_ESSAYS:
            yield attach_handout(*pending.popleft())
    while pending:
        yield attach_handout(*pending.popleft())


def _detect_paragraphs(
    class_name: str, sample: list[Essay], outer_paragraphs: dict[bytes, str], add_note: Callable[[str], None]
) -> dict[bytes, str]:
    """Return the paragraphs of a class's handout by key, and report those that are not in `outer_paragraphs`."""
    documents = _index_distinct_essays(sample)
    counts = Counter(key for paragraphs in documents for key in paragraphs)
    min_count = max(MIN_SHARING_ESSAYS, len(documents) // 2 + 1)
    shared = {key: text for lines in documents for key, text in lines.items() if counts[key] >= min_count}
    if not any(_is_long(text) or _DIRECTION_PATTERN.search(text) for text in shared.values()):
        shared = {} if outer_paragraphs else _find_blank_worksheet(documents)
        is_small_class = len(documents) < 2 * MIN_SHARING_ESSAYS
        if is_small_class and not shared and not outer_paragraphs and _have_common_task(documents):
            add_note(
                Message(
                    t"{class_name}: the essays share what looks like a teacher's task, but they are too few to be "
                    t"sure, so it was kept. To leave it out, give the handout as {Parameter('template')}."
                )
            )
    elif _are_drafts(shared, documents):
        add_note(
            Message(
                t"{class_name}: most essays look like versions of one essay, so the paragraphs that they share "
                t"were kept. If those are a handout, give it as {Parameter('template')}."
            )
        )
        return {}
    if quotes := [f"{_quote_start(shared[key])} ({counts[key]})" for key in shared if key not in outer_paragraphs]:
        scope = f"among its first {len(sample)}, " if len(sample) == MAX_SAMPLE_ESSAYS else ""
        add_note(
            f"{class_name}: left out {format_count(len(quotes), 'paragraph')} as the teacher's words. Each is "
            f"quoted with the number of essays that have it, {scope}of {len(documents)} different essays: "
            f"{', '.join(quotes)}."
        )
    return shared


def index_paragraphs(text: str) -> dict[bytes, str]:
    """Return the lines of `text` by key, except a letter's greeting and closing, which students write alike."""
    lines = (line.strip() for line in text.splitlines())
    return {key: line for line in lines if (key := get_text_key(line)) and not _LETTER_FORMULA_PATTERN.fullmatch(line)}


def _index_distinct_essays(essays: list[Essay]) -> list[dict[bytes, str]]:
    """Return each distinct essay's paragraphs by key, merging those of copies, which a PDF can split differently."""
    documents: dict[bytes, dict[bytes, str]] = defaultdict(dict)
    for essay in essays:
        if essay.text and (key := get_text_key(essay.text)):
            documents[key] |= index_paragraphs(remove_works_cited(essay.text))
    return list(documents.values())


def _is_long(paragraph: str) -> bool:
    return len(paragraph.split()) >= _MIN_PARAGRAPH_WORDS


def _are_drafts(shared: dict[bytes, str], documents: list[dict[bytes, str]]) -> bool:
    """Return whether the `shared` paragraphs are most of a typical document, and are not a task or its source text."""
    if any(map(_is_task, shared.values())) or _have_distinct_responses(shared, documents):
        return False
    fractions = [
        sum(len(key) for key in paragraphs if key in shared) / sum(map(len, paragraphs))
        for paragraphs in documents
        if paragraphs.keys() & shared.keys()
    ]
    return statistics.median(fractions) > (0.5 if sum(map(_is_long, shared.values())) > 1 else 0.8)


def _have_distinct_responses(shared: dict[bytes, str], documents: list[dict[bytes, str]]) -> bool:
    """Return whether typical documents add text to the `shared` paragraphs, and differ in most of its words."""
    vocabularies = [
        {word for key, text in paragraphs.items() if key not in shared for word in text.casefold().split()}
        for paragraphs in documents
        if paragraphs.keys() & shared.keys()
    ]
    if statistics.median(map(len, vocabularies)) < _MIN_RESPONSE_WORDS:
        return False
    similarities = [len(first & second) / max(len(first | second), 1) for first, second in pairwise(vocabularies)]
    return statistics.median(similarities) < 0.5


def _is_task(paragraph: str) -> bool:
    return bool(_DIRECTION_PATTERN.search(paragraph) or _TASK_PATTERN.search(paragraph))


def _have_common_task(documents: list[dict[bytes, str]]) -> bool:
    """Return whether most `documents` have the same task. What `has_directions` finds is reported for each essay."""
    tasks = Counter(key for lines in documents for key, text in lines.items() if _TASK_PATTERN.search(text))
    is_reported = any(has_directions("\n".join(lines.values())) for lines in documents)
    return not is_reported and max(tasks.values(), default=0) > max(1, len(documents) // 2)


def _can_precede_answer(paragraph: str) -> bool:
    """Return whether `paragraph` is a task, a question or a label."""
    return _is_task(paragraph) or paragraph.endswith(("?", ":")) or len(paragraph.split()) <= _MAX_LABEL_WORDS


def _find_blank_worksheet(documents: list[dict[bytes, str]]) -> dict[bytes, str]:
    """Return a document that sets a task, and that another one contains and extends only where an answer belongs."""
    worksheets = [lines for lines in documents if any(map(_is_task, lines.values()))]
    for blank in sorted(worksheets, key=len):
        # A student replaces a placeholder such as "Type your essay here."
        required_keys = {key for key, text in blank.items() if not _PLACEHOLDER_PATTERN.search(text)}
        for filled in worksheets:
            if required_keys <= filled.keys():
                answer_keys = filled.keys() - blank.keys()
                preceding_lines = [
                    blank[key] for key, after in pairwise(filled) if key in blank and after in answer_keys
                ]
                has_answer = any(_is_long(filled[key]) for key in answer_keys)
                if has_answer and preceding_lines and all(map(_can_precede_answer, preceding_lines)):
                    return blank
    return {}


def _quote_start(paragraph: str) -> str:
    words = paragraph.split()
    return f"“{' '.join(words[:8])[:80]}{'…' if len(words) > 8 else ''}”"
