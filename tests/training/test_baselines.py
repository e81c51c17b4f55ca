"""Huber regression and SVR over TF-IDF."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import tiny

import essay_tat
from configuration_tat import Rubric, Trait
from data_tat.errors import InputError
from data_tat.labels import LabeledEssays
from essay_tat.training.baselines import (
    clean_text,
    compute_structural_features,
    fit_regressors,
    select_tfidf_feature_count,
)
from essay_tat.training.recipes import RECIPES
from evaluate_tat.agreement import compute_r2

TRAIN_COUNT = 35
parametrize_regressor = pytest.mark.parametrize("regressor", ["huber", "svr"])


def create_essays(count=50):
    rows = tiny.generate_labeled_rows(count)
    labels = np.array([[row["Ideas"], 10 * row["Grammar"]] for row in rows], dtype=float)
    rubric = Rubric((Trait("Ideas", 1, 5), Trait("Grammar", 10, 50, 10)))
    ids, texts = [row["id"] for row in rows], [row["essay"] for row in rows]
    return LabeledEssays(rubric, ids, texts, labels, labels.copy(), np.full((2, *labels.shape), np.nan))


def fit_on_first_essays(regressor, essays):
    return fit_regressors(regressor, essays.select_rows(range(TRAIN_COUNT)), seed=0)


@parametrize_regressor
@pytest.mark.filterwarnings("error")
def test_small_training_set_with_missing_targets_predicts_on_each_traits_scale(regressor):
    essays = create_essays(100)
    essays.targets[:5, 0] = np.nan
    scores = fit_on_first_essays(regressor, essays).predict(essays.texts[40:])
    assert scores.shape == (60, 2)
    assert (compute_r2(scores.T, essays.labels[40:].T) > 0.3).all()


@parametrize_regressor
def test_prediction_does_not_depend_on_dev_essays_or_other_test_essays(regressor, tmp_path):
    essays, modified_essays = create_essays(), create_essays()
    modified_essays.targets[TRAIN_COUNT:] = modified_essays.labels[TRAIN_COUNT:] = [1, 10]
    for index in range(TRAIN_COUNT, 49):
        modified_essays.texts[index] = f"Zebras gallop elsewhere {index}. " * 500
    subsets = ["train"] * TRAIN_COUNT + ["dev"] * 5 + ["test"] * 10
    fold_rows = [{"id": f"{index:03}", "fold": 0, "split": subset} for index, subset in enumerate(subsets)]
    settings = essay_tat.Settings(
        RECIPES[regressor], folds=tiny.write_csv(tmp_path / "folds.csv", fold_rows), overwrite=True
    )

    def predict_last_essay(dataset):
        essay_tat.crossval(dataset, tmp_path / "results", settings)
        rows = csv.DictReader((tmp_path / "results" / "predictions.csv").read_text().splitlines())
        return [row["raw"] for row in rows if row["id"] == "049"]

    expected = predict_last_essay(essays)
    assert len(expected) == 2
    assert predict_last_essay(modified_essays) == expected


def test_clean_text_decodes_entities_and_collapses_white_space():
    assert clean_text("  Tom &amp;\n\n Jo&#39;s&nbsp;dog ") == "Tom & Jo's dog"


def test_structural_features_are_word_count_word_length_and_sentence_count():
    assert compute_structural_features(["We ran... It fell! So", ""]).tolist() == [[5, 3.4, 3], [0, 0, 0]]


def test_long_essays_get_more_tfidf_features():
    assert [select_tfidf_feature_count(["word " * word_count]) for word_count in (155, 627)] == [2000, 4000]


@parametrize_regressor
def test_empty_vocabulary_falls_back_to_structural_features(regressor):
    essays = replace(create_essays(), texts=["a b. " * (index + 1) for index in range(50)])
    assert np.isfinite(fit_on_first_essays(regressor, essays).predict(essays.texts[40:])).all()


def test_unknown_regressor_raises():
    with pytest.raises(InputError, match="huber, svr"):
        fit_on_first_essays("forest", create_essays())


def test_trait_without_training_targets_raises():
    essays = create_essays()
    essays.targets[:TRAIN_COUNT, 1] = np.nan
    with pytest.raises(InputError, match="'Grammar' has no marks"):
        fit_on_first_essays("svr", essays)
