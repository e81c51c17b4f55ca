"""Unrelated passages are found by the shipped detector, get no weight in any score, and appear in every output."""

import csv
import json
import random

import numpy as np
import pytest
import torch
from bs4 import BeautifulSoup
from safetensors.torch import load_file

import essay_tat
from configuration_tat import Rubric, Trait
from essay_tat.checkpoints.loading import Checkpoint
from essay_tat.checkpoints.manifest import RELEVANCE_TABLES_PATH
from essay_tat.flag_summary import FlagSummary
from essay_tat.training.feature_cache import FeatureCache
from essay_tat.training.pretrained_encoder import PretrainedEncoder
from essay_tat.training.recipes import RECIPES, Recipe
from flags_tat import SENSITIVE_FLAG, UNRELATED_FLAG
from relevance_tat import (
    FLOAT32_MARGIN,
    RelevanceDetector,
    compute_candidate_features,
    list_candidates,
    split_sentences,
)
from words_tat import split_units

OPENING = (
    "Last summer my aunt took me camping beside a lake. We put up the tent before dark and gathered wood for a fire. "
    "I was scared of the forest at first, because I had never slept outside. My aunt laughed and handed me a "
    "marshmallow. We sat by the fire until the stars came out over the lake."
)
ENDING = (
    "In the night a storm blew in and the tent began to leak. I woke my aunt, and we ran to the car with our sleeping "
    "bags. We were soaked, but we could not stop laughing. In the morning we dried the tent in the sun and cooked eggs "
    "over the fire. When we packed up, I asked her if we could go camping again next summer."
)
STORY = f"{OPENING} {ENDING}"
PADDING = (
    "Inflation is a general increase in the prices of goods and services. Central banks respond by raising interest "
    "rates, which makes loans more expensive. Businesses then reduce their investment, and consumers spend less. "
    "Economists measure the effect with an index of <b>retail</b> prices that is published every month."
)
SECOND_PADDING = (
    "Bacteria reproduce by dividing into two identical cells. Antibiotics damage the cell wall or block the production "
    "of proteins. Random mutations allow some bacteria to survive the treatment. These resistant strains spread in "
    "hospitals, where they cause infections that are difficult to cure."
)
SPANISH = (
    "Los vecinos del barrio organizaron una fiesta para celebrar el final de las obras. Cada familia trajo algo de "
    "comer, y los músicos tocaron hasta muy tarde. Nadie recordaba una noche tan alegre desde hacía muchos años."
)
PADDED = f"{OPENING}\n\n{PADDING}\n\n{ENDING}"


@pytest.fixture(scope="module")
def detector():
    (detector := RelevanceDetector()).load_state_dict(load_file(RELEVANCE_TABLES_PATH))
    return detector


def find_unrelated_text(detector, text):
    data = text.encode()
    return b"".join(data[start:end] for start, end in detector.find_unrelated_sentences(data)).decode().strip()


def get_passages(record, text):
    return [text[passage["start"] : passage["end"]] for passage in record.get("unrelated_passages", ())]


def generate_gibberish():
    rng = random.Random(0)
    return " ".join("".join(rng.choices("asdfghjkl", k=rng.randint(3, 8))) for _ in range(50)) + "."


@pytest.mark.parametrize("passage", [PADDING, SPANISH, generate_gibberish()], ids=["prose", "Spanish", "gibberish"])
@pytest.mark.parametrize("index", range(3))
def test_passage_is_found_at_any_position_in_any_case(detector, passage, index):
    parts = [OPENING, ENDING]
    text = " ".join([*parts[:index], passage, *parts[index:]])
    assert find_unrelated_text(detector, text) == passage
    assert find_unrelated_text(detector, text.upper()) == passage.upper()


@pytest.mark.parametrize(
    "addition",
    [
        "",
        "In conclusion, camping teaches young people to adapt when circumstances change. Discomfort that is shared "
        "with a relative often becomes a treasured memory. Everyone should therefore spend a night outdoors, "
        "whatever the weather may bring.",
        '"Next time we will bring a better tent," she said. "And more marshmallows?" I asked. "Twice as many," she '
        'promised. "But you have to carry them." I told her that it was a deal, and we shook hands on it.',
    ],
    ids=["unchanged", "formal conclusion", "dialogue"],
)
def test_related_text_is_kept(detector, addition):
    assert find_unrelated_text(detector, f"{STORY} {addition}") == ""


@pytest.mark.parametrize("text", ["", "...", "One.", OPENING, "word " * 5000], ids=range(5))
def test_nothing_is_dropped_from_short_or_unpunctuated_text(detector, text):
    assert find_unrelated_text(detector, text) == ""


@pytest.mark.parametrize("text", [f"{OPENING} {PADDING}", f"{PADDING} {OPENING}"], ids=["end", "start"])
def test_short_essay_is_not_dropped_instead_of_its_padding(detector, text):
    assert find_unrelated_text(detector, text) in PADDING


def test_passage_is_found_beyond_the_first_window(detector):
    assert find_unrelated_text(detector, " ".join([*[STORY] * 11, PADDING, STORY])) == PADDING


@pytest.mark.parametrize(
    "text", [PADDED, f"{generate_gibberish()} {STORY} {SPANISH}", "Zzqx wwqx. " * 70], ids=range(3)
)
def test_float32_logits_are_far_within_the_margin_under_autocast(detector, text):
    data = text.encode()
    sentences = [split_units(data[start:end]) for start, end in split_sentences(data)]

    def compute_logits(dtype):
        features = detector.compute_sentence_features(sentences, dtype)
        return detector.compute_logits(compute_candidate_features(features, list_candidates(features.word_counts)))

    with torch.autocast("cpu"):
        logits = compute_logits(np.float32)
    assert logits.dtype == np.float32
    assert logits == pytest.approx(compute_logits(np.float64), abs=FLOAT32_MARGIN / 100)


def test_sentences_cover_the_text():
    text = b'It cost 3.50 dollars! "Why?" he said... ! I left The end'
    sentences = [text[start:end] for start, end in split_sentences(text)]
    assert sentences == [b"It cost 3.50 dollars!", b' "Why?"', b" he said... !", b" I left", b" The end"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (PADDED, [PADDING]),
        (f"{STORY}\r\n {PADDING} \n", [PADDING]),
        (f"{OPENING} {PADDING} {ENDING} {SECOND_PADDING}", [PADDING, SECOND_PADDING]),
    ],
    ids=["middle", "end", "two"],
)
def test_padded_essay_scores_as_the_essay_alone(scorer, text, expected):
    record, original = scorer(text), scorer(STORY)
    assert get_passages(record, text) == expected
    assert record["scores"] == original["scores"]
    assert set(record["flags"]) == {UNRELATED_FLAG, *original["flags"]} != set(original["flags"])
    assert "unrelated_passages" not in original


def test_offsets_include_a_name_that_starts_the_passage(scorer):
    passage = f"Amara Okafor explains the theory. {PADDING}"
    assert get_passages(scorer(text := f" {passage}\n{STORY}"), text) == [passage]


@pytest.mark.parametrize(
    ("method", "options"), [("evidence", {}), ("attention", {}), ("ig", {"steps": 2}), ("shap", {"max_calls": 4})]
)
def test_explanation_is_that_of_the_essay_alone(any_prompt_checkpoint, method, options):
    scorer = essay_tat.load(any_prompt_checkpoint)
    scorer.model.head.has_prose_gate = False  # the tiny model's gate would zero every attribution of real prose
    padded, original = (essay_tat.explain(text, scorer, method, **options) for text in (PADDED, STORY))
    start, end = len(OPENING.split()), len(OPENING.split()) + len(PADDING.split())
    for name, explanation in padded["explanations"].items():
        values, expected = (
            [span["value"] for span in record["explanations"][name]["spans"]] for record in (padded, original)
        )
        assert any(expected)
        assert values == pytest.approx(expected[:start] + [0] * (end - start) + expected[start:], abs=1e-6)
        if method == "evidence":
            total = explanation["base"] + explanation["length"] + sum(values)
            assert total == pytest.approx(padded["scores"][name]["raw"], abs=1e-3)


def test_mask_is_independent_of_batch_and_dtype(checkpoint):
    loaded = Checkpoint.load(checkpoint, "fp32")
    inputs = loaded.tokenizer([PADDED, f"{STORY} {STORY}", ""], padding=True, padding_side="left", return_tensors="pt")
    mask = loaded.model(**inputs, output_unrelated=True).unrelated_mask
    assert [loaded.tokenizer.decode(ids[row]) for ids, row in zip(inputs.input_ids, mask, strict=True)][1:] == ["", ""]
    assert loaded.tokenizer.decode(inputs.input_ids[0, mask[0]]).endswith(PADDING[-100:])
    assert torch.equal(loaded.model.bfloat16()(**inputs, output_unrelated=True).unrelated_mask, mask)


def test_training_reads_the_essay_alone(encoder, tmp_path):
    encoder = PretrainedEncoder.from_recipe(Recipe(str(encoder)), Rubric((Trait("Ideas", 1, 5),)), "fp32")
    with FeatureCache([PADDED, STORY], encoder, torch.device("cpu"), tmp_path) as features:
        assert torch.equal(*features.get_length_features([PADDED, STORY]))
        assert torch.equal(*features.get_mean_states([PADDED, STORY]))
    assert len(list(tmp_path.glob("*.npy"))) == 1


def test_paper_recipes_read_every_token():
    assert not RECIPES["roberta-tat"].drop_unrelated
    assert not RECIPES["multitrait-bert"].drop_unrelated


def test_every_output_shows_the_passage(tat, checkpoint, tmp_path):
    (path := tmp_path / "padded.txt").write_text(PADDED)
    for extension in ("jsonl", "csv", "html"):
        assert tat("score", path, "--model", checkpoint, "--output", tmp_path / f"scores.{extension}").status == 0
    assert get_passages(json.loads((tmp_path / "scores.jsonl").read_text()), PADDED) == [PADDING]
    assert (
        BeautifulSoup((tmp_path / "scores.html").read_text(), "lxml").select_one(".unrelated blockquote").text
        == PADDING
    )
    excerpt = "“Inflation is a general increase in … prices that is published every month.”"
    (row,) = csv.DictReader((tmp_path / "scores.csv").read_text("utf-8-sig").splitlines())
    assert excerpt in row["note"]
    assert excerpt in " ".join(tat("explain", path, "--model", checkpoint).out.split())


def test_note_does_not_quote_a_sensitive_essay(scorer):
    record = scorer(text := f"{PADDED} My stepdad hits me.")
    reasons = FlagSummary().get_essay_flags(record, text)
    assert SENSITIVE_FLAG in reasons
    assert "Inflation" not in reasons[UNRELATED_FLAG]
