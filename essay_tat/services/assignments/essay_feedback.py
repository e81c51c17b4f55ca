"""Compose an essay's feedback from its stored findings, its final scores and the teacher's edits.

Comments are written on demand, so that they follow the teacher's labels and do not mention a dismissed error.
"""

from dataclasses import dataclass, replace

from configuration_tat import TATConfig
from essay_tat.feedback_generation.comments.analysis import EssayAnalysis
from essay_tat.feedback_generation.comments.selection import write_comments
from essay_tat.feedback_generation.generator import TextFindings
from essay_tat.feedback_generation.revision import Draft, compare_drafts
from essay_tat.feedback_generation.spans import get_span, overlaps_any
from essay_tat.feedback_generation.structure.labeler import EssayStructure
from essay_tat.feedback_records import CommentRecord, ErrorRecord, Feedback, Revision, Span
from essay_tat.services.assignments.class_summary import ClassSummary
from essay_tat.services.assignments.fitting import derive_config
from essay_tat.services.assignments.records import EditableComment, EditableError, EssayDetail
from essay_tat.services.assignments.repository import AssignmentRepository, AssignmentState, StoredEssay, decode_spans
from essay_tat.storage.database import Row

NO_FINDINGS = TextFindings([], [], [], EssayStructure())


@dataclass(frozen=True)
class _StoredFeedback:
    """One essay's findings, or None if it has none, and the teacher's edits."""

    findings: TextFindings | None
    dismissed_spans: list[Span]
    comment_rows: list[Row]

    def is_dismissed(self, error: ErrorRecord) -> bool:
        # An overlap suffices, because a later release may report the same error with other bounds.
        return get_span(error) in self.dismissed_spans or overlaps_any(get_span(error), self.dismissed_spans)

    @property
    def kept_errors(self) -> list[ErrorRecord]:
        return [error for error in (self.findings or NO_FINDINGS).errors if not self.is_dismissed(error)]


class FeedbackComposer:
    """Composes the feedback on the essays of one assignment.

    Args:
        repository: The assignments.
        state: The assignment.

    Attributes:
        summary: The final scores of its essays.
        config: A config with its rubric and its model's verdict, for the reports.
    """

    def __init__(self, repository: AssignmentRepository, state: AssignmentState) -> None:
        self._repository, self._state, self.summary = repository, state, ClassSummary(state)
        self.config: TATConfig = derive_config(repository.models.runtime.prior.config, state.rubric)
        self.config.verdict, self.config.model_name = state.verdict, state.row["name"]
        if state.model_config:
            fields = ("model_name", "description", "reference_length")
            self.config.update({name: getattr(state.model_config, name) for name in fields})
        elif state.fit:
            self.config.description = state.fit.config["description"]

    def compose_detail(self, essay_id: int) -> EssayDetail:
        """Return an essay with its feedback.

        Raises:
            NotFoundError: If the assignment has no `essay_id`.
        """
        essay = self._state.get_essay(essay_id)
        stored = self._load_feedback(essay)
        findings = stored.findings or NO_FINDINGS
        deleted_ids = {row["comment_id"] for row in stored.comment_rows if row["is_deleted"]}
        missing_elements = findings.structure.missing_elements
        dismissed_elements = [element for element in missing_elements if f"next_step-{element}" in deleted_ids]
        return EssayDetail(
            summary=self.summary.essays[essay_id],
            text=essay.text,
            sensitive_spans=essay.sensitive_spans,
            comments=self._compose_comments(essay, stored),
            errors=[EditableError(error, stored.is_dismissed(error)) for error in findings.errors],
            elements=findings.elements,
            missing_elements=[element for element in missing_elements if element not in dismissed_elements],
            dismissed_elements=dismissed_elements,
            previous_id=essay.previous_id,
            revision=self._compare_with_previous(essay, stored),
        )

    def _load_feedback(self, essay: StoredEssay) -> _StoredFeedback:
        with self._repository.database.begin_read() as transaction:
            row = transaction.select_row("analyses", "feedback", essay_id=essay.id)
            dismissed_rows = transaction.select_rows("dismissed_errors", essay_id=essay.id)
            comment_rows = transaction.select_rows("comments", essay_id=essay.id)
        findings = None
        if essay.analysis and row and (values := row["feedback"]):
            spans = decode_spans(values["suspect_spans"]), decode_spans(values["sensitive_spans"])
            findings = TextFindings(values["errors"], *spans, EssayStructure(**values["structure"]))
        return _StoredFeedback(findings, [(row["span_start"], row["span_end"]) for row in dismissed_rows], comment_rows)

    def _compose_comments(self, essay: StoredEssay, stored: _StoredFeedback) -> list[EditableComment]:
        comments: dict[str, EditableComment] = {}
        if (findings := stored.findings) and essay.analysis:
            analysis = EssayAnalysis(
                essay.text,
                stored.kept_errors,
                findings.suspect_spans,
                findings.structure,
                essay.analysis.record["flags"],
                self._state.row["expected_length"],
            )
            records = write_comments(analysis, self.summary.get_trait_scores(essay.id), self.config)
            comments = {key: EditableComment(key, record, "model", False) for key, record in records.items()}
        for row in stored.comment_rows:
            key, is_deleted = row["comment_id"], bool(row["is_deleted"])
            if row["origin"] != "model":
                record = CommentRecord(
                    kind=row["kind"], trait=row["trait"], text=row["text"], start=row["span_start"], end=row["span_end"]
                )
                comments[key] = EditableComment(key, record, row["origin"], is_deleted)
            elif key in comments:
                comments[key] = replace(comments[key], is_deleted=is_deleted)
        return sorted(comments.values(), key=lambda comment: comment.record["kind"] != "strength")

    def _compare_with_previous(self, essay: StoredEssay, stored: _StoredFeedback) -> Revision | None:
        if essay.previous_id is None or stored.findings is None:
            return None
        previous = self._state.essays[essay.previous_id]
        if (previous_stored := self._load_feedback(previous)).findings is None:
            return None
        previous_scores, scores = map(self.summary.get_trait_scores, (previous.id, essay.id))
        scores = {name: entry for name, entry in scores.items() if name in previous_scores}
        return compare_drafts(
            Draft(previous.text, previous_scores, previous_stored.kept_errors, previous.sensitive_spans),
            Draft(essay.text, scores, stored.kept_errors, essay.sensitive_spans),
        )


def build_final_feedback(detail: EssayDetail) -> Feedback:
    """Return the feedback of `detail` as a record has it, without the deleted comments and the dismissed errors."""
    feedback: Feedback = {
        "errors": [error.record for error in detail.errors if not error.is_dismissed],
        "elements": detail.elements,
        "missing_elements": detail.missing_elements,
        "comments": [comment.record for comment in detail.comments if not comment.is_deleted],
    }
    if detail.revision:
        feedback["revision"] = detail.revision
    return feedback
