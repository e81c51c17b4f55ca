"""The prior on each trait's mean and standard deviation, and the posterior estimates from a few labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from configuration_tat import Trait
from evaluate_tat.agreement import FloatArray

STD_PSEUDO_COUNT = 8  # a prior standard deviation counts as this many observations
MEAN_PRIOR_STD = 0.1  # between assignments, as a fraction of the scale's span
MIN_VARIANCE_RATIO = 0.16  # for labels that are all at one end of the scale
MAX_STD = 0.5  # as a fraction of the span: half of the labels are at each end
RESIDUAL_STD_RATIO = 0.7  # a typical model's residual standard deviation, relative to the labels'


def shrink_std(values: FloatArray, prior_std: float) -> float:
    """Return the standard deviation of `values`, pooled with `STD_PSEUDO_COUNT` observations at `prior_std`."""
    sum_of_squares = len(values) * values.var() if len(values) else 0.0
    degrees_of_freedom = max(len(values) - 1, 0) + STD_PSEUDO_COUNT
    return math.sqrt((sum_of_squares + STD_PSEUDO_COUNT * prior_std**2) / degrees_of_freedom)


@dataclass(frozen=True)
class LabelPrior:
    """What labels look like before any is seen, in fractions of a scale's span. The defaults are fitted on no data.

    Attributes:
        mean: The mean label above the scale's minimum.
        std_intercept: The standard deviation is `std_intercept + std_slope / trait.step_count`.
        std_slope: It is positive, because raters use more of a scale that has few steps.
    """

    mean: float = 0.5
    std_intercept: float = 0.2
    std_slope: float = 0.0

    def estimate_stds(self, traits: Sequence[Trait], targets: FloatArray) -> FloatArray:
        """Estimate each trait's standard deviation in the class.

        Args:
            traits: The rubric's traits.
            targets: Shape (essays, traits), with NaN for a missing target. It may have no rows.

        Returns:
            Positive values in rubric points, of shape (traits,).
        """
        stds = []
        for trait, values, mean in zip(traits, targets.T, self._compute_mean_fractions(traits, targets), strict=True):
            prior_std = min(self.std_intercept + self.std_slope / trait.step_count, MAX_STD)
            # Labels that lie near one end of the scale vary less, as a binomial variable does.
            prior_std *= math.sqrt(np.clip(mean * (1 - mean) / (self.mean * (1 - self.mean)), MIN_VARIANCE_RATIO, 1))
            stds.append(shrink_std(values[~np.isnan(values)], trait.span * prior_std))
        return np.array(stds)

    def estimate_predictive_stds(self, traits: Sequence[Trait], targets: FloatArray) -> FloatArray:
        """Return `estimate_stds` around the estimated mean, so with the uncertainty of `estimate_means` added."""
        stds = self.estimate_stds(traits, targets)
        counts = (~np.isnan(targets)).sum(0) + self._compute_mean_pseudo_counts(traits, targets, stds)
        return stds * np.sqrt(1 + RESIDUAL_STD_RATIO**2 / counts)

    def estimate_means(self, traits: Sequence[Trait], adjusted_targets: FloatArray, stds: FloatArray) -> FloatArray:
        """Estimate each trait's mean in the class.

        Args:
            traits: The rubric's traits.
            adjusted_targets: Each target minus its essay's predicted deviation from the class mean, of shape
                (essays, traits), with NaN for a missing target.
            stds: The result of `estimate_stds`.

        Returns:
            The posterior means in rubric points, of shape (traits,).
        """
        minimums, spans = np.array([(trait.min, trait.span) for trait in traits]).T
        pseudo_counts = self._compute_mean_pseudo_counts(traits, adjusted_targets, stds)
        totals = np.nansum(adjusted_targets, axis=0) + pseudo_counts * (minimums + self.mean * spans)
        return totals / ((~np.isnan(adjusted_targets)).sum(0) + pseudo_counts)

    def _compute_mean_fractions(self, traits: Sequence[Trait], targets: FloatArray) -> FloatArray:
        """Return each trait's mean target as a fraction of its scale, or the prior's if it has no target."""
        columns = (
            (values[~np.isnan(values)] - trait.min) / trait.span
            for trait, values in zip(traits, targets.T, strict=True)
        )
        return np.array([fractions.mean() if len(fractions) else self.mean for fractions in columns])

    def _compute_mean_pseudo_counts(self, traits: Sequence[Trait], targets: FloatArray, stds: FloatArray) -> FloatArray:
        """Return the number of labels that each trait's prior mean is worth.

        Teachers often use only the top of a scale, unlike the corpora's raters. So the prior has heavy tails: its
        standard deviation is at least its distance from the labels' mean.
        """
        prior_stds = np.maximum(MEAN_PRIOR_STD, np.abs(self._compute_mean_fractions(traits, targets) - self.mean))
        return (RESIDUAL_STD_RATIO * stds / (prior_stds * [trait.span for trait in traits])) ** 2
