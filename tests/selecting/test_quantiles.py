import numpy as np
import pytest

from essay_tat.selecting import select_indices


def test_each_index_is_the_middle_of_a_quantile_bin():
    scores = np.random.default_rng(0).permutation(30) ** 3.0
    assert sorted(scores[select_indices(scores, 5)]) == [rank**3 for rank in (3, 9, 15, 21, 27)]


@pytest.mark.parametrize("essay_count", range(13))
def test_indices_are_distinct_for_every_count_even_with_ties(essay_count):
    for count in range(essay_count + 1):
        indices = select_indices(np.zeros(essay_count), count)
        assert len(indices) == len(set(indices)) == count


@pytest.mark.parametrize("count", [5, 10, 30, 100])
def test_every_prefix_spans_the_distribution(count):
    scores = np.linspace(0, 1, 1000)
    quantiles = scores[select_indices(scores, count)]
    for length in range(3, count + 1):
        assert np.diff([0, *sorted(quantiles[:length]), 1]).max() <= 2 / length
        assert abs(quantiles[:length].mean() - 0.5) <= 0.1


@pytest.mark.parametrize("count", [-1, 4])
def test_count_out_of_range_is_rejected(count):
    with pytest.raises(ValueError, match="count must be from 0"):
        select_indices(np.zeros(3), count)


@pytest.mark.parametrize("essay_count", [1, 2, 7, 12])
@pytest.mark.parametrize("state_std", [0, 1])
def test_states_choose_one_essay_from_each_bin(essay_count, state_std):
    states = np.random.default_rng(0).normal(0, state_std, (essay_count, 5))
    for count in range(essay_count + 1):
        indices = sorted(select_indices(np.arange(essay_count), count, states))
        assert len(indices) == count
        for bin_index, index in enumerate(indices):
            assert bin_index * essay_count // count <= index < (bin_index + 1) * essay_count // count


def test_states_choose_essays_of_different_kinds():
    kinds = np.arange(60) % 4  # each bin has every kind, and the bins' middle essays are all of one kind
    assert len(set(kinds[select_indices(np.arange(60), 5)])) == 1
    assert set(kinds[select_indices(np.arange(60), 5, np.eye(4)[kinds])]) == {0, 1, 2, 3}
