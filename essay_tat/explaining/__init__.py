"""Four explanation methods behind one function."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from torch import Tensor

from data_tat.extras import require_extra
from essay_tat.checkpoints.loading import resolve_scorer
from essay_tat.explaining.windows import explain_by_window
from essay_tat.explanation_methods import METHODS, get_default_method
from essay_tat.resources import DEFAULT_MODEL
from essays_tat import TokenizedEssay
from pipeline_tat import PIPELINE_METHODS, EssayScoringPipeline, Record, is_essay_collection


def explain(
    essay: str | Iterable[str],
    model: EssayScoringPipeline | str | Path = DEFAULT_MODEL,
    method: str | None = None,
    expected_length: float | None = None,
    device: str | None = None,
    **options: Any,
) -> Any:
    """Score essays, and attribute each score to their words.

    Args:
        essay: An essay, or a collection of essays.
        model: A scorer from `load`, or anything that `load` accepts.
        method: "evidence", "attention", "ig" or "shap". The default is "evidence", or "ig" for a model without it.
        expected_length: The assignment's length in words, as for `load`. The default is the scorer's.
        device: As for `load`. It is an error with a `model` that is already loaded.
        **options: `steps` for "ig", and `max_calls` for "shap".

    Returns:
        A `Record` with `explanations`, or a list of them for a collection.

    Raises:
        ValueError: If `method` is unknown, or the model does not support it or `expected_length`.
        MissingExtraError: If "ig" or "shap" is requested without the `explain` extra.
    """
    if method is not None and method not in METHODS:
        raise ValueError(f"Unknown method {method!r}; use one of {', '.join(METHODS)}.")
    scorer = resolve_scorer(model, device)
    method = method or get_default_method(scorer.model.config)
    if method in PIPELINE_METHODS:
        inputs = list(essay) if is_essay_collection(essay) else essay
        return scorer(inputs, method=method, expected_length=expected_length, **options)
    if is_essay_collection(essay):
        return [explain(text, scorer, method, expected_length, **options) for text in essay]
    attribute_window = _import_attribution_method(method)
    with scorer.model.assume_constant_weights():
        record: Record = scorer(essay, expected_length=expected_length)
        if record["scores"] is not None:
            tokenized_essay = TokenizedEssay.from_text(scorer.tokenizer, str(essay))
            record["method"] = method
            record["explanations"] = explain_by_window(
                scorer, tokenized_essay, attribute_window, record.get("expected_length"), **options
            )
    return record


def _import_attribution_method(method: str) -> Callable[..., tuple[Tensor, Tensor]]:
    if method == "ig":
        require_extra("captum", extra="explain")
        from essay_tat.explaining import integrated_gradients

        return integrated_gradients.attribute_window
    require_extra("shap", extra="explain")
    from essay_tat.explaining import shapley

    return shapley.attribute_window
