"""A cluster bootstrap that computes every statistic from weighted sums, in time linear in the number of essays.

A statistic's "replicates" are an array of shape (1 + RESAMPLE_COUNT,): its value on the original sample, then on each
resample. All statistics share the same resamples, so a difference between two of them is paired.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .agreement import BivariateMoments, FloatArray, divide_or_nan, is_within_tolerance
from .prompts import PromptIds, WithinPromptMoments, build_strata

RESAMPLE_COUNT = 1000
MIN_CLUSTERS_FOR_INTERVAL = 10  # with fewer clusters, a percentile interval is far too narrow
TAIL_COUNT = RESAMPLE_COUNT // 40  # 2.5% of the resamples
BLOCK_SIZE = 512  # essays per matrix product, so that their weights fit in the CPU cache

type Estimate = dict[str, float]  # the "value", and the "low" and "high" bounds of its 95% confidence interval


@dataclass(frozen=True)
class ClusterBootstrap:
    """Seeded resamples of a set of essays. The essays of one cluster, such as duplicates, are drawn as a unit.

    Attributes:
        weights: How many times each resample draws each cluster, of shape (clusters, 1 + RESAMPLE_COUNT). Column 0 is
            the original sample, and is all ones.
        cluster_ids: Each essay's row in `weights`, of shape (essays,).
        prompt_ids: Each essay's prompt, which makes the moments' statistics within-prompt. None if there is only one.
    """

    weights: NDArray[np.uint8]
    cluster_ids: NDArray[np.intp]
    prompt_ids: PromptIds | None = None

    @classmethod
    def from_clusters(cls, clusters: ArrayLike, prompt_ids: PromptIds | None = None) -> ClusterBootstrap:
        """Resample clusters with replacement, from a fixed seed.

        Args:
            clusters: Each essay's cluster key, of shape (essays,) and any sortable type.
            prompt_ids: Each essay's prompt, or None if the essays share one.

        Returns:
            A bootstrap whose resamples each draw as many clusters as there are unique keys.
        """
        unique_keys, cluster_ids = np.unique(clusters, return_inverse=True)
        generator, cluster_count = np.random.default_rng(0), len(unique_keys)
        weights = np.ones((1 + RESAMPLE_COUNT, cluster_count), dtype=np.uint8)
        for row in weights[1:]:
            row[:] = np.bincount(generator.integers(cluster_count, size=cluster_count), minlength=cluster_count)
        return cls(np.ascontiguousarray(weights.T), cluster_ids, prompt_ids)

    def select_rows(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> ClusterBootstrap:
        """Return the same resamples, restricted to the essays that the indices or mask `rows` select."""
        prompt_ids = None if self.prompt_ids is None else self.prompt_ids[rows]
        return ClusterBootstrap(self.weights, self.cluster_ids[rows], prompt_ids)

    @cached_property
    def cluster_count(self) -> int:
        """The number of clusters that contain an essay, which is the number of independent observations."""
        return len(np.unique(self.cluster_ids))

    def compute_means(self, *columns: ArrayLike) -> tuple[FloatArray, FloatArray]:
        """Compute each column's mean, sum(w_i x_i) / sum(w_i), under the weights w of each resample.

        Args:
            *columns: Per-essay values x, each of shape (essays,).

        Returns:
            The essay counts sum(w_i), of shape (1 + RESAMPLE_COUNT,), and the means, of shape
            (columns, 1 + RESAMPLE_COUNT). A mean is NaN in a resample that draws none of these essays.
        """
        values = np.array([np.ones(len(self.cluster_ids)), *columns], dtype=float)
        sums = np.zeros((len(values), self.weights.shape[1]))
        for start in range(0, len(self.cluster_ids), BLOCK_SIZE):
            block = slice(start, start + BLOCK_SIZE)
            sums += values[:, block] @ self.weights[self.cluster_ids[block]].astype(float)
        return sums[0], divide_or_nan(sums[1:], sums[0])

    def compute_moments(self, scores: FloatArray, labels: FloatArray) -> BivariateMoments:
        """Compute the moments of scores and labels on each resample.

        Args:
            scores: An array of shape (essays,).
            labels: An array of shape (essays,), without NaN.

        Returns:
            Moments whose attributes and statistics are replicates, of shape (1 + RESAMPLE_COUNT,). They are
            `WithinPromptMoments` if there are `prompt_ids`.
        """
        moments = self._compute_pooled_moments(scores, labels)
        if self.prompt_ids is None:
            return moments
        strata = [
            [self.select_rows(rows)._compute_pooled_moments(scores[rows], labels[rows]) for rows in stratum]
            for stratum in build_strata(self.prompt_ids)
        ]
        return WithinPromptMoments(**vars(moments), strata=strata)

    def _compute_pooled_moments(self, scores: FloatArray, labels: FloatArray) -> BivariateMoments:
        # Centering avoids catastrophic cancellation in E[x^2] - E[x]^2.
        x, y = scores - scores.mean(), labels - labels.mean()
        essay_count, (mean_x, mean_y, mean_xx, mean_yy, mean_xy, mse) = self.compute_means(
            x, y, x * x, y * y, x * y, (scores - labels) ** 2
        )
        return BivariateMoments(
            count=essay_count,
            score_mean=mean_x + scores.mean(),
            label_mean=mean_y + labels.mean(),
            score_variance=compute_variance(mean_x, mean_xx),
            label_variance=compute_variance(mean_y, mean_yy),
            covariance=mean_xy - mean_x * mean_y,
            mse=mse,
        )

    def compute_agreement_rates(self, scores: FloatArray, labels: FloatArray, step: float) -> dict[str, FloatArray]:
        """Compute exact and adjacent agreement on each resample.

        Args:
            scores: M, of shape (essays,).
            labels: H, of shape (essays,).
            step: The distance between adjacent levels of the scale.

        Returns:
            The replicates of "exact" = mean(M = H) and of "adjacent" = mean(|M - H| <= step).
        """
        _, (exact, adjacent) = self.compute_means(
            is_within_tolerance(scores, labels, 0), is_within_tolerance(scores, labels, step)
        )
        return {"exact": exact, "adjacent": adjacent}

    def compute_estimate(self, replicates: FloatArray) -> Estimate:
        """Compute a statistic's 95% percentile interval, from the 2.5th to the 97.5th percentile of its resamples.

        A resample on which the statistic is NaN could lie on either side, so it counts toward both tails.

        Args:
            replicates: The statistic, of shape (1 + RESAMPLE_COUNT,).

        Returns:
            The "value" on the original sample, and the bounds "low" and "high". The bounds are NaN if the value is NaN,
            if NaN resamples fill a tail, or if there are fewer than `MIN_CLUSTERS_FOR_INTERVAL` clusters.
        """
        sorted_values = np.sort(replicates[1:])  # NaN sorts last
        nan_count = int(np.isnan(sorted_values).sum())
        low = high = np.nan
        if self.cluster_count >= MIN_CLUSTERS_FOR_INTERVAL and nan_count < TAIL_COUNT and not np.isnan(replicates[0]):
            low, high = sorted_values[TAIL_COUNT - 1 - nan_count], sorted_values[-TAIL_COUNT]
        return {"value": round_statistic(replicates[0]), "low": round_statistic(low), "high": round_statistic(high)}

    def compute_estimates(self, **replicates: FloatArray) -> dict[str, Estimate]:
        """Return the `Estimate` for each keyword argument's replicates, under the same key."""
        return {name: self.compute_estimate(values) for name, values in replicates.items()}


def compute_variance(mean: FloatArray, mean_square: FloatArray) -> FloatArray:
    """Compute E[x^2] - E[x]^2 elementwise.

    Args:
        mean: E[x].
        mean_square: E[x^2], in the same shape.

    Returns:
        The variance, set to exactly 0 where it is at most 1e-10 E[x^2]. A statistic that divides by the variance of a
        constant is then NaN, and not a huge number caused by floating-point error.
    """
    variance = mean_square - mean**2
    return variance * (variance > 1e-10 * mean_square)


def round_statistic(value: float) -> float:
    """Round `value` to 10 decimals, so that floating-point error cannot cross a threshold or produce -0.0."""
    return round(float(value), 10) + 0.0
