"""Cross-validation through the trainer protocol."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import essay_tat
from essay_tat.training.cross_validation import CrossValidator, cross_validate
from essay_tat.training.experiment import prepare_experiment
from essay_tat.training.recipes import RECIPES
from essay_tat.training.trainer import Trainer


@pytest.fixture(scope="module")
def essays(marks_csv):
    return essay_tat.load_marks(marks_csv, traits=["Ideas", "Grammar"]).select_rows(range(30))


class MeanTargetTrainer(Trainer):
    produces_model = False

    def __init__(self, context):
        self.essays = context.essays

    def fit(self, train, validation, fit_name):
        mean_targets = self.essays.compute_mean_targets(train)
        return SimpleNamespace(predict=lambda texts: np.tile(mean_targets, (len(texts), 1)))


def test_custom_trainer_is_fitted_on_each_training_set(essays, encoder):
    experiment = prepare_experiment(essays, essay_tat.Settings(encoder=str(encoder)))
    results = cross_validate(replace(experiment, trainer_class=MeanTargetTrainer), seed_count=1)
    assert sorted(np.concatenate([result.test_indices for result in results])) == list(range(30))
    for result in results:
        expected = np.delete(essays.targets, result.test_indices, axis=0).mean(0)
        np.testing.assert_allclose(result.raw_scores - expected, 0, atol=1e-12)
        assert len(result.perturbation_names) and not result.perturbation_score_changes.any()


@pytest.mark.parametrize(
    ("recipe_name", "overrides", "expected_count"),
    [
        ("fast", {}, 15),  # 5 outer folds, and 10 distinct pairs of an outer and an inner fold
        ("fast", {"calibrate": False}, 5),
        ("best", {"counter_examples": False}, 5),
        ("roberta-tat", {}, 5),
        ("svr", {}, 1),
    ],
)
def test_progress_total_equals_the_number_of_fits(essays, encoder, recipe_name, overrides, expected_count):
    recipe = replace(RECIPES[recipe_name], epochs=0, **overrides)
    experiment = prepare_experiment(essays, essay_tat.Settings(recipe, str(encoder)))
    progress_updates = []
    with experiment.create_feature_cache() as features:
        validator = CrossValidator(experiment, features, seed=0, on_fit=lambda: progress_updates.append(1))
        for fold in validator.splits:
            validator.evaluate_fold(fold)
    assert len(progress_updates) == validator.count_fits(validator.splits.values()) == expected_count
