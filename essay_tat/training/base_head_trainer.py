"""The calibration and caching that all trainers of a linear head on fixed features share."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from data_tat.splits import IndexArray
from essay_tat.checkpoints.adapters import Adapter
from essay_tat.training.calibration import compute_calibration_scales
from essay_tat.training.trainer import FitIndices, HeldOutScores, Trainer, TrainingContext
from evaluate_tat.agreement import FloatArray
from head_tat import TraitScoringHead
from modeling_tat import RobertaForTraitAwareScoring


def compute_class_calibration_scales(
    context: TrainingContext,
    head: TraitScoringHead,
    predict: Callable[[Sequence[str]], FloatArray],
    predictions: FloatArray,
    indices: IndexArray,
) -> FloatArray:
    """Compute calibration scales from held-out predictions, and from the scores of the unlabeled essays.

    Args:
        context: The essays and the label prior.
        head: The uncalibrated head.
        predict: Maps texts to the uncalibrated scores, of shape (texts, traits).
        predictions: The held-out scores of the essays at `indices`, of shape (essays, traits).
        indices: The labeled essays.

    Returns:
        The scales, of shape (traits,).
    """
    targets = context.essays.targets[indices]
    if context.essays.unlabeled_texts:
        unlabeled_predictions = predict(context.essays.unlabeled_texts)
        predictions = np.vstack([predictions, unlabeled_predictions])
        targets = np.vstack([targets, np.full_like(unlabeled_predictions, np.nan)])
    return compute_calibration_scales(head.traits, head.base.tolist(), predictions, targets, context.label_prior)


class BaseHeadTrainer(Trainer, ABC):
    """Fits a head, and calibrates it on a validation set or by nested cross-validation.

    A subclass implements `train_head` and `compute_scores`.

    Args:
        context: The run's data and settings.
    """

    def __init__(self, context: TrainingContext) -> None:
        self.context = context
        # Keyed by training indices. Outer fold i with inner fold j has the same training set as outer j with inner i.
        self._uncalibrated_heads: dict[bytes, TraitScoringHead] = {}

    @abstractmethod
    def train_head(self, train: IndexArray) -> TraitScoringHead:
        """Return a new, uncalibrated linear head that is fitted on the essays at `train`."""

    @abstractmethod
    def compute_scores(self, head: TraitScoringHead, texts: Sequence[str]) -> Tensor:
        """Run `head` on the features of `texts`, and return differentiable scores of shape (texts, traits)."""

    def fit(self, train: IndexArray, validation: IndexArray | None, fit_name: str = "") -> HeadPredictor:
        """See `Trainer.fit`."""
        return HeadPredictor(self, self.fit_calibrated_head(train, validation), train, validation)

    def count_fits(self, fits: Sequence[FitIndices]) -> int:
        """Count the distinct training sets of `fits`, including those of the inner folds."""
        training_sets = set()
        for train, validation in fits:
            training_sets.add(train.tobytes())
            if validation is None and self.context.recipe.calibrate:
                training_sets.update(train[~is_held_out].tobytes() for is_held_out in self._iter_fold_masks(train))
        return len(training_sets)

    @torch.no_grad()
    def predict(self, head: TraitScoringHead, texts: Sequence[str]) -> FloatArray:
        """Return `compute_scores` as an array of shape (texts, traits)."""
        return self.compute_scores(head, texts).cpu().double().numpy()

    def fit_uncalibrated_head(self, train: IndexArray) -> TraitScoringHead:
        """Return `train_head(train)` from a cache. The caller must not modify it."""
        key = train.tobytes()
        if key not in self._uncalibrated_heads:
            self._uncalibrated_heads[key] = self.train_head(train)
            self.context.on_fit()
        return self._uncalibrated_heads[key]

    def fit_calibrated_head(self, train: IndexArray, validation: IndexArray | None) -> TraitScoringHead:
        """Return a new head, which is calibrated if `recipe.calibrate` is set. The arguments are those of `fit`."""
        head = copy.deepcopy(self.fit_uncalibrated_head(train))
        if not self.context.recipe.calibrate:
            return head
        if validation is None:
            scales = self._compute_scales(head, self._predict_uncalibrated_out_of_fold(train), train)
        else:
            scales = self._compute_scales(head, self.predict(head, self.context.get_texts(validation)), validation)
        head.scale_deviations(head.base.new_tensor(scales))
        return head

    def _compute_scales(self, head: TraitScoringHead, predictions: FloatArray, indices: IndexArray) -> FloatArray:
        return compute_class_calibration_scales(self.context, head, partial(self.predict, head), predictions, indices)

    def predict_out_of_fold(self, train: IndexArray) -> HeldOutScores:
        """Score each training essay with a head fitted on the other folds, and calibrate as `fit` would.

        Args:
            train: The indices of the training essays.

        Returns:
            Their scores, of shape (essays, traits).
        """
        predictions = self._predict_uncalibrated_out_of_fold(train)
        if self.context.recipe.calibrate:
            head = self.fit_uncalibrated_head(train)
            base_scores = head.base.numpy(force=True)
            predictions = base_scores + (predictions - base_scores) * self._compute_scales(head, predictions, train)
        return HeldOutScores(train, predictions)

    def _predict_uncalibrated_out_of_fold(self, train: IndexArray) -> FloatArray:
        base_scores = self.fit_uncalibrated_head(train).base
        predictions = np.tile(base_scores.double().numpy(force=True), (len(train), 1))
        for is_held_out in self._iter_fold_masks(train):
            fold_head = self.fit_uncalibrated_head(train[~is_held_out])
            fold_predictions = self.predict(fold_head, self.context.get_texts(train[is_held_out]))
            # Shift to a common base, as each fold's training mean is negatively correlated with its held-out targets.
            predictions[is_held_out] = fold_predictions + (base_scores - fold_head.base).numpy(force=True)
        return predictions

    def _iter_fold_masks(self, train: IndexArray) -> Iterator[NDArray[np.bool_]]:
        """Yield, for each inner fold, a mask over `train` of its held-out essays, unless that is all of them."""
        fold_ids = self.context.fold_ids[train]
        if len(folds := np.unique(fold_ids)) > 1:
            yield from (fold_ids == fold for fold in folds)


@dataclass
class HeadPredictor:
    """A fitted head over the frozen encoder. It implements `ModelPredictor`.

    Attributes:
        trainer: The trainer that fitted it.
        head: The calibrated head.
        train: The indices of its training essays.
        validation: The indices of its validation essays, or None if it was calibrated out of fold.
    """

    trainer: BaseHeadTrainer
    head: TraitScoringHead
    train: IndexArray
    validation: IndexArray | None

    def predict(self, texts: Sequence[str]) -> FloatArray:
        """See `Predictor.predict`."""
        return self.trainer.predict(self.head, texts)

    def predict_held_out(self) -> HeldOutScores:
        """See `ModelPredictor.predict_held_out`."""
        if self.validation is None:
            return self.trainer.predict_out_of_fold(self.train)
        return HeldOutScores(self.validation, self.predict(self.trainer.context.get_texts(self.validation)))

    def export_model(self) -> tuple[RobertaForTraitAwareScoring, Adapter | None]:
        """See `ModelPredictor.export_model`."""
        model = self.trainer.context.features.encoder.create_model()
        model.head.load_state_dict(self.head.state_dict())
        return model, None
