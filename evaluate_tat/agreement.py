"""Agreement between scores and labels. Each statistic reduces the last axis, and is NaN where it is undefined.

In the formulas, M is the model's score and H is the human label. A variance (var) or covariance (cov) divides by the
number of essays N, and a standard deviation (SD) by N - 1.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

FloatArray = NDArray[np.float64]


def divide_or_nan(numerator: ArrayLike, denominator: ArrayLike) -> FloatArray:
    """Divide elementwise, with NaN where `denominator` is within 1e-12 of zero."""
    return np.divide(numerator, np.where(np.abs(np.asarray(denominator)) > 1e-12, denominator, np.nan))


def _compute_covariance(x: FloatArray, y: FloatArray) -> FloatArray:
    return ((x - x.mean(-1, keepdims=True)) * (y - y.mean(-1, keepdims=True))).mean(-1)


@dataclass(frozen=True)
class BivariateMoments:
    """The first and second moments of scores and labels, which determine the agreement statistics.

    All arrays have one shape: the inputs' without the essay axis, or (1 + RESAMPLE_COUNT,) from a bootstrap.

    Attributes:
        count: N, the number of essays.
        score_mean: mean(M).
        label_mean: mean(H).
        score_variance: var(M).
        label_variance: var(H).
        covariance: cov(M, H).
        mse: mean((M - H)^2).
    """

    count: FloatArray | int
    score_mean: FloatArray
    label_mean: FloatArray
    score_variance: FloatArray
    label_variance: FloatArray
    covariance: FloatArray
    mse: FloatArray

    @classmethod
    def from_arrays(cls, scores: FloatArray, labels: FloatArray) -> BivariateMoments:
        """Compute the moments over the last axis of `scores` and `labels`, which have shape (..., essays)."""
        return cls(
            count=labels.shape[-1],
            score_mean=scores.mean(-1),
            label_mean=labels.mean(-1),
            score_variance=scores.var(-1),
            label_variance=labels.var(-1),
            covariance=_compute_covariance(scores, labels),
            mse=((scores - labels) ** 2).mean(-1),
        )

    @property
    def mean_difference(self) -> FloatArray:
        """mean(M) - mean(H)."""
        return self.score_mean - self.label_mean

    @property
    def score_std(self) -> FloatArray:
        """SD(M) = sqrt(var(M) N / (N - 1)). NaN for a single essay."""
        return np.sqrt(self.score_variance * divide_or_nan(self.count, self.count - 1))

    @property
    def label_std(self) -> FloatArray:
        """SD(H) = sqrt(var(H) N / (N - 1)). NaN for a single essay."""
        return np.sqrt(self.label_variance * divide_or_nan(self.count, self.count - 1))

    @property
    def qwk(self) -> FloatArray:
        """Quadratic weighted kappa, 2 cov(M, H) / (var(M) + var(H) + (mean(M) - mean(H))^2).

        NaN if M and H are the same constant, and otherwise 0 if either is constant.
        """
        return divide_or_nan(2 * self.covariance, self.score_variance + self.label_variance + self.mean_difference**2)

    @property
    def r(self) -> FloatArray:
        """Pearson's correlation, cov(M, H) / sqrt(var(M) var(H)). NaN if M or H is constant."""
        return divide_or_nan(self.covariance, np.sqrt(self.score_variance * self.label_variance))

    @property
    def r2(self) -> FloatArray:
        """The coefficient of determination, 1 - mean((M - H)^2) / var(H). NaN if H is constant."""
        return 1 - divide_or_nan(self.mse, self.label_variance)

    @property
    def rmse(self) -> FloatArray:
        """The root mean squared error, sqrt(mean((M - H)^2)), in points of the scale."""
        return np.sqrt(self.mse)

    @property
    def smd(self) -> FloatArray:
        """The standardized mean difference, (mean(M) - mean(H)) / SD(H). NaN if H is constant."""
        return divide_or_nan(self.mean_difference, self.label_std)


def compute_qwk(scores: FloatArray, labels: FloatArray) -> FloatArray:
    """Compute quadratic weighted kappa, 2 cov(M, H) / (var(M) + var(H) + (mean(M) - mean(H))^2).

    This equals Cohen's kappa with quadratic weights over every level of the scale, observed or not, because the scale's
    range and step cancel.

    Args:
        scores: M, of shape (..., essays).
        labels: H, of shape (..., essays).

    Returns:
        An array of shape (...). NaN if M and H are the same constant, and otherwise 0 if either is constant.
    """
    return BivariateMoments.from_arrays(scores, labels).qwk


def compute_correlation(scores: FloatArray, labels: FloatArray) -> FloatArray:
    """Compute Pearson's r, cov(M, H) / sqrt(var(M) var(H)).

    Args:
        scores: M, of shape (..., essays).
        labels: H, of shape (..., essays).

    Returns:
        An array of shape (...). NaN if M or H is constant.
    """
    return BivariateMoments.from_arrays(scores, labels).r


def compute_r2(scores: FloatArray, labels: FloatArray) -> FloatArray:
    """Compute the coefficient of determination, 1 - mean((M - H)^2) / var(H).

    Args:
        scores: M, of shape (..., essays).
        labels: H, of shape (..., essays).

    Returns:
        An array of shape (...). NaN if H is constant.
    """
    return BivariateMoments.from_arrays(scores, labels).r2


def is_within_tolerance(scores: FloatArray, labels: FloatArray, tolerance: float) -> NDArray[np.bool_]:
    """Test |M - H| <= `tolerance` elementwise, allowing 1e-9 for floating-point error. NaN compares as False."""
    return np.abs(scores - labels) <= tolerance + 1e-9


def to_float_arrays(scores: ArrayLike, labels: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """Convert scores and labels to float64 arrays, with NaN for None.

    Args:
        scores: Numbers or nested lists of numbers.
        labels: The same, in the shape of `scores`.

    Returns:
        The score array and the label array.

    Raises:
        ValueError: If the shapes differ.
    """
    scores, labels = np.asarray(scores, dtype=float), np.asarray(labels, dtype=float)
    if scores.shape != labels.shape:
        raise ValueError(f"The predictions have shape {scores.shape}, but the references have shape {labels.shape}.")
    return scores, labels


def compute_agreement(scores: ArrayLike, labels: ArrayLike, step: float = 1) -> dict[str, float]:
    """Compute the agreement statistics of one trait, over the essays that have a label.

    Args:
        scores: M, of shape (essays,).
        labels: H, of shape (essays,), with None or NaN for a missing label.
        step: The distance between adjacent levels of the scale.

    Returns:
        "qwk" (see `compute_qwk`), "exact" = mean(M = H), "adjacent" = mean(|M - H| <= step) and "r2" (see
        `compute_r2`). All are NaN if no essay has a label.

    Raises:
        ValueError: If the shapes differ, `step` is not positive, a label is infinite, or a labeled essay's score is
            not finite.
    """
    scores, labels = to_float_arrays(scores, labels)
    if not step > 0:
        raise ValueError(f"`step` must be greater than 0, got {step}.")
    if np.isinf(labels).any():
        raise ValueError("A reference is infinite. Give a missing reference as None or NaN.")
    label_mask = ~np.isnan(labels)
    scores, labels = scores[label_mask], labels[label_mask]
    if not np.isfinite(scores).all():
        raise ValueError("A prediction is missing or infinite. Only references may be missing.")
    if not labels.size:
        return dict.fromkeys(("qwk", "exact", "adjacent", "r2"), np.nan)
    return {
        "qwk": float(compute_qwk(scores, labels)),
        "exact": float(is_within_tolerance(scores, labels, 0).mean()),
        "adjacent": float(is_within_tolerance(scores, labels, step).mean()),
        "r2": float(compute_r2(scores, labels)),
    }


def to_json_compatible(value: Any) -> Any:
    """Convert a nested value to the types that strict JSON supports.

    Args:
        value: A scalar, a NumPy array, or dicts, lists and tuples of those.

    Returns:
        The same structure with Python scalars and lists. NaN and infinities, which JSON lacks, become None.
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: to_json_compatible(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_compatible(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
