"""Write a report's JSON and HTML files atomically."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from data_tat.atomic_io import write_file_atomically
from data_tat.errors import InputError
from essay_tat.evaluating.assessment import Report
from essay_tat.reports.evaluation import render_evaluation
from essay_tat.reports.replacement import check_replaceable


def get_report_paths(output: str | Path) -> list[Path]:
    """List the files that a report is written to.

    Args:
        output: An .html or .json path.

    Returns:
        The HTML path if `output` is one, then the JSON path.

    Raises:
        InputError: If `output` has another extension.
    """
    path = Path(output)
    if path.suffix.lower() not in (".html", ".json"):
        raise InputError(f"{output}: the output's extension must be .html or .json.")
    return [path, path.with_suffix(".json")] if path.suffix.lower() == ".html" else [path]


@contextmanager
def open_report_writer(
    output: str | Path, protected_paths: Sequence[Path] = (), overwrite: bool = False
) -> Iterator[Callable[[Report], None]]:
    """Validate a report's paths on entry, and create its files only if the block exits without an exception.

    Args:
        output: An .html path, which gets a .json file beside it, or only a .json path.
        protected_paths: Input files that must not be overwritten.
        overwrite: Whether to replace files that this package did not write.

    Yields:
        A function that writes a report to the temporary files.

    Raises:
        InputError: If a path is invalid or protected, or a file exists that needs `overwrite`.
    """
    paths = get_report_paths(output)
    for path in paths:
        check_replaceable(path, protected_paths, overwrite)
    with ExitStack() as stack:
        *html_paths, json_path = [stack.enter_context(write_file_atomically(path, protected_paths)) for path in paths]

        def write_report(report: Report) -> None:
            json_path.write_text(json.dumps(report, indent=1, allow_nan=False) + "\n", encoding="utf-8", newline="\n")
            for html_path in html_paths:
                html_path.write_text(render_evaluation(report), encoding="utf-8", errors="replace", newline="\n")

        yield write_report


def save_report(report: Report, output: str | Path, overwrite: bool = False) -> None:
    """Write a report atomically.

    Args:
        report: The result of `assess` or `evaluate`.
        output: An .html path, which gets a .json file beside it, or only a .json path.
        overwrite: Whether to replace files that this package did not write.

    Raises:
        InputError: If `output` is invalid, or a file exists that needs `overwrite`.
    """
    with open_report_writer(output, overwrite=overwrite) as write_report:
        write_report(report)
