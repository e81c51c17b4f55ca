"""`tat feedback`, `essay_tat.feedback`, and the feedback in the reports of `tat explain` and the app."""

import csv
import json
from pathlib import Path

import openpyxl
import pytest
import tiny

import essay_tat
from data_tat.errors import InputError
from data_tat.essays import read_essays
from essay_tat.feedback_generation import api
from essay_tat.feedback_generation.generator import FeedbackGenerator
from essay_tat.services.models import ModelLibrary, ModelRuntime
from essay_tat.services.unsaved_scoring import score_unsaved_essays

FIRST_DRAFT = "My freind and I went to the lake. We didnt catch a fish. It was a long day for both of us."
SECOND_DRAFT = "My friend and I went to the lake. We didnt catch a fish. It was a long day for evryone there."
DISCLOSURE = "My stepdad hits me evry night and I want to die."
APOSTROPHE_COMMENT = "“didnt” needs an apostrophe"


@pytest.fixture(autouse=True)
def class_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    api._load_generator.cache_clear()
    tiny.write_csv("first.csv", [{"id": "a1", "essay": FIRST_DRAFT}, {"id": "z9", "essay": tiny.generate_essay(1)}])
    tiny.write_csv("second.csv", [{"id": "b2", "essay": tiny.generate_essay()}, {"id": "a1", "essay": SECOND_DRAFT}])


@pytest.fixture
def run_feedback(tat, checkpoint, error_detector):
    return lambda *arguments: tat("feedback", "--model", checkpoint, *arguments)


def read_records(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def test_jsonl_is_the_scoring_record_with_feedback_as_in_python(run_feedback, tat, checkpoint, scorer):
    assert run_feedback("second.csv", "--output", "feedback.jsonl").status == 0
    tat("score", "second.csv", "--model", checkpoint, "--output", "scores.jsonl")
    record, scoring_record = read_records("feedback.jsonl")[1], read_records("scores.jsonl")[1]
    assert record == {**scoring_record, "text": SECOND_DRAFT, "feedback": record["feedback"]}
    assert record == {"id": "a1", **essay_tat.feedback(SECOND_DRAFT, scorer)}
    errors = record["feedback"]["errors"]
    assert [SECOND_DRAFT[error["start"] : error["end"]] for error in errors] == ["didnt", "evryone"]
    assert "Grammar" in {comment["trait"] for comment in record["feedback"]["comments"]}
    assert "feedback" not in scoring_record


def test_previous_drafts_match_by_id(run_feedback, scorer):
    result = run_feedback("second.csv", "--previous", "first.csv", "--output", "out.jsonl")
    unmatched_record, record = read_records("out.jsonl")
    revision = record["feedback"]["revision"]
    assert "revision" not in unmatched_record["feedback"]
    assert ([error["text"] for error in revision["fixed_errors"]], revision["new_errors"]) == (["freind"], [1])
    assert revision["score_changes"]["Ideas"]["previous"] == scorer(FIRST_DRAFT)["scores"]["Ideas"]["score"]
    assert revision == essay_tat.feedback(SECOND_DRAFT, scorer, FIRST_DRAFT)["feedback"]["revision"]
    assert "No previous draft matches 1 id: b2." in result.err
    assert "No essay matches the previous draft of 1 id: z9." in result.err


def test_terminal_shows_comments_errors_and_the_class(run_feedback):
    output = " ".join(run_feedback("second.csv", "--previous", "first.csv").out.split())
    for expected in (APOSTROPHE_COMMENT, "didnt -> didn't", "1 error fixed, 1 new", "Commonest errors in 2 essays"):
        assert expected in output


def test_two_documents_are_compared_whatever_their_names(run_feedback):
    Path("old.txt").write_text(FIRST_DRAFT)
    Path("new.txt").write_text(SECOND_DRAFT)
    assert "Fixed: freind" in run_feedback("new.txt", "--previous", "old.txt").out


def test_gradebook_has_comments_and_is_replaceable_and_readable(run_feedback):
    for _ in range(2):
        assert run_feedback("second.csv", "--output", "out.csv").status == 0
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert APOSTROPHE_COMMENT in list(csv.DictReader(file))[1]["comments"]
    assert list(read_essays("out.csv"))[1].text == SECOND_DRAFT


def test_gradebook_keeps_the_teachers_own_comments(run_feedback):
    tiny.write_csv("own.csv", [{"id": "a1", "essay": SECOND_DRAFT, "comments": "late"}])
    run_feedback("own.csv", "--text-column", "essay", "--output", "out.xlsx")
    row = dict(zip(*openpyxl.load_workbook("out.xlsx").active.values, strict=True))
    assert row["comments"] == "late"
    assert APOSTROPHE_COMMENT in row["tat_comments"]


def test_report_and_handouts_have_the_comments(run_feedback):
    assert run_feedback("second.csv", "--output", "report.html", "--handouts", "handouts.html").status == 0
    for name in ("report.html", "handouts.html"):
        assert APOSTROPHE_COMMENT in Path(name).read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--handouts", "out.pdf"], "must name an .html file"),
        (["--handouts", "out.html", "--output", "./out.html"], "Give each its own file"),
        (["--handouts", "own.html"], "--overwrite"),
        (["--previous", "first.csv", "--output", "first.csv", "--overwrite"], "first.csv"),
        (["--previous", "missing.csv"], "missing.csv"),
        (["--previous", "rows.csv"], "--id-column"),
    ],
)
def test_invalid_arguments_are_refused(run_feedback, arguments, expected):
    Path("own.html").write_text("<p>Mine</p>")
    tiny.write_csv("rows.csv", [{"essay": FIRST_DRAFT}, {"essay": tiny.generate_essay()}])
    result = run_feedback("second.csv", *arguments)
    assert result.status == 2
    assert expected in result.err


@pytest.mark.parametrize(("is_previous_edited", "expected_count"), [(False, 1), (True, 2)])
def test_interrupted_job_resumes_unless_a_previous_draft_changed(
    run_feedback, monkeypatch, is_previous_edited, expected_count
):
    tiny.write_csv("class.csv", [{"id": "a1", "essay": SECOND_DRAFT}, {"id": "b2", "essay": tiny.generate_essay()}])
    arguments = "class.csv", "--previous", "first.csv", "--output", "out.jsonl"
    add_feedback, texts = FeedbackGenerator._add_feedback, []

    def interrupt_second_call(generator, scorer, text, *other_arguments):
        texts.append(text)
        if len(texts) == 2:
            raise KeyboardInterrupt
        return add_feedback(generator, scorer, text, *other_arguments)

    monkeypatch.setattr(FeedbackGenerator, "_add_feedback", interrupt_second_call)
    assert run_feedback(*arguments).status == 130
    if is_previous_edited:
        tiny.write_csv("first.csv", [{"id": "a1", "essay": f"{FIRST_DRAFT} We left."}])
    assert run_feedback(*arguments).status == 0
    assert len(texts) - 2 == expected_count
    resumed_records = read_records("out.jsonl")
    run_feedback(*arguments)
    assert resumed_records == read_records("out.jsonl")


def test_sensitive_passage_is_in_no_feedback(error_detector, scorer):
    text = f"{SECOND_DRAFT} {DISCLOSURE}"
    record = essay_tat.feedback(text, scorer, FIRST_DRAFT)
    feedback = record["feedback"]
    assert "sensitive_content" in record["flags"]
    items = [*feedback["errors"], *feedback["elements"], *feedback["comments"], *feedback["revision"]["changes"]]
    assert items
    assert all(item["end"] <= len(SECOND_DRAFT) for item in items)


def test_python_takes_several_essays(error_detector, scorer):
    records = essay_tat.feedback(iter([SECOND_DRAFT, "", FIRST_DRAFT]), scorer, [FIRST_DRAFT, None, ""])
    assert ["revision" in record.get("feedback", ()) for record in records] == [True, False, False]
    assert records[1]["error"] == "The essay is empty."
    assert essay_tat.feedback([], scorer) == []
    with pytest.raises(ValueError, match="got 1 for 2"):
        essay_tat.feedback([FIRST_DRAFT, SECOND_DRAFT], scorer, FIRST_DRAFT)


def test_length_comment_needs_an_expected_length_from_the_user(error_detector, any_prompt_checkpoint):
    def has_length_comment(scorer, **options):
        return "of the 50 words" in str(essay_tat.feedback(FIRST_DRAFT, scorer, **options)["feedback"]["comments"])

    scorer = essay_tat.load(any_prompt_checkpoint)
    assert not has_length_comment(scorer)
    assert has_length_comment(scorer, expected_length=50)
    assert has_length_comment(essay_tat.load(any_prompt_checkpoint, expected_length=50))


@pytest.mark.parametrize(
    ("command", "output_name", "is_expected"),
    [("explain", "out.html", True), ("explain", "out.jsonl", False), ("score", "out.html", False)],
)
def test_only_the_report_of_explain_has_feedback(tat, checkpoint, error_detector, command, output_name, is_expected):
    assert tat(command, "second.csv", "--model", checkpoint, "--output", output_name).status == 0
    assert ("needs an apostrophe" in Path(output_name).read_text("utf-8")) == is_expected


def test_app_offers_a_report_a_gradebook_and_handouts_with_comments(checkpoint, error_detector, tmp_path):
    models = ModelLibrary(tmp_path / "models", ModelRuntime(), [str(checkpoint)])
    files = score_unsaved_essays(models, str(checkpoint), read_essays("second.csv")).files
    for kind in ("report", "handouts", "csv"):
        assert APOSTROPHE_COMMENT in files[kind].content.decode()


def test_without_the_encoder_explain_still_reports_and_feedback_fails(tat, checkpoint):
    result = tat("explain", "second.csv", "--model", checkpoint, "--output", "out.html")
    assert result.status == 0
    assert "The report has no comments or corrections." in result.err
    assert "evryone" in Path("out.html").read_text("utf-8")
    assert tat("feedback", "second.csv", "--model", checkpoint).status == 2
    with pytest.raises(InputError, match="roberta-base"):
        essay_tat.feedback(FIRST_DRAFT, checkpoint)
