"""Tests of a difference between two systems: a paired t-test, a paired bootstrap, and Holm's correction."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from .agreement import FloatArray, divide_or_nan
from .resampling import RESAMPLE_COUNT, ClusterBootstrap, round_statistic


def run_paired_t_test(differences: Sequence[FloatArray]) -> dict[str, float]:
    """Run the two-sided paired t-test over folds: t = mean(d) / sqrt(s^2(d) / k), with k - 1 degrees of freedom.

    Further partitions reuse the same essays, so they add no degrees of freedom. The mean and the squared standard error
    are each averaged over the partitions, and the smallest k sets the degrees of freedom.

    Args:
        differences: For each partition of the essays into k folds, the per-fold differences d, of shape (k,).

    Returns:
        "t", "df" and "p". All are NaN for a single fold. Otherwise t = 0 and p = 1 if mean(d) is 0, and t and p are NaN
        if d contains NaN or is a nonzero constant.
    """
    degrees_of_freedom = min(map(len, differences)) - 1
    if not degrees_of_freedom:
        return dict.fromkeys(("t", "df", "p"), np.nan)
    mean_difference = np.mean([values.mean() for values in differences])
    standard_error = np.sqrt(np.mean([values.var(ddof=1) / len(values) for values in differences]))
    t = _standardize_difference(mean_difference, standard_error)
    return {"t": t, "df": degrees_of_freedom, "p": float(2 * stats.t.sf(abs(t), degrees_of_freedom))}


def create_stratified_bootstrap(strata: ArrayLike) -> ClusterBootstrap:
    """Resample essays with replacement within each stratum, from a fixed seed.

    Args:
        strata: Each essay's stratum, such as its fold, of shape (essays,).

    Returns:
        A bootstrap with one cluster per essay, in which every resample preserves the size of each stratum.
    """
    strata, generator = np.asarray(strata), np.random.default_rng(0)
    weights = np.ones((len(strata), 1 + RESAMPLE_COUNT), dtype=np.uint8)
    for stratum in np.unique(strata):
        row_count = len(rows := np.flatnonzero(strata == stratum))
        for resample in range(1, 1 + RESAMPLE_COUNT):
            weights[rows, resample] = np.bincount(generator.integers(row_count, size=row_count), minlength=row_count)
    return ClusterBootstrap(weights, np.arange(len(strata)))


def run_paired_bootstrap_test(replicates: FloatArray, bootstrap: ClusterBootstrap) -> dict[str, float]:
    """Run the two-sided bootstrap test of a difference d: p = 2 (1 - Phi(|d| / SE)).

    SE is the standard deviation of d over the resamples, and Phi is the normal CDF. A p-value from counting resamples
    beyond zero could not fall below 2 / RESAMPLE_COUNT, so Holm's correction of a large table would leave nothing
    significant.

    Args:
        replicates: The difference, of shape (1 + RESAMPLE_COUNT,).
        bootstrap: The resamples that produced `replicates`.

    Returns:
        The bounds "low" and "high" of the 95% percentile interval, and "p". All are NaN if the interval is undefined.
        Otherwise p = 1 if d is 0, and p is NaN if only SE is 0.
    """
    estimate = bootstrap.compute_estimate(replicates)
    z = np.nan
    if not np.isnan(estimate["low"]):
        z = _standardize_difference(replicates[0], float(np.nanstd(replicates[1:], ddof=1)))
    return {"low": estimate["low"], "high": estimate["high"], "p": float(2 * stats.norm.sf(abs(z)))}


def apply_holm_correction(p_values: ArrayLike) -> FloatArray:
    """Apply Holm's (1979) step-down adjustment to m p-values.

    The i-th smallest becomes min(1, max over j <= i of (m - j + 1) p_(j)).

    Args:
        p_values: An array of shape (tests,). NaN stays NaN, and does not count toward m.

    Returns:
        The adjusted p-values, in the order of `p_values`.
    """
    adjusted = np.array(p_values, dtype=float)
    order = np.argsort(adjusted)[: np.count_nonzero(~np.isnan(adjusted))]  # NaN sorts last
    adjusted[order] = np.minimum(np.maximum.accumulate(adjusted[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def _standardize_difference(difference: float, standard_error: float) -> float:
    """Return `difference / standard_error`: 0 if `difference` is 0, and otherwise NaN if `standard_error` is 0."""
    return float(divide_or_nan(difference, standard_error)) if round_statistic(difference) else 0.0
