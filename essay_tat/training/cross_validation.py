"""Run a trainer and the length baseline on an experiment's splits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from configuration_tat import Rubric
from data_tat.errors import InputError, Parameter
from data_tat.splits import IndexArray, Split, assign_folds
from essay_tat.progress import create_progress_bar
from essay_tat.training.calibration import select_validation_indices
from essay_tat.training.experiment import Experiment
from essay_tat.training.feature_cache import FeatureCache
from essay_tat.training.length_baseline import LengthBaselineTrainer
from essay_tat.training.trainer import FitIndices, Predictor, Trainer, TrainingContext
from evaluate_tat.agreement import FloatArray
from postprocessing_tat import round_scores


@dataclass
class FoldResult:
    """The predictions for one fold's test essays, which were used for neither fitting nor calibration.

    Attributes:
        seed: The seed of the fit.
        fold: The fold number.
        test_indices: The test essays, of shape (essays,).
        raw_scores: The unrounded scores, of shape (essays, traits).
        scores: The scores rounded to the rubric, of shape (essays, traits).
        baseline_scores: The length baseline's rounded scores, of shape (essays, traits).
        perturbation_names: The perturbation of each perturbed example made from a test essay, of shape (examples,).
        perturbation_score_changes: Each such example's score minus its source essay's, with both clipped to the scale,
            of shape (examples, traits).
    """

    seed: int
    fold: int
    test_indices: IndexArray
    raw_scores: FloatArray
    scores: FloatArray
    baseline_scores: FloatArray
    perturbation_names: NDArray[np.str_]
    perturbation_score_changes: FloatArray


class CrossValidator:
    """Fits and evaluates the experiment's trainer for one seed.

    Args:
        experiment: The run's inputs.
        features: An open cache from `experiment.create_feature_cache`.
        seed: The seed of the splits and the fits.
        on_fit: Advances the progress bar.

    Attributes:
        splits: The seed's splits, by fold number.
        context: The trainer's inputs.
    """

    def __init__(self, experiment: Experiment, features: FeatureCache, seed: int, on_fit: Callable[[], object]) -> None:
        self.splits = experiment.make_splits(seed)
        self.context = TrainingContext(
            essays=experiment.essays,
            perturbed_examples=experiment.perturbed_examples,
            features=features,
            prior=experiment.prior,
            recipe=experiment.recipe,
            seed=seed,
            fold_ids=assign_folds(experiment.group_ids, seed),
            device=experiment.device,
            run_name=experiment.name,
            settings=experiment.settings,
            resume_cache=experiment.resume_cache,
            on_fit=on_fit,
        )
        self._trainer = experiment.trainer_class(self.context)
        self._baseline_trainer = LengthBaselineTrainer(replace(self.context, on_fit=lambda: None))

    def count_fits(self, splits: Iterable[Split]) -> int:
        """Return the number of calls to `on_fit` that fitting all of `splits` will cause."""
        return self._trainer.count_fits([self._select_fit_indices(self._trainer, split) for split in splits])

    def fit(self, split: Split, fold: int | str) -> Predictor:
        """Fit the trainer.

        Args:
            split: The training and dev essays. Its test essays are not used.
            fold: A fold number or a name, which identifies the fit in resume files and logs.

        Returns:
            The fitted predictor.
        """
        return self._trainer.fit(*self._select_fit_indices(self._trainer, split), self._get_fit_name(fold))

    def evaluate_fold(self, fold: int) -> FoldResult:
        """Fit the trainer on one of `splits`, and score its test essays, or read the scores from the resume cache.

        Args:
            fold: The key in `splits`.

        Returns:
            The fold's predictions.

        Raises:
            InputError: If training diverged.
        """

        def fit_and_predict() -> FloatArray:
            return self.fit(self.splits[fold], fold).predict(self._get_evaluation_texts(fold))

        predictions = self.context.resume_cache.get_or_compute(self._get_fit_name(fold), fit_and_predict)
        return self._build_result(fold, predictions)

    def evaluate_predictor(self, predictor: Predictor, fold: int) -> FoldResult:
        """Score the test essays of `splits[fold]` with a `predictor` that was fitted on that split.

        Raises:
            InputError: If training diverged.
        """
        return self._build_result(fold, predictor.predict(self._get_evaluation_texts(fold)))

    def _get_fit_name(self, fold: int | str) -> str:
        return f"seed{self.context.seed}-fold{fold}"

    def _select_fit_indices(self, trainer: Trainer, split: Split) -> FitIndices:
        return split.train, select_validation_indices(split.dev, trainer.requires_validation(self.context.recipe))

    def _get_evaluation_texts(self, fold: int) -> list[str]:
        """Return the fold's test essays, followed by their perturbed examples."""
        test = self.splits[fold].test
        return [*self.context.get_texts(test), *self.context.perturbed_examples.select_by_source(test).texts]

    def _build_result(self, fold: int, predictions: FloatArray) -> FoldResult:
        """Build a result from the `predictions` for `_get_evaluation_texts(fold)`."""
        context, split, rubric = self.context, self.splits[fold], self.context.essays.rubric
        raw_scores, perturbed_scores = np.split(predictions, [len(split.test)])
        if not np.isfinite(raw_scores).all():
            raise InputError(t"Training diverged, and its scores are not numbers. Lower {Parameter('learning_rate')}.")

        baseline = self._baseline_trainer.fit(*self._select_fit_indices(self._baseline_trainer, split))
        baseline_raw_scores = baseline.predict(context.get_texts(split.test))

        examples = context.perturbed_examples.select_by_source(split.test)
        _, source_positions = np.nonzero(examples.source_indices[:, None] == split.test)
        score_changes = _clip_scores(rubric, perturbed_scores) - _clip_scores(rubric, raw_scores[source_positions])
        return FoldResult(
            seed=context.seed,
            fold=fold,
            test_indices=split.test,
            raw_scores=raw_scores,
            scores=np.array([round_scores(rubric, row, context.recipe.joint_rounding) for row in raw_scores.tolist()]),
            baseline_scores=np.array([round_scores(rubric, row) for row in baseline_raw_scores.tolist()]),
            perturbation_names=examples.perturbation_names,
            perturbation_score_changes=score_changes,
        )


def _clip_scores(rubric: Rubric, raw_scores: FloatArray) -> FloatArray:
    return raw_scores.clip([trait.min for trait in rubric.traits], [trait.max for trait in rubric.traits])


def cross_validate(experiment: Experiment, seed_count: int) -> list[FoldResult]:
    """Evaluate the experiment's trainer on every fold.

    Args:
        experiment: The run's inputs.
        seed_count: The number of repetitions, with consecutive seeds from `experiment.settings.seed`.

    Returns:
        One result for each seed and fold.

    Raises:
        InputError: If training diverged.
    """
    seeds = range(experiment.settings.seed, experiment.settings.seed + seed_count)
    with (
        experiment.create_feature_cache() as features,
        create_progress_bar(None, "Fitting", unit=" models") as progress_bar,
    ):
        validators = [CrossValidator(experiment, features, seed, progress_bar.update) for seed in seeds]
        progress_bar.total = sum(validator.count_fits(validator.splits.values()) for validator in validators)
        return [validator.evaluate_fold(fold) for validator in validators for fold in validator.splits]
