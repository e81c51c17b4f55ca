"""No verdict, cross-validation or evaluation rests on essays that `general` was fitted on."""

import json
from dataclasses import replace

import pytest
import tiny
import tiny_corpora

import essay_tat
from essay_tat.training.experiment import prepare_experiment
from essay_tat.training.recipes import RECIPES, Settings

NOTE = "The built-in model general was fitted on 1 of these essays, so it was not used as the prior"
UNSEEN_ROWS = tiny.generate_labeled_rows(5)
SEEN_TEXTS = [row["full_text"] for row in tiny_corpora.generate_ellipse_rows()]
# A change of case or whitespace must not hide the essay.
SEEN_ROW = {"id": "seen", "essay": SEEN_TEXTS[0].lower().replace(". ", ".  "), "Ideas": 1, "Grammar": 2}


@pytest.mark.parametrize("seen_row", [SEEN_ROW, SEEN_ROW | {"Ideas": "", "Grammar": ""}], ids=["labeled", "unlabeled"])
def test_one_seen_essay_makes_train_fit_without_the_prior_and_say_so(run_command, tmp_path, seen_row):
    result = run_command("train", [*UNSEEN_ROWS, seen_row], "--epochs", 0)
    assert NOTE in " ".join(result.out.split())
    config = json.loads((tmp_path / "out" / "config.json").read_text())
    assert "prior" not in config["verdict"]["training"] and NOTE in config["verdict"]["summary"]


def test_one_seen_essay_gives_the_predictions_of_no_prior_and_a_note(run_command, tmp_path):
    def run_crossval(rows, option, output):
        result = run_command("crossval", rows, option, "--epochs", 0, output=output)
        summary = json.loads((tmp_path / output / "summary.json").read_text())
        assert (NOTE in " ".join(result.err.split())) == (NOTE in (summary["prior_note"] or ""))
        return summary["prior"], bool(summary["prior_note"]), (tmp_path / output / "predictions.csv").read_text()

    prior, has_note, predictions = run_crossval([*UNSEEN_ROWS, SEEN_ROW], "--prior", "seen")
    assert (prior, has_note) == (None, True)
    assert run_crossval([*UNSEEN_ROWS, SEEN_ROW], "--no-prior", "disabled") == (None, False, predictions)
    assert run_crossval(UNSEEN_ROWS, "--prior", "unseen")[:2] == ("general", False)


def test_seen_essay_counts_even_if_the_sample_of_unlabeled_essays_omits_it(tiny_general, marks_csv):
    essays = essay_tat.load_marks(marks_csv, traits=["Ideas", "Grammar"]).select_rows(range(3))
    unlabeled_texts = [f"Essay {index}." for index in range(1000)]
    unlabeled_texts[1] = SEEN_TEXTS[0]
    experiment = prepare_experiment(replace(essays, unlabeled_texts=unlabeled_texts), Settings())
    assert SEEN_TEXTS[0] not in experiment.essays.unlabeled_texts
    assert experiment.prior is None and NOTE in experiment.prior_note


@pytest.mark.parametrize(("option", "expected_seen_count"), [("--prior", 3), ("--no-prior", 0)])
def test_evaluation_excludes_the_essays_of_the_prior_only_if_it_was_used(
    run_command, tmp_path, option, expected_seen_count
):
    run_command("train", UNSEEN_ROWS, option, "--epochs", 0)
    rows = [SEEN_ROW | {"id": index, "essay": text} for index, text in enumerate(SEEN_TEXTS[:3])]
    table = tiny.write_csv(tmp_path / "test.csv", rows + tiny.generate_labeled_rows(4, seed=1))
    essay_counts = essay_tat.evaluate(tmp_path / "out", table)["essays"]
    assert (essay_counts["seen_in_training"], essay_counts["evaluated"]) == (
        expected_seen_count,
        7 - expected_seen_count,
    )


def test_general_is_not_evaluated_on_its_own_essays(tat, tiny_general, tmp_path):
    table = tiny.write_csv(tmp_path / "test.csv", [{"essay": text, "holistic": 3} for text in SEEN_TEXTS])
    result = tat("evaluate", "--model", "general", "--data", table, "--output", tmp_path / "report.json")
    assert result.status == 2 and "trained on every usable essay" in result.err


@pytest.mark.parametrize("recipe_name", RECIPES)
def test_only_the_closed_form_recipes_use_the_prior(tiny_general, marks_csv, recipe_name):
    essays = essay_tat.load_marks(marks_csv, traits=["Ideas", "Grammar"]).select_rows(range(20))
    experiment = prepare_experiment(essays, Settings(RECIPES[recipe_name], encoder="roberta-base"))
    assert (experiment.prior is not None) == (recipe_name in ("fast", "best"))
