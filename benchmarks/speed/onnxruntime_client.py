"""Start onnxruntime_worker.py in its own Python environment, and send it requests."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from subprocess import PIPE, Popen

import torch
from torch import Tensor

from backends_tat import WindowInputs

UV_SCRIPT_COMMAND = (sys.executable, "-m", "uv", "run", "--quiet", "--script")
WORKER_PATH = Path(__file__).with_name("onnxruntime_worker.py")


class OnnxRuntimeClient:
    """A worker that has loaded a model. On first use, uv finds Python 3.14 and installs ONNX Runtime.

    Args:
        model_path: An ONNX model that maps `input_ids` (1, tokens) to hidden states (1, tokens, hidden).
        stream_count: The number of windows that the worker encodes at once.
        thread_count: The number of threads for each of those windows.

    Attributes:
        version: ONNX Runtime's version.

    Raises:
        RuntimeError: If the worker's environment cannot be created, or the model cannot be loaded.
    """

    def __init__(self, model_path: Path, stream_count: int, thread_count: int) -> None:
        arguments = map(str, (WORKER_PATH, model_path, stream_count, thread_count))
        self._process = Popen([*UV_SCRIPT_COMMAND, *arguments], stdin=PIPE, stdout=PIPE)
        self.version = self._read_message().decode()

    def compute_states(self, windows: Sequence[WindowInputs]) -> list[Tensor]:
        """Return each window's last hidden state, of shape (tokens, hidden).

        Raises:
            RuntimeError: If the worker exits without replying.
        """
        assert self._process.stdin is not None
        self._process.stdin.write(json.dumps([window["input_ids"].tolist() for window in windows]).encode() + b"\n")
        self._process.stdin.flush()
        return [
            torch.frombuffer(self._read_message(), dtype=torch.float32).view(len(window["input_ids"]), -1)
            for window in windows
        ]

    def close(self) -> None:
        """Close the worker's standard input, and wait for it to exit."""
        self._process.communicate()

    def _read_message(self) -> bytearray:
        assert self._process.stdout is not None
        if not (length_line := self._process.stdout.readline()):
            raise RuntimeError(f"The ONNX Runtime worker exited with status {self._process.wait()}. See its output.")
        return bytearray(self._process.stdout.read(int(length_line)))
