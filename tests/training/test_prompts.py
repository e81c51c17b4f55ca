"""Training and cross-validation on a table with two prompts."""

import csv
import json
import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
from sklearn.metrics import cohen_kappa_score

import essay_tat
from essay_tat.comparing import compare
from essay_tat.training.finetuning import FineTuner
from essay_tat.training.recipes import RECIPES
from essay_tat.training.result_files import format_summary_rows
from essay_tat.training.trainer import HeldOutScores


@pytest.fixture(scope="module")
def essays(tmp_path_factory):
    """40 essays whose vocabulary reveals the prompt, and whose labels are random on that prompt's scale."""
    rng = random.Random(0)
    rows = [
        {
            "essay": tiny.generate_essay(1 + 4 * (row % 2), seed=row),
            "prompt": ["=Pets", "Trains"][row % 2],
            "Score": rng.randint(1, 4) + 8 * (row % 2),
        }
        for row in range(40)
    ]
    return essay_tat.load_marks(tiny.write_csv(tmp_path_factory.mktemp("prompts") / "marks.csv", rows), traits="Score")


@pytest.fixture
def settings(encoder):
    return essay_tat.Settings(recipe=replace(RECIPES["fast"], counter_examples=False), encoder=str(encoder))


def test_crossval_and_compare_report_the_mean_of_the_prompts_qwks(essays, settings, tmp_path):
    summary = essay_tat.crossval(essays, tmp_path / "run", settings, seeds=2)
    pairs_by_sample = {}
    for row in csv.DictReader((tmp_path / "run" / "predictions.csv").read_text().splitlines()):
        pairs_by_sample.setdefault((row["seed"], row["prompt"]), []).append([int(row["human"]), int(row["score"])])

    def compute_kappa(pairs):
        return cohen_kappa_score(*np.transpose(pairs), weights="quadratic", labels=range(13))

    expected = np.mean([compute_kappa(pairs) for pairs in pairs_by_sample.values()])
    assert compute_kappa(np.concatenate(list(pairs_by_sample.values()))) > 0.8 and expected < 0.2
    assert {prompt for _, prompt in pairs_by_sample} == {"'=Pets", "Trains"}
    assert summary["traits"]["Score"]["qwk"] == pytest.approx(expected)
    assert summary["prompts"] == 2 and format_summary_rows(summary)[0][1] == "Within-prompt QWK"
    assert compare([tmp_path / "run"] * 2)["runs"][0]["mean"]["qwk"] == pytest.approx(expected)


def test_verdict_is_nothing_if_scores_only_identify_the_prompt(essays, settings, tmp_path):
    verdict = essay_tat.train(essays, tmp_path / "model", settings)
    assert verdict["traits"]["Score"]["finding"] == "nothing" and "learned nothing" in verdict["warning"]
    assert "within each of 2 prompts" in verdict["method"]
    config = json.dumps(json.loads((tmp_path / "model" / "config.json").read_text()))
    assert "Trains" not in config and "marks.csv" not in config


def test_validation_qwk_is_within_prompts(essays):
    prompt_means = np.tile([2.0, 10.0], 20)[:, None]
    predictor = SimpleNamespace(predict_held_out=lambda: HeldOutScores(np.arange(40), prompt_means))
    trainer = SimpleNamespace(context=SimpleNamespace(essays=essays, recipe=RECIPES["fast"]))
    assert FineTuner._compute_validation_metric(trainer, predictor)[0] == pytest.approx(0)
