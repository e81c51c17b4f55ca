"""Texts with an error label for each word: essays with injected misspellings, and JFLEG's learner sentences."""

import random
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.feedback import error_corpora

MISSPELLINGS_PER_ESSAY = 5
MIN_ANNOTATOR_VOTES = 3  # of JFLEG's four annotators


@dataclass(frozen=True)
class ErrorLabeledText:
    """A text whose incorrect words are known.

    Attributes:
        words: The whitespace-separated words.
        error_mask: Whether each word is an error.
    """

    words: list[str]
    error_mask: list[bool]

    @property
    def text(self) -> str:
        """The words, joined by spaces."""
        return " ".join(self.words)


def misspell_word(word: str, rng: random.Random) -> str:
    """Delete, duplicate or transpose an inner letter of `word`, which has at least three letters."""
    offset = rng.randrange(1, len(word) - 1)
    prefix, letter, next_letter, suffix = word[:offset], word[offset], word[offset + 1], word[offset + 2 :]
    replacements = [next_letter, letter * 2 + next_letter, next_letter + letter]
    misspellings = [prefix + replacement + suffix for replacement in replacements]
    return rng.choice([misspelling for misspelling in misspellings if misspelling != word])


def inject_misspellings(essay: str) -> ErrorLabeledText:
    """Apply `misspell_word` to `MISSPELLINGS_PER_ESSAY` words of at least four letters.

    Args:
        essay: The text, which is also the random seed.

    Returns:
        The modified text, with the changed words labeled as errors.
    """
    rng, words = random.Random(essay), essay.split()
    candidate_indices = [index for index, word in enumerate(words) if re.fullmatch("[A-Za-z]{4,}", word)]
    for index in rng.sample(candidate_indices, min(MISSPELLINGS_PER_ESSAY, len(candidate_indices))):
        words[index] = misspell_word(words[index], rng)
    return ErrorLabeledText(words, [word != original for word, original in zip(words, essay.split(), strict=True)])


def read_jfleg(path: Path) -> Iterator[ErrorLabeledText]:
    """Read JFLEG's sentences, in its own tokenization.

    Args:
        path: The corrections, in M2 format.

    Yields:
        Texts of ten sentences. A token is an error if `MIN_ANNOTATOR_VOTES` annotators edit it.
    """
    for document in error_corpora.read_jfleg(path):
        words, error_mask = [], []
        for sentence in document.sentences:
            vote_counts = Counter(
                index
                for edits in sentence.annotator_edits
                for index in {index for start, end, _ in edits for index in range(start, end)}
            )
            words += sentence.tokens
            error_mask += [vote_counts[index] >= MIN_ANNOTATOR_VOTES for index in range(len(sentence.tokens))]
        yield ErrorLabeledText(words, error_mask)
