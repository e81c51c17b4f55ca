"""Encode the windows of many texts in padded batches of similar length, which is how a GPU runs fastest."""

import math
import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from threading import Lock
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

try:  # See modeling_tat.py for why both import forms are needed.
    if TYPE_CHECKING or not __package__:
        from backends_tat import (
            EncodedWindow,
            TorchBackend,
            WindowInputs,
            count_window_tokens,
            move_window,
            pad_windows,
            supports_direct_backend,
        )
        from parallel_tat import ResultT, defer_errors
    else:
        from .backends_tat import (
            EncodedWindow,
            TorchBackend,
            WindowInputs,
            count_window_tokens,
            move_window,
            pad_windows,
            supports_direct_backend,
        )
        from .parallel_tat import ResultT, defer_errors
except ImportError:
    raise

DEFAULT_BATCH_SIZE = 64  # windows
BATCHES_PER_GROUP = 4  # windows are sorted by length within a group; a larger one pads less, but holds more states
# Only some allocators raise `torch.OutOfMemoryError`. The others, and cuBLAS, raise a plain `RuntimeError`.
OUT_OF_MEMORY_PATTERN = re.compile("out of memory|ALLOC_FAILED|can't allocate memory")
_ATTENTION_SETTINGS_LOCK = Lock()  # they are process-wide, so overlapping blocks would restore the wrong ones


@contextmanager
def _disable_cudnn_attention(device: torch.device) -> Iterator[None]:
    """Exclude cuDNN's attention in the block. It builds a plan for each new shape, and most batches have a new one."""
    if device.type != "cuda":
        yield
        return
    backends = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    with _ATTENTION_SETTINGS_LOCK, sdpa_kernel(backends):
        yield


class Windowed(Protocol):
    """A text that is ready to be encoded."""

    @property
    def windows(self) -> Sequence[WindowInputs]:
        """Its windows, on any device. There may be none."""
        ...


WindowedT = TypeVar("WindowedT", bound=Windowed)
GroupFunction = Callable[[list[WindowedT], list[list[EncodedWindow]]], list[ResultT]]
"""Maps some texts, and the encoder's outputs for the windows of each, to one result for each text."""


@dataclass
class BatchEncoder:
    """Runs an encoder without gradients on batches of windows, across texts.

    With fp32 weights, only the matrix multiplications are in half precision. Residual sums and layer normalization stay
    in fp32, and a window whose states overflow is encoded again in fp32.

    Attributes:
        encoder: A transformers encoder in eval mode.
        compute_dtype: The dtype of the matrix multiplications.
        batch_size: The maximum number of windows in a batch, or None for `DEFAULT_BATCH_SIZE`.
    """

    encoder: Any
    compute_dtype: torch.dtype
    batch_size: int | None = None

    def map_texts(
        self, function: Callable[[WindowedT, list[EncodedWindow]], ResultT], texts: Iterable[WindowedT]
    ) -> Iterator[ResultT]:
        """Do what `map_groups` does, with a `function` of one text and the outputs for its windows."""
        return self.map_groups(lambda group, outputs: list(map(function, group, outputs)), texts)

    def map_groups(self, function: GroupFunction[WindowedT, ResultT], texts: Iterable[WindowedT]) -> Iterator[ResultT]:
        """Lazily encode consecutive groups of texts, and apply `function` to each group without gradients.

        The device runs asynchronously, so it encodes one group while the caller consumes the results of the previous
        one and `texts` produces the next. If it runs out of memory, the group and the batch are halved for the rest of
        the call.

        Args:
            function: It may be called again for the same text, after running out of memory. Its results should be on
                the CPU, so that the group's states can be freed.
            texts: The texts, which are read at most three groups ahead of the results.

        Yields:
            The results, in input order.

        Raises:
            MemoryError: If one text does not fit on the device at a batch size of 1.
            Exception: Whatever `texts` raises, after the results of all earlier texts.
        """
        group_size = BATCHES_PER_GROUP * (self.batch_size or DEFAULT_BATCH_SIZE)  # windows
        unfinished_texts, results = deque[WindowedT](), deque[ResultT]()

        def read_group(start_index: int) -> list[WindowedT]:
            """Return the group that starts at `start_index` of `unfinished_texts`, which grows as needed."""
            end_index, window_count = start_index, 0
            while window_count < group_size:
                if end_index == len(unfinished_texts):
                    if (text := next(remaining_texts, None)) is None:
                        break
                    unfinished_texts.append(text)
                window_count += len(unfinished_texts[end_index].windows) or 1
                end_index += 1
            return list(islice(unfinished_texts, start_index, end_index))

        def process_group(group: list[WindowedT]) -> Generator[ResultT, None, list[ResultT]]:
            windows = [window for text in group for window in text.windows]
            get_outputs = self._start_encoding(windows, math.ceil(group_size / BATCHES_PER_GROUP))
            while results:
                yield results.popleft()
            read_group(len(group))
            with torch.no_grad():
                outputs = iter(get_outputs())
                return function(group, [list(islice(outputs, len(text.windows))) for text in group])

        with defer_errors(texts) as remaining_texts:
            while group := read_group(0):
                try:
                    results.extend((yield from process_group(group)))
                except RuntimeError as error:
                    if not isinstance(error, torch.OutOfMemoryError) and not OUT_OF_MEMORY_PATTERN.search(str(error)):
                        raise
                    if group_size == 1:
                        yield from results
                        raise MemoryError(
                            f"The device {self.encoder.device} ran out of memory, even at one window a batch. "
                            "Free some of its memory, or use the device cpu."
                        ) from error
                    group_size //= 2
                else:
                    for _ in group:
                        unfinished_texts.popleft()
            yield from results

    @torch.no_grad()
    def _start_encoding(self, windows: Sequence[WindowInputs], batch_size: int) -> Callable[[], list[EncodedWindow]]:
        """Queue the windows on the device, and return a function that waits for their outputs, in input order."""
        device, lengths = self.encoder.device, list(map(count_window_tokens, windows))
        order = sorted(range(len(windows)), key=lengths.__getitem__, reverse=True)
        batches = [order[start : start + batch_size] for start in range(0, len(order), batch_size)]
        # A copy to the device waits for all queued work, so every batch is copied before the first one is run.
        batch_inputs = [pad_windows([windows[index] for index in batch], self.encoder) for batch in batches]
        is_mixed = self.compute_dtype != self.encoder.dtype
        autocast = torch.autocast(device.type, self.compute_dtype if is_mixed else None, enabled=is_mixed)
        with autocast, _disable_cudnn_attention(device):
            batch_states = [self._encode_batch(**inputs) for inputs in batch_inputs]

        def get_outputs() -> list[EncodedWindow]:
            outputs = {}
            for batch, states in zip(batches, batch_states, strict=True):
                finite_mask = states.sum((1, 2), dtype=torch.float32).isfinite().tolist()
                for row, (index, is_finite) in enumerate(zip(batch, finite_mask, strict=True)):
                    outputs[index] = EncodedWindow(states[row, : lengths[index]])
                    if is_mixed and not is_finite:
                        window = move_window(windows[index], device)
                        (outputs[index],) = TorchBackend(self.encoder, self.encoder.dtype).encode_windows([window])
            return [outputs[index] for index in range(len(windows))]

        return get_outputs

    @cached_property
    def _has_stock_layers(self) -> bool:
        return supports_direct_backend(self.encoder)

    def _encode_batch(self, attention_mask: Tensor, **inputs: Tensor) -> Tensor:
        """Return the last hidden states, of shape (windows, tokens, hidden), for the result of `pad_windows`."""
        if not self._has_stock_layers:
            return self.encoder(**inputs, attention_mask=attention_mask, output_hidden_states=False).last_hidden_state
        # The encoder's own `forward` inspects the mask's values, which waits for the device in every batch.
        embeddings = self.encoder.embeddings(**inputs)
        attention_bias = attention_mask[:, None, None].to(self.compute_dtype).log()  # 0 for tokens, -inf for padding
        return self.encoder.encoder(embeddings, attention_mask=attention_bias)[0]
