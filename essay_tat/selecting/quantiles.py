"""Choose one essay from each quantile bin of a score: the one whose label says most about the rest of the class."""

import numpy as np

from essay_tat.feature_scaling import compute_feature_scales
from evaluate_tat.agreement import FloatArray

NOISE_VARIANCE = 1.0  # of a label, where the hidden states and the class mean each have a prior variance of 1
SWEEP_COUNT = 2


def select_indices(scores: FloatArray, count: int, mean_states: FloatArray | None = None) -> list[int]:
    """Choose one essay from each of `count` equal-probability quantile bins of `scores`.

    Args:
        scores: Finite scores, of shape (essays,). Ties are ranked by index.
        count: The number of essays to choose, from 0 to `len(scores)`.
        mean_states: Each essay's mean hidden state, of shape (essays, hidden). None chooses each bin's middle essay.

    Returns:
        `count` distinct indices into `scores`. Every prefix also spans the distribution: the first index is from the
        median's bin, and each later one brings the prefix's quantiles as close to uniform as the remaining bins allow.

    Raises:
        ValueError: If `count` is out of range.
    """
    if not 0 <= count <= len(scores):
        raise ValueError(f"count must be from 0 to the number of scores ({len(scores)}), got {count}.")
    ranking, bin_order, size = np.argsort(scores, kind="stable").tolist(), _order_bins(count), len(scores)
    if mean_states is None or count in (0, size):  # no bin has a choice
        return [ranking[(2 * index + 1) * size // (2 * count)] for index in bin_order]
    bins = [ranking[index * size // count : (index + 1) * size // count] for index in bin_order]
    return _optimize_design(bins, mean_states)


def _optimize_design(bins: list[list[int]], mean_states: FloatArray) -> list[int]:
    """Minimize a ridge regression's posterior variance over the class (I-optimality), by exchanges within bins."""
    states = mean_states - mean_states.mean(0)
    features = np.c_[states * compute_feature_scales(states), np.ones(len(states))]
    # In this basis the class's second moments are diagonal, and there are no more dimensions than essays.
    left_vectors, singular_values, _ = np.linalg.svd(features, full_matrices=False)
    features, covariance = left_vectors * singular_values, np.eye(len(singular_values))

    def update_covariance(index: int, sign: int) -> None:
        """Add (1) or remove (-1) the label of essay `index`, by the Sherman-Morrison formula."""
        direction = covariance @ features[index]
        covariance[:] -= np.outer(direction, direction / (sign * NOISE_VARIANCE + direction @ features[index]))

    selected_indices = dict[int, int]()
    for bin_index, candidates in SWEEP_COUNT * list(enumerate(bins)):
        if bin_index in selected_indices:
            update_covariance(selected_indices[bin_index], -1)
        directions = features[candidates] @ covariance
        gains = directions**2 @ singular_values**2 / (NOISE_VARIANCE + (directions * features[candidates]).sum(1))
        selected_indices[bin_index] = candidates[gains.argmax()]
        update_covariance(selected_indices[bin_index], 1)
    return list(selected_indices.values())


def _order_bins(count: int) -> list[int]:
    """Return `range(count)` in the order that greedily minimizes each prefix's energy distance to the uniform."""
    quantiles = (np.arange(count) + 0.5) / count
    mean_distances = quantiles**2 - quantiles + 0.5  # E|q - U| for uniform U
    prefix_distances = np.zeros(count)  # the sum of |q - p| over the prefix, or -inf for a bin that is in it
    order: list[int] = []
    for prefix_length in range(1, count + 1):
        order.append(index := int((prefix_length * mean_distances - prefix_distances).argmin()))
        prefix_distances += np.abs(quantiles - quantiles[index])
        prefix_distances[index] = -np.inf
    return order
