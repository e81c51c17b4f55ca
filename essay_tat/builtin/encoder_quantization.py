"""Choose the steps to which an encoder's weights are rounded, so that the int8 kernel represents them exactly."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from essay_tat.checkpoints.adapters import STEPS_SUFFIX, Adapter
from int8_tat import LAYER_GROUPS, MAX_INTEGER, factorize_weight, round_weight

AMPLITUDE_FLOOR = 0.1  # added to each input channel's amplitude, relative to the mean one
UNIT_STEP_ROW_FRACTION, STEP_GROWTH = 0.4, 1.05


@torch.no_grad()
def calibrate_rounding(encoder: Any, windows: Sequence[Tensor]) -> Adapter:
    """Compute each layer's column steps, and the bias that cancels the mean error of its rounded weight.

    Args:
        encoder: A RoBERTa encoder in evaluation mode, which is not modified.
        windows: Calibration token ids, each of shape (tokens,).

    Returns:
        The adapter that rounds `encoder`.
    """
    groups = [
        {f"encoder.layer.{index}.{name}": layer.get_submodule(name) for name in names}
        for index, layer in enumerate(encoder.encoder.layer)
        for names in LAYER_GROUPS
    ]
    samples = defaultdict[nn.Module, list[Tensor]](list)
    first_layers = [next(iter(group.values())) for group in groups]
    hooks = [
        layer.register_forward_pre_hook(lambda layer, inputs: samples[layer].append(inputs[0][0, 1:-1]))
        for layer in first_layers
    ]
    for window in windows:
        encoder(window[None])
    adapter = {}
    for group, first_layer, hook in zip(groups, first_layers, hooks, strict=True):
        hook.remove()
        inputs = torch.cat(samples.pop(first_layer))
        steps = _compute_column_steps(torch.cat([layer.weight for layer in group.values()]), inputs)
        for name, layer in group.items():
            adapter[f"{name}{STEPS_SUFFIX}"] = steps.clone()
            adapter[f"{name}.bias"] = layer.bias + (layer.weight - round_weight(layer.weight, steps)) @ inputs.mean(0)
    return adapter


def _compute_column_steps(weight: Tensor, inputs: Tensor) -> Tensor:
    """Return fp16 steps that divide each channel's range equally between inputs and weights, as SmoothQuant does."""
    amplitudes = (inputs - inputs.mean(0)).pow(4).mean(0) ** 0.25
    steps = (weight.abs().median(0).values / (amplitudes + AMPLITUDE_FLOOR * amplitudes.mean())).sqrt()
    steps *= (weight / steps).abs().amax(1).quantile(UNIT_STEP_ROW_FRACTION) / MAX_INTEGER
    while factorize_weight(round_weight(weight, steps.half())) is None:  # a row or column has no element of one step
        steps *= STEP_GROWTH
    return steps.half()
