"""Every recipe, the training loop's data_options, and resuming."""

import json
import sys
from dataclasses import replace

import pytest
import tiny
import torch
from accelerate.tracking import GeneralTracker
from processes import start_process, wait_until
from safetensors.torch import load_file
from torch.optim.optimizer import register_optimizer_step_post_hook

import essay_tat
from configuration_tat import POOLINGS
from essay_tat.training.experiment import prepare_experiment
from essay_tat.training.recipes import RECIPES
from evaluate_tat.agreement import compute_agreement


class RecordingTracker(GeneralTracker):
    name, requires_logging_directory, tracker = "recorder", False, None

    def __init__(self):
        self.logged = {}

    def log(self, values, step=None, **_):
        for key, value in values.items():
            self.logged.setdefault(key, []).append(value)


@pytest.fixture
def data_options(encoder, tmp_path):
    data = tiny.write_csv(tmp_path / "marks.csv", tiny.generate_labeled_rows(50))
    return "--data", data, "--traits", "Ideas,Grammar", "--encoder", encoder


@pytest.fixture
def finetune(encoder, tmp_path):
    """A function that trains `roberta-tat` with overrides, and returns the weights and the logged values."""
    essays = essay_tat.load_marks(
        tiny.write_csv(tmp_path / "marks.csv", tiny.generate_labeled_rows(50)), traits=["Ideas"]
    )

    def train_model(encoder=encoder, **overrides):
        recipe = replace(RECIPES["roberta-tat"], **{"epochs": 2, "learning_rate": 3e-3} | overrides)
        tracker = RecordingTracker()
        settings = essay_tat.Settings(recipe, str(encoder), "fp32", overwrite=True, log_with=[tracker])
        essay_tat.train(essays, tmp_path / "model", settings)
        weights = load_file(tmp_path / "model" / "model.safetensors")
        return {name: tensor.clone() for name, tensor in weights.items()}, tracker.logged

    return train_model


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_recipe_cross_validates_on_50_essays(tat, data_options, tmp_path, recipe):
    assert tat("crossval", *data_options, "--recipe", recipe, "--epochs", 1, "--output", tmp_path / "out").status == 0
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["marks.csv", "out", "predictions.csv", "summary.json"]
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["traits"]["Ideas"]["qwk"] is not None


@pytest.mark.parametrize("recipe", ["roberta-tat", "multitrait-bert"])
def test_paper_recipes_learn_and_their_models_write_reports(tat, data_options, marks_csv, tmp_path, recipe):
    overrides = "--data", marks_csv, "--learning-rate", 5e-3, "--epochs", 12, "--batch-size", 8, "--accumulation", 1
    assert tat("train", *data_options, *overrides, "--recipe", recipe, "--output", tmp_path / "model").status == 0
    verdict = essay_tat.load(tmp_path / "model").model.config.verdict
    assert max(trait["qwk"] for trait in verdict["traits"].values()) > 0.7
    (essay := tmp_path / "essay.txt").write_text(tiny.generate_essay(sentences=20))
    assert "truncated" in tat("score", essay, "--model", tmp_path / "model").out
    for command in ("score", "explain"):
        assert tat(command, essay, "--model", tmp_path / "model", "--output", tmp_path / "report.html").status == 0


@pytest.mark.parametrize("pooling", POOLINGS[1:])
def test_saved_model_matches_crossval_prediction_for_each_pooling(tat, data_options, tmp_path, pooling):
    subsets = ["test", "dev", "train", "train", "train"]
    rows = [{"essay_id": f"{index:03}", "fold": 0, "split": subsets[index % 5]} for index in range(50)]
    arguments = (
        *data_options,
        "--pooling",
        pooling,
        "--folds",
        tiny.write_csv(tmp_path / "folds.csv", rows),
        "--fold",
        0,
    )
    for command in ("train", "crossval"):
        assert (
            tat(command, *arguments, "--no-calibrate", "--precision", "fp32", "--output", tmp_path / command).status
            == 0
        )
    scorer = essay_tat.load(tmp_path / "train")
    expected = float((tmp_path / "crossval" / "predictions.csv").read_text().splitlines()[1].split(",")[-1])
    assert scorer.model.config.pooling == pooling
    assert scorer(tiny.generate_labeled_rows(1)[0]["essay"])["scores"]["Ideas"]["raw"] == pytest.approx(
        expected, abs=0.005
    )


@pytest.mark.parametrize(
    ("invalid_options", "message"),
    [
        (["--recipe", "svr"], "has no checkpoint"),
        (["--head", "mlp"], "no closed form"),
        (["--recipe", "roberta-tat", "--calibrate"], "need --closed-form"),
        (["--recipe", "multitrait-bert", "--no-truncate"], "reads one window"),
        (["--batch-size", 0], "--batch-size must be at least 1"),
        (["--warmup", 2], "--warmup is a fraction"),
        (["--fold", 0], "--fold picks one of the folds in --folds"),
        (["--log-with", "tensorboard"], "Add --tuning lora or --tuning full"),
        (["--tuning", "lora", "--log-with", "abacus"], "'abacus' is not installed"),
    ],
)
def test_invalid_settings_exit_with_an_error_message(tat, data_options, tmp_path, invalid_options, message):
    result = tat("train", *data_options, *invalid_options, "--output", tmp_path / "out")
    assert result.status == 2
    assert message in result.err


def test_learning_rate_warms_up_and_initial_scores_are_near_the_mean(finetune):
    _, logged = finetune(epochs=10, learning_rate=2e-5)
    assert logged["learning_rate"] == pytest.approx(
        [0, 1e-5, *(2e-5 * remaining / 18 for remaining in range(18, 0, -1))]
    )
    assert len(logged["dev_qwk"]) == 10
    assert logged["loss"][0] < 3  # the labels' variance is 2; from a bias of zero it would be 11


def test_accumulation_and_gradient_checkpointing_do_not_change_the_loss(finetune, tmp_path):
    encoder_without_dropout = tiny.write_encoder(tmp_path / "encoder")
    config_path = encoder_without_dropout / "config.json"
    config = json.loads(config_path.read_text())
    config_path.write_text(json.dumps(config | {key: 0 for key in config if "dropout_prob" in key}))
    _, full_batch_log = finetune(encoder_without_dropout, accumulation=1)
    for overrides in ({"accumulation": 5}, {"gradient_checkpointing": True}):
        _, logged = finetune(encoder_without_dropout, **overrides)
        assert logged["loss"] == pytest.approx(full_batch_log["loss"], rel=1e-3)


def test_merged_lora_is_a_low_rank_update_of_only_the_linear_weights(finetune, encoder):
    pretrained_weights = load_file(encoder / "model.safetensors")
    weights, _ = finetune(tuning="lora")
    updates = [
        tensor - pretrained_weights[name.removeprefix("roberta.")]
        for name, tensor in weights.items()
        if name.startswith("roberta.")
    ]
    nonzero_updates = [update for update in updates if update.any()]
    assert len(nonzero_updates) == 2 * 6  # layers times linear modules
    assert all(torch.linalg.matrix_rank(update, atol=1e-5) <= 8 for update in nonzero_updates)


def test_early_stopping_ends_training(finetune):
    assert len(finetune(epochs=9, learning_rate=0, patience=2)[1]["dev_qwk"]) == 3


def test_saved_model_has_the_best_epochs_weights(finetune, encoder, tmp_path):
    _, logged = finetune(epochs=7, learning_rate=0.05, batch_size=4, accumulation=1)
    assert logged["dev_qwk"][-1] < max(logged["dev_qwk"])
    essays = essay_tat.load_marks(tmp_path / "marks.csv", traits=["Ideas"])
    dev = prepare_experiment(essays, essay_tat.Settings(RECIPES["roberta-tat"], str(encoder))).make_splits(0)[0].dev
    scores = [
        record["scores"]["Ideas"]["score"]
        for record in essay_tat.load(tmp_path / "model")(essays.select_rows(dev).texts)
    ]
    assert compute_agreement(scores, essays.labels[dev, 0])["qwk"] == pytest.approx(max(logged["dev_qwk"]))


@pytest.mark.parametrize(
    ("command", "resume_pattern", "output_file"),
    [("train", "*.pt", "model.safetensors"), ("crossval", "*.npy", "predictions.csv")],
)
def test_killed_run_resumes_to_the_uninterrupted_result(
    tat, data_options, tmp_path, command, resume_pattern, output_file
):
    epochs = 30 if command == "train" else 3
    arguments = [command, *map(str, data_options), "--recipe=roberta-tat", f"--epochs={epochs}", "--learning-rate=3e-3"]
    with start_process([sys.executable, "-m", "essay_tat", *arguments, "--output", tmp_path / "killed"]) as process:
        wait_until(lambda: list(tmp_path.glob(f"killed.resume/*/{resume_pattern}")), process, interval_seconds=0.005)
    assert not (tmp_path / "killed").exists()

    steps = {"killed": [], "uninterrupted": []}
    for name, optimizer_steps in steps.items():
        with register_optimizer_step_post_hook(lambda *_, optimizer_steps=optimizer_steps: optimizer_steps.append(1)):
            assert tat(*arguments, "--output", tmp_path / name).status == 0
    assert 0 < len(steps["killed"]) < len(steps["uninterrupted"])
    assert (tmp_path / "killed" / output_file).read_bytes() == (tmp_path / "uninterrupted" / output_file).read_bytes()
    assert not list(tmp_path.glob("*.resume"))
