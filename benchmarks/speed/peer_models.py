"""Export and quantize encoders for ONNX Runtime and OpenVINO. The files are cached by a checksum of the weights."""

import json
import subprocess
import sys
import warnings
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor, nn

from backends_tat import WindowInputs
from benchmarks.speed.onnxruntime_client import UV_SCRIPT_COMMAND

QUANTIZATION_WORKER_PATH = Path(__file__).with_name("quantization_worker.py")


class UnmaskedEncoder(nn.Module):
    """An encoder for one unpadded window. Tracing the encoder's own `forward` would add an attention mask to the graph.

    Args:
        encoder: A transformers RoBERTa encoder.
    """

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.embeddings, self.layers = encoder.embeddings, encoder.encoder
        self.eval()

    def forward(self, input_ids: Tensor) -> Tensor:
        """Map token ids of shape (1, tokens) to hidden states of shape (1, tokens, hidden)."""
        return self.layers(self.embeddings(input_ids))[0]


def export_onnx(encoder: Any, cache_directory: Path) -> Path:
    """Export an encoder, unless `cache_directory` has it already.

    Args:
        encoder: A transformers RoBERTa encoder in fp32.
        cache_directory: Gets a subdirectory for each distinct encoder.

    Returns:
        An ONNX file that maps `input_ids` (1, tokens) to hidden states (1, tokens, hidden).
    """
    checksum = 0
    for tensor in encoder.state_dict().values():
        checksum = zlib.crc32(tensor.contiguous().numpy().data, checksum)

    def write_model(directory: Path) -> None:
        options: dict[str, Any] = {"input_names": ["input_ids"], "dynamic_axes": {"input_ids": {1: "tokens"}}}
        example_inputs = (torch.arange(4, 12)[None],)
        with warnings.catch_warnings(action="ignore"):  # the tracing exporter is deprecated
            torch.onnx.export(
                UnmaskedEncoder(encoder), example_inputs, directory / "fp32.onnx", dynamo=False, **options
            )

    model_directory = cache_directory / f"{encoder.config.num_hidden_layers}-layers-{checksum:08x}"
    return _create_directory_once(model_directory, write_model) / "fp32.onnx"


def quantize_onnx(model_path: Path, calibration_windows: Iterable[WindowInputs]) -> tuple[Path, Path]:
    """Quantize an encoder to int8, unless that has been done.

    Args:
        model_path: The result of `export_onnx`.
        calibration_windows: Inputs for OpenVINO's static quantization. They are consumed only if it runs.

    Returns:
        ONNX Runtime's model and OpenVINO's.

    Raises:
        CalledProcessError: If the quantization fails.
    """

    def write_models(directory: Path) -> None:
        token_ids = json.dumps([window["input_ids"].tolist() for window in calibration_windows])
        command = [*UV_SCRIPT_COMMAND, *map(str, (QUANTIZATION_WORKER_PATH, model_path, directory))]
        subprocess.run(command, input=token_ids, text=True, check=True, stdout=sys.stderr)

    model_directory = _create_directory_once(model_path.with_name("int8"), write_models)
    return model_directory / "int8.onnx", model_directory / "int8.xml"


def _create_directory_once(directory: Path, write_files: Callable[[Path], None]) -> Path:
    """Return `directory`. If it is missing, create it atomically, with the files that `write_files` writes."""
    if not directory.exists():
        directory.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=directory.parent) as temporary_directory:
            write_files(Path(temporary_directory))
            Path(temporary_directory).rename(directory)
    return directory
