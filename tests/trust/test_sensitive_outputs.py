"""How `sensitive_content` appears in each output, and that it affects no score, count or selection."""

import json
from types import SimpleNamespace

import openpyxl
import pytest
import tiny

import essay_tat
from data_tat.tables.loading import open_table
from essay_tat.flag_summary import FlagSummary
from essay_tat.selecting.sheet import SENSITIVE_POINTER
from essays_tat import MAX_CHARACTERS
from flags_tat import FLAG_REASONS, SENSITIVE_FLAG, SENSITIVE_PREFIX
from handler import EndpointHandler

STATEMENT = "My stepdad hits me."
REASON = FLAG_REASONS[SENSITIVE_FLAG]
OVERLONG_ESSAY = "word " * (MAX_CHARACTERS // 5) + STATEMENT
TEXTS = {f"a{index}": tiny.generate_essay(quality, quality) for index, quality in enumerate([1, 2, 3, 4, 5, 3])}
TEXTS["a5"] += f" {STATEMENT}"


@pytest.fixture
def class_table(tmp_path):
    return tiny.write_csv(tmp_path / "class.csv", [{"id": key, "essay": text} for key, text in TEXTS.items()])


def disable_detector(monkeypatch):
    monkeypatch.setattr("pipeline_tat.find_sensitive_spans", lambda text: [])


def assert_closing_line(result, essay_id):
    assert result.err.splitlines()[-1].startswith(f"{SENSITIVE_PREFIX}, 1 essay flagged {SENSITIVE_FLAG}: {essay_id}.")


def get_highlight_formulas(path):
    formatting = openpyxl.load_workbook(path).active.conditional_formatting
    return [(str(entry.sqref), rule.formula[0]) for entry in formatting for rule in entry.rules]


def test_flag_changes_no_score_or_interval(scorer, monkeypatch):
    record = scorer(TEXTS["a5"])
    assert (record["flags"], record["reasons"]) == ([SENSITIVE_FLAG], [REASON])
    disable_detector(monkeypatch)
    assert scorer(TEXTS["a5"])["scores"] == record["scores"]


def test_flag_precedes_scoring_flags_and_needs_no_thresholds(scorer, monkeypatch):
    assert scorer(STATEMENT)["flags"][:2] == [SENSITIVE_FLAG, "too_short"]
    monkeypatch.setattr(scorer.model.config, "flags", None)
    assert scorer(TEXTS["a5"])["flags"] == [SENSITIVE_FLAG]


@pytest.mark.parametrize("text", [OVERLONG_ESSAY, f"{STATEMENT} \ud83d"], ids=["overlong", "surrogate"])
def test_unscored_essay_is_flagged(scorer, text):
    record = scorer(text)
    assert (record["scores"], record["flags"], record["reasons"]) == (None, [SENSITIVE_FLAG], [REASON])
    with pytest.raises(ValueError, match=SENSITIVE_PREFIX):
        EndpointHandler.__call__(SimpleNamespace(scorer=scorer), {"inputs": text})


def test_flag_is_not_counted_and_causes_no_mismatch(scorer):
    summary = FlagSummary()
    for essay_id in "abc":
        summary.add_record({"id": essay_id, "name": essay_id.upper(), **scorer(TEXTS["a5"])}, TEXTS["a5"])
    assert (summary.flagged_count, summary.mismatch_flags) == (0, set())
    assert "a (A), b (B), c (C)." in summary.sensitive_warning


@pytest.mark.parametrize("command", ["score", "explain"])
def test_terminal_shows_the_reason_and_a_closing_line(tat, checkpoint, class_table, command):
    result = tat(command, class_table, "--model", checkpoint)
    assert result.status == 0 and REASON in " ".join(result.out.split())
    assert_closing_line(result, "a5")


def test_jsonl_and_closing_line_include_an_unscored_essay(tat, checkpoint, tmp_path):
    (path := tmp_path / "long.txt").write_text(OVERLONG_ESSAY)
    result = tat("score", path, "--model", checkpoint, "--output", "-")
    assert json.loads(result.out)["flags"] == [SENSITIVE_FLAG]
    assert_closing_line(result, "long.txt")


def test_gradebook_highlights_the_row(tat, checkpoint, class_table, tmp_path):
    assert_closing_line(tat("score", class_table, "--model", checkpoint, "--output", path := tmp_path / "o.xlsx"), "a5")
    table = open_table(path)
    *other_rows, last_row = (row.cells for row in table)
    assert (last_row["flags"], last_row["note"]) == (SENSITIVE_FLAG, REASON)
    assert not any(SENSITIVE_PREFIX in row["note"] for row in other_rows)
    note_letter, last_letter = map(
        openpyxl.utils.get_column_letter, (table.columns.index("note") + 1, len(table.columns))
    )
    assert get_highlight_formulas(path) == [(f"A2:{last_letter}7", f'LEFT(${note_letter}2,10)="{SENSITIVE_PREFIX}"')]


def test_selection_does_not_depend_on_the_flag(checkpoint, class_table, monkeypatch):
    selected_ids = essay_tat.select(class_table, len(TEXTS), model=checkpoint)
    assert selected_ids[-1] != "a5"
    disable_detector(monkeypatch)
    assert essay_tat.select(class_table, len(TEXTS), model=checkpoint) == selected_ids


def test_marking_sheet_shows_an_unselected_essay_near_the_top(tat, checkpoint, tmp_path):
    (directory := tmp_path / "class").mkdir()
    for name, text in (TEXTS | {"a5": OVERLONG_ESSAY}).items():
        (directory / f"{name}.txt").write_text(text)
    for _ in range(2):  # the second run must recognize the first one's sheet as unedited
        result = tat("select", directory, "--count", 2, "--model", checkpoint, "--output", path := tmp_path / "o.xlsx")
        assert result.status == 0
    assert_closing_line(result, "a5.txt")
    table = open_table(path)
    rows = [row.cells for row in table]
    assert table.columns[:4] == ["to_mark", "id", "selection_note", "holistic"]
    assert rows[0]["selection_note"].startswith(SENSITIVE_POINTER)
    assert (rows[2]["id"], rows[2]["to_mark"]) == ("a5.txt", "") and rows[2]["selection_note"].startswith(REASON)
    assert get_highlight_formulas(path) == [("A2:E7", f'LEFT($C2,10)="{SENSITIVE_PREFIX}"')]
