"""An adapter as plain tensors: the difference between a built-in encoder and the pinned one."""

import math
import sys
from typing import Any

import torch
from torch import Tensor, nn

from int8_tat import round_weight

# "<layer>.down" has shape (rank, in_features). "<layer>.up" has shape (out_features, rank) and includes LoRA's scaling.
# "<transformer layer>.neurons" lists the feed-forward neurons to keep. A key that names a parameter replaces it.
# "<layer>.steps" has shape (in_features,). The layer's weight is finally rounded to those column steps, for int8.
type Adapter = dict[str, Tensor]

NEURONS_SUFFIX, STEPS_SUFFIX = ".neurons", ".steps"


def extract_adapter(encoder: nn.Module) -> Adapter:
    """Extract the LoRA matrices that PEFT has injected into an encoder.

    Args:
        encoder: An encoder whose LoRA layers have not been merged and unloaded.

    Returns:
        The matrices, detached and on the CPU. The adapter is empty if `encoder` has no LoRA layer.
    """
    adapter, modules = {}, dict[str, Any](encoder.named_modules())
    for name, layer in modules.items():
        if hasattr(layer, "lora_A"):
            adapter[f"{name}.down"] = layer.lora_A["default"].weight.detach().cpu()
            adapter[f"{name}.up"] = layer.lora_B["default"].weight.detach().cpu() * layer.scaling["default"]
    return adapter


@torch.no_grad()
def merge_adapter(encoder: Any, adapter: Adapter) -> None:
    """Apply an adapter in place. For LoRA matrices this equals PEFT's merge, but PEFT takes seconds to import.

    The result has the same bits on every machine, which the model's revision depends on.

    Args:
        encoder: The encoder to modify, without PEFT layers. Its config gets the new feed-forward width.
        adapter: The adapter.
    """
    for key, indices in adapter.items():
        if key.endswith(NEURONS_SUFFIX):
            _select_neurons(encoder.get_submodule(key.removesuffix(NEURONS_SUFFIX)), indices)
            encoder.config.intermediate_size = len(indices)
    for key, tensor in adapter.items():
        name, _, suffix = key.rpartition(".")
        if suffix == "up":
            encoder.get_parameter(f"{name}.weight").add_(_multiply_exactly(tensor, adapter[f"{name}.down"]))
        elif suffix in ("weight", "bias"):
            encoder.get_parameter(key).copy_(tensor)
    for key, column_steps in adapter.items():
        if key.endswith(STEPS_SUFFIX):
            weight = encoder.get_submodule(key.removesuffix(STEPS_SUFFIX)).weight
            weight.copy_(round_weight(weight, column_steps))


def _select_neurons(layer: Any, indices: Tensor) -> None:
    """Keep the feed-forward neurons `indices` of a RoBERTa layer."""
    intermediate, output = layer.intermediate.dense, layer.output.dense
    intermediate.weight, intermediate.bias = (nn.Parameter(tensor[indices]) for tensor in intermediate.parameters())
    output.weight = nn.Parameter(output.weight.index_select(1, indices))
    intermediate.out_features = output.in_features = len(indices)


def _multiply_exactly(up: Tensor, down: Tensor) -> Tensor:
    """Return `up @ down` in fp32, independently of the order in which a BLAS library adds the products.

    Both factors are rounded to fixed point, with few enough bits that every partial sum is exact in fp64.
    """
    bit_count = (sys.float_info.mant_dig - len(down).bit_length()) // 2

    def round_to_fixed_point(matrix: Tensor) -> Tensor:
        step = math.ldexp(1, math.frexp(matrix.abs().max().item())[1] - bit_count)
        return (matrix.double() / step).round() * step

    return (round_to_fixed_point(up) @ round_to_fixed_point(down)).float()
