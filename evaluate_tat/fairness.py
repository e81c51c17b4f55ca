"""Agreement between scores (M) and labels (H) within each group of writers."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .acceptance import FAIL, INCONCLUSIVE, MIN_ESSAYS_FOR_VERDICT, PASS, RULES, combine_statuses
from .agreement import BivariateMoments, FloatArray, divide_or_nan
from .resampling import round_statistic
from .sample import TraitSample

MAX_LISTED_GROUPS = 500


@dataclass(frozen=True)
class Grouping:
    """A partition of essays into named groups.

    Attributes:
        names: The display name of each group.
        group_ids: Each essay's index into `names`, of shape (essays,).
    """

    names: list[str]
    group_ids: NDArray[np.intp]

    def select_rows(self, row_mask: NDArray[np.bool_]) -> Grouping:
        """Return the grouping of the essays where `row_mask`, of shape (essays,), is True."""
        return Grouping(self.names, self.group_ids[row_mask])


def compute_fairness_statistics(sample: TraitSample, grouping: Grouping) -> dict[str, Any]:
    """Compute each group's statistics, and apply the "group_smd" rule to each group.

    Args:
        sample: One trait's scores and labels.
        grouping: The group of each essay in `sample`.

    Returns:
        "groups" lists the `MAX_LISTED_GROUPS` largest groups by descending size. The others are only counted, in
        "unlisted", and are inconclusive, so the combined "status" cannot be a pass. "counts" has the number of groups
        per status, and "variance_explained" has the fraction of the error variance that the groups account for.
    """
    group_sizes = np.bincount(grouping.group_ids)
    ids_by_size = np.argsort(-group_sizes, kind="stable")[: np.count_nonzero(group_sizes)]
    listed_ids, unlisted_ids = ids_by_size[:MAX_LISTED_GROUPS], ids_by_size[MAX_LISTED_GROUPS:]
    tested_group_count = int((group_sizes[listed_ids] >= MIN_ESSAYS_FOR_VERDICT).sum())
    groups = [
        {
            "label": grouping.names[group_id],
            **_compute_group_statistics(sample, np.flatnonzero(grouping.group_ids == group_id), tested_group_count),
        }
        for group_id in listed_ids
    ]
    status_counts = Counter([group["status"] for group in groups] + [INCONCLUSIVE] * len(unlisted_ids))
    return {
        "status": combine_statuses(status_counts),
        "counts": {status: status_counts[status] for status in (PASS, FAIL, INCONCLUSIVE)},
        "variance_explained": _compute_variance_explained(sample, grouping.group_ids),
        "groups": groups,
        "unlisted": {"groups": len(unlisted_ids), "essays": int(group_sizes[unlisted_ids].sum())},
    }


def _compute_group_statistics(sample: TraitSample, rows: NDArray[np.intp], group_count: int) -> dict[str, Any]:
    """Compute the statistics and the status of the group that consists of `rows`."""
    bootstrap, scores, labels = sample.bootstrap.select_rows(rows), sample.scores[rows], sample.labels[rows]
    moments = bootstrap.compute_moments(scores, labels)
    estimates = bootstrap.compute_estimates(
        qwk=moments.qwk,
        **bootstrap.compute_agreement_rates(scores, labels, sample.step),
        r=moments.r,
        rmse=moments.rmse,
        **_compute_group_differences(sample, rows, moments),
    )
    return {
        "essays": len(rows),
        "score_mean": round_statistic(scores.mean()),
        "mark_mean": round_statistic(labels.mean()),
        **estimates,
        **RULES["group_smd"].check_estimate(estimates["smd"], bootstrap.cluster_count, group_count=group_count),
    }


def _compute_group_differences(
    sample: TraitSample, rows: NDArray[np.intp], group_moments: BivariateMoments
) -> dict[str, FloatArray]:
    """Compute the replicates of two mean differences for the group g that consists of `rows`.

    Both use the full sample's standard deviations, so that all groups are measured in one unit:

        smd = (mean(M_g) - mean(H_g)) / SD(H), NaN if H is constant
        dsm = (mean(M_g) - mean(M)) / SD(M) - (mean(H_g) - mean(H)) / SD(H), NaN if M or H is constant

    With several prompts, each is the group's mean of `sample.within_prompt_differences`.
    """
    if sample.bootstrap.prompt_ids is not None:
        differences = {}
        for name, values in sample.within_prompt_differences.items():
            defined_rows = rows[~np.isnan(values[rows])]
            _, (differences[name],) = sample.bootstrap.select_rows(defined_rows).compute_means(values[defined_rows])
        return differences
    moments = sample.moments
    score_z = divide_or_nan(group_moments.score_mean - moments.score_mean, moments.score_std)
    label_z = divide_or_nan(group_moments.label_mean - moments.label_mean, moments.label_std)
    return {"smd": divide_or_nan(group_moments.mean_difference, moments.label_std), "dsm": score_z - label_z}


def _compute_variance_explained(sample: TraitSample, group_ids: NDArray[np.intp]) -> dict[str, float]:
    """Compute RSMTool's three regression measures of fairness, as adjusted R² values for the error e.

        e = (M - H) / `sample.prompt_units`
        accuracy = R²(e^2 ~ group)
        difference = R²(e ~ group)
        conditional = R²(e ~ group + H) - R²(e ~ H), with H as a categorical variable

    Each can be slightly negative, and is NaN if its response is constant or each essay is its own group.
    """
    errors = (sample.scores - sample.labels) / sample.prompt_units
    label_indices = sample.get_level_indices(sample.labels)
    conditional = _compute_adjusted_r2(errors, group_ids, label_indices) - _compute_adjusted_r2(errors, label_indices)
    return {
        "accuracy": round_statistic(_compute_adjusted_r2(errors**2, group_ids)),
        "difference": round_statistic(_compute_adjusted_r2(errors, group_ids)),
        "conditional": round_statistic(conditional),
    }


def _compute_adjusted_r2(
    response: FloatArray, factor: NDArray[np.intp], second_factor: NDArray[np.intp] | None = None
) -> float:
    """Compute 1 - (RSS / (N - p)) / (TSS / (N - 1)) for a regression on one or two categorical factors.

    p is the rank of the design matrix. The result is NaN if `response` is constant or p = N. `factor` is absorbed by
    subtracting its level means, so it needs no dummy columns and may have any number of levels.
    """
    level_sizes, row_count = np.bincount(factor), len(response)

    def subtract_level_means(column: FloatArray) -> FloatArray:
        return column - (np.bincount(factor, column) / level_sizes.clip(1))[factor]

    residuals, parameter_count = subtract_level_means(response), np.count_nonzero(level_sizes)
    if second_factor is not None:
        design = np.array([subtract_level_means(1.0 * (second_factor == level)) for level in np.unique(second_factor)])
        coefficients, _, rank, _ = np.linalg.lstsq(design @ design.T, design @ residuals, rcond=1e-10)
        residuals, parameter_count = residuals - coefficients @ design, parameter_count + rank
    residual_variance = divide_or_nan(residuals @ residuals, row_count - parameter_count)
    total_variance = divide_or_nan(response.var() * row_count, row_count - 1)
    return float(1 - divide_or_nan(residual_variance, total_variance))
