"""Back ends, which run the encoder on windows of tokens. `select_backend` chooses one for each call."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

try:  # See modeling_tat.py for why both import forms are needed.
    if TYPE_CHECKING or not __package__:
        from int8_tat import ACTIVATION_FORMAT, STATE_FORMAT, has_int8_kernel, has_int8_weights, run_int8_linears
        from onednn_tat import (
            OneDnnMode,
            can_call_onednn,
            compute_attention,
            has_native_bf16,
            is_onednn_available,
            pad_to_bucket,
            run_onednn_linear,
        )
        from parallel_tat import InputT, ResultT, map_in_threads
        from weight_cache_tat import assume_constant_weights, get_constant_weights_scope
    else:
        from .int8_tat import ACTIVATION_FORMAT, STATE_FORMAT, has_int8_kernel, has_int8_weights, run_int8_linears
        from .onednn_tat import (
            OneDnnMode,
            can_call_onednn,
            compute_attention,
            has_native_bf16,
            is_onednn_available,
            pad_to_bucket,
            run_onednn_linear,
        )
        from .parallel_tat import InputT, ResultT, map_in_threads
        from .weight_cache_tat import assume_constant_weights, get_constant_weights_scope
except ImportError:
    raise

INT8_WEIGHTS_KEY = "int8_weights"  # true in the config of an encoder with weights from `round_weight`
UNBATCHED_DEVICE_TYPES = ("cpu", "meta")  # a model whose weights Accelerate has offloaded reports "meta"
HOOK_REGISTRIES = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
# After one call with `output_hidden_states=True`, transformers leaves hooks from this module on the encoder. They do
# nothing outside such a call.
OUTPUT_CAPTURING_MODULE = "transformers.utils.output_capturing"

WindowInputs = dict[str, Tensor]
"""One unpadded window: `input_ids` (tokens,) or `inputs_embeds` (tokens, hidden), and optionally `token_type_ids`."""


@dataclass
class EncodedWindow:
    """The encoder's output for one window.

    Attributes:
        last_hidden_state: Shape (tokens, hidden).
        hidden_states: If requested, the output of the embeddings and of each layer, each of shape (tokens, hidden).
    """

    last_hidden_state: Tensor
    hidden_states: tuple[Tensor, ...] = ()


class EncoderBackend(Protocol):
    """A way to run the encoder. A window's output must not depend on the other windows of the call."""

    def encode_windows(
        self, windows: Sequence[WindowInputs], output_hidden_states: bool = False
    ) -> list[EncodedWindow]:
        """Run the encoder.

        Args:
            windows: Windows of any lengths, each with its start and end tokens.
            output_hidden_states: Whether to return every layer's output too.

        Returns:
            One output for each window, in order.
        """
        ...


@dataclass
class TorchBackend:
    """Runs the encoder's own `forward` on one unpadded window at a time, so scores are independent of the batch.

    Attributes:
        encoder: A transformers encoder.
        compute_dtype: The dtype of the matrix multiplications.
    """

    encoder: Any
    compute_dtype: torch.dtype

    def encode_windows(
        self, windows: Sequence[WindowInputs], output_hidden_states: bool = False
    ) -> list[EncodedWindow]:
        """See `EncoderBackend.encode_windows`."""
        encode_window = partial(self._encode_window, output_hidden_states=output_hidden_states)
        if output_hidden_states:  # some transformers releases patch the encoder's layers during such a call
            return list(map(encode_window, windows))
        return map_keeping_grad_mode(self.encoder, encode_window, windows)

    def _encode_window(self, window: WindowInputs, output_hidden_states: bool) -> EncodedWindow:
        with create_autocast_context(self.encoder, self.compute_dtype):
            outputs = self.encoder(**_add_batch_dimension(window), output_hidden_states=output_hidden_states)
        return _select_window(outputs, 0, outputs.last_hidden_state.shape[1])


class DirectBackend(TorchBackend, ABC):
    """Runs RoBERTa's or BERT's layers itself, on a subclass's kernels. Residual sums stay in the encoder's dtype."""

    @abstractmethod
    def _run_linears(self, inputs: Tensor, *layers: nn.Linear) -> Sequence[Tensor]:
        """Return each layer's output for `inputs`, of shape (rows, in_features)."""

    def _project_activations(self, activations: Tensor, layer: nn.Linear) -> Tensor:
        return self._run_linears(activations, layer)[0]

    def _pad_states(self, hidden_states: Tensor) -> Tensor:
        return hidden_states

    def _compute_attention(
        self, query: Tensor, key: Tensor, value: Tensor, key_count: int, scale: float | None
    ) -> Tensor:
        return F.scaled_dot_product_attention(query, key, value, scale=scale)

    def _encode_window(self, window: WindowInputs, output_hidden_states: bool) -> EncodedWindow:
        with torch.autocast("cpu", enabled=False):
            embeddings = self.encoder.embeddings(**_add_batch_dimension(window))[0]
            token_count, hidden_states = len(embeddings), self._pad_states(embeddings)
            layer_outputs = [embeddings] if output_hidden_states else []
            for layer in self.encoder.encoder.layer:
                hidden_states = self._run_layer(layer, hidden_states, token_count)
                if output_hidden_states:
                    layer_outputs.append(hidden_states[:token_count])
        return EncodedWindow(hidden_states[:token_count], tuple(layer_outputs))

    def _run_layer(self, layer: Any, hidden_states: Tensor, token_count: int) -> Tensor:
        """Run one transformer layer on states of shape (padded tokens, hidden)."""
        attention, head_count = layer.attention.self, self.encoder.config.num_attention_heads
        query, key, value = (
            projection.unflatten(1, (head_count, -1)).transpose(0, 1)[None]
            for projection in self._run_linears(hidden_states, attention.query, attention.key, attention.value)
        )  # each (1, heads, padded tokens, head size)
        context = self._compute_attention(query, key, value, token_count, getattr(attention, "scaling", None))
        (outputs,) = self._run_linears(
            context.transpose(1, 2).reshape(hidden_states.shape), layer.attention.output.dense
        )
        hidden_states = layer.attention.output.LayerNorm(hidden_states + outputs)
        (outputs,) = self._run_linears(hidden_states, layer.intermediate.dense)
        outputs = self._project_activations(layer.intermediate.intermediate_act_fn(outputs), layer.output.dense)
        return layer.output.LayerNorm(hidden_states + outputs)


class OneDnnBackend(DirectBackend):
    """Runs the layers on oneDNN's floating-point kernels.

    Under `OneDnnMode`, the encoder's own code pads and casts for every matmul, and holds the GIL for a quarter of its
    time. This back end pads once per window.
    """

    def _pad_states(self, hidden_states: Tensor) -> Tensor:
        return pad_to_bucket(hidden_states)

    def _compute_attention(
        self, query: Tensor, key: Tensor, value: Tensor, key_count: int, scale: float | None
    ) -> Tensor:
        return compute_attention(query, key, value, key_count, scale)

    def _run_linears(self, inputs: Tensor, *layers: nn.Linear) -> Sequence[Tensor]:
        inputs = inputs.to(self.compute_dtype)
        return [run_onednn_linear(inputs, layer.weight, layer.bias) for layer in layers]


class Int8Backend(DirectBackend):
    """Runs the linear layers in int8, and everything else in fp32."""

    def _run_linears(self, inputs: Tensor, *layers: nn.Linear) -> Sequence[Tensor]:
        return run_int8_linears(inputs, layers, STATE_FORMAT)

    def _project_activations(self, activations: Tensor, layer: nn.Linear) -> Tensor:
        return run_int8_linears(activations, [layer], ACTIVATION_FORMAT)[0]


@dataclass
class PaddedBatchBackend:
    """Runs all windows as one padded batch, which is faster for training. The caller's autocast sets the precision.

    Attributes:
        encoder: A transformers encoder.
    """

    encoder: Any

    def encode_windows(
        self, windows: Sequence[WindowInputs], output_hidden_states: bool = False
    ) -> list[EncodedWindow]:
        """See `EncoderBackend.encode_windows`."""
        outputs = self.encoder(**pad_windows(windows, self.encoder), output_hidden_states=output_hidden_states)
        return [_select_window(outputs, index, count_window_tokens(window)) for index, window in enumerate(windows)]


def count_window_tokens(window: WindowInputs) -> int:
    """Return the length of `window`, including its special tokens."""
    return next(iter(window.values())).shape[0]


def move_window(window: WindowInputs, device: torch.device) -> WindowInputs:
    """Return the tensors of `window` on `device`."""
    return {name: tensor.to(device) for name, tensor in window.items()}


def pad_windows(windows: Sequence[WindowInputs], encoder: Any) -> dict[str, Tensor]:
    """Return `windows` as one batch of `encoder`'s keyword arguments, with an `attention_mask`, on its device."""
    padding_values = {"input_ids": encoder.config.pad_token_id}
    batch = {
        name: pad_sequence([window[name] for window in windows], True, padding_values.get(name, 0))
        for name in windows[0]
    }
    lengths = torch.tensor([count_window_tokens(window) for window in windows])
    batch["attention_mask"] = (torch.arange(int(lengths.max())) < lengths[:, None]).long()
    return move_window(batch, encoder.device)


def prefers_batches(device: torch.device) -> bool:
    """Return whether `device` is fastest on padded half-precision batches, instead of on one window per thread."""
    return device.type not in UNBATCHED_DEVICE_TYPES


def _add_batch_dimension(window: WindowInputs) -> dict[str, Tensor]:
    return {name: tensor[None] for name, tensor in window.items()}


def _select_window(outputs: Any, index: int, length: int) -> EncodedWindow:
    """Take one window, without its padding, from a transformers output."""
    hidden_states = tuple(layer[index, :length] for layer in outputs.hidden_states or ())
    return EncodedWindow(outputs.last_hidden_state[index, :length], hidden_states)


def select_backend(encoder: Any, compute_dtype: torch.dtype, training: bool = False) -> EncoderBackend:
    """Return the fastest back end that is correct for the encoder's current state.

    Args:
        encoder: A transformers encoder.
        compute_dtype: The dtype of the matrix multiplications at inference.
        training: Whether the model is in training mode.

    Returns:
        `PaddedBatchBackend` in training mode, and otherwise a `DirectBackend` if one is usable, or else `TorchBackend`.
    """
    if training:
        return PaddedBatchBackend(encoder)
    can_use_int8 = compute_dtype == torch.int8 and can_call_onednn(encoder.device)
    if can_use_int8 and supports_direct_backend(encoder) and has_int8_weights(encoder):
        return Int8Backend(encoder, compute_dtype)
    compute_dtype = encoder.dtype if compute_dtype == torch.int8 else compute_dtype
    if is_onednn_available(encoder.device, compute_dtype) and supports_direct_backend(encoder):
        return OneDnnBackend(encoder, compute_dtype)
    return TorchBackend(encoder, compute_dtype)


def select_compute_dtype(encoder: Any, precision: str) -> torch.dtype:
    """Return the dtype of the encoder's matrix multiplications.

    Args:
        encoder: A transformers encoder.
        precision: "fp32", "bf16", "int8", or "auto" for fp16 on a GPU, bf16 on a CPU that has native support, and
            otherwise int8. Only an encoder whose config has `INT8_WEIGHTS_KEY` supports int8, and only on an x86 CPU.

    Returns:
        The dtype that `precision` selects if the encoder supports it, and otherwise the dtype of the encoder's weights.
    """
    # DeBERTa v1's attention mask overflows under autocast, and fp16 weights cannot be mixed with bf16.
    if encoder.config.model_type == "deberta" or encoder.dtype == torch.float16:
        return encoder.dtype
    if prefers_batches(encoder.device) and precision == "auto":
        # fp16 has three more bits of precision than bf16, and every GPU supports it.
        can_autocast = encoder.dtype == torch.float32 and torch.amp.is_autocast_available(encoder.device.type)
        return torch.float16 if can_autocast else encoder.dtype
    if precision == "bf16" or (precision == "auto" and encoder.device.type == "cpu" and has_native_bf16()):
        return torch.bfloat16
    is_rounded = getattr(encoder.config, INT8_WEIGHTS_KEY, False) and encoder.dtype == torch.float32
    # The probe's result is cached, so it must not run under a tracer, where it would fail.
    if precision != "fp32" and is_rounded and can_call_onednn(encoder.device) and has_int8_kernel():
        return torch.int8
    return encoder.dtype


@contextmanager
def create_autocast_context(encoder: Any, compute_dtype: torch.dtype, use_onednn: bool = True) -> Iterator[None]:
    """Run the encoder's own code in `compute_dtype` inside the block.

    For fp16 and int8 it runs in the weights' dtype. Gradients underflow in fp16, so only `BatchEncoder` casts to it.

    Args:
        encoder: A transformers encoder.
        compute_dtype: The dtype of the matrix multiplications.
        use_onednn: Whether to use the oneDNN kernels where they are available.
    """
    compute_dtype = encoder.dtype if compute_dtype == torch.int8 else compute_dtype
    use_onednn = use_onednn and is_onednn_available(encoder.device, compute_dtype)
    kernels = OneDnnMode(compute_dtype, encoder.training) if use_onednn else nullcontext()
    device_type = "cpu" if encoder.device.type == "meta" else encoder.device.type  # offloaded weights report "meta"
    with torch.autocast(device_type, torch.bfloat16, enabled=compute_dtype == torch.bfloat16), kernels:
        yield


def create_constant_weights_context(model: nn.Module) -> AbstractContextManager[None]:
    """Return `assume_constant_weights()`, unless `model` has hooks, which could change a weight at any time."""
    # A nested block would only repeat the outer one, so it skips the search for hooks.
    return nullcontext() if get_constant_weights_scope() or has_user_hooks(model) else assume_constant_weights()


def has_user_hooks(model: nn.Module) -> bool:
    """Return whether `model` has a forward or backward hook, or True if torch's private registries are missing."""
    try:
        registries = [getattr(nn.modules.module, f"_global{name}") for name in HOOK_REGISTRIES]
        registries += [getattr(module, name) for module in model.modules() for name in HOOK_REGISTRIES]
    except AttributeError:
        return True
    hooks = [hook for registry in registries if registry for hook in list(registry.values())]
    return any(getattr(hook, "__module__", None) != OUTPUT_CAPTURING_MODULE for hook in hooks)


def supports_direct_backend(encoder: Any) -> bool:
    """Return whether `DirectBackend` equals the encoder's `forward`: no hooks, adapters, quantization or dropout."""
    config, stock_modules = encoder.config, (type(encoder).__module__, "transformers.activations")
    if config.model_type not in ("roberta", "bert") or config.is_decoder:
        return False
    if getattr(config, "position_embedding_type", None) not in (None, "absolute"):
        return False

    def is_unmodified(module: nn.Module) -> bool:
        module_type = type(module)
        if module.training or "forward" in vars(module):
            return False
        if module_type is nn.Linear:
            return type(module.weight) is nn.Parameter
        return module_type in (nn.LayerNorm, nn.Dropout, nn.ModuleList) or module_type.__module__ in stock_modules

    has_stock_layers = all(map(is_unmodified, encoder.encoder.modules()))
    return has_stock_layers and "forward" not in vars(encoder) and not has_user_hooks(encoder)


def map_without_grad(model: Any, function: Callable[[InputT], ResultT], inputs: Iterable[InputT]) -> Iterator[ResultT]:
    """Lazily apply `function`, which runs `model`, to each input without gradients, in threads where that is safe.

    Args:
        model: A transformers model. Threads are used on a CPU in eval mode, unless hooks expect calls in order.
        function: The work for one input.
        inputs: The inputs.

    Returns:
        The results, in input order.
    """
    if model.device.type != "cpu" or model.training:
        return map(torch.no_grad()(function), inputs)
    return map_in_threads(function, inputs, must_run_serially=partial(has_user_hooks, model))


def map_keeping_grad_mode(model: Any, function: Callable[[InputT], ResultT], inputs: Sequence[InputT]) -> list[ResultT]:
    """Map `function` over `inputs` in the caller's grad mode. The arguments are those of `map_without_grad`.

    Returns:
        The results, in input order. Threads are used only if gradients are disabled.
    """
    if torch.is_grad_enabled() or len(inputs) == 1:
        return list(map(function, inputs))
    return list(map_without_grad(model, function, inputs))


def compute_first_token_attention(encoder: Any, compute_dtype: torch.dtype, windows: Sequence[WindowInputs]) -> Tensor:
    """Return the last layer's attention from each window's first token, averaged over heads.

    Args:
        encoder: A transformers encoder.
        compute_dtype: The dtype of the matrix multiplications.
        windows: The windows of one essay.

    Returns:
        The weights of all windows' tokens, of shape (tokens,). They sum to 1.
    """
    # Only eager attention returns its weights. Switch a copy that shares the tensors, as other threads may be
    # running the encoder.
    shared_tensors = {id(tensor): tensor for tensor in (*encoder.parameters(), *encoder.buffers())}
    eager_encoder = copy.deepcopy(encoder, shared_tensors)
    if hasattr(eager_encoder, "set_attn_implementation"):  # transformers 4.51 falls back to eager by itself
        eager_encoder.set_attn_implementation("eager")
    with create_autocast_context(encoder, compute_dtype):
        inputs = (_add_batch_dimension(move_window(window, encoder.device)) for window in windows)
        outputs = (eager_encoder(**window, output_attentions=True) for window in inputs)
        weights = torch.cat([output.attentions[-1][0, :, 0].float().mean(0) for output in outputs])
    return weights / weights.sum()
