"""The record, which is one essay's result in every interface."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

try:  # See modeling_tat.py for why both import forms are needed.
    if TYPE_CHECKING or not __package__:
        from postprocessing_tat import compute_prediction_interval, round_scores
    else:
        from .postprocessing_tat import compute_prediction_interval, round_scores
except ImportError:
    raise


class TraitScore(TypedDict):
    """One trait's rounded `score`, unrounded `raw` score and, if the model has margins, 90% prediction interval."""

    score: float
    raw: float
    low: NotRequired[float]
    high: NotRequired[float]


class Span(TypedDict):
    """The attribution `value` of the word `text[start:end]`."""

    start: int
    end: int
    value: float


class Passage(TypedDict):
    """The passage `text[start:end]` of an essay."""

    start: int
    end: int


class Explanation(TypedDict):
    """One trait's `raw` score, split into `base`, `length` and `spans`. `ig` and `shap` also report their residual."""

    base: float
    length: float
    spans: list[Span]
    completeness_error: NotRequired[float]


class Record(TypedDict):
    """The result for one essay, in every interface.

    Attributes:
        id: The essay's id, if it was read from a file.
        name: The student's name, if the input has one that differs from `id`.
        model: The model's name.
        revision: A short hash of the model's weights.
        scores: Each trait's score, or None if there is an `error`.
        flags: Keys of `flags_tat.FLAG_REASONS`. A record with an `error` can have only `SENSITIVE_FLAG`.
        reasons: The reason for each flag.
        unrelated_passages: With `UNRELATED_FLAG`, the passages that the scores leave out, in text order.
        expected_length: The assignment length in words that the essay was scored against, if the model takes one.
        warning: The verdict's warning about the model, if it has one.
        error: Why the essay was not scored.
        method: The explanation method.
        explanations: Each trait's explanation.
        text: The text that the spans index, if the essay was read from a file.
        feedback: The errors, discourse elements and comments, which the essay-tat package adds on request.
    """

    id: NotRequired[str]
    name: NotRequired[str]
    model: str
    revision: str
    scores: dict[str, TraitScore] | None
    flags: list[str]
    reasons: NotRequired[list[str]]
    unrelated_passages: NotRequired[list[Passage]]
    expected_length: NotRequired[float]
    warning: NotRequired[str]
    error: NotRequired[str]
    method: NotRequired[str]
    explanations: NotRequired[dict[str, Explanation]]
    text: NotRequired[str]
    feedback: NotRequired[Any]  # an `essay_tat.feedback_records.Feedback`, which remote code cannot import


def build_trait_scores(config: Any, raw_scores: Sequence[float], prose_gate: float) -> dict[str, TraitScore]:
    """Return a record's `scores`, from the model's `config`, one essay's unrounded scores and its prose gate."""
    rubric, margins = config.rubric, config.margins or {}
    scores = round_scores(rubric, raw_scores, config.joint_rounding)
    trait_scores = {}
    for trait, score, raw_score in zip(rubric.traits, scores, raw_scores, strict=True):
        trait_scores[trait.name] = entry = TraitScore(score=score, raw=round(raw_score, 4))
        if trait.name in margins:
            margin = margins[trait.name] if prose_gate == 1 else trait.span  # margins were fitted on prose only
            entry["low"], entry["high"] = compute_prediction_interval(trait, score, entry["raw"], margin)
    return trait_scores
