"""Perturbed versions of training essays, and constraints on how each perturbation may change a score.

`Recipe.counter_examples` enables them. A perturbed example has no label, and is identified by its text. It either
constrains the difference between its score and its source essay's, or is a training example for the prose gate.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from random import Random

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from configuration_tat import TRAIT_KINDS, Rubric
from data_tat.labels import LabeledEssays, compute_fingerprint
from data_tat.splits import IndexArray
from essay_tat.training import perturbations
from evaluate_tat.agreement import FloatArray

MIN_SOURCE_ESSAYS = 10
MAX_SOURCE_ESSAYS = 60
MAX_SOURCE_WORDS = 8000  # summed over the source essays; it bounds the time to encode their perturbed versions
MAX_DROP_STDS = 0.6  # limits a required drop where the labels use only a small part of the scale

type ScoreFunction = Callable[[Sequence[str]], Tensor]  # maps texts to differentiable scores of shape (texts, traits)


@dataclass(frozen=True)
class Perturbation:
    """A text transform, and its required effect on scores.

    Attributes:
        transform: A function from `perturbations`.
        min_score_drop: Maps a `Trait.kind` to the minimum decrease in its scores, as a fraction of the scale's
            span. Traits of other kinds must not change, and traits without a kind must not increase. None means
            that the examples train only the prose gate.
        loss_weight: The total weight of this perturbation's examples, as a fraction of the training set's size.
        is_prose: Whether the prose gate should accept the result.
        sampling_interval: The transform is applied to one in this many source essays.
    """

    transform: Callable[[str, Random], str]
    min_score_drop: dict[str, float] | None = None
    loss_weight: float = 0
    is_prose: bool = True
    sampling_interval: int = 1

    def compute_change_bounds(self, rubric: Rubric, target_std: FloatArray) -> FloatArray:
        """Compute the allowed range of a perturbed example's score minus its source essay's.

        Args:
            rubric: The traits. A total's bounds are the weighted sum of its parts' bounds.
            target_std: Each trait's standard deviation in the training set, of shape (traits,).

        Returns:
            The lower and the upper bounds in rubric points, of shape (2, traits).
        """
        min_score_drop = self.min_score_drop or {}
        bounds = {}
        for trait, std in zip(rubric.traits, target_std, strict=True):
            if trait.kind is None:
                bounds[trait.name] = np.array([-np.inf, 0])
            elif trait.kind in min_score_drop:
                drop = min(min_score_drop[trait.kind] * trait.span, MAX_DROP_STDS * std)
                bounds[trait.name] = np.array([-np.inf, -drop])
            else:
                bounds[trait.name] = np.zeros(2)
        if total := rubric.total:
            bounds[total.trait] = np.sum([weight * bounds[name] for name, weight in total.weights.items()], axis=0)
        return np.array(list(bounds.values())).T


# The keys appear in each checkpoint's verdict. The loss weights trade accuracy against robustness. Sentence order
# needs the largest, as it has little effect on the frozen encoder's mean state.
MECHANICS_DROP = {"mechanics": 0.07}
PERTURBATIONS = {
    "nonsense": Perturbation(perturbations.generate_gibberish, is_prose=False, sampling_interval=2),
    "words shuffled": Perturbation(perturbations.shuffle_words, is_prose=False, sampling_interval=2),
    "as a beginner writes": Perturbation(perturbations.imitate_beginner, sampling_interval=2),
    "sentences shuffled": Perturbation(perturbations.shuffle_sentences, {"structure": 0.08}, loss_weight=2.5),
    "repeated": Perturbation(
        perturbations.repeat_sentences, {"content": 0.0, "structure": 0.0}, loss_weight=0.1, sampling_interval=4
    ),
    "junk appended": Perturbation(
        perturbations.append_noise, dict.fromkeys(TRAIT_KINDS, 0.0), loss_weight=0.05, sampling_interval=4
    ),
    "all capitals": Perturbation(
        perturbations.convert_to_uppercase, MECHANICS_DROP, loss_weight=0.05, sampling_interval=4
    ),
    "every word capitalized": Perturbation(
        perturbations.capitalize_words, MECHANICS_DROP, loss_weight=0.05, sampling_interval=4
    ),
    "no space after stops": Perturbation(
        perturbations.remove_spaces_after_stops, {"mechanics": 0.03}, loss_weight=0.1, sampling_interval=3
    ),
    "misspellings": Perturbation(perturbations.misspell_words, MECHANICS_DROP, loss_weight=0.5),
    "capitalized misspellings": Perturbation(
        partial(perturbations.misspell_words, capitalize=True), MECHANICS_DROP, loss_weight=0.3, sampling_interval=2
    ),
    "grammar errors": Perturbation(perturbations.add_errors, MECHANICS_DROP, loss_weight=0.05, sampling_interval=3),
}


@dataclass
class PairwiseConstraints:
    """Bounds on the score of each perturbed example minus the score of its source essay.

    Attributes:
        texts: The perturbed text of each pair.
        source_indices: The source essay of each pair, of shape (pairs,).
        bounds: The lower and the upper bounds in rubric points, of shape (2, pairs, traits).
        weights: Each pair's weight in the loss, where one essay has weight 1, of shape (pairs,).
    """

    texts: list[str]
    source_indices: IndexArray
    bounds: FloatArray
    weights: FloatArray

    def compute_loss(
        self, batch_indices: IndexArray, batch_scores: Tensor, compute_scores: ScoreFunction, error_scale: Tensor
    ) -> Tensor:
        """Compute the weighted sum of squared bound violations over the pairs whose source essay is in a batch.

        Args:
            batch_indices: The batch's essays, of shape (batch,).
            batch_scores: Their scores, of shape (batch, traits).
            compute_scores: Scores the perturbed texts.
            error_scale: The divisor of each trait's violations, of shape (traits,).

        Returns:
            A scalar.
        """
        pair_indices, batch_positions = np.nonzero(self.source_indices[:, None] == batch_indices)
        if not len(pair_indices):
            return batch_scores.new_zeros(())
        perturbed_scores = compute_scores([self.texts[index] for index in pair_indices])
        changes = perturbed_scores - batch_scores[batch_positions.tolist()]  # (pairs, traits)
        lower_bounds, upper_bounds = changes.new_tensor(self.bounds[:, pair_indices])
        violations = (changes - changes.clamp(lower_bounds, upper_bounds)) / error_scale
        return (changes.new_tensor(self.weights[pair_indices]) * violations.square().sum(1)).sum()


@dataclass
class PerturbedExamples:
    """Perturbed versions of some essays.

    Attributes:
        texts: The perturbed texts.
        source_indices: The essay that each text was made from, of shape (examples,).
        perturbation_names: Each text's key in `PERTURBATIONS`, of shape (examples,).
    """

    texts: list[str]
    source_indices: IndexArray
    perturbation_names: NDArray[np.str_]

    def select_by_source(self, indices: IndexArray) -> PerturbedExamples:
        """Return the examples made from the essays at `indices`. Training on any other would leak a held-out essay."""
        mask = np.isin(self.source_indices, indices)
        texts = list(compress(self.texts, mask))
        return PerturbedExamples(texts, self.source_indices[mask], self.perturbation_names[mask])

    def select_gate_texts(self, train: IndexArray) -> tuple[list[str], list[str]]:
        """Select the prose gate's training examples.

        Args:
            train: The indices of the training essays.

        Returns:
            The texts of very weak prose, which the gate must accept, and the non-prose texts, which it must reject.
        """
        examples = self.select_by_source(train)
        weak_prose_texts, non_prose_texts = [], []
        for text, name in zip(examples.texts, examples.perturbation_names, strict=True):
            perturbation = PERTURBATIONS[name]
            if not perturbation.is_prose:
                non_prose_texts.append(text)
            elif perturbation.min_score_drop is None:
                weak_prose_texts.append(text)
        return weak_prose_texts, non_prose_texts

    def build_constraints(self, essays: LabeledEssays, train: IndexArray) -> PairwiseConstraints | None:
        """Build the score constraints for one fit.

        Args:
            essays: All essays, for the rubric and the targets.
            train: The indices of the training essays.

        Returns:
            One constraint for each example of a training essay that has a `min_score_drop`, or None if there is none.
        """
        target_std = np.ma.masked_invalid(essays.targets[train]).std(0).filled(0)
        return self.build_rubric_constraints(essays.rubric, target_std, train)

    def build_rubric_constraints(
        self, rubric: Rubric, target_std: FloatArray, train: IndexArray
    ) -> PairwiseConstraints | None:
        """Do what `build_constraints` does for `rubric`, whose traits have `target_std`, of shape (traits,)."""
        examples = self.select_by_source(train)
        mask = np.array([PERTURBATIONS[name].min_score_drop is not None for name in examples.perturbation_names])
        if not mask.any():
            return None
        names = examples.perturbation_names[mask]
        bounds, weights = [], []
        for name in names:
            perturbation = PERTURBATIONS[name]
            bounds.append(perturbation.compute_change_bounds(rubric, target_std))
            weights.append(len(train) * perturbation.loss_weight / (names == name).sum())
        texts = list(compress(examples.texts, mask))
        return PairwiseConstraints(texts, examples.source_indices[mask], np.stack(bounds, axis=1), np.array(weights))


def sample_perturbed_examples(
    essays: LabeledEssays, seed: int, max_source_count: int = MAX_SOURCE_ESSAYS
) -> PerturbedExamples:
    """Apply `PERTURBATIONS` to the essays with the lowest fingerprints. All fits of a run share the result.

    An example depends only on its essay, its perturbation and `seed`, so overlapping runs can share cached states.

    Args:
        essays: All essays.
        seed: The seed of the transforms.
        max_source_count: The maximum number of essays to perturb. `MAX_SOURCE_WORDS` may lower it.

    Returns:
        The perturbed examples.
    """
    fingerprints = [compute_fingerprint(text) for text in essays.texts] if max_source_count else []
    candidate_indices = np.argsort(fingerprints, kind="stable")[:max_source_count].tolist()
    cumulative_word_counts = np.cumsum([len(essays.texts[index].split()) for index in candidate_indices])
    source_count = max(MIN_SOURCE_ESSAYS, int(np.searchsorted(cumulative_word_counts, MAX_SOURCE_WORDS)))
    texts, source_indices, names = [], [], []
    for position, index in enumerate(candidate_indices[:source_count]):
        for name, perturbation in PERTURBATIONS.items():
            if position % perturbation.sampling_interval:
                continue
            text = perturbation.transform(essays.texts[index], Random(f"{seed} {fingerprints[index]} {name}"))
            if text != essays.texts[index]:
                texts.append(text)
                source_indices.append(index)
                names.append(name)
    return PerturbedExamples(texts, np.array(source_indices, dtype=np.intp), np.array(names, dtype=np.str_))
