"""MultiTraitBERT's data preparation: no short essays, the mean of two raters, and a stratified 70/15/15 split."""

from dataclasses import replace

import numpy as np

from data_tat.errors import InputError, Parameter
from data_tat.labels import LabeledEssays
from data_tat.splits import IndexArray, Split
from data_tat.tables.cells import has_min_words
from essay_tat.formatting import format_count
from evaluate_tat.agreement import FloatArray

MIN_ESSAY_WORDS = 35
SUBSET_FRACTIONS = np.array([0.70, 0.15, 0.15])  # train, dev, test
MIN_STRATUM_SIZE = 7  # the smallest size of which 15% is one essay


def select_long_essays(essays: LabeledEssays) -> IndexArray:
    """Return the indices of the essays that have at least `MIN_ESSAY_WORDS` words."""
    return np.flatnonzero([has_min_words(text, MIN_ESSAY_WORDS) for text in essays.texts])


def preprocess_essays(essays: LabeledEssays) -> LabeledEssays:
    """Remove short essays, and replace resolved labels with the mean of the two raters where both exist.

    A mean that falls between two steps of the scale replaces only the target, because no score could equal it.

    Args:
        essays: The labeled essays. They are not modified.

    Returns:
        The remaining essays, with a note on how many were removed.

    Raises:
        InputError: If every essay is too short.
    """
    long_essays = essays.select_rows(select_long_essays(essays))
    if not long_essays.ids:
        raise InputError(
            f"This recipe leaves out essays under {MIN_ESSAY_WORDS} words, and all are. Use another recipe."
        )
    notes = list(essays.notes)
    if short_count := len(essays.ids) - len(long_essays.ids):
        notes.append(f"Left out {format_count(short_count, 'essay')} under {MIN_ESSAY_WORDS} words.")

    rater_means = long_essays.raters.mean(0).round(9)  # (essays, traits); NaN unless both raters gave a label
    traits = essays.rubric.traits
    is_valid_score = np.array(
        [[trait.is_valid_score(mean) for trait, mean in zip(traits, means, strict=True)] for means in rater_means]
    )
    labels = np.where(is_valid_score, rater_means, long_essays.labels)
    targets = np.where(np.isnan(rater_means), long_essays.targets, rater_means)
    return replace(long_essays, labels=labels, targets=targets, notes=notes)


def make_stratified_split(essays: LabeledEssays, group_ids: IndexArray, seed: int) -> Split:
    """Split the essays 70/15/15, keeping each group in one subset and stratifying by overall label.

    Groups are assigned stratum by stratum, each to the subset that is furthest below its quota. Larger groups are
    assigned first, so that the smaller ones can balance the subsets.

    Args:
        essays: The labeled essays.
        group_ids: Each essay's group, of shape (essays,).
        seed: The seed of the order within each stratum.

    Returns:
        The split.

    Raises:
        InputError: If there are too few groups to fill all three subsets.
    """
    _, group_indices, group_sizes = np.unique(group_ids, return_inverse=True, return_counts=True)
    group_mean_labels = np.bincount(group_indices, weights=_compute_overall_labels(essays)) / group_sizes
    group_strata = _assign_strata(group_mean_labels)
    random_ranks = np.random.default_rng(seed).permutation(len(group_sizes))
    subset_sizes = np.zeros(len(SUBSET_FRACTIONS))
    group_subsets = np.zeros(len(group_sizes), dtype=np.intp)
    for group in np.lexsort((random_ranks, group_strata, -group_sizes)):  # the last key is the primary one
        quotas = SUBSET_FRACTIONS * (subset_sizes.sum() + group_sizes[group])
        subset = np.argmax(quotas - subset_sizes)
        group_subsets[group] = subset
        subset_sizes[subset] += group_sizes[group]
    if not subset_sizes.all():
        raise InputError(
            t"A 70/15/15 split needs at least 5 different essays or groups, and there are {len(group_sizes)}. "
            t"Essays that share a value in {Parameter('groups')} are kept together, so name a column such as the "
            t"student."
        )
    essay_subsets = group_subsets[group_indices]
    return Split(*(np.flatnonzero(essay_subsets == subset) for subset in range(len(SUBSET_FRACTIONS))))


def _compute_overall_labels(essays: LabeledEssays) -> FloatArray:
    """Return each essay's total if it has one, and otherwise its mean label, with every scale mapped to [0, 1]."""
    rubric = essays.rubric
    scaled_labels = (essays.labels - [trait.min for trait in rubric.traits]) / [trait.span for trait in rubric.traits]
    label_counts = (~np.isnan(scaled_labels)).sum(axis=1)
    mean_labels = np.nansum(scaled_labels, axis=1) / np.maximum(label_counts, 1)
    if rubric.total is None:
        return mean_labels
    totals = scaled_labels[:, rubric.names.index(rubric.total.trait)]
    return np.where(np.isnan(totals), mean_labels, totals)


def _assign_strata(values: FloatArray) -> IndexArray:
    """Return a stratum per distinct value, merging adjacent values until each stratum has `MIN_STRATUM_SIZE`."""
    _, value_indices, value_counts = np.unique(values.round(9), return_inverse=True, return_counts=True)
    value_strata = []
    stratum, stratum_size, remaining_count = 0, 0, len(values)
    for count in value_counts.tolist():
        if stratum_size >= MIN_STRATUM_SIZE and remaining_count >= MIN_STRATUM_SIZE:
            stratum += 1
            stratum_size = 0
        value_strata.append(stratum)
        stratum_size += count
        remaining_count -= count
    return np.array(value_strata)[value_indices]
