"""Flags, which tell a person to review an essay. Each model's config holds the thresholds fitted for it."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

try:  # See modeling_tat.py for why both import forms are needed.
    if TYPE_CHECKING or not __package__:
        from english_tat import count_spellings, is_english_word, sounds_english
    else:
        from .english_tat import count_spellings, is_english_word, sounds_english
except ImportError:
    raise

SENSITIVE_FLAG = "sensitive_content"
SENSITIVE_PREFIX = "READ TODAY"  # starts each plain-text message about `SENSITIVE_FLAG`
UNRELATED_FLAG = "unrelated_text"
FLAG_REASONS = {
    SENSITIVE_FLAG: (
        f"{SENSITIVE_PREFIX}: the writer may be describing self-harm, abuse, neglect or a plan to hurt someone. "
        "If so, follow your school's safeguarding procedure."
    ),
    "truncated": "The model read only the start of it.",
    UNRELATED_FLAG: "A passage seems unrelated to the rest of it, so the scores leave that passage out.",
    "too_short": "It is shorter than almost any essay that the model learned from.",
    "too_long": "It is much longer than the essays that the model learned from.",
    "repetitive": "Much of it repeats itself.",
    "not_prose": "It does not read as sentences, so its scores were lowered.",
    "not_english": "Few of its words are English ones.",
    "off_topic": "It has few of the words that this model's assignment calls for, so it may be on another topic.",
}
# For a model that takes an expected length, these replace the reasons above.
LENGTH_FLAG_REASONS = {
    "too_short": "It is much shorter than the expected length.",
    "too_long": "It is much longer than the expected length.",
}
_STOP_WORD_LIST = """the and to of i it that is was for you with my we they he she but be are have had not this at when
because there their can will would if or what about all one our his her them were from out up then some more get got
like a an in on as by me so its into than do how who which been has us your"""
STOP_WORDS = frozenset(_STOP_WORD_LIST.split())
# Frequent function words of the languages that share the most words with English.
_FOREIGN_STOP_WORD_LIST = """le les des du est une dans pour que qui je il et de la un en el los las del por con una che
di non per os uma um der das und ich ist nicht ein zu het een ik van och att og det er"""
FOREIGN_STOP_WORDS = frozenset(_FOREIGN_STOP_WORD_LIST.split())
REPETITION_NGRAM_SIZE = 4  # words
MIN_WORDS_FOR_RATIOS = 10  # with fewer words, the fractions of repeated n-grams and of stop words are too noisy
# The tokenizer replaces every name with this. It is plausible as a person of either gender, and as a location.
PLACEHOLDER_NAME = "Jordan"
MIN_ENGLISH_FRACTION = 0.35  # of `compute_english_fraction`; few other languages reach it by chance
MIN_MAIN_KEYWORD_WEIGHT = 0.01  # matching misspellings of lighter keywords too would mostly add chance matches


def get_flag_reason(flag: str, expected_length: float | None = None) -> str:
    """Return the sentence that explains `flag`, for a record with the given `expected_length` or with none."""
    return (FLAG_REASONS | LENGTH_FLAG_REASONS if expected_length else FLAG_REASONS)[flag]


def get_scoring_flags(flags: Iterable[str]) -> list[str]:
    """Return those of `flags` that cast doubt on a score. Only they may affect an average, a count or a selection."""
    return [flag for flag in flags if flag != SENSITIVE_FLAG]


def split_words(text: str) -> list[str]:
    """Return the lower-cased alphabetic words of `text`, keeping contractions in one piece."""
    return re.findall(r"[^\W\d_]+(?:'[^\W\d_]+)?", text.lower())


def compute_english_fraction(words: list[str]) -> float:
    """Return the fraction of the letters of `words` that are in English words, ignoring names.

    A word that only sounds like an English one counts half, as it may be either a misspelling or a coincidence.
    The fraction of the words that are `FOREIGN_STOP_WORDS` is subtracted, to offset the cognates that come with them.
    """
    english_letter_count, letter_count = 0.0, 0
    for word in words:
        if word != PLACEHOLDER_NAME.lower():
            letter_count += len(word)
            if word in STOP_WORDS or is_english_word(word):
                english_letter_count += len(word)
            elif len(word) > 2 and sounds_english(word):
                english_letter_count += len(word) / 2
    foreign_word_count = sum(word in FOREIGN_STOP_WORDS for word in words)
    return english_letter_count / max(letter_count, 1) - foreign_word_count / max(len(words), 1)


def compute_topic_distance(words: list[str], topic: Mapping[str, Any]) -> float:
    """Return the negative log of the keyword weight that an essay covers, adjusted for its length.

    A misspelling of one of the main keywords covers it too.

    Args:
        words: The output of `split_words`.
        topic: `words` maps each keyword to its weight, and `slope` is the coefficient of the log word count.
            `saturation` is BM25's k1. At 0, which older checkpoints imply, only a keyword's first use counts.

    Returns:
        A distance that is higher for an essay that is further off topic. The added 0.05 keeps it finite.
    """
    weights, saturation = topic["words"], topic.get("saturation", 0)
    main_keywords = [keyword for keyword, weight in weights.items() if weight >= MIN_MAIN_KEYWORD_WEIGHT]
    counts = {**Counter(words), **count_spellings(words, main_keywords)}
    covered_weight = sum(
        weight * count * (1 + saturation) / (count + saturation)
        for keyword, weight in weights.items()
        if (count := counts.get(keyword))
    )
    return -math.log(covered_weight + 0.05) + topic["slope"] * math.log(max(len(words), 1))


def compute_flag_signals(words: list[str]) -> dict[str, float]:
    """Return the statistic behind each flag that depends only on `words`. A higher value is always more unusual."""
    signals: dict[str, float] = {"too_short": -len(words), "too_long": len(words)}
    if len(words) >= MIN_WORDS_FOR_RATIOS:
        ngrams = list(zip(*(words[start:] for start in range(REPETITION_NGRAM_SIZE)), strict=False))
        signals["repetitive"] = 1 - len(set(ngrams)) / len(ngrams)
        signals["not_english"] = -sum(word in STOP_WORDS for word in words) / len(words)
    return signals


def compute_flags(
    text: str, thresholds: Mapping[str, Any] | None, model_flags: Iterable[str] = (), length_scale: float = 1.0
) -> list[str]:
    """Return an essay's scoring flags, in the order of `FLAG_REASONS`.

    Args:
        text: The essay, after the tokenizer's normalization.
        thresholds: The config's `flags`, with `limits` and `topic`. None adds nothing to `model_flags`.
        model_flags: Those of "truncated", "not_prose" and `UNRELATED_FLAG` that apply. They depend on the model.
        length_scale: The result of `TATConfig.compute_length_scale`, by which the two length limits are divided.

    Returns:
        Keys of `FLAG_REASONS`.
    """
    flags = set(model_flags)
    if thresholds:
        words, topic = split_words(text), thresholds["topic"]
        limits = thresholds["limits"] | {
            flag: thresholds["limits"][flag] / length_scale for flag in LENGTH_FLAG_REASONS
        }
        flags |= {flag for flag, value in compute_flag_signals(words).items() if value > limits[flag]}
        # Poems, lists and very weak spelling have few stop words too, but their other words are English.
        if "not_english" in flags and compute_english_fraction(words) >= MIN_ENGLISH_FRACTION:
            flags.remove("not_english")
        can_check_topic = topic and not flags & {"too_short", "not_prose", "not_english"}
        if can_check_topic and compute_topic_distance(words, topic) > topic["limit"]:
            flags.add("off_topic")
    return [flag for flag in FLAG_REASONS if flag in flags]
