"""The papers' architectures, as settings of the one model."""

from dataclasses import replace

import pytest
import tiny
import torch

from configuration_tat import POOLINGS, ConfigError, TATConfig
from datasets_asap.corpus import PROMPTS
from essay_tat import explain
from essay_tat.checkpoints.encoders import build_model_on_encoder
from essay_tat.checkpoints.loading import Checkpoint
from essay_tat.checkpoints.manifest import BUILT_IN_DIRECTORIES
from essay_tat.tokenization import load_tokenizer
from essay_tat.training.model_config import build_model_config
from essay_tat.training.recipes import RECIPES
from modeling_tat import RobertaForTraitAwareScoring

RUBRIC = PROMPTS[7].rubric


@pytest.fixture
def build_untrained(encoder):
    """A function that builds a recipe's checkpoint, with a random head."""

    def build_checkpoint(recipe, **settings):
        config = build_model_config(RUBRIC, encoder, replace(RECIPES[recipe], **settings), "fp32")
        torch.manual_seed(0)
        model = build_model_on_encoder(encoder, config)
        for weight in model.head.parameters():
            torch.nn.init.normal_(weight, std=0.2)
        return Checkpoint(model, load_tokenizer(encoder, config, normalize=True), None)

    return build_checkpoint


def tokenize_batch(loaded, *sentences):
    return loaded.tokenizer(
        [tiny.generate_essay(sentences=count) for count in sentences], padding=True, return_tensors="pt"
    )


@pytest.mark.parametrize("pooling", POOLINGS)
def test_pooling_matches_roberta_tat_paper(build_untrained, pooling):
    loaded = build_untrained("roberta-tat", pooling=pooling)
    model, head, inputs = loaded.model, loaded.model.head, tokenize_batch(loaded, 2)
    states, scores = model.roberta(**inputs).last_hidden_state[0], model(**inputs).scores[0]
    for trait in range(5):
        logits = torch.tanh(states) @ head.attention[trait if pooling == "trait-attention" else 0]
        weights = torch.softmax(logits, dim=0)
        pooled = {"mean": states.mean(0), "cls": states[0]}.get(pooling, (weights[:, None] * states).sum(0))
        assert scores[trait].item() == pytest.approx((pooled @ head.readout[trait] + head.base[trait]).item(), abs=1e-4)


@pytest.mark.parametrize("settings", [{"pooling": pooling} for pooling in POOLINGS] + [{"truncate": False}])
def test_padding_has_no_weight_in_a_training_batch(build_untrained, settings):
    loaded = build_untrained("roberta-tat", **settings)
    inputs = tokenize_batch(loaded, 1, 3, 20)
    unpadded = loaded.model(**inputs).scores
    loaded.model.train().roberta.eval()  # one padded batch, without dropout
    padded = loaded.model(**inputs, output_attentions=True)
    torch.testing.assert_close(padded.scores, unpadded, atol=1e-4, rtol=0)
    assert not padded.attention[inputs["attention_mask"] == 0].any()


@pytest.mark.parametrize("trait", range(5))
def test_each_traits_attention_gets_its_own_gradient(build_untrained, trait):
    loaded = build_untrained("roberta-tat")
    loaded.model(**tokenize_batch(loaded, 2)).scores[0, trait].backward()
    assert loaded.model.head.attention.grad.any(1).tolist() == [index == trait for index in range(5)]


def test_head_has_under_a_thousandth_of_the_parameters():
    encoder = TATConfig.from_pretrained(BUILT_IN_DIRECTORIES["asap7"]).encoder_config | {"num_hidden_layers": 12}
    with torch.device("meta"):
        model = RobertaForTraitAwareScoring(TATConfig(**RUBRIC.to_config(), encoder_config=encoder, length_term=False))
    assert (
        sum(weight.numel() for weight in model.head.parameters()) == 5 * (768 + 768 + 1) < model.num_parameters() / 1000
    )


def test_mlp_head_matches_multitrait_bert_paper(build_untrained):
    loaded = build_untrained("multitrait-bert")
    model, head, inputs = loaded.model, loaded.model.head, tokenize_batch(loaded, 2)
    cls_state = model.roberta(**inputs).last_hidden_state[0, 0]
    for index, (trait, score) in enumerate(zip(RUBRIC.traits, model(**inputs).scores[0], strict=True)):
        hidden = torch.relu(head.hidden[index] @ cls_state + head.hidden_bias[index])
        fraction = torch.sigmoid(head.readout[index] @ hidden + head.readout_bias[index])
        assert score.item() == pytest.approx(trait.min + trait.span * fraction.item(), abs=1e-4)


def test_multitrait_bert_input_is_unescaped_and_split_into_sections(build_untrained):
    loaded = build_untrained("multitrait-bert")
    ids = loaded.tokenizer("A &amp; b. C... D! E? F", add_special_tokens=False, return_tensors="pt")["input_ids"][0]
    assert loaded.tokenizer.decode(loaded.model.windower.split_windows(ids)[0]) == "<s>A & b.</s> C... D! E?</s> F</s>"


def test_a_truncated_essay_is_flagged_and_its_unread_words_have_no_evidence(build_untrained):
    scorer = build_untrained("roberta-tat").create_pipeline()
    record = scorer(tiny.generate_essay(sentences=20), method="evidence")
    values = [span["value"] for span in record["explanations"]["ideas"]["spans"]]
    assert (record["flags"], scorer(tiny.generate_essay(sentences=2))["flags"]) == (["truncated"], [])
    assert all(values[:20])
    assert not any(values[tiny.WINDOW :])


@pytest.mark.parametrize(("recipe", "settings"), [("multitrait-bert", {}), ("fast", {"pooling": "cls"})])
def test_model_without_evidence_raises_and_supports_ig_and_shap(build_untrained, recipe, settings):
    scorer, essay = build_untrained(recipe, **settings).create_pipeline(), tiny.generate_essay(sentences=12)
    with pytest.raises(ConfigError, match="no exact evidence"):
        explain(essay, scorer, "evidence")
    for method, record in (("ig", explain(essay, scorer)), ("shap", explain(essay, scorer, "shap", max_calls=64))):
        assert record["method"] == method
        for trait in RUBRIC.traits:
            explanation = record["explanations"][trait.name]
            total = explanation["base"] + explanation["length"] + sum(span["value"] for span in explanation["spans"])
            assert total == pytest.approx(record["scores"][trait.name]["raw"], abs=0.02 * trait.span)


def test_cls_pooling_returns_last_layer_attention(build_untrained):
    loaded = build_untrained("multitrait-bert")
    inputs = tokenize_batch(loaded, 2)
    actual = loaded.model(**inputs, output_attentions=True).attention[0, 1:-1, 0]
    assert loaded.model.roberta.config._attn_implementation == "sdpa"
    loaded.model.roberta.set_attn_implementation("eager")
    last_layer = loaded.model.roberta(**inputs, output_attentions=True).attentions[-1]
    torch.testing.assert_close(actual, last_layer[0, :, 0, 1:-1].mean(0))
