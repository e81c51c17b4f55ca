"""Remove feed-forward neurons from an encoder, and refit the remaining ones' output weights by least squares."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from essay_tat.checkpoints.adapters import NEURONS_SUFFIX, Adapter
from essay_tat.progress import create_progress_bar

RIDGE_STRENGTH = 0.02  # towards the pretrained weights, relative to the mean variance of a neuron
NEURONS_PER_ROUND = 300  # removed before the others' saliencies are recomputed


@torch.no_grad()
def prune_encoder(encoder: Any, windows: Sequence[Tensor], neuron_count: int, rank: int) -> Adapter:
    """Prune each layer in turn. A layer is fitted on the pruned layers' output, so it also corrects their error.

    Args:
        encoder: A RoBERTa encoder in evaluation mode, which is not modified.
        windows: Calibration token ids, each of shape (tokens,).
        neuron_count: The number of neurons to keep in each layer.
        rank: The rank of the change to each layer's output weights.

    Returns:
        The adapter that prunes `encoder`.
    """
    lengths = [len(window) for window in windows]
    teacher_states = student_states = torch.cat([encoder.embeddings(input_ids=window[None])[0] for window in windows])
    adapter = {}
    for index, layer in enumerate(create_progress_bar(encoder.encoder.layer, "Pruning", unit=" layers")):
        teacher_states, student_states = (
            torch.cat([layer.attention(window[None])[0][0] for window in states.split(lengths)])
            for states in (teacher_states, student_states)
        )
        dense, layer_norm = layer.output.dense, layer.output.LayerNorm
        targets = torch.cat([states + dense(layer.intermediate(states)) for states in teacher_states.split(lengths)])
        teacher_states = layer_norm(targets)
        activations = torch.cat([layer.intermediate(states) for states in student_states.split(lengths)])
        channel_weights = layer_norm.weight / teacher_states.std(0)
        residuals = targets - student_states
        indices, up, down = _prune_layer(activations, residuals, dense.weight, channel_weights, neuron_count, rank)
        outputs = activations[:, indices] @ (dense.weight[:, indices] + up @ down).T
        bias = (residuals - outputs).mean(0)
        student_states = layer_norm(student_states + outputs + bias)
        for suffix, tensor in {"up": up, "down": down, "bias": bias}.items():
            adapter[f"encoder.layer.{index}.output.dense.{suffix}"] = tensor
        adapter[f"encoder.layer.{index}{NEURONS_SUFFIX}"] = indices
    return adapter


def _prune_layer(
    activations: Tensor, targets: Tensor, weight: Tensor, channel_weights: Tensor, neuron_count: int, rank: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Select neurons by backward elimination (Optimal Brain Surgeon), and solve a reduced-rank ridge regression.

    Args:
        activations: Shape (tokens, all neurons).
        targets: The outputs to reproduce, of shape (tokens, hidden).
        weight: The pretrained output weights, of shape (hidden, all neurons).
        channel_weights: The multiplier of each output channel's error, of shape (hidden,).
        neuron_count: The number of neurons to keep.
        rank: The rank of the change to `weight`.

    Returns:
        The indices of the remaining neurons, and the factors `up` and `down` of the change to their weights.
    """
    centered = activations - activations.mean(0)
    covariance = centered.T @ centered / len(centered)
    ridge = RIDGE_STRENGTH * covariance.diag().mean()
    covariance.diagonal().add_(ridge)
    cross_covariance = centered.T @ targets / len(centered) + ridge * weight.T

    indices = torch.arange(len(covariance))
    while True:
        cholesky = torch.linalg.cholesky(covariance[indices][:, indices])
        inverse = torch.cholesky_inverse(cholesky)
        solution = inverse @ cross_covariance[indices]
        if len(indices) <= neuron_count:
            break
        saliencies = (solution * channel_weights).square().sum(1) / inverse.diag()
        indices = indices[saliencies.topk(max(neuron_count, len(indices) - NEURONS_PER_ROUND)).indices].sort().values

    change = (solution - weight.T[indices]) * channel_weights
    directions = torch.linalg.svd(cholesky.T @ change, full_matrices=False).Vh[:rank]
    down = directions @ change.T
    norms = down.norm(dim=1)
    return indices, directions.T / channel_weights[:, None] * norms, down / norms[:, None]
