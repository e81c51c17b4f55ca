"""Calibration scales, and the choice between a validation set and out-of-fold predictions."""

import numpy as np
import pytest

from configuration_tat import Trait
from essay_tat.training.calibration import (
    MAX_CALIBRATION_SCALE,
    MIN_VALIDATION_ESSAYS,
    compute_calibration_scales,
    select_validation_indices,
)
from essay_tat.training.label_prior import LabelPrior

TRAITS = [Trait(name, -50, 50) for name in "abcd"]
LABEL_PRIOR = LabelPrior(mean=0.5, std_intercept=0.01, std_slope=0)  # the standard normal distribution on that scale


def simulate_scales(essay_count, correlations, std_ratio=0.5):
    """Calibrate predictions that have the given correlations with the targets, and `std_ratio` times their std."""
    correlations = np.array(correlations)
    targets, noise = np.random.default_rng(0).normal(size=(2, essay_count, 4))
    predictions = std_ratio * (correlations * targets + np.sqrt(1 - correlations**2) * noise)
    return compute_calibration_scales(TRAITS, [0] * 4, predictions, targets, LABEL_PRIOR)


def test_scale_matches_target_std_up_to_the_maximum():
    assert simulate_scales(2000, [0.8] * 4) == pytest.approx([2] * 4, rel=0.05)
    assert simulate_scales(2000, [0.8] * 4, std_ratio=0.01).tolist() == [MAX_CALIBRATION_SCALE] * 4


@pytest.mark.parametrize("essay_count", [30, 100])
def test_scale_is_zero_for_zero_or_negative_correlation(essay_count):
    assert simulate_scales(essay_count, [0, 0, -0.5, -0.9]).tolist() == [0] * 4


def test_three_labels_cannot_refute_a_model_so_its_scores_keep_their_variance():
    assert simulate_scales(3, [0, 0, -0.5, -0.9]).min() > 0.5


def test_uncorrelated_trait_keeps_a_low_scale_among_correlated_traits():
    *correlated_scales, uncorrelated_scale = simulate_scales(200, [0.8, 0.8, 0.8, 0])
    assert min(correlated_scales) > 1.7
    assert uncorrelated_scale < 0.4


def test_small_dev_set_is_used_only_if_the_trainer_requires_it():
    large_dev, small_dev = np.arange(MIN_VALIDATION_ESSAYS), np.arange(MIN_VALIDATION_ESSAYS - 1)
    assert select_validation_indices(large_dev, is_required=False) is large_dev
    assert select_validation_indices(small_dev, is_required=False) is None
    assert select_validation_indices(small_dev, is_required=True) is small_dev
