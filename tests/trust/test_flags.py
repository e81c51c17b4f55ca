"""Fitted flag thresholds, and how flags appear in each output."""

import csv
import random

import numpy as np
import pytest
import tiny
from bs4 import BeautifulSoup

from essay_tat.training.outlier_detection import fit_flag_thresholds
from flags_tat import FLAG_REASONS, compute_flag_signals, compute_flags, compute_topic_distance, split_words

SPANISH = "Mi abuela vive cerca del mar, y cada verano vamos a su casa para pescar juntos desde muy temprano. " * 2


def generate_essays(count, seed):
    """Return random English words, each essay with three of one topic's four keywords."""
    rng, words = random.Random(seed), " ".join(tiny.load_paragraphs()).split()
    return [
        " ".join(rng.sample(words, rng.randint(60, 120)) + rng.sample(["patient", "waited", "queue", "hours"], 3))
        for _ in range(count)
    ]


@pytest.fixture(scope="module")
def thresholds():
    return fit_flag_thresholds(
        [f"{essay} zebra" if index < 4 else essay for index, essay in enumerate(generate_essays(100, 0))],
        np.arange(100) % 5,
    )


@pytest.mark.parametrize(
    ("text", "expected_flags"),
    [
        (generate_essays(1, 1)[0], []),
        ("I was patient.", ["too_short"]),
        (" ".join(generate_essays(4, 2)), ["too_long"]),
        (" ".join(generate_essays(1, 3)[0].split()[-50:] * 2), ["repetitive"]),
        (SPANISH + " ".join(SPANISH.split()[::-1]), ["repetitive", "not_english"]),
        (" ".join(tiny.load_paragraphs()[:2]), ["off_topic"]),
    ],
)
def test_each_kind_of_unusual_text_gets_its_flag(thresholds, text, expected_flags):
    assert compute_flags(text, thresholds) == expected_flags


@pytest.mark.parametrize(
    ("text", "is_english"),
    [
        ("Crimson maples shiver; frost etches silent meadows, geese wheel southward, lonesome owls murmur", True),
        ("Supplies: tent, lantern, matches, compass, canteen, rope, batteries, sunscreen, binoculars, hammock", True),
        ('"Ready?" "Nope." "Hurry, Jordan!" "Why?" "Bus leaves soon." "Can\'t find shoes." "Look downstairs."', True),
        ("wun da i wuz wating fer mi mom too pik me up frum skool an shee wuz lat sow i wuz vary payshunt", True),
        ("Yesterday family go market, buy many vegetable, mother very happy, little brother no want walk", True),
        ("La patience est une grande vertu. Ma tante me demande de rester dans la voiture pendant dix minutes", False),
        ("Ik was met mijn moeder in de winkel en we moesten heel lang wachten. Het was warm en ik had honger", False),
        ("Jordan kaufte Jordan, Jordan oder Jordan, aber Jordan wollte lieber Jordan", False),
        ("Jana nilikwenda sokoni na mama yangu kununua matunda, kisha tulirudi nyumbani kwa miguu", False),
        ("asdf jkl fdsa lkjh gfds hjkl sdfg kjhg dfgh lkjs fghj", False),
    ],
)
def test_not_english_depends_on_language_and_not_on_form(text, is_english):
    limits = {"too_short": 0, "too_long": 1000, "repetitive": 1, "not_english": -0.24}
    assert compute_flag_signals(split_words(text))["not_english"] > limits["not_english"]
    assert compute_flags(text, {"limits": limits, "topic": None}) == ([] if is_english else ["not_english"])


@pytest.mark.parametrize(
    ("word", "keyword", "is_match"),
    [
        *(
            (word, "patience", True)
            for word in ("patience", "patients", "paitence", "pashents", "patiance", "pacience")
        ),
        *((word, "laughter", True) for word in ("lafter", "laugter", "laughtter")),
        ("kompyooter", "computer", True),
        ("parents", "patience", False),
        ("daughter", "laughter", False),
        ("later", "laughter", False),
        ("commuter", "computer", False),
    ],
)
def test_misspelled_keyword_covers_the_topic(word, keyword, is_match):
    """The topic has no `saturation`, as in a checkpoint of format 2."""
    limits = {"too_short": 0, "too_long": 1000, "repetitive": 1, "not_english": 0}
    topic = {"words": {keyword: 0.5, "queue": 0.5}, "slope": 0, "limit": 1}
    flags = compute_flags(f"This is a story about {word}.", {"limits": limits, "topic": topic})
    assert flags == ([] if is_match else ["off_topic"])


def test_later_uses_of_a_keyword_count_only_with_saturation():
    def compute_distances(topic):
        return [
            compute_topic_distance(["queue"] * count, {"words": {"queue": 1}, "slope": 0} | topic)
            for count in (1, 2, 3)
        ]

    assert len(set(compute_distances({}))) == 1
    first_step, second_step = np.diff(compute_distances({"saturation": 2}))
    assert first_step < second_step < 0


def test_word_in_too_few_essays_is_not_a_keyword(thresholds):
    assert "patient" in thresholds["topic"]["words"] and "zebra" not in thresholds["topic"]["words"]


def write_class_report(tat, checkpoint, directory, essays):
    table = tiny.write_csv(directory / "class.csv", [{"essay": essay} for essay in essays])
    result = tat("score", table, "--model", checkpoint, "--output", directory / "class.html")
    assert result.status == 0
    return table, result, BeautifulSoup((directory / "class.html").read_text("utf-8"), "html.parser")


def test_flagged_essay_is_reported_in_every_output_and_excluded_from_averages(tat, checkpoint, scorer, tmp_path):
    essays = [tiny.generate_essay(5, 5), tiny.generate_essay(4, 4), "The stuff got big."]
    table, result, page = write_class_report(tat, checkpoint, tmp_path, essays)
    assert "1 flagged" in result.err and "The averages and charts are of the other 2" in page.text
    assert FLAG_REASONS["too_short"] in page.select_one("#essay-3").text
    mean = np.mean([record["scores"]["Total"]["score"] for record in scorer(essays[:2])])
    assert f"Average {mean:.1f}" in page.select_one(".distribution").text

    tat("score", table, "--model", checkpoint, "--output", tmp_path / "out.csv")
    first_row, _, last_row = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert (first_row["flags"], last_row["flags"], last_row["note"]) == ("", "too_short", FLAG_REASONS["too_short"])
    assert float(first_row["Ideas_low"]) == scorer(essays[0])["scores"]["Ideas"]["low"]
    for command in ("score", "explain"):
        assert FLAG_REASONS["too_short"] in " ".join(tat(command, table, "--model", checkpoint).out.split())


def test_all_off_topic_class_gets_one_warning_and_stays_in_averages(tat, checkpoint, scorer, tmp_path):
    essays = tiny.load_paragraphs()[:4]
    assert all(record["flags"] == ["off_topic"] for record in scorer(essays))
    table, result, page = write_class_report(tat, checkpoint, tmp_path, essays)
    assert result.err.count("does not fit this assignment") == 1
    assert page.select_one("#class").text.count("does not fit this assignment") == 1
    assert page.select(".distribution") and "Check:" not in page.text
    assert "off_topic" not in tat("score", table, "--model", checkpoint).out
    assert "check this essay" not in tat("explain", table, "--model", checkpoint).out
    tat("score", table, "--model", checkpoint, "--output", tmp_path / "out.csv")
    gradebook = (tmp_path / "out.csv").read_text("utf-8-sig")
    assert gradebook.count("does not fit this assignment") == len(essays) and "off_topic" not in gradebook


def test_outliers_in_training_essays_do_not_disable_flags():
    repetitive_text = " ".join(generate_essays(1, 3)[0].split()[-50:] * 2)
    thresholds = fit_flag_thresholds(
        [*generate_essays(30, 0), SPANISH, SPANISH * 2, repetitive_text], np.arange(33) % 5
    )
    assert "repetitive" in compute_flags(repetitive_text, thresholds) and "not_english" in compute_flags(
        SPANISH, thresholds
    )
