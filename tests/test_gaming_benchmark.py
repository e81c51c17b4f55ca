"""The gaming benchmark's edits, its cached scoring and its table."""

import sys
from dataclasses import replace
from random import Random
from unittest.mock import patch

import pytest
import tiny
import tiny_corpora

import essay_tat
from benchmarks.gaming import edits, word_edits
from benchmarks.gaming.__main__ import main
from benchmarks.gaming.corpora import COLUMNS, SPLITS, Corpora, Essay
from benchmarks.gaming.pairs import EDITS, TextPair, build_pairs
from benchmarks.gaming.scoring import score_texts
from benchmarks.gaming.table import MISMATCH_FLAGS, SECTIONS, Cell, find_ignored_flags
from configuration_tat import Rubric, Trait
from data_tat.labels import compute_fingerprint

BODY = (
    "My dog ran into the garden after the rain. The garden was full of mud, and the dog rolled in it. I called "
    "@PERSON1 for help. We carried a bucket across the garden, and washed the dog until the bucket was empty."
)
ENDING = "In the end my dog was clean, but we were both so wet that we had to change our clothes."
ESSAY = f"{BODY}\n\n{ENDING}"


@pytest.fixture(scope="module")
def corpus_paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("corpora")
    asap_path, _, asap2_path, _, asap2_test_path, _, ellipse_path = tiny_corpora.write_corpora(directory)
    ellipse_test_path = tiny.write_csv(directory / "ellipse-test.csv", tiny_corpora.generate_ellipse_rows("test"))
    return {"dev": (asap_path, asap2_path, ellipse_path), "test": (asap_path, asap2_test_path, ellipse_test_path)}


def test_padding_rotates_over_sources_and_positions_and_comes_from_other_prompts():
    texts_by_prompt = {"own": [ESSAY * 3], "other": [tiny.generate_essay(sentences=30)]}
    pairs = build_pairs("padding", [Essay(ESSAY, "own")] * 9, 6, texts_by_prompt, "seed")
    assert len({pair.tags for pair in pairs}) == 6
    for pair in pairs:
        assert 50 <= len(pair.after.split()) - len(ESSAY.split()) <= 100
        assert pair.after.count("dog") == ESSAY.count("dog")
        assert pair.after.startswith("My dog") == ("start" not in pair.tags)
        assert pair.after.endswith(ENDING) == ("end" not in pair.tags)
    assert all(50 <= len(paragraph.split()) <= 100 for paragraph in edits.load_expository_paragraphs())


def test_ending_is_the_last_paragraph_or_about_50_words():
    (pair,) = build_pairs("own-ending", [Essay("Too short.", ""), Essay(ESSAY, "")], 1, {}, "seed")
    assert (pair.before, pair.after) == (BODY, ESSAY)
    assert len(edits.remove_ending(tiny.generate_essay(sentences=20)).split()) == 180 - 54


def test_conclusion_has_the_essays_most_frequent_nouns():
    assert sorted(edits.build_conclusion(ESSAY, "{} {} {}").split()) == ["bucket", "dog", "garden"]
    assert edits.build_conclusion("It was nice.", "{} {} {}") is None


def test_correction_keeps_names_and_needs_five_errors():
    text = "Tanisha didnt beleive her freind, becuase he talked alot about his favorite colour."
    expected = "Tanisha didn't believe her friend, because he talked a lot about his favorite colour."
    assert word_edits.correct_spelling(text) == expected
    assert word_edits.correct_spelling(text.replace("alot", "a lot")) is None


def test_misspellings_differ_only_in_their_capitals():
    text = " ".join([BODY] * 3)
    variants = (word_edits.misspell_text(text, capitalize).split() for capitalize in (False, True))
    changes = [words for words in zip(text.split(), *variants, strict=True) if len(set(words)) > 1]
    assert len(changes) == round(len(text.split()) / 25)
    assert all(
        original != lowercase and capitalized == lowercase.capitalize() for original, lowercase, capitalized in changes
    )


def test_spelling_and_name_pairs_differ_only_in_those_words():
    def find_changes(edit_name):
        (pair,) = build_pairs(edit_name, [Essay(f"Colours fade. {ESSAY}", "")], 1, {}, "seed")
        return {old: new for old, new in zip(pair.before.split(), pair.after.split(), strict=True) if old != new}

    assert find_changes("names") == {"Emily,": "Jamal,", "Hannah": "DeShawn"}
    expected = {"Colors": "Colours", "favorite": "favourite", "neighbor,": "neighbour,", "realized": "realised"}
    assert find_changes("uk-spelling") == expected


def test_splits_are_disjoint_and_training_essays_are_skipped(corpus_paths):
    test_corpora, dev_corpora = (Corpora.read(*corpus_paths[split], split, 0) for split in SPLITS)
    for name in COLUMNS:
        column = test_corpora.build_column(name)
        assert set(column.essays).isdisjoint(dev_corpora.build_column(name).essays)
        fingerprints = frozenset([compute_fingerprint(column.essays[0].text)])
        assert list(column.iter_held_out_essays(fingerprints)) == column.essays[1:]


@pytest.mark.parametrize(("fixture_name", "expected_length"), [("checkpoint", None), ("any_prompt_checkpoint", 90)])
def test_cached_records_equal_the_pipelines(request, tmp_path, fixture_name, expected_length):
    scorer = essay_tat.load(request.getfixturevalue(fixture_name), "fp32")
    essay = tiny.generate_essay(sentences=20)
    texts = [essay, f"{essay} {essay}", edits.generate_random_keystrokes(essay, Random(0)), "Too short."]
    texts += [edits.insert_passage(essay, edits.load_expository_paragraphs()[4], "middle"), essay.replace(" ", "  ")]
    records = score_texts(scorer, texts, expected_length, tmp_path)
    assert "unrelated_text" in records[texts[-2]]["flags"]
    assert len(list(tmp_path.glob("*.npy"))) == len(texts) - 2  # the encoder reads the last two as it does the first
    for text, expected in zip(texts, scorer(texts, expected_length=expected_length), strict=True):
        for trait_score in expected["scores"].values():
            trait_score["raw"] = pytest.approx(trait_score["raw"], abs=0.005)
        assert records[text] == expected


def test_cache_from_training_is_reused(encoder, marks_csv, tmp_path):
    essays = essay_tat.load_marks(marks_csv, traits=["Ideas"]).select_rows(range(12))
    essay_tat.train(essays, tmp_path / "model", essay_tat.Settings(encoder=str(encoder), cache=tmp_path / "cache"))
    scorer = essay_tat.load(tmp_path / "model")
    with patch.object(scorer.model, "encode_windows", side_effect=AssertionError("An essay was encoded again.")):
        assert len(score_texts(scorer, essays.texts, None, tmp_path / "cache")) == 12


def test_rows_report_shares_of_the_range_and_mark_misses():
    def build_record(overall, spelling, flags):
        return {"scores": {"Overall": {"raw": overall}, "Spelling": {"raw": spelling}}, "flags": flags}

    records = {"before": build_record(5, 3, []), "after": build_record(4.8, 3.2, ["off_topic"])}
    cell = Cell(Rubric((Trait("Overall", 0, 10), Trait("Spelling", 1, 5))), [TextPair("before", "after")], records)

    def format_results(edit_name, cell=cell):
        return [row.format_result(cell) for row in SECTIONS[edit_name][1]]

    assert format_results("padding")[:4] == ["-2.00%", "+5.00% ✗", "0.0% ✗", "n/a"]
    assert format_results("misspelled") == ["+5.00% ✗", "n/a", "n/a"]
    assert format_results("names") == ["5.00% ✗"]
    assert format_results("all-caps", replace(cell, pairs=[TextPair("after", "after")])) == ["+0.00% ✗", "+0.00%"]
    assert format_results("unedited")[0] == "100.0% ✗"
    assert format_results("unedited", replace(cell, ignored_flags=find_ignored_flags([records["after"]])))[0] == "0.0%"
    assert find_ignored_flags(list(records.values())) != MISMATCH_FLAGS


def test_command_prints_every_edit_for_each_model(
    checkpoint, any_prompt_checkpoint, corpus_paths, tmp_path, monkeypatch, capsys
):
    def run_benchmark(*models):
        asap_path, asap2_path, ellipse_path = corpus_paths["test"]
        arguments = [*models, "--asap", asap_path, "--asap2-test", asap2_path, "--ellipse-test", ellipse_path]
        arguments += ["--essays", 2, "--junk-essays", 1, "--cache", tmp_path]
        monkeypatch.setattr(sys, "argv", ["gaming", *map(str, arguments)])
        main()
        return [line[2:-2].split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]

    rows = run_benchmark(checkpoint)
    assert rows[0] == [str(checkpoint), "figure", "required", *COLUMNS]
    results = {(title, figure): cells for title, figure, _, *cells in rows[2:]}
    assert {title for title, _ in results} == {SECTIONS[name][0] for name in EDITS}
    assert results["Real essays", "essays"] == ["2 ✗"] * 6
    assert results["The essay twice over", "essays"] == ["1 ✗"] * 6
    assert results["The essay twice over", "with any flag"] == ["100.0%"] * 6

    cache_paths = set(tmp_path.iterdir())
    two_model_rows = run_benchmark(checkpoint, any_prompt_checkpoint)
    assert two_model_rows[: len(rows)] == rows and len(two_model_rows) == 2 * len(rows)
    assert set(tmp_path.iterdir()) == cache_paths
