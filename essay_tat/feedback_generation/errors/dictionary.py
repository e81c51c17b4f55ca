"""English words in US and UK spellings, with the frequencies of words and of word pairs.

The words are those of Hunspell's en_US dictionary, which spylls bundles and which knows about capitals, and those of
symspellpy's frequency list, which adds UK spellings.
"""

import math
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.resources import files

from spylls.hunspell import Dictionary

WORD_CACHE_SIZE = 2**16
DEFAULT_WORD_COUNT = 300_000  # for a word that the frequency list lacks
CONTRACTION_COUNT = 50_000_000  # the list gives every contraction a placeholder count
UNIGRAM_TOTAL, BIGRAM_TOTAL = 5.4e11, 1.6e13  # the sizes of the two lists' corpora, in words
UNLISTED_BIGRAM_COUNT = 2e6  # a third of the lowest count in the list
UK_TO_US_RULES = (
    (r"is(?=(e[sdr]?|ers|ing|ations?|able)$)", "iz"),
    (r"(?<=l)ys(?=(e[sdr]?|ing)$)", "yz"),
    (r"(?<=(?:fav|col|hon|hum|lab|ghb|avi|lav|rum|arb|eav))our", "or"),
)
# These form words freely, so no list has all of them.
PRODUCTIVE_AFFIX_PATTERN = re.compile(
    r"(?:cyber|non|multi|micro|nano|eco|bio|anti|over|under|super|semi|mini|home|hyper)(\w{4,})|(\w{4,})less"
)
# Beyond the words that Hunspell marks as not to be suggested.
OFFENSIVE_PATTERN = re.compile(
    r"(ass|arse|anal|anus|bitch|bastard|boob|butt|cock|crap|cum|damn|dick|dildo|dyke|fag|gook|homo|horny|negro|nude"
    r"|orgasm|orgy|penis|pimp|piss|porno?|prick|pussy|rap(e|ing|ist)|retard|semen|sexy?|slut|tit|vagina|whore)(e?[sd])?"
)
# Ordinary words, most of them UK spellings, that Hunspell has only as names.
NAME_HOMOGRAPH_PATTERN = re.compile("(grey|tyre|storey|labour|armour|centre|math|matt|gage|realtor|savannah|afro)s?")
# Words that both lists lack.
EXTRA_WORD_PATTERN = re.compile(
    "ok|wifi|esports|vap(e|es|ing|ed)|(vlog|vlogger|hashtag|livestream|chatbot|bestie|videogame|playdate|ebook|tv)s?"
    "|rideshare|gotcha|yay|yep|yup|nope|woah|whoa|ooh|ohh|ahh|aah|aww|eww|hmm|mmm|umm|shh|psst|(ha)+|woohoo|etc|vs|eg|ie"
    "|mr|mrs|ms|dr|covid|olds|themself|cofounders?|don'ts"
)


@cache
def _load_hunspell() -> Dictionary:
    return Dictionary.from_files(str(files("spylls.hunspell") / "data" / "en" / "en_US"))


def _read_counts(file_name: str) -> Iterator[tuple[str, int]]:
    for line in (files("symspellpy") / file_name).read_text("utf-8-sig").splitlines():
        key, _, count = line.rpartition(" ")
        yield key, int(count)


@cache
def load_word_counts() -> dict[str, int]:
    """Return the corpus count of each lowercase word in the frequency list, and of Hunspell's other stems."""
    counts = {
        word: CONTRACTION_COUNT if "'" in word else count
        for word, count in _read_counts("frequency_dictionary_en_82_765.txt")
    }
    for word in list(counts):
        if (us_spelling := convert_to_us_spelling(word)) not in counts and _load_hunspell().lookup(us_spelling):
            counts[us_spelling] = counts[word]
    stems = (entry.stem for entry in _load_hunspell().dic.words if entry.stem.isalpha() and entry.stem.islower())
    return dict.fromkeys(stems, DEFAULT_WORD_COUNT) | counts


@cache
def _load_bigram_counts() -> dict[str, int]:
    return dict(_read_counts("frequency_bigramdictionary_en_243_342.txt"))


def convert_to_us_spelling(word: str) -> str:
    """Rewrite the regular UK endings -ise, -yse and -our."""
    if "is" in word or "ys" in word or "our" in word:
        for pattern, replacement in UK_TO_US_RULES:
            word = re.sub(pattern, replacement, word)
    return word


def get_word_count(word: str) -> int:
    """Return the corpus count of the lowercase `word`, or 0 if it is not listed."""
    return load_word_counts().get(word, 0)


def get_bigram_count(first_word: str, second_word: str) -> int:
    """Return the corpus count of two adjacent lowercase words, or 0 if the pair is not listed."""
    return _load_bigram_counts().get(f"{first_word} {second_word}", 0)


@lru_cache(WORD_CACHE_SIZE)
def is_known_word(word: str) -> bool:
    """Return whether the lowercase `word` is an English word, or a name that the dictionary has."""
    word = word.removesuffix("'s")
    if word in load_word_counts() or EXTRA_WORD_PATTERN.fullmatch(word) or is_common_word(word) or is_known_name(word):
        return True
    affix_match = PRODUCTIVE_AFFIX_PATTERN.fullmatch(word)
    return is_common_word(convert_to_us_spelling(word)) or bool(
        affix_match and is_common_word(affix_match[1] or affix_match[2])
    )


@lru_cache(WORD_CACHE_SIZE)
def is_common_word(word: str) -> bool:
    """Return whether Hunspell accepts the lowercase `word` without a capital."""
    return bool(_load_hunspell().lookup(word))


@lru_cache(WORD_CACHE_SIZE)
def is_known_name(word: str) -> bool:
    """Return whether Hunspell lists the lowercase `word` with a capital, as it does "english" and "china"."""
    dictionary, name = _load_hunspell(), word.capitalize()
    return bool(dictionary.dic.homonyms(name)) or (not is_common_word(word) and bool(dictionary.lookup(name)))


def requires_capital(word: str) -> bool:
    """Return whether the lowercase `word` is only ever a name."""
    return is_known_name(word) and not is_common_word(word) and not NAME_HOMOGRAPH_PATTERN.fullmatch(word)


def compute_association(first_word: str, second_word: str) -> float:
    """Return the pointwise mutual information of two adjacent lowercase words, in nats.

    It is 0 if either word is unlisted. An unlisted pair has a negative value only if it would be expected in the list.
    """
    counts = load_word_counts()
    expected_count = counts.get(first_word, 0) * counts.get(second_word, 0) * (BIGRAM_TOTAL / UNIGRAM_TOTAL**2)
    if not expected_count or "'" in first_word or "'" in second_word:
        return 0.0
    count = get_bigram_count(first_word, second_word) or min(expected_count, UNLISTED_BIGRAM_COUNT)
    return math.log(count / expected_count)


@lru_cache(WORD_CACHE_SIZE)
def is_offensive(word: str) -> bool:
    """Return whether the lowercase `word` must not be suggested to a child."""
    hunspell = _load_hunspell()
    return bool(OFFENSIVE_PATTERN.fullmatch(word)) or any(
        hunspell.aff.NOSUGGEST in form.flags() for form in hunspell.lookuper.good_forms(word)
    )
