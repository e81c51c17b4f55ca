"""Time every feature through every interface, and the peers, on ASAP essays that the model was not fitted on."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import platformdirs
import torch

from benchmarks.speed import (
    explaining,
    features,
    files,
    gpu,
    growth,
    interfaces,
    precision,
    scoring,
    serving,
    startup,
    training,
)
from benchmarks.speed.context import BenchmarkContext
from benchmarks.tables import TableRows, format_table
from data_tat.atomic_io import write_file_atomically
from essay_tat.library_logging import suppress_transformers_logging

PARTS: dict[str, Callable[[BenchmarkContext], Iterator[TableRows]]] = {
    "scoring": scoring.measure_scoring,
    "startup": startup.measure_startup,
    "interfaces": interfaces.measure_interfaces,
    "serving": serving.measure_serving,
    "features": features.measure_features,
    "files": files.measure_file_io,
    "evidence": explaining.measure_evidence,
    "ig": partial(explaining.measure_attributions, method="ig"),
    "shap": partial(explaining.measure_attributions, method="shap"),
    "growth": growth.measure_growth,
    "precision": precision.measure_precision,
    "training": training.measure_training,
    "finetuning": training.measure_finetuning,
    "gpu": gpu.measure_gpu,
}
GPU_PART = "gpu"


def main() -> None:
    """Run the benchmark with the arguments in `sys.argv`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="ASAP's training_set_rel3.tsv")
    parser.add_argument("--only", action="extend", nargs="+", choices=PARTS, help=f"default: all but {GPU_PART}")
    parser.add_argument("--size", type=float, default=1.0, help="multiplies the essay counts and the durations")
    parser.add_argument("--output", type=Path, help="a directory for each part's tables; a saved part is not run again")
    default_cache_directory = platformdirs.user_cache_path("essay-tat", appauthor=False) / "speed"
    parser.add_argument(
        "--cache", type=Path, default=default_cache_directory, help="for the peers' models (default: %(default)s)"
    )
    arguments = parser.parse_args()
    if not arguments.size > 0:
        parser.error(f"--size must be positive, got {arguments.size}")

    with (
        tempfile.TemporaryDirectory(prefix="essay-tat-speed-") as directory,
        suppress_transformers_logging(),
        closing(BenchmarkContext(arguments.data, Path(directory), arguments.cache, arguments.size)) as context,
    ):
        for name in arguments.only or [name for name in PARTS if name != GPU_PART]:
            output_path = (arguments.output or context.directory) / f"{name}-size-{arguments.size:g}.md"
            if output_path.exists():
                print(output_path.read_text("utf-8"), flush=True)
            else:
                _run_part(context, name, output_path)


def _run_part(context: BenchmarkContext, name: str, output_path: Path) -> None:
    """Print each table of the part `name` when it is ready, and write them all to `output_path` at the end."""
    start_time = time.perf_counter()
    machine = f"{os.process_cpu_count()} × {torch.backends.cpu.get_cpu_capability()} CPU, torch {torch.__version__}"
    sections = [f"## {name}\n\n{machine}, `--size {context.size_multiplier:g}`\n"]
    print(sections[0], flush=True)
    for rows in PARTS[name](context):
        sections.append(format_table(rows))
        print(sections[-1], flush=True)
    with write_file_atomically(output_path) as temporary_path:
        temporary_path.write_text("\n".join(sections), "utf-8")
    print(f"{name} took {time.perf_counter() - start_time:.0f} seconds.\n", file=sys.stderr)


if __name__ == "__main__":
    main()
