"""Sequence packing for training on a CPU: a batch's windows are concatenated, so no time is spent on padding."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AttentionInterface

from backends_tat import EncodedWindow, WindowInputs, count_window_tokens
from modeling_tat import RobertaForTraitAwareScoring
from onednn_tat import compute_unfused_attention, count_padding_rows

PACKED_ATTENTION_NAME = "packed_windows"
SUPPORTED_MODEL_TYPES = ("roberta", "bert")


def _compute_packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    window_lengths: list[int],
    dropout: float,
    scaling: float,
    **kwargs: Any,
) -> tuple[Tensor, None]:
    """Attend within each window. Inputs are (1, heads, tokens, head size), and the output swaps heads and tokens."""
    window_queries, window_keys, window_values = (tensor.split(window_lengths, dim=2) for tensor in (query, key, value))
    outputs = []
    for window_inputs in zip(window_queries, window_keys, window_values, strict=True):
        if dropout:  # with dropout, torch's fused CPU kernel would fall back to fp32
            output = compute_unfused_attention(*window_inputs, scaling, partial(F.dropout, p=dropout))
        else:
            output = F.scaled_dot_product_attention(*window_inputs, scale=scaling)
        outputs.append(output.transpose(1, 2))
    return torch.cat(outputs, dim=1), None


AttentionInterface.register(PACKED_ATTENTION_NAME, _compute_packed_attention)


@dataclass
class PackedSequenceBackend:
    """An `EncoderBackend` that runs all windows as one sequence. The caller's autocast sets the precision.

    Attributes:
        encoder: A RoBERTa or BERT encoder whose attention implementation is `PACKED_ATTENTION_NAME`.
    """

    encoder: Any

    def encode_windows(
        self, windows: Sequence[WindowInputs], output_hidden_states: bool = False
    ) -> list[EncodedWindow]:
        """See `EncoderBackend.encode_windows`."""
        packed_windows = _append_filler_window(windows)
        lengths = [count_window_tokens(window) for window in packed_windows]
        config = self.encoder.config
        first_position = config.pad_token_id + 1 if config.model_type == "roberta" else 0
        position_ids = first_position + torch.cat([torch.arange(length) for length in lengths])
        inputs = {"position_ids": position_ids, "token_type_ids": torch.zeros_like(position_ids)}
        inputs |= {name: torch.cat([window[name] for window in packed_windows]) for name in windows[0]}
        outputs = self.encoder(
            **{name: tensor[None] for name, tensor in inputs.items()},
            window_lengths=lengths,
            output_hidden_states=output_hidden_states,
        )
        last_hidden_states = outputs.last_hidden_state[0].split(lengths)
        layer_outputs = [layer_output[0].split(lengths) for layer_output in outputs.hidden_states or ()]
        return [
            EncodedWindow(last_hidden_states[index], tuple(layer_output[index] for layer_output in layer_outputs))
            for index in range(len(windows))
        ]


def _append_filler_window(windows: Sequence[WindowInputs]) -> list[WindowInputs]:
    """Round the total length up to a bucket size, as oneDNN compiles a kernel per shape. The filler is discarded."""
    filler_length = count_padding_rows(sum(map(count_window_tokens, windows)))
    longest_window = max(windows, key=count_window_tokens)
    if not 0 < filler_length <= count_window_tokens(longest_window):
        return list(windows)
    return [*windows, {name: tensor[:filler_length] for name, tensor in longest_window.items()}]


@contextmanager
def use_sequence_packing(model: RobertaForTraitAwareScoring) -> Iterator[None]:
    """Make `model` use `PackedSequenceBackend` inside the block, if it is a RoBERTa or a BERT on a CPU.

    Args:
        model: The model. With gradient checkpointing, its backward passes must be inside the block too.
    """
    encoder = model.roberta
    if encoder.device.type != "cpu" or encoder.config.model_type not in SUPPORTED_MODEL_TYPES:
        yield
        return
    original_attention, original_backend = encoder.config._attn_implementation, model.encoder_backend
    encoder.set_attn_implementation(PACKED_ATTENTION_NAME)
    model.encoder_backend = PackedSequenceBackend(encoder)
    try:
        yield
    finally:
        encoder.set_attn_implementation(original_attention)
        model.encoder_backend = original_backend
