"""The time to the first score, compared with the imports that any transformers pipeline needs."""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.speed.context import BenchmarkContext, sample_by_length
from benchmarks.speed.timing import time_command, time_process
from benchmarks.tables import TableRows

REFERENCE_CODE = "import torch, transformers.pipelines"
ROUND_COUNT = 5


def measure_startup(context: BenchmarkContext) -> Iterator[TableRows]:
    """Yield the median wall time of whole processes, which alternate so that CPU drift affects them equally."""
    (text,) = sample_by_length([essay.text or "" for essay in context.essays], 1)
    (essay_path := context.directory / "essay.txt").write_text(text, "utf-8")
    commands = {
        f'`python -c "{REFERENCE_CODE}"`': partial(time_process, [sys.executable, "-c", REFERENCE_CODE]),
        f"`tat score` of one essay of {len(text.split())} words": partial(
            context.time_model_command, "score", essay_path
        ),
        "`tat --help`": partial(time_command, "--help"),
    }
    rounds = [
        [run_command().seconds for run_command in commands.values()] for _ in range(context.scale_count(ROUND_COUNT))
    ]
    median_seconds = np.median(rounds, 0)
    yield [
        ["command", "seconds", "relative to the imports"],
        *(
            [label, f"{seconds:.2f}", f"{seconds / median_seconds[0]:.2f}×"]
            for label, seconds in zip(commands, median_seconds, strict=True)
        ),
    ]
