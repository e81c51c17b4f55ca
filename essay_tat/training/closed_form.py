"""Fit a linear head in closed form. With zero attention weights pooling is the mean, so this is a ridge regression.

One estimator serves every number of labels. The coefficients are those of the prior, plus a ridge regression on the
prior's residuals. Without a prior, the first part is zero. The *class* is the training essays and the unlabeled ones:
features are centered and scaled over it, so a score's base is the estimated class mean.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor

from data_tat.splits import IndexArray
from essay_tat.feature_scaling import compute_feature_scales
from essay_tat.training.augmentation import PairwiseConstraints
from essay_tat.training.label_prior import shrink_std
from essay_tat.training.prior import LANGUAGE_TRAITS, Prior
from essay_tat.training.ridge import IntervalConstraints, fit_ridge
from essay_tat.training.trainer import TrainingContext
from essay_tat.trait_matching import HOLISTIC_TRAIT
from evaluate_tat.agreement import FloatArray
from head_tat import TraitScoringHead

# The standard deviations of feature blocks, where the hidden states have 1. A larger block is regularized less.
LENGTH_BLOCK_SCALE = 2
RESIDUAL_LENGTH_BLOCK_SCALE = 0.55  # with a prior, which already has a length term
PRIOR_DIRECTION_SCALE = 0.25  # for each of the prior's scores as a feature
SELF_TRAINING_ALPHA = 30
PRIOR_CORRELATION = 0.62  # between the prior's score and a new assignment's labels; a low estimate
# Standard deviations within a typical class. A few essays can be alike by chance, and scaling by their own standard
# deviation would then give other essays extreme scores.
PRIOR_SCORE_STD = 1.0  # in `general`'s points
PRIOR_DIRECTION_STD = 0.6  # likewise
LOG_LENGTH_STD = 0.45


@dataclass
class _LinearTerm:
    """One term of the score: `multiplier * (features - feature_means) @ weight.T`."""

    get_features: Callable[[Sequence[str]], Tensor]  # (texts, features)
    get_multipliers: Callable[[Sequence[str]], FloatArray]  # (texts, 1)
    block_scale: float  # the square root of the total variance that the ridge regression sees
    set_weight_and_center: Callable[[Tensor, Tensor], None]
    class_texts: Sequence[str]

    def __post_init__(self) -> None:
        features, multipliers = self.get_features(self.class_texts).numpy(), self.get_multipliers(self.class_texts)
        self.feature_means = np.average(features, axis=0, weights=multipliers[:, 0])

    def build_design_matrix(self, texts: Sequence[str]) -> FloatArray:
        """Return the features of `texts`, centered so that the term averages 0 over the class."""
        return self.get_multipliers(texts) * (self.get_features(texts).numpy() - self.feature_means)

    def set_coefficients(self, coefficients: FloatArray) -> None:
        """Store `coefficients`, of shape (traits, features), in the head."""
        center = coefficients @ self.feature_means
        self.set_weight_and_center(torch.tensor(coefficients).float(), torch.tensor(center).float())


def fit_closed_form(
    head: TraitScoringHead,
    context: TrainingContext,
    train: IndexArray,
    *,
    fit_length_term: bool,
    fit_readout: bool,
    constraints: PairwiseConstraints | None = None,
) -> None:
    """Fit a new linear head in place.

    Args:
        head: A head whose weights are all zero.
        context: The essays, their features and the prior.
        train: The indices of the training essays. With a prior and unlabeled essays, it may be empty.
        fit_length_term: Whether to fit the length term and the length shrinkage. A prior requires it.
        fit_readout: Whether to fit the readout of the hidden states.
        constraints: Bounds on how perturbations may change the scores.
    """
    traits, targets = context.essays.rubric.traits, context.essays.targets[train]
    class_texts = [*context.get_texts(train), *context.essays.unlabeled_texts]
    terms = _build_terms(head, context, class_texts, fit_length_term, fit_readout)
    class_blocks = [term.build_design_matrix(class_texts) for term in terms]
    class_design = np.hstack(class_blocks)  # (class essays, features)
    design = class_design[: len(train)]
    feature_scales = np.concatenate(
        [term.block_scale * compute_feature_scales(block) for term, block in zip(terms, class_blocks, strict=True)]
    )
    # Both are in units of the targets' standard deviations.
    prior_coefficients, directions = np.zeros((len(traits), len(feature_scales))), np.zeros((0, len(feature_scales)))
    if context.prior is not None:
        prior_coefficients, directions = _build_prior_coefficients(
            context.prior, head, class_texts, class_design, feature_scales
        )

    def build_ridge_features(rows: FloatArray) -> FloatArray:
        return np.hstack([rows * feature_scales, rows @ directions.T])

    target_stds = context.label_prior.estimate_stds(traits, targets)
    ridge_constraints = None
    if constraints is not None:
        source_texts = context.get_texts(constraints.source_indices)
        changes = np.hstack(
            [term.build_design_matrix(constraints.texts) - term.build_design_matrix(source_texts) for term in terms]
        )
        bounds = constraints.bounds / target_stds - changes @ prior_coefficients.T
        ridge_constraints = IntervalConstraints(build_ridge_features(changes), bounds, constraints.weights)

    residuals = targets / target_stds - design @ prior_coefficients.T
    ridge_coefficients = fit_ridge(build_ridge_features(design), residuals, ridge_constraints)
    feature_part, direction_part = np.split(ridge_coefficients, [len(feature_scales)], axis=1)
    coefficients = prior_coefficients + feature_part * feature_scales + direction_part @ directions
    coefficients *= target_stds[:, None]

    block_boundaries = np.cumsum([block.shape[1] for block in class_blocks[:-1]], dtype=int)
    for term, block_coefficients in zip(terms, np.split(coefficients, block_boundaries, axis=1), strict=True):
        term.set_coefficients(block_coefficients)
    means = context.label_prior.estimate_means(traits, targets - design @ coefficients.T, target_stds)
    head.set_mean_scores(head.base.new_tensor(means))


def _build_terms(
    head: TraitScoringHead, context: TrainingContext, class_texts: list[str], fit_length_term: bool, fit_readout: bool
) -> list[_LinearTerm]:
    """Return the length term and then the readout, each if it is fitted. This also fits the length shrinkage."""
    features = context.features

    def get_unit_multipliers(texts: Sequence[str]) -> FloatArray:
        return np.ones((len(texts), 1))

    def get_length_shrinkage(texts: Sequence[str]) -> FloatArray:
        length_features = features.get_length_features(texts).to(context.device)
        return head.compute_length_shrinkage(length_features).cpu().double().numpy()

    terms = []
    if fit_length_term:
        log_lengths, root_lengths = features.get_length_features(class_texts).T
        head.set_typical_length(root_lengths.square().median().item())
        block_scale = LENGTH_BLOCK_SCALE if context.prior is None else RESIDUAL_LENGTH_BLOCK_SCALE
        block_scale *= log_lengths.numpy().std() / shrink_std(log_lengths.numpy(), LOG_LENGTH_STD)
        terms.append(
            _LinearTerm(
                features.get_length_features, get_unit_multipliers, block_scale, head.set_length_term, class_texts
            )
        )
    if fit_readout:
        terms.append(_LinearTerm(features.get_mean_states, get_length_shrinkage, 1, head.set_readout, class_texts))
    return terms


def _build_prior_coefficients(
    prior: Prior,
    head: TraitScoringHead,
    class_texts: Sequence[str],
    class_design: FloatArray,
    feature_scales: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Express the prior's scores in the features of `class_design`, standardized over the class.

    Returns:
        Each trait's prior mean coefficients, of shape (traits, features), and the directions along which a rubric is
        most likely to differ from them, of shape (directions, features). Those are the holistic and the language
        readouts, without length: rubrics weigh length very differently, and it has its own features.
    """
    median_word_count = float(np.median([len(text.split()) for text in class_texts]))
    length_coefficients = prior.get_length_coefficients(max(median_word_count, 1))
    trait_weights, length_count = prior.get_trait_weights(head.traits), length_coefficients.shape[1]
    trait_coefficients, directions = trait_weights @ length_coefficients, np.zeros((0, class_design.shape[1]))
    if class_design.shape[1] > length_count:
        readout = 2 * prior.get_readout(head.typical_length.item())  # this head's shrinkage is 1/2 at that length
        rows = dict(zip(prior.config.traits, np.hstack([np.zeros_like(length_coefficients), readout]), strict=True))
        directions = np.array([rows[HOLISTIC_TRAIT], np.mean([rows[name] for name in LANGUAGE_TRAITS], axis=0)])
        direction_stds = [shrink_std(scores, PRIOR_DIRECTION_STD) for scores in directions @ class_design.T]
        directions *= PRIOR_DIRECTION_SCALE / np.array(direction_stds)[:, None]

        # Self-training: regress the prior's scores on the class's hidden states. That adds what the better essays of
        # this assignment have in common, which a readout for every assignment cannot know.
        trait_coefficients = np.hstack([trait_coefficients, trait_weights @ readout])
        state_scales = feature_scales[length_count:]
        ridge = Ridge(SELF_TRAINING_ALPHA).fit(
            class_design[:, length_count:] * state_scales, class_design @ trait_coefficients.T
        )
        trait_coefficients[:, length_count:] += ridge.coef_ * state_scales
    score_stds = [shrink_std(scores, PRIOR_SCORE_STD) for scores in trait_coefficients @ class_design.T]
    return PRIOR_CORRELATION * trait_coefficients / np.array(score_stds)[:, None], directions
