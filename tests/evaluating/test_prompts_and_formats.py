"""Evaluation of tables with several prompts, a handout, or labels that are not plain numbers."""

import json

import numpy as np
import pytest
import tiny
from evaluating.simulated import build_report, compute_statistics, round_to_scale, simulate_ratings

import essay_tat
from data_tat.errors import InputError
from essay_tat.reports.evaluation import render_evaluation


def test_model_that_only_recognizes_the_prompt_has_no_agreement():
    rng, offsets = np.random.default_rng(0), np.repeat([40, 160], 300)
    rater_labels, raw = round_to_scale(offsets + rng.normal(0, 8, (2, 600))), offsets + rng.normal(0, 8, 600)
    report = build_report(
        raw,
        rater_labels[0],
        rater_labels,
        groups={"class": "xy" * 300},
        texts=[f"e{row} " * (offset + row % 7) for row, offset in enumerate(offsets)],
        prompts=list(map(str, offsets)),
    )
    trait = report["traits"]["Ideas"]
    estimates = [report["mean_qwk"], trait["length"]["scores"], trait["length"]["marks"]]
    for statistics in (
        trait,
        trait["unrounded"],
        trait["raters"]["between_raters"],
        trait["raters"]["model_with_one_rater"],
        *trait["groups"]["class"]["groups"],
    ):
        estimates += [statistics["qwk"], statistics["r"]]
    assert max(abs(estimate["value"]) for estimate in estimates) < 0.15
    assert abs(trait["raters"]["true_variance"]["value"]) < 10 and trait["r2"]["value"] < 0
    assert report["status"] == "fail" and report["prompts"] == 2
    assert "within each of 2 prompts" in " ".join(report["summary"])
    assert "Agreement with the marks, within prompts" in render_evaluation(report)


def test_statistics_do_not_depend_on_each_prompts_scale():
    _, rater_labels, raw = simulate_ratings(400)
    rater_labels, raw = np.rint(rater_labels / 4), np.rint(raw / 4) + np.arange(400) % 2
    expected = compute_statistics(raw, rater_labels[0], rater_labels, groups={"class": "xy" * 200})
    raw, rater_labels = np.r_[raw, 3 * raw + 50], np.c_[rater_labels, 3 * rater_labels + 50]
    actual = compute_statistics(
        raw, rater_labels[0], rater_labels, groups={"class": "xy" * 400}, prompts=["a"] * 400 + ["b"] * 400
    )

    def list_values(trait):
        estimates = [trait[name] for name in ("qwk", "r", "r2", "smd")]
        estimates += [trait["raters"][name] for name in ("prmse", "ceiling")]
        estimates += [group[name] for group in trait["groups"]["class"]["groups"] for name in ("qwk", "smd", "dsm")]
        return [estimate["value"] for estimate in estimates]

    assert list_values(actual) == pytest.approx(list_values(expected), abs=0.002)


def test_groups_and_raters_with_one_essay_per_prompt_are_undefined():
    _, rater_labels, raw = simulate_ratings(40)
    rater_labels[1, 2:] = np.nan
    groups = {"student": [str(row // 2) for row in range(40)]}
    trait = compute_statistics(raw, rater_labels[0], rater_labels, groups=groups, prompts=[*"ab" * 19, "c", ""])
    assert {group["qwk"]["value"] for group in trait["groups"]["student"]["groups"]} == {None}
    assert trait["raters"]["between_raters"]["qwk"]["value"] is None and trait["qwk"]["value"] > 0.5


def test_evaluate_reads_template_prompts_and_fractions_and_keeps_private_notes_out(checkpoint, tmp_path):
    handout = "Directions: write about a journey that went wrong, and explain what you did next."
    (template := tmp_path / "handout.txt").write_text(handout)
    rows = [row | {"Unit": "ab"[index % 2]} for index, row in enumerate(tiny.generate_labeled_rows(24, seed=1))]
    expected = essay_tat.evaluate(checkpoint, tiny.write_csv(tmp_path / "plain.csv", rows), prompt_column="Unit")
    rows = [row | {"essay": f"{handout}\n{row['essay']}", "Ideas": f"{row['Ideas']} / 5"} for row in rows]
    rows += [rows[0] | {"id": "blank-17", "essay": handout}, rows[1] | {"id": "x", "Ideas": "EX", "Grammar": "EX"}]
    private_notes = []
    actual = essay_tat.evaluate(
        checkpoint,
        tiny.write_csv(tmp_path / "typed.csv", rows),
        prompt_column="Unit",
        template=template,
        on_private_note=private_notes.append,
    )
    assert actual["traits"] == expected["traits"] and actual["prompts"] == 2
    assert "handout.txt" in " ".join(private_notes)
    assert not [text for text in (tmp_path.name, "blank-17", "journey") if text in json.dumps(actual)]


@pytest.mark.parametrize("label", ["B", 7, "4/10"])
def test_label_error_suggests_another_model_and_no_training_parameter(checkpoint, tmp_path, label):
    rows = [row | {"Ideas": label} for row in tiny.generate_labeled_rows(3, seed=1)]
    with pytest.raises(InputError) as raised:
        essay_tat.evaluate(checkpoint, tiny.write_csv(tmp_path / "marks.csv", rows))
    assert raised.value.parameter == "model"


def test_letter_grades_are_trained_on_and_evaluated(encoder, tmp_path):
    def write_grades(count, seed):
        rows = [row | {"Ideas": " FDCBA"[row["Ideas"]]} for row in tiny.generate_labeled_rows(count, seed)]
        return tiny.write_csv(tmp_path / f"{seed}.csv", rows)

    essays = essay_tat.load_marks(write_grades(60, 0), traits="Ideas", scale="F,D,C,B,A")
    essay_tat.train(essays, tmp_path / "model", essay_tat.Settings(encoder=str(encoder)))
    assert essay_tat.evaluate(tmp_path / "model", write_grades(30, 1))["traits"]["Ideas"]["qwk"]["value"] > 0.7
