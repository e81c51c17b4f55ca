"""Test `tat select`, and training and scoring from the sheet that it writes."""

import csv
import json
import shlex
import shutil
import statistics

import numpy as np
import openpyxl
import pytest
import tiny

import essay_tat
from data_tat.errors import InputError
from data_tat.essays import read_essays
from data_tat.tables.loading import open_table
from essay_tat.selecting import select_indices
from essay_tat.selecting.features import iter_scored_features

ROWS = tiny.generate_labeled_rows(12, seed=7)
TEXTS = {f"{row['id']}.txt": row["essay"] for row in ROWS}


@pytest.fixture
def class_directory(tmp_path):
    (directory := tmp_path / "class").mkdir()
    for name, text in TEXTS.items():
        (directory / name).write_text(text)
    return directory


@pytest.fixture
def run_select(tat, checkpoint):
    def run_command(source, output, *options, count=4):
        return tat(
            "select",
            source,
            "--count",
            count,
            "--traits",
            "Ideas,Grammar",
            "--output",
            output,
            "--model",
            checkpoint,
            *options,
        )

    return run_command


def read_rows(path):
    return [row.cells for row in open_table(path)]


def enter_labels(path, labels):
    """Type `labels` into both trait columns of the first rows, and save the file as another program would."""
    if path.suffix == ".xlsx":
        workbook = openpyxl.load_workbook(path)
        header = [cell.value for cell in workbook.active[1]]
        for row_number, label in enumerate(labels, 2):
            for name in ("Ideas", "Grammar"):
                workbook.active.cell(row_number, header.index(name) + 1, label)
        workbook.save(path)
        return
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for row, label in zip(rows, labels, strict=False):
        row.update(Ideas=label, Grammar=label)
    assert max(len(cell.encode("utf-16-le")) // 2 for row in rows for cell in map(str, row.values())) <= 32_767
    tiny.write_csv(path, rows)


def test_ids_are_quantiles_of_the_matched_traits(run_select, scorer, checkpoint, class_directory, tmp_path):
    records = dict(zip(TEXTS, scorer(list(TEXTS.values())), strict=True))
    records = {name: record for name, record in records.items() if not record["flags"]}
    states = np.array([row.mean_state for _, row in iter_scored_features(scorer, [TEXTS[name] for name in records])])

    def compute_expected_ids(*traits):
        scores = [sum(record["scores"][trait]["raw"] for trait in traits) for record in records.values()]
        return [list(records)[index] for index in select_indices(scores, 4, states.astype(float))]

    assert run_select(class_directory, tmp_path / "ids.jsonl").status == 0
    lines = list(map(json.loads, (tmp_path / "ids.jsonl").read_text().splitlines()))
    assert lines == [{"id": essay_id} for essay_id in compute_expected_ids("Ideas", "Grammar")]
    assert essay_tat.select(class_directory, 4, traits="Grammar", model=checkpoint) == compute_expected_ids("Grammar")


def test_records_with_features_equal_the_pipeline_records(scorer):
    texts = [*TEXTS.values(), "", None]
    records, features = zip(*iter_scored_features(scorer, texts), strict=True)
    assert list(records) == scorer(texts)
    assert [row is None for row in features] == [record["scores"] is None for record in records]


def test_expected_length_is_the_median_word_count(checkpoint, class_directory, tmp_path, monkeypatch):
    scorer, expected_lengths = essay_tat.load(checkpoint), set()
    scorer.model.config.reference_length = 400
    scorer.model.head.register_forward_pre_hook(
        lambda _, __, arguments: expected_lengths.add(round(400 / arguments["length_scale"])), with_kwargs=True
    )
    monkeypatch.setattr("essay_tat.selecting.api.load", lambda *_, **__: scorer)
    essay_tat.select(class_directory, 3)
    assert expected_lengths == {statistics.median_high(len(text.split()) for text in TEXTS.values())}


@pytest.mark.parametrize("extension", [".csv", ".xlsx"])
def test_sheet_round_trips_every_text_after_it_is_saved_and_moved(run_select, class_directory, tmp_path, extension):
    extra_texts = {
        "=formula.txt": "=SUM(A1) is what I typed. " + tiny.generate_essay(seed=1),
        "markup.txt": "Write &amp; and <b>bold</b> in HTML. " + tiny.generate_essay(seed=2),
        "long.txt": "😀 " + tiny.generate_essay(sentences=600),
    }
    for name, text in extra_texts.items():
        (class_directory / name).write_text(text)
    archive = shutil.make_archive(tmp_path / "class", "zip", class_directory)
    expected_texts = {essay.id: essay.text for essay in read_essays(archive)}
    sheet = tmp_path / f"sheet{extension}"
    assert run_select(archive, sheet).status == 0
    rows = read_rows(sheet)
    assert list(rows[0]) == [
        *("to_mark", "id", "Ideas", "Grammar", "essay_text", "essay_text_2", "essay_text_3", "selection_note")
    ]
    assert [row["to_mark"] for row in rows] == ["✓"] * 4 + [""] * 11
    assert not any(row["Ideas"] or row["Grammar"] for row in rows)

    enter_labels(sheet, [3, 1, 5, 2])
    shutil.rmtree(class_directory)
    class_directory.mkdir()
    sheet = sheet.move_into(class_directory)
    assert {essay.id: essay.text for essay in read_essays(sheet)} == expected_texts
    essays = essay_tat.load_marks(sheet, traits=["Ideas", "Grammar"])
    assert essays.labels[:, 0].tolist() == [3, 1, 5, 2]
    assert sorted(essays.texts + essays.unlabeled_texts) == sorted(expected_texts.values())


def test_printed_command_trains_and_the_sheet_can_be_scored(run_select, tat, encoder, class_directory, monkeypatch):
    monkeypatch.chdir(class_directory.parent)
    result = run_select("class", "my marks.xlsx", count=10)
    enter_labels(class_directory.parent / "my marks.xlsx", [1, 2, 3, 4, 5] * 2)
    command = next(line for line in result.err.splitlines() if "tat train" in line)
    assert tat(*shlex.split(command)[1:], "--encoder", encoder).status == 0
    result = tat("score", "my marks.xlsx", "--model", "my-model", "--output", "-")
    assert (result.status, {json.loads(line)["id"] for line in result.out.splitlines()}) == (0, set(TEXTS))


def test_unusable_essays_are_selected_last_or_never(run_select, checkpoint, class_directory, tmp_path):
    (class_directory / "copy.txt").write_text(TEXTS["000.txt"].upper())
    (class_directory / "absent.txt").write_text("absent")
    (class_directory / "loop.txt").write_text("The nice friend went big. " * 12)
    (class_directory / "broken.docx").write_bytes(b"not a document")
    assert set(essay_tat.select(class_directory, 8, model=checkpoint)) <= set(TEXTS)
    result = run_select(class_directory, tmp_path / "sheet.csv", count=99)
    assert result.status == 0 and "--count 99 is more than the class's 15 usable essays" in result.err
    assert "broken.docx cannot be selected" in result.err
    rows = read_rows(tmp_path / "sheet.csv")
    assert [(row["id"], row["to_mark"]) for row in rows[-2:]] == [("copy.txt", "✓"), ("broken.docx", "")]
    assert rows[-2]["selection_note"].startswith("It is a copy of 000.txt.")


def test_user_columns_and_labels_are_kept_without_model_scores(run_select, tat, checkpoint, tmp_path):
    rows = [
        {
            "Number": row["id"],
            "ID": "7B",
            "First name": f"Ann{index}",
            "Surname": "Lee",
            "Draft": tiny.generate_essay(seed=index),
            "Final": row["essay"],
            "ideas": row["Ideas"] if index < 5 else "",
            "grammar": row["Grammar"] if index < 5 else "",
        }
        for index, row in enumerate(ROWS)
    ]
    table, options = tiny.write_csv(tmp_path / "class.csv", rows), ("--text-column", "Final", "--id-column", "Number")
    tat("score", table, *options, "--model", checkpoint, "--output", gradebook := tmp_path / "scores.csv")
    sheet, second_sheet = tmp_path / "sheet.xlsx", tmp_path / "second.csv"
    assert run_select(gradebook, sheet, *options, count=3).status == 0
    sheet_rows = read_rows(sheet)
    assert list(sheet_rows[0]) == [
        *("to_mark", "id", "name", "Ideas", "Grammar", "essay_text", "selection_note"),
        *("Number", "original_ID", "First name", "Surname", "Draft"),
    ]
    assert [row["Ideas"] for row in sheet_rows[:8]] == ["", "", "", *(str(row["Ideas"]) for row in ROWS[:5])]
    assert sorted((essay.id, essay.name, essay.text) for essay in read_essays(sheet)) == [
        (row["Number"], f"{row['First name']} Lee", row["Final"]) for row in rows
    ]
    assert run_select(gradebook, sheet, *options).status == 0  # the sheet has no label that the input lacks

    enter_labels(sheet, [1, 2, 3, 4])
    assert run_select(sheet, second_sheet, count=1).status == 0
    second_rows = read_rows(second_sheet)
    assert list(second_rows[0]) == list(sheet_rows[0]) and not second_rows[0]["Ideas"]
    assert sum(bool(row["Ideas"]) for row in second_rows) == 9


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx", "ids.jsonl"])
def test_rerun_inside_the_class_directory_replaces_only_an_unedited_output(run_select, class_directory, name):
    output = class_directory / name
    assert [run_select(class_directory, output).status for _ in range(2)] == [0, 0]
    assert len(list(read_essays(class_directory))) == len(TEXTS)
    if output.suffix == ".xlsx":
        enter_labels(output, [3])
    elif output.suffix == ".csv":  # as a text editor would, which leaves the header's quotes
        output.write_bytes(output.read_bytes().replace(b'.txt","",', b'.txt","3",', 1))
    else:
        output.write_text(output.read_text().replace("}", ', "Ideas": 3}', 1))
    content = output.read_bytes()
    assert run_select(class_directory, output).status == 2 and output.read_bytes() == content
    output = output.move_into(class_directory.parent)
    result = run_select(class_directory, output)
    assert result.status == 2 and "--overwrite" in result.err and output.read_bytes() == content
    assert run_select(class_directory, output, "--overwrite").status == 0 and output.read_bytes() != content


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"count": 0}, "at least 1, got 0"),
        ({"count": 2.5}, "whole number"),
        ({"traits": []}, "at least one trait"),
        ({"traits": ["Word choice", "word_choice"]}, "twice"),
        ({"traits": "ID"}, "its own column 'id'"),
        ({"output": "sheet.html"}, "extension must be"),
    ],
)
def test_invalid_argument_raises(class_directory, arguments, cause):
    with pytest.raises(InputError, match=cause):
        essay_tat.select(class_directory, **{"count": 3} | arguments)


def test_class_without_a_usable_essay_raises(tmp_path):
    (tmp_path / "digits.txt").write_text("1 2 3")
    with pytest.raises(InputError, match="No essay can be scored"):
        essay_tat.select(tmp_path, 1)
