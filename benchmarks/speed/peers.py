"""The peers: encoders in transformers, ONNX Runtime and OpenVINO, each in its fastest configuration."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import batched
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

from backends_tat import EncodedWindow, PaddedBatchBackend, WindowInputs
from benchmarks.speed.context import MAX_PEER_TOKENS, PRECISION_NAMES
from benchmarks.speed.onnxruntime_client import OnnxRuntimeClient
from benchmarks.speed.timing import EncoderSpec, time_call
from essay_tat.checkpoints.encoders import download_encoder

CPU_COUNT = os.process_cpu_count() or 1
# Peers are timed on this many copies of one window, which need no padding and leave no core idle, as in a large job.
COPY_COUNT = max(4, 2 * CPU_COUNT)
BATCH_SIZES = sorted({1, CPU_COUNT, COPY_COUNT})
STREAM_COUNTS = sorted({1, CPU_COUNT})
TRIAL_COUNT = 2


@dataclass(frozen=True)
class Peer:
    """An encoder in some runtime. It is an `EncoderBackend` for calls from one thread.

    Attributes:
        runtime: The library that runs the encoder.
        setting: The runtime's batch size or concurrency.
        spec: The encoder's depth and precision.
        compute_states: Maps windows to their last hidden states, each of shape (tokens, hidden).
        close: Releases the runtime.
    """

    runtime: str
    setting: str
    spec: EncoderSpec
    compute_states: Callable[[Sequence[WindowInputs]], list[Tensor]]
    close: Callable[[], object] = lambda: None

    def encode_windows(
        self, windows: Sequence[WindowInputs], output_hidden_states: bool = False
    ) -> list[EncodedWindow]:
        """See `EncoderBackend.encode_windows`. Only the last hidden state is available."""
        with torch.no_grad():
            return [EncodedWindow(states) for states in self.compute_states(windows)]

    def time_window(self, window: WindowInputs) -> float:
        """Return the seconds per window, when encoding `COPY_COUNT` copies of `window`."""
        return time_call(self.encode_windows, [window] * COPY_COUNT) / COPY_COUNT


def select_fastest_peer(candidates: Iterator[Peer], window: WindowInputs) -> Peer:
    """Time each of `candidates` on `window`, alternately. Return the fastest, and close the others."""
    peers = list(candidates)
    for peer in peers:
        peer.encode_windows([window] * CPU_COUNT)  # warm-up
    if len(peers) == 1:
        return peers[0]
    peers.remove(fastest_peer := min(peers * TRIAL_COUNT, key=lambda peer: peer.time_window(window)))
    for peer in peers:
        peer.close()
    return fastest_peer


class BaselineModel(nn.Module):
    """All 12 layers of roberta-base, with mean pooling and a linear readout.

    Args:
        dtype: The dtype of the weights.
        trait_count: The number of outputs.
    """

    def __init__(self, dtype: torch.dtype = torch.float32, trait_count: int = 1) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(download_encoder(), dtype=dtype, add_pooling_layer=False)
        self.readout = nn.Linear(self.encoder.config.hidden_size, trait_count, dtype=dtype)
        self.eval()

    @property
    def spec(self) -> EncoderSpec:
        """The encoder's depth and precision."""
        return EncoderSpec.from_config(self.encoder.config.to_dict(), PRECISION_NAMES[self.encoder.dtype])

    def compute_pooled_states(self, **inputs: Tensor | None) -> Tensor:
        """Run the encoder on `inputs`, and return its mean last hidden state, of shape (batch, hidden)."""
        return self.encoder(**inputs).last_hidden_state.mean(1)

    def forward(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """Map inputs of shape (batch, tokens) to scores of shape (batch, traits)."""
        return self.readout(self.compute_pooled_states(input_ids=input_ids, attention_mask=attention_mask))


@cache
def load_tokenizer() -> Any:
    """Return roberta-base's tokenizer."""
    return AutoTokenizer.from_pretrained(download_encoder())


def tokenize_texts(texts: Sequence[str], return_tensors: str | None = "pt") -> Any:
    """Tokenize a batch, with padding, and with truncation at `MAX_PEER_TOKENS`.

    Args:
        texts: The essays.
        return_tensors: "pt", "np", or None for lists.

    Returns:
        A `BatchEncoding` whose values have shape (batch, tokens).
    """
    return load_tokenizer()(
        list(texts), truncation=True, max_length=MAX_PEER_TOKENS, padding=True, return_tensors=return_tensors
    )


def create_transformers_peers(model: BaselineModel) -> Iterator[Peer]:
    """Yield a peer that calls the `forward` of `model`'s encoder, for each of `BATCH_SIZES`."""
    backend = PaddedBatchBackend(model.encoder)
    for batch_size in BATCH_SIZES:

        def compute_states(windows: Sequence[WindowInputs], batch_size: int = batch_size) -> list[Tensor]:
            batches = batched(windows, batch_size, strict=False)
            return [output.last_hidden_state for batch in batches for output in backend.encode_windows(batch)]

        yield Peer("transformers", f"batch size {batch_size}", model.spec, compute_states)


def create_onnxruntime_peers(model_path: Path, spec: EncoderSpec) -> Iterator[Peer]:
    """Yield a peer that runs the ONNX file `model_path` in a worker process, for each of `STREAM_COUNTS`."""
    for stream_count in STREAM_COUNTS:
        client = OnnxRuntimeClient(model_path, stream_count, CPU_COUNT // stream_count)
        setting = f"{stream_count} at once"
        yield Peer(f"ONNX Runtime {client.version}", setting, spec, client.compute_states, client.close)


def create_openvino_peers(model_path: Path, spec: EncoderSpec) -> Iterator[Peer]:
    """Yield a peer that runs `model_path` in `spec.precision`, without telemetry, for each of `STREAM_COUNTS`."""
    for stream_count in STREAM_COUNTS:
        yield _create_openvino_peer(model_path, spec, stream_count)


def _create_openvino_peer(model_path: Path, spec: EncoderSpec, stream_count: int) -> Peer:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # OpenVINO then uses a no-op stub
    import openvino

    options = {"PERFORMANCE_HINT": "THROUGHPUT" if stream_count > 1 else "LATENCY", "NUM_STREAMS": str(stream_count)}
    if spec.precision != "int8":  # a quantized model's remaining operations run in the CPU's default precision
        options["INFERENCE_PRECISION_HINT"] = {"fp32": "f32", "bf16": "bf16"}[spec.precision]
    request_queue = openvino.AsyncInferQueue(openvino.Core().compile_model(model_path, "CPU", options))
    request_queue.set_callback(lambda request, store_states: store_states(request.get_output_tensor().data[0]))

    def compute_states(windows: Sequence[WindowInputs]) -> list[Tensor]:
        states: dict[int, Tensor] = {}
        for index, window in enumerate(windows):
            request_queue.start_async(
                window["input_ids"][None].numpy(),
                lambda array, index=index: states.update({index: torch.tensor(array)}),
            )
        request_queue.wait_all()
        return [states[index] for index in range(len(windows))]

    return Peer(f"OpenVINO {openvino.__version__.partition('-')[0]}", f"{stream_count} at once", spec, compute_states)
