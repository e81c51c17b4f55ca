"""Convert unrounded scores to valid rubric scores and prediction intervals. Scoring and training share these."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

try:  # See modeling_tat.py for why both import forms are needed.
    if TYPE_CHECKING or not __package__:
        from configuration_tat import Rubric, Total, Trait
    else:
        from .configuration_tat import Rubric, Total, Trait
except ImportError:
    raise

TOTAL_ERROR_WEIGHT = 2  # chosen on dev splits: lower values reduce the total's accuracy, higher values its parts'


def round_scores(rubric: Rubric, raw_scores: Sequence[float], jointly: bool = True) -> list[float]:
    """Round to the nearest scores that the rubric allows.

    Args:
        rubric: The scales, and any rule that one trait is the weighted sum of others.
        raw_scores: One unrounded score for each trait, in the rubric's order.
        jointly: Whether the rounded parts must add up to the rounded total.

    Returns:
        One score for each trait.
    """
    # Both dicts count steps above each trait's minimum.
    unrounded_steps = {
        trait.name: min(max((raw_score - trait.min) / trait.step, 0), trait.step_count)
        for trait, raw_score in zip(rubric.traits, raw_scores, strict=True)
    }
    rounded_steps = {name: math.floor(steps + 0.5) for name, steps in unrounded_steps.items()}
    if jointly and rubric.total is not None:
        rounded_steps |= _round_jointly(rubric, rubric.total, unrounded_steps)
    return [trait.get_score(rounded_steps[trait.name]) for trait in rubric.traits]


def compute_prediction_interval(trait: Trait, score: float, raw_score: float, margin: float) -> tuple[float, float]:
    """Return a prediction interval on the trait's scale.

    Args:
        trait: The scale.
        score: The rounded score, which the interval always contains.
        raw_score: The unrounded score. It is clipped to the scale.
        margin: The interval's half-width, in rubric points.

    Returns:
        The lowest and highest valid scores within `margin` of `raw_score`.
    """
    offset = min(max(raw_score, trait.min), trait.max) - trait.min
    low_step = math.ceil((offset - margin) / trait.step - 1e-6)
    high_step = math.floor((offset + margin) / trait.step + 1e-6)
    if low_step > high_step:
        return score, score
    return min(score, trait.get_score(max(low_step, 0))), max(score, trait.get_score(min(high_step, trait.step_count)))


def _round_jointly(rubric: Rubric, rule: Total, unrounded_steps: dict[str, float]) -> dict[str, int]:
    """Round each part up or down to minimize the squared error of the parts and their total, by dynamic programming."""
    total = rubric[rule.trait]
    step_weights = {name: round(weight * rubric[name].step / total.step) for name, weight in rule.weights.items()}
    # For each reachable total, in its steps: the minimum squared error of the parts so far, and their rounding.
    best_by_total: dict[int, tuple[float, dict[str, int]]] = {0: (0.0, {})}
    for name, step_weight in step_weights.items():
        candidates: dict[int, tuple[float, dict[str, int]]] = {}
        for subtotal, (error, rounded_steps) in best_by_total.items():
            for steps in (math.floor(unrounded_steps[name]), math.ceil(unrounded_steps[name])):
                new_total, new_error = subtotal + step_weight * steps, error + (steps - unrounded_steps[name]) ** 2
                if new_total not in candidates or new_error < candidates[new_total][0]:
                    candidates[new_total] = new_error, rounded_steps | {name: steps}
        best_by_total = candidates
    # Dividing by the parts' squared weights brings the total's error to the scale of one part's.
    total_weight = TOTAL_ERROR_WEIGHT / sum(weight**2 for weight in step_weights.values())
    total_steps = min(
        best_by_total,
        key=lambda steps: best_by_total[steps][0] + total_weight * (steps - unrounded_steps[total.name]) ** 2,
    )
    return best_by_total[total_steps][1] | {total.name: total_steps}
