"""The estimates of a class's mean and standard deviation from few labels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from configuration_tat import Trait
from essay_tat.training.label_prior import LabelPrior

TRAIT = Trait("a", 1, 5)
PRIOR = LabelPrior(mean=0.6, std_intercept=0.1, std_slope=0.5)
PRIOR_MEAN, PRIOR_STD = 3.4, 0.9  # on the scale of TRAIT
LABEL_LISTS = st.lists(st.integers(1, 5), min_size=1, max_size=40)


def estimate_moments(labels, trait=TRAIT):
    targets = np.array(labels, dtype=float).reshape(-1, 1)
    stds = PRIOR.estimate_stds([trait], targets)
    return PRIOR.estimate_means([trait], targets, stds).item(), stds.item()


@pytest.mark.parametrize("labels", [[], [np.nan] * 3])
def test_estimates_without_labels_are_the_prior(labels):
    assert estimate_moments(labels) == pytest.approx((PRIOR_MEAN, PRIOR_STD))


@given(LABEL_LISTS)
def test_estimates_are_between_the_prior_and_the_sample(labels):
    mean, std = estimate_moments(labels)
    sample_std = np.std(labels, ddof=1) if len(labels) > 1 else PRIOR_STD
    assert min(np.mean(labels), PRIOR_MEAN) - 1e-9 <= mean <= max(np.mean(labels), PRIOR_MEAN) + 1e-9
    assert min(sample_std, 0.4 * PRIOR_STD) - 1e-9 <= std <= max(sample_std, PRIOR_STD) + 1e-9


@pytest.mark.parametrize("labels", [[4, 5, 5], [4, 5] * 5])
def test_lenient_labels_keep_their_level_and_their_small_spread(labels):
    mean, std = estimate_moments(labels)
    assert mean == pytest.approx(np.mean(labels), abs=0.1)
    assert std < 0.6


@given(LABEL_LISTS)
def test_order_and_missing_labels_have_no_effect(labels):
    assert estimate_moments([np.nan, *reversed(labels), np.nan]) == pytest.approx(estimate_moments(labels))


@given(LABEL_LISTS)
def test_estimates_follow_an_affine_change_of_the_scale(labels):
    mean, std = estimate_moments(labels)
    scaled_moments = estimate_moments([10 * label - 30 for label in labels], Trait("a", -20, 20, 10))
    assert scaled_moments == pytest.approx((10 * mean - 30, 10 * std), abs=1e-9)


def test_many_labels_outweigh_the_prior():
    assert estimate_moments([1, 2] * 2000) == pytest.approx((1.5, 0.5), abs=0.005)
