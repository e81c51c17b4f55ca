"""MultiTraitBERT's length filter, labels and stratified split."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from configuration_tat import Rubric, Total, Trait
from data_tat.errors import InputError
from data_tat.labels import LabeledEssays
from datasets_asap.corpus import PROMPTS, AsapEssay, to_labeled_essays
from essay_tat.training.preprocessing import make_stratified_split, preprocess_essays, select_long_essays

NAN = np.nan
SINGLE_TRAIT_RUBRIC = Rubric((Trait("Ideas", 1, 5),))


def create_essays(labels, rubric=SINGLE_TRAIT_RUBRIC, raters=None, word_counts=None):
    labels = np.array(labels, dtype=float).reshape(-1, len(rubric.traits))
    raters = np.full((2, *labels.shape), NAN) if raters is None else np.reshape(raters, (2, *labels.shape))
    texts = ["word \n " * count for count in word_counts or [40] * len(labels)]
    return LabeledEssays(rubric, [str(index) for index in range(len(labels))], texts, labels, labels.copy(), raters)


def make_subsets(essays, group_ids=None, seed=0):
    split = make_stratified_split(essays, np.arange(len(essays.ids)) if group_ids is None else group_ids, seed)
    return split.train, split.dev, split.test


def test_essays_under_35_words_are_removed_with_a_note():
    essays = create_essays([1, 2, 3], word_counts=[35, 34, 200])
    assert select_long_essays(essays).tolist() == [0, 2]
    preprocessed = preprocess_essays(essays)
    assert preprocessed.ids == ["0", "2"]
    assert (preprocessed.notes, essays.notes) == (["Left out 1 essay under 35 words."], [])
    assert preprocess_essays(preprocessed).notes == preprocessed.notes
    with pytest.raises(InputError, match="under 35 words"):
        preprocess_essays(create_essays([1, 2], word_counts=[3, 34]))


def test_rater_mean_replaces_the_target_and_replaces_the_label_only_if_on_the_scale():
    essays = create_essays([5, 5, 5, NAN], raters=[[2, 2, 2, NAN], [4, 3, NAN, NAN]])
    preprocessed = preprocess_essays(essays)
    np.testing.assert_array_equal(preprocessed.targets[:, 0], [3, 2.5, 5, NAN])
    np.testing.assert_array_equal(preprocessed.labels[:, 0], [3, 5, 5, NAN])
    np.testing.assert_array_equal(essays.labels[:, 0], [5, 5, 5, NAN])
    assert preprocessed.rubric == essays.rubric


def test_third_asap_rater_is_ignored():
    first_rater, second_rater, third_rater = ([5 * label, *[label] * 6] for label in (3, 4, 6))
    resolved_labels = [2 * label for label in third_rater]
    essay = AsapEssay("1", "word " * 40, resolved_labels, [first_rater, second_rater, third_rater])
    preprocessed = preprocess_essays(to_labeled_essays([essay], PROMPTS[8]))
    assert preprocessed.labels.tolist() == preprocessed.targets.tolist() == [[35, *[7] * 6]]


@pytest.mark.parametrize("has_total", [True, False])
def test_each_subset_gets_its_fraction_of_every_stratum(has_total):
    totals = np.random.default_rng(0).permutation(np.repeat([2, 4, 6, 8], [20, 100, 60, 20]))
    traits = Trait("Total", 2, 10), Trait("A", 1, 5), Trait("B", 1, 5)
    rubric = Rubric(traits, Total("Total", {"A": 1, "B": 1}) if has_total else None)
    essays = create_essays(np.c_[totals, totals / 2, totals / 2], rubric)
    if has_total:
        essays.labels[::2, 1:] = [5, NAN]  # stratification must ignore the parts
    counts = [np.unique(totals[indices], return_counts=True)[1].tolist() for indices in make_subsets(essays)]
    assert counts == [[14, 70, 42, 14], [3, 15, 9, 3], [3, 15, 9, 3]]


def test_seed_determines_the_split_when_every_label_is_unique():
    essays = create_essays(range(50), Rubric((Trait("Ideas", 0, 100),)))
    test, same_seed_test, other_seed_test = (make_subsets(essays, seed=seed)[2].tolist() for seed in (0, 0, 1))
    assert test == same_seed_test != other_seed_test
    assert len(test) in (7, 8) and min(test) < 10 and max(test) >= 40


@given(st.lists(st.tuples(st.integers(1, 30), st.sampled_from([1, 2, 3, 5, NAN])), min_size=5, max_size=30))
def test_subsets_are_nonempty_and_each_group_is_in_exactly_one(groups):
    group_sizes, group_labels = zip(*groups, strict=True)
    group_ids = np.repeat(3 * np.arange(len(group_sizes)), group_sizes)
    subsets = make_subsets(create_essays(np.repeat(group_labels, group_sizes)), group_ids)
    assert all(map(len, subsets))
    assert sorted(np.concatenate(subsets)) == list(range(sum(group_sizes)))
    assert sum(len(set(group_ids[indices])) for indices in subsets) == len(group_sizes)


def test_too_few_groups_raises():
    with pytest.raises(InputError, match="there are 2"):
        make_subsets(create_essays([1, 2, 3, 4]), np.array([0, 0, 1, 1]))
