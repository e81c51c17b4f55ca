"""Summarize the feedback of a class, so that the teacher knows what to teach next."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from essay_tat.feedback_records import ClassFeedback, ElementType, ErrorExample, ErrorPattern, ErrorRecord, Feedback
from flags_tat import SENSITIVE_FLAG
from pipeline_tat import Record

MAX_EXAMPLES = 3  # per error type
MAX_CONTEXT_CHARACTERS = 40  # on each side of an example
_CONTEXT_BOUNDARY = re.compile(r"(?<=[.!?])\s+|\s*[\n\r]\s*")


@dataclass
class _Occurrences:
    """The instances of one error, which are those of the same type, text and first suggestion."""

    example: ErrorExample
    essay_index: int  # of the example
    essay_indices: set[int] = field(default_factory=set)


def summarize_class(records: Iterable[Record]) -> ClassFeedback:
    """Count the error types and the missing elements of a class.

    Args:
        records: The class's records, with their `text`. Those without `feedback` are skipped.

    Returns:
        The summary. No example is from an essay that has the flag `sensitive_content`.
    """
    essay_count = argument_count = 0
    essay_counts, error_counts = Counter[str](), Counter[str]()
    occurrences_by_type = defaultdict[str, dict[tuple[str, ...], _Occurrences]](dict)
    ids_by_element = defaultdict[ElementType, list[str]](list)
    for index, record in enumerate(records):
        if "feedback" not in record:
            continue
        feedback: Feedback = record["feedback"]
        essay_count += 1
        argument_count += bool(feedback["elements"])
        for element_type in feedback["missing_elements"]:
            ids_by_element[element_type].append(record.get("id", str(index + 1)))
        error_types = [error["type"] for error in feedback["errors"]]
        error_counts.update(error_types)
        essay_counts.update(set(error_types))
        for error in [] if SENSITIVE_FLAG in record["flags"] else feedback["errors"]:
            example = _build_example(record["text"], error)
            key = example.text, *error["suggestions"][:1]
            occurrences_by_type[error["type"]].setdefault(key, _Occurrences(example, index)).essay_indices.add(index)
    patterns = [
        ErrorPattern(name, essay_counts[name], count, _select_examples(occurrences_by_type[name].values()))
        for name, count in error_counts.items()
    ]
    patterns.sort(key=lambda pattern: (-pattern.essay_count, -pattern.error_count, pattern.type))
    missing_elements = dict(sorted(ids_by_element.items(), key=lambda item: (-len(item[1]), item[0])))
    return ClassFeedback(essay_count, patterns, argument_count, missing_elements)


def _build_example(text: str, error: ErrorRecord) -> ErrorExample:
    """Return `error` with the whole words around it, up to the boundaries of its sentence."""
    start, end = error["start"], error["end"]
    before, after = text[max(start - MAX_CONTEXT_CHARACTERS, 0) : start], text[end : end + MAX_CONTEXT_CHARACTERS]
    if start > MAX_CONTEXT_CHARACTERS:
        before = re.sub(r"^\S*\s+", "", before)
    if end + MAX_CONTEXT_CHARACTERS < len(text):
        after = re.sub(r"\s+\S*$", "", after)
    before, after = _CONTEXT_BOUNDARY.split(before)[-1], _CONTEXT_BOUNDARY.split(after)[0]
    return ErrorExample(before, text[start:end], after, next(iter(error["suggestions"]), None))


def _select_examples(candidates: Iterable[_Occurrences]) -> list[ErrorExample]:
    """Prefer errors that have a suggestion, then those that many essays share, then those of different essays."""
    remaining, examples, used_indices = list(candidates), list[ErrorExample](), set[int]()
    while remaining and len(examples) < MAX_EXAMPLES:
        best = max(
            remaining,
            key=lambda candidate: (
                candidate.example.suggestion is not None,
                len(candidate.essay_indices),
                candidate.essay_index not in used_indices,
            ),
        )
        remaining.remove(best)
        examples.append(best.example)
        used_indices.add(best.essay_index)
    return examples
