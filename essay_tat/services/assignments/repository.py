"""Load an assignment's rows as objects, and change them under its revision counter."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from configuration_tat import Rubric, TATConfig
from essay_tat.distributed import compute_digest
from essay_tat.feedback_records import Span
from essay_tat.resources import GENERAL_MODEL
from essay_tat.services.assignments.rubrics import decode_rubric
from essay_tat.services.errors import NotFoundError
from essay_tat.services.models import ModelLibrary
from essay_tat.storage.database import Database, Row, Transaction
from pipeline_tat import Record, TraitScore

ASSIGNMENT_COLUMNS = (
    "id, name, rubric, expected_length, median_length, model, handout_name, notes, has_requested_labels, job_state, "
    "error, revision, created_at"
)
ESSAY_COLUMNS = (
    "id, previous_id, source_id, has_positional_id, name, group_key, prompt, request_index, is_reviewed, "
    "sensitive_spans, error, text"
)


@dataclass(frozen=True)
class StoredAnalysis:
    """What the background job stored for one essay, besides its feedback.

    Attributes:
        record: The record from `general`, or from the assignment's chosen model.
        fingerprint: The essay's `compute_fingerprint`.
        features: The essay's mean state and length features, from `encode_features`, or None if it has none.
        is_retryable: Whether a failure left it incomplete, so that `resume_job` analyzes the essay again.
    """

    record: Record
    fingerprint: str
    features: bytes | None
    is_retryable: bool


@dataclass
class StoredEssay:
    """A row of `essays`, with the rows that refer to it.

    Attributes:
        id: The row's key.
        previous_id: The previous draft, or None.
        source_id: The id from its table or its file name.
        has_positional_id: Whether `source_id` is only a row's position.
        name: The student's name, or None.
        group_key: Its value in the import's group column, or "".
        prompt: Its prompt, or "".
        request_index: Its position among the essays whose labels were requested, or None.
        is_reviewed: Whether the teacher has marked it as looked at.
        sensitive_spans: The passages that raise `sensitive_content`.
        error: Why it could not be read, or None.
        text: The essay, or "".
        labels: The teacher's labels, by trait name.
        predictions: The model's withheld scores at the time of its first label, by trait name.
        analysis: Its analysis, or None if it has none or that is out of date.
        draft_ids: The ids of its drafts, from the first to itself.
        is_superseded: Whether it has a later draft.
    """

    id: int
    previous_id: int | None
    source_id: str
    has_positional_id: bool
    name: str | None
    group_key: str
    prompt: str
    request_index: int | None
    is_reviewed: bool
    sensitive_spans: list[Span]
    error: str | None
    text: str
    labels: dict[str, float] = field(default_factory=dict)
    predictions: dict[str, float] = field(default_factory=dict)
    analysis: StoredAnalysis | None = None
    draft_ids: tuple[int, ...] = ()
    is_superseded: bool = False


@dataclass(frozen=True)
class StoredFit:
    """A row of `fits`. The keys of its scores are essay ids, as strings.

    Attributes:
        analysis_key: The key of the analyses that it was fitted on.
        labels_key: A hash of the rubric and the labels.
        class_key: A hash of the essays that had features.
        config: The fitted model's config, as a dict. It has no name and no flag thresholds yet.
        scores: Each essay's scores, as the fitted model gives them.
        held_out_scores: Each labeled essay's rounded scores from cross-validation, by trait name.
        notes: What the teacher should know about the fit.
        head: The head's state dict, in the safetensors format.
    """

    analysis_key: str
    labels_key: str
    class_key: str
    config: dict[str, Any]
    scores: dict[str, dict[str, TraitScore]]
    held_out_scores: dict[str, dict[str, float]]
    notes: list[str]
    head: bytes


@dataclass
class AssignmentState:
    """A consistent snapshot of one assignment.

    Attributes:
        row: Its `ASSIGNMENT_COLUMNS`.
        analysis_key: The key of up-to-date analyses, or None if its model is unavailable and any analysis is kept.
        essays: Its essays by id, in import order.
        fit: The latest fit, or None.
        model_config: The config of its chosen model, or None if it has none or that is unavailable.
        warnings: Why the fit could not be brought up to date.
    """

    row: Row
    analysis_key: str | None
    essays: dict[int, StoredEssay]
    fit: StoredFit | None
    model_config: TATConfig | None
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def rubric(self) -> Rubric:
        """The rubric that the teacher labels on."""
        return decode_rubric(self.row["rubric"])

    @property
    def verdict(self) -> dict[str, Any] | None:
        """The verdict of the model that gives the scores on `rubric`, or None."""
        if self.model_config:
            return self.model_config.verdict
        return self.fit.config["verdict"] if self.fit else None

    def get_essay(self, essay_id: int) -> StoredEssay:
        """Return one of `essays`.

        Raises:
            NotFoundError: If the assignment has no `essay_id`.
        """
        if essay_id not in self.essays:
            raise build_missing_essay_error(essay_id)
        return self.essays[essay_id]

    def get_model_scores(self, essay: StoredEssay) -> dict[str, TraitScore]:
        """Return the model's scores for `essay` on `rubric`, even if they are withheld. There may be none."""
        if self.row["model"] is None:
            return self.fit.scores.get(str(essay.id), {}) if self.fit else {}
        scores = essay.analysis.record["scores"] if essay.analysis else None
        # A chosen model's files may have been replaced by those of a model with another rubric.
        has_same_rubric = self.model_config is None or self._has_model_rubric
        return scores if scores and has_same_rubric else {}

    @cached_property
    def _has_model_rubric(self) -> bool:
        return self.model_config is not None and self.model_config.rubric == self.rubric

    def get_labels(self, essay: StoredEssay) -> dict[str, float]:
        """Return the labels of `essay`, with the total of its parts unless the teacher gave another."""
        total = self.rubric.total
        if total is None or not essay.labels.keys() >= total.weights.keys():
            return essay.labels
        return {total.trait: compute_total(self.rubric, essay.labels), **essay.labels}

    def is_labeled(self, essay: StoredEssay) -> bool:
        """Return whether `essay` has a label for every trait."""
        return self.get_labels(essay).keys() >= set(self.rubric.names)

    def is_withheld(self, essay: StoredEssay) -> bool:
        """Return whether the labels of `essay` are requested and incomplete, so that no score may be shown for it."""
        return essay.request_index is not None and not self.is_labeled(essay)


class AssignmentRepository:
    """Reads and writes assignments.

    Args:
        database: The database.
        models: The library, whose models determine whether an analysis is up to date.
    """

    def __init__(self, database: Database, models: ModelLibrary) -> None:
        self.database, self.models = database, models

    @contextmanager
    def begin_read(self, assignment_id: str) -> Iterator[tuple[Transaction, Row]]:
        """Yield a read transaction and the assignment's `ASSIGNMENT_COLUMNS`.

        Raises:
            NotFoundError: If there is no `assignment_id`.
        """
        with self.database.begin_read() as transaction:
            yield transaction, select_assignment(transaction, assignment_id)

    @contextmanager
    def begin_change(self, assignment_id: str, erase: bool = False) -> Iterator[tuple[Transaction, Row]]:
        """Yield a write transaction that increases the assignment's revision, and its `ASSIGNMENT_COLUMNS`.

        Args:
            assignment_id: The assignment.
            erase: As for `Database.begin_write`.

        Raises:
            NotFoundError: If there is no `assignment_id`.
        """
        with self.database.begin_write(erase) as transaction:
            row = select_assignment(transaction, assignment_id)
            transaction.update_rows("assignments", {"id": assignment_id}, revision=row["revision"] + 1)
            yield transaction, row

    def compute_analysis_key(self, row: Row) -> str | None:
        """Return the `AssignmentState.analysis_key` of the assignment `row`."""
        digest = self.models.get_digest(row["model"] or GENERAL_MODEL)
        return digest and compute_digest(digest, row["model"], row["expected_length"], get_expected_length(row))

    def count_analyses(self, transaction: Transaction, row: Row) -> tuple[int, int]:
        """Return the number of essays of the assignment `row` that have an up-to-date analysis, and of all of them."""
        (counts,) = transaction.execute(
            "SELECT count(essay_id) AS done, count(*) AS total FROM essays LEFT JOIN analyses "
            "ON essay_id = id AND analysis_key = coalesce(?, analysis_key) WHERE assignment_id = ?",
            self.compute_analysis_key(row),
            row["id"],
        )
        return counts["done"], counts["total"]

    def load_state(self, assignment_id: str) -> AssignmentState:
        """Return `read_state` in a transaction of its own. Errors are those of `begin_read`."""
        with self.begin_read(assignment_id) as (transaction, row):
            return self.read_state(transaction, row)

    def read_state(self, transaction: Transaction, row: Row) -> AssignmentState:
        """Return the snapshot of the assignment `row` in `transaction`, without refitting."""
        assignment_id, analysis_key = row["id"], self.compute_analysis_key(row)
        essays: dict[int, StoredEssay] = {}
        for values in transaction.select_rows("essays", ESSAY_COLUMNS, assignment_id=assignment_id):
            values["sensitive_spans"] = decode_spans(values["sensitive_spans"])
            essay = essays[values["id"]] = StoredEssay(**values, draft_ids=(values["id"],))
            if essay.previous_id is not None:  # a previous draft has a lower id
                essays[essay.previous_id].is_superseded = True
                essay.draft_ids = (*essays[essay.previous_id].draft_ids, essay.id)
        for values in transaction.select_essay_rows("labels", assignment_id):
            essays[values["essay_id"]].labels[values["trait"]] = values["value"]
        for values in transaction.select_essay_rows("predictions", assignment_id):
            essays[values["essay_id"]].predictions[values["trait"]] = values["value"]
        columns = "essay_id, analysis_key, record, fingerprint, features, is_retryable"
        for values in transaction.select_essay_rows("analyses", assignment_id, columns):
            essay, key = essays[values.pop("essay_id")], values.pop("analysis_key")
            essay.analysis = StoredAnalysis(**values) if analysis_key in (key, None) else None
        fit = transaction.select_row("fits", assignment_id=assignment_id, analysis_key=analysis_key)
        if fit:
            del fit["assignment_id"]
        model_config = self.models.get_config(row["model"]) if row["model"] and analysis_key else None
        return AssignmentState(row, analysis_key, essays, StoredFit(**fit) if fit else None, model_config)


def select_assignment(transaction: Transaction, assignment_id: str) -> Row:
    """Return the `ASSIGNMENT_COLUMNS` of `assignment_id`.

    Raises:
        NotFoundError: If there is no such assignment.
    """
    if not (row := transaction.select_row("assignments", ASSIGNMENT_COLUMNS, id=assignment_id)):
        raise NotFoundError(f"There is no assignment {assignment_id!r}. It may have been deleted.")
    return row


def build_missing_essay_error(essay_id: int) -> NotFoundError:
    """Return the error for an `essay_id` that is not in the assignment."""
    return NotFoundError(f"The assignment has no essay {essay_id!r}. It may have been deleted.")


def get_expected_length(row: Row) -> float | None:
    """Return the length in words that the essays of the assignment `row` are scored against."""
    return row["expected_length"] or row["median_length"]


def compute_total(rubric: Rubric, values: dict[str, float]) -> float:
    """Return the weighted sum of the parts of `rubric.total` in `values`, or 0 if it has no total."""
    return round(
        sum(weight * values[name] for name, weight in (rubric.total.weights if rubric.total else {}).items()), 9
    )


def decode_spans(pairs: Sequence[Sequence[int]]) -> list[Span]:
    """Return the spans that JSON stores as lists."""
    return [(start, end) for start, end in pairs]
