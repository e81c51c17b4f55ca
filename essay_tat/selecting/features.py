"""Score essays, and keep from the same encoder pass what selection and a refit need."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from typing import NamedTuple

from torch import Tensor

from backends_tat import EncodedWindow
from outputs_tat import PreparedEssay, build_essay_output
from pipeline_tat import EssayScoringPipeline, Record
from windowing_tat import TokenSequence


class EssayFeatures(NamedTuple):
    """The inputs of a head with mean pooling, on the CPU.

    Attributes:
        mean_state: Shape (hidden,).
        length_features: Shape (2,).
    """

    mean_state: Tensor
    length_features: Tensor


def iter_scored_features(
    scorer: EssayScoringPipeline, texts: Sequence[str], expected_length: float | None = None
) -> Iterator[tuple[Record, EssayFeatures | None]]:
    """Lazily return each text's record, and its features if it has scores. The arguments are those of `scorer`."""
    model, length = scorer.model, scorer.resolve_expected_length(expected_length)
    length_scale = model.config.compute_length_scale(length)

    def score_essay(essay: PreparedEssay, outputs: list[EncodedWindow]) -> tuple[dict[str, Tensor], EssayFeatures]:
        states = model.select_states_to_pool(outputs)  # on the model's device, whereas `essay` is on the CPU
        (terms,) = model.head.score_essays([states], [essay.length_features], length_scale)
        features = EssayFeatures(states.float().mean(0).cpu(), essay.length_features)
        return build_essay_output(model, essay, terms), features

    def score_stream(stream: Iterable[str]) -> Iterator[tuple[Record, EssayFeatures | None]]:
        model_inputs, all_inputs = tee(map(scorer.preprocess, stream))
        sequences = (TokenSequence(inputs["essay"].ids) for inputs in model_inputs if "essay" in inputs)
        results = model.map_encoded(score_essay, map(model.prepare_essay, sequences))
        for inputs in all_inputs:
            output, features = next(results) if "essay" in inputs else ({}, None)
            record = scorer.postprocess(inputs | output, expected_length=length)
            yield record, features if record["scores"] else None

    return model.map_stream(score_stream, texts)
