"""Build a report from scores and labels. No model is run, and the report contains no essay text or id."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from data_tat.errors import InputError
from data_tat.labeled_rows import PrivateNote
from data_tat.labels import LabeledEssays, compute_fingerprint
from essay_tat.evaluating.groups import build_grouping
from essay_tat.evaluating.summary import build_summary, build_warnings
from essay_tat.formatting import format_count
from essay_tat.version import __version__
from evaluate_tat.acceptance import combine_statuses
from evaluate_tat.agreement import FloatArray, to_json_compatible
from evaluate_tat.prompts import count_prompts, encode_prompts
from evaluate_tat.resampling import ClusterBootstrap
from evaluate_tat.sample import TraitSample
from evaluate_tat.validity import compute_trait_statistics

REPORT_TYPE = "essay-tat evaluation"

Report = dict[str, Any]


def assess(
    essays: LabeledEssays,
    scores: ArrayLike,
    raw: ArrayLike,
    *,
    model: str = "the model",
    revision: str | None = None,
    description: str = "",
    expected_length: float | None = None,
    data: str = "",
    missing_traits: Sequence[str] = (),
    unlabeled_count: int = 0,
    seen_in_training: int | None = 0,
    warnings: Sequence[str] = (),
) -> Report:
    """Build the validity and fairness report for held-out scores, such as those from cross-validation.

    Args:
        essays: The labels, with any rater labels, groups, prompts and notes. With several prompts, the statistics
            are within-prompt.
        scores: Scores on the rubric's levels, of shape (essays, traits). An unscored essay has a row of NaN.
        raw: The same scores before rounding.
        model: The model's name in the report.
        revision: The hash of the model's weights, if one model gave all the scores.
        description: What the model was trained on.
        expected_length: The assignment length in words that the essays were scored against, if the model takes one.
        data: The data's name in the report.
        missing_traits: The model's traits that `essays` lacks.
        unlabeled_count: The number of rows excluded from `essays` because they have no label.
        seen_in_training: The number excluded because the model was trained on them, or None if that is unknown.
        warnings: Sentences to show at the top of the report.

    Returns:
        The content of the JSON report, with None for an undefined statistic.

    Raises:
        InputError: If no essay has both a score and a label.
        ValueError: If the shapes differ, a score or label is off its scale, or a scored essay's `raw` is not finite.
    """
    scores, raw_scores = np.asarray(scores, dtype=float), np.asarray(raw, dtype=float)
    _validate_scores(essays, scores, raw_scores)
    has_label = ~np.isnan(essays.labels).all(1)
    rows = np.flatnonzero(has_label & ~np.isnan(scores).any(1))
    if not len(rows):
        raise InputError("No essay has both a score and a mark for any of the model's traits.")
    essay_counts = {
        "rows": len(essays.ids) + unlabeled_count + (seen_in_training or 0),
        "unmarked": unlabeled_count + int((~has_label).sum()),
        "seen_in_training": seen_in_training,
        "not_scored": int(has_label.sum()) - len(rows),
        "evaluated": len(rows),
    }
    essays = essays.select_rows(rows)
    prompt_ids = encode_prompts(essays.prompts)
    bootstrap = ClusterBootstrap.from_clusters([compute_fingerprint(text) for text in essays.texts], prompt_ids)
    samples = _build_samples(essays, scores[rows], raw_scores[rows], bootstrap)
    groupings = {column: build_grouping(cells) for column, cells in essays.groups.items()}
    traits = {}
    for name, sample in samples.items():
        label_mask = ~np.isnan(essays.labels[:, essays.rubric.names.index(name)])
        trait_groupings = {column: grouping.select_rows(label_mask) for column, grouping in groupings.items()}
        # The matrix products are small and numerous, so a BLAS thread that waits for a busy core would stall each one.
        with threadpool_limits(1):
            traits[name] = {"scale": essays.rubric[name].scale, **compute_trait_statistics(sample, trait_groupings)}

    notes = [note for note in essays.notes if not isinstance(note, PrivateNote)]
    if skipped_traits := [name for name in (*missing_traits, *essays.rubric.names) if name not in traits]:
        warnings = [
            *warnings,
            f"There are no marks for {', '.join(skipped_traits)}, so those scores were not evaluated.",
        ]
    if duplicate_count := len(rows) - bootstrap.cluster_count:
        notes.append(
            f"Repeats of another essay: {format_count(duplicate_count, 'row')}. "
            "They count in figures, but add no certainty."
        )
    # The mean has a confidence interval only if the trait with the smallest sample has enough clusters for one.
    smallest_sample = min(samples.values(), key=lambda sample: sample.bootstrap.cluster_count)
    mean_qwk = smallest_sample.bootstrap.compute_estimate(
        np.mean([sample.moments.qwk for sample in samples.values()], axis=0)
    )
    statistics = to_json_compatible(
        {"essays": essay_counts, "prompts": count_prompts(prompt_ids), "mean_qwk": mean_qwk, "traits": traits}
    )
    return {
        "report": REPORT_TYPE,
        "version": __version__,
        "model": model,
        "revision": revision,
        "description": description,
        "expected_length": expected_length,
        "data": data,
        "status": combine_statuses(trait["status"] for trait in traits.values()),
        "summary": build_summary(statistics),
        "warnings": [*warnings, *build_warnings(statistics)],
        "notes": notes,
        **statistics,
    }


def _validate_scores(essays: LabeledEssays, scores: FloatArray, raw_scores: FloatArray) -> None:
    if not scores.shape == raw_scores.shape == essays.labels.shape:
        raise ValueError(
            f"`scores` and `raw` must have the labels' shape {essays.labels.shape}, "
            f"got {scores.shape} and {raw_scores.shape}."
        )
    scored_mask = ~np.isnan(scores).any(1)
    if not np.isfinite(raw_scores[scored_mask]).all():
        raise ValueError("An essay has a value in `scores`, but its value in `raw` is missing or infinite.")
    for trait, *columns in zip(essays.rubric.traits, scores.T, essays.labels.T, strict=True):
        for noun, values in zip(("score", "mark"), columns, strict=True):
            unique_values = np.unique(values[~np.isnan(values)].round(9))  # a weighted total has floating-point error
            if invalid_values := [value for value in unique_values if not trait.is_valid_score(value)]:
                raise ValueError(f"{trait.name}: the {noun} {invalid_values[0]:g} is not on the scale {trait.scale}.")


def _build_samples(
    essays: LabeledEssays, scores: FloatArray, raw_scores: FloatArray, bootstrap: ClusterBootstrap
) -> dict[str, TraitSample]:
    """Build a sample for each trait that has at least one label."""
    word_counts = np.array([len(text.split()) for text in essays.texts], dtype=float)
    samples = {}
    for trait_index, trait in enumerate(essays.rubric.traits):
        if (label_mask := ~np.isnan(essays.labels[:, trait_index])).any():
            samples[trait.name] = TraitSample(
                levels=np.array([trait.get_score(index) for index in range(trait.step_count + 1)], dtype=float),
                scores=scores[label_mask, trait_index],
                raw_scores=raw_scores[label_mask, trait_index],
                labels=essays.labels[label_mask, trait_index],
                rater_labels=essays.raters[:, label_mask, trait_index],
                word_counts=word_counts[label_mask],
                bootstrap=bootstrap.select_rows(label_mask),
            )
    return samples
