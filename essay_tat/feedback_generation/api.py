"""The Python interface to feedback."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from essay_tat.checkpoints.loading import resolve_scorer
from essay_tat.feedback_generation.generator import FeedbackGenerator
from essay_tat.resources import DEFAULT_MODEL
from pipeline_tat import EssayScoringPipeline, Record, is_essay_collection

_load_generator = lru_cache(maxsize=1)(FeedbackGenerator.load)  # so that a loop over essays loads the encoder once


def feedback(
    essay: str | Iterable[str],
    model: EssayScoringPipeline | str | Path = DEFAULT_MODEL,
    previous: str | Iterable[str | None] | None = None,
    expected_length: float | None = None,
    device: str | None = None,
) -> Any:
    """Score essays, and add their errors, discourse elements and comments.

    Args:
        essay: An essay, or a collection of essays.
        model: A scorer from `load`, or anything that `load` accepts.
        previous: The previous draft's text. For a collection, one for each essay in order, with None for an essay
            that has none. A draft that cannot be scored, such as an empty one, counts as none.
        expected_length: The assignment's length in words, as for `load`. The default is the scorer's.
        device: As for `load`. It is an error with a `model` that is already loaded.

    Returns:
        A `Record`, or a list of them for a collection. Each has `feedback` and `text`, unless it has an `error`.

    Raises:
        ValueError: If `previous` does not have one draft per essay, the model does not support `expected_length`, or
            a model cannot be loaded.
        TypeError: If `essay` or `previous` is a table or a mapping, or a previous draft is not text.
    """
    is_collection = is_essay_collection(essay)
    texts: list[Any] = list(essay) if is_collection else [essay]
    previous_texts: list[Any] = [None] * len(texts)
    if previous is not None:
        previous_texts = list(previous) if is_essay_collection(previous) else [previous]
    if len(previous_texts) != len(texts):
        raise ValueError(f"`previous` must have one draft per essay, got {len(previous_texts)} for {len(texts)}.")
    if invalid_texts := [text for text in previous_texts if not isinstance(text, str | None)]:
        raise TypeError(f"Each draft in `previous` must be text or None, not {type(invalid_texts[0]).__name__}.")
    scorer = resolve_scorer(model, device)
    scorer.resolve_expected_length(expected_length)  # validates it before the detector is loaded
    generator = _load_generator(scorer.model.config.precision, str(scorer.device))

    def compute_records(indices: Iterable[int]) -> Iterator[Record]:
        indices = list(indices)
        results = scorer.iter_records((texts[index] for index in indices), expected_length=expected_length)
        drafts = (
            (texts[index], record, previous_texts[index]) for (record,), index in zip(results, indices, strict=True)
        )
        for record, index in zip(generator.iter_feedback(scorer, drafts, expected_length), indices, strict=True):
            yield {**record, "text": texts[index]} if "feedback" in record else record

    with scorer.model.assume_constant_weights():
        records = list(scorer.model.map_stream(compute_records, range(len(texts))))
    return records if is_collection else records[0]
