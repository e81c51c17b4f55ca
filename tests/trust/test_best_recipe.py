"""The `best` recipe, and its LoRA adapter."""

import copy
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import tiny
import torch

import essay_tat
from essay_tat.checkpoints.adapters import merge_adapter
from essay_tat.training import finetuning
from essay_tat.training.api import fit_checkpoint
from essay_tat.training.cross_validation import CrossValidator
from essay_tat.training.experiment import prepare_experiment
from essay_tat.training.head_trainer import HeadTrainer
from essay_tat.training.loop import TrainingLoop
from essay_tat.training.recipes import RECIPES
from evaluate_tat.agreement import compute_qwk

UNSEEN_ROWS = tiny.generate_labeled_rows(40, seed=9)


@pytest.fixture(scope="module")
def essays(marks_csv):
    return essay_tat.load_marks(marks_csv, traits=["Ideas", "Grammar"])


@pytest.fixture(scope="module")
def settings(encoder):
    return essay_tat.Settings(replace(RECIPES["best"], lora_layers=1), str(encoder), "fp32")


@pytest.fixture(scope="module")
def best_checkpoint(essays, settings):
    return fit_checkpoint(essays, "best", settings)


def test_model_is_evaluated_on_one_split_and_is_calibrated_for_unseen_essays(best_checkpoint):
    verdict = best_checkpoint.model.config.verdict
    assert (verdict["method"], len(best_checkpoint.fingerprints)) == ("24 test essays", 96)
    assert any(check["input"].startswith("Sentences shuffled") for check in verdict["checks"])
    records = best_checkpoint.create_pipeline()([row["essay"] for row in UNSEEN_ROWS])
    for trait in ("Ideas", "Grammar"):
        labels = np.array([row[trait] for row in UNSEEN_ROWS], dtype=float)
        scores, low, high = (
            np.array([record["scores"][trait][key] for record in records], dtype=float)
            for key in ("score", "low", "high")
        )
        assert compute_qwk(scores, labels) > 0.8
        assert scores.std() == pytest.approx(labels.std(), rel=0.2)
        assert ((low <= labels) & (labels <= high)).mean() >= 0.85


def test_adapter_merged_into_the_pretrained_encoder_gives_the_trained_weights(best_checkpoint, essays, settings):
    pretrained_encoder = prepare_experiment(essays, settings).encoder.create_model().roberta
    merged_encoder = copy.deepcopy(pretrained_encoder)
    merge_adapter(merged_encoder, best_checkpoint.adapter)
    expected_weights = best_checkpoint.model.roberta.state_dict()
    torch.testing.assert_close(merged_encoder.state_dict(), expected_weights, check_device=False)
    changed_names = [
        name
        for name, weight in pretrained_encoder.named_parameters()
        if not weight.equal(merged_encoder.get_parameter(name))
    ]
    assert len(changed_names) == 6 and all(".layer.1." in name for name in changed_names)


def test_loop_gets_the_labels_and_the_default_recipes_constraints(essays, settings, monkeypatch):
    loop_runs = []
    monkeypatch.setattr(TrainingLoop, "run", lambda loop, train: loop_runs.append((loop, train)))
    experiment = prepare_experiment(essays, replace(settings, recipe=replace(settings.recipe, tuning_words=3200)))
    with experiment.create_feature_cache() as features:
        validator = CrossValidator(experiment, features, seed=0, on_fit=lambda: None)
        split = validator.splits[0]
        validator.fit(split, 0)
        expected = HeadTrainer(validator.context).build_constraints(split.train)
    loop, sample = loop_runs[-1]
    assert set(expected.source_indices) <= set(sample) < set(split.train)
    assert loop.constraints.texts == expected.texts
    assert loop.constraints.weights / len(sample) == pytest.approx(expected.weights / len(split.train))
    np.testing.assert_array_equal(loop.essays.targets, essays.targets)
    assert loop.validate is not None


def test_prose_gate_is_fitted_on_unlabeled_essays_too(essays, settings):
    few_essays = replace(essays.select_rows(range(10)), unlabeled_texts=essays.texts[10:50])
    with patch.object(finetuning, "fit_prose_gate", wraps=finetuning.fit_prose_gate) as fit_prose_gate:
        checkpoint = fit_checkpoint(few_essays, "best", settings)
    assert len(fit_prose_gate.call_args.args[1]) == 6 + 40
    assert checkpoint.model.head.gate.any()


def test_full_finetuning_does_not_inherit_the_lora_learning_rate():
    assert replace(RECIPES["best"], tuning="full").get_learning_rate("roberta.weight") == 2e-5
