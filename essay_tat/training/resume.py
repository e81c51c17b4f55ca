"""The files from which an interrupted run resumes. They hold weights and predictions, and no essay text."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from data_tat.atomic_io import write_file_atomically
from essay_tat.distributed import compute_digest, is_main_process, run_on_main_process
from evaluate_tat.agreement import FloatArray


@dataclass(frozen=True)
class ResumeCache:
    """A run's partial results. Only the main process reads and writes them.

    Attributes:
        directory: Where they are stored. None disables resuming.
    """

    directory: Path | None = None

    @classmethod
    def from_inputs(cls, output_directory: Path, *inputs: object) -> Self:
        """Return the cache in `<output_directory>.resume/<hash of inputs>`.

        Args:
            output_directory: The run's output directory.
            *inputs: Everything that the results depend on, so that results of other inputs are never reused.

        Returns:
            The cache. Its directory is not created yet.
        """
        output_directory = output_directory.resolve()
        return cls(output_directory.with_name(f"{output_directory.name}.resume") / compute_digest(*inputs))

    def get_state_path(self, fit_name: str) -> Path | None:
        """Return the path of one fit's `TrainingLoop` state, or None if resuming is disabled."""
        return None if self.directory is None else self.directory / f"{fit_name}.pt"

    def get_or_compute(self, fit_name: str, compute_predictions: Callable[[], FloatArray]) -> FloatArray:
        """Load a fit's predictions, or compute and save them and delete the fit's training state.

        Args:
            fit_name: The fit's name, which is unique within the run.
            compute_predictions: Runs the fit. It is called in every process or in none.

        Returns:
            The predictions, in every process.
        """
        if self.directory is None:
            return compute_predictions()
        path = self.directory / f"{fit_name}.npy"
        predictions = run_on_main_process(lambda: np.load(path) if path.exists() else None)
        if predictions is None:
            predictions = compute_predictions()
            if is_main_process():
                with write_file_atomically(path) as temporary_path:
                    np.save(temporary_path, predictions)
                path.with_suffix(".pt").unlink(missing_ok=True)
        return predictions

    def delete_files(self) -> None:
        """Delete the cache, after the run's output has been written."""
        if self.directory is not None and is_main_process():
            shutil.rmtree(self.directory, ignore_errors=True)
            with suppress(OSError):  # the parent may hold the cache of a run with other inputs
                self.directory.parent.rmdir()
