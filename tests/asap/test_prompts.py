"""Test prompts 1 to 6 and ASAP++ on generated files with the real files' columns and defects."""

import json
import math
import random

import numpy as np
import pytest
import tiny

from data_tat.errors import InputError
from datasets_asap import load_asap
from essay_tat import evaluate, load_marks

ESSAY_COUNT = 30
RATER_SCALES = {1: (1, 6), 2: (1, 6), 3: (0, 3), 4: (0, 3), 5: (0, 4), 6: (0, 4)}
PERSUASIVE_COLUMNS = ["Content", "Organization", "Word Choice", "Sentence Fluency", "Conventions"]
SOURCE_BASED_COLUMNS = ["Content", "Prompt Adherence", "Language", "Narrativity"]
PERSUASIVE_KINDS = {
    "ideas": "content",
    "organization": "structure",
    "word_choice": None,
    "sentence_fluency": None,
    "conventions": "mechanics",
}
SOURCE_BASED_KINDS = {
    "ideas": "content",
    "prompt_adherence": "content",
    "language": "mechanics",
    "narrativity": "structure",
}


def generate_asap_rows(prompt):
    rng, rows = random.Random(prompt), []
    for index in range(ESSAY_COUNT):
        first, second = (rng.randint(*RATER_SCALES[prompt]) for _ in range(2))
        rows.append(
            {
                "essay_id": 100 * prompt + index,
                "essay_set": prompt,
                "essay": tiny.generate_essay(seed=index),
                "rater1_domain1": first,
                "rater2_domain1": second,
                "domain1_score": {1: first + second, 2: first}.get(prompt, max(first, second)),
                "domain2_score": rng.randint(1, 4) if prompt == 2 else "",
                "rater1_trait1": "",
                "half": "ab"[index >= ESSAY_COUNT // 2],
            }
        )
    return rows


def generate_trait_rows(prompt):
    """Generate ASAP++'s rows in reverse order, so that only a join by id gives the right labels."""
    rng, id_column = random.Random(-prompt), "EssayID" if prompt == 1 else "Essay ID"
    columns = PERSUASIVE_COLUMNS if prompt < 3 else SOURCE_BASED_COLUMNS
    return [
        {id_column: 100 * prompt + index} | {column: rng.randint(*RATER_SCALES[prompt]) for column in columns}
        for index in reversed(range(ESSAY_COUNT))
    ]


@pytest.fixture
def asap_path(tmp_path):
    return tiny.write_csv(tmp_path / "asap.csv", [row for prompt in RATER_SCALES for row in generate_asap_rows(prompt)])


@pytest.fixture
def trait_directory(tmp_path):
    (directory := tmp_path / "asap++").mkdir()
    for prompt in RATER_SCALES:
        tiny.write_csv(directory / f"Prompt-{prompt}.csv", generate_trait_rows(prompt))
    return directory


@pytest.mark.parametrize("prompt", RATER_SCALES)
def test_prompt_has_only_holistic_with_raters_on_its_scale(asap_path, prompt):
    essays, rows, factor = load_marks(asap_path, prompt=prompt), generate_asap_rows(prompt), 2 if prompt == 1 else 1
    (holistic,) = essays.rubric.traits
    assert (holistic.name, holistic.min, holistic.max) == ("holistic", *(factor * end for end in RATER_SCALES[prompt]))
    assert essays.labels[:, 0].tolist() == [row["domain1_score"] for row in rows]
    assert essays.raters[..., 0].tolist() == [[factor * row[f"rater{n}_domain1"] for row in rows] for n in (1, 2)]
    assert f"ASAP prompt {prompt}" in essays.description
    assert "ASAP++" not in essays.terms
    assert essays.notes == []


@pytest.mark.parametrize("prompt", RATER_SCALES)
def test_plus_plus_traits_are_joined_by_id(asap_path, trait_directory, prompt):
    essays = load_marks(asap_path, prompt=prompt, asap_plus_plus=trait_directory)
    traits, expected_kinds = essays.rubric.traits[1:], PERSUASIVE_KINDS if prompt < 3 else SOURCE_BASED_KINDS
    assert [(trait.name, trait.kind) for trait in traits] == list(expected_kinds.items())
    assert {(trait.min, trait.max) for trait in traits} == {RATER_SCALES[prompt]}
    assert essays.rubric.total is None
    assert essays.labels[:, 1:].tolist() == [list(row.values())[1:] for row in reversed(generate_trait_rows(prompt))]
    holistic_essays = load_marks(asap_path, prompt=prompt)
    assert np.array_equal(essays.labels[:, :1], holistic_essays.labels)
    assert np.array_equal(essays.raters[..., :1], holistic_essays.raters)
    assert np.isnan(essays.raters[..., 1:]).all()
    assert all(text in essays.terms for text in ("Hewlett", "Mathias and Bhattacharyya", "non-commercial"))
    assert essays.notes == []


def test_repeated_plus_plus_id_has_missing_traits_only_if_its_rows_conflict(asap_path, trait_directory):
    rows = generate_trait_rows(2)
    conflicting_row = rows[0] | {"Content": rows[0]["Content"] % 6 + 1}
    tiny.write_csv(trait_directory / "Prompt-2.csv", [*rows, conflicting_row, rows[0], rows[1]])
    essays = load_marks(asap_path, prompt=2, asap_plus_plus=trait_directory)
    assert np.argwhere(np.isnan(essays.labels)).tolist() == [[29, index] for index in range(1, 6)]
    assert essays.notes == ["ASAP++ has conflicting rows for 1 of the 30 essays. Their traits are missing."]


def test_missing_and_extra_plus_plus_rows_get_notes(asap_path, trait_directory):
    rows = generate_trait_rows(2)
    rows[0]["Essay ID"] = 999
    tiny.write_csv(trait_directory / "Prompt-2.csv", rows)
    essays = load_marks(asap_path, prompt=2, asap_plus_plus=trait_directory)
    assert np.argwhere(np.isnan(essays.labels)).tolist() == [[29, index] for index in range(1, 6)]
    missing_note, extra_note = essays.notes
    assert "lacks 1 of the 30" in missing_note
    assert "Ignored 1 of" in extra_note

    dataset = load_asap(asap_path, 2, asap_plus_plus=trait_directory)
    example = next(row for split in dataset.values() for row in split if row["essay_id"] == 229)
    assert example["labels"][0] == example["holistic"] == example["rater1_holistic"]
    assert example["ideas"] is None
    assert all(map(math.isnan, example["labels"][1:]))
    assert "rater1_ideas" not in example
    assert missing_note in dataset["train"].info.description
    assert dataset["train"].info.license == essays.terms


@pytest.mark.parametrize(
    ("changed_cells", "expected"),
    [
        ({"Language": 4}, r"Prompt-3\.csv, row 3: Language must be a whole number from 0 to 3, got '4'"),
        ({"Content": 1.5}, "Content must be .* got '1.5'"),
        ({"Content": ""}, "Content must be .* got ''"),
    ],
)
def test_invalid_plus_plus_row_raises(asap_path, trait_directory, changed_cells, expected):
    rows = generate_trait_rows(3)
    rows[1] |= changed_cells
    tiny.write_csv(trait_directory / "Prompt-3.csv", rows)
    with pytest.raises(InputError, match=expected):
        load_marks(asap_path, prompt=3, asap_plus_plus=trait_directory)


def test_wrong_plus_plus_path_or_file_raises(asap_path, trait_directory):
    (trait_directory / "Prompt-4.csv").replace(trait_directory / "Prompt-3.csv")
    tiny.write_csv(trait_directory / "Prompt-5.csv", [{"Essay ID": 500, "Content": 1}])
    for prompt, directory, expected in (
        (1, trait_directory / "absent", "absent is not a folder.*lwsam.github.io"),
        (1, trait_directory / "Prompt-1.csv", "csv is not a folder"),
        (3, trait_directory, "lists none of prompt 3's essays"),
        (4, trait_directory, r"has no Prompt-4\.csv"),
        (5, trait_directory, "has no column 'Prompt Adherence'"),
        (7, trait_directory, "covers prompts 1 to 6, not 7"),
    ):
        for load in (load_marks, load_asap):
            with pytest.raises(InputError, match=expected):
                load(asap_path, prompt=prompt, asap_plus_plus=directory)


@pytest.mark.parametrize(
    ("prompt", "changed_cells", "expected"),
    [
        (1, {"rater1_domain1": 2, "rater2_domain1": 2, "domain1_score": 5}, "domain1_score is 5, but .* give 4"),
        (1, {"rater2_domain1": 7}, "rater2_domain1 must be a whole number from 1 to 6"),
        (3, {"domain1_score": 4}, "domain1_score must be a whole number from 0 to 3"),
    ],
)
def test_invalid_holistic_label_raises(tmp_path, prompt, changed_cells, expected):
    rows = generate_asap_rows(prompt)
    rows[0] |= changed_cells
    with pytest.raises(InputError, match=f"row 2: {expected}"):
        load_marks(tiny.write_csv(tmp_path / "asap.csv", rows), prompt=prompt)


def test_unknown_prompt_raises(asap_path):
    with pytest.raises(InputError, match="prompts 1 to 8, not 9"):
        load_marks(asap_path, prompt=9)


def test_changed_plus_plus_file_invalidates_cache(asap_path, trait_directory):
    assert "ideas" not in load_asap(asap_path, 5)["test"].column_names
    for label in (0, 4):
        tiny.write_csv(trait_directory / "Prompt-5.csv", [row | {"Content": label} for row in generate_trait_rows(5)])
        assert set(load_asap(asap_path, 5, asap_plus_plus=trait_directory)["test"]["ideas"]) == {label}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["train", "--traits", "domain1_score"], "--asap-plus-plus needs --prompt"),
        (["crossval", "--prompt", 8], "--asap-plus-plus covers prompts 1 to 6, not 8"),
        (["evaluate"], "--asap-plus-plus needs --prompt"),
    ],
)
def test_cli_rejects_plus_plus_without_a_covered_prompt(tat, asap_path, trait_directory, tmp_path, options, expected):
    result = tat(*options, "--data", asap_path, "--asap-plus-plus", trait_directory, "--output", tmp_path / "out.json")
    assert result.status == 2
    assert expected in result.err


def test_cli_trains_and_evaluates_with_plus_plus_on_folds_that_separate_copies(tat, trait_directory, encoder, tmp_path):
    rows = generate_asap_rows(3)
    rows[1]["essay"] = rows[0]["essay"]
    training_path, model = tiny.write_csv(tmp_path / "train.csv", rows[:24]), tmp_path / "model"
    fold_rows = [{"essay_id": 300 + index, "fold": 0, "split": "train" if index % 4 else "test"} for index in range(24)]
    tiny.write_csv(trait_directory / "Prompt-3.csv", generate_trait_rows(3)[1:-3] + generate_trait_rows(3)[-2:])
    asap_options = ["--prompt", 3, "--asap-plus-plus", trait_directory]
    options = ["--folds", tiny.write_csv(tmp_path / "folds.csv", fold_rows), "--fold", 0, "--data-terms", "Mine too."]
    result = tat("train", "--data", training_path, *asap_options, *options, "--encoder", encoder, "--output", model)
    assert result.status == 0
    assert "Left out 1 of prompt 3's 24 essays" in result.err
    card = (model / "README.md").read_text()
    assert all(text in card for text in ("Hewlett", "ASAP++ (Mathias", "non-commercial research use", "Mine too."))

    for index, row in enumerate(rows):
        row["essay"] = tiny.generate_essay(seed=1000 + max(index, 1))
    data_path, report_path = tiny.write_csv(tmp_path / "unseen.csv", rows), tmp_path / "report.json"
    options = ["--model", model, "--data", data_path, "--group", "half", "--output", report_path]
    assert "Choose a prompt with --prompt" in tat("evaluate", *options).err
    assert tat("evaluate", *options, *asap_options).status == 0
    report = json.loads(report_path.read_text())
    essay_counts = {name: trait["essays"] for name, trait in report["traits"].items()}
    assert essay_counts == {"holistic": 29} | dict.fromkeys(SOURCE_BASED_KINDS, 27)
    groups = report["traits"]["holistic"]["groups"]["half"]["groups"]
    assert {group["label"]: group["essays"] for group in groups} == {"a": 14, "b": 15}
    assert any("Mathias" in note for note in report["notes"])
    assert list(evaluate(model, data_path, prompt=3)["traits"]) == ["holistic"]
