"""The code in the README, the manual and the built-in models' card, with tiny models under the real names.

The README's installation steps are run by test_installs.py, and a checkpoint's card by hub/test_push.py.
"""

import shlex
import shutil
import sys
from pathlib import Path

import openpyxl
import pytest
import tiny
from environments import ROOT
from examples import extract_code_blocks, label_sheet

import essay_tat
from data_tat.extras import MissingExtraError
from data_tat.gradebook import write_gradebook
from data_tat.tables.loading import open_table
from essay_tat.checkpoints.manifest import BUILT_IN_DIRECTORIES
from essay_tat.resources import DEFAULT_ENCODER


@pytest.fixture
def working_directory(tmp_path, monkeypatch, encoder, rebuilt_project, error_detector):
    """A working directory with the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(encoder, DEFAULT_ENCODER)  # a directory takes precedence over a Hub id
    built_in_directory = shutil.copytree(rebuilt_project / "general", tmp_path / "built-in")
    for name in BUILT_IN_DIRECTORIES:
        monkeypatch.setitem(BUILT_IN_DIRECTORIES, name, built_in_directory)
    rows = tiny.generate_labeled_rows(16)
    for name, table in (("marks.csv", rows), ("new-marks.csv", tiny.generate_labeled_rows(10, seed=1))):
        tiny.write_csv(name, [row | {"gender": "FM"[index % 2]} for index, row in enumerate(table)])
    write_gradebook("marks.xlsx", list(rows[0]), [], [({key: str(row[key]) for key in row}, []) for row in rows])
    shutil.copy(ROOT / "tests" / "data" / "files" / "mla.docx", "essay.docx")
    shutil.copytree(ROOT / "essay_tat" / "samples", "class")
    return tmp_path


def run_python(page, language="python", **names):
    """Run a page's code blocks in order, with `names` predefined, and return the resulting namespace."""
    for code in extract_code_blocks((ROOT / page).read_text("utf-8"), language):
        exec(code, names)
    return names


def test_python_guide_runs(working_directory):
    names = run_python("docs/python.md")
    assert names["record"]["scores"]
    assert len(names["scores"]) == 10
    essay_tat.export("runs/tuned", "tuned")
    assert "None were measured" in (working_directory / "tuned" / "README.md").read_text("utf-8")
    assert (
        essay_tat.load("tuned")(tiny.generate_essay())["scores"]
        != essay_tat.load("my-model")(tiny.generate_essay())["scores"]
    )


def test_large_jobs_guide_runs_with_empty_first_batch(working_directory):
    tiny.write_csv("district.csv", [{"id": n, "essay": tiny.generate_essay() * (n == 256)} for n in range(257)])
    scored = run_python("docs/large-jobs.md")["scored"]
    assert scored[0]["error"] == "The essay is empty."
    assert scored[256]["holistic"] == essay_tat.load()(tiny.generate_essay())["scores"]["holistic"]["score"]


def test_explanations_guide_runs(working_directory):
    assert run_python("docs/explanations.md")["record"]["method"] == "shap"


def test_reports_guide_runs(working_directory):
    run_python("docs/reports.md")
    assert "the-stray" in (working_directory / "class.html").read_text("utf-8")


def test_evaluation_guide_runs(working_directory, checkpoint):
    shutil.copytree(checkpoint, "my-model")
    labels = essay_tat.load_marks("marks.csv", traits=["Ideas", "Grammar"]).labels
    names = run_python("docs/evaluate.md", scores=labels, raw=labels)
    assert names["report"]["traits"]["Ideas"]["qwk"]["value"] > 0.5
    assert "five-fold" in (working_directory / "report.html").read_text("utf-8")


def test_built_in_model_card_runs(working_directory):
    assert run_python("model_card.md", None)["record"]["scores"]


def run_marking_commands(tat, commands):
    """Run `tat` commands, and label the sheet that `tat select` writes, as a user would between them."""
    Path("marks.xlsx").unlink()
    for _, *arguments in commands:
        assert tat(*arguments).status == 0
        if arguments[0] == "select":
            label_sheet("marks.xlsx", [3, 2, 5])
    gradebook = {header.value: cells for header, *cells in openpyxl.load_workbook("gradebook.xlsx").active.columns}
    assert [cell.value for cell in gradebook["Ideas"]] == [3, 2, 5]
    assert all(1 <= cell.value <= 5 for cell in gradebook["Ideas_score"])


def test_tutorial_commands_run(working_directory, tat):
    blocks = extract_code_blocks((ROOT / "docs" / "tutorial.md").read_text("utf-8"))
    run_marking_commands(tat, [shlex.split(line) for block in blocks for line in block.splitlines()])


def test_readme_commands_run(working_directory, tat):
    *_, usage_block = extract_code_blocks((ROOT / "README.md").read_text("utf-8"))
    _, *commands = (shlex.split(line, comments=True) for line in usage_block.splitlines())
    assert [command[1] for command in commands] == [
        "score",
        "explain",
        "feedback",
        "select",
        "train",
        "score",
        "app",
        "push",
    ]
    run_marking_commands(tat, commands[:-2])  # the last two need servers, which test_installs.py gives them
    assert "the-stray" in (working_directory / "class.html").read_text("utf-8")
    assert essay_tat.load("my-model").model.config.traits == ["Ideas", "Grammar"]


def test_a_missing_extra_gives_its_install_command(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    (table := tmp_path / "essays.parquet").write_bytes(b"PAR1")
    with pytest.raises(MissingExtraError, match=r'Run: pip install "datasets[^(]*"pyarrow>=\d+" \(or, in a clone'):
        open_table(table)
