"""The data of the accuracy benchmarks, and the metric that they share."""

from argparse import Namespace
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from configuration_tat import Rubric
from data_tat.labels import LabeledEssays
from datasets_asap.corpus import PROMPTS
from essay_tat import load_marks
from essay_tat.builtin.general_corpora import (
    ASAP2,
    ELLIPSE,
    Assignment,
    concatenate_asap2,
    read_asap2,
    read_assignments,
    read_ellipse,
)
from evaluate_tat.agreement import FloatArray, compute_agreement
from postprocessing_tat import round_scores

# The cross-prompt literature (Ridley et al. 2021) omits these traits, and gives these prompts other holistic scales.
OMITTED_TRAITS = ("style", "voice")
LITERATURE_HOLISTIC_SCALES = {7: (0, 30), 8: (0, 60)}


@dataclass(frozen=True)
class Corpora:
    """Every essay that the benchmarks read.

    Attributes:
        assignments: The training data of `general`.
        asap: ASAP's essays by prompt number, with ASAP++'s traits for prompts 1 to 6.
        asap2_test: ASAP 2.0's test split.
        ellipse_test: ELLIPSE's test split.
        train_splits: The train splits of ELLIPSE and ASAP 2.0 by name, or the samples of them that `general` has.
    """

    assignments: list[Assignment]
    asap: dict[int, LabeledEssays]
    asap2_test: LabeledEssays
    ellipse_test: LabeledEssays
    train_splits: dict[str, LabeledEssays]

    @classmethod
    def from_arguments(cls, arguments: Namespace) -> Self:
        """Read the files that the command line names."""
        assignments = read_assignments(arguments.data, arguments.asap2, arguments.ellipse)
        if arguments.sample_splits:
            ellipse = next(assignment.essays for assignment in assignments if assignment.corpus == ELLIPSE)
            asap2 = concatenate_asap2(assignments)
        else:  # training would keep each demographic group within one fold
            ellipse, asap2 = read_ellipse(arguments.ellipse), replace(read_asap2(arguments.asap2), groups={})
        return cls(
            assignments,
            {
                prompt: load_marks(
                    arguments.data,
                    prompt=prompt,
                    asap_plus_plus=None if prompt in LITERATURE_HOLISTIC_SCALES else arguments.asap_plus_plus,
                )
                for prompt in PROMPTS
            },
            read_asap2(arguments.asap2_test),
            read_ellipse(arguments.ellipse_test),
            {ELLIPSE: ellipse, ASAP2: asap2},
        )


def apply_literature_protocol(essays: LabeledEssays, prompt: int) -> LabeledEssays:
    """Return an ASAP prompt's essays with the traits and scales on which cross-prompt results are published."""
    columns = [index for index, name in enumerate(essays.rubric.names) if name not in OMITTED_TRAITS]
    holistic, *traits = (essays.rubric.traits[index] for index in columns)
    minimum, maximum = LITERATURE_HOLISTIC_SCALES.get(prompt, (holistic.min, holistic.max))
    return replace(
        essays,
        rubric=Rubric((replace(holistic, min=minimum, max=maximum), *traits)),
        labels=essays.labels[:, columns],
        targets=essays.targets[:, columns],
        raters=essays.raters[..., columns],
    )


def compute_mean_qwk(essays: LabeledEssays, raw_scores: FloatArray) -> float:
    """Round `raw_scores`, of shape (essays, traits), and return the mean over traits of the QWK with the labels."""
    scores = np.array([round_scores(essays.rubric, row) for row in raw_scores.tolist()], dtype=float)
    return float(np.mean([compute_agreement(*pair)["qwk"] for pair in zip(scores.T, essays.labels.T, strict=True)]))
