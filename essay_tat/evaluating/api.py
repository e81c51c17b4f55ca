"""Evaluate a model on a labeled table: read it, exclude training essays, score the others, and build the report."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from configuration_tat import TATConfig
from data_tat.arguments import to_name_list
from data_tat.errors import InputError, Parameter
from data_tat.essays import Essay
from data_tat.file_validation import require_exists
from data_tat.labeled_rows import PrivateNote
from data_tat.labels import LabeledEssays, compute_fingerprint
from data_tat.tables.cells import format_cell
from datasets_asap.corpus import require_asap_file
from datasets_asap.plus_plus import require_trait_file
from essay_tat.checkpoints.loading import Checkpoint
from essay_tat.checkpoints.manifest import BUILT_IN_DIRECTORIES, CHECKPOINT_FILES
from essay_tat.evaluating.assessment import Report, assess
from essay_tat.evaluating.data import read_evaluation_data
from essay_tat.evaluating.report_io import open_report_writer
from essay_tat.flag_summary import FlagSummary
from essay_tat.formatting import describe_parameter, format_count
from essay_tat.results import score_essays
from essays_tat import get_essay_error
from evaluate_tat.agreement import FloatArray
from pipeline_tat import EssayScoringPipeline


def evaluate(
    model: str | Path,
    data: Any,
    output: str | Path | None = None,
    *,
    groups: str | Sequence[str] = (),
    prompt: int | None = None,
    asap_plus_plus: str | Path | None = None,
    precision: str | None = None,
    device: str | None = None,
    expected_length: float | None = None,
    prompt_column: str | None = None,
    template: str | Path | None = None,
    overwrite: bool = False,
    on_private_note: Callable[[str], None] | None = None,
    **reader_options: Any,
) -> Report:
    """Report how well a model's scores agree with human labels, overall and for each group.

    Essays that the model or its prior was trained on are excluded and counted.

    Args:
        model: A built-in model's name, a checkpoint directory or a Hub id.
        data: A table's path or a `datasets.Dataset`, with a label column for some or all of the model's traits.
        output: An .html file, which gets a .json file beside it, or only a .json file. None writes nothing.
        groups: The name of a column whose groups are compared, or several names.
        prompt: The ASAP prompt to read, 1 to 8, if `data` is the ASAP file. A model's rubric identifies only 7 or 8.
        asap_plus_plus: The directory of ASAP++'s files, which add traits to prompts 1 to 6.
        precision: The encoder's numeric precision, as for `essay_tat.load`.
        device: As for `essay_tat.load`.
        expected_length: The assignment's length in words, as for `essay_tat.load`.
        prompt_column: The column of each essay's prompt, as for `essay_tat.load_marks`.
        template: The handout to remove from each essay, as for `essay_tat.load_marks`.
        overwrite: Whether to replace output files that this package did not write.
        on_private_note: Receives each note on what was read, before scoring starts, and then any warning about
            sensitive content. These notes may contain paths, ids or quotations, so the report omits them.
        **reader_options: `text_column`, `id_column` and `allow_files`.

    Returns:
        The content of the JSON report.

    Raises:
        InputError: If `model`, `data` or `output` is invalid, or no essay is labeled, unseen and scorable.
        ConfigError: If `expected_length` is invalid for the model.
    """
    input_paths = [Path(BUILT_IN_DIRECTORIES.get(str(model), model), name) for name in CHECKPOINT_FILES]
    input_paths += [Path(template)] if template else []
    if asap_plus_plus is not None:
        input_paths.append(require_trait_file(asap_plus_plus, prompt))
    data_name = "a dataset"
    if isinstance(data, str | Path):
        require_exists(require_asap_file(data) if prompt else Path(data))
        input_paths.append(Path(data))
        data_name = format_cell(Path(data).name)
    writer = nullcontext(lambda _: None) if output is None else open_report_writer(output, input_paths, overwrite)
    with writer as write_report:
        checkpoint = Checkpoint.load(model, precision)
        config, scorer = checkpoint.model.config, checkpoint.create_pipeline(expected_length, device)
        group_columns = to_name_list(groups)
        labeled_essays, unlabeled_count = read_evaluation_data(
            config.rubric,
            data,
            prompt,
            group_columns,
            asap_plus_plus=asap_plus_plus,
            prompt_column=prompt_column,
            template=template,
            **reader_options,
        )
        for note in labeled_essays.notes:
            if on_private_note and isinstance(note, PrivateNote):
                on_private_note(note)
        essays = _exclude_training_essays(labeled_essays, checkpoint, data_name)
        with scorer.model.assume_constant_weights():
            scores, raw_scores, error_counts, flag_summary = _compute_scores(essays, scorer)
        if on_private_note and flag_summary.sensitive_warning:
            on_private_note(flag_summary.sensitive_warning)
        if error_counts.total() == len(essays.ids):
            raise InputError(
                t"No essay in {data_name} could be scored. {next(iter(error_counts))} "
                t"Is {Parameter('text_column')} right?"
            )
        essays.notes += [
            f"{format_count(count, 'essay')} could not be scored. {error}" for error, count in error_counts.items()
        ]
        report = assess(
            essays,
            scores,
            raw_scores,
            model=config.model_name,
            revision=scorer.model.compute_revision(),
            description=config.description,
            expected_length=flag_summary.expected_length,
            data=data_name,
            missing_traits=[name for name in config.traits if name not in essays.rubric.names],
            unlabeled_count=unlabeled_count,
            seen_in_training=None if checkpoint.fingerprints is None else len(labeled_essays.ids) - len(essays.ids),
            warnings=_collect_warnings(config, flag_summary),
        )
        write_report(report)
    return report


def _collect_warnings(config: TATConfig, flag_summary: FlagSummary) -> list[str]:
    """Return the verdict's warning, and a warning if the expected length does not fit or was left at its default."""
    warnings = [warning] if (warning := (config.verdict or {}).get("warning")) else []
    message = flag_summary.length_mismatch_warning or flag_summary.get_default_length_hint(config.reference_length)
    return [*warnings, message.render(describe_parameter)] if message else warnings


def _exclude_training_essays(essays: LabeledEssays, checkpoint: Checkpoint, data_name: str) -> LabeledEssays:
    """Drop the essays whose fingerprints the checkpoint records, and raise if none is left to score."""
    training_fingerprints = checkpoint.fingerprints or frozenset()
    rows = [row for row, text in enumerate(essays.texts) if compute_fingerprint(text) not in training_fingerprints]
    if (excluded_count := len(essays.ids) - len(rows)) and all(get_essay_error(essays.texts[row]) for row in rows):
        raise InputError(
            f"The model was trained on every usable essay in {data_name} ({excluded_count:,}), so none can test it. "
            "Give essays that it has not seen, or measure its recipe on these with `tat crossval`."
        )
    return essays.select_rows(rows)


def _compute_scores(
    essays: LabeledEssays, scorer: EssayScoringPipeline
) -> tuple[FloatArray, FloatArray, Counter[str], FlagSummary]:
    """Return rounded and raw scores, (essays, traits) with NaN rows for failures, each error's count, and the flags."""
    scores, raw_scores = np.full((2, *essays.labels.shape), np.nan)
    error_counts, flag_summary = Counter[str](), FlagSummary()
    results = score_essays(scorer, list(map(Essay, essays.ids, essays.texts, strict=True)))
    for row, result in enumerate(results):
        flag_summary.add_record(result.record, result.essay.text)
        if trait_scores := result.record["scores"]:
            scores[row] = [trait_scores[name]["score"] for name in essays.rubric.names]
            raw_scores[row] = [trait_scores[name]["raw"] for name in essays.rubric.names]
        else:
            error_counts[result.record["error"]] += 1
    return scores, raw_scores, error_counts, flag_summary
