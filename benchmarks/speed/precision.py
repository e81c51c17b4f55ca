"""How far the default precision moves the scores from those in fp32."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import essay_tat
from benchmarks.speed.context import MODEL_NAME, BenchmarkContext, get_encoder_spec
from benchmarks.tables import TableRows
from datasets_asap.corpus import read_essays
from evaluate_tat.agreement import FloatArray
from pipeline_tat import EssayScoringPipeline

ESSAY_COUNT = 200
ESSAY_COUNTS_BY_PROMPT = {7: 100, 8: 30}
PRECISION_TABLE_HEADER = [
    *("model", "`auto`", "essays", "rounded scores that differ from fp32, %"),
    *("RMS change in `raw`, % of range", "largest change in `raw`, % of range"),
]


def measure_precision(context: BenchmarkContext) -> Iterator[TableRows]:
    """Yield the comparison for each built-in model, on essays of every length."""
    texts_by_model = {MODEL_NAME: [essay.text or "" for essay in context.essays[: context.scale_count(ESSAY_COUNT)]]}
    for prompt, essay_count in ESSAY_COUNTS_BY_PROMPT.items():
        essays = read_essays(context.asap_path, prompt)[: context.scale_count(essay_count)]
        texts_by_model[f"asap{prompt}"] = [essay.text for essay in essays]
    yield [PRECISION_TABLE_HEADER, *(compare_precisions(model, texts) for model, texts in texts_by_model.items())]


def compare_precisions(model: str | Path, texts: Sequence[str]) -> list[str]:
    """Score essays in fp32 and at the default precision.

    Args:
        model: The model, as `essay_tat.load` takes it.
        texts: The essays.

    Returns:
        A table row for `PRECISION_TABLE_HEADER`.
    """
    fp32_scores, fp32_raw_fractions = _score_texts(essay_tat.load(model, "fp32"), texts)
    auto_scores, auto_raw_fractions = _score_texts(auto_scorer := essay_tat.load(model, "auto"), texts)
    raw_changes = auto_raw_fractions - fp32_raw_fractions
    return [
        f"`{Path(model).name}`",
        get_encoder_spec(auto_scorer.model).precision,
        f"{len(texts):,}",
        f"{100 * np.mean(fp32_scores != auto_scores):.1f}",
        f"{100 * np.sqrt(np.mean(raw_changes**2)):.2f}",
        f"{100 * np.abs(raw_changes).max():.2f}",
    ]


def _score_texts(scorer: EssayScoringPipeline, texts: Sequence[str]) -> tuple[FloatArray, FloatArray]:
    """Return the rounded scores, and the raw scores as fractions of the range, each of shape (traits, essays)."""
    traits, essay_scores = scorer.model.config.rubric.traits, [record["scores"] for record in scorer(texts)]
    rounded_scores = [[scores[trait.name]["score"] for scores in essay_scores] for trait in traits]
    raw_fractions = [[scores[trait.name]["raw"] / trait.span for scores in essay_scores] for trait in traits]
    return np.array(rounded_scores, float), np.array(raw_fractions)
