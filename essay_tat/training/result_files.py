"""Summarize cross-validation results, and write them as predictions.csv and summary.json."""

import csv
import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from data_tat.atomic_io import write_directory_atomically
from data_tat.gradebook import escape_formula
from data_tat.labels import LabeledEssays
from essay_tat.formatting import format_metric
from essay_tat.training.cross_validation import FoldResult
from evaluate_tat.agreement import to_json_compatible
from evaluate_tat.folds import compute_fold_agreements
from evaluate_tat.prompts import count_prompts, encode_prompts

PREDICTIONS_FILE = "predictions.csv"
SUMMARY_FILE = "summary.json"
RESULT_FILES = (PREDICTIONS_FILE, SUMMARY_FILE)
PREDICTION_COLUMNS = ("id", "seed", "fold", "trait", "human", "score", "raw")
METRIC_TITLES = {"qwk": "QWK", "qwk_sd": "SD", "exact": "Exact", "adjacent": "Adjacent", "length_qwk": "Length alone"}


def summarize_results(essays: LabeledEssays, results: Sequence[FoldResult]) -> dict[str, Any]:
    """Compute each agreement metric within each fold, and average it over the folds of all seeds.

    With several prompts, QWK and R² are within-prompt, as in `compute_fold_agreements`.

    Args:
        essays: The experiment's essays.
        results: One result for each seed and fold, ordered by seed. A fold with no label for a trait is left out of
            that trait's mean.

    Returns:
        The "essays" and "prompts" counts, the "seeds" and "folds", each trait's metrics under "traits", and their
        "mean" QWKs.
    """
    traits = {name: _summarize_trait(essays, results, index) for index, name in enumerate(essays.rubric.names)}
    summary = {
        "essays": len(essays.ids),
        "prompts": count_prompts(encode_prompts(essays.prompts)),
        "seeds": sorted({result.seed for result in results}),
        "folds": sorted({result.fold for result in results}),
        "traits": traits,
        "mean": {key: float(np.mean([metrics[key] for metrics in traits.values()])) for key in ("qwk", "length_qwk")},
    }
    return to_json_compatible(summary)


def _summarize_trait(essays: LabeledEssays, results: Sequence[FoldResult], trait_index: int) -> dict[str, float]:
    step, labels = essays.rubric.traits[trait_index].step, essays.labels[:, trait_index]
    labeled_results = [result for result in results if not np.isnan(labels[result.test_indices]).all()]
    fold_metrics, baseline_qwks = [], []
    # With no labels in any fold, every metric is NaN.
    for _, seed_group in groupby(labeled_results or results, key=lambda result: result.seed):
        seed_results = list(seed_group)
        test_essays = essays.select_rows(np.concatenate([result.test_indices for result in seed_results]))
        compute_metrics = partial(
            compute_fold_agreements,
            labels=test_essays.labels[:, trait_index],
            fold_sizes=[len(result.test_indices) for result in seed_results],
            prompt_ids=encode_prompts(test_essays.prompts),
            step=step,
        )
        fold_metrics += compute_metrics(np.concatenate([result.scores[:, trait_index] for result in seed_results]))
        baseline_scores = np.concatenate([result.baseline_scores[:, trait_index] for result in seed_results])
        baseline_qwks += [metrics["qwk"] for metrics in compute_metrics(baseline_scores)]
    mean_metrics = {key: float(np.mean([metrics[key] for metrics in fold_metrics])) for key in fold_metrics[0]}
    return mean_metrics | {
        "step": step,
        "qwk_sd": float(np.std([metrics["qwk"] for metrics in fold_metrics])),
        "length_qwk": float(np.mean(baseline_qwks)),
    }


def format_summary_rows(summary: dict[str, Any]) -> list[list[str]]:
    """Format the result of `summarize_results` as a table of strings: a header, a row per trait, and the mean."""
    titles = METRIC_TITLES | ({"qwk": "Within-prompt QWK"} if summary["prompts"] > 1 else {})
    rows = [["Trait", *titles.values()]]
    for name, metrics in [*summary["traits"].items(), ("mean", summary["mean"])]:
        rows.append([name, *(format_metric(metrics[key]) if key in metrics else "" for key in METRIC_TITLES)])
    return rows


def save_results(
    essays: LabeledEssays,
    results: Sequence[FoldResult],
    header: dict[str, Any],
    output_directory: Path,
    overwrite: bool,
) -> dict[str, Any]:
    """Write `RESULT_FILES` atomically.

    Args:
        essays: The experiment's essays.
        results: One result for each seed and fold.
        header: The summary's first keys, such as "settings".
        output_directory: The directory to create.
        overwrite: Whether to replace the results of an earlier run.

    Returns:
        The contents of summary.json.

    Raises:
        InputError: If `output_directory` cannot be written or replaced.
    """
    summary = {**header, **summarize_results(essays, results)}
    with write_directory_atomically(output_directory, RESULT_FILES, overwrite) as staging_directory:
        (staging_directory / SUMMARY_FILE).write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
        with (staging_directory / PREDICTIONS_FILE).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, [*PREDICTION_COLUMNS, *(["prompt"] if essays.prompts else [])])
            writer.writeheader()
            for result in results:
                writer.writerows(_iter_prediction_rows(essays, result))
    return summary


def _iter_prediction_rows(essays: LabeledEssays, result: FoldResult) -> Iterator[dict[str, object]]:
    """Yield one CSV row for each label of a test essay."""
    for position, trait_index in np.argwhere(~np.isnan(essays.labels[result.test_indices])):
        essay_index = result.test_indices[position]
        yield {
            "id": escape_formula(essays.ids[essay_index]),
            "seed": result.seed,
            "fold": result.fold,
            "trait": escape_formula(essays.rubric.names[trait_index]),
            "human": f"{essays.labels[essay_index, trait_index]:g}",
            "score": f"{result.scores[position, trait_index]:g}",
            "raw": f"{result.raw_scores[position, trait_index]:.4f}",
            **({"prompt": escape_formula(essays.prompts[essay_index])} if essays.prompts else {}),
        }
