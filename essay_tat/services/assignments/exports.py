"""An assignment's gradebook, handouts and class report, with the teacher's labels and edits applied."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from data_tat.errors import InputError, Message, ParameterFormatter
from data_tat.essays import Essay
from data_tat.formatting import format_count
from data_tat.gradebook import COMMENTS_COLUMN, CellValue, write_gradebook
from data_tat.temporary_directories import create_private_directory
from essay_tat.reports.comment_text import format_comments
from essay_tat.reports.handouts import render_handouts
from essay_tat.reports.scores import render_report
from essay_tat.results import Result
from essay_tat.services.assignments.essay_feedback import FeedbackComposer, build_final_feedback
from essay_tat.services.assignments.records import EssayDetail, EssaySummary
from essay_tat.services.assignments.repository import AssignmentRepository, AssignmentState
from flags_tat import SENSITIVE_PREFIX
from pipeline_tat import Record

MAX_FILE_STEM_CHARACTERS = 60
WITHHELD_NOTE = "The model's scores are hidden until you mark this essay or skip it."
PENDING_NOTE = "The essay has not been read yet."
SUPERSEDED_NOTE = "There is a later draft."


class AssignmentExporter:
    """Writes the files of one assignment. Withheld scores are left out of all of them.

    Args:
        repository: The assignments.
        state: The assignment, with an up-to-date fit.
        format_parameter: Words the parameter references in errors, notes and warnings.
        fit_revision: The revision of the fitted model, or "" if it has none.
    """

    def __init__(
        self,
        repository: AssignmentRepository,
        state: AssignmentState,
        format_parameter: ParameterFormatter,
        fit_revision: str,
    ) -> None:
        self._repository, self._state, self._format_parameter = repository, state, format_parameter
        self._composer, self._fit_revision = FeedbackComposer(repository, state), fit_revision

    def build_gradebook(self, extension: str) -> bytes:
        """Return a table of every draft, with its table's columns, in the format of `extension`, such as ".xlsx"."""
        with self._repository.database.begin_read() as transaction:
            rows = transaction.select_rows("essays", "id, cells", assignment_id=self._state.row["id"])
        cells_by_id = {row["id"]: row["cells"] for row in rows}
        input_columns = list(dict.fromkeys(column for cells in cells_by_id.values() for column in cells))
        warnings = self._composer.summary.collect_warnings()
        added_rows = {
            essay_id: self._build_row(self._composer.compose_detail(essay_id), warnings)
            for essay_id in self._state.essays
        }
        with create_private_directory() as directory:
            write_gradebook(
                path := directory / f"gradebook{extension}",
                input_columns,
                list(next(iter(added_rows.values()))),
                [(cells_by_id.get(essay_id, {}), list(row.values())) for essay_id, row in added_rows.items()],
                wrapped_column=COMMENTS_COLUMN,
                alert=("note", SENSITIVE_PREFIX),
            )
            return path.read_bytes()

    def render_handouts(self) -> str:
        """Return a page with a handout for each latest draft that has text.

        Raises:
            InputError: If an essay is not analyzed yet.
        """
        return render_handouts(list(self._iter_results()), self._composer.config)

    def render_report(self) -> str:
        """Return the class report of the latest drafts. Errors are those of `render_handouts`."""
        notes = [*self._composer.summary.collect_warnings(), *self._state.row["notes"]]
        if withheld_count := sum(summary.is_withheld for summary in self._composer.summary.essays.values()):
            notes.insert(0, f"The scores of {format_count(withheld_count, 'essay')} are hidden until you mark them.")
        results = list(self._iter_results())
        return render_report(
            results, self._composer.config, list(map(self._render_message, notes)), self._format_parameter
        )

    def _render_message(self, message: str) -> str:
        return Message(message).render(self._format_parameter)

    def _get_revision(self, essay_id: int) -> str:
        """Return the revision of the model that scored an essay on the rubric, or "" if it is unknown or none did."""
        if self._state.row["model"] is None:
            return self._fit_revision
        analysis = self._state.essays[essay_id].analysis
        return analysis.record.get("revision", "") if analysis else ""  # an earlier release's record has none

    def _build_row(self, detail: EssayDetail, warnings: Sequence[str]) -> dict[str, CellValue]:
        summary, traits = detail.summary, self._state.rubric.traits
        row: dict[str, CellValue] = {"id": summary.source_id, "name": summary.name, "draft": summary.draft_number}
        intervals: dict[str, CellValue] = {}
        for trait in traits:
            score = summary.scores.get(trait.name)
            row[f"{trait.name}_score"] = score.value if score else None
            row[f"{trait.name}_source"] = score.source if score else None
            if any(map(trait.get_level_label, trait.levels.values())):
                row[f"{trait.name}_level"] = trait.get_level_name(score.value) if score else None
            bounds = score.interval if score and score.interval else (None, None)
            intervals |= dict(zip((f"{trait.name}_low", f"{trait.name}_high"), bounds, strict=True))
        sentences = [
            *summary.flags.values(),
            summary.error,
            summary.review_reasons.get("total_mismatch"),
            WITHHELD_NOTE * summary.is_withheld,
            PENDING_NOTE * (not summary.is_analyzed),
            SUPERSEDED_NOTE * summary.is_superseded,
            *(() if _has_only_labels(summary, len(traits)) else warnings),
        ]
        return row | {
            "rank": summary.rank,
            COMMENTS_COLUMN: format_comments(detail.text, build_final_feedback(detail)),
            "model": self._composer.config.model_name,
            "revision": self._get_revision(summary.id),
            "flags": " ".join(summary.flags),
            "note": " ".join(map(self._render_message, filter(None, sentences))),
            **intervals,
        }

    def _iter_results(self) -> Iterator[Result]:
        essays = [essay for essay in self._state.essays.values() if not essay.is_superseded]
        if pending_count := sum(essay.analysis is None for essay in essays):
            raise InputError(
                f"The app has {format_count(pending_count, 'essay')} left to read, and their feedback would be "
                "missing. Wait for it, or resume it if it has stopped."
            )
        for essay in essays:
            detail = self._composer.compose_detail(essay.id)
            summary, config = detail.summary, self._composer.config
            record: Record = {
                "id": essay.source_id,
                "model": config.model_name,
                "revision": self._get_revision(essay.id),
                "scores": None,
                "flags": list(essay.analysis.record["flags"]) if essay.analysis else [],
            }
            if essay.analysis and (passages := essay.analysis.record.get("unrelated_passages")):
                record["unrelated_passages"] = passages
            if essay.name:
                record["name"] = essay.name
            if config.reference_length and essay.analysis and "expected_length" in essay.analysis.record:
                record["expected_length"] = essay.analysis.record["expected_length"]
            feedback = build_final_feedback(detail)
            # The teacher may label or comment on an essay that cannot be read, such as a scan.
            if summary.error and not (summary.scores or feedback["comments"]):
                record["error"] = self._render_message(summary.error)
            else:
                record["scores"] = self._composer.summary.get_trait_scores(essay.id)
                record["text"], record["feedback"] = essay.text, feedback
            result = Result(Essay(essay.source_id, essay.text, name=essay.name), record)
            yield replace(result, score_sources={name: score.source for name, score in summary.scores.items()})


def _has_only_labels(summary: EssaySummary, trait_count: int) -> bool:
    return sum(score.source == "teacher" for score in summary.scores.values()) == trait_count


def format_file_stem(name: str) -> str:
    """Return the assignment `name` with only characters that are safe in a file name on every system."""
    return re.sub(r"[^\w-]+", "-", name)[:MAX_FILE_STEM_CHARACTERS].strip("-") or "assignment"
