"""Label the sentences of an argumentative essay, and list the elements that it lacks."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import torch

from essay_tat.feedback_generation.structure.features import TokenizedEssay
from essay_tat.feedback_generation.structure.model import DiscourseModel
from essay_tat.feedback_generation.structure.network import ELEMENT_TYPES, NO_ELEMENT, Batch
from essay_tat.feedback_records import ElementRecord, ElementType
from essay_tat.resources import DISCOURSE_MODEL_DIRECTORY

# A text outside these limits is not an essay. Similarities take memory quadratic in the number of sentences.
MIN_SENTENCE_COUNT, MAX_SENTENCE_COUNT, MIN_TOKEN_COUNT, MAX_TOKEN_COUNT = 3, 1000, 50, 50_000
MIN_ARGUMENT_PROBABILITY = 0.75
# Telling a story that it lacks an element is the worst mistake, so that takes a higher probability of an argument.
MIN_CLEAR_ARGUMENT_PROBABILITY = 0.9
# An element is missing if its probability of being present is at most this. They are tuned for 90% precision.
MAX_MISSING_PRESENCE = dict.fromkeys(ELEMENT_TYPES, 0.15) | {"counterclaim": 0.04, "rebuttal": 0.04}
MIN_CONFIDENCE = 0.9


@dataclass(frozen=True)
class EssayStructure:
    """The outline of an essay. Every list is empty unless it is an argument.

    Attributes:
        elements: The sentences' types, in text order. Titles, greetings and signatures are left out.
        confidences: The probability that each of `elements` has the right type.
        missing_elements: The types that the essay clearly lacks. "rebuttal" is listed only if it has a counterclaim.
    """

    elements: list[ElementRecord] = field(default_factory=list)
    confidences: list[float] = field(default_factory=list)
    missing_elements: list[ElementType] = field(default_factory=list)

    @property
    def confident_elements(self) -> list[ElementRecord]:
        """The elements whose confidence is at least `MIN_CONFIDENCE`."""
        pairs = zip(self.elements, self.confidences, strict=True)
        return [element for element, confidence in pairs if confidence >= MIN_CONFIDENCE]


class DiscourseLabeler:
    """Find the structure of arguments. It runs on the CPU, needs no encoder, and is thread-safe."""

    def __init__(self, model: DiscourseModel) -> None:
        self.model = model

    @classmethod
    def load(cls, directory: Path = DISCOURSE_MODEL_DIRECTORY) -> Self:
        """Load the model in `directory`, by default the built-in one."""
        return cls(DiscourseModel.load(directory))

    @torch.no_grad()
    def analyze_text(self, text: str, assume_argument: bool = False) -> EssayStructure:
        """Find an essay's structure.

        Args:
            text: The essay.
            assume_argument: Whether to skip the genre classifier.

        Returns:
            The structure, which is empty if `text` is not an argument, or is too short or too long to be an essay.
        """
        essay, model = TokenizedEssay.from_text(text), self.model
        if not (
            MIN_SENTENCE_COUNT <= len(essay.spans) <= MAX_SENTENCE_COUNT
            and MIN_TOKEN_COUNT <= sum(map(len, essay.tokens)) <= MAX_TOKEN_COUNT
        ):
            return EssayStructure()
        features = model.compute_features(essay)
        argument_probability = (
            1 if assume_argument else model.genre_head(model.compute_genre_features(features)).sigmoid().item()
        )
        if argument_probability < MIN_ARGUMENT_PROBABILITY:
            return EssayStructure()

        class_logits, presence_logits = (logits[0] for logits in model(Batch.from_features([features])))
        classes = (class_logits + model.class_biases).argmax(1).tolist()
        probabilities = (class_logits / model.temperature).softmax(1).tolist()
        elements: list[ElementRecord] = []
        confidences = []
        for (start, end), class_index, class_probabilities in zip(essay.spans, classes, probabilities, strict=True):
            if class_index != NO_ELEMENT:
                elements.append({"start": start, "end": end, "type": ELEMENT_TYPES[class_index]})
                confidences.append(class_probabilities[class_index])
        if argument_probability < MIN_CLEAR_ARGUMENT_PROBABILITY or not elements:
            return EssayStructure(elements, confidences)
        presence = dict(zip(ELEMENT_TYPES, presence_logits.sigmoid().tolist(), strict=True))
        return EssayStructure(elements, confidences, find_missing_elements(elements, presence))


def find_missing_elements(elements: list[ElementRecord], presence: dict[ElementType, float]) -> list[ElementType]:
    """Return the types that are not among `elements` and whose probability in `presence` is low."""
    labeled_types = {element["type"] for element in elements}
    has_counterclaim = "counterclaim" in labeled_types and presence["counterclaim"] >= MIN_CONFIDENCE
    return [
        element_type
        for element_type, probability in presence.items()
        if element_type not in labeled_types
        and probability <= MAX_MISSING_PRESENCE[element_type]
        and (element_type != "rebuttal" or has_counterclaim)
    ]
