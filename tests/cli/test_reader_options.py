"""Every command passes its options to the readers, and states what they read."""

import json

import pytest
import tiny

DIRECTIONS = "Write about a day when you had to wait for news."
WORKS_CITED = "Works Cited\n\nHale, Una. Tides and Clocks. Harbor Press, 2019."


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    """The rows of class.csv, in the working directory. Its first essay has `DIRECTIONS` and `WORKS_CITED`."""
    monkeypatch.chdir(tmp_path)
    rows = [
        row | {"First name": "Ida", "Last name": f"Marsh{index}", "Unit": "AB"[index % 2]}
        for index, row in enumerate(tiny.generate_labeled_rows(30, seed=9))
    ]
    first_row = rows[0] | {"essay": f"{DIRECTIONS}\n\n{rows[0]['essay']}\n\n{WORKS_CITED}"}
    tiny.write_csv(tmp_path / "class.csv", [first_row, *rows[1:]])
    (tmp_path / "handout.txt").write_text(DIRECTIONS)
    return rows


def assert_states_what_was_read(result, count_text):
    assert result.status == 0, result.err
    for expected in (
        "'essay'",
        "'id'",
        "Left out the text of handout.txt from 1 essay.",
        "works cited from 1 essay",
        count_text,
    ):
        assert result.err.count(expected) == 1, result.err


@pytest.mark.parametrize("command", ["score", "explain"])
@pytest.mark.parametrize("output", [[], ["--output", "-"], ["--output", "out.jsonl"], ["--output", "out.html"]])
def test_scoring_states_what_was_read_and_shows_names(tat, checkpoint, tmp_path, command, output):
    result = tat(command, "class.csv", "--model", checkpoint, "--template", "handout.txt", *output)
    assert_states_what_was_read(result, "Read 30 essays.")
    assert "Ida Marsh29" in (result.out or (tmp_path / output[1]).read_text("utf-8"))


def test_record_has_the_name_and_the_score_of_the_essay_alone(tat, checkpoint, scorer, rows):
    result = tat("score", "class.csv", "--model", checkpoint, "--template", "handout.txt", "--output", "-")
    assert json.loads(result.out.splitlines()[0]) == {
        "id": rows[0]["id"],
        "name": "Ida Marsh0",
        **scorer(rows[0]["essay"]),
    }


def test_class_report_lists_the_notes_in_the_wording_of_the_command_line(tat, checkpoint, tmp_path, rows):
    tiny.write_csv(tmp_path / "class.csv", [rows[0] | {"essay": f"Directions: {DIRECTIONS}\n\nIt rained."}, *rows[1:]])
    tat("score", "class.csv", "--model", checkpoint, "--output", "out.html")
    overview = (tmp_path / "out.html").read_text("utf-8").partition("<article")[0]
    assert "give the handout as --template.</li>" in overview


@pytest.mark.parametrize("command", ["train", "crossval", "evaluate"])
def test_labeled_commands_state_what_was_read(tat, checkpoint, encoder, command):
    options = ["--traits", "Ideas", "--encoder", encoder, "--epochs", 0, "--output", "out"]
    if command == "evaluate":
        options = ["--model", checkpoint, "--output", "out.json"]
    result = tat(command, "--data", "class.csv", "--template", "handout.txt", "--prompt-column", "Unit", *options)
    assert_states_what_was_read(result, "30 marked essays")
    assert "'Unit'" in result.err
