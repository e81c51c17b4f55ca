"""The teacher's edits. Each sets one field in a durable transaction, so two tabs lose nothing, and a retry is safe."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import get_args

from configuration_tat import Trait
from data_tat.errors import InputError
from data_tat.label_validation import parse_label
from essay_tat.feedback_records import CommentRecord, Span
from essay_tat.reports.comment_text import COMMENT_KIND_NAMES
from essay_tat.reports.handout_view import MAX_COMMENT_CHARACTERS
from essay_tat.services.assignments.essay_feedback import FeedbackComposer
from essay_tat.services.assignments.records import CommentKind
from essay_tat.services.assignments.repository import AssignmentRepository, build_missing_essay_error
from essay_tat.services.assignments.rubrics import decode_rubric
from essay_tat.storage.database import Row, Transaction

MAX_NAME_CHARACTERS = 200
COMMENT_ID_PATTERN = re.compile(r"[\w-]{1,64}", re.ASCII)


class EssayEditor:
    """Changes what the teacher decides about an essay.

    Every method takes the ids of an assignment and of one of its essays, and raises `NotFoundError` if either does not
    exist, or `StorageError` if the edit could not be saved.

    Args:
        repository: The assignments.
    """

    def __init__(self, repository: AssignmentRepository) -> None:
        self._repository = repository

    def set_label(self, assignment_id: str, essay_id: int, trait: str, value: float | str | None) -> None:
        """Set or clear one label. The first label of a requested essay also records the model's withheld scores.

        Args:
            assignment_id: The assignment.
            essay_id: The essay.
            trait: The name of a trait of the rubric.
            value: A value on the trait's scale or the name of a level. None clears the label.

        Raises:
            InputError: If `value` is not on the scale.
            ConfigError: If the rubric has no `trait`.
        """
        with self._begin_edit(assignment_id, essay_id) as (transaction, assignment, essay_row):
            if (label := _parse_value(decode_rubric(assignment["rubric"])[trait], value)) is None:
                transaction.delete_rows("labels", essay_id=essay_id, trait=trait)
                return
            if essay_row["request_index"] is not None and not transaction.select_row("labels", essay_id=essay_id):
                state = self._repository.read_state(transaction, assignment)
                # After its labels were cleared, the stored fit may still be one that saw them.
                if not (state.fit and str(essay_id) in state.fit.held_out_scores):
                    for name, entry in state.get_model_scores(state.essays[essay_id]).items():
                        transaction.upsert_row(
                            "predictions", {"essay_id": essay_id, "trait": name, "value": entry["score"]}
                        )
            transaction.upsert_row("labels", {"essay_id": essay_id, "trait": trait}, value=label)

    def set_name(self, assignment_id: str, essay_id: int, name: str | None) -> None:
        """Set the student's `name`, or clear it if it is blank. Errors are those of `normalize_name`."""
        with self._begin_edit(assignment_id, essay_id) as (transaction, _, _):
            transaction.update_rows("essays", {"id": essay_id}, name=normalize_name(name))

    def set_reviewed(self, assignment_id: str, essay_id: int, is_reviewed: bool) -> None:
        """Set whether the teacher has looked at the essay, which hides its `review_reasons` but not its flags."""
        with self._begin_edit(assignment_id, essay_id) as (transaction, _, _):
            transaction.update_rows("essays", {"id": essay_id}, is_reviewed=bool(is_reviewed))

    def cancel_requests(self, assignment_id: str, essay_ids: Sequence[int] | None = None) -> None:
        """Stop asking for the labels of `essay_ids`, or of all essays if it is None, and reveal their scores."""
        with self._repository.begin_change(assignment_id) as (transaction, assignment):
            state = self._repository.read_state(transaction, assignment)
            for essay in state.essays.values() if essay_ids is None else map(state.get_essay, essay_ids):
                if state.is_withheld(essay):
                    transaction.update_rows("essays", {"id": essay.id}, request_index=None)
            if essay_ids is None:  # also those that a running job would make
                transaction.update_rows("assignments", {"id": assignment_id}, has_requested_labels=True)

    def set_error_dismissed(self, assignment_id: str, essay_id: int, span: Span, is_dismissed: bool) -> None:
        """Dismiss or restore the error at `span`.

        Raises:
            InputError: If `span` is not in the essay.
        """
        with self._begin_edit(assignment_id, essay_id) as (transaction, _, essay_row):
            start, end = _validate_span(span, essay_row["text"])
            key = {"essay_id": essay_id, "span_start": start, "span_end": end}
            if is_dismissed:
                transaction.upsert_row("dismissed_errors", key)
            else:
                transaction.delete_rows("dismissed_errors", **key)
                statement = "DELETE FROM dismissed_errors WHERE essay_id = ? AND span_start < ? AND span_end > ?"
                transaction.execute(statement, essay_id, end, start)

    def add_comment(
        self,
        assignment_id: str,
        essay_id: int,
        comment_id: str,
        kind: CommentKind,
        text: str,
        trait: str = "",
        span: Span = (0, 0),
    ) -> None:
        """Add a comment of the teacher's own, or replace the one that has `comment_id`.

        Args:
            assignment_id: The assignment.
            essay_id: The essay.
            comment_id: A random identifier from the caller, of up to 64 letters, digits, "_" and "-".
            kind: Its section on the handout.
            text: The comment, of up to `MAX_COMMENT_CHARACTERS`, which is what a handout prints.
            trait: The name of the trait that it is about, or "".
            span: The passage that it quotes. The default quotes none.

        Raises:
            InputError: If an argument is invalid.
        """
        if not COMMENT_ID_PATTERN.fullmatch(comment_id) or kind not in COMMENT_KIND_NAMES:
            raise InputError(
                f"A comment needs an id that matches {COMMENT_ID_PATTERN.pattern} and a kind of "
                f"{' or '.join(COMMENT_KIND_NAMES)}, got {comment_id!r} and {kind!r}."
            )
        with self._begin_edit(assignment_id, essay_id) as (transaction, _, essay_row):
            start, end = _validate_span(span, essay_row["text"])
            record = CommentRecord(kind=kind, trait=trait, text=_validate_comment_text(text), start=start, end=end)
            key = {"essay_id": essay_id, "comment_id": comment_id}
            transaction.upsert_row("comments", key, origin="teacher", **_to_columns(record))

    def set_comment(self, assignment_id: str, essay_id: int, comment_id: str, text: str) -> None:
        """Replace the text of the comment `comment_id`. It then stays, even if the model would no longer make it.

        Raises:
            InputError: If `text` is blank or longer than `MAX_COMMENT_CHARACTERS`, or there is no such comment.
        """
        text, defaults = _validate_comment_text(text), self._find_comment(assignment_id, essay_id, comment_id)
        with self._begin_edit(assignment_id, essay_id) as (transaction, _, _):
            transaction.upsert_row("comments", defaults, text=text)
            where = {"essay_id": essay_id, "comment_id": comment_id, "origin": "model"}
            transaction.update_rows("comments", where, origin="edited")

    def set_comment_deleted(self, assignment_id: str, essay_id: int, comment_id: str, is_deleted: bool) -> None:
        """Delete or restore the comment `comment_id`. The model makes no other of its kind on a deleted one's topic.

        Raises:
            InputError: If there is no such comment.
        """
        defaults = self._find_comment(assignment_id, essay_id, comment_id)
        with self._begin_edit(assignment_id, essay_id) as (transaction, _, _):
            transaction.upsert_row("comments", defaults, is_deleted=bool(is_deleted))

    def reset_comment(self, assignment_id: str, essay_id: int, comment_id: str) -> None:
        """Discard every edit of the comment `comment_id`. A comment that the teacher added is removed for good."""
        with self._begin_edit(assignment_id, essay_id) as (transaction, _, _):
            transaction.delete_rows("comments", essay_id=essay_id, comment_id=comment_id)

    def _find_comment(self, assignment_id: str, essay_id: int, comment_id: str) -> Row:
        """Return the row to insert for a comment, unless it has one."""
        composer = FeedbackComposer(self._repository, self._repository.load_state(assignment_id))
        records = {comment.id: comment.record for comment in composer.compose_detail(essay_id).comments}
        # A refit may have withdrawn a generated comment while it was being edited. Its id still gives its kind.
        for kind in get_args(CommentKind.__value__):
            if comment_id.startswith(f"{kind}-") and COMMENT_ID_PATTERN.fullmatch(comment_id):
                records.setdefault(comment_id, CommentRecord(kind=kind, trait="", text="", start=0, end=0))
        if comment_id not in records:
            raise InputError(f"The essay has no comment {comment_id!r}. It may have been removed.")
        return {"essay_id": essay_id, "comment_id": comment_id, **_to_columns(records[comment_id])}

    @contextmanager
    def _begin_edit(self, assignment_id: str, essay_id: int) -> Iterator[tuple[Transaction, Row, Row]]:
        with self._repository.begin_change(assignment_id) as (transaction, assignment):
            essay_row = transaction.select_row(
                "essays", "request_index, text", id=essay_id, assignment_id=assignment_id
            )
            if essay_row is None:
                raise build_missing_essay_error(essay_id)
            yield transaction, assignment, essay_row


def normalize_name(name: str | None) -> str | None:
    """Return `name` on one line, or None if it is blank.

    Raises:
        InputError: If it is longer than `MAX_NAME_CHARACTERS`.
    """
    if len(name := " ".join((name or "").split())) > MAX_NAME_CHARACTERS:
        raise InputError(f"A name can have {MAX_NAME_CHARACTERS} characters, and this one has {len(name):,}.")
    return name or None


def _parse_value(trait: Trait, value: float | str | None) -> float | None:
    scale = ", ".join(trait.levels) if len(trait.levels) > trait.step_count else trait.scale
    scale_error = InputError(f"{trait.name}: the mark {value!r} is not on the scale {scale}.")
    if isinstance(value, str):
        try:
            label = parse_label(value, trait, trait.name)
        except InputError as error:  # its remedies are for a table's cell
            raise scale_error from error
        if label and label.denominator not in (None, trait.max):
            raise InputError(f"{trait.name}: {value!r} is out of another maximum than {trait.max:g}.")
        value = label and label.value
    if value is not None and (isinstance(value, bool) or not trait.is_valid_score(value)):
        raise scale_error
    return value


def _validate_span(span: Span, text: str) -> Span:
    start, end = span
    if not 0 <= start <= end <= len(text):
        raise InputError(f"The span from {start} to {end} is not within the essay's {len(text):,} characters.")
    return start, end


def _validate_comment_text(text: str) -> str:
    if not 0 < len(text := text.strip()) <= MAX_COMMENT_CHARACTERS:
        raise InputError(
            f"A comment must have from 1 to {MAX_COMMENT_CHARACTERS} characters to fit on the handout, and this one "
            f"has {len(text):,}. " + ("Split it into two." if text else "Delete it instead.")
        )
    return text


def _to_columns(record: CommentRecord) -> Row:
    columns = {"kind": record["kind"], "trait": record["trait"], "text": record["text"]}
    return columns | {"span_start": record["start"], "span_end": record["end"]}
