"""Rank the corrections of a word that is not in the dictionary, by a noisy-channel model."""

import math
import re
from collections import defaultdict
from collections.abc import Container
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA, LCSseq

from essay_tat.feedback_generation.errors.dictionary import (
    BIGRAM_TOTAL,
    UNIGRAM_TOTAL,
    WORD_CACHE_SIZE,
    compute_association,
    get_bigram_count,
    get_word_count,
    load_word_counts,
    requires_capital,
)
from essay_tat.feedback_generation.errors.edits import FUNCTION_WORDS, get_inflections

MIN_CANDIDATE_COUNT = 100_000
MAX_CANDIDATES = 12
MAX_WORD_LENGTH = 24
# Costs and bonuses are in nats.
EDIT_COST, SOUND_COST, FIRST_LETTER_COST, NAME_COST, SPLIT_COST = 3.0, 2.0, 1.5, 3.0, 4.0
LETTERS_PRESERVED_BONUS = 1.5  # writers omit and transpose letters more often than they add wrong ones
REPETITION_BONUS = 2.0  # for a word that the text has elsewhere
FREQUENCY_WEIGHT, CONTEXT_WEIGHT = 0.8, 0.6
SOUND_RULES = (
    (r"ph", "f"),
    (r"\bkn", "n"),
    (r"\bwr", "r"),
    (r"wh", "w"),
    (r"(?<=[iu])gh", ""),
    (r"[tsc]i(?=[ao])|[tc]i(?=en)|sh|t?ch", "X"),
    (r"x", "ks"),
    (r"s?c(?=[eiy])|z", "s"),
    (r"[cq]", "k"),
    (r"d?g(?=[ei])", "j"),
    (r"(?<=\w\w)e\b|'", ""),
    (r"[aeiouy]+", "a"),
    (r"(\w)\1+", r"\1"),
)


class SpellingCandidate(NamedTuple):
    """A lowercase correction, the cost of the misspelling in nats, and its probability among the candidates."""

    text: str
    cost: float
    probability: float


class _SearchIndex(NamedTuple):
    words: np.ndarray  # of strings, from the shortest to the longest
    lengths: np.ndarray
    letter_sets: np.ndarray
    words_by_sound: dict[str, list[str]]
    sound_by_word: dict[str, str]


def _encode_sounds(text: str) -> str:
    for pattern, replacement in SOUND_RULES:
        text = re.sub(pattern, replacement, text)
    return text


def _encode_letter_sets(words: list[str]) -> np.ndarray:
    """Return a 32-bit set of each word's code points, modulo 32. Every set has bit 0, which is also the padding's."""
    code_points = np.array(words).view(np.uint32).reshape(len(words), -1)
    return np.bitwise_or.reduce(1 << (code_points % 32), axis=1, initial=1)


@cache
def _build_search_index() -> _SearchIndex:
    words = sorted((word for word, count in load_word_counts().items() if count >= MIN_CANDIDATE_COUNT), key=len)
    sound_by_word = dict(zip(words, _encode_sounds(" ".join(words)).split(" "), strict=True))
    words_by_sound = defaultdict(list)
    for word, sound in sound_by_word.items():
        words_by_sound[sound].append(word)
    lengths = np.fromiter(map(len, words), np.int64)
    return _SearchIndex(np.array(words, object), lengths, _encode_letter_sets(words), words_by_sound, sound_by_word)


def _find_neighbors(word: str) -> set[str]:
    """Return the listed words that are a few edits from `word`, and up to two letters longer or shorter."""
    index, max_distance = _build_search_index(), 1 if len(word) < 4 else 2 if len(word) < 8 else 3
    similar_lengths = slice(*index.lengths.searchsorted([len(word) - 2, len(word) + 3]))
    letter_sets, letter_set = index.letter_sets[similar_lengths], _encode_letter_sets([word])
    # Each letter that only one of two words has takes an edit, which rules out most words without a comparison.
    min_distances = np.maximum(np.bitwise_count(letter_sets & ~letter_set), np.bitwise_count(letter_set & ~letter_sets))
    words = index.words[similar_lengths][min_distances <= max_distance].tolist()
    matches = process.extract(word, words, scorer=OSA.distance, score_cutoff=max_distance, limit=None)
    return {neighbor for neighbor, _, _ in matches}


@lru_cache(WORD_CACHE_SIZE)
def _list_candidates(word: str) -> list[tuple[str, float, float]]:
    """Return the best corrections out of context, each with its cost and its weighted log frequency."""
    index, sound = _build_search_index(), _encode_sounds(word)
    candidates = []
    for neighbor in _find_neighbors(word).union(index.words_by_sound.get(sound, ())):
        preserves_letters = LCSseq.similarity(word, neighbor) == len(word) or sorted(word) == sorted(neighbor)
        cost = (
            EDIT_COST * OSA.distance(word, neighbor)
            + SOUND_COST * OSA.distance(sound, index.sound_by_word[neighbor])
            + FIRST_LETTER_COST * (word[0] != neighbor[0])
            - LETTERS_PRESERVED_BONUS * preserves_letters
        )
        candidates.append((neighbor, cost, FREQUENCY_WEIGHT * math.log(get_word_count(neighbor))))
    for first, second in ((word[:length], word[length:]) for length in range(1, len(word) - 1)):
        has_word_parts = all(len(part) > 3 or part in FUNCTION_WORDS or part == "lot" for part in (first, second))
        if has_word_parts and (count := get_bigram_count(first, second) * UNIGRAM_TOTAL / BIGRAM_TOTAL):
            candidates.append((f"{first} {second}", SPLIT_COST, FREQUENCY_WEIGHT * math.log(count)))
    noun_forms = get_inflections(word[:-1], "NOUN") if word.endswith("s") else {}
    if noun_forms.get("NN") == word[:-1] and get_word_count(plural := noun_forms.get("NNS", "")):  # "familys"
        candidates = [candidate for candidate in candidates if candidate[0] not in (plural, word[:-1])]
        candidates.append((plural, 0.0, FREQUENCY_WEIGHT * math.log(get_word_count(plural))))
    candidates.sort(key=lambda candidate: (candidate[1] - candidate[2], candidate[0]))
    return [
        (text, cost + NAME_COST * requires_capital(text), prior) for text, cost, prior in candidates[:MAX_CANDIDATES]
    ]


def rank_corrections(
    word: str, previous_word: str, next_word: str, vocabulary: Container[str]
) -> list[SpellingCandidate]:
    """Return the likely corrections of a misspelling, best first. All arguments are in lowercase.

    Args:
        word: The misspelling.
        previous_word: The word before it.
        next_word: The word after it.
        vocabulary: The words of the whole text.
    """
    if len(word) > MAX_WORD_LENGTH:
        return []
    candidates = _list_candidates(word)
    weights = []
    for text, cost, prior in candidates:
        parts = text.split()
        context = compute_association(previous_word, parts[0]) + compute_association(parts[-1], next_word)
        weights.append(math.exp(prior - cost + CONTEXT_WEIGHT * context + REPETITION_BONUS * (text in vocabulary)))
    ranking = [
        SpellingCandidate(text, cost, weight / sum(weights))
        for (text, cost, _), weight in zip(candidates, weights, strict=True)
    ]
    return sorted(ranking, key=lambda candidate: -candidate.probability)


def find_irregular_forms(word: str) -> list[str]:
    """Return the past forms of the irregular verb to which `word` adds -ed, such as "ran" and "run" for "runned"."""
    if word.endswith("ed"):
        for stem in (word[:-1], word[:-2], word[:-3] if word[-3:-2] == word[-4:-3] else ""):
            forms = get_inflections(stem, "VERB")
            if forms.get("VB") == stem and "VBD" in forms:
                return [] if forms["VBD"].endswith("ed") else list(dict.fromkeys((forms["VBD"], forms["VBN"])))
    return []
