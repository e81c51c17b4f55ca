"""The records that the assignment service returns. A `Message` in them still needs its parameters worded."""

from dataclasses import dataclass, field
from typing import Literal

from configuration_tat import Rubric
from essay_tat.feedback_records import CommentRecord, ElementRecord, ElementType, ErrorRecord, Revision, Span
from pipeline_tat import TraitScore

type JobState = Literal["done", "running", "cancelled", "failed"]
type ScoreSource = Literal["teacher", "model", "mixed"]  # "mixed" is a total of labels and scores
type CommentKind = Literal["strength", "next_step"]
type ExportKind = Literal["xlsx", "csv", "handouts", "report", "model"]


@dataclass(frozen=True)
class AssignmentInfo:
    """An assignment's settings and counts.

    Attributes:
        id: Its identifier, which is safe in a URL.
        name: Its name.
        rubric: The traits that the teacher labels.
        expected_length: The length in words that the teacher set, or None to use the class's median.
        model: The id of the `ModelInfo` that scores it without being refitted, or None to learn from the labels.
        handout_name: The file name of the handout that imports remove from each essay, or None.
        created_at: The creation time in UTC, in ISO 8601 format.
        essay_count: The number of essays, with every draft.
        labeled_count: The number of those that have a label.
        has_staged_import: Whether uploaded files are waiting for `ImportService.commit_import`.
    """

    id: str
    name: str
    rubric: Rubric
    expected_length: float | None
    model: str | None
    handout_name: str | None
    created_at: str
    essay_count: int
    labeled_count: int
    has_staged_import: bool


@dataclass(frozen=True)
class JobStatus:
    """The progress of an assignment's background analysis.

    Attributes:
        state: A "running" job resumes after a restart. A "cancelled" or "failed" one waits for `resume_job`.
        done_count: The number of essays that are analyzed.
        total_count: The number of essays.
        message: The state in the teacher's terms, with the cause of a failure.
        revision: A counter that increases with every change to the assignment, so that a page knows when to reload.
    """

    state: JobState
    done_count: int
    total_count: int
    message: str
    revision: int


@dataclass(frozen=True)
class FinalScore:
    """The value of one trait for one essay: the teacher's label, or else the model's score.

    Attributes:
        value: A value on the trait's scale.
        source: Who gave it.
        interval: The bounds of the model's 90% prediction interval, if `source` is "model" and it has one.
        predicted: For a label, the model's score from before the label or from cross-validation, if there is one.
    """

    value: float
    source: ScoreSource
    interval: tuple[float, float] | None = None
    predicted: float | None = None


@dataclass(frozen=True)
class EssaySummary:
    """One essay in a class list.

    Attributes:
        id: The essay's identifier in the store. It is never reused.
        source_id: The id from its table or its file name.
        name: The student's name, or None.
        draft_number: 1 for a first draft.
        is_superseded: Whether the assignment has a later draft of it.
        word_count: The number of words.
        is_analyzed: Whether the background job has processed it.
        error: Why it cannot be read or scored, or None. It can still be labeled.
        is_withheld: Whether its labels are requested and incomplete. If so, nothing here depends on a model's score.
        scores: By trait name, the traits of the assignment's rubric that have a label or a score.
        general_scores: The scores of the built-in model `general`, on its own traits, or None.
        rank: Its position among the latest drafts, where 1 is the strongest, or None. It follows `scores` once every
            scored essay has them, and `general_scores` until then.
        flags: Each flag's reason, by flag name. `sensitive_content` is set from the import on.
        sensitive_passages: The passages that raised `sensitive_content`.
        unrelated_passages: The passages that raised `unrelated_text`, which the model's scores leave out.
        review_reasons: Why it needs a look, by kind: a flag's name, "error", "wide_interval", "disagreement" or
            "total_mismatch". It is empty if `is_reviewed`.
        is_reviewed: Whether the teacher has marked it as looked at.
    """

    id: int
    source_id: str
    name: str | None
    draft_number: int
    is_superseded: bool
    word_count: int
    is_analyzed: bool
    error: str | None
    is_withheld: bool
    scores: dict[str, FinalScore]
    general_scores: dict[str, TraitScore] | None
    rank: int | None
    flags: dict[str, str]
    sensitive_passages: list[str]
    unrelated_passages: list[str]
    review_reasons: dict[str, str]
    is_reviewed: bool


@dataclass(frozen=True)
class Agreement:
    """How closely the model predicted labels that it had not been fitted on.

    Attributes:
        method: "before_labeling" for the withheld scores of requested essays, or else "cross_validation".
        essay_count: The number of essays compared.
        label_count: The number of labels compared.
        exact_count: The number of those that the model predicted exactly.
        adjacent_count: The number that it predicted within one step, including the exact ones.
        summary: The same in plain words.
    """

    method: Literal["before_labeling", "cross_validation"]
    essay_count: int
    label_count: int
    exact_count: int
    adjacent_count: int
    summary: str


@dataclass(frozen=True)
class AssignmentView:
    """An assignment and its class, without the essays' texts.

    Attributes:
        info: The settings.
        job: The progress of the analysis.
        essays: The essays, in import order.
        requested_ids: The essays to label next, in order. Their scores are withheld.
        agreement: The model's agreement with the labels so far, or None if there is nothing to compare yet.
        verdict: The fitted or chosen model's `config.verdict`, or None.
        warnings: What the teacher should know about all the scores.
        notes: What the imports read and left out.
        can_export_model: Whether there are enough labels to export a model.
        has_failed_analyses: Whether `resume_job` would analyze an essay again because a step failed.
    """

    info: AssignmentInfo
    job: JobStatus
    essays: list[EssaySummary]
    requested_ids: list[int]
    agreement: Agreement | None
    verdict: dict[str, object] | None
    warnings: list[str]
    notes: list[str]
    can_export_model: bool
    has_failed_analyses: bool


@dataclass(frozen=True)
class EditableComment:
    """A comment on an essay.

    Attributes:
        id: Its identifier within the essay, which is stable across refits and is safe in a URL.
        record: The comment, with the teacher's text if it was edited.
        origin: "model" if it is as generated, "edited" if the teacher changed it, or "teacher" if they added it.
        is_deleted: Whether it is left out of every export.
    """

    id: str
    record: CommentRecord
    origin: Literal["model", "edited", "teacher"]
    is_deleted: bool


@dataclass(frozen=True)
class EditableError:
    """An error in an essay. Its `record`'s start and end identify it.

    Attributes:
        record: The error.
        is_dismissed: Whether it is left out of the comments and of every export.
    """

    record: ErrorRecord
    is_dismissed: bool


@dataclass(frozen=True)
class EssayDetail:
    """One essay with its feedback. Generated feedback is empty until `summary.is_analyzed`.

    Attributes:
        summary: Its scores and flags.
        text: The essay, which every offset indexes, or "" if it could not be read.
        sensitive_spans: The spans of `summary.sensitive_passages`.
        comments: The strengths and then the next steps, with the deleted ones.
        errors: The errors in text order, with the dismissed ones.
        elements: The sentences' discourse types.
        missing_elements: The types that the argument lacks, without `dismissed_elements`.
        dismissed_elements: The missing types that the teacher dismissed, by deleting the comment `next_step-TYPE`.
        previous_id: The essay's previous draft, or None.
        revision: The comparison with that draft. Its `new_errors` index the errors that are not dismissed.
    """

    summary: EssaySummary
    text: str
    sensitive_spans: list[Span]
    comments: list[EditableComment]
    errors: list[EditableError]
    elements: list[ElementRecord]
    missing_elements: list[ElementType]
    dismissed_elements: list[ElementType]
    previous_id: int | None
    revision: Revision | None


@dataclass(frozen=True)
class ImportOptions:
    """The teacher's choices for a staged import. They persist when files are added, replaced or removed.

    Attributes:
        text_column: The tables' column of essays or file names, or None to detect it.
        id_column: The column of ids, or None to detect it.
        name_column: The column of students' names, or None to detect it.
        group_column: A column whose equal values keep essays in one fold of cross-validation, or None.
        prompt_column: The column of each labeled essay's prompt, or None to detect it.
        label_columns: By trait name, the column of its labels, or "" for none. Other traits are matched by name.
        traits: Columns of labels that replace the assignment's rubric, each as a trait. Empty keeps the rubric.
        scale: The scale of `traits`, such as "1-5" or "F,D,C,B,A", or None to infer it from the labels.
        is_revision: Whether the essays are later drafts of those in the assignment.
    """

    text_column: str | None = None
    id_column: str | None = None
    name_column: str | None = None
    group_column: str | None = None
    prompt_column: str | None = None
    label_columns: dict[str, str] = field(default_factory=dict)
    traits: list[str] = field(default_factory=list)
    scale: str | None = None
    is_revision: bool = False


@dataclass(frozen=True)
class StagedEssay:
    """One essay of a staged import, with the teacher's corrections applied.

    Attributes:
        key: Its identifier within the import, which is stable when other files change.
        source_id: The id from its table or its file name.
        name: The student's name, or None.
        text: The text that will be scored, or "" if it could not be read.
        word_count: The number of words.
        error: Why it cannot be read or scored, or None.
        labels: Its labels from a table, by trait name.
        is_included: Whether `commit_import` adds it.
        previous_id: The essay of which it is a later draft, or None.
        duplicate_id: The essay in the assignment that has the same id and text, or None. It is not added again, and
            its labels fill only the traits that have none.
    """

    key: str
    source_id: str
    name: str | None
    text: str
    word_count: int
    error: str | None
    labels: dict[str, float]
    is_included: bool
    previous_id: int | None
    duplicate_id: int | None


@dataclass(frozen=True)
class ImportPreview:
    """What a staged import would add.

    Attributes:
        file_names: The uploaded files, in order.
        options: The teacher's choices.
        columns: The tables' columns.
        label_columns: By trait name, the column from which its labels were read.
        rubric: The rubric that the assignment will have.
        essays: What was read.
        notes: What was assumed and what was left out.
        error: Why the import cannot be committed as it is, or None.
    """

    file_names: list[str]
    options: ImportOptions
    columns: list[str]
    label_columns: dict[str, str]
    rubric: Rubric
    essays: list[StagedEssay]
    notes: list[str]
    error: str | None


@dataclass(frozen=True)
class ExportedFile:
    """A file to download. The service keeps no copy of it.

    Attributes:
        name: Its file name, which starts with the assignment's name.
        media_type: Its MIME type.
        content: Its bytes.
    """

    name: str
    media_type: str
    content: bytes
