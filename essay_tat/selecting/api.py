"""Score a class, and select the essays to label."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from numbers import Integral
from pathlib import Path

import numpy as np

from configuration_tat import MAX_EXPECTED_LENGTH, Rubric, Trait
from data_tat.arguments import to_name_list
from data_tat.errors import InputError, Message, Parameter
from data_tat.essays import Essay, read_essays
from data_tat.file_references import AllowFiles
from data_tat.labeled_rows import is_placeholder
from data_tat.labels import compute_fingerprint
from data_tat.tables.loading import Source
from essay_tat.checkpoints.loading import load
from essay_tat.flag_summary import FlagSummary
from essay_tat.formatting import format_count, format_identity
from essay_tat.progress import create_progress_bar
from essay_tat.resources import DEFAULT_MODEL
from essay_tat.selecting.features import EssayFeatures, iter_scored_features
from essay_tat.selecting.output import check_selection_output, validate_output_type, write_selection
from essay_tat.selecting.quantiles import select_indices
from essay_tat.selecting.sheet import MarkingSheet, validate_trait_names
from essay_tat.trait_matching import HOLISTIC_TRAIT, match_general_trait
from essays_tat import get_essay_error
from flags_tat import SENSITIVE_FLAG, get_flag_reason, get_scoring_flags
from pipeline_tat import EssayScoringPipeline, Record


def select(
    inputs: Source | Sequence[Source],
    count: int,
    output: str | Path | None = None,
    *,
    traits: str | Sequence[str] = HOLISTIC_TRAIT,
    model: str | Path = DEFAULT_MODEL,
    precision: str | None = None,
    device: str | None = None,
    text_column: str | None = None,
    id_column: str | None = None,
    template: str | Path | None = None,
    allow_files: AllowFiles = True,
    overwrite: bool = False,
    on_note: Callable[[str], None] = lambda note: None,
) -> list[str]:
    """Select the essays that are most worth labeling: one from each of `count` quantiles of a model's scores.

    An essay that cannot be scored is never selected. One that already has labels, has a scoring flag, or is a
    copy of an earlier one is selected only if there are too few others.

    Args:
        inputs: The class, as for `data_tat.essays.read_essays`: documents, tables, directories or ZIP archives.
        count: The number of essays to select, at least 1. If fewer can be scored, all of those are selected.
        output: A file to write, or None. A .csv, .tsv or .xlsx file is a marking sheet of the whole class, which
            `load_marks` reads once it has labels. A .jsonl file has one `{"id": ...}` line per selected essay.
        traits: The name of one trait to label, or a sequence of names.
        model: The model that ranks the essays: a built-in model's name, a checkpoint directory or a Hub id.
        precision: A value that overrides `config.precision`.
        device: As for `essay_tat.load`.
        text_column: The tables' column of essays or file names, or None to detect it.
        id_column: The tables' column of ids, or None to detect it.
        template: The handout to remove from each essay, or None to remove the paragraphs that most essays share.
        allow_files: Which files a cell may reference, as for `read_essays`.
        overwrite: Whether to replace an `output` that has labels or other edits.
        on_note: Receives each message on what was read and selected. A message may be a `Message`. Any warning about
            sensitive content starts with `flags_tat.SENSITIVE_PREFIX`.

    Returns:
        The ids of the selected essays, in the order in which to label them. Every prefix also spans the class.

    Raises:
        InputError: If an argument or an input is invalid, no essay can be scored, or `output` may not be replaced.
    """
    if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
        raise InputError(t"{Parameter('count')} must be a whole number of at least 1, got {count!r}.")
    validate_trait_names(trait_names := to_name_list(traits))
    if output is not None:
        validate_output_type(Path(output))
    collection = read_essays(inputs, text_column, id_column, allow_files, template)
    essays = list(collection)
    for note in collection.notes:
        on_note(note)
    sheet = MarkingSheet(essays, collection, trait_names)
    if output is not None:
        check_selection_output(Path(output), sheet, collection.paths, overwrite)
    errors = [essay.error or get_essay_error(essay.text) for essay in essays]
    if all(errors):
        raise InputError(t"No essay can be scored, so there is none to select. {errors[0]}")

    scorer = load(model, precision, device=device)
    records, features = zip(*_score_class(scorer, essays, errors), strict=True)
    labeled_indices = sheet.find_labeled_indices()
    tiers, row_notes = assign_tiers(essays, records, labeled_indices)
    selected_indices = select_from_tiers(tiers, records, features, count, trait_names, scorer.model.config.rubric)

    for essay, record in zip(essays, records, strict=True):
        if "error" in record:
            on_note(Message(t"{essay.id} cannot be selected: {record['error']}"))
    if labeled_indices:
        on_note(f"Kept the marks of {format_count(len(labeled_indices), 'essay')}, and preferred the unmarked ones.")
    if len(selected_indices) < count:
        usable_count = format_count(len(selected_indices), "usable essay")
        on_note(Message(t"{Parameter('count', count)} is more than the class's {usable_count}, so all were selected."))
    sensitive_essays = [
        essay for essay, record in zip(essays, records, strict=True) if SENSITIVE_FLAG in record["flags"]
    ]
    summary = FlagSummary(sensitive_identities=[format_identity(vars(essay)) for essay in sensitive_essays])
    if summary.sensitive_warning:
        on_note(summary.sensitive_warning)
    if output is not None:
        check_selection_output(Path(output), sheet, collection.paths, overwrite)  # it may have been edited meanwhile
        write_selection(Path(output), sheet, selected_indices, row_notes, collection.paths)
    return [essays[index].id for index in selected_indices]


def _score_class(
    scorer: EssayScoringPipeline, essays: Sequence[Essay], errors: Sequence[str | None]
) -> list[tuple[Record, EssayFeatures | None]]:
    """Return each essay's record and features, at the class's median length if the model takes an expected length."""
    texts = [essay.text or "" for essay, error in zip(essays, errors, strict=True) if not error]
    median_length = min(statistics.median_high(len(text.split()) for text in texts), MAX_EXPECTED_LENGTH)
    with scorer.model.assume_constant_weights():
        results = iter_scored_features(scorer, texts, median_length if scorer.model.config.reference_length else None)
        results = iter(list(create_progress_bar(results, "Scoring", total=len(texts), unit=" essays")))
        return [
            (scorer.build_error_record(error, text=essay.text), None) if error else next(results)
            for essay, error in zip(essays, errors, strict=True)
        ]


def assign_tiers(
    essays: Sequence[Essay], records: Sequence[Record], labeled_indices: set[int]
) -> tuple[list[list[int]], list[str]]:
    """Return the indices of the scored essays in tiers, most preferred first, and a note on each essay."""
    tiers: dict[tuple[bool, bool, bool], list[int]] = defaultdict(list)
    notes = [record.get("error", "") for record in records]
    original_indices: dict[str, int] = {}
    # Labeled essays come first, so that the unlabeled one of two copies is the duplicate.
    for index in sorted(range(len(essays)), key=lambda index: index not in labeled_indices):
        if records[index]["scores"] is None:
            continue
        text, record = essays[index].text or "", records[index]
        reasons = [get_flag_reason(flag, record.get("expected_length")) for flag in get_scoring_flags(record["flags"])]
        if is_placeholder(text):
            reasons = ["It is only a few words."]
        original_index = original_indices.setdefault(compute_fingerprint(text), index)
        is_duplicate = original_index != index
        tiers[is_duplicate, bool(reasons), index in labeled_indices].append(index)
        notes[index] = " ".join([f"It is a copy of {essays[original_index].id}."] * is_duplicate + reasons)
    for index, record in enumerate(records):
        if SENSITIVE_FLAG in record["flags"]:
            notes[index] = f"{get_flag_reason(SENSITIVE_FLAG)} (Flag: {SENSITIVE_FLAG}.) {notes[index]}".rstrip()
    return [tiers[key] for key in sorted(tiers)], notes


def select_from_tiers(
    tiers: Sequence[Sequence[int]],
    records: Sequence[Record],
    features: Sequence[EssayFeatures | None],
    count: int,
    trait_names: Sequence[str],
    rubric: Rubric,
) -> list[int]:
    """Select one essay from each quantile bin of the scores, from each tier only if the earlier ones run out.

    Args:
        tiers: Indices into `records`, from `assign_tiers`.
        records: The class's records.
        features: Their features. If an essay of a tier has none, that tier is selected by its scores alone.
        count: The maximum number of essays to select.
        trait_names: The traits that the user will label.
        rubric: The rubric of the model that gave `records`.

    Returns:
        Indices into `records`, in the order in which to label them.
    """
    ranking_traits = [trait for name in trait_names for trait in _match_model_traits(name, rubric)]
    selected_indices: list[int] = []
    for tier in tiers:
        scores = np.array([_compute_mean_score(records[index], ranking_traits) for index in tier])
        tier_count = min(count - len(selected_indices), len(tier))
        states = [row.mean_state.numpy() for index in tier if (row := features[index])]
        positions = select_indices(scores, tier_count, np.array(states, float) if len(states) == len(tier) else None)
        selected_indices += [tier[position] for position in positions]
    return selected_indices


def _match_model_traits(name: str, rubric: Rubric) -> Sequence[Trait]:
    """Return the traits of a model's `rubric` that rank essays for the user's trait `name`."""
    for model_trait_name in (name, match_general_trait(Trait(name, 0, 1)), HOLISTIC_TRAIT):
        if model_trait_name and model_trait_name in rubric.names:
            return [rubric[model_trait_name]]
    return rubric.traits


def _compute_mean_score(record: Record, traits: Sequence[Trait]) -> float:
    """Return the mean raw score over `traits`, each in units of its span."""
    return statistics.fmean((record["scores"] or {})[trait.name]["raw"] / trait.span for trait in traits)
