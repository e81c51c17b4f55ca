"""Integrated gradients through Captum, from zero word embeddings to the essay's.

The path from zero is smoother than the path from mask tokens, but its gradient still has narrow spikes. So the
integration is adaptive: it subdivides only the intervals that contribute most to the completeness error.
"""

from collections.abc import Set
from fractions import Fraction
from itertools import pairwise
from typing import Any

import torch
from captum.attr import IntegratedGradients
from torch import Tensor

from essay_tat.explaining.windows import Window
from essay_tat.progress import create_progress_bar

ESSAY_TOLERANCE = 0.01  # the maximum completeness error, as a fraction of a trait's range
WINDOW_TOLERANCE = 0.05  # looser, because the essay's error is a weighted mean of its windows' errors
MAX_STEPS = 500

type Interval = tuple[Fraction, Fraction]  # of the interpolation coefficient alpha, which runs from 0 to 1


def attribute_window(window: Window, steps: int = 12) -> tuple[Tensor, Tensor]:
    """Integrate by the midpoint rule, adding steps until every trait's completeness error is within tolerance.

    Args:
        window: The window to attribute.
        steps: The initial number of steps.

    Returns:
        The value at the baseline, of shape (traits,), and the attributions, of shape (content tokens, traits).
    """
    embeddings = window.model.get_input_embeddings()(window.input_ids)  # (tokens, hidden)
    baseline = embeddings * ~window.content_mask[:, None]
    trait_count = len(window.attention_weight)
    path_values: dict[Fraction, Tensor] = {}  # the result of `window.score_inputs` at each alpha

    def interpolate_embeddings(alpha: Fraction) -> Tensor:
        return baseline.lerp(embeddings, float(alpha))

    def score_at(alpha: Fraction) -> Tensor:
        return window.score_inputs(inputs_embeds=interpolate_embeddings(alpha))

    def update_path_values(alphas: Set[Fraction]) -> None:
        new_alphas = sorted(alphas - path_values.keys())
        path_values.update(zip(new_alphas, window.model.map_parallel(score_at, new_alphas), strict=True))

    @torch.enable_grad()
    def compute_gradients(inputs: tuple[Tensor], **_: Any) -> tuple[Tensor]:
        """Return gradients of shape (1, traits, tokens, hidden). One forward pass serves every trait."""
        midpoint = inputs[0][0, 0].detach().requires_grad_()
        values = window.score_inputs(inputs_embeds=midpoint)
        return (torch.stack([torch.autograd.grad(value, midpoint, retain_graph=True)[0] for value in values])[None],)

    integrator = IntegratedGradients(window.score_inputs)
    integrator.gradient_func = compute_gradients

    def integrate_interval(interval: Interval) -> Tensor:
        """Return one step's attributions, of shape (tokens, traits). Captum gets one copy of the inputs per trait."""
        baselines, inputs = (interpolate_embeddings(alpha).expand(1, trait_count, -1, -1) for alpha in interval)
        return integrator.attribute(inputs, baselines, n_steps=1)[0].sum(-1).T.float()

    def compute_error(interval: Interval, attributions: Tensor) -> Tensor:
        return attributions.sum(0) + path_values[interval[0]] - path_values[interval[1]]

    full_path = Fraction(0), Fraction(1)
    update_path_values(set(full_path))
    pending, integrals = _split_interval(full_path, max(1, steps)), dict[Interval, Tensor]()
    label = window.format_progress_label("Integrated gradients")
    with create_progress_bar(None, label, total=len(pending), unit=" steps") as progress_bar:
        while True:
            for interval, integral in zip(pending, window.model.map_parallel(integrate_interval, pending), strict=True):
                integrals[interval] = integral
                progress_bar.update()
            attributions = torch.stack(list(integrals.values())).sum(0)
            error = compute_error(full_path, attributions)
            has_converged = _is_within_tolerance(window, error)
            if has_converged.all() or len(integrals) + 2 > MAX_STEPS:
                # Special tokens are constant along the path, so their attributions are zero.
                return path_values[Fraction(0)], attributions[window.content_mask]

            # Refine the interval that adds most to the worst trait's error. One whose error has the opposite sign
            # is skipped, since refining it would not reduce the total.
            update_path_values({alpha for interval in integrals for alpha in interval})
            worst_trait = int((error.abs() * ~has_converged).argmax())
            interval_errors = torch.stack([compute_error(*item) for item in integrals.items()])
            worst_interval = list(integrals)[int((interval_errors[:, worst_trait] * error[worst_trait]).argmax())]
            first, middle, last = _split_interval(worst_interval, 3)
            integrals[middle] = integrals.pop(worst_interval) / 3  # it has the same midpoint, so the same gradient
            pending = [first, last]
            progress_bar.total += len(pending)


def _split_interval(interval: Interval, count: int) -> list[Interval]:
    start, end = interval
    return list(pairwise(start + (end - start) * index / count for index in range(count + 1)))


def _is_within_tolerance(window: Window, error: Tensor) -> Tensor:
    """Return, per trait, whether the essay's error so far is within tolerance or this window's is negligible."""
    essay_error, window_error = (window.previous_error + window.attention_weight * error).abs(), error.abs()
    return (essay_error <= ESSAY_TOLERANCE) & (window_error <= WINDOW_TOLERANCE) | (window_error <= ESSAY_TOLERANCE / 2)
