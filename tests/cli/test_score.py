"""`tat score` and `tat explain`: terminal output, output files and exit statuses."""

import csv
import io
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import tiny
from processes import TIMEOUT_SECONDS, start_process


@pytest.fixture
def essay(tmp_path):
    (path := tmp_path / "essay.txt").write_text(tiny.generate_essay(5, 1))
    return path


@pytest.fixture
def score(tat, checkpoint):
    return lambda *arguments: tat("score", "--model", checkpoint, *arguments)


def parse_jsonl(text):
    return [json.loads(line) for line in text.splitlines()]


def test_score_prints_a_table_that_names_the_model(score, scorer, essay):
    result = score(essay)
    trait_scores = scorer(essay.read_text())["scores"].values()
    expected_cells = " ".join("{score} [{low}-{high}]".format(**trait_score) for trait_score in trait_scores).split()
    assert result.status == 0
    assert "Model tiny, trained on 120 marked essays" in result.out
    assert ["essay.txt", *expected_cells] in [line.split() for line in result.out.splitlines()]


def test_files_directories_tables_and_stdin_keep_input_order(score, scorer, essay, tmp_path, monkeypatch):
    text = essay.read_text()
    (directory := tmp_path / "class").mkdir()
    (directory / "10.txt").write_text(text, encoding="utf-16")
    (directory / "2.txt").write_text(text, encoding="utf-8-sig")
    table = tiny.write_csv(tmp_path / "table.csv", [{"id": "007", "essay": text}])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert score(essay, directory, table, "-", "--output", tmp_path / "out.jsonl").status == 0
    expected = [{"id": name, **scorer(text)} for name in ("essay.txt", "2.txt", "10.txt", "007", "stdin")]
    assert parse_jsonl((tmp_path / "out.jsonl").read_text()) == expected


def test_gradebook_keeps_every_row_and_failed_essay_gives_status_1(score, scorer, tmp_path):
    rows = [{"Name": "=1+1", "essay": tiny.generate_essay()}, {"Name": "Second", "essay": ""}]
    result = score(tiny.write_csv(tmp_path / "in.csv", rows), "--output", tmp_path / "out.csv")
    scored_row, failed_row = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert result.status == 1
    assert "Second: The essay is empty." in result.err
    assert list(scored_row)[:2] == ["Name", "essay"]
    assert (scored_row["Name"], scored_row["model"]) == ("'=1+1", "tiny")
    assert float(scored_row["Ideas_raw"]) == scorer(tiny.generate_essay())["scores"]["Ideas"]["raw"]
    assert (failed_row["Ideas_score"], failed_row["note"]) == ("", "The essay is empty.")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["absent.txt"], "absent.txt does not exist"),
        (["in.csv", "--text-column", "body"], "no column 'body'. Choose one of its columns: 'id', 'essay'"),
        (["in.csv", "--model", "asap9"], "Unknown model 'asap9'. Use general, asap7, asap8"),
        (["in.csv", "--model", "."], "not a complete model"),
        (["in.csv", "--output", "in.csv"], "is one of the inputs"),
        (["in.csv", "--output", "out.docx"], ".jsonl, .csv"),
        (["in.csv", "--modle", "x"], "--modle"),
    ],
)
def test_invalid_call_prints_one_error_line(score, tmp_path, monkeypatch, caplog, arguments, expected_message):
    monkeypatch.chdir(tmp_path)
    tiny.write_csv(tmp_path / "in.csv", tiny.generate_labeled_rows(2))
    result = score(*arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert expected_message in result.err
    assert not caplog.records


def test_empty_document_gives_status_1(score, tmp_path):
    (tmp_path / "empty.txt").touch()
    result = score(tmp_path / "empty.txt")
    assert (result.status, result.out, result.err) == (1, "", "tat: empty.txt: The essay is empty.\nRead 1 essay.\n")


def test_failed_encoder_download_prints_one_error_line(essay, tmp_path):
    class ForbiddenHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), ForbiddenHandler) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_OFFLINE": "0", "NO_PROXY": "*"}
        command = [sys.executable, "-m", "essay_tat", "score", essay]
        result = subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
        hub.shutdown()
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "Could not download FacebookAI/roberta-base" in result.stderr


def test_terminal_output_ignores_markup_and_strips_escapes(tat, checkpoint, tmp_path):
    (path := tmp_path / "[red]a.txt").write_text(f"[bold]Hi[/bold] :smile: \x1b[2J {tiny.generate_essay(3, 3)}")
    output = tat("explain", path, "--model", checkpoint, "--trait", "Grammar").out
    assert "[red]a.txt: Grammar" in output
    assert "[bold]Hi[/bold]" in output
    assert ":smile:" in output
    assert "\x1b" not in output


def test_explain_highlights_negative_words_for_the_selected_trait(tat, checkpoint, essay):
    output = tat("explain", essay, "--model", checkpoint, "--trait", "grammar").out
    assert any(f"[-{word}" in output for word in tiny.WRONG)
    assert "Ideas" not in output


def test_explain_and_score_write_equal_scores(tat, score, checkpoint, essay):
    (explained,) = parse_jsonl(tat("explain", essay, "--model", checkpoint, "--output", "-").out)
    (scored,) = parse_jsonl(score(essay, "--output", "-").out)
    assert {key: explained[key] for key in scored} == scored
    assert (explained["method"], explained["text"]) == ("evidence", essay.read_text())


def test_directory_named_like_a_built_in_model_is_disambiguated(tat, encoder, marks_csv, essay, monkeypatch):
    monkeypatch.chdir(essay.parent)
    options = "--data", marks_csv, "--traits", "Ideas", "--encoder", encoder, "--epochs", 0
    assert "--model ./asap7" in tat("train", *options, "--output", "asap7").err
    assert "both a built-in model and" in tat("score", essay, "--model", "asap7").err
    assert parse_jsonl(tat("score", essay, "--model", "./asap7", "--output", "-").out)[0]["model"] == "./asap7"


def test_report_in_the_input_directory_is_not_read_as_an_essay(score, essay):
    assert [score(essay.parent, "--output", essay.parent / "class.html").status for _ in range(2)] == [0, 0]


def test_closed_pipe_exits_with_status_0(checkpoint, essay):
    command = [sys.executable, "-m", "essay_tat", "explain", essay, "--model", checkpoint]
    with start_process(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        _, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert (stderr, process.returncode) == (b"", 0)


def test_gradebook_has_level_names(tat, essay, tmp_path):
    model = Path(__file__).parents[1] / "checkpoints" / "format-1" / "model"
    tat("score", essay, "--model", model, "--output", tmp_path / "out.csv")
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert (row["Ideas_score"], row["Ideas_level"]) == ("5", "Outstanding")


@pytest.mark.parametrize("arguments", [["--help"], ["score", "absent.txt"], ["train", "--no-such-option"]])
def test_help_and_invalid_calls_import_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "essay_tat", *arguments]
    process = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == (0 if arguments == ["--help"] else 2)
    assert "essay_tat.cli.commands" in modules
    assert not modules & {"torch", "transformers", "numpy", "sklearn"}


def test_train_does_not_recommend_a_model_that_learned_nothing(tat, encoder, tmp_path):
    table = tiny.write_csv(tmp_path / "marks.csv", tiny.generate_rows_with_unrelated_labels(80))
    result = tat("train", "--data", table, "--traits", "Ideas", "--encoder", encoder, "--output", tmp_path / "model")
    assert result.status == 0
    assert "only as a record" in result.err and "Score with" not in result.err
