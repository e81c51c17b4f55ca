"""The rate of matrix multiplication on this CPU, which limits the speed of any encoder."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from benchmarks.speed.peers import CPU_COUNT
from benchmarks.speed.timing import time_call
from int8_tat import STATE_FORMAT, get_int8_weight, multiply_integers

ROW_COUNT = 256
MATMUL_COUNT = 20 * CPU_COUNT
REPEAT_COUNT = 5


def count_flops_per_token(encoder: Any) -> int:
    """Return the operations of an encoder's linear layers, at a multiply and an add per weight. Attention has more."""
    return 2 * sum(module.weight.numel() for module in encoder.modules() if isinstance(module, nn.Linear))


def measure_peak_flops(model: Any) -> float:
    """Time the encoder's largest matrix multiplication on all cores, with its weight in CPU cache.

    Args:
        model: An essay-tat model, whose precision and kernel are used.

    Returns:
        The best rate, in operations per second.
    """
    layer = model.roberta.encoder.layer[0].intermediate.dense
    inputs, weight = torch.randn(ROW_COUNT, layer.in_features), layer.weight
    int8_weight = get_int8_weight([layer]) if model.compute_dtype == torch.int8 else None
    inputs = inputs.to(torch.uint8 if int8_weight else model.compute_dtype)

    def run_matmul(_: int) -> None:
        if int8_weight:
            multiply_integers(inputs, STATE_FORMAT.zero_point, int8_weight)
        else:
            with model.autocast_context():
                F.linear(inputs, weight)

    with model.assume_constant_weights():  # as in a scoring job; otherwise every call would checksum the weight
        seconds = time_call(
            lambda: list(model.map_parallel(run_matmul, range(MATMUL_COUNT))), repeat_count=REPEAT_COUNT
        )
    return MATMUL_COUNT * 2 * ROW_COUNT * weight.numel() / seconds
