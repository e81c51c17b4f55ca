"""Agreement in each fold of a cross-validation, within prompts if there are several."""

from collections.abc import Sequence

import numpy as np

from .agreement import FloatArray, compute_agreement
from .prompts import PromptIds
from .resampling import ClusterBootstrap


def compute_fold_agreements(
    scores: FloatArray,
    labels: FloatArray,
    fold_sizes: Sequence[int],
    prompt_ids: PromptIds | None,
    step: float = 1,
) -> list[dict[str, float]]:
    """Compute one trait's agreement statistics for each of k folds.

    A fold may have only a few essays of each prompt. So with prompts, "qwk" and "r2" are computed once, as q, from all
    the folds' essays. Fold j gets the jackknife pseudo-value q + (k - 1) (mean(q_-i) - q_-j), where q_-j is the
    statistic without fold j. The pseudo-values have the mean q, and vary as the values of independent folds would.

    Args:
        scores: The held-out scores of one seed, fold after fold, of shape (essays,).
        labels: Their labels, of shape (essays,), with NaN for a missing label.
        fold_sizes: The number of essays in each fold.
        prompt_ids: Each essay's prompt, or None if the essays share one.
        step: The distance between adjacent levels of the scale.

    Returns:
        For each fold, the keys of `compute_agreement`.
    """
    fold_count = len(fold_sizes)
    fold_ids = np.arange(fold_count).repeat(fold_sizes)
    agreements = [
        compute_agreement(scores[fold_ids == fold], labels[fold_ids == fold], step) for fold in range(fold_count)
    ]
    if prompt_ids is None or not (label_mask := ~np.isnan(labels)).any():
        return agreements
    weights = 1 - np.eye(fold_count, 1 + fold_count, k=1, dtype=np.uint8)  # column 1 + j omits fold j
    jackknife = ClusterBootstrap(weights, fold_ids, prompt_ids).select_rows(label_mask)
    moments = jackknife.compute_moments(scores[label_mask], labels[label_mask])
    for name in ("qwk", "r2"):
        replicates = getattr(moments, name)
        partial_values = np.where(np.isnan(replicates[1:]), replicates[0], replicates[1:])
        pseudo_values = replicates[0] + (fold_count - 1) * (partial_values.mean() - partial_values)
        for agreement, pseudo_value in zip(agreements, pseudo_values.tolist(), strict=True):
            agreement[name] = pseudo_value
    return agreements
