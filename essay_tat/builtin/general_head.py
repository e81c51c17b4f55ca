"""Fit the head of `general` on many assignments at once.

Labels are standardized within each assignment, and length is regressed out of both labels and hidden states, so a
readout learns what makes an essay better than others of its assignment and length. The length term is fitted next, on
length relative to the assignment's. Finally each trait is linked to ASAP 2.0's scale: its scores get the mean and
standard deviation of ASAP 2.0's labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.linalg import cho_factor, cho_solve

from configuration_tat import Rubric, Trait
from essay_tat.builtin.general_corpora import ASAP2, ELLIPSE, Assignment, TextFeatures
from essay_tat.training.feature_cache import FeatureCache
from essay_tat.training.label_prior import LabelPrior
from essay_tat.training.outlier_detection import fit_prose_gate
from essay_tat.training.prior import LANGUAGE_TRAITS
from essay_tat.training.ridge import CONSTRAINT_ITERATIONS
from evaluate_tat.agreement import FloatArray
from head_tat import TraitScoringHead

GENERAL_RUBRIC = Rubric(
    (
        Trait("holistic", 1, 6, description="The overall quality of the essay."),
        Trait("ideas", 1, 6, kind="content", description="How fully the ideas are developed and supported."),
        Trait("organization", 1, 6, kind="structure", description="How well the parts are ordered and connected."),
        Trait("word_choice", 1, 6, description="How precise and varied the words are."),
        Trait("sentence_fluency", 1, 6, description="How well the sentences are built and varied."),
        Trait("conventions", 1, 6, kind="mechanics", description="Spelling, grammar, capitals and punctuation."),
    )
)
REFERENCE_LENGTH = 350  # words; about the median of ASAP 2.0
TYPICAL_LENGTH = 100  # the trigram count at which the content term is halved
RIDGE_ALPHA = 60  # for standardized hidden states with a total variance of 1
FULL_WEIGHT_ESSAY_COUNT = 500  # an assignment of this size has weight 1 per essay, and its total grows as sqrt(size)
ANCHOR_WEIGHT = 2  # multiplies the weight of ASAP 2.0 in the holistic score, which is pinned to its rubric
# A trait is fitted on its own labels with weight 1, and borrows from the others with these weights.
RELATED_LANGUAGE_WEIGHT = 0.6
OTHER_LABEL_WEIGHT = 0.3
HOLISTIC_FROM_TRAIT_WEIGHT = 0.1
# Each assignment's mean state is one more sample of this weight. Otherwise nothing would stop a topic or a genre from
# shifting every score of a new assignment.
ASSIGNMENT_MEAN_WEIGHT = 20
CONSTRAINT_WEIGHT = 2.5  # relative to other models, as the constraints must hold for every length and genre
MAX_GATE_ESSAYS = 300  # from each assignment


@dataclass(frozen=True)
class EncodedAssignment:
    """An assignment's features, and the statistics that every fit on it shares.

    Attributes:
        assignment: The assignment.
        features: The features of its essays.
        length_scale: The head's `length_scale` for them.
        standard_labels: Its labels with mean 0 and variance 1, of shape (essays, labels). A missing one is 0.
        gram_matrix: R.T @ R, where R is the shrunk hidden states with length regressed out, of shape (hidden, hidden).
        label_products: R.T @ `standard_labels`, of shape (hidden, labels).
    """

    assignment: Assignment
    features: TextFeatures
    length_scale: float
    standard_labels: FloatArray
    gram_matrix: FloatArray
    label_products: FloatArray

    @classmethod
    def from_cache(cls, assignment: Assignment, cache: FeatureCache) -> EncodedAssignment:
        """Compute the statistics of `assignment`, whose `texts` must be in `cache`."""
        features, targets = TextFeatures.from_cache(cache, assignment.essays.texts), assignment.essays.targets
        standard_labels = np.nan_to_num((targets - np.nanmean(targets, 0)) / np.nanstd(targets, 0).clip(1e-6))
        states = _shrink_states(features, features.mean_states.mean(0))
        length_basis = np.linalg.qr(np.c_[np.ones(len(states)), features.length_features]).Q
        residuals = states - length_basis @ (length_basis.T @ states)
        statistics = standard_labels, residuals.T @ residuals, residuals.T @ standard_labels
        return cls(assignment, features, compute_length_scale(assignment.essays.texts), *statistics)

    @property
    def essay_weight(self) -> float:
        """The weight of each of its essays in a fit."""
        return float(np.sqrt(FULL_WEIGHT_ESSAY_COUNT / len(self.standard_labels)))

    def get_essay_weight(self, trait_name: str) -> float:
        """Return `essay_weight` in the fit of the trait `trait_name`."""
        is_anchor = trait_name == "holistic" and self.assignment.corpus == ASAP2
        return self.essay_weight * (ANCHOR_WEIGHT if is_anchor else 1)

    def scale_length_features(self, length_features: FloatArray) -> FloatArray:
        """Return `scale_length_features` for this assignment."""
        return scale_length_features(length_features, self.length_scale)


def compute_length_scale(texts: Sequence[str]) -> float:
    """Return the head's `length_scale` for a class, whose median word count stands for the expected length."""
    return REFERENCE_LENGTH / float(np.median([len(text.split()) for text in texts]))


def scale_length_features(length_features: FloatArray, length_scale: float) -> FloatArray:
    """Return `length_features`, of shape (texts, 2), as the length term sees them at `length_scale`."""
    return length_features * [1, np.sqrt(length_scale)] + [np.log(length_scale), 0]


def _shrink_states(features: TextFeatures, center: FloatArray) -> FloatArray:
    trigram_counts = features.length_features[:, 1:] ** 2
    return trigram_counts / (trigram_counts + TYPICAL_LENGTH) * (features.mean_states - center)


@torch.no_grad()
def predict_scores(head: TraitScoringHead, features: TextFeatures, length_scale: float) -> FloatArray:
    """Run a head with mean pooling, and return unrounded scores of shape (texts, traits)."""
    states, length_features = (
        torch.tensor(features.mean_states)[:, None],
        torch.tensor(features.length_features).float(),
    )
    return head(states, length_features, length_scale=length_scale).scores.double().numpy()


def fit_general_head(assignments: Sequence[EncodedAssignment], cache: FeatureCache) -> TraitScoringHead:
    """Fit the head.

    Args:
        assignments: The training data. At least one must be from ASAP 2.0, whose scale the scores get.
        cache: The features of their perturbed examples.

    Returns:
        A head for `GENERAL_RUBRIC`, with zero attention weights and a prose gate.
    """
    anchors = [encoded for encoded in assignments if encoded.assignment.corpus == ASAP2]
    anchor_labels = np.concatenate([encoded.assignment.essays.targets[:, 0] for encoded in anchors])
    center = np.vstack([encoded.features.mean_states for encoded in anchors]).mean(0)
    systems = [_build_normal_equations(assignments, name, center, anchor_labels) for name in GENERAL_RUBRIC.names]

    # The constraints bound the change of a complete score, so the length term comes from an unconstrained readout.
    holistic_length = _fit_length_coefficients(assignments, np.linalg.solve(*systems[0]), center)
    length = np.array([holistic_length * (name not in LANGUAGE_TRAITS) for name in GENERAL_RUBRIC.names])
    changes, bounds, weights = _build_constraints(assignments, cache, center, length)
    readout = np.array(
        [_solve_constrained(*system, changes, bounds[..., index], weights) for index, system in enumerate(systems)]
    )

    head = TraitScoringHead(len(center), GENERAL_RUBRIC.traits, has_prose_gate=True)
    head.set_typical_length(TYPICAL_LENGTH)
    head.set_readout(torch.tensor(readout), torch.tensor(readout @ center))
    length_mean = np.vstack([a.scale_length_features(a.features.length_features) for a in anchors]).mean(0)
    head.set_length_term(torch.tensor(length), torch.tensor(length @ length_mean))
    _link_scales(head, assignments, anchor_labels)
    _fit_gate(head, assignments, cache)
    return head


def _link_scales(head: TraitScoringHead, assignments: Sequence[EncodedAssignment], anchor_labels: FloatArray) -> None:
    """Give each trait's scores the mean and standard deviation of `anchor_labels`, in place.

    The language traits are linked on ELLIPSE's essays too. On ASAP 2.0's alone, most learners would get the minimum.
    """

    def predict_corpora(*corpora: str) -> FloatArray:
        selected = [encoded for encoded in assignments if encoded.assignment.corpus in corpora]
        return np.vstack([predict_scores(head, encoded.features, encoded.length_scale) for encoded in selected])

    is_language = np.isin(GENERAL_RUBRIC.names, LANGUAGE_TRAITS)
    anchor_scores, pooled_scores = predict_corpora(ASAP2), predict_corpora(ASAP2, ELLIPSE)
    scales = anchor_labels.std() / np.where(is_language, pooled_scores.std(0), anchor_scores.std(0))
    means = np.where(is_language, pooled_scores.mean(0), anchor_scores.mean(0))
    head.scale_deviations(torch.tensor(scales).float())
    head.set_mean_scores(torch.tensor(anchor_labels.mean() - scales * means))


def _get_label_weight(trait_name: str, label_trait_name: str) -> float:
    """Return the weight, in the fit of the trait `trait_name`, of a label that informs `label_trait_name`."""
    if label_trait_name == trait_name:
        return 1
    if trait_name == "holistic":
        return HOLISTIC_FROM_TRAIT_WEIGHT
    is_related = trait_name in LANGUAGE_TRAITS and label_trait_name in LANGUAGE_TRAITS
    return RELATED_LANGUAGE_WEIGHT if is_related else OTHER_LABEL_WEIGHT


def _build_normal_equations(
    assignments: Sequence[EncodedAssignment], trait_name: str, center: FloatArray, anchor_labels: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the matrix and the right-hand side of one trait's weighted ridge regression."""
    essay_count = sum(len(encoded.standard_labels) for encoded in assignments)
    variances = np.sum([np.diag(encoded.gram_matrix) for encoded in assignments], axis=0) / essay_count
    matrix, right_hand_side = np.diag(RIDGE_ALPHA * len(center) * variances), np.zeros(len(center))
    for encoded in assignments:
        assignment = encoded.assignment
        label_weights = np.array([_get_label_weight(trait_name, name) for name in assignment.general_traits])
        weight = encoded.get_essay_weight(trait_name) * min(label_weights.sum(), 1)
        matrix += weight * encoded.gram_matrix
        right_hand_side += weight * encoded.label_products @ label_weights / label_weights.sum()
        # ASAP's students are of about the same ages as ASAP 2.0's. ELLIPSE's are learners, whose level is unknown.
        if assignment.corpus != ELLIPSE:
            mean_label = assignment.essays.targets.mean() if assignment.corpus == ASAP2 else anchor_labels.mean()
            mean_state = _shrink_states(encoded.features, center).mean(0)
            matrix += ASSIGNMENT_MEAN_WEIGHT * np.outer(mean_state, mean_state)
            mean_target = (mean_label - anchor_labels.mean()) / anchor_labels.std()
            right_hand_side += ASSIGNMENT_MEAN_WEIGHT * mean_state * mean_target
    return matrix, right_hand_side


def _fit_length_coefficients(
    assignments: Sequence[EncodedAssignment], readout: FloatArray, center: FloatArray
) -> FloatArray:
    """Regress what the holistic `readout` leaves of each holistic label on relative length, within assignments."""
    rows = []
    for encoded in assignments:
        if "holistic" in (traits := encoded.assignment.general_traits):
            content = _shrink_states(encoded.features, center) @ readout
            residuals = encoded.standard_labels[:, traits.index("holistic")] - content
            columns = np.c_[encoded.scale_length_features(encoded.features.length_features), residuals]
            rows.append(np.sqrt(encoded.get_essay_weight("holistic")) * (columns - columns.mean(0)))
    table = np.vstack(rows)
    return np.linalg.lstsq(table[:, :2], table[:, 2])[0]


def _build_constraints(
    assignments: Sequence[EncodedAssignment], cache: FeatureCache, center: FloatArray, length: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each perturbation's change of state (pairs, hidden), bounds on its readout (2, pairs, traits), weight."""
    changes, bounds, weights = [], [], []
    for encoded in assignments:
        essays, examples = encoded.assignment.essays, encoded.assignment.perturbed_examples
        indices, unit_stds = np.arange(len(essays.texts)), np.ones(len(GENERAL_RUBRIC.traits))
        if constraints := examples.build_rubric_constraints(GENERAL_RUBRIC, unit_stds, indices):
            perturbed = TextFeatures.from_cache(cache, constraints.texts)
            source = TextFeatures.from_cache(cache, [essays.texts[index] for index in constraints.source_indices])
            lengths = [encoded.scale_length_features(features.length_features) for features in (perturbed, source)]
            changes.append(_shrink_states(perturbed, center) - _shrink_states(source, center))
            bounds.append(constraints.bounds - (lengths[0] - lengths[1]) @ length.T)
            weights.append(CONSTRAINT_WEIGHT * encoded.essay_weight * constraints.weights)
    return np.vstack(changes), np.concatenate(bounds, axis=1), np.concatenate(weights)


def _solve_constrained(
    matrix: FloatArray, right_hand_side: FloatArray, changes: FloatArray, bounds: FloatArray, weights: FloatArray
) -> FloatArray:
    """Solve one trait's normal equations under soft interval constraints, by the iteration of `ridge.fit_ridge`."""
    weighted_changes = changes.T * weights
    factorization = cho_factor(matrix + weighted_changes @ changes)
    coefficients = np.linalg.solve(matrix, right_hand_side)
    for _ in range(CONSTRAINT_ITERATIONS):
        constraint_targets = np.clip(changes @ coefficients, *bounds)
        coefficients = cho_solve(
            factorization, right_hand_side + weighted_changes @ constraint_targets, check_finite=False
        )
    return coefficients


def _fit_gate(head: TraitScoringHead, assignments: Sequence[EncodedAssignment], cache: FeatureCache) -> None:
    weak_prose_texts, non_prose_texts = [], []
    for encoded in assignments:
        indices = np.arange(len(encoded.standard_labels))
        weak_prose, non_prose = encoded.assignment.perturbed_examples.select_gate_texts(indices)
        weak_prose_texts += weak_prose
        non_prose_texts += non_prose
    essay_states = np.vstack([encoded.features.mean_states[:MAX_GATE_ESSAYS] for encoded in assignments])
    weak_prose_states, non_prose_states = (
        cache.get_mean_states(texts).double().numpy() for texts in (weak_prose_texts, non_prose_texts)
    )
    fit_prose_gate(head, essay_states, weak_prose_states, non_prose_states)


def fit_label_prior(assignments: Sequence[EncodedAssignment]) -> LabelPrior:
    """Fit the typical mean and standard deviation of labels, with assignments weighted as in the head's fit."""
    rows = []
    for encoded in assignments:
        essays = encoded.assignment.essays
        weight = encoded.essay_weight * len(essays.texts) / len(essays.rubric.traits)
        for trait, targets in zip(essays.rubric.traits, essays.targets.T, strict=True):
            fractions = (targets - trait.min) / trait.span
            rows.append([np.nanmean(fractions), np.nanstd(fractions), 1 / trait.step_count, weight])
    means, stds, inverse_step_counts, weights = np.array(rows).T
    slope, intercept = np.polyfit(inverse_step_counts, stds, 1, w=np.sqrt(weights))
    return LabelPrior(*(round(float(value), 4) for value in (np.average(means, weights=weights), intercept, slope)))
