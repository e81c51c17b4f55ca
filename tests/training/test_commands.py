"""`tat train` and `tat crossval`."""

import csv
import json
import random
import shutil
import tempfile

import numpy as np
import pytest
import tiny
from sklearn.metrics import cohen_kappa_score
from transformers import PreTrainedTokenizerFast
from transformers.models.roberta.modeling_roberta import RobertaEmbeddings

import essay_tat


@pytest.fixture
def run_command(tat, encoder, tmp_path):
    def run_on_rows(command, rows, *options, output="out"):
        data = tiny.write_csv(tmp_path / "marks.csv", rows)
        common_options = (
            "--traits",
            "Ideas,Grammar",
            "--scale",
            "1-5",
            "--encoder",
            encoder,
            "--output",
            tmp_path / output,
        )
        return tat(command, "--data", data, *common_options, *options)

    return run_on_rows


@pytest.fixture
def folds_csv(tmp_path):
    subsets = ["test", "dev", "train", "train", "train"]
    rows = [
        {"essay_id": f"{index:03}", "fold": fold, "split": subsets[(index + fold) % 5]}
        for fold in range(2)
        for index in range(60)
    ]
    return tiny.write_csv(tmp_path / "folds.csv", rows)


def read_predictions(output_directory):
    return list(csv.DictReader((output_directory / "predictions.csv").read_text().splitlines()))


def score_unseen_essays(model, trait, key="score"):
    rows = tiny.generate_labeled_rows(40, seed=9)
    records = essay_tat.load(model)([row["essay"] for row in rows])
    return [record["scores"][trait][key] for record in records], [row[trait] for row in rows]


def test_model_learns_each_trait_despite_missing_labels(run_command, tmp_path):
    rows = [row | ({"Ideas": ""} if index % 3 else {}) for index, row in enumerate(tiny.generate_labeled_rows(120))]
    result = run_command("train", rows)
    assert "Grammar: 1 to 5, kind mechanics" in result.err
    assert "Length alone" in result.out
    for trait in ("Ideas", "Grammar"):
        assert cohen_kappa_score(*score_unseen_essays(tmp_path / "out", trait), weights="quadratic") > 0.8
    verdict = essay_tat.load(tmp_path / "out").model.config.verdict["traits"]["Ideas"]
    assert (verdict["marks"], verdict["finding"], verdict["beats_length"]) == (40, "good", True)


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_labels_give_mean_scores_and_a_warning_on_every_record(run_command, tat, tmp_path, seed):
    rows = tiny.generate_labeled_rows(60, seed)
    essays = random.Random(seed).sample([row["essay"] for row in rows], len(rows))
    result = run_command("train", [row | {"essay": essay} for row, essay in zip(rows, essays, strict=True)])
    assert "Nothing was learned: " in result.out
    raw, _ = score_unseen_essays(tmp_path / "out", "Ideas", "raw")
    assert raw == pytest.approx([np.mean([row["Ideas"] for row in rows])] * len(raw), abs=0.3)
    score_result = tat("score", tmp_path / "marks.csv", "--model", tmp_path / "out", "--output", "-")
    assert "learned nothing" in score_result.err
    assert all("learned nothing" in json.loads(line)["warning"] for line in score_result.out.splitlines())


def test_duplicate_essays_do_not_inflate_the_verdict(run_command):
    rng = random.Random(0)
    rows = [row | {"Ideas": rng.randint(1, 5), "Grammar": rng.randint(1, 5)} for row in tiny.generate_labeled_rows(25)]
    assert "Nothing was learned: " in run_command("train", rows * 4).out


def test_constant_label_gives_a_constant_score(run_command, tmp_path):
    result = run_command("train", [row | {"Ideas": 4} for row in tiny.generate_labeled_rows(20)])
    assert "undefined" in result.out
    # The prior on the mean moves the raw scores slightly toward the scale's midpoint.
    assert score_unseen_essays(tmp_path / "out", "Ideas", "raw")[0] == pytest.approx([4] * 40, abs=0.05)


@pytest.mark.parametrize(("recipe", "row_count"), [("fast", 2), ("best", 9)])
def test_too_few_labels_exits_with_an_error(run_command, recipe, row_count):
    result = run_command("train", tiny.generate_labeled_rows(row_count), "--recipe", recipe)
    assert result.status == 2
    assert f"'Ideas' has {row_count} marks, and this recipe needs at least {row_count + 1}." in result.err


def test_predefined_fold_with_one_training_essay_gives_a_model_without_a_claim(run_command, tmp_path):
    rows = [{"id": f"{index:03}", "fold": 0, "split": "test" if index else "train"} for index in range(4)]
    folds_options = "--folds", tiny.write_csv(tmp_path / "folds.csv", rows), "--fold", 0
    assert "Nothing was learned" in run_command("train", tiny.generate_labeled_rows(4), *folds_options).out


def test_summary_can_be_recomputed_from_the_predictions(run_command, tmp_path):
    assert run_command("crossval", tiny.generate_labeled_rows(40), "--seeds", 2).status == 0
    rows = read_predictions(tmp_path / "out")
    assert list(rows[0]) == ["id", "seed", "fold", "trait", "human", "score", "raw"]
    assert len({(row["id"], row["seed"], row["trait"]) for row in rows}) == len(rows) == 40 * 2 * 2
    pairs_by_fold = {}
    for row in rows:
        pairs_by_fold.setdefault((row["seed"], row["fold"], row["trait"]), []).append(
            (int(row["human"]), int(row["score"]))
        )
    fold_qwks = [
        cohen_kappa_score(*np.transpose(pairs), labels=range(1, 6), weights="quadratic")
        for pairs in pairs_by_fold.values()
    ]
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["mean"]["qwk"] == pytest.approx(
        np.mean(fold_qwks)
    )


def test_predictions_do_not_depend_on_test_labels(run_command, folds_csv, tmp_path):
    rows = tiny.generate_labeled_rows(60)
    modified_rows = [row | ({} if index % 5 else {"Ideas": 1}) for index, row in enumerate(rows)]
    run_command("crossval", rows, "--folds", folds_csv, "--fold", 0, output="a")
    run_command("crossval", modified_rows, "--folds", folds_csv, "--fold", 0, output="b")
    assert [row["raw"] for row in read_predictions(tmp_path / "a")] == [
        row["raw"] for row in read_predictions(tmp_path / "b")
    ]


def test_fold_checkpoint_matches_crossval_predictions(run_command, folds_csv, tmp_path):
    rows = tiny.generate_labeled_rows(60)
    run_command("crossval", rows, "--folds", folds_csv, "--fold", 1, output="results")
    run_command("train", rows, "--folds", folds_csv, "--fold", 1)
    scorer = essay_tat.load(tmp_path / "out")
    for row in read_predictions(tmp_path / "results"):
        raw = scorer(rows[int(row["id"])]["essay"])["scores"][row["trait"]]["raw"]
        assert raw == pytest.approx(float(row["raw"]), abs=0.005)


def test_each_essay_is_encoded_once_and_the_cache_is_keyed_by_encoder(run_command, folds_csv, tmp_path, monkeypatch):
    calls, forward = [], RobertaEmbeddings.forward
    monkeypatch.setattr(
        RobertaEmbeddings, "forward", lambda *args, **kwargs: calls.append(1) or forward(*args, **kwargs)
    )
    rows = [row | {"essay": tiny.generate_essay(sentences=2, seed=row["id"])} for row in tiny.generate_labeled_rows(60)]
    options = "--folds", folds_csv, "--seeds", 2, "--cache", tmp_path / "cache", "--overwrite"
    options += ("--no-counter-examples",)  # so that each call is one essay
    for extra_options, expected_call_count in ((), 60), ((), 60), (("--layers", 1), 120):
        run_command("crossval", rows, *options, *extra_options)
        assert len(calls) == expected_call_count


def test_output_directory_is_replaced_only_with_overwrite_and_only_if_a_checkpoint(run_command, checkpoint, tmp_path):
    config = shutil.copytree(checkpoint, tmp_path / "out") / "config.json"
    original_config, rows = config.read_text(), tiny.generate_labeled_rows(12)
    assert "--overwrite" in run_command("train", rows).err
    assert config.read_text() == original_config
    assert run_command("train", rows, "--overwrite").status == 0
    assert config.read_text() != original_config
    (tmp_path / "out" / "notes.txt").write_text("mine")
    assert "holds notes.txt" in run_command("train", rows, "--overwrite").err
    tiny.write_encoder(tmp_path / "encoder")
    assert "already exists and holds" in run_command("train", rows, "--overwrite", output="encoder").err


def test_interrupted_run_leaves_no_checkpoint_and_no_hidden_states(run_command, tmp_path, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(PreTrainedTokenizerFast, "save_pretrained", raise_interrupt)  # after the weights are written
    assert run_command("train", tiny.generate_labeled_rows(12)).status == 130
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["marks.csv"]
    assert not (tmp_path / "out").exists()


def test_very_small_test_set_gives_the_untested_finding(run_command, tmp_path):
    subsets = ["test"] * 6 + ["dev"] + ["train"] * 53  # one dev essay cannot calibrate, so the training essays do
    folds_csv = tiny.write_csv(
        tmp_path / "f.csv", [{"id": f"{index:03}", "fold": 0, "split": subset} for index, subset in enumerate(subsets)]
    )
    assert (
        "too few marks to tell"
        in run_command("train", tiny.generate_labeled_rows(60), "--folds", folds_csv, "--fold", 0).out
    )
    assert cohen_kappa_score(*score_unseen_essays(tmp_path / "out", "Ideas"), weights="quadratic") > 0.8
    assert "too few marks to be proven" in essay_tat.load(tmp_path / "out")(tiny.generate_essay())["warning"]


def test_group_with_most_of_the_essays_is_rejected(run_command):
    rows = [row | {"Class": min(index, 5)} for index, row in enumerate(tiny.generate_labeled_rows(20))]
    assert "15 of the 20 essays" in run_command("train", rows, "--group", "Class").err


def test_fold_without_labels_for_a_trait_is_excluded_from_its_mean(run_command, folds_csv, tmp_path):
    run_command(
        "crossval",
        [row | ({} if index % 5 else {"Ideas": ""}) for index, row in enumerate(tiny.generate_labeled_rows(60))],
        "--folds",
        folds_csv,
    )
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["mean"]["qwk"] > 0.7


def test_essays_removed_by_preprocessing_are_reported(run_command):
    rows = [
        row | ({} if index else {"essay": tiny.generate_essay(sentences=2)})
        for index, row in enumerate(tiny.generate_labeled_rows(30))
    ]
    assert "Left out 1 essay under 35 words" in run_command("crossval", rows, "--recipe", "svr").err
