"""The entry point to assignments, for any user interface."""

import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from configuration_tat import Rubric, TATConfig
from data_tat.errors import InputError, ParameterFormatter
from data_tat.essays import Essay, EssayCollection
from data_tat.temporary_directories import create_private_directory, remove_abandoned_private_directories
from essay_tat.checkpoints.saving import build_model_archive
from essay_tat.resources import GENERAL_MODEL
from essay_tat.results import Result
from essay_tat.services.assignments.class_summary import ClassSummary
from essay_tat.services.assignments.edits import EssayEditor, normalize_name
from essay_tat.services.assignments.essay_feedback import FeedbackComposer
from essay_tat.services.assignments.exports import AssignmentExporter, format_file_stem
from essay_tat.services.assignments.fitting import ModelFitter
from essay_tat.services.assignments.imports import ImportService
from essay_tat.services.assignments.jobs import JobRunner, mark_running
from essay_tat.services.assignments.label_requests import add_requests, plan_requests
from essay_tat.services.assignments.records import (
    AssignmentInfo,
    AssignmentView,
    EssayDetail,
    ExportedFile,
    ExportKind,
)
from essay_tat.services.assignments.repository import ASSIGNMENT_COLUMNS, AssignmentRepository, get_expected_length
from essay_tat.services.assignments.rubric_changes import replace_rubric
from essay_tat.services.assignments.rubrics import DEFAULT_RUBRIC, decode_rubric, encode_rubric
from essay_tat.services.models import ModelInfo, ModelLibrary, ModelRuntime
from essay_tat.services.scoring import ScoringJob, resolve_methods
from essay_tat.storage.database import Database, Row, Transaction, get_default_data_directory

MODELS_DIRECTORY_NAME = "imported-models"
ASSIGNMENT_ID_PATTERN = re.compile(r"[\w-]{1,64}", re.ASCII)
# By kind, what follows the assignment's name in the file's name, and the MIME type.
EXPORT_TYPES = {
    "xlsx": ("gradebook.xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    "csv": ("gradebook.csv", "text/csv; charset=utf-8"),
    "handouts": ("handouts.html", "text/html; charset=utf-8"),
    "report": ("report.html", "text/html; charset=utf-8"),
    "model": ("model.zip", "application/zip"),
}


class AssignmentService:
    """The assignments in one data directory. Create it with `open`.

    Methods block, are thread-safe, and can be repeated without harm. Those that take an `assignment_id` or an
    `essay_id` raise `NotFoundError` if it does not exist, and any may raise `StorageError`.

    Args:
        data_directory: The directory of the database and the imported models.
        runtime: The loaded weights.
        models: As `ModelLibrary`'s `extra_models`.

    Attributes:
        data_directory: That directory, as an absolute path.
        models: The models on offer.
        jobs: The background analysis.
        imports: Adds essays.
        edits: Changes labels, comments, errors and names.
    """

    def __init__(self, data_directory: Path, runtime: ModelRuntime, models: Sequence[str]) -> None:
        self._database = Database(data_directory)
        self.data_directory = self._database.path.parent
        self.models = ModelLibrary(self.data_directory / MODELS_DIRECTORY_NAME, runtime, models)
        self._repository = AssignmentRepository(self._database, self.models)
        self._fitter = ModelFitter(self._repository)
        self.jobs = JobRunner(self._repository, self._fitter)
        self.imports = ImportService(self._repository, self.jobs)
        self.edits = EssayEditor(self._repository)

    @classmethod
    @contextmanager
    def open(
        cls, data_directory: Path | None = None, runtime: ModelRuntime | None = None, models: Sequence[str] = ()
    ) -> Iterator[Self]:
        """Open a data directory, and run its unfinished jobs in the background until the block ends.

        Args:
            data_directory: The directory, or None for the user's data directory.
            runtime: The loaded weights, or None to load them at the default precision.
            models: Directories, ZIP files or Hub ids of models to offer beside the built-in and imported ones.

        Raises:
            InputError: If the directory is unusable or from a newer release, or one of `models` cannot be loaded.
        """
        remove_abandoned_private_directories()  # a killed process may have left uploads or exports there
        service = cls(data_directory or get_default_data_directory(), runtime or ModelRuntime(), models)
        service.jobs.start_thread()
        try:
            yield service
        finally:
            service.jobs.stop_thread()

    def list_assignments(self) -> list[AssignmentInfo]:
        """Return the assignments, the newest first."""
        with self._database.begin_read() as transaction:
            rows = transaction.select_rows("assignments", ASSIGNMENT_COLUMNS)
            return [_read_info(transaction, row) for row in reversed(rows)]

    def create_assignment(
        self,
        name: str,
        rubric: Rubric | None = None,
        expected_length: float | None = None,
        model: str | None = None,
        assignment_id: str | None = None,
    ) -> str:
        """Create an assignment without essays.

        Args:
            name: Its name, which also names its exports and its model.
            rubric: The traits to label, or None for one overall trait. With `model`, that model's rubric is used.
            expected_length: The length in words, or None to use the class's median.
            model: The id of a model that scores it without being refitted, or None to learn from the labels.
            assignment_id: A random identifier from the caller. If it exists, nothing changes.

        Returns:
            The assignment's id.

        Raises:
            InputError: If `name` is blank or too long, `assignment_id` is malformed, or `model` is not on offer.
            ConfigError: If `expected_length` is invalid.
        """
        assignment_id = assignment_id or secrets.token_hex(8)
        if not ASSIGNMENT_ID_PATTERN.fullmatch(assignment_id):
            raise InputError(f"assignment_id must match {ASSIGNMENT_ID_PATTERN.pattern}, got {assignment_id!r}.")
        row = {
            "id": assignment_id,
            "name": _validate_name(name),
            "rubric": encode_rubric(self.models.get_info(model).rubric if model else rubric or DEFAULT_RUBRIC),
            "expected_length": self._validate_length(expected_length),
            "model": model or None,
            "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        with self._database.begin_write() as transaction:
            transaction.upsert_row("assignments", row)
        return assignment_id

    def get_info(self, assignment_id: str) -> AssignmentInfo:
        """Return an assignment's settings, without loading its essays."""
        with self._repository.begin_read(assignment_id) as (transaction, row):
            return _read_info(transaction, row)

    def get_assignment(self, assignment_id: str) -> AssignmentView:
        """Return an assignment and its class. If a label has changed, the model is refitted first."""
        job = self.jobs.get_status(assignment_id)  # first, so that its revision is never newer than the essays
        state = self._fitter.load_fitted_state(assignment_id)
        summary = ClassSummary(state)
        requested = [(essay.request_index, essay.id) for essay in state.essays.values() if state.is_withheld(essay)]
        return AssignmentView(
            info=self.get_info(assignment_id),
            job=job,
            essays=list(summary.essays.values()),
            requested_ids=[essay_id for _, essay_id in sorted(requested)],
            agreement=summary.compute_agreement(),
            verdict=state.verdict,
            warnings=summary.collect_warnings(),
            notes=state.row["notes"],
            can_export_model=state.fit is not None,
            has_failed_analyses=any(essay.analysis and essay.analysis.is_retryable for essay in state.essays.values()),
        )

    def get_essay(self, assignment_id: str, essay_id: int) -> EssayDetail:
        """Return an essay with its feedback. One whose scores are withheld does not wait for a refit."""
        state = self._repository.load_state(assignment_id)
        if not state.is_withheld(state.get_essay(essay_id)):
            state = self._fitter.load_fitted_state(assignment_id)
        return FeedbackComposer(self._repository, state).compose_detail(essay_id)

    def explain_essay(self, assignment_id: str, essay_id: int, method: str | None = None) -> tuple[Result, TATConfig]:
        """Encode an essay again, and attribute the model's scores to its words. The teacher's labels play no part.

        Args:
            assignment_id: The assignment.
            essay_id: The essay.
            method: The primary explanation method, or None for the model's default.

        Returns:
            The result and the model's config, for `render_report`. Until there is a fit, the model is `general`.

        Raises:
            InputError: If the essay's scores are withheld, or the model cannot be loaded.
            ConfigError: If the model does not support `method`.
        """
        state = self._fitter.load_fitted_state(assignment_id)
        if state.is_withheld(essay := state.get_essay(essay_id)):
            raise InputError("The model's scores for this essay are hidden until you mark it or skip it.")
        if state.fit:
            scorer = self._fitter.build_checkpoint(state).create_pipeline(device=self._repository.models.runtime.device)
        else:
            scorer = self.models.load_scorer(state.row["model"] or GENERAL_MODEL, get_expected_length(state.row))
        essays = [Essay(essay.source_id, essay.text, essay.error, name=essay.name)]
        methods = resolve_methods(scorer.model.config, [method], for_report=True)
        with ScoringJob(scorer, EssayCollection(parts=[essays.copy]), methods).stream_results() as results:
            return next(results), scorer.model.config

    def request_labels(self, assignment_id: str, count: int) -> None:
        """Request the labels of further essays until `count` are waiting, or no analyzed essay is left."""
        state = self._repository.load_state(assignment_id)
        essay_ids = plan_requests(state, count - sum(map(state.is_withheld, state.essays.values())), self.models)
        with self._repository.begin_change(assignment_id) as (transaction, _):
            add_requests(transaction, assignment_id, essay_ids)

    def rename_assignment(self, assignment_id: str, name: str) -> None:
        """Set an assignment's `name`.

        Raises:
            InputError: If it is blank or too long.
        """
        with self._repository.begin_change(assignment_id) as (transaction, _):
            transaction.update_rows("assignments", {"id": assignment_id}, name=_validate_name(name))

    def set_expected_length(self, assignment_id: str, expected_length: float | None) -> None:
        """Set the length in words, or None for the class's median. A change analyzes the essays again.

        Raises:
            ConfigError: If `expected_length` is invalid.
        """
        expected_length = self._validate_length(expected_length)
        with self._repository.begin_change(assignment_id) as (transaction, row):
            if expected_length != row["expected_length"]:
                transaction.update_rows("assignments", {"id": assignment_id}, expected_length=expected_length)
                mark_running(transaction, assignment_id)
        self.jobs.notify_thread()

    def set_rubric(self, assignment_id: str, rubric: Rubric, renamed_traits: Mapping[str, str] | None = None) -> None:
        """Replace an assignment's rubric, keeping every label.

        Args:
            assignment_id: The assignment.
            rubric: The new rubric.
            renamed_traits: New trait names, by old name.

        Raises:
            InputError: If that would invalidate a label, or the rubric is that of a chosen model.
        """
        with self._repository.begin_change(assignment_id) as (transaction, row):
            if rubric == (state := self._repository.read_state(transaction, row)).rubric:
                return
            if row["model"]:
                raise InputError("The rubric is that of the assignment's model. To change it, choose no model.")
            replace_rubric(transaction, state, rubric, renamed_traits or {})

    def set_model(self, assignment_id: str, model: str | None) -> None:
        """Score with the model whose id is `model`, on its rubric, or learn from the labels if it is None.

        Raises:
            InputError: If `model` is not on offer, or its rubric would invalidate a label.
        """
        rubric = self.models.get_info(model).rubric if model else None
        with self._repository.begin_change(assignment_id) as (transaction, row):
            state = self._repository.read_state(transaction, row)
            if (model or None) != row["model"] or rubric not in (None, state.rubric):
                replace_rubric(transaction, state, rubric or state.rubric, {})
                for essay_id in state.essays:  # they are the previous model's
                    transaction.delete_rows("predictions", essay_id=essay_id)
                transaction.update_rows("assignments", {"id": assignment_id}, model=model or None)
                mark_running(transaction, assignment_id)
        self.jobs.notify_thread()

    def delete_assignment(self, assignment_id: str) -> None:
        """Erase an assignment from the disk, with its essays, labels, uploads and fit, if it exists."""
        with self._database.begin_write(erase=True) as transaction:
            transaction.delete_rows("assignments", id=assignment_id)

    def delete_essay(self, assignment_id: str, essay_id: int) -> None:
        """Erase one draft from the disk, if it exists, with its labels, its comments and the fit that saw it."""
        with self._repository.begin_change(assignment_id, erase=True) as (transaction, _):
            if essay := transaction.select_row("essays", "previous_id", id=essay_id, assignment_id=assignment_id):
                next_draft = transaction.select_row("essays", "id", previous_id=essay_id)
                transaction.delete_rows("essays", id=essay_id)
                if next_draft:
                    transaction.update_rows("essays", next_draft, **essay)
                transaction.delete_rows("fits", assignment_id=assignment_id)
                # The readers' notes name essays and quote passages, and do not say which essay each is about.
                transaction.update_rows("assignments", {"id": assignment_id}, notes=[])

    def export_file(
        self, assignment_id: str, kind: ExportKind, format_parameter: ParameterFormatter = str
    ) -> ExportedFile:
        """Build a file to download.

        Args:
            assignment_id: The assignment.
            kind: A gradebook's format, "handouts", "report" or "model".
            format_parameter: Words the parameter references in errors, notes and warnings.

        Raises:
            InputError: If `kind` is unknown, the assignment has no essays, a page would lack an essay's feedback, or
                there is no fit to export.
        """
        if kind not in EXPORT_TYPES:
            raise InputError(f"Unknown export {kind!r}; use one of {', '.join(EXPORT_TYPES)}.")
        self.jobs.get_status(assignment_id)  # restarts an analysis that is out of date
        if not (state := self._fitter.load_fitted_state(assignment_id)).essays:
            raise InputError(f"{state.row['name']!r} has no essays yet. Add some first.")
        stem, (suffix, media_type) = format_file_stem(state.row["name"]), EXPORT_TYPES[kind]
        exporter = AssignmentExporter(self._repository, state, format_parameter, self._fitter.compute_revision(state))
        match kind:
            case "model":
                content = build_model_archive(self._fitter.build_checkpoint(state, fit_flags=True), f"{stem}-model")
            case "handouts":
                content = exporter.render_handouts().encode()
            case "report":
                content = exporter.render_report().encode()
            case _:
                content = exporter.build_gradebook(f".{kind}")
        return ExportedFile(f"{stem}-{suffix}", media_type, content)

    def save_model(self, assignment_id: str) -> ModelInfo:
        """Add the assignment's current model to `models`. Errors are those of `export_file`."""
        exported_file = self.export_file(assignment_id, "model")
        with create_private_directory() as directory:
            (path := directory / "model.zip").write_bytes(exported_file.content)
            return self.models.import_archive(path, exported_file.name)

    def delete_model(self, model_id: str) -> None:
        """Delete an imported model, if it exists.

        Raises:
            InputError: If an assignment is scored with it.
        """
        with self._database.begin_write() as transaction:
            if rows := transaction.select_rows("assignments", "name", model=model_id):
                names = ", ".join(repr(row["name"]) for row in rows)
                raise InputError(f"The model scores {names}. Choose another model there first.")
            self.models.remove_imported_model(model_id)

    def _validate_length(self, expected_length: float | None) -> float | None:
        config = self.models.get_config(GENERAL_MODEL)
        return None if expected_length is None else config.resolve_expected_length(expected_length)


def _validate_name(name: str) -> str:
    if (normalized_name := normalize_name(name)) is None:
        raise InputError("Give the assignment a name.")
    return normalized_name


def _read_info(transaction: Transaction, row: Row) -> AssignmentInfo:
    (counts,) = transaction.execute(
        "SELECT count(*) AS essay_count, count(*) FILTER (WHERE EXISTS (SELECT 1 FROM labels WHERE essay_id = id)) "
        "AS labeled_count FROM essays WHERE assignment_id = ?",
        row["id"],
    )
    return AssignmentInfo(
        **{name: row[name] for name in ("id", "name", "expected_length", "model", "handout_name", "created_at")},
        **counts,
        rubric=decode_rubric(row["rubric"]),
        has_staged_import=transaction.select_row("import_files", "name", assignment_id=row["id"]) is not None,
    )
