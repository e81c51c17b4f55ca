"""Calibration from held-out predictions: the variance of the scores, and the width of their prediction intervals."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import binom, norm

from configuration_tat import Trait
from data_tat.splits import IndexArray
from essay_tat.training.label_prior import LabelPrior, shrink_std
from evaluate_tat.agreement import FloatArray, compute_correlation

MIN_VALIDATION_ESSAYS = 20
# A typical model's accuracy counts as a number of observations that falls linearly to 0 at `PRIOR_DECAY_COUNT` labels.
TYPICAL_CORRELATION = 0.7
CORRELATION_PSEUDO_COUNT = 12
MARGIN_PSEUDO_COUNT = 6
PRIOR_DECAY_COUNT = 100
MAX_CALIBRATION_SCALE = 2.5
SCALE_MATCHING_ITERATIONS = 8
FULL_SCALE_CORRELATION = 0.4  # the lower confidence bound on Pearson's r from which a scale is not shrunk
BETWEEN_TRAIT_STD = 0.15  # the typical standard deviation of Fisher's z among the traits of one rubric
ONE_SIDED_95_Z_SCORE = 1.645
INTERVAL_COVERAGE = 0.9
COVERAGE_CONFIDENCE = 0.9  # the probability that one model's intervals reach INTERVAL_COVERAGE, given enough labels
MAX_COVERAGE_LEVEL = 0.94  # with few labels, that confidence would need the largest error, which is too wide


def select_validation_indices(dev: IndexArray, is_required: bool) -> IndexArray | None:
    """Decide whether a fit calibrates on its split's dev essays or out of fold. No other code makes this decision.

    Args:
        dev: The indices of the split's dev essays, which may be empty.
        is_required: Whether the trainer needs a validation set, however small.

    Returns:
        `dev`, or None to calibrate out of fold within the training set.
    """
    return dev if is_required or len(dev) >= MIN_VALIDATION_ESSAYS else None


def _decay_pseudo_count(pseudo_count: float, label_count: int) -> float:
    return pseudo_count * max(0.0, 1 - label_count / PRIOR_DECAY_COUNT)


def compute_calibration_scales(
    traits: Sequence[Trait],
    base_scores: Sequence[float],
    predictions: FloatArray,
    targets: FloatArray,
    label_prior: LabelPrior,
) -> FloatArray:
    """Compute per-trait scales that match the standard deviation of `predictions` to that of the class's labels.

    Regression shrinks predictions toward the mean, while QWK is highest when the two variances are equal. Scaling up
    noise would assign extreme scores at random, so each scale shrinks linearly to 0 as the 95% lower bound on
    Pearson's r falls from `FULL_SCALE_CORRELATION` to 0.

    Args:
        traits: The rubric's traits.
        base_scores: Each trait's score for the average essay. The scale multiplies the deviation from it.
        predictions: Held-out scores, of shape (essays, traits). Those of unlabeled essays count for the variance.
        targets: Shape (essays, traits), with NaN for a missing target.
        label_prior: The prior on the labels' standard deviation.

    Returns:
        Scales from 0 to `MAX_CALIBRATION_SCALE`, of shape (traits,).
    """
    target_stds = label_prior.estimate_predictive_stds(traits, targets)
    scales = [
        _compute_matching_scale(trait, base_score, trait_predictions, std)
        for trait, base_score, trait_predictions, std in zip(
            traits, base_scores, predictions.T, target_stds, strict=True
        )
    ]
    fisher_z, z_variance = np.array(list(map(_estimate_fisher_z, predictions.T, targets.T, strict=True))).T

    # With few essays each correlation is noisy, so shrink it toward the traits' mean, by at most one standard error.
    standard_error = np.sqrt(z_variance)
    shift_toward_mean = (fisher_z.mean() - fisher_z) * z_variance / (z_variance + BETWEEN_TRAIT_STD**2)
    fisher_z += np.clip(shift_toward_mean, -standard_error, standard_error)
    correlation_lower_bound = np.tanh(fisher_z - ONE_SIDED_95_Z_SCORE * standard_error)
    return scales * (correlation_lower_bound / FULL_SCALE_CORRELATION).clip(0, 1)


def _estimate_fisher_z(predictions: FloatArray, targets: FloatArray) -> tuple[float, float]:
    """Return the posterior mean of arctanh(Pearson's r), and its sampling variance. A constant side has r = 0."""
    has_target = ~np.isnan(targets)
    label_count = int(has_target.sum())
    sample_weight = max(label_count - 3, 0)  # the sampling variance of Fisher's z is 1 / (n - 3)
    sample_z = 0.0
    if sample_weight:
        correlation = np.nan_to_num(compute_correlation(predictions[has_target], targets[has_target]))
        sample_z = float(np.arctanh(correlation.clip(-0.999, 0.999)))
    prior_weight = _decay_pseudo_count(CORRELATION_PSEUDO_COUNT, label_count)
    total_weight = sample_weight + prior_weight
    mean = (sample_weight * sample_z + prior_weight * np.arctanh(TYPICAL_CORRELATION)) / total_weight
    return mean, sample_weight / total_weight**2


def _compute_matching_scale(trait: Trait, base_score: float, predictions: FloatArray, target_std: float) -> float:
    """Find, by fixed-point iteration, the scale at which the clipped predictions have the standard deviation given."""
    scale = 1.0
    for _ in range(SCALE_MATCHING_ITERATIONS):
        scaled_predictions = np.clip(base_score + scale * (predictions - base_score), trait.min, trait.max)
        prediction_std = shrink_std(scaled_predictions, scale * TYPICAL_CORRELATION * target_std)
        scale = min(scale * target_std / prediction_std, MAX_CALIBRATION_SCALE)
    return scale


def compute_conformal_margins(
    traits: Sequence[Trait], predictions: FloatArray, labels: FloatArray, label_prior: LabelPrior
) -> dict[str, float]:
    """Compute the half-width of each trait's prediction interval.

    It is a split-conformal quantile of the absolute errors. With few labels that quantile is unstable, so it is
    averaged with the margin of a typical model on labels of the same variance.

    Args:
        traits: The rubric's traits.
        predictions: Held-out unrounded scores, of shape (essays, traits).
        labels: Shape (essays, traits), with NaN for a missing label.
        label_prior: The prior on the labels' standard deviation.

    Returns:
        Each trait's margin in rubric points, by name.
    """
    # Calibrated scores have the labels' variance, so the errors' variance is 2 (1 - r) times that.
    error_stds = np.sqrt(2 * (1 - TYPICAL_CORRELATION)) * label_prior.estimate_stds(traits, labels)
    typical_margins = norm.ppf((1 + MAX_COVERAGE_LEVEL) / 2) * error_stds
    margins = {}
    for index, trait in enumerate(traits):
        errors = np.abs(predictions[:, index].clip(trait.min, trait.max) - labels[:, index])
        errors = np.sort(errors[~np.isnan(errors)])
        count, margin = len(errors), typical_margins[index]
        if count:
            # The number of errors below the true INTERVAL_COVERAGE quantile is binomial. Ranks count from 0.
            rank = min(binom.ppf(COVERAGE_CONFIDENCE, count, INTERVAL_COVERAGE), MAX_COVERAGE_LEVEL * (count + 1) - 1)
            sample_weight = count / (count + _decay_pseudo_count(MARGIN_PSEUDO_COUNT, count))
            margin += sample_weight * (np.interp(rank, np.arange(count), errors) - margin)
        margins[trait.name] = round(float(margin), 4)
    return margins
