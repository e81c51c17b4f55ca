"""Statistics that need a second rater: inter-rater agreement, the model's degradation from it, and true scores."""

from typing import Any

import numpy as np

from .agreement import FloatArray, divide_or_nan, is_within_tolerance
from .prompts import build_strata, center_within_prompts
from .resampling import ClusterBootstrap, compute_variance
from .sample import TraitSample


def compute_rater_statistics(sample: TraitSample) -> dict[str, Any] | None:
    """Compare the model with a second rater, on the essays that two raters labeled.

    Args:
        sample: One trait's scores, labels and per-rater labels.

    Returns:
        None if no essay has two raters. Otherwise the true-score statistics, and estimates of QWK, r, exact and
        adjacent agreement under three keys. "between_raters" compares the raters, "model_with_one_rater" is the mean of
        the model's agreement with each, and "degradation" is the former minus the latter.
    """
    double_rated_rows = np.flatnonzero(~np.isnan(sample.rater_labels).any(0))
    if not len(double_rated_rows):
        return None
    bootstrap = sample.bootstrap.select_rows(double_rated_rows)
    first_labels, second_labels = sample.rater_labels[:, double_rated_rows]
    rater_step, scores = _round_to_rater_scale(sample)
    human_agreement = _compute_agreement_replicates(bootstrap, second_labels, first_labels, rater_step)
    # The model is compared with each rater separately, as the raters are. Their mean is less noisy, and would inflate
    # the model's agreement.
    first_agreement, second_agreement = (
        _compute_agreement_replicates(bootstrap, scores[double_rated_rows], labels, rater_step)
        for labels in (first_labels, second_labels)
    )
    model_agreement = {name: (first_agreement[name] + second_agreement[name]) / 2 for name in human_agreement}
    degradation = {name: human_agreement[name] - model_agreement[name] for name in human_agreement}
    rater_differences = (first_labels - second_labels) / sample.prompt_units[double_rated_rows]
    return {
        "double_marked": len(double_rated_rows),
        "distinct": bootstrap.cluster_count,
        "step": rater_step,
        "coarser": rater_step > sample.step,
        "between_raters": bootstrap.compute_estimates(**human_agreement),
        "model_with_one_rater": bootstrap.compute_estimates(**model_agreement),
        "degradation": bootstrap.compute_estimates(**degradation),
        **_compute_true_score_statistics(sample, bootstrap, rater_differences),
    }


def _compute_agreement_replicates(
    bootstrap: ClusterBootstrap, scores: FloatArray, labels: FloatArray, step: float
) -> dict[str, FloatArray]:
    moments = bootstrap.compute_moments(scores, labels)
    return {"qwk": moments.qwk, "r": moments.r, **bootstrap.compute_agreement_rates(scores, labels, step)}


def _round_to_rater_scale(sample: TraitSample) -> tuple[float, FloatArray]:
    """Return a single rater's step, and the model's scores rounded to that step.

    If a label is the sum or mean of two raters' labels, each rater uses only the even-indexed levels of the scale.
    """
    observed_rater_labels = sample.rater_labels[~np.isnan(sample.rater_labels)]
    raters_use_odd_levels = (sample.get_level_indices(observed_rater_labels) % 2).any()
    labels_use_odd_levels = (sample.get_level_indices(sample.labels) % 2).any()
    if len(sample.levels) % 2 == 0 or raters_use_odd_levels or not labels_use_odd_levels:
        return sample.step, sample.scores
    step, min_score, max_score = 2 * sample.step, sample.levels[0], sample.levels[-1]
    return step, min_score + step * np.floor((sample.raw_scores.clip(min_score, max_score) - min_score) / step + 0.5)


def _count_raters_per_label(sample: TraitSample) -> FloatArray:
    """Return 2 for each label that was resolved from two raters' labels, and 1 for the others."""
    missing_mask = np.isnan(sample.rater_labels)
    labels_copy_one_rater = (is_within_tolerance(sample.rater_labels, sample.labels, 0) | missing_mask).all(1).any()
    return np.where(missing_mask.any(0) | labels_copy_one_rater, 1.0, 2.0)


def _compute_true_score_statistics(
    sample: TraitSample, double_rated_bootstrap: ClusterBootstrap, rater_differences: FloatArray
) -> dict[str, Any]:
    """Estimate the variance components, PRMSE and the noise ceiling.

    Each essay is weighted by its number of raters, as in RSMTool. Essay i of N has the score M_i, and c_i raters whose
    mean label is h_i. Its final label combines k_i raters. C = sum(c_i), and h is the mean of all C ratings.

        error_variance = mean((H_1 - H_2)^2) / 2, over the essays with two raters
        true_variance = (sum(c_i (h_i - h)^2) - (N - 1) error_variance) / (C - sum(c_i^2) / C)
        prmse = 1 - (sum(c_i (h_i - M_i)^2) - N error_variance) / (C true_variance)
        ceiling = sqrt(true_variance / (true_variance + error_variance mean(1 / k_i)))

    `true_variance` is NaN for a single essay. `prmse` and `ceiling` are NaN unless `true_variance` is positive, and
    `prmse` can exceed 1 in a small sample. With several prompts, h is the mean of the essay's own prompt, and every
    difference is divided by `sample.prompt_units`.
    """
    _, (error_variance,) = double_rated_bootstrap.compute_means(rater_differences**2 / 2)
    rated_rows = np.flatnonzero(~np.isnan(sample.rater_labels).all(0))
    rated_bootstrap = sample.bootstrap.select_rows(rated_rows)
    rater_counts = (~np.isnan(sample.rater_labels)).sum(0)[rated_rows]
    mean_labels = np.nanmean(sample.rater_labels[:, rated_rows], axis=0)
    units, centered_labels = sample.prompt_units[rated_rows], mean_labels - mean_labels.mean()
    if (prompt_ids := rated_bootstrap.prompt_ids) is not None:
        # The formula allows for one estimated mean, and each prompt's mean takes a degree of freedom.
        degrees_of_freedom = sum(len(rows) - 1 for stratum in build_strata(prompt_ids) for rows in stratum)
        correction = np.sqrt(divide_or_nan(len(rated_rows) - 1, degrees_of_freedom))
        centered_labels = correction * center_within_prompts(mean_labels, prompt_ids) / units
    squared_errors = [
        rater_counts * ((mean_labels - scores[rated_rows]) / units) ** 2
        for scores in (sample.scores, sample.raw_scores)
    ]
    essay_count, (mean_count, mean_squared_count, first_moment, second_moment, *weighted_mses) = (
        rated_bootstrap.compute_means(
            rater_counts,
            rater_counts**2,
            rater_counts * centered_labels,
            rater_counts * centered_labels**2,
            *squared_errors,
        )
    )
    rating_count = essay_count * mean_count
    between_sum_of_squares = rating_count * compute_variance(first_moment / mean_count, second_moment / mean_count)
    true_variance = divide_or_nan(
        between_sum_of_squares - (essay_count - 1) * error_variance, rating_count - mean_squared_count / mean_count
    )
    positive_true_variance = np.where(true_variance > 0, true_variance, np.nan)
    prmse, prmse_unrounded = (
        1 - divide_or_nan((mse - error_variance) / mean_count, positive_true_variance) for mse in weighted_mses
    )

    raters_per_label = _count_raters_per_label(sample)
    # The mean of k raters' labels retains 1 / k of a single rater's error variance.
    _, (error_fraction,) = sample.bootstrap.compute_means(1 / raters_per_label)
    reliability = divide_or_nan(positive_true_variance, positive_true_variance + error_fraction * error_variance)
    return {
        "rated": len(rated_rows),
        "raters_per_mark": float(raters_per_label.mean()),
        **double_rated_bootstrap.compute_estimates(
            error_variance=error_variance,
            true_variance=true_variance,
            prmse=prmse,
            prmse_unrounded=prmse_unrounded,
            ceiling=np.sqrt(reliability),
        ),
    }
