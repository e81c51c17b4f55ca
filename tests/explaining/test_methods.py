"""The four methods."""

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st

from essay_tat import explain
from essay_tat.explaining.integrated_gradients import attribute_window
from essay_tat.explaining.windows import Window
from essay_tat.explanation_methods import METHODS

ESSAYS = {"one word": "Thunder", "one window": tiny.generate_essay(5, 1, 2), "several": tiny.generate_essay(2, 4, 14)}
TEXT_FRAGMENTS = [
    "a",
    "crimson",
    "é",
    "e\u0301",
    "😀",
    "👩‍👩‍👧",
    "ﬁ",
    "…",
    "’",
    "—",
    "-",
    "<s>",
    "中",
    " ",
    "   ",
    "\r\n",
    "\t",
    "\xa0",
]


def sum_terms(explanation):
    return explanation["base"] + explanation["length"] + sum(span["value"] for span in explanation["spans"])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("essay", ESSAYS.values(), ids=ESSAYS)
def test_every_word_of_every_trait_is_explained_and_adds_up(scorer, essay, method):
    record = explain(essay, scorer, method)
    assert (record["method"], record["scores"]) == (method, scorer(essay)["scores"])
    for trait in scorer.model.config.rubric.traits:
        explanation, raw = record["explanations"][trait.name], record["scores"][trait.name]["raw"]
        assert [essay[span["start"] : span["end"]] for span in explanation["spans"]] == essay.split()
        if method == "attention":
            assert sum_terms(explanation) == pytest.approx(1, abs=1e-4)
            assert min(span["value"] for span in explanation["spans"]) > 0
        elif method == "evidence":
            assert sum_terms(explanation) == pytest.approx(raw, abs=1e-3)
        else:
            assert sum_terms(explanation) == pytest.approx(raw, abs=0.02 * trait.span)
            assert explanation["completeness_error"] == pytest.approx(sum_terms(explanation) - raw, abs=1e-3)


@pytest.mark.parametrize("method", ["evidence", "ig", "shap"])
def test_attributions_rank_high_label_words_above_low_label_words(scorer, method):
    essay = tiny.generate_essay(3, 3, 4)
    explanations = explain(essay, scorer, method)["explanations"]
    for trait, good, bad in (("Ideas", tiny.VIVID, tiny.PLAIN), ("Grammar", tiny.RIGHT, tiny.WRONG)):
        values = [(essay[s["start"] : s["end"]].rstrip("."), s["value"]) for s in explanations[trait]["spans"]]
        helped, hurt = ([value for word, value in values if word in words] for words in (good, bad))
        assert np.mean(np.greater.outer(helped, hurt)) > 0.8


@given(st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=40), st.sampled_from(["", "\ufeff", "\r\n "]))
def test_spans_index_the_essay_as_given_and_carry_their_own_tokens(scorer, fragments, start):
    body = "".join(fragments) + " lantern"
    spans = explain(start + body, scorer)["explanations"]["Ideas"]["spans"]
    assert [(start + body)[span["start"] : span["end"]] for span in spans] == body.split()
    normalized_spans = explain(" ".join(body.split()), scorer)["explanations"]["Ideas"]["spans"]
    assert [span["value"] for span in spans] == [span["value"] for span in normalized_spans]
    spans = explain(start + body, scorer, "attention")["explanations"]["Ideas"]["spans"]  # nonsense has no evidence
    assert all(span["value"] for span in spans if (start + body)[span["start"]].isalpha())


@pytest.mark.parametrize("steps", [1, 12])
def test_ig_resolves_step_function_in_few_steps(scorer, steps):
    input_ids = scorer.tokenizer("Thunder came", return_tensors="pt").input_ids[0].to(scorer.device)
    embeddings, calls = scorer.model.get_input_embeddings()(input_ids).detach(), []
    scale, ones, zeros = embeddings.new_tensor([[1.0, -0.5], [1, 1], [0, 0]])

    class StepFunctionWindow(Window):
        """The first token's value jumps by 1 at alpha = 0.17, and the last token's rises linearly to 0.5."""

        def score_inputs(self, inputs_embeds):
            calls.append(inputs_embeds.requires_grad)
            alphas = (inputs_embeds * embeddings).sum(-1) / embeddings.square().sum(-1)
            return (torch.sigmoid(300 * (alphas[1] - 0.17)) + alphas[-2] / 2) * scale

    content_mask = scorer.model.windower.get_content_mask(input_ids)
    window = StepFunctionWindow(scorer.model, input_ids, content_mask, 0, [], input_ids, ones, ones, zeros, 0, 1)
    with torch.no_grad():
        base, values = attribute_window(window, steps)
    torch.testing.assert_close(base, zeros)
    torch.testing.assert_close(values[[0, -1]], torch.stack([scale, scale / 2]), atol=0.01, rtol=0)
    assert steps < sum(calls) < 60


def test_shap_respects_max_calls(scorer):
    calls = []
    with scorer.model.roberta.register_forward_hook(lambda *_: calls.append(1)):
        explain(tiny.generate_essay(sentences=4), scorer, "shap", max_calls=100)
    assert 50 < len(calls) <= 110


def test_explain_returns_error_record_for_invalid_essay_in_list(scorer):
    good, bad = explain(["Thunder came.", ""], scorer, "ig")
    assert good["explanations"]
    assert bad["error"] == "The essay is empty."


def test_an_unknown_method_lists_the_known_ones(scorer):
    with pytest.raises(ValueError, match="evidence, attention, ig, shap"):
        explain("Thunder.", scorer, "lime")
