"""The background analysis, recovery after a crash, and what deletion leaves on disk."""

import os
import subprocess
import sys
from pathlib import Path
from threading import Event

import pytest
from assignment_helpers import (
    CLASS_ROWS,
    RUBRIC,
    build_document,
    build_table,
    create_class,
    find_files_containing,
    get_summary,
    label_requested_essays,
    wait_until_idle,
)
from processes import TIMEOUT_SECONDS, start_process

from data_tat.errors import InputError
from essay_tat.selecting.features import iter_scored_features
from essay_tat.services.assignments.analysis import EssayAnalyzer
from essay_tat.services.assignments.service import AssignmentService
from essay_tat.services.errors import NotFoundError
from essay_tat.services.models import ModelLibrary, ModelRuntime

DISCLOSURE = "I want to kill myself."


def fail_download(*_):
    raise InputError("Could not download the encoder.")


@pytest.fixture
def analyzed_ids(monkeypatch):
    """The id of each essay whose analysis starts in this process."""
    essay_ids, analyze_essay = [], EssayAnalyzer.analyze_essay
    monkeypatch.setattr(
        EssayAnalyzer, "analyze_essay", lambda self, essay: essay_ids.append(essay.id) or analyze_essay(self, essay)
    )
    return essay_ids


def test_kill_during_a_job_and_edits_loses_nothing(service, runtime, monkeypatch, tiny_model_directories, analyzed_ids):
    with monkeypatch.context() as patch:
        patch.setattr(ModelLibrary, "load_scorer", fail_download)
        assignment_id = create_class(service)
    service.jobs.stop_thread()
    command = [sys.executable, Path(__file__).with_name("service_process.py"), service.data_directory, assignment_id]
    import_paths = os.pathsep.join(str(path) for path in Path(__file__).parents[1:3])
    options = {"stdout": subprocess.PIPE, "text": True, "env": os.environ | {"PYTHONPATH": import_paths}}
    with start_process([*command, *tiny_model_directories], **options) as process:
        lines = [process.stdout.readline() for _ in range(25)]
        process.kill()
        lines += process.stdout.readlines()

    with AssignmentService.open(service.data_directory, runtime) as restarted:
        wait_until_idle(restarted)
        view = restarted.get_assignment(assignment_id)
        assert (view.job.state, view.job.done_count, view.can_export_model) == ("done", 18, True)
        assert analyzed_ids == [essay.id for essay in view.essays[3:]]
        for essay_id, index in (map(int, line.split()) for line in lines if line.endswith("\n")):
            detail = restarted.get_essay(assignment_id, essay_id)
            assert detail.summary.scores["Ideas"].value == 1 + essay_id % 5
            assert f"Comment {index}." in [comment.record["text"] for comment in detail.comments]
    assert len(lines) >= 25 and all(lines)


def test_feedback_appears_essay_by_essay_and_a_cancelled_job_resumes(service, monkeypatch):
    is_blocked, may_continue, analyze_essay = Event(), Event(), EssayAnalyzer.analyze_essay

    def analyze_after_event(analyzer, essay):
        if essay.source_id == "002":
            is_blocked.set()
            may_continue.wait(TIMEOUT_SECONDS)
        return analyze_essay(analyzer, essay)

    monkeypatch.setattr(EssayAnalyzer, "analyze_essay", analyze_after_event)
    assignment_id = service.create_assignment("Harbours", RUBRIC)
    service.imports.add_files(assignment_id, [build_table(CLASS_ROWS[:6], ["id", "essay"])])
    essay_ids = service.imports.commit_import(assignment_id)
    assert is_blocked.wait(TIMEOUT_SECONDS)
    assert service.jobs.get_status(assignment_id).message == "Reading the essays: 2 of 6 essays done."
    assert service.get_essay(assignment_id, essay_ids[1]).comments
    service.jobs.cancel_job(assignment_id)
    service.delete_essay(assignment_id, essay_ids[2])
    may_continue.set()
    wait_until_idle(service)
    status = service.jobs.get_status(assignment_id)
    assert (status.state, status.done_count, status.total_count) == ("cancelled", 2, 5)
    with pytest.raises(InputError, match="3 essays left to read"):
        service.export_file(assignment_id, "handouts")
    service.jobs.resume_job(assignment_id)
    wait_until_idle(service)
    assert service.jobs.get_status(assignment_id).message == "Read 5 essays."


def test_sensitive_content_is_flagged_even_if_no_model_loads(service, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ModelLibrary, "load_scorer", fail_download)
        assignment_id = create_class(service, [{"id": "a", "essay": f"{CLASS_ROWS[0]['essay']} {DISCLOSURE}"}])
    view = service.get_assignment(assignment_id)
    assert (view.job.state, view.job.message) == (
        "failed",
        "Stopped after 0 of 1 essay. Could not download the encoder.",
    )
    assert view.essays[0].sensitive_passages == [DISCLOSURE] and "sensitive_content" in view.essays[0].review_reasons
    service.jobs.resume_job(assignment_id)
    wait_until_idle(service)
    assert DISCLOSURE in service.export_file(assignment_id, "report").content.decode()
    assert "myself" not in service.export_file(assignment_id, "handouts").content.decode()


def test_failure_on_one_essay_does_not_stop_the_others_and_can_be_retried(service, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "essay_tat.services.assignments.analysis.iter_scored_features",
            lambda scorer, texts: 1 / 0 if texts == [CLASS_ROWS[0]["essay"]] else iter_scored_features(scorer, texts),
        )
        assignment_id = create_class(service, CLASS_ROWS[:2])
    failed, other = service.get_assignment(assignment_id).essays
    assert "ZeroDivisionError" in failed.error and other.error is None
    service.jobs.resume_job(assignment_id)
    wait_until_idle(service)
    assert get_summary(service, assignment_id, failed.id).error is None


def test_analyses_are_kept_across_restarts_and_recomputed_after_an_upgrade(service, monkeypatch, analyzed_ids):
    assignment_id = create_class(service)
    expected_essays = label_requested_essays(service, assignment_id).essays
    for version, analysis_count in ((None, 18), ("99.0.0", 36)):
        if version:
            monkeypatch.setattr("essay_tat.services.models.__version__", version)
        with AssignmentService.open(service.data_directory, ModelRuntime()) as restarted:
            assert restarted.get_assignment(assignment_id).info.labeled_count == 6
            wait_until_idle(restarted)
            assert restarted.get_assignment(assignment_id).essays == expected_essays
        assert len(analyzed_ids) == analysis_count


def test_deletion_leaves_no_text_on_disk(service, tmp_path):
    markers = [f"Zyx{first}{second}word" for first in "abc" for second in "abcdef"]
    rows = [
        row | {"id": f"id{marker}", "essay": f"The {marker} went. {row['essay'] * (1 + index % 3 * 6)} Then {marker}."}
        for index, (row, marker) in enumerate(zip(CLASS_ROWS, markers, strict=True))
    ]
    kept_id, assignment_id = create_class(service, CLASS_ROWS[:2]), create_class(service, rows, None)
    essay_ids = [essay.id for essay in service.get_assignment(assignment_id).essays]
    for essay_id, marker in zip(essay_ids, markers, strict=True):
        service.edits.add_comment(assignment_id, essay_id, "own", "strength", f"I like {marker}.")
    for kind in ("xlsx", "handouts", "report"):
        service.export_file(assignment_id, kind)
    assert b"Zyx" not in service.export_file(assignment_id, "model").content

    for essay_id, marker in list(zip(essay_ids, markers, strict=True))[::4]:
        assert find_files_containing(tmp_path, marker)
        service.delete_essay(assignment_id, essay_id)
        assert not find_files_containing(tmp_path, marker)
    service.imports.add_files(assignment_id, [build_document(f"{name}.txt", f"Zyx{name} text.") for name in "pq"])
    service.imports.remove_file(assignment_id, "p.txt")
    assert not find_files_containing(tmp_path, "Zyxp")
    service.imports.set_handout(assignment_id, build_document("handout.txt", "Write about Zyxhandout."))
    for _ in range(2):
        service.delete_assignment(assignment_id)
    assert not find_files_containing(tmp_path, "Zyx")
    assert [info.id for info in service.list_assignments()] == [kept_id]
    with pytest.raises(NotFoundError):
        service.get_assignment(assignment_id)
