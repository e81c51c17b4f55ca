"""The agreement statistics as a metric for the Hugging Face `evaluate` library."""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate
import numpy as np

from .agreement import compute_agreement, to_float_arrays

IGNORE_INDEX = -100  # the transformers convention for a missing label
INPUTS_DESCRIPTION = """
Args:
    predictions: Scores of shape (essays,), or (essays, traits) for several traits. They are never rounded.
    references: Human labels in the same shape. A label that is None, NaN or -100 is skipped.
    step: The scale's step, or one step per trait. A score at most one step from its label is adjacent. Default 1.
Returns:
    `qwk`, `exact`, `adjacent` and `r2`: floats for one trait. For several traits they are lists in trait order, and
    `mean_qwk` is added. An undefined statistic is NaN.
"""


class EssayAgreement(evaluate.Metric):
    """Quadratic weighted kappa, exact and adjacent agreement, and R² for one or more traits."""

    def _info(self) -> evaluate.MetricInfo:
        float_feature = datasets.Value("float64")  # an integer feature would truncate 2.5 to 2
        return evaluate.MetricInfo(
            description="Quadratic weighted kappa, exact and adjacent agreement, and R² for essay scores.",
            citation="",
            inputs_description=INPUTS_DESCRIPTION,
            features=[
                datasets.Features({"predictions": feature, "references": feature})
                for feature in (datasets.Sequence(float_feature), float_feature)
            ],
        )

    def _compute(self, predictions: Any, references: Any, step: float | Sequence[float] = 1) -> dict[str, Any]:
        scores, labels = to_float_arrays(list(predictions), list(references))
        labels[labels == IGNORE_INDEX] = np.nan
        if np.size(step) not in (1, *scores.shape[1:]):
            raise ValueError(
                f"`step` must be one number or one per trait, got {np.size(step)} for predictions of shape "
                f"{scores.shape}."
            )
        if scores.ndim == 1:
            return compute_agreement(scores, labels, np.asarray(step).item())
        steps = np.broadcast_to(step, scores.shape[1])
        trait_metrics = [compute_agreement(*columns) for columns in zip(scores.T, labels.T, steps, strict=True)]
        result = {name: [metrics[name] for metrics in trait_metrics] for name in trait_metrics[0]}
        return {**result, "mean_qwk": float(np.mean(result["qwk"]))}
