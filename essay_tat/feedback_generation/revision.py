"""Compare two drafts of an essay through a word diff."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from essay_tat.feedback_generation.spans import get_span, overlaps_any
from essay_tat.feedback_records import ErrorRecord, Revision, Span
from pipeline_tat import TraitScore

# An edit can fix or cause an error this many words away, as a new subject does to its verb.
EDIT_RADIUS = 3
MAX_EXACT_DIFF_WORDS = 5000  # above this, frequent words do not anchor a match, because the exact diff is quadratic
_WORD = re.compile(r"\S+")


@dataclass(frozen=True)
class Draft:
    """One version of an essay.

    Attributes:
        text: The essay.
        scores: Each trait's score.
        errors: The errors, in text order.
        sensitive_spans: The passages that feedback must not quote.
    """

    text: str
    scores: Mapping[str, TraitScore]
    errors: Sequence[ErrorRecord]
    sensitive_spans: Sequence[Span] = ()

    @cached_property
    def word_spans(self) -> list[Span]:
        """The span of each run of characters other than white space."""
        return [match.span() for match in _WORD.finditer(self.text)]

    @cached_property
    def error_word_indices(self) -> list[int]:
        """The index in `word_spans` of each error's first word."""
        ends = [end for _, end in self.word_spans[:-1]]
        return [bisect_right(ends, error["start"]) for error in self.errors]

    def get_passage_span(self, first_index: int, stop_index: int) -> Span:
        """Return the span of the words `first_index:stop_index`. If there are none, it is empty and after the gap."""
        start = self.word_spans[first_index][0] if first_index < len(self.word_spans) else self.word_spans[-1][1]
        return start, self.word_spans[stop_index - 1][1] if stop_index > first_index else start


def compare_drafts(previous: Draft, current: Draft) -> Revision:
    """Find what changed between two drafts.

    An error is fixed or new only if the text near it was edited. The detector reads each word in context, so its
    output for an untouched passage can differ between drafts, and that is not the student's doing.

    Args:
        previous: The earlier draft, with at least one word.
        current: The later draft, with at least one word and the same traits.

    Returns:
        The comparison. It omits the changes that overlap either draft's `sensitive_spans`.
    """
    previous_words, current_words = _WORD.findall(previous.text), _WORD.findall(current.text)
    matcher = SequenceMatcher(None, previous_words, current_words, len(current_words) > MAX_EXACT_DIFF_WORDS)
    changes: list[dict[str, int | str]] = []
    # Two words have the same position if they are equal and aligned, or are on the two sides of one replacement.
    previous_positions: list[int] = []
    current_positions: list[int] = []
    previous_edited, current_edited = set[int](), set[int]()
    for tag, previous_first, previous_stop, first, stop in matcher.get_opcodes():
        if tag == "equal":
            previous_positions += range(first, stop)
            current_positions += range(first, stop)
            continue
        previous_positions += [-first - 1] * (previous_stop - previous_first)
        current_positions += [-first - 1] * (stop - first)
        previous_edited.update(range(previous_first - EDIT_RADIUS, previous_stop + EDIT_RADIUS))
        current_edited.update(range(first - EDIT_RADIUS, stop + EDIT_RADIUS))
        previous_span, span = (
            previous.get_passage_span(previous_first, previous_stop),
            current.get_passage_span(first, stop),
        )
        if not (overlaps_any(previous_span, previous.sensitive_spans) or overlaps_any(span, current.sensitive_spans)):
            changes.append({"start": span[0], "end": span[1], "previous": previous.text[slice(*previous_span)]})

    fixed_indices, new_indices = _remove_pairs(
        _build_position_keys(previous, previous_positions), _build_position_keys(current, current_positions)
    )
    # A passage that was moved is a deletion and an insertion, and its errors are neither fixed nor new.
    fixed_indices, new_indices = _remove_pairs(
        _build_text_keys(previous, fixed_indices, previous_edited),
        _build_text_keys(current, new_indices, current_edited),
    )
    fixed_errors = [previous.errors[index] for index in fixed_indices]
    return {
        "changes": changes,
        "fixed_errors": [
            {"type": error["type"], "message": error["message"], "text": previous.text[slice(*get_span(error))]}
            for error in fixed_errors
        ],
        "new_errors": new_indices,
        "score_changes": {
            name: {"previous": previous.scores[name]["score"], "current": entry["score"]}
            for name, entry in current.scores.items()
        },
    }


def _build_position_keys(draft: Draft, positions: Sequence[int]) -> dict[int, Hashable]:
    """Key each error by its aligned position, and in a replacement also by its correction."""
    keys: dict[int, Hashable] = {}
    for index, (error, word_index) in enumerate(zip(draft.errors, draft.error_word_indices, strict=True)):
        position = positions[word_index]
        correction = error["suggestions"][:1] or [draft.text[slice(*get_span(error))]]
        keys[index] = position if position >= 0 else (position, correction[0].lower())
    return keys


def _build_text_keys(draft: Draft, error_indices: Sequence[int], edited_indices: set[int]) -> dict[int, Hashable]:
    """Key by type and text those of `error_indices` whose word is in `edited_indices`."""
    return {
        index: (draft.errors[index]["type"], draft.text[slice(*get_span(draft.errors[index]))].lower())
        for index in error_indices
        if draft.error_word_indices[index] in edited_indices
    }


def _remove_pairs(
    previous_keys: Mapping[int, Hashable], current_keys: Mapping[int, Hashable]
) -> tuple[list[int], list[int]]:
    """Pair the errors that have equal keys, one to one, and return each draft's unpaired indices in order."""
    indices_by_key = defaultdict[Hashable, list[int]](list)
    for index, key in previous_keys.items():
        indices_by_key[key].append(index)
    unpaired_indices = []
    for index, key in current_keys.items():
        if indices_by_key[key]:
            indices_by_key[key].pop(0)
        else:
            unpaired_indices.append(index)
    return sorted(index for indices in indices_by_key.values() for index in indices), unpaired_indices
