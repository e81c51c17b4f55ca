"""`ScoringJob`, without an interface."""

import csv
import json

import pytest
import tiny

from data_tat.errors import InputError, Message, Parameter
from data_tat.essays import Essay, EssayCollection
from essay_tat.flag_summary import DOMAIN_MISMATCH_WARNING
from essay_tat.reports.writers import write_results
from essay_tat.results import MAX_LOOKAHEAD_RESULTS, score_essays
from essay_tat.services.scoring import ScoringJob, resolve_methods


def test_write_outputs_counts_once_and_words_errors_for_the_interface(scorer, tmp_path):
    error = Message(t"Check {Parameter('text_column')}.")
    essays = EssayCollection(parts=[lambda: [Essay("a", tiny.generate_essay()), Essay("b", None, error)]])
    failures = []
    job = ScoringJob(
        scorer, essays, format_parameter=lambda parameter: parameter.name.upper(), on_failure=failures.append
    )
    job.write_outputs(tmp_path / f"out.{extension}" for extension in ("jsonl", "csv", "html"))

    expected_error = "Check TEXT_COLUMN."
    assert (job.summary.scored_count, job.summary.failed_count) == (1, 1)
    assert [(result.essay.id, result.record["error"]) for result in failures] == [("b", expected_error)]
    records = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert records[0] == {"id": "a", **scorer(tiny.generate_essay())}
    assert records[1]["error"] == expected_error
    assert list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))[1]["note"] == expected_error
    assert expected_error in (tmp_path / "out.html").read_text("utf-8")


def write_gradebook_rows(scorer, essays, path):
    ScoringJob(scorer, EssayCollection(parts=[essays.copy])).write_output(path)
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_gradebook_columns_follow_the_rubric_order(scorer, tmp_path):
    (row,) = write_gradebook_rows(scorer, [Essay("a", tiny.generate_essay())], tmp_path / "out.csv")
    traits = "Total", "Ideas", "Grammar"
    assert [column for column in row if not column.endswith("_level")] == [
        "id",
        *(f"{trait}_{key}" for key in ("score", "raw") for trait in traits),
        *("model", "revision", "flags", "note"),
        *(f"{trait}_{key}" for trait in traits for key in ("low", "high")),
    ]


@pytest.mark.parametrize("unnamed_count", [1, MAX_LOOKAHEAD_RESULTS])
def test_gradebook_has_the_name_beside_the_id(scorer, tmp_path, unnamed_count):
    essays = [*[Essay("a", None, "Unreadable.")] * unnamed_count, Essay("b", tiny.generate_essay(), name="Ida Marsh")]
    rows = write_gradebook_rows(scorer, essays, tmp_path / "out.csv")
    assert [list(row.items())[:2] for row in rows[-2:]] == [
        [("id", "a"), ("name", "")],
        [("id", "b"), ("name", "Ida Marsh")],
    ]


def test_class_warnings_are_on_every_row(scorer, tmp_path, monkeypatch):
    monkeypatch.setitem(scorer.model.config.verdict, "warning", "Unproven.")
    essays = [Essay(name, tiny.generate_essay()) for name in "abc"] + [Essay("d", None, "Unreadable.")]
    results = list(score_essays(scorer, essays))
    for result in results[:3]:
        result.record["flags"] = ["off_topic"]
    write_results(tmp_path / "out.csv", results, scorer.model.config, EssayCollection())
    notes = [row["note"] for row in csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())]
    class_note = f"{DOMAIN_MISMATCH_WARNING} Unproven."
    assert notes == [class_note] * 3 + [f"Unreadable. {class_note}"]


def test_output_that_is_edited_during_the_job_is_kept(scorer, tmp_path):
    def iter_essays():
        yield Essay("a", tiny.generate_essay())
        (tmp_path / "out.csv").write_text("id,mark\na,4\n")

    with pytest.raises(InputError, match="overwrite"):
        ScoringJob(scorer, EssayCollection(parts=[iter_essays])).write_output(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "id,mark\na,4\n"


@pytest.mark.parametrize(
    ("requested_methods", "for_report", "expected"),
    [
        ([], False, []),
        ([None], False, ["evidence"]),
        ([], True, ["evidence", "attention"]),
        (["attention", "ig"], True, ["attention", "ig", "evidence"]),
    ],
)
def test_resolve_methods_keeps_the_primary_method_first(scorer, requested_methods, for_report, expected):
    assert resolve_methods(scorer.model.config, requested_methods, for_report=for_report) == expected
