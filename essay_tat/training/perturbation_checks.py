"""Summarize how perturbing held-out essays changed their scores, for the model card."""

from collections.abc import Sequence

import numpy as np

from configuration_tat import Rubric
from essay_tat.training.augmentation import PERTURBATIONS
from essay_tat.training.cross_validation import FoldResult


def summarize_perturbation_effects(rubric: Rubric, results: Sequence[FoldResult]) -> list[dict[str, str]]:
    """Build the verdict's `checks`.

    Args:
        rubric: The traits.
        results: The evaluated folds.

    Returns:
        For each perturbation that was applied to a test essay, its name and example count under "input", and each
        trait's mean score change under "result".
    """
    perturbation_names = np.concatenate([result.perturbation_names for result in results])
    score_changes = np.concatenate([result.perturbation_score_changes for result in results])
    is_scored = ~np.isnan(score_changes).any(axis=1)
    checks = []
    for perturbation_name in PERTURBATIONS:
        changes = score_changes[(perturbation_names == perturbation_name) & is_scored]
        if not len(changes):
            continue
        mean_changes = ", ".join(
            f"{trait_name} {mean:+.2f}" for trait_name, mean in zip(rubric.names, changes.mean(0), strict=True)
        )
        title = f"{perturbation_name.capitalize()} ({len(changes)} held out)"
        checks.append({"input": title, "result": f"Mean change: {mean_changes}"})
    return checks
