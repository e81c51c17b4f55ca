"""Fit the detectors of unusual input: the thresholds of the flags, and the head's gate on text that is not prose."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from spellchecker import SpellChecker
from torch import Tensor

from data_tat.splits import IndexArray
from essay_tat.feature_scaling import compute_feature_scales
from essay_tat.name_normalization import get_common_words
from evaluate_tat.agreement import FloatArray
from flags_tat import compute_flag_signals, compute_topic_distance, split_words
from head_tat import TraitScoringHead

MAX_KEYWORDS = 100
# A word that fewer essays contain could identify their writers, so it must not enter the checkpoint.
MIN_KEYWORD_ESSAY_COUNT = 5
MIN_KEYWORD_ESSAY_FRACTION = 0.03
ENGLISH_COUNT_SMOOTHING = 50  # added to each word's count in general English
KEYWORD_SATURATION = 2  # BM25's k1: a keyword's later uses add less and less
OFF_TOPIC_FALSE_POSITIVE_RATE = 0.0225
# A small sample understates the tail of the topic distances, so the limit's margin is this over the essay count.
TOPIC_MARGIN_SCALE = 4
MAX_TOPIC_MARGIN = 0.2
MIN_ESSAYS_FOR_PERCENTILE = 100  # with fewer, the 1st percentile of length is only the shortest essay's
SMALL_SAMPLE_ESSAY_COUNT = 12  # fewer essays understate a class's range, so their limits get wider margins

# These three are outlier scores: outputs of a linear probe that is fitted to give 0 for prose and 1 for non-prose.
MIN_GATE_THRESHOLD = 0.45  # the gate starts to lower scores at its threshold
GATE_TRANSITION_WIDTH = 0.25  # this far above the threshold, every score is its trait's minimum
MIN_EXCLUSION_THRESHOLD = 0.7  # a training essay above this threshold is not used as an example of prose
MIN_MEDIAN_GATE_MARGIN = 1.0  # of a class's median essay below an inherited threshold, in transition widths
MIN_PROBE_ESSAY_COUNT = 8  # a probe that is fitted on fewer essays rejects ordinary ones
PROBE_ALPHAS = np.logspace(-2, 2, 9)


def fit_flag_thresholds(texts: Sequence[str], fold_ids: IndexArray) -> dict[str, Any]:
    """Fit the thresholds of `flags_tat.compute_flags`.

    Each limit has a margin beyond a quantile of the training essays, because a small sample contains few extremes.

    Args:
        texts: The training essays, after the tokenizer's normalization.
        fold_ids: Each essay's fold, of shape (essays,), to fit the topic threshold out of fold.

    Returns:
        The config's `flags`, with `limits` and `topic`.
    """
    limits, essay_words = fit_flag_limits(texts), [split_words(text) for text in texts]
    long_enough_indices = np.flatnonzero([len(words) >= -limits["too_short"] for words in essay_words])
    topic = _fit_topic([essay_words[index] for index in long_enough_indices], fold_ids[long_enough_indices])
    return {"limits": limits, "topic": topic}


def fit_flag_limits(texts: Sequence[str]) -> dict[str, float]:
    """Return the `limits` of `fit_flag_thresholds`, for the flags that do not depend on the topic."""
    essay_signals = [compute_flag_signals(split_words(text)) for text in texts]

    def compute_quantile(flag: str, quantile: float) -> float:
        values = [signals[flag] for signals in essay_signals if flag in signals]
        return float(np.quantile(values or [0], quantile))

    # A few training essays may be repetitive or not English, so those two limits use a lower quantile.
    # The "too_short" and "not_english" signals are negative, so a factor below 1 relaxes their limits.
    margin_exponent = max(1, SMALL_SAMPLE_ESSAY_COUNT / len(texts)) ** 0.5
    min_length_factor = 0.7 if len(texts) >= MIN_ESSAYS_FOR_PERCENTILE else min(0.5, 0.7**margin_exponent)
    limits = {
        "too_short": min_length_factor * compute_quantile("too_short", 0.99),
        "too_long": 1.5**margin_exponent * compute_quantile("too_long", 0.99),
        "repetitive": compute_quantile("repetitive", 0.85) + 0.25,
        "not_english": 0.5**margin_exponent * compute_quantile("not_english", 0.85),
    }
    return {flag: round(limit, 4) for flag, limit in limits.items()}


def _fit_topic(essay_words: list[list[str]], fold_ids: IndexArray) -> dict[str, Any] | None:
    """Return the topic's keywords, length coefficient and distance threshold, or None if there are no keywords."""
    english_counts = SpellChecker().word_frequency
    keywords = _select_keywords(essay_words, english_counts)
    if not keywords:
        return None

    # Measure each essay against keywords from the other folds, as a new essay had no part in selecting them.
    distances = np.empty(len(essay_words))
    for fold in np.unique(fold_ids):
        other_essay_words = [essay_words[index] for index in np.flatnonzero(fold_ids != fold)]
        fold_topic = {
            "words": _select_keywords(other_essay_words, english_counts),
            "saturation": KEYWORD_SATURATION,
            "slope": 0,
        }
        for index in np.flatnonzero(fold_ids == fold):
            distances[index] = compute_topic_distance(essay_words[index], fold_topic)

    # Longer essays cover more keywords, so regress the log word count out of the distances.
    log_word_counts = np.log([max(len(words), 1) for words in essay_words])
    covariance = np.cov(log_word_counts, distances)[0, 1]
    slope = round(max(0.0, -covariance / (log_word_counts.var() + 0.01)), 4)
    distances += slope * log_word_counts

    empirical_limit = np.quantile(distances, 1 - OFF_TOPIC_FALSE_POSITIVE_RATE, method="higher")
    limit = max(empirical_limit, distances.mean() + 2 * distances.std())
    limit += min(MAX_TOPIC_MARGIN, TOPIC_MARGIN_SCALE / len(essay_words))
    return {"words": keywords, "saturation": KEYWORD_SATURATION, "slope": float(slope), "limit": round(float(limit), 4)}


def _select_keywords(essay_words: list[list[str]], english_counts: Any) -> dict[str, float]:
    """Return common words that are in many essays and more frequent than in English, with weights that sum to 1."""
    term_counts = Counter(word for words in essay_words for word in words)
    essay_counts = Counter(word for words in essay_words for word in set(words))
    min_essay_count = max(MIN_KEYWORD_ESSAY_COUNT, MIN_KEYWORD_ESSAY_FRACTION * len(essay_words))
    corpus_size_ratio = english_counts.total_words / max(term_counts.total(), 1)
    weights = {}
    for word, essay_count in essay_counts.items():
        # Common words include "dont" and "alot", which `english_counts` lacks. They mark a writer and not a topic.
        if essay_count < min_essay_count or word not in get_common_words() or word not in english_counts:
            continue
        frequency_ratio = corpus_size_ratio * term_counts[word] / (english_counts[word] + ENGLISH_COUNT_SMOOTHING)
        if frequency_ratio > 1:
            weights[word] = essay_count * np.log(frequency_ratio) ** 2
    keywords = sorted(weights, key=lambda word: (-weights[word], word))[:MAX_KEYWORDS]
    total_weight = sum(weights[word] for word in keywords)
    return {word: round(float(weights[word] / total_weight), 5) for word in sorted(keywords)}


def fit_prose_gate(
    head: TraitScoringHead, essay_states: FloatArray, weak_prose_states: FloatArray, non_prose_states: FloatArray
) -> None:
    """Fit the head's prose gate in place. Each array has one text's mean hidden state per row, (texts, hidden).

    Args:
        head: A head that has a prose gate.
        essay_states: Training essays, which the gate should accept. With too few, the gate is unchanged.
        weak_prose_states: Imitations of very weak writing, which it should accept too.
        non_prose_states: Gibberish and shuffled words, which it should reject. With none, the gate is unchanged.
    """
    if not len(non_prose_states) or len(essay_states) < MIN_PROBE_ESSAY_COUNT:
        return
    # Students also submit gibberish. Exclude it and refit, so that the gate does not learn to accept it.
    _, _, outlier_scores = _fit_probe(essay_states, weak_prose_states, non_prose_states)
    is_prose = outlier_scores <= _compute_outlier_threshold(outlier_scores, MIN_EXCLUSION_THRESHOLD)
    weight, bias, outlier_scores = _fit_probe(essay_states[is_prose], weak_prose_states, non_prose_states)
    threshold = _compute_outlier_threshold(outlier_scores, MIN_GATE_THRESHOLD)
    head.set_prose_gate(torch.tensor(weight / GATE_TRANSITION_WIDTH), (bias - threshold) / GATE_TRANSITION_WIDTH)


def adapt_prose_gate(head: TraitScoringHead, weight: Tensor, bias: float, essay_states: FloatArray) -> None:
    """Give `head` another model's gate, with its threshold raised if that would reject most of a class's essays.

    Args:
        head: A head that has a prose gate.
        weight: The other gate's weight, of shape (hidden,).
        bias: Its bias. The gate starts to lower scores where `weight @ mean_state + bias` is positive.
        essay_states: The mean hidden states of the class's essays, of shape (essays, hidden).
    """
    median_margin = np.median(essay_states @ weight.double().numpy() + bias) + MIN_MEDIAN_GATE_MARGIN
    head.set_prose_gate(weight, bias - max(float(median_margin), 0.0))


def _fit_probe(
    essay_states: FloatArray, weak_prose_states: FloatArray, non_prose_states: FloatArray
) -> tuple[FloatArray, float, FloatArray]:
    """Fit a ridge classifier of non-prose. Return its weight, its bias, and each essay's outlier score.

    An essay's target is 0, so its absolute leave-one-out error is the magnitude of the probe's held-out output.
    """
    essay_count, weak_prose_count, non_prose_count = map(len, (essay_states, weak_prose_states, non_prose_states))
    class_sizes = [essay_count, weak_prose_count, non_prose_count]
    states = np.vstack([essay_states, weak_prose_states, non_prose_states])
    targets = np.repeat([0, 0, 1], class_sizes)
    # Upweight each synthetic class to at least half of the essays' total weight.
    synthetic_weights = [max(1, essay_count / max(count, 1) / 2) for count in (weak_prose_count, non_prose_count)]
    sample_weights = np.repeat([1, *synthetic_weights], class_sizes)
    feature_scales = compute_feature_scales(states)
    ridge = RidgeCV(PROBE_ALPHAS, store_cv_results=True).fit(states * feature_scales, targets, sample_weights)
    best_alpha_index = ridge.cv_results_.mean(0).argmin()
    squared_errors = ridge.cv_results_[:essay_count, best_alpha_index]
    return ridge.coef_ * feature_scales, ridge.intercept_, np.sqrt(squared_errors)


def _compute_outlier_threshold(outlier_scores: FloatArray, min_threshold: float) -> float:
    """Return a threshold far above most essays. If the probe cannot separate the classes, it accepts non-prose too."""
    median, upper_quantile = np.quantile(outlier_scores, [0.5, 0.85])
    return max(min_threshold, median + 5 * (upper_quantile - median))
