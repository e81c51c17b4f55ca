"""Compare the output directories of cross-validation runs, and write the result to a file."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path

from data_tat.atomic_io import write_file_atomically
from data_tat.errors import InputError
from data_tat.extras import require_extra
from essay_tat.comparing.comparison import Comparison, compare_runs
from essay_tat.comparing.predictions import RUN_FILES, read_runs
from essay_tat.comparing.summary import build_sections
from essay_tat.reports.rendering import render_template
from essay_tat.reports.replacement import check_replaceable

OUTPUT_EXTENSIONS = (".json", ".html", ".png", ".svg")


def compare(folders: Sequence[str | Path], output: str | Path | None = None, overwrite: bool = False) -> Comparison:
    """Compare each cross-validation run with the first.

    Args:
        folders: Two or more output directories of `essay_tat.crossval`. The first is the reference.
        output: A .json, .html, .png or .svg file to write, or None. Every format but .json needs matplotlib.
        overwrite: Whether to replace an `output` that this package did not write.

    Returns:
        The content of the JSON file.

    Raises:
        InputError: If `output` or a directory is invalid, or the runs differ in their traits, essays, folds or labels.
    """
    if output is None:
        return compare_runs(read_runs(folders))
    if (extension := Path(output).suffix.lower()) not in OUTPUT_EXTENSIONS:
        raise InputError(f"{output}: the output's extension must be one of {', '.join(OUTPUT_EXTENSIONS)}.")
    if extension != ".json":
        require_extra("matplotlib", extra="research")
    input_paths = [Path(directory, name) for directory in folders for name in RUN_FILES]
    check_replaceable(output, input_paths, overwrite)
    comparison = compare_runs(read_runs(folders))
    with write_file_atomically(output, input_paths) as temporary_path:
        temporary_path.write_bytes(_serialize_comparison(comparison, extension))
    return comparison


def _serialize_comparison(comparison: Comparison, extension: str) -> bytes:
    if extension == ".json":
        return (json.dumps(comparison, indent=1, allow_nan=False) + "\n").encode()
    from essay_tat.comparing.chart import render_chart  # imports matplotlib, which is optional

    if extension != ".html":
        return render_chart(comparison, extension[1:])
    chart = base64.b64encode(render_chart(comparison, "svg")).decode()
    return render_template("comparison.html", sections=build_sections(comparison), chart=chart).encode(errors="replace")
