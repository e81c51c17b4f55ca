"""An int8 linear kernel for x86 CPUs, for weights that it can represent exactly. Only its inputs are rounded.

A weight is exact if each element is an integer up to `MAX_INTEGER`, times a row's step and a column's step. The steps
are recovered from the weight itself, so a checkpoint has plain fp32 tensors, and any other weight runs in fp32.

Integer sums are exact, so the result does not depend on the number of threads. That matters, because rounding
turns a difference in the last bit into one of a whole step.

The kernel uses private torch operators. Those are probed on first use, never at import.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

try:  # See modeling_tat.py for why both import forms are needed.
    if TYPE_CHECKING or not __package__:
        from onednn_tat import PREPACK_ROW_HINT, count_padding_rows
        from weight_cache_tat import get_prepacked_weights
    else:
        from .onednn_tat import PREPACK_ROW_HINT, count_padding_rows
        from .weight_cache_tat import get_prepacked_weights
except ImportError:
    raise

# The linear layers of a RoBERTa or BERT layer. Those of a group have one input, and share their column steps.
LAYER_GROUPS = (
    ("attention.self.query", "attention.self.key", "attention.self.value"),
    ("attention.output.dense",),
    ("intermediate.dense",),
    ("output.dense",),
)
MAX_INTEGER = 64  # without VNNI, two products with 8-bit inputs are added in 16 bits, which larger weights overflow
MAX_BYTE = 255
# Adding 1.5 * 2**23 rounds an fp32 value to an integer, and leaves that integer in the lowest byte.
ROUNDING_OFFSET = 1.5 * 2**23
MIN_INT8_TOKENS = 32  # in a shorter window, too few rounding errors would average out
MIN_PRECISE_ROWS = 4


@dataclass(frozen=True)
class InputFormat:
    """How a layer's inputs are rounded.

    Attributes:
        zero_point: The byte that stands for 0, from 1 to 127.
        precise_fraction: The fraction of the tokens whose remainders are multiplied too, up to a half.
    """

    zero_point: int
    precise_fraction: float


STATE_FORMAT = InputFormat(127, 0)
ACTIVATION_FORMAT = InputFormat(56, 0.25)  # feed-forward activations are sparse, and mostly positive


@dataclass(frozen=True)
class Int8Weight:
    """A weight of shape (out_features, in_features), as `integers * row_steps[:, None] * column_steps`.

    Attributes:
        integers: The int8 matrix, which `get_int8_weight` prepacks.
        row_steps: Shape (out_features,).
        column_steps: Shape (in_features,). They scale the inputs, so a small step suits a channel with large values.
        zero_points: Zeros of shape (out_features,), which the operator requires.
    """

    integers: Tensor
    row_steps: Tensor
    column_steps: Tensor
    zero_points: Tensor


def round_weight(weight: Tensor, column_steps: Tensor) -> Tensor:
    """Return the nearest weight that has an int8 form. The result has the same bits on every machine.

    Args:
        weight: In fp32, of shape (out_features, in_features).
        column_steps: In fp16, so that their integer multiples are exact in fp32, of shape (in_features,).
    """
    row_steps = ((weight / column_steps).abs().amax(1, keepdim=True) / MAX_INTEGER).ceil().clamp(min=1)
    steps = row_steps * column_steps
    return (weight / steps).round() * steps


def factorize_weight(weight: Tensor) -> Int8Weight | None:
    """Recover the factors of a result of `round_weight`. Each step is the smallest magnitude in its row or column.

    Returns:
        The factors, or None if they do not reproduce `weight` exactly.
    """

    def find_steps(matrix: Tensor, dimension: int) -> Tensor:
        steps = F.threshold(matrix.abs(), 0, torch.inf, inplace=True).amin(dimension)
        return steps.nan_to_num(posinf=1)

    column_steps = find_steps(weight, 0)
    row_steps = find_steps(scaled := weight / column_steps, 1)
    quotients = scaled.div_(row_steps[:, None])
    integers = quotients.clamp(-MAX_INTEGER, MAX_INTEGER).to(torch.int8)
    if not torch.equal(integers.float(), quotients):
        return None
    return Int8Weight(integers, row_steps, column_steps, row_steps.new_zeros(len(weight), dtype=torch.long))


def _prepack_weight(weight: Tensor) -> Int8Weight | None:
    if (factors := factorize_weight(weight)) is None:
        return None
    prepacked = torch.ops.onednn.qlinear_prepack(factors.integers, [PREPACK_ROW_HINT, weight.shape[1]])
    return replace(factors, integers=prepacked)


def multiply_integers(inputs: Tensor, zero_point: int, weight: Int8Weight) -> Tensor:
    """Multiply uint8 `inputs`, which are offset by `zero_point`, by the weight without its column steps."""
    weight_arguments = weight.integers, weight.row_steps, weight.zero_points
    output_arguments: tuple[object, ...] = 1.0, 0, torch.float32, "none", [], ""
    return torch.ops.onednn.qlinear_pointwise(inputs, 1.0, zero_point, *weight_arguments, None, *output_arguments)


@cache
def has_int8_kernel() -> bool:
    """Return whether the CPU has AVX2, and the private operators multiply the largest values correctly."""
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False
    weight = torch.tensor([[1] * 4, [MAX_INTEGER] * 4, [-MAX_INTEGER] * 4], dtype=torch.float32, device="cpu")
    weight[:, 3] = 1
    inputs = torch.full((2, 4), MAX_BYTE, dtype=torch.uint8, device="cpu")
    expected = (MAX_BYTE - 1) * weight.sum(1)
    try:
        factors = _prepack_weight(weight)
        return factors is not None and torch.equal(multiply_integers(inputs, 1, factors)[0], expected)
    except (AttributeError, RuntimeError, TypeError):
        return False


def get_int8_weight(layers: Sequence[nn.Linear]) -> Int8Weight | None:
    """Return the prepacked `factorize_weight` of the concatenated weights of `layers`, from a cache."""
    return get_prepacked_weights([layer.weight for layer in layers], torch.int8, _prepack_weight)


def has_int8_weights(encoder: nn.Module) -> bool:
    """Return whether every linear layer of a RoBERTa or BERT encoder is exact. Fine-tuning makes that false."""
    layers = encoder.get_submodule("encoder.layer").children()
    groups: Any = ([layer.get_submodule(name) for name in names] for layer in layers for names in LAYER_GROUPS)
    return all(map(get_int8_weight, groups))


def run_int8_linears(inputs: Tensor, layers: Sequence[nn.Linear], input_format: InputFormat) -> Sequence[Tensor]:
    """Run linear layers on one window.

    Args:
        inputs: In fp32, of shape (tokens, in_features).
        layers: Layers of one shape, with biases. They run in fp32 if `get_int8_weight` is None, or the window is short.
        input_format: How to round `inputs`.

    Returns:
        Each layer's output, of shape (tokens, out_features). The gradient is that of the fp32 product.
    """
    token_count = len(inputs)
    if token_count < MIN_INT8_TOKENS or (weight := get_int8_weight(layers)) is None:
        return [layer(inputs) for layer in layers]
    bias = torch.cat([layer.bias for layer in layers])
    with torch.no_grad():
        rows, scales, precise_indices = _quantize_rows(inputs, weight.column_steps, input_format)
        products = multiply_integers(rows, input_format.zero_point, weight).mul_(scales)
        outputs, remainders = products[: token_count + 1], products[token_count + 1 :]
        outputs.index_add_(0, precise_indices, remainders)
        outputs = outputs[:-1].add_(outputs[-1] + bias)
    if torch.is_grad_enabled():  # keep the int8 values, so that scores do not depend on whether gradients are enabled
        fp32_outputs = F.linear(inputs, torch.cat([layer.weight for layer in layers]), bias)
        outputs = outputs + (fp32_outputs - fp32_outputs.detach())
    return outputs.chunk(len(layers), 1)


def _quantize_rows(inputs: Tensor, column_steps: Tensor, input_format: InputFormat) -> tuple[Tensor, Tensor, Tensor]:
    """Round each token's deviation from the window's mean to 8 bits, on a scale of its own, and the mean likewise.

    Those errors average out over an essay, except in a few *precise* rows: the mean and the start and end tokens, whose
    errors reach every token, and the rows with the largest scales. Their remainders are rounded too, as extra rows.

    Returns:
        The deviations, the mean and the remainders as uint8, of shape (rows, in_features); their scales, of shape
        (rows, 1); and the index of each remainder's row.
    """
    mean, value_count = inputs[1:-1].mean(0) * column_steps, len(inputs) + 1
    row_count = value_count + MIN_PRECISE_ROWS + int(input_format.precise_fraction * value_count)
    rows = inputs.new_empty(row_count + count_padding_rows(row_count), len(mean))  # padding rows are remainders too
    values, remainders = rows[:value_count], rows[value_count:]
    torch.addcmul(-mean, inputs, column_steps, out=values[:-1])
    values[-1] = mean

    zero_point = input_format.zero_point
    scales = torch.maximum(values.amax(1) / (MAX_BYTE - zero_point), values.amin(1) / -zero_point).clamp_(min=1e-20)
    priorities = scales.clone()
    priorities[0] = priorities[-2:] = torch.inf
    precise_indices = priorities.topk(len(remainders)).indices
    precise_rows = values.div_(scales[:, None]).index_select(0, precise_indices)
    torch.sub(precise_rows, precise_rows.round(), out=remainders).mul_(2 * zero_point)
    scales = torch.cat([scales, scales.index_select(0, precise_indices) / (2 * zero_point)])
    return rows.add_(ROUNDING_OFFSET + zero_point).view(torch.int32).to(torch.uint8), scales[:, None], precise_indices
