"""Fit the model to save, and put its verdict, prediction intervals and flag thresholds in its config."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from tqdm import tqdm

from data_tat.labels import compute_fingerprint
from data_tat.splits import FOLD_COUNT, IndexArray, Split
from essay_tat.checkpoints.loading import Checkpoint
from essay_tat.progress import create_progress_bar
from essay_tat.resources import GENERAL_MODEL
from essay_tat.training.calibration import compute_conformal_margins
from essay_tat.training.cross_validation import CrossValidator, FoldResult
from essay_tat.training.experiment import Experiment
from essay_tat.training.feature_cache import FeatureCache
from essay_tat.training.outlier_detection import fit_flag_thresholds
from essay_tat.training.perturbation_checks import summarize_perturbation_effects
from essay_tat.training.trainer import HeldOutScores, ModelPredictor
from essay_tat.training.verdict import build_verdict
from essays_tat import normalize_text
from evaluate_tat.agreement import FloatArray

MAX_VARIANCE_SAMPLE_SIZE = 300  # essays that the final model scores, to detect near-constant scores
EMPTY_INDICES: IndexArray = np.array([], dtype=np.intp)


@dataclass(frozen=True)
class FinalFit:
    """The fit to save, and its evaluation.

    Attributes:
        predictor: The fit.
        seen_indices: The essays that it was fitted or calibrated on, of shape (essays,).
        fold_ids: The fold of each of those, of shape (essays,).
        results: The held-out predictions behind the verdict.
        config_fields: The config's `margins`, `verdict` and `description`.
    """

    predictor: ModelPredictor
    seen_indices: IndexArray
    fold_ids: IndexArray
    results: list[FoldResult]
    config_fields: dict[str, Any]


def fit_final_model(experiment: Experiment, model_name: str) -> Checkpoint:
    """Fit and evaluate the model to save, as `fit_and_evaluate` does, and fit its flag thresholds.

    Args:
        experiment: The run's inputs. Its trainer must have `produces_model` set.
        model_name: The name that the model's results carry.

    Returns:
        The checkpoint, in memory.

    Raises:
        InputError: If training diverged.
    """
    essays, is_slow = experiment.essays, experiment.trainer_class.is_slow
    with (
        experiment.create_feature_cache() as features,
        create_progress_bar(None, "Fitting", unit=" models", disable=is_slow) as progress_bar,
    ):
        fit = fit_and_evaluate(experiment, features, progress_bar)
        model, adapter = fit.predictor.export_model()
    model.config.update({**fit.config_fields, "model_name": model_name})
    tokenizer, seen_texts = features.encoder.tokenizer, [essays.texts[index] for index in fit.seen_indices]
    if experiment.recipe.cautious:
        normalized_texts = [normalize_text(tokenizer, text) for text in (*seen_texts, *essays.unlabeled_texts)]
        fold_ids = np.concatenate([fit.fold_ids, np.arange(len(essays.unlabeled_texts)) % FOLD_COUNT])
        model.config.flags = fit_flag_thresholds(normalized_texts, fold_ids)
    # The prior's essays shaped these weights too, so an evaluation must leave them out.
    fingerprints = frozenset(map(compute_fingerprint, seen_texts))
    if experiment.prior is not None:
        fingerprints |= experiment.prior.fingerprints
    return Checkpoint(model, tokenizer, fingerprints, adapter)


def fit_and_evaluate(experiment: Experiment, features: FeatureCache, progress_bar: tqdm) -> FinalFit:
    """Fit the model to save, and compute its verdict and its prediction intervals.

    If there are several folds and the trainer needs no validation set, the model is fitted on all essays and evaluated
    by cross-validation. Otherwise it is fitted and evaluated on the first split.

    Args:
        experiment: The run's inputs. Its trainer must have `produces_model` set.
        features: The features of its essays.
        progress_bar: Counts the fits.

    Returns:
        The fit and its evaluation.

    Raises:
        InputError: If training diverged.
    """
    essays = experiment.essays
    validator = CrossValidator(experiment, features, experiment.settings.seed, progress_bar.update)
    fits_all_essays = len(validator.splits) > 1 and not experiment.requires_validation
    if fits_all_essays:
        split = Split(np.arange(len(essays.ids)), EMPTY_INDICES, EMPTY_INDICES)
        progress_bar.total = validator.count_fits([split, *validator.splits.values()])
        results = [
            validator.evaluate_predictor(validator.fit(fold_split, fold), fold)
            for fold, fold_split in validator.splits.items()
        ]
        predictor = cast(ModelPredictor, validator.fit(split, "all"))
        class_texts = [*essays.texts, *essays.unlabeled_texts]
        final_raw_scores = predictor.predict(class_texts[:: 1 + len(class_texts) // MAX_VARIANCE_SAMPLE_SIZE])
    else:
        fold, split = next(iter(validator.splits.items()))
        progress_bar.total = validator.count_fits([split])
        predictor = cast(ModelPredictor, validator.fit(split, fold))
        results = [validator.evaluate_predictor(predictor, fold)]
        final_raw_scores = results[0].raw_scores

    seen_indices, margins = np.concatenate([split.train, split.dev]), None
    if experiment.recipe.cautious:
        # With a single split, the test essays are reserved for the verdict.
        held_out = _concatenate_test_scores(results) if fits_all_essays else predictor.predict_held_out()
        margins = compute_conformal_margins(
            essays.rubric.traits, held_out.raw_scores, essays.labels[held_out.indices], validator.context.label_prior
        )
    method = _describe_evaluation(experiment, results, fits_all_essays)
    config_fields = {
        "margins": margins,
        "verdict": _build_config_verdict(experiment, results, final_raw_scores, method, len(seen_indices)),
        "description": experiment.settings.description or essays.description or f"{len(split.train):,} marked essays",
    }
    return FinalFit(predictor, seen_indices, validator.context.fold_ids[seen_indices], results, config_fields)


def _concatenate_test_scores(results: Sequence[FoldResult]) -> HeldOutScores:
    indices = np.concatenate([result.test_indices for result in results])
    return HeldOutScores(indices, np.concatenate([result.raw_scores for result in results]))


def _describe_evaluation(experiment: Experiment, results: Sequence[FoldResult], fits_all_essays: bool) -> str:
    """Return the verdict's `method`."""
    test_count = sum(len(result.test_indices) for result in results)
    if fits_all_essays:
        return f"{len(results)}-fold cross-validation on {test_count:,} essays"
    if experiment.predefined_splits is not None:
        return f"{test_count:,} test essays of fold {results[0].fold}"
    return f"{test_count:,} test essays"


def _build_config_verdict(
    experiment: Experiment,
    results: Sequence[FoldResult],
    final_raw_scores: FloatArray,
    method: str,
    seen_essay_count: int,
) -> dict[str, Any]:
    """Return `build_verdict` of the pooled results, with the `training` and `checks` entries for the model card."""
    essays, encoder = experiment.essays, experiment.recipe.encoder
    test_indices = np.concatenate([result.test_indices for result in results])
    verdict = build_verdict(
        essays=essays.select_rows(test_indices),
        group_ids=experiment.group_ids[test_indices],
        scores=np.concatenate([result.scores for result in results]),
        baseline_scores=np.concatenate([result.baseline_scores for result in results]),
        final_raw_scores=final_raw_scores,
        method=method,
        has_prior=experiment.prior is not None,
    )
    verdict["training"] = {
        "essays": seen_essay_count,
        "terms": essays.terms,
        "encoder": None if Path(encoder).is_dir() else encoder,  # a local path must not be published
    }
    if experiment.prior is not None:
        verdict["training"] |= {"prior": GENERAL_MODEL, "prior_terms": experiment.prior.terms}
    if experiment.prior_note:
        verdict["summary"] += f" {experiment.prior_note}"
    verdict["checks"] = summarize_perturbation_effects(essays.rubric, results)
    return verdict
