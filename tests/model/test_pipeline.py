"""Text to records."""

import textwrap
import unicodedata

import datasets
import pandas
import pytest
import tiny
from transformers.pipelines.pt_utils import KeyDataset

import essay_tat
from essays_tat import MAX_CHARACTERS

ESSAY = "\"It's late,\" said Zoë -- a well-known friend... She didn't wait.\n\n" + tiny.generate_essay()


def get_raw_scores(record):
    return [score["raw"] for score in record["scores"].values()]


def test_a_record_has_the_documented_shape(scorer):
    record = scorer(tiny.generate_essay(5, 1))
    assert list(record) == ["model", "revision", "scores", "flags"]
    assert record["model"] == "tiny"
    assert list(record["scores"]) == ["Total", "Ideas", "Grammar"]
    assert all(list(score) == ["score", "raw", "low", "high"] for score in record["scores"].values())
    total, ideas, grammar = (score["score"] for score in record["scores"].values())
    assert total == ideas + grammar
    assert ideas >= 4
    assert grammar <= 2


@pytest.mark.parametrize(
    "variant",
    [
        ESSAY.replace("\n", "\r\n"),
        "\ufeff" + ESSAY,
        f"  \n\t{ESSAY}\n\n",
        ESSAY.replace(" ", " \xa0"),
        ESSAY.replace('"I', "“I").replace('"', "”").replace("'", "’").replace("--", "—").replace("...", "…"),
        unicodedata.normalize("NFD", ESSAY),
        *(textwrap.fill(ESSAY, width, break_long_words=False) for width in (12, 22, 33, 72)),
    ],
    ids=range(10),
)
def test_scores_are_independent_of_typography_and_whitespace(scorer, variant):
    assert scorer(variant) == scorer(ESSAY)


def test_last_window_of_long_essay_affects_scores(scorer):
    start = tiny.generate_essay(sentences=333)
    assert get_raw_scores(scorer(f"{start} The crimson lantern whispered.")) != get_raw_scores(
        scorer(f"{start} The nice thing went.")
    )


def test_an_essay_scores_the_same_in_any_batch(scorer):
    texts = [tiny.generate_essay(sentences=count) for count in (1, 30, 5)]
    expected = [scorer(text) for text in texts]
    assert scorer(texts, batch_size=3) == expected
    table = pandas.DataFrame({"essay": texts}, index=[7, 8, 9])
    dataset = datasets.Dataset.from_pandas(table)
    for column in ((t for t in texts), iter(texts), table["essay"], dataset["essay"], KeyDataset(dataset, "essay")):
        assert list(scorer(column)) == expected
    for tabular_input in (table, dataset, {"essay": texts}):
        with pytest.raises(TypeError, match="a column of essays"):
            essay_tat.explain(tabular_input, scorer)


def test_special_tokens_in_an_essay_are_only_characters(scorer):
    ids = scorer.tokenizer("a <s> b </s> <pad> <mask>", add_special_tokens=False)["input_ids"]
    assert min(ids) > 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (" \n\ufeff", "empty"),
        (None, "empty"),
        (7, "not int"),
        ("?!", "no words"),
        ("a\ud800", "Unicode"),
    ],
    ids=range(6),
)
def test_invalid_essay_does_not_affect_other_records(scorer, text, cause):
    first, invalid, last = scorer([ESSAY, text, ESSAY])
    assert invalid["scores"] is None
    assert cause in invalid["error"]
    assert first == last == scorer(ESSAY)


def test_the_length_limit_admits_20000_words(scorer):
    assert scorer(tiny.generate_essay(sentences=2223))["scores"]
    assert "limit is 250,000" in scorer("a" * (MAX_CHARACTERS + 1))["error"]


def test_precisions_agree_within_a_hundredth_of_the_range(checkpoint):
    fp32_scores, bf16_scores = (
        get_raw_scores(essay_tat.load(checkpoint, precision)(ESSAY)) for precision in ("fp32", "bf16")
    )
    assert bf16_scores != fp32_scores
    assert bf16_scores == pytest.approx(fp32_scores, abs=0.04)
