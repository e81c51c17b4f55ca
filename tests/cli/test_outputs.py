"""Which existing files the commands replace, the permissions of their outputs, and their behavior on a full disk."""

import csv
import json
import os
import stat

import openpyxl
import pytest
import tiny
from resource_limits import limit_file_size

EXTENSIONS = ["csv", "tsv", "xlsx", "jsonl", "html"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "essay.txt").write_text(tiny.generate_essay())
    tiny.write_csv(tmp_path / "class.csv", tiny.generate_labeled_rows(12, seed=9))


@pytest.fixture
def score(tat, checkpoint):
    return lambda *arguments: tat("score", "--model", checkpoint, *arguments)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_foreign_file_requires_overwrite_before_the_model_loads(tat, score, tmp_path, extension):
    (output := tmp_path / f"marks.{extension}").write_text(content := '{"id": "a", "mark": 4}\n')
    result = tat("score", "essay.txt", "--model", "unknown", "--output", output)
    assert (result.status, result.err.count("\n"), output.read_text()) == (2, 1, content)
    assert f"{output} already exists" in result.err
    assert "--overwrite" in result.err
    assert score("essay.txt", "--output", output, "--overwrite").status == 0
    assert output.read_bytes() != content.encode()


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_empty_file_and_earlier_output_are_replaced(score, tmp_path, extension):
    (output := tmp_path / f"scores.{extension}").touch()
    assert score("class.csv", "--output", output).status == 0
    class_size = output.stat().st_size
    assert score("essay.txt", "--output", output).status == 0
    assert 0 < output.stat().st_size < class_size


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_output_inside_the_input_directory_is_replaced_on_rerun(score, tmp_path, extension):
    output = tmp_path / f"scores.{extension}"
    for _ in range(2):
        result = score(tmp_path, "--output", output)
        assert (result.status, "Read 13 essays." in result.err) == (0, True)


def test_edited_gradebook_inside_the_input_directory_requires_overwrite(score, tmp_path):
    score(tmp_path, "--output", output := tmp_path / "scores.xlsx")
    openpyxl.load_workbook(output).save(output)
    content = output.read_bytes()
    result = score(tmp_path, "--output", output)
    assert (result.status, "--overwrite" in result.err, output.read_bytes()) == (2, True, content)


def test_explain_replaces_only_its_own_output(tat, checkpoint, tmp_path):
    arguments = "explain", "essay.txt", "--model", checkpoint, "--output", "out.jsonl"
    (tmp_path / "out.jsonl").write_text("[]\n")
    assert [tat(*arguments, *options).status for options in ([], ["--overwrite"], [])] == [2, 0, 0]


def add_workbook_column(path):
    workbook = openpyxl.load_workbook(path)
    workbook.active.insert_cols(2)
    workbook.active["B1"], workbook.active["B2"] = "My mark", 4
    workbook.save(path)


def change_score_in_spreadsheet(path):
    header, row = csv.reader(path.read_text("utf-8-sig").splitlines())
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([header, [row[0], "2", *row[2:]]])


def append_column_in_text_editor(path):
    header, row = path.read_bytes().splitlines()
    path.write_bytes(b'%s,"My mark"\r\n%s,4\r\n' % (header, row))


def add_record_key(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"my_mark": 4}) + "\n")


@pytest.mark.parametrize(
    ("extension", "edit_file"),
    [
        ("xlsx", add_workbook_column),
        ("csv", change_score_in_spreadsheet),
        ("csv", append_column_in_text_editor),
        ("jsonl", add_record_key),
    ],
)
def test_edited_output_requires_overwrite(score, tmp_path, extension, edit_file):
    score("essay.txt", "--output", output := tmp_path / f"scores.{extension}")
    edit_file(output)
    content = output.read_bytes()
    result = score("essay.txt", "--output", output)
    assert (result.status, "--overwrite" in result.err, output.read_bytes()) == (2, True, content)


def test_input_is_never_replaced(score, tmp_path):
    score("class.csv", "--output", output := tmp_path / "scores.csv")
    content = output.read_bytes()
    result = score(output, "--output", output, "--overwrite")
    assert (result.status, "is one of the inputs" in result.err, output.read_bytes()) == (2, True, content)


def test_template_is_never_replaced(score, tmp_path):
    (tmp_path / "handout.html").write_text(content := "<p>Write a story about waiting.</p>")
    result = score("essay.txt", "--template", "handout.html", "--output", "handout.html", "--overwrite")
    assert (result.status, (tmp_path / "handout.html").read_text()) == (2, content)


def test_evaluate_replaces_only_its_own_output(tat, checkpoint, tmp_path):
    arguments = "evaluate", "--data", "class.csv", "--model", checkpoint, "--output", "report.html"
    (tmp_path / "report.html").write_text("<p>Notes</p>")
    (tmp_path / "report.json").write_text("{}")
    assert [tat(*arguments, *options).status for options in ([], ["--overwrite"], [])] == [2, 0, 0]


@pytest.mark.parametrize("extension", ["json", "html", "png", "svg"])
def test_compare_replaces_only_its_own_output(tat, tmp_path, extension):
    rows = [
        {"id": index, "seed": 0, "fold": index % 2, "trait": "Ideas", "human": index % 3, "score": index % 4, "raw": 1}
        for index in range(12)
    ]
    for name in "ab":
        (tmp_path / name).mkdir()
        tiny.write_csv(tmp_path / name / "predictions.csv", rows)
        (tmp_path / name / "summary.json").write_text('{"traits": {"Ideas": {}}}')
    (output := tmp_path / f"out.{extension}").write_text("{}")
    arguments = "compare", "a", "b", "--output", output
    assert [tat(*arguments, *options).status for options in ([], ["--overwrite"], [])] == [2, 0, 0]


@pytest.mark.skipif(os.name != "posix", reason="Windows has no umask")
def test_checkpoint_files_follow_the_umask(tat, checkpoint, tmp_path):
    previous_umask = os.umask(0o027)
    try:
        assert tat("export", checkpoint, "model").status == 0
    finally:
        os.umask(previous_umask)
    assert stat.S_IMODE((tmp_path / "model").stat().st_mode) == 0o750
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "model").iterdir()} == {0o640}


@pytest.mark.parametrize("is_journal_written", [False, True])
@pytest.mark.parametrize("extension", ["csv", "xlsx", "html"])
def test_full_disk_names_the_output_and_the_job_resumes(score, tmp_path, extension, is_journal_written):
    tiny.write_csv(tmp_path / "long.csv", [{"essay": tiny.generate_essay(sentences=60)}])
    arguments = "long.csv", "--output", f"scores.{extension}"
    score(*arguments)
    content = (tmp_path / f"scores.{extension}").read_bytes()
    with limit_file_size(len(content) - 50 if is_journal_written else 100):
        result = score(*arguments)
    assert result.status == 2
    assert result.err.splitlines()[-1].startswith(f"tat: scores.{extension} cannot be written (File too large). Free")
    assert (tmp_path / f"scores.{extension}").read_bytes() == content
    assert score(*arguments).status == 0
    assert not list(tmp_path.glob(".*"))


def test_full_disk_names_the_checkpoint(tat, checkpoint, tmp_path):
    with limit_file_size((checkpoint / "model.safetensors").stat().st_size - 1):
        result = tat("export", checkpoint, "model")
    assert (result.status, result.err.startswith("tat: model cannot be written (File too large)")) == (2, True)
    assert {path.name for path in tmp_path.iterdir()} == {"class.csv", "essay.txt"}
