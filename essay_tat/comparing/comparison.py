"""Compute each run's agreement with the labels, and test its difference from the reference run.

A "metric vector" has shape (VECTOR_SIZE,): the values of `STATISTICS`, then the bootstrap replicates of QWK. A "fold
table" has shape (traits + 1, folds, VECTOR_SIZE): one run's metric vectors on one partition, averaged over seeds. Its
last row is the mean over the traits.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from essay_tat.comparing.predictions import FoldPredictions, Partition, Run
from evaluate_tat.agreement import FloatArray, to_json_compatible
from evaluate_tat.folds import compute_fold_agreements
from evaluate_tat.prompts import count_prompts, encode_prompts
from evaluate_tat.resampling import RESAMPLE_COUNT, ClusterBootstrap, round_statistic
from evaluate_tat.significance import (
    apply_holm_correction,
    create_stratified_bootstrap,
    run_paired_bootstrap_test,
    run_paired_t_test,
)

STATISTICS = ("qwk", "exact", "adjacent")
SIGNIFICANCE_TESTS = ("t_test", "bootstrap")
VECTOR_SIZE = len(STATISTICS) + 1 + RESAMPLE_COUNT

Comparison = dict[str, Any]


def compare_runs(runs: Sequence[Run]) -> Comparison:
    """Compute every run's agreement statistics, and test each later run's QWK against the first's.

    Each statistic is computed within a fold, then averaged over seeds, folds and partitions. With several
    prompts, QWK is within-prompt, as in `compute_fold_agreements`. Holm's correction is applied separately to each
    significance test, over all runs and traits and their means.

    Args:
        runs: Comparable runs from `read_runs`. The first is the reference.

    Returns:
        The JSON-compatible comparison, with None for an undefined statistic. A trait's statistics are undefined if any
        fold has no label for it.
    """
    partitions, traits = list(runs[0].seeds_by_partition), list(runs[0].trait_steps)
    steps = {trait: _infer_step(runs, trait) for trait in traits}
    # All seeds share one resample of the essays, so it can be stratified by fold only if they share one partition.
    fold_by_id = {essay_id: fold for fold, essay_id in sorted(partitions[0])} if len(partitions) == 1 else {}
    row_by_id = {essay_id: row for row, essay_id in enumerate(sorted(runs[0].essay_ids))}
    bootstrap = create_stratified_bootstrap([fold_by_id.get(essay_id, 0) for essay_id in row_by_id])

    def compute_fold_table(run: Run, partition: Partition) -> FloatArray:
        folds = _list_folds(partition)
        seed_tables = [
            [
                _compute_metric_vectors(
                    [run.predictions[seed].get((fold, trait)) for fold in folds], steps[trait], bootstrap, row_by_id
                )
                for trait in traits
            ]
            for seed in run.seeds_by_partition[partition]
        ]
        table = np.mean(seed_tables, axis=0)
        return np.concatenate([table, table.mean(0, keepdims=True)])

    run_tables = [[compute_fold_table(run, partition) for partition in partitions] for run in runs]
    run_results = [
        _summarize_run(tables, run_tables[0] if run_index else None, bootstrap)
        for run_index, tables in enumerate(run_tables)
    ]
    for test in SIGNIFICANCE_TESTS:
        outcomes = [result[test] for results in run_results[1:] for result in results]
        adjusted_p_values = apply_holm_correction([outcome["p"] for outcome in outcomes])
        for outcome, p_value in zip(outcomes, adjusted_p_values, strict=True):
            outcome["p_holm"] = p_value
    return to_json_compatible(
        {
            "reference": runs[0].name,
            "essays": len(row_by_id),
            "folds": min(len(_list_folds(partition)) for partition in partitions),
            "prompts": count_prompts(encode_prompts(list(set().union(*runs[0].collect_prompts().values())))),
            "divisions": len(partitions),
            "resamples": RESAMPLE_COUNT,
            "runs": [
                {
                    "name": run.name,
                    "settings": run.settings,
                    "seeds": list(run.predictions),
                    "traits": dict(zip(traits, trait_results, strict=True)),
                    "mean": mean_result,
                }
                for run, (*trait_results, mean_result) in zip(runs, run_results, strict=True)
            ],
        }
    )


def _compute_metric_vectors(
    folds: Sequence[FoldPredictions | None], step: float, bootstrap: ClusterBootstrap, row_by_id: dict[str, int]
) -> FloatArray:
    """Return the metric vectors of one seed and trait, of shape (folds, VECTOR_SIZE). A fold of None has no labels."""
    vectors = np.full((len(folds), VECTOR_SIZE), np.nan)
    if not (labeled_folds := {index: fold for index, fold in enumerate(folds) if fold is not None}):
        return vectors
    essay_ids, labels, scores, prompts = map(np.concatenate, zip(*labeled_folds.values(), strict=True))
    fold_sizes = [len(fold.labels) for fold in labeled_folds.values()]
    prompt_ids = encode_prompts(prompts.tolist())
    bootstrap = replace(bootstrap.select_rows(np.array([row_by_id[key] for key in essay_ids])), prompt_ids=prompt_ids)
    if prompt_ids is None:
        fold_rows = np.split(np.arange(len(labels)), np.cumsum(fold_sizes)[:-1])
        qwk_replicates = [
            bootstrap.select_rows(rows).compute_moments(scores[rows], labels[rows]).qwk for rows in fold_rows
        ]
    else:  # a within-prompt QWK is computed from all folds together
        qwk_replicates = [bootstrap.compute_moments(scores, labels).qwk] * len(fold_sizes)
    agreements = compute_fold_agreements(scores, labels, fold_sizes, prompt_ids, step)
    for index, agreement, replicates in zip(labeled_folds, agreements, qwk_replicates, strict=True):
        vectors[index] = np.r_[[agreement[name] for name in STATISTICS], replicates]
    return vectors


def _summarize_run(
    tables: list[FloatArray], reference_tables: list[FloatArray] | None, bootstrap: ClusterBootstrap
) -> list[dict[str, Any]]:
    """Reduce one run's fold tables, one per partition, to a result for each trait and then for their mean."""
    results = [_unpack_statistics(vector) for vector in _average_folds(tables)]
    if reference_tables:
        differences = [table - reference for table, reference in zip(tables, reference_tables, strict=True)]
        for row, (result, vector) in enumerate(zip(results, _average_folds(differences), strict=True)):
            result["difference"] = _unpack_statistics(vector)
            result["t_test"] = run_paired_t_test([table[row, :, STATISTICS.index("qwk")] for table in differences])
            result["bootstrap"] = run_paired_bootstrap_test(vector[len(STATISTICS) :], bootstrap)
    return results


def _average_folds(tables: list[FloatArray]) -> FloatArray:
    """Average fold tables over folds and then partitions, to shape (traits + 1, VECTOR_SIZE)."""
    return np.mean([table.mean(1) for table in tables], axis=0)


def _unpack_statistics(metric_vector: FloatArray) -> dict[str, Any]:
    return {name: round_statistic(metric_vector[index]) for index, name in enumerate(STATISTICS)}


def _list_folds(partition: Partition) -> list[int]:
    return sorted({fold for fold, _ in partition})


def _infer_step(runs: Sequence[Run], trait: str) -> float:
    """Return the smallest step that a summary records, or else the smallest gap among the trait's labels and scores."""
    if recorded_steps := [step for run in runs if (step := run.trait_steps[trait])]:
        return min(recorded_steps)
    values = [
        value
        for run in runs
        for seed_predictions in run.predictions.values()
        for (_, name), predictions in seed_predictions.items()
        if name == trait
        for value in (*predictions.labels, *predictions.scores)
    ]
    return float(min(np.diff(np.unique(values)), default=1))
