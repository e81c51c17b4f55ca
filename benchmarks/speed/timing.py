"""Time a function call or a process, and format a speedup."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import Any, Self

import psutil

TAT_COMMAND = (sys.executable, "-m", "essay_tat")
PAUSE_INTERVAL_SECONDS = 3
POLL_INTERVAL_SECONDS = 0.02


@dataclass(frozen=True)
class CommandMeasurement:
    """The cost of one process.

    Attributes:
        seconds: The wall time, including start-up.
        peak_megabytes: The peak resident set size.
    """

    seconds: float
    peak_megabytes: float


@dataclass(frozen=True)
class EncoderSpec:
    """The depth, width and precision of a timed encoder, which determine most of its cost.

    Attributes:
        layer_count: The number of transformer layers that it runs.
        neuron_count: The width of each feed-forward block.
        precision: The dtype of its matrix multiplications, such as "fp32", "bf16" or "int8".
    """

    layer_count: int
    neuron_count: int
    precision: str

    @classmethod
    def from_config(cls, encoder_config: Mapping[str, Any], precision: str) -> Self:
        """Describe the encoder whose config is `encoder_config`."""
        return cls(encoder_config["num_hidden_layers"], encoder_config["intermediate_size"], precision)

    @property
    def shape(self) -> str:
        """The depth and the width, as in "6 × 1,024"."""
        return f"{self.layer_count} × {self.neuron_count:,}"

    def __str__(self) -> str:
        return f"{self.shape} in {self.precision}"


def time_call(function: Callable[..., object], *arguments: Any, repeat_count: int = 1) -> float:
    """Time a call.

    Args:
        function: The function to call.
        *arguments: Its arguments.
        repeat_count: The number of calls.

    Returns:
        The wall time of the fastest call, in seconds.
    """
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function(*arguments)
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def time_command(*arguments: object, on_pause: Callable[[], object] | None = None) -> CommandMeasurement:
    """Run `tat` with `arguments` in a new process, and measure it. See `time_process`."""
    return time_process([*TAT_COMMAND, *map(str, arguments)], on_pause)


def time_process(command: Sequence[str], on_pause: Callable[[], object] | None = None) -> CommandMeasurement:
    """Run a program, and measure it.

    Args:
        command: The program and its arguments.
        on_pause: If given, the process is suspended every `PAUSE_INTERVAL_SECONDS` while this function runs. The pauses
            are excluded from the wall time.

    Returns:
        The wall time and the peak memory.

    Raises:
        SystemExit: If the command fails. The message includes its output.
    """
    start_time, peak_bytes, pause_count = time.perf_counter(), 0, 0
    with TemporaryFile("w+") as log_file, psutil.Popen(command, stdout=log_file, stderr=log_file) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            if on_pause and time.perf_counter() - start_time > (pause_count + 1) * PAUSE_INTERVAL_SECONDS:
                process.suspend()
                try:
                    start_time += time_call(on_pause)
                finally:
                    process.resume()
                pause_count += 1
            time.sleep(POLL_INTERVAL_SECONDS)
        if process.returncode:
            log_file.seek(0)
            raise SystemExit(f"`{' '.join(command)}` exited with status {process.returncode}:\n{log_file.read()}")
    return CommandMeasurement(time.perf_counter() - start_time, peak_bytes / 1e6)


def format_speedup(speedup: float, spec: EncoderSpec, reference_spec: EncoderSpec, decimals: int = 0) -> str:
    """Format a speed ratio, with both encoders' depth, width and precision if they differ.

    Args:
        speedup: The reference's time divided by essay-tat's.
        spec: The encoder that essay-tat ran.
        reference_spec: The encoder that the reference ran.
        decimals: The number of decimal digits.

    Returns:
        For example, "7.7× (6 × 1,024 in bf16 vs. 12 × 3,072 in fp32)".
    """
    ratio = f"{speedup:.{decimals}f}×"
    return ratio if spec == reference_spec else f"{ratio} ({spec} vs. {reference_spec})"
