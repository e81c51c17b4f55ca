"""Read the corpora that `general` is fitted on, as assignments, and encode them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from data_tat.labels import LabeledEssays, compute_fingerprint
from datasets_asap import corpus as asap
from essay_tat.data_loading import load_marks
from essay_tat.training.augmentation import MAX_SOURCE_ESSAYS, PerturbedExamples, sample_perturbed_examples
from essay_tat.training.feature_cache import FeatureCache
from evaluate_tat.agreement import FloatArray

ASAP, ASAP2, ELLIPSE = "ASAP", "ASAP 2.0", "ELLIPSE"
# Encoding takes most of a rebuild's time, and assignments are weighted by the square root of their size anyway.
MAX_ASAP_PROMPT_ESSAYS = 600
MAX_ASAP2_PROMPT_ESSAYS = 350
MAX_ELLIPSE_ESSAYS = 1750
ASAP2_SOURCE_ESSAYS = 3  # of each prompt, which are perturbed
ASAP2_GROUP_COLUMNS = (
    "ell_status",
    "student_disability_status",
    "economically_disadvantaged",
    "gender",
    "race_ethnicity",
)
# The trait of `general` that each label informs. ELLIPSE's Overall rates English proficiency, so it is not holistic.
GENERAL_TRAIT_BY_LABEL = {
    "style": "word_choice",
    "voice": "word_choice",
    "score": "holistic",
    "Overall": "word_choice",
    "Cohesion": "organization",
    "Syntax": "sentence_fluency",
    "Vocabulary": "word_choice",
    "Phraseology": "word_choice",
    "Grammar": "conventions",
    "Conventions": "conventions",
}
ELLIPSE_TRAITS = ("Overall", "Cohesion", "Syntax", "Vocabulary", "Phraseology", "Grammar", "Conventions")
TERMS = (
    f"{asap.TERMS} ASAP 2.0 (Crossley et al., github.com/scrosseye/ASAP_2.0) and ELLIPSE (Crossley et al. 2023, "
    "github.com/scrosseye/ELLIPSE-Corpus) were marked by their own raters, and are under CC BY 4.0."
)


@dataclass(frozen=True)
class Assignment:
    """Essays that were scored on one rubric, and whose labels are compared only with each other.

    Attributes:
        name: A unique name.
        corpus: `ASAP`, `ASAP2` or `ELLIPSE`.
        essays: The essays.
        perturbed_examples: Perturbed versions of some of them, which may be none.
    """

    name: str
    corpus: str
    essays: LabeledEssays
    perturbed_examples: PerturbedExamples

    @classmethod
    def from_essays(cls, name: str, corpus: str, essays: LabeledEssays) -> Self:
        """Build an assignment. Mostly ASAP's essays are perturbed, as its prompts cover every length and genre."""
        examples = sample_perturbed_examples(essays, 0, ASAP2_SOURCE_ESSAYS if corpus == ASAP2 else MAX_SOURCE_ESSAYS)
        return cls(name, corpus, essays, examples)

    @property
    def texts(self) -> list[str]:
        """Every text that must be encoded."""
        return [*self.essays.texts, *self.perturbed_examples.texts]

    @property
    def general_traits(self) -> list[str]:
        """The trait of `general` that each column of labels informs."""
        return [GENERAL_TRAIT_BY_LABEL.get(name, name) for name in self.essays.rubric.names]


@dataclass(frozen=True)
class TextFeatures:
    """The inputs of a head with mean pooling.

    Attributes:
        mean_states: Shape (texts, hidden).
        length_features: Shape (texts, 2).
    """

    mean_states: FloatArray
    length_features: FloatArray

    @classmethod
    def from_cache(cls, features: FeatureCache, texts: Sequence[str]) -> Self:
        """Look up `texts`, which must not be empty."""
        return cls(
            features.get_mean_states(texts).double().numpy(), features.get_length_features(texts).double().numpy()
        )


def read_asap2(path: str | Path) -> LabeledEssays:
    """Read a CSV file of ASAP 2.0, with its prompts and demographic groups."""
    return load_marks(
        path,
        traits="score",
        scale="1-6",
        groups=ASAP2_GROUP_COLUMNS,
        text_column="full_text",
        prompt_column="prompt_name",
    )


def read_ellipse(path: str | Path) -> LabeledEssays:
    """Read a CSV file of ELLIPSE. Its prompts are small and share one rubric, so they are read as one."""
    return load_marks(path, traits=ELLIPSE_TRAITS, scale="1-5:0.5", text_column="full_text", prompt_column="")


def sample_essays(essays: LabeledEssays, max_count: int) -> LabeledEssays:
    """Return the `max_count` essays with the lowest fingerprints, a random sample that needs no seed or file order."""
    fingerprints = [compute_fingerprint(text) for text in essays.texts]
    return essays.select_rows(np.argsort(fingerprints, kind="stable")[:max_count])


def concatenate_asap2(assignments: Sequence[Assignment]) -> LabeledEssays:
    """Return the essays of the assignments that are from ASAP 2.0, in order, with their prompts."""
    parts = {assignment.name: assignment.essays for assignment in assignments if assignment.corpus == ASAP2}
    return LabeledEssays(
        rubric=next(iter(parts.values())).rubric,
        ids=[essay_id for essays in parts.values() for essay_id in essays.ids],
        texts=[text for essays in parts.values() for text in essays.texts],
        labels=np.vstack([essays.labels for essays in parts.values()]),
        targets=np.vstack([essays.targets for essays in parts.values()]),
        raters=np.concatenate([essays.raters for essays in parts.values()], axis=1),
        prompts=[name for name, essays in parts.items() for _ in essays.ids],
    )


def read_assignments(asap_path: str | Path, asap2_path: str | Path, ellipse_path: str | Path) -> list[Assignment]:
    """Read the training data of `general`. ASAP++'s labels are not among it.

    Args:
        asap_path: ASAP's training_set_rel3.tsv.
        asap2_path: The CSV file of ASAP 2.0's train split.
        ellipse_path: The CSV file of ELLIPSE's train split.

    Returns:
        An assignment for each prompt of ASAP and of ASAP 2.0, and one for ELLIPSE.

    Raises:
        InputError: If a file cannot be read.
    """
    assignments = []
    for number in asap.PROMPTS:
        essays = sample_essays(load_marks(asap_path, prompt=number), MAX_ASAP_PROMPT_ESSAYS)
        assignments.append(Assignment.from_essays(f"{ASAP} {number}", ASAP, essays))
    return assignments + read_train_split_assignments(asap2_path, ellipse_path)


def read_train_split_assignments(asap2_path: str | Path, ellipse_path: str | Path) -> list[Assignment]:
    """Return the assignments of `read_assignments` that are from the train splits of ASAP 2.0 and ELLIPSE."""
    assignments, asap2 = [], read_asap2(asap2_path)
    for prompt in sorted(set(asap2.prompts or ())):
        essays = replace(asap2.select_rows(np.flatnonzero(np.array(asap2.prompts) == prompt)), prompts=None)
        assignments.append(Assignment.from_essays(prompt, ASAP2, sample_essays(essays, MAX_ASAP2_PROMPT_ESSAYS)))
    ellipse = sample_essays(read_ellipse(ellipse_path), MAX_ELLIPSE_ESSAYS)
    return [*assignments, Assignment.from_essays(ELLIPSE, ELLIPSE, ellipse)]
