"""Write scoring results as JSONL, a gradebook or an HTML report."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from configuration_tat import TATConfig
from data_tat.atomic_io import check_output_file, write_file_atomically
from data_tat.errors import ParameterFormatter
from data_tat.essays import EssayCollection
from data_tat.gradebook import COMMENTS_COLUMN, write_gradebook
from essay_tat.reports.comment_text import format_comments
from essay_tat.results import MAX_LOOKAHEAD_RESULTS, Result, peek_flag_summary
from flags_tat import SENSITIVE_PREFIX
lazy from essay_tat.reports import render_handouts
lazy from essay_tat.reports.scores import render_report

SCORE_KEYS = ("score", "raw")
INTERVAL_KEYS = ("low", "high")


def iter_json_lines(results: Iterable[Result]) -> Iterator[str]:
    """Yield each record of a class's `results` as one line of JSONL, with its newline."""
    _, results = peek_flag_summary(results)
    for result in results:
        yield json.dumps(result.record) + "\n"


def write_results(
    path: Path,
    results: Iterable[Result],
    config: TATConfig,
    essays: EssayCollection,
    get_notes: Callable[[], Sequence[str]] = tuple,
    format_parameter: ParameterFormatter = str,
    has_feedback: bool = False,
) -> None:
    """Write results to a file atomically.

    Args:
        path: The output file: .jsonl, .html, or .csv, .tsv or .xlsx for a gradebook.
        results: The results. They are consumed only after `path` is validated.
        config: The config of the model that scored them.
        essays: The inputs, whose columns a gradebook keeps.
        get_notes: Returns the notes on what was read, for a report. It is called after `results` is exhausted.
        format_parameter: Words the parameter references in the class's warnings.
        has_feedback: Whether the scored essays have feedback, so that a gradebook has a column of comments.

    Raises:
        InputError: If `path` is one of the inputs or is not writable.
    """
    extension = path.suffix.lower()
    if extension not in (".jsonl", ".html"):
        _write_score_gradebook(path, results, config, essays, format_parameter, has_feedback)
        return
    with (
        write_file_atomically(path, essays.paths) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="\n") as file,
    ):
        if extension == ".jsonl":
            file.writelines(iter_json_lines(results))
        else:
            file.write(render_report(list(results), config, get_notes(), format_parameter))


def write_handouts(path: Path, results: Sequence[Result], config: TATConfig, input_paths: Iterable[Path] = ()) -> None:
    """Write the students' printable handouts to an HTML file atomically.

    Args:
        path: The output file.
        results: Results with feedback.
        config: The config of the model that scored them.
        input_paths: Files that must not be replaced.

    Raises:
        InputError: If `path` is one of `input_paths` or is not writable.
    """
    with write_file_atomically(path, input_paths) as temporary_path:
        temporary_path.write_text(render_handouts(results, config), "utf-8", newline="\n")


def _write_score_gradebook(
    path: Path,
    results: Iterable[Result],
    config: TATConfig,
    essays: EssayCollection,
    format_parameter: ParameterFormatter,
    has_feedback: bool,
) -> None:
    check_output_file(path, essays.paths)  # before any essay is scored
    flag_summary, results = peek_flag_summary(results)
    first_results = list(islice(results, MAX_LOOKAHEAD_RESULTS))
    # The header precedes the rows, and a stream that is longer than the lookahead may have names further on.
    has_names = len(first_results) == MAX_LOOKAHEAD_RESULTS or any("name" in result.record for result in first_results)
    identity_keys = ["id", "name"] if has_names else ["id"]
    class_messages = [*flag_summary.mismatch_warnings, flag_summary.get_default_length_hint(config.reference_length)]
    class_warnings = [message.render(format_parameter) for message in class_messages if message]
    class_warnings.append((config.verdict or {}).get("warning", ""))
    length_keys = ["expected_length"] if config.reference_length else []
    score_fields = [(name, key) for key in SCORE_KEYS for name in config.traits]
    interval_fields = [(name, key) for name in config.traits if name in (config.margins or ()) for key in INTERVAL_KEYS]
    traits_with_levels = [trait for trait in config.rubric.traits if trait.levels]
    added_columns = [
        *identity_keys,
        *(f"{name}_{key}" for name, key in score_fields),
        *(f"{trait.name}_level" for trait in traits_with_levels),
        *[COMMENTS_COLUMN] * has_feedback,
        *("model", "revision", "flags", "note"),
        *(f"{name}_{key}" for name, key in interval_fields),
        *length_keys,
    ]

    def iter_rows() -> Iterator[tuple[dict[str, str], list[Any]]]:
        for result in chain(first_results, results):
            record = result.record
            scores: Mapping[str, Mapping[str, Any]] = record["scores"] or {}
            flags = flag_summary.get_essay_flags(record, result.essay.text)
            # The essay's own reasons come first, where a narrow cell shows them.
            sentences = [*flags.values(), record.get("error"), *class_warnings, record.get("warning")]
            note = " ".join(dict.fromkeys(filter(None, sentences)))
            levels = [
                trait.get_level_name(scores[trait.name]["score"]) if scores else None for trait in traits_with_levels
            ]
            comments = result.feedback and format_comments(record["text"], result.feedback)
            added_cells = [
                *map(record.get, identity_keys),
                *(scores.get(name, {}).get(key) for name, key in score_fields),
                *levels,
                *[comments] * has_feedback,
                *(record["model"], record["revision"], " ".join(flags), note),
                *(scores.get(name, {}).get(key) for name, key in interval_fields),
                *map(record.get, length_keys),
            ]
            yield result.essay.cells, added_cells

    write_gradebook(
        path,
        essays.columns,
        added_columns,
        iter_rows(),
        essays.paths,
        wrapped_column=COMMENTS_COLUMN if has_feedback else None,
        alert=("note", SENSITIVE_PREFIX),
    )
