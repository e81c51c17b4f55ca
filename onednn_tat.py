"""Faster linear and attention kernels for CPUs with AVX-512.

Linear layers run on oneDNN with prepacked weights, through private torch operators. Those are probed on first use,
never at import, and `is_onednn_available` is false if they are missing or have changed.
"""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

try:  # See modeling_tat.py for why both import forms are needed.
    if TYPE_CHECKING or not __package__:
        from weight_cache_tat import get_prepacked_weights
    else:
        from .weight_cache_tat import get_prepacked_weights
except ImportError:
    raise

PREPACK_ROW_HINT = 256  # the number of input rows for which oneDNN optimizes a weight's layout


def has_avx512() -> bool:
    """Return whether the CPU has AVX-512. With only AVX2, torch's default matmul is faster than oneDNN's."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


def has_native_bf16() -> bool:
    """Return whether the CPU has AVX-512 bf16 instructions, or False if torch cannot tell."""
    return getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()


def has_amx() -> bool:
    """Return whether the CPU has AMX instructions, or False if torch cannot tell."""
    return getattr(torch.cpu, "_is_amx_tile_supported", lambda: False)()


@cache
def _probe_onednn_linear(dtype: torch.dtype) -> bool:
    """Return whether the private operators exist and compute a small linear layer correctly in `dtype`."""
    weight = torch.arange(12, dtype=dtype, device="cpu").view(3, 4)
    inputs, bias = weight[:2].clone(), weight[:, 0].clone()
    try:
        if dtype == torch.bfloat16 and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
            return False
        outputs = _call_onednn_linear(inputs, _prepack_weight(weight), bias)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return outputs.tolist() == [[14, 42, 70], [38, 130, 222]]


def can_call_onednn(device: torch.device) -> bool:
    """Return whether oneDNN's private operators may be called now on tensors on `device`."""
    if device.type != "cpu" or torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    # The operators have no functorch rules. If torch cannot tell whether a transform is active, assume that one is.
    if getattr(torch._C, "_are_functorch_transforms_active", lambda: True)():
        return False
    return bool(torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled)


def is_onednn_available(device: torch.device, dtype: torch.dtype) -> bool:
    """Return whether the kernels of this module can run now, and are faster than torch's defaults.

    Args:
        device: The encoder's device.
        dtype: The dtype of the matrix multiplications.
    """
    is_supported = dtype in (torch.float32, torch.bfloat16) and can_call_onednn(device)
    return is_supported and has_avx512() and _probe_onednn_linear(dtype)


def _prepack_weight(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), PREPACK_ROW_HINT)


def _call_onednn_linear(inputs: Tensor, prepacked_weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), prepacked_weight, bias, "none", [], "")


def _run_cached_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None, transposed: bool = False) -> Tensor:
    def prepack_values(values: Tensor) -> Tensor:
        return _prepack_weight((values.T if transposed else values).to(inputs.dtype))

    return _call_onednn_linear(
        inputs, get_prepacked_weights([weight], (inputs.dtype, transposed), prepack_values), bias
    )


class _OneDnnLinear(torch.autograd.Function):
    """The differentiable form of the kernel, so that scores do not depend on whether gradients are enabled."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        ctx.save_for_backward(inputs if weight.requires_grad else None)
        return _run_cached_linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        (inputs,) = ctx.saved_tensors
        needs_input_grad, needs_weight_grad, needs_bias_grad = ctx.needs_input_grad
        grad_input = None
        if needs_input_grad and torch.is_grad_enabled():  # only torch's matmul supports a second derivative
            grad_input = grad_output @ ctx.weight.to(grad_output.dtype)
        elif needs_input_grad:
            grad_input = _run_cached_linear(grad_output, ctx.weight, transposed=True)
        grad_weight = grad_output.T @ inputs if needs_weight_grad else None
        return grad_input, grad_weight, grad_output.sum(0) if needs_bias_grad else None


def run_onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Compute `F.linear` in the dtype of `inputs`, caching the prepacked weight.

    Args:
        inputs: Shape (rows, in_features).
        weight: A long-lived parameter, of shape (out_features, in_features).
        bias: Shape (out_features,), or None.

    Returns:
        Shape (rows, out_features).
    """
    linear = _OneDnnLinear.apply if torch.is_grad_enabled() else _run_cached_linear
    return linear(inputs, weight, None if bias is None else bias.to(inputs.dtype))


def count_padding_rows(row_count: int) -> int:
    """Return the rows to add to reach a bucket size. oneDNN compiles a kernel per shape, at 2 ms and 0.7 MB each."""
    return -row_count % (8 if row_count <= 512 else 64)


def pad_to_bucket(tensor: Tensor) -> Tensor:
    """Append zero rows to a tensor of shape (..., rows, features), up to the next bucket size."""
    if not (padding_count := count_padding_rows(tensor.shape[-2])):
        return tensor
    return torch.cat([tensor, tensor.new_zeros(*tensor.shape[:-2], padding_count, tensor.shape[-1])], -2)


def compute_unfused_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float | None,
    dropout: Callable[[Tensor], Tensor] = lambda weights: weights,
    key_count: int | None = None,
) -> Tensor:
    """Compute attention as two matmuls, which stay in bf16 where torch's fused kernel would upcast to fp32.

    Args:
        query: Shape (..., tokens, head_size).
        key: Shape (..., tokens, head_size).
        value: Shape (..., tokens, head_size).
        scale: The multiplier of the logits. None is 1 / sqrt(head_size).
        dropout: A function to apply to the attention weights.
        key_count: The number of leading keys that are not padding. None is all of them.

    Returns:
        Shape (..., tokens, head_size).
    """
    logits = pad_to_bucket(query * (scale or query.shape[-1] ** -0.5)) @ pad_to_bucket(key).mT
    with torch.no_grad():  # masked keys have weight 0, so their gradient is 0 too
        logits[..., key_count or key.shape[-2] :] = -torch.inf
    return (dropout(logits.softmax(-1)) @ pad_to_bucket(value))[..., : query.shape[-2], :]


def compute_attention(query: Tensor, key: Tensor, value: Tensor, key_count: int, scale: float | None = None) -> Tensor:
    """Compute attention with the fastest kernel. The arguments are those of `compute_unfused_attention`.

    In bf16, torch's fused kernel is faster only with AMX, and only in the forward pass.
    """

    def compute_fused_attention() -> Tensor:
        padded_query, padded_key, padded_value = map(pad_to_bucket, (query, key, value))
        mask = key.new_zeros(1, padded_key.shape[-2])
        mask[:, key_count:] = -torch.inf
        output = F.scaled_dot_product_attention(padded_query, padded_key, padded_value, mask, scale=scale)
        return output[..., : query.shape[-2], :]

    if query.dtype != torch.bfloat16 or (has_amx() and not torch.is_grad_enabled()):
        return compute_fused_attention()
    output = compute_unfused_attention(query, key, value, scale, key_count=key_count)
    if has_amx():  # take the fused kernel's values, so that scores do not depend on whether gradients are enabled
        with torch.no_grad():
            output.copy_(compute_fused_attention())
    return output


class OneDnnMode(TorchFunctionMode):
    """A context in which this thread's `F.linear` and unmasked bf16 attention calls use the kernels of this module.

    Args:
        dtype: The dtype of the matrix multiplications.
        training: Whether the encoder is in training mode. Trainable weights then change at every step, so they are
            not prepacked.
    """

    def __init__(self, dtype: torch.dtype, training: bool = False) -> None:
        super().__init__()
        self.dtype, self.training = dtype, training

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is F.linear:
            return self._run_linear(*args, **kwargs)
        if func is F.scaled_dot_product_attention and self.dtype == torch.bfloat16 and len(args) == 3:
            query, key, value = args
            if kwargs.get("attn_mask") is None and not kwargs.get("dropout_p") and not kwargs.get("is_causal"):
                if self.training:
                    return compute_unfused_attention(query, key, value, kwargs.get("scale"))
                return compute_attention(query, key, value, key.shape[-2], kwargs.get("scale"))
        return func(*args, **kwargs)

    def _run_linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        # Prepacking is slower overall for a temporary tensor, or for a weight that changes at every step.
        if type(weight) is not nn.Parameter or (self.training and weight.requires_grad):
            return F.linear(input, weight, bias)
        rows = input.to(self.dtype).reshape(-1, input.shape[-1])
        outputs = run_onednn_linear(pad_to_bucket(rows), weight, bias)
        return outputs[: len(rows)].view(*input.shape[:-1], len(weight))
