"""Training from three labels up, with `general` as the prior."""

import json
import random

import numpy as np
import pytest
import tiny

import essay_tat
from data_tat.labels import compute_fingerprint
from essay_tat.checkpoints.loading import read_built_in
from essay_tat.training.api import fit_checkpoint
from essay_tat.training.recipes import Recipe, Settings

TRAIT_NAMES = ("Ideas", "Grammar")
UNSEEN_ROWS = tiny.generate_labeled_rows(30, seed=99)
THREE_ROWS = [
    {"id": label, "essay": tiny.generate_essay(label, label, sentence_count), "Ideas": label, "Grammar": label}
    for label, sentence_count in ((2, 6), (3, 8), (5, 5))
]


@pytest.fixture
def fit_scorer(tiny_general, tmp_path):
    """A function that trains a model in memory on `rows`, and returns its pipeline."""

    def fit_on_rows(rows, **recipe_options):
        essays = essay_tat.load_marks(tiny.write_csv(tmp_path / "marks.csv", rows), traits=TRAIT_NAMES, scale="1-5")
        return fit_checkpoint(essays, "model", Settings(Recipe(**recipe_options))).create_pipeline()

    return fit_on_rows


def remove_labels(rows):
    return [row | dict.fromkeys(TRAIT_NAMES, "") for row in rows]


def score_rows(scorer, rows=UNSEEN_ROWS, key="raw"):
    """Return an array of shape (rows, traits)."""
    records = scorer([row["essay"] for row in rows])
    return np.array([[record["scores"][name][key] for name in TRAIT_NAMES] for record in records])


def compute_min_correlation(scores, rows=UNSEEN_ROWS):
    columns = zip(TRAIT_NAMES, scores.T, strict=True)
    return min(np.corrcoef(column, [row[name] for row in rows])[0, 1] for name, column in columns)


@pytest.mark.parametrize(("option", "expected_prior"), [("--prior", "general"), ("--no-prior", None)])
def test_three_labels_give_varied_scores_and_no_claim(run_command, tmp_path, option, expected_prior):
    result = run_command("train", THREE_ROWS, option)
    assert result.status == 0
    assert "too few marks to tell" in " ".join(result.out.split()) and "agrees well" not in result.out
    scorer = essay_tat.load(tmp_path / "out")
    verdict = scorer.model.config.verdict
    assert verdict["training"].get("prior") == expected_prior
    assert {trait["finding"] for trait in verdict["traits"].values()} == {"untested"}
    assert "too few marks to be proven" in scorer(tiny.generate_essay())["warning"]
    scores = score_rows(scorer, key="score")
    assert all(len(set(column)) > 1 for column in scores.T)
    assert compute_min_correlation(scores) > (0.4 if expected_prior else 0)


@pytest.mark.parametrize(("seed", "prior"), [(21, False), (22, True)])
def test_model_from_three_essays_does_not_flag_ordinary_essays(fit_scorer, seed, prior):
    records = fit_scorer(tiny.generate_labeled_rows(3, seed), prior=prior)([row["essay"] for row in UNSEEN_ROWS])
    assert sum(bool(record["flags"]) for record in records) <= 1


@pytest.mark.parametrize("prior", [True, False])
def test_three_essays_of_equal_length_do_not_make_length_decide_the_scores(fit_scorer, prior):
    rows = [row | {"essay": tiny.generate_essay(row["Ideas"], row["Grammar"])} for row in THREE_ROWS]
    word_counts = [len(row["essay"].split()) for row in UNSEEN_ROWS]
    for scores in score_rows(fit_scorer(rows, prior=prior)).T:
        assert abs(np.corrcoef(scores, word_counts)[0, 1]) < 0.6


def test_prior_ranks_essays_where_the_labels_cannot(fit_scorer):
    rows = [row | {"essay": tiny.generate_essay(3, 3, seed=row["id"])} for row in THREE_ROWS]
    rows += remove_labels(UNSEEN_ROWS)
    with_prior, without_prior = (score_rows(fit_scorer(rows, prior=prior)) for prior in (True, False))
    assert compute_min_correlation(with_prior) > max(0.5, compute_min_correlation(without_prior) + 0.2)


def test_many_labels_outweigh_the_prior(fit_scorer):
    # Reversed labels contradict the prior, so any remaining influence would show.
    rows = [row | {name: 6 - row[name] for name in TRAIT_NAMES} for row in tiny.generate_labeled_rows(400)]
    with_prior, without_prior = (
        score_rows(fit_scorer(rows, prior=prior, epochs=0, counter_examples=False)) for prior in (True, False)
    )
    assert compute_min_correlation(-with_prior) > 0.9
    assert np.abs(with_prior - without_prior).mean() < 0.1


def test_unlabeled_essays_set_the_class_mean(fit_scorer):
    strong_rows = [row for row in tiny.generate_labeled_rows(60) if min(row["Ideas"], row["Grammar"]) >= 4][:4]
    alone, in_class = fit_scorer(strong_rows), fit_scorer(strong_rows + remove_labels(UNSEEN_ROWS))
    for scorer, class_rows in (alone, strong_rows), (in_class, strong_rows + UNSEEN_ROWS):
        assert score_rows(scorer, class_rows).mean(0) == pytest.approx(scorer.model.head.base.tolist(), abs=0.02)
    assert (in_class.model.head.base < alone.model.head.base - 0.1).all()


def test_unlabeled_essays_do_not_enter_the_checkpoint(run_command, tmp_path):
    unlabeled_rows = [row | {"essay": f"{row['essay']} Zyzzyva{row['id']} quokka."} for row in UNSEEN_ROWS]
    assert run_command("train", THREE_ROWS + remove_labels(unlabeled_rows)).status == 0
    saved_bytes = b"".join(path.read_bytes() for path in (tmp_path / "out").iterdir() if path.is_file()).lower()
    assert b"zyzzyva" not in saved_bytes and b"quokka" not in saved_bytes
    fingerprints = set(json.loads((tmp_path / "out" / "fingerprints.json").read_text()))
    assert fingerprints - read_built_in("general")[2] == {compute_fingerprint(row["essay"]) for row in THREE_ROWS}


def test_unlabeled_essays_do_not_count_toward_the_minimum(run_command, tmp_path):
    result = run_command("train", THREE_ROWS[:2] + remove_labels(UNSEEN_ROWS))
    assert result.status == 2 and "has 2 marks, and this recipe needs at least 3" in result.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("label_count", [10, 30, 100])
def test_shuffled_labels_teach_nothing_and_scoring_is_not_suggested(run_command, label_count):
    rows = tiny.generate_labeled_rows(label_count, seed=20)
    essays = random.Random(0).sample([row["essay"] for row in rows], label_count)
    shuffled_rows = [row | {"essay": essay} for row, essay in zip(rows, essays, strict=True)]
    result = run_command("train", shuffled_rows, "--epochs", 0, "--no-counter-examples")
    output = " ".join((result.out + result.err).split())
    assert "Nothing was learned: " in output and "Do not use this model." in output
    assert "Score with" not in output


def test_unmatched_trait_has_a_caveat_in_the_verdict_and_on_each_score(run_command, tmp_path):
    rows = [row | {"Factual accuracy": row["Ideas"]} for row in THREE_ROWS]
    result = run_command("train", rows, traits="Factual accuracy,Grammar")
    caveat = "no trait like Factual accuracy, so those scores reflect general writing quality"
    assert caveat in " ".join(result.out.split())
    assert caveat in essay_tat.load(tmp_path / "out")(tiny.generate_essay())["warning"]


@pytest.mark.parametrize("prior", [True, False])
def test_trait_with_three_labels_is_scored_but_untested_beside_a_complete_one(fit_scorer, prior):
    rows = THREE_ROWS + [row | {"Ideas": ""} for row in tiny.generate_labeled_rows(12)]
    scorer = fit_scorer(rows, prior=prior, epochs=0)
    ideas, grammar = scorer.model.config.verdict["traits"].values()
    assert (ideas["marks"], ideas["finding"], ideas["low"]) == (3, "untested", None)
    assert grammar["marks"] == 15 and grammar["low"] > 0
    assert compute_min_correlation(score_rows(scorer)) > (0.4 if prior else 0)


@pytest.mark.parametrize(("label_count", "expected_finding"), [(3, "untested"), (20, "nothing")])
def test_equal_labels_give_scores_near_that_label_and_no_claim(fit_scorer, label_count, expected_finding):
    rows = [row | dict.fromkeys(TRAIT_NAMES, 4) for row in tiny.generate_labeled_rows(label_count)]
    scorer = fit_scorer(rows)
    assert {trait["finding"] for trait in scorer.model.config.verdict["traits"].values()} == {expected_finding}
    assert score_rows(scorer, rows).mean(0).round().tolist() == [4, 4]


def test_lora_recipe_starts_from_the_prior(run_command, tmp_path):
    assert run_command("train", tiny.generate_labeled_rows(10), "--recipe", "best", "--epochs", 1).status == 0
    assert json.loads((tmp_path / "out" / "config.json").read_text())["verdict"]["training"]["prior"] == "general"
