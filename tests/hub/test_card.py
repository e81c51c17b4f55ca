"""The generated model card, and the Inference Endpoints handler."""

import json
import os
import runpy

import pytest
import tiny
from bs4 import BeautifulSoup
from examples import extract_code_blocks
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from configuration_tat import Rubric, Trait
from essay_tat.checkpoints.loading import Checkpoint
from essay_tat.checkpoints.model_card import render_model_card
from essay_tat.checkpoints.saving import save_checkpoint
from essay_tat.data_loading import load_marks
from essay_tat.training.api import Settings, fit_checkpoint

MARKUP = "<img src=x> **b** _i_ [a](http://x.invalid) | `c` ~~d~~ &amp; \\ {{7*7}} $x$ é"


def render_html(card):
    return BeautifulSoup(MarkdownIt().enable(["table", "strikethrough"]).render(card.text), "html.parser")


def extract_tables(card):
    return [[[cell.text for cell in row(["th", "td"])] for row in table("tr")] for table in render_html(card)("table")]


@pytest.fixture(scope="module")
def handler(checkpoint):
    return runpy.run_path(str(checkpoint / "handler.py"))["EndpointHandler"](str(checkpoint))


def test_card_reports_rubric_verdict_and_widget_outputs(checkpoint, scorer, handler):
    card, trait_verdicts = ModelCard.load(checkpoint / "README.md"), scorer.model.config.verdict["traits"]
    results = {result.metric_name: result.metric_value for result in card.data.eval_results}
    assert results == {f"QWK, {name}": trait["qwk"] for name, trait in trait_verdicts.items()}
    rubric_table, results_table, checks_table = extract_tables(card)
    assert checks_table[1][0].startswith("Nonsense") and checks_table[1][1].startswith("Mean change: Total -")
    assert [row[:2] for row in rubric_table[1:]] == [["Total", "2 to 10"], ["Ideas", "1 to 5"], ["Grammar", "1 to 5"]]
    assert [row[2] for row in results_table[1:]] == [
        f"{trait_verdicts[name]['qwk']:.3f}" for name in ("Total", "Ideas", "Grammar")
    ]
    for expected_text in (
        "Total = Ideas + Grammar",
        "calibrated on 120 marked essays",
        "Terms: none were stated",
        "Limits",
    ):
        assert expected_text in card.text
    assert card.data.base_model is None  # the encoder was a local directory
    assert [example["output"] for example in card.data.widget] == handler(
        {"inputs": [example["text"] for example in card.data.widget]}
    )


@pytest.mark.parametrize("has_safeguards", [False, True])
def test_card_limits_and_checks_depend_on_config(checkpoint, tmp_path, has_safeguards):
    loaded_checkpoint = Checkpoint.load(checkpoint)
    config = loaded_checkpoint.model.config
    config.flags = config.flags if has_safeguards else None
    config.neutral_names = has_safeguards
    config.verdict["checks"] = [{"input": "Shuffled words", "result": "98% flagged"}] * has_safeguards
    save_checkpoint(loaded_checkpoint, tmp_path / "model")
    card = ModelCard.load(tmp_path / "model" / "README.md")
    for caveat in ("and not flagged", "names in an essay may move", "None of these figures were measured"):
        assert (caveat in card.text) != has_safeguards
    assert (["Shuffled words", "98% flagged"] in extract_tables(card)[-1]) == has_safeguards


def test_card_without_verdict_has_no_results(checkpoint, tmp_path):
    loaded_checkpoint = Checkpoint.load(checkpoint)
    loaded_checkpoint.model.config.verdict = None
    save_checkpoint(loaded_checkpoint, tmp_path / "model")
    card = ModelCard.load(tmp_path / "model" / "README.md")
    assert card.data.eval_results is None
    assert "None were measured for these weights" in card.text


def test_card_of_any_prompt_model_has_its_own_limits_levels_and_fairness(any_prompt_checkpoint, scorer, tmp_path):
    loaded_checkpoint = Checkpoint.load(any_prompt_checkpoint)
    config = loaded_checkpoint.model.config
    config.scales["Ideas"] |= {"levels": {"High": 5, "Low": 1}, "level_descriptions": {"High": MARKUP, "Low": "Thin."}}
    del config.verdict["traits"]["Grammar"]
    config.verdict["fairness"] = [{"column": "ell", "group": "Yes", "essays": 1200, "qwk": None, "smd": -0.12}]
    config.verdict["fairness_method"] = "held-out prompts"
    save_checkpoint(loaded_checkpoint, tmp_path / "model")
    card = ModelCard.load(tmp_path / "model" / "README.md")
    _, level_table, results_table, fairness_table, _ = extract_tables(card)
    assert level_table[1:] == [["Ideas", "1", "Thin."], ["Ideas", "5", MARKUP]]
    assert [row[0] for row in results_table[1:]] == ["Total", "Ideas"] and "in this way: Grammar." in card.text
    assert fairness_table[1:] == [["ell", "Yes", "1,200", "undefined", "-0.120"]] and "held-out prompts" in card.text
    assert "One assignment" not in card.text and "Any prompt" in card.text
    (code,) = extract_code_blocks(card.text)
    exec(code.replace('"model"', repr(str(tmp_path / "model"))), card_globals := {})
    assert card_globals["record"]["expected_length"] == 150

    shared_card = render_model_card([loaded_checkpoint.create_pipeline(), scorer, scorer])
    for expected_text in ("# any-prompt, tiny and tiny\n", "standard** (any-prompt).", "assignment** (tiny and tiny)."):
        assert expected_text in shared_card


@pytest.mark.parametrize("prior_name", [None, "general"])
def test_card_credits_the_prior(checkpoint, prior_name):
    scorer = Checkpoint.load(checkpoint).create_pipeline()
    scorer.model.config.verdict["training"] |= {"prior": prior_name, "prior_terms": "Corpus X, CC BY 4.0."}
    card = render_model_card([scorer], "model")
    assert ("started from essay-tat's built-in model general" in card) == ("Corpus X" in card) == bool(prior_name)


def test_card_escapes_user_text(encoder, tmp_path, monkeypatch):
    rows = [{"essay": row["essay"], MARKUP: row["Ideas"]} for row in tiny.generate_labeled_rows(15)]
    rubric = Rubric((Trait(MARKUP, 1, 5, levels={MARKUP: 5}),))
    essays = load_marks(tiny.write_csv(tmp_path / "marks.csv", rows), rubric=rubric)
    essays.terms = multiline_markup = f"{MARKUP}\n---\nlicense: mit\n# Heading\n```python\nraise SystemExit\n```"
    directory_name = "it's ``` é" + '"\\n' * (os.name == "posix")
    save_checkpoint(
        fit_checkpoint(essays, MARKUP, Settings(encoder=str(encoder), description=multiline_markup)),
        tmp_path / directory_name,
    )
    card = ModelCard.load(tmp_path / directory_name / "README.md")
    assert not render_html(card)(["img", "a", "em", "s", "hr"])
    assert [heading.text for heading in render_html(card)("h1")] == [MARKUP]
    assert extract_tables(card)[0][1] == [MARKUP, "1 to 5", f"5 is {MARKUP}"]
    assert (card.data.license, card.data.widget[0]["output"][0]["label"]) == (None, MARKUP)
    monkeypatch.chdir(tmp_path)
    (code,) = extract_code_blocks(card.text)
    exec(code, card_globals := {})
    assert list(card_globals["record"]["scores"]) == [MARKUP]


def test_handler_returns_rows_or_records(handler, scorer):
    record = scorer(essay := tiny.generate_essay(5, 1))
    rows = handler({"inputs": essay, "parameters": None})
    assert rows[:3] == [{"label": name, "score": score["score"]} for name, score in record["scores"].items()]
    assert handler({"inputs": [essay, " "]}) == [rows, [{"label": "error: The essay is empty.", "score": 1}]]
    assert handler({"inputs": []}) == []
    assert handler({"inputs": [essay], "parameters": {"record": True}}) == [record]
    explained_record = handler({"inputs": essay, "parameters": {"method": "evidence"}})
    assert json.loads(json.dumps(explained_record)) == scorer(essay, method="evidence")
    assert handler({"inputs": essay}) == rows  # parameters do not persist between requests


def test_handler_rows_include_flags_and_warnings(handler, monkeypatch):
    config = handler.scorer.model.config
    monkeypatch.setattr(config, "truncate", True)
    monkeypatch.setitem(config.verdict, "warning", "Unproven.")
    rows = handler({"inputs": tiny.generate_essay(sentences=30)})
    assert {"label": "flag: truncated", "score": 1} in rows
    assert rows[-1] == {"label": "warning: Unproven.", "score": 1}


@pytest.mark.parametrize(
    ("payload", "expected_message"),
    [
        ({"text": "An essay."}, 'no "inputs"'),
        ("An essay.", 'no "inputs"'),
        ({"inputs": {"text": "An essay."}}, "must be text, not dict"),
        ({"inputs": ["An essay.", 7]}, "must be text, not int"),
        ({"inputs": ""}, "empty"),
        ({"inputs": "An essay.", "parameters": []}, "must be an object"),
        ({"inputs": "An essay.", "parameters": {"top_k": 1}}, "Unknown parameter 'top_k'"),
        ({"inputs": "An essay.", "parameters": {"record": "no"}}, "true or false"),
        ({"inputs": "An essay.", "parameters": {"method": "shap"}}, "Unknown method 'shap'"),
    ],
)
def test_handler_raises_on_invalid_request(handler, payload, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        handler(payload)
