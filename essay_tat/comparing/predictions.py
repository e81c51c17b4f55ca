"""Read the output directories of cross-validation runs, and validate that the runs are comparable."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from data_tat.errors import InputError, Message, Parameter, translate_read_errors
from data_tat.gradebook import escape_formula
from data_tat.tables.cells import deduplicate_names
from data_tat.tables.loading import open_table, parse_number
from evaluate_tat.agreement import FloatArray

RUN_FILES = ("predictions.csv", "summary.json")
PREDICTION_COLUMNS = ("id", "trait", "seed", "fold", "human", "score")
FOLD_MISMATCH_HINT = Message(
    t"Without {Parameter('folds')}, each seed draws its own folds. Give every run the same {Parameter('folds')} and "
    t"{Parameter('fold')}, or else the same {Parameter('seed')} and {Parameter('seeds')}."
)


class FoldPredictions(NamedTuple):
    """The test predictions for one trait, fold and seed.

    Attributes:
        essay_ids: The test essays' ids, sorted.
        labels: Their human labels, of shape (essays,).
        scores: Their rounded scores, of shape (essays,).
        prompts: Their prompts, with "" for an unknown one.
    """

    essay_ids: tuple[str, ...]
    labels: FloatArray
    scores: FloatArray
    prompts: tuple[str, ...]


type Partition = frozenset[tuple[int, str]]  # a (fold, essay id) tuple for each test essay
type SeedPredictions = dict[tuple[int, str], FoldPredictions]  # keyed by (fold, trait)


@dataclass(frozen=True)
class Run:
    """The results of one cross-validation run.

    Attributes:
        name: The display name, unique within a comparison.
        settings: The "settings" of its summary.json, or None.
        trait_steps: Each trait's step, or None if the summary does not record it.
        predictions: The test predictions of each seed.
        seeds_by_partition: Each distinct assignment of essays to folds, and the seeds that use it.
    """

    name: str
    settings: Any
    trait_steps: dict[str, float | None]
    predictions: dict[int, SeedPredictions]
    seeds_by_partition: dict[Partition, list[int]]

    @property
    def essay_ids(self) -> set[str]:
        """The ids of the essays that any fold tests."""
        return {essay_id for partition in self.seeds_by_partition for _, essay_id in partition}

    def collect_prompts(self) -> dict[str, set[str]]:
        """Return the known prompts by essay id. A set has several prompts if essays share an id."""
        prompts: dict[str, set[str]] = {}
        for seed_predictions in self.predictions.values():
            for predictions in seed_predictions.values():
                for essay_id, prompt in zip(predictions.essay_ids, predictions.prompts, strict=True):
                    if prompt:
                        prompts.setdefault(essay_id, set()).add(prompt)
        return prompts

    def collect_labels(self, seed: int) -> dict[tuple[str, str], list[float]]:
        """Return the labels of `seed` by (essay id, trait). A list has several labels if essays share an id."""
        labels: dict[tuple[str, str], list[float]] = {}
        for (_, trait), predictions in self.predictions[seed].items():
            for essay_id, label in zip(predictions.essay_ids, predictions.labels.tolist(), strict=True):
                labels.setdefault((essay_id, trait), []).append(label)
        return labels


def read_runs(directories: Sequence[str | Path]) -> list[Run]:
    """Read cross-validation runs, and validate each against the first.

    Args:
        directories: The runs' output directories. The first is the reference.

    Returns:
        The runs in the same order. Each is named by its directory's base name, or by its path if that is ambiguous.
        A run that records no prompts gets those of the other runs.

    Raises:
        InputError: If there are fewer than two directories, a file is missing or malformed, or the runs differ in their
            traits, test essays, folds, labels or prompts.
    """
    if len(directories) < 2:
        raise InputError("A comparison needs at least two folders from `tat crossval`. The first is the reference.")
    base_names = [Path(directory).resolve().name for directory in directories]
    names = [
        name if base_names.count(name) == 1 else str(directory)
        for name, directory in zip(base_names, directories, strict=True)
    ]
    reference, *other_runs = map(_read_run, map(Path, directories), deduplicate_names(names), strict=True)
    for run in other_runs:
        if mismatch := _find_design_mismatch(reference, run) or _find_label_mismatch(reference, run):
            raise InputError(t"{reference.name} and {run.name} cannot be compared: {mismatch}")
    return _share_prompts([reference, *other_runs])


def _share_prompts(runs: list[Run]) -> list[Run]:
    """Copy the prompts to the runs that record none, so that all QWKs are within the same prompts."""
    run_prompts = [run.collect_prompts() for run in runs]
    source, expected = next((pair for pair in zip(runs, run_prompts, strict=True) if pair[1]), (runs[0], {}))
    has_unique_ids = all(len(prompts) == 1 for prompts in expected.values())
    updated_runs = []
    for run, actual in zip(runs, run_prompts, strict=True):
        if actual != expected and (actual or not has_unique_ids):
            essay_id = min(key for key in expected | actual if expected.get(key) != actual.get(key))
            raise InputError(
                t"{source.name} and {run.name} cannot be compared: they differ in the prompt of essay {essay_id!r}. "
                t"Give every run the same {Parameter('prompt_column')}."
            )
        updated_runs.append(run if actual == expected else _assign_prompts(run, expected))
    return updated_runs


def _assign_prompts(run: Run, prompts_by_id: dict[str, set[str]]) -> Run:
    def update_fold(predictions: FoldPredictions) -> FoldPredictions:
        prompts = (min(prompts_by_id.get(essay_id, {""})) for essay_id in predictions.essay_ids)
        return predictions._replace(prompts=tuple(prompts))

    predictions = {
        seed: {key: update_fold(fold_predictions) for key, fold_predictions in seed_predictions.items()}
        for seed, seed_predictions in run.predictions.items()
    }
    return replace(run, predictions=predictions)


def _read_run(directory: Path, name: str) -> Run:
    predictions_path, summary_path = (directory / file_name for file_name in RUN_FILES)
    for path in (predictions_path, summary_path):
        if not path.is_file():
            raise InputError(f"{path}: no such file. Give the output folder of a finished `tat crossval`.")
    with translate_read_errors(summary_path, "a JSON summary from `tat crossval`"):
        summary = json.loads(summary_path.read_bytes())
        trait_steps = {trait: float(entry.get("step", 0)) or None for trait, entry in summary["traits"].items()}
    predictions = _read_predictions(predictions_path, list(trait_steps))
    seeds_by_partition: dict[Partition, list[int]] = {}
    for seed, seed_predictions in predictions.items():
        partition = frozenset(
            (fold, essay_id)
            for (fold, _), fold_predictions in seed_predictions.items()
            for essay_id in fold_predictions.essay_ids
        )
        seeds_by_partition.setdefault(partition, []).append(seed)
    return Run(name, summary.get("settings"), trait_steps, predictions, seeds_by_partition)


def _read_predictions(path: Path, traits: list[str]) -> dict[int, SeedPredictions]:
    table = open_table(path, expected_columns=PREDICTION_COLUMNS)
    columns = [table.require_column(column) for column in PREDICTION_COLUMNS]
    trait_by_cell = {str(escape_formula(trait)): trait for trait in traits}
    rows_by_key: dict[tuple[int, int, str], list[tuple[str, float, float, str]]] = {}
    for row in table:
        essay_id, trait, seed, fold, label, score = (row.cells[column] for column in columns)
        if trait not in trait_by_cell:
            raise InputError(f"{path}, row {row.number}: the trait {trait!r} is not in the summary beside it.")
        try:
            key = int(seed), int(fold), trait_by_cell[trait]
            prompt = row.cells.get("prompt", "")  # only a run with several prompts has this column
            rows_by_key.setdefault(key, []).append((essay_id, parse_number(label), parse_number(score), prompt))
        except ValueError:
            raise InputError(
                f"{path}, row {row.number}: seed, fold, human and score must be numbers, "
                f"got {seed!r}, {fold!r}, {label!r} and {score!r}."
            ) from None
    if not rows_by_key:
        raise InputError(f"{path} has no predictions. Run `tat crossval` again.")
    predictions: dict[int, SeedPredictions] = {}
    for key in sorted(rows_by_key):
        essay_ids, labels, scores, prompts = zip(*sorted(rows_by_key[key]), strict=True)
        predictions.setdefault(key[0], {})[key[1:]] = FoldPredictions(
            essay_ids, np.array(labels), np.array(scores), prompts
        )
    return predictions


def _find_design_mismatch(reference: Run, candidate: Run) -> str | None:
    """Describe the first difference between two runs' traits, test essays or folds, if there is one."""
    orderings = (reference, candidate), (candidate, reference)
    for run, other in orderings:
        if extra_traits := [trait for trait in run.trait_steps if trait not in other.trait_steps]:
            return f"only {run.name} has the trait {extra_traits[0]!r}. Give every run the same traits."
    for run, other in orderings:
        if extra_ids := run.essay_ids - other.essay_ids:
            return (
                f"their test essays differ, and only {run.name} tests essay {min(extra_ids)!r}. "
                "Give every run the same data and folds, and recipes that keep the same essays."
            )
    for run, other in orderings:
        for partition, (seed, *_) in run.seeds_by_partition.items():
            if partition not in other.seeds_by_partition:
                nearest = min(other.seeds_by_partition, key=lambda other_partition: len(other_partition ^ partition))
                fold, essay_id = min(partition - nearest or nearest - partition)
                names = f"{run.name} (seed {seed})", f"{other.name} (seed {other.seeds_by_partition[nearest][0]})"
                present_in, absent_from = names if (fold, essay_id) in partition else names[::-1]
                return Message(
                    t"their folds differ. Essay {essay_id!r} is in fold {fold} of {present_in}, "
                    t"but not of {absent_from}. {FOLD_MISMATCH_HINT}"
                )
    return None


def _find_label_mismatch(reference: Run, candidate: Run) -> str | None:
    """Describe the first label that differs between any seeds of two runs with equal partitions, if there is one."""
    for partition, reference_seeds in reference.seeds_by_partition.items():
        expected = reference.collect_labels(reference_seeds[0])
        for run in (reference, candidate):
            for seed in run.seeds_by_partition[partition]:
                if (actual := run.collect_labels(seed)) != expected:
                    key = min(key for key in expected | actual if expected.get(key) != actual.get(key))
                    return (
                        f"the human mark of essay {key[0]!r} for {key[1]!r} is {_format_labels(expected.get(key, []))} "
                        f"in {reference.name}, but {_format_labels(actual.get(key, []))} in {run.name} (seed {seed}). "
                        "Give every run the same data, and recipes that combine raters alike."
                    )
    return None


def _format_labels(labels: list[float]) -> str:
    return " and ".join(f"{label:g}" for label in labels) or "missing"
