"""Find an essay's errors with the dictionary, the rules and the tagger."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import tee
from typing import Self

import torch
from torch import Tensor

from essay_tat.checkpoints.manifest import TAGGER_DIRECTORY
from essay_tat.feedback_generation.errors.context import EssayContext
from essay_tat.feedback_generation.errors.corrections import build_tagger_error
from essay_tat.feedback_generation.errors.edits import EDIT_INDICES, KEEP, list_edits
from essay_tat.feedback_generation.errors.encoding import WordEncoder
from essay_tat.feedback_generation.errors.rules import find_rule_error, is_unknown_word
from essay_tat.feedback_generation.errors.tagger import ErrorTagger, LexicalFeatures
from essay_tat.feedback_records import ErrorRecord, Span

SUSPECT_PROBABILITY = 0.3
# One mistake often makes its neighbors look wrong too, and two corrections for it would contradict each other.
MIN_ERROR_DISTANCE = 2  # in words


@dataclass(frozen=True)
class ErrorDetector:
    """Finds errors and suggests corrections. It is deterministic and thread-safe.

    Attributes:
        encoder: The frozen encoder.
        tagger: The network that reads its states.
    """

    encoder: WordEncoder
    tagger: ErrorTagger

    @classmethod
    def load(cls, precision: str = "auto", device: torch.device | str = "cpu") -> Self:
        """Load the built-in tagger and the pinned encoder. The arguments are those of `WordEncoder.load`.

        Raises:
            InputError: If the encoder's download fails.
        """
        return cls(WordEncoder.load(precision, device), ErrorTagger.load(TAGGER_DIRECTORY))

    def find_errors(self, texts: Iterable[str]) -> Iterator[list[ErrorRecord]]:
        """Lazily yield each text's errors, in text order and without overlaps, using several cores."""
        return (errors for errors, _ in self.analyze_texts(texts))

    def analyze_texts(self, texts: Iterable[str]) -> Iterator[tuple[list[ErrorRecord], list[Span]]]:
        """Lazily find each text's errors and the words that may be errors, in batches on a GPU and in threads on a CPU.

        Args:
            texts: The essays, with their names.

        Returns:
            For each text, the errors, in text order and without overlaps. Then the spans of the words that are not in
            the dictionary or whose error probability is at least `SUSPECT_PROBABILITY`, most of which are too uncertain
            to report.
        """
        encoder_inputs, contexts = tee(map(EssayContext, texts))
        all_states = self.encoder.iter_word_states(context.words for context in encoder_inputs)
        return map(self._analyze_states, all_states, contexts, strict=True)

    @torch.no_grad()
    def _analyze_states(self, word_states: Tensor, context: EssayContext) -> tuple[list[ErrorRecord], list[Span]]:
        words, text = context.words, context.text
        if not words:
            return [], []
        probabilities = self.tagger(word_states, LexicalFeatures.from_words(words)).softmax(1)
        error_probabilities = (1 - probabilities[:, EDIT_INDICES[KEEP]]).tolist()
        suspect_indices = [index for index in range(len(words)) if error_probabilities[index] >= SUSPECT_PROBABILITY]

        rule_errors = {index: error for index in range(len(words)) if (error := find_rule_error(context, index))}
        tagger_errors: dict[int, ErrorRecord] = {}
        for index in sorted(suspect_indices, key=lambda index: -error_probabilities[index]):
            neighbor_indices = range(index - MIN_ERROR_DISTANCE + 1, index + MIN_ERROR_DISTANCE)
            if index in rule_errors or any(neighbor in tagger_errors for neighbor in neighbor_indices):
                continue
            row = probabilities[index].tolist()
            edit_probabilities = {
                edit: row[EDIT_INDICES[edit]] for edit in list_edits(words[index].text) if edit != KEEP
            }
            if error := build_tagger_error(context, index, edit_probabilities):
                tagger_errors[index] = error

        unknown_indices = (index for index in range(len(words)) if is_unknown_word(context, index))
        suspect_spans = [
            (words[index].start, words[index].end) for index in sorted({*suspect_indices, *unknown_indices})
        ]
        return _remove_overlaps([*rule_errors.values(), *tagger_errors.values()], len(text)), suspect_spans


def _remove_overlaps(errors: Iterable[ErrorRecord], text_length: int) -> list[ErrorRecord]:
    """Return in text order the errors that overlap no earlier item of `errors`."""
    is_covered, kept_errors = bytearray(text_length), []
    for error in errors:
        start, end = error["start"], error["end"]
        if not any(is_covered[start:end]):
            is_covered[start:end] = b"\1" * (end - start)
            kept_errors.append(error)
    return sorted(kept_errors, key=lambda error: error["start"])
