"""Word frequencies in speech, which tell everyday words from rare ones."""

import re
from functools import cache, lru_cache

from spellchecker import SpellChecker

from essay_tat.feedback_generation.errors.dictionary import (
    WORD_CACHE_SIZE,
    get_word_count,
    is_common_word,
    is_offensive,
)

MIN_RARE_WORD_LENGTH = 6
MAX_RARE_WORD_SPOKEN_FREQUENCY = 4e-6
MAX_RARE_WORD_WRITTEN_COUNT = 5_000_000  # in the corpus of `get_word_count`

_INFLECTION = re.compile(r"(?:ing|ed|es|s|d|ly|er|est)$")
# The endings of verbs, adjectives, adverbs and abstract nouns. A rare concrete noun, such as "crayon", is no choice.
_DESCRIPTIVE_SUFFIX = re.compile(r"(?:ed|ing|ous|ive|ful|less|al|ic|[ai]ble|[ae]nt|ate|i[sz]e|ion|[ae]nce|[^aeo]y)$")
# A rare word on these subjects is not one to praise.
_UNSUITABLE_WORD = re.compile("idiot|stupid|moron|dumb|sex|porn|suicid|murder|molest|pedophil|vomit|puk")


@cache
def _load_spoken_words() -> SpellChecker:
    """Return word frequencies from film subtitles."""
    return SpellChecker(language="en")


@lru_cache(WORD_CACHE_SIZE)
def is_rare_word(word: str) -> bool:
    """Return whether the lowercase `word` is descriptive, spelled correctly, and rare in both speech and writing."""
    is_descriptive = len(word) >= MIN_RARE_WORD_LENGTH and _DESCRIPTIVE_SUFFIX.search(word)
    if not is_descriptive or not 0 < get_word_count(word) <= MAX_RARE_WORD_WRITTEN_COUNT:
        return False
    spoken_words, stem = _load_spoken_words(), _INFLECTION.sub("", word)
    # It is not rare if it inflects a frequent word, and it may be a typing error if it is one edit from one.
    related_words = word, stem, f"{stem}e", stem[:-1], f"{stem[:-1]}y", *spoken_words.edit_distance_1(word)
    is_rare = max(map(spoken_words.word_usage_frequency, related_words)) <= MAX_RARE_WORD_SPOKEN_FREQUENCY
    return is_rare and is_common_word(word) and not is_offensive(word) and not _UNSUITABLE_WORD.search(word)
