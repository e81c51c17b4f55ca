"""The background thread that analyzes essays. Its queue is the database, so it resumes wherever it was stopped."""

import logging
from contextlib import closing, suppress
from threading import Event, Thread

from data_tat.errors import InputError, Message
from data_tat.formatting import format_count
from essay_tat.resources import GENERAL_MODEL
from essay_tat.services.assignments.analysis import EssayAnalyzer
from essay_tat.services.assignments.fitting import ModelFitter
from essay_tat.services.assignments.label_requests import add_requests, count_initial_requests, plan_requests
from essay_tat.services.assignments.records import JobStatus
from essay_tat.services.assignments.repository import AssignmentRepository, AssignmentState, get_expected_length
from essay_tat.services.errors import NotFoundError
from essay_tat.storage.database import Transaction
from sensitive_tat import find_sensitive_spans

STOP_TIMEOUT_SECONDS = 10  # a download cannot be interrupted, and the thread has nothing to save
logger = logging.getLogger(__name__)


class JobRunner:
    """Analyzes the essays of every assignment whose job is "running", the smallest assignment first.

    Each essay's analysis is one transaction. If two processes share the database, they may both compute it.

    Args:
        repository: The assignments.
        fitter: Fits an assignment's model once its essays are analyzed.
    """

    def __init__(self, repository: AssignmentRepository, fitter: ModelFitter) -> None:
        self._repository, self._fitter = repository, fitter
        self._has_work, self._is_busy, self._is_stopping = Event(), False, False
        self._thread = Thread(target=self._run_jobs, name="essay-tat-jobs", daemon=True)

    def start_thread(self) -> None:
        """Start the thread, which first resumes the jobs that were running."""
        self.notify_thread()
        self._thread.start()

    def stop_thread(self) -> None:
        """Stop the thread after its current essay. Its jobs stay "running", for the next process."""
        self._is_stopping = True
        self.notify_thread()
        self._thread.join(STOP_TIMEOUT_SECONDS)

    def notify_thread(self) -> None:
        """Make the thread look for jobs. Call this after committing `mark_running`."""
        self._has_work.set()

    def get_status(self, assignment_id: str) -> JobStatus:
        """Return an assignment's progress. If an upgrade has made its analyses out of date, start its job.

        Raises:
            NotFoundError: If there is no `assignment_id`.
        """
        with self._repository.begin_read(assignment_id) as (transaction, row):
            done_count, total_count = self._repository.count_analyses(transaction, row)
        state, progress = row["job_state"], f"{done_count:,} of {format_count(total_count, 'essay')}"
        if state == "done" and done_count < total_count:
            with self._repository.begin_change(assignment_id) as (transaction, _):
                transaction.update_rows("assignments", {"id": assignment_id, "job_state": state}, job_state="running")
            return self.get_status(assignment_id)
        message: str = f"Read {format_count(total_count, 'essay')}."
        if state == "running":
            if not self._is_busy:  # the process that ran it may have died
                self.notify_thread()
            message = f"Reading the essays: {progress} done." if done_count < total_count else "Comparing the essays."
        elif state == "cancelled":
            message = f"Stopped after {progress}."
        elif state == "failed":
            message = Message(t"Stopped after {progress}. {row['error']}")
        return JobStatus(state, done_count, total_count, message, row["revision"])

    def cancel_job(self, assignment_id: str) -> None:
        """Stop an assignment's job, if it is running. The essays that are analyzed stay so.

        Raises:
            NotFoundError: If there is no `assignment_id`.
        """
        with self._repository.begin_change(assignment_id) as (transaction, _):
            transaction.update_rows("assignments", {"id": assignment_id, "job_state": "running"}, job_state="cancelled")

    def resume_job(self, assignment_id: str) -> None:
        """Continue a cancelled or failed job, and analyze again each essay whose analysis failed.

        Raises:
            NotFoundError: If there is no `assignment_id`.
        """
        with self._repository.begin_change(assignment_id) as (transaction, _):
            for row in transaction.select_essay_rows("analyses", assignment_id, "essay_id"):
                transaction.delete_rows("analyses", essay_id=row["essay_id"], is_retryable=True)
            mark_running(transaction, assignment_id)
        self.notify_thread()

    def _run_jobs(self) -> None:
        while not self._is_stopping:
            self._is_busy = False
            self._has_work.wait()
            self._is_busy = True
            self._has_work.clear()
            try:
                while not self._is_stopping and (assignment_id := self._select_next_job()):
                    with suppress(NotFoundError):
                        self._run_job(assignment_id)
            except Exception:  # the database is unusable, so the failure cannot be stored
                logger.exception("The background job stopped.")

    def _select_next_job(self) -> str | None:
        with self._repository.database.begin_read() as transaction:
            rows = transaction.execute(
                "SELECT id FROM assignments WHERE job_state = 'running' "
                "ORDER BY (SELECT count(*) FROM essays WHERE assignment_id = assignments.id), rowid LIMIT 1"
            )
        return rows[0]["id"] if rows else None

    def _run_job(self, assignment_id: str) -> None:
        try:
            state = self._repository.load_state(assignment_id)
            if all(essay.analysis for essay in state.essays.values()):
                self._finish_job(assignment_id)
            else:
                self._analyze_essays(state)
        except Exception as error:
            if not isinstance(error, InputError):
                logger.exception("The job of assignment %s failed.", assignment_id)
            with self._repository.begin_change(assignment_id) as (transaction, _):
                message = Message(error if isinstance(error, InputError) else f"{type(error).__name__}: {error}")
                transaction.update_rows("assignments", {"id": assignment_id}, job_state="failed", error=message)

    def _analyze_essays(self, state: AssignmentState) -> None:
        """Analyze the pending essays, until the job is cancelled, its settings change or another job comes first."""
        assignment_id, models = state.row["id"], self._repository.models
        scorer = models.load_scorer(state.row["model"] or GENERAL_MODEL, get_expected_length(state.row))
        feedback = models.runtime.load_feedback(scorer, [])
        analyzer = EssayAnalyzer(scorer, feedback.generator if feedback else None, state.row["model"] is None)
        essays = [essay for essay in state.essays.values() if essay.analysis is None]
        with scorer.model.assume_constant_weights():
            rows = (row for row in scorer.model.map_parallel(analyzer.analyze_essay, essays))
            with closing(rows):
                for essay, row in zip(essays, rows, strict=True):
                    sensitive_spans = find_sensitive_spans(essay.text)  # an upgrade may have changed the detector
                    with self._repository.begin_change(assignment_id) as (transaction, assignment):
                        if self._repository.compute_analysis_key(assignment) != state.analysis_key:
                            return
                        if transaction.select_row("essays", "id", id=essay.id):
                            transaction.update_rows("essays", {"id": essay.id}, sensitive_spans=sensitive_spans)
                            transaction.upsert_row(
                                "analyses", {"essay_id": essay.id}, analysis_key=state.analysis_key, **row
                            )
                    if self._is_stopping or self._select_next_job() != assignment_id:
                        return

    def _finish_job(self, assignment_id: str) -> None:
        """Request the first labels, and fit the model if there are labels already."""
        state = self._repository.load_state(assignment_id)
        essay_ids = plan_requests(state, count_initial_requests(state), self._repository.models)
        self._fitter.load_fitted_state(assignment_id)
        with self._repository.begin_change(assignment_id) as (transaction, row):
            done_count, total_count = self._repository.count_analyses(transaction, row)
            if done_count == total_count and row["job_state"] == "running":
                if not row["has_requested_labels"]:
                    add_requests(transaction, assignment_id, essay_ids)
                transaction.update_rows("assignments", {"id": assignment_id}, job_state="done")


def mark_running(transaction: Transaction, assignment_id: str) -> None:
    """Queue the job of `assignment_id`, in the `transaction` that gives it work, so that a crash loses neither."""
    transaction.update_rows("assignments", {"id": assignment_id}, job_state="running", error=None)
