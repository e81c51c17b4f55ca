"""The interface between a training method and the code that cross-validates, evaluates and saves its models.

To add a method, implement `Trainer` in a new module and select it in `trainer_selection.select_trainer_class`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import torch

from data_tat.labels import LabeledEssays
from data_tat.splits import IndexArray
from essay_tat.checkpoints.adapters import Adapter
from essay_tat.training.augmentation import PerturbedExamples
from essay_tat.training.feature_cache import FeatureCache
from essay_tat.training.label_prior import LabelPrior
from essay_tat.training.prior import Prior
from essay_tat.training.recipes import Recipe, Settings
from essay_tat.training.resume import ResumeCache
from evaluate_tat.agreement import FloatArray
from modeling_tat import RobertaForTraitAwareScoring

type FitIndices = tuple[IndexArray, IndexArray | None]  # the `train` and `validation` arguments of `Trainer.fit`


@dataclass(frozen=True)
class TrainingContext:
    """The inputs that all fits of one seed share.

    Attributes:
        essays: All essays, including test essays. A fit may use only the indices that it is given.
        perturbed_examples: Perturbed versions of some essays. A fit may use only those of its training essays.
        features: The pretrained encoder, and the cached features of the essays and the perturbed examples.
        prior: The head that a closed-form fit starts from, or None.
        recipe: The hyperparameters.
        seed: The seed of every random step.
        fold_ids: Each essay's fold for out-of-fold calibration, of shape (essays,).
        device: The device to train on.
        run_name: The prefix of the run's names in experiment trackers.
        settings: The run's settings, for `log_with` and `log_dir`.
        resume_cache: Where a slow fit saves its progress.
        on_fit: Advances the progress bar. A trainer calls it as often as `Trainer.count_fits` reports.
    """

    essays: LabeledEssays
    perturbed_examples: PerturbedExamples
    features: FeatureCache
    prior: Prior | None
    recipe: Recipe
    seed: int
    fold_ids: IndexArray
    device: torch.device
    run_name: str
    settings: Settings
    resume_cache: ResumeCache
    on_fit: Callable[[], object]

    @property
    def label_prior(self) -> LabelPrior:
        """The prior on each trait's mean and standard deviation."""
        return LabelPrior() if self.prior is None else self.prior.label_prior

    def get_texts(self, indices: IndexArray) -> list[str]:
        """Return the texts of the essays at `indices`."""
        return [self.essays.texts[index] for index in indices]


@dataclass
class HeldOutScores:
    """Unrounded scores from weights that were not fitted on the scored essays.

    Attributes:
        indices: The essays, of shape (essays,).
        raw_scores: Their scores, of shape (essays, traits).
    """

    indices: IndexArray
    raw_scores: FloatArray


class Predictor(Protocol):
    """The result of one fit."""

    def predict(self, texts: Sequence[str]) -> FloatArray:
        """Return unrounded scores, of shape (texts, traits), for any of the context's essays or perturbed examples."""
        ...


class ModelPredictor(Predictor, Protocol):
    """A predictor that can be saved as a checkpoint."""

    def export_model(self) -> tuple[RobertaForTraitAwareScoring, Adapter | None]:
        """Return the trained model, and the LoRA adapter that was merged into its encoder, if any."""
        ...

    def predict_held_out(self) -> HeldOutScores:
        """Score the fit's validation essays, or its training essays out of fold if it had no validation set."""
        ...


class Trainer(Protocol):
    """A training method. One instance makes all fits of one seed, so it may share work between them.

    Attributes:
        produces_model: Whether the trainer needs the pretrained encoder, and `fit` returns a `ModelPredictor`.
        is_slow: Whether one fit takes minutes. Such a trainer shows its own progress bar.
        supports_trackers: Whether the trainer logs to the trackers in `Settings.log_with`.
    """

    produces_model: ClassVar[bool]
    is_slow: ClassVar[bool] = False
    supports_trackers: ClassVar[bool] = False

    def __init__(self, context: TrainingContext) -> None: ...

    @classmethod
    def requires_validation(cls, recipe: Recipe) -> bool:
        """Return whether `fit` needs a validation set under `recipe`, however small."""
        return False

    def count_fits(self, fits: Sequence[FitIndices]) -> int:
        """Return the number of calls to `TrainingContext.on_fit` that `fits` will cause in total."""
        return len(fits)

    def fit(self, train: IndexArray, validation: IndexArray | None, fit_name: str) -> Predictor:
        """Fit and calibrate a model.

        Args:
            train: The indices of the training essays.
            validation: The indices of the essays for calibration and model selection, from
                `calibration.select_validation_indices`. None means to calibrate out of fold within `train`.
            fit_name: A name that is unique within the run, for resume files and logs.

        Returns:
            The fitted predictor.
        """
        ...
