"""`expected_length` in the model, the pipeline and every output, and classes that a model does not fit."""

import csv
import json
import math
import runpy

import numpy as np
import pytest
import tiny
import torch
from bs4 import BeautifulSoup
from transformers import pipeline

import essay_tat
from configuration_tat import ConfigError
from essay_tat.explanation_methods import METHODS
from flags_tat import LENGTH_FLAG_REASONS, compute_flags
from head_tat import compute_length_features

ESSAY = tiny.generate_essay()
CLASS_ESSAYS = [tiny.generate_essay(sentences=count) for count in (5, 6, 7)]  # of 45, 54 and 63 words
HINT = "Give your assignment's own with"


@pytest.fixture(scope="module")
def any_prompt_scorer(any_prompt_checkpoint):
    return essay_tat.load(any_prompt_checkpoint)


def test_expected_length_scales_the_trigram_count_in_the_length_term_only(any_prompt_scorer):
    model, inputs = any_prompt_scorer.model, any_prompt_scorer.tokenizer(ESSAY, add_special_tokens=False)
    input_ids = torch.tensor([inputs["input_ids"]])
    default_output, reference_output, output = (
        model(input_ids, output_evidence=True, expected_length=length) for length in (None, 50, 20)
    )
    assert torch.equal(default_output.scores, reference_output.scores)
    scaled_count = model.preprocessor.compute_length_features(input_ids[0])[1].item() ** 2 * 50 / 20
    expected_term = model.head.length @ torch.tensor([math.log(scaled_count), math.sqrt(scaled_count)])
    torch.testing.assert_close(output.length[0], expected_term - model.head.length_center)
    assert (output.scores > default_output.scores + 0.1).all()
    assert torch.equal(output.evidence, default_output.evidence)
    torch.testing.assert_close(output.base, default_output.base)


def test_head_accepts_one_length_scale_per_essay(any_prompt_scorer):
    head, features = any_prompt_scorer.model.head, compute_length_features(torch.arange(40))
    states, scales = torch.randn(2, 5, head.readout.shape[1]), [0.5, 3.0]
    expected_scores = [
        head(*arguments, features, length_scale=scale).scores for *arguments, scale in zip(states, scales, strict=True)
    ]
    scores = head(states, features.expand(2, -1), length_scale=torch.tensor(scales)).scores
    torch.testing.assert_close(scores, torch.stack(expected_scores))


def test_call_overrides_constructor_in_library_remote_code_and_handler(any_prompt_checkpoint, any_prompt_scorer):
    default_record, record = any_prompt_scorer(ESSAY), any_prompt_scorer(ESSAY, expected_length=np.int64(30))
    assert (default_record["expected_length"], json.dumps(record["expected_length"])) == (50, "30")
    for scorer in (
        essay_tat.load(any_prompt_checkpoint, expected_length=30),
        pipeline(model=str(any_prompt_checkpoint), trust_remote_code=True, expected_length=30),
    ):
        assert scorer(ESSAY, expected_length=50) == default_record != record == scorer(ESSAY)
        assert next(scorer.iter_records([ESSAY], ["evidence"]))[0]["scores"] == record["scores"]
        assert [entry["expected_length"] for entry in scorer([ESSAY, ""], expected_length=40)] == [40, 40]
    handler = runpy.run_path(str(any_prompt_checkpoint / "handler.py"))["EndpointHandler"](str(any_prompt_checkpoint))
    assert handler({"inputs": ESSAY, "parameters": {"expected_length": 30, "record": True}}) == record
    assert handler({"inputs": ESSAY, "parameters": {"expected_length": 30}})[-1]["label"] == "expected_length: 30"


@pytest.mark.parametrize("method", METHODS)
def test_explanations_add_up_to_the_score(any_prompt_scorer, method):
    (record,) = essay_tat.explain([ESSAY], any_prompt_scorer, method, expected_length=20)
    assert record["scores"] == any_prompt_scorer(ESSAY, expected_length=20)["scores"]
    for name, explanation in record["explanations"].items():
        total = explanation["base"] + explanation["length"] + sum(span["value"] for span in explanation["spans"])
        expected_total = 1 if method == "attention" else record["scores"][name]["raw"]
        assert total - explanation.get("completeness_error", 0) == pytest.approx(expected_total, abs=2e-3)


@pytest.mark.parametrize("value", [0, -5, math.nan, math.inf, True, "300", 1e9])
def test_invalid_expected_length_raises(any_prompt_scorer, value):
    with pytest.raises(ConfigError, match="must be a number of words"):
        any_prompt_scorer(ESSAY, expected_length=value)


def test_model_without_reference_length_rejects_expected_length(tat, checkpoint, scorer, marks_csv):
    assert "expected_length" not in scorer(ESSAY)
    with pytest.raises(ConfigError, match="'tiny' takes no expected length"):
        scorer.model(torch.tensor([[5, 6, 7]]), expected_length=30)
    result = tat("score", marks_csv, "--model", checkpoint, "--expected-length", 30)
    assert (result.status, "takes no expected length" in result.err) == (2, True)


@pytest.mark.parametrize(("word_count", "expected_flags"), [(3, ["too_short"]), (4, []), (8, []), (9, ["too_long"])])
def test_length_limits_are_divided_by_the_length_scale(word_count, expected_flags):
    thresholds = {"limits": {"too_short": -16, "too_long": 32}, "topic": None}
    assert compute_flags("word " * word_count, thresholds, length_scale=4) == expected_flags


def write_outputs(tat, directory, essays, *options):
    """Score a class into every output, and return them by name with the status messages of one run."""
    table = tiny.write_csv(directory / "class.csv", [{"essay": essay} for essay in essays])
    for extension in ("jsonl", "csv", "html"):
        result = tat("score", table, *options, "--output", directory / f"out.{extension}")
        assert result.status == 0, result.err
    jsonl = (directory / "out.jsonl").read_text()
    assert tat("score", table, *options, "--output", "-").out == jsonl
    return {
        "status": result.err,
        "records": [json.loads(line) for line in jsonl.splitlines()],
        "rows": list(csv.DictReader((directory / "out.csv").read_text("utf-8-sig").splitlines())),
        "report": BeautifulSoup((directory / "out.html").read_text("utf-8"), "html.parser").text,
        **{command: " ".join(tat(command, table, *options).out.split()) for command in ("score", "explain")},
    }


def detect_intervals(outputs):
    return [
        "low" in outputs["records"][0]["scores"]["Ideas"],
        bool(outputs["rows"][0]["Ideas_low"]),
        "likely " in outputs["report"],
        "In brackets" in outputs["score"],
        "] " in outputs["score"],
        "] (scale" in outputs["explain"],
    ]


@pytest.mark.parametrize(("options", "length"), [((), 50), (("--expected-length", 60), 60)])
def test_every_output_states_the_expected_length(tat, any_prompt_checkpoint, tmp_path, options, length):
    essays = [*CLASS_ESSAYS, "The stuff got big."]
    outputs = write_outputs(tat, tmp_path, essays, "--model", any_prompt_checkpoint, *options)
    for name in ("status", "report", "score", "explain"):
        assert f"an expected length of {length} words" in outputs[name]
        assert (f"{HINT} --expected-length." in outputs[name]) == (not options)
        assert "that assignment and grade" not in outputs[name]
    assert {record["expected_length"] for record in outputs["records"]} == {length}
    assert {row["expected_length"] for row in outputs["rows"]} == {str(length)}
    assert (HINT in outputs["rows"][0]["note"]) == (not options)
    assert outputs["records"][-1]["reasons"] == [LENGTH_FLAG_REASONS["too_short"]]
    assert outputs["rows"][-1]["note"].startswith(LENGTH_FLAG_REASONS["too_short"])
    assert all(detect_intervals(outputs))


@pytest.mark.parametrize(("length", "flag"), [(900, "too_short"), (10, "too_long")])
def test_length_mismatch_gives_one_warning_and_no_interval(tat, any_prompt_checkpoint, tmp_path, length, flag):
    outputs = write_outputs(tat, tmp_path, CLASS_ESSAYS, "--model", any_prompt_checkpoint, "--expected-length", length)
    remedy = "score them again with --expected-length 54"
    assert outputs["status"].count(remedy) == 1 and "flagged" not in outputs["status"]
    assert remedy in outputs["report"] and "Check:" not in outputs["report"] and "Average" in outputs["report"]
    assert all(remedy in row["note"] and not row["flags"] for row in outputs["rows"])
    assert flag not in outputs["score"] and "check this essay" not in outputs["explain"]
    assert all(record["flags"] == [flag] for record in outputs["records"])
    assert not any(detect_intervals(outputs))


def test_domain_mismatch_recommends_general_and_gives_no_interval(tat, checkpoint, tmp_path):
    outputs = write_outputs(tat, tmp_path, tiny.load_paragraphs()[:3], "--model", checkpoint)
    assert "--model general" in outputs["status"] and "tat select" in outputs["status"]
    assert not any(detect_intervals(outputs))


def test_short_essays_are_no_mismatch_for_a_model_of_one_assignment(tat, checkpoint, tmp_path):
    outputs = write_outputs(tat, tmp_path, ["The stuff got big."] * 3, "--model", checkpoint)
    assert "3 flagged" in outputs["status"] and "expected_length" not in outputs["rows"][0]


def test_evaluation_applies_and_states_the_expected_length(tat, any_prompt_checkpoint, tmp_path):
    table = tiny.write_csv(tmp_path / "new.csv", tiny.generate_labeled_rows(12, seed=9))
    default_report = essay_tat.evaluate(any_prompt_checkpoint, table)
    assert default_report["expected_length"] == 50 and any(HINT in text for text in default_report["warnings"])
    options = "--model", any_prompt_checkpoint, "--data", table, "--output", tmp_path / "report.html"
    assert "expected length of 900 words" in tat("evaluate", *options, "--expected-length", 900).out
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["traits"]["Ideas"]["scores"]["mean"] < default_report["traits"]["Ideas"]["scores"]["mean"]
    assert any("does not fit this class" in text for text in report["warnings"])
    assert "scored against an expected length of 900 words" in (tmp_path / "report.html").read_text("utf-8")
