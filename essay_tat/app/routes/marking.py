"""The marking page of one essay, and the teacher's edits to it."""

from typing import Literal, NamedTuple

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from essay_tat.app.parameters import BooleanValue, Service, TextValue
from essay_tat.app.rendering import format_field, render_page
from essay_tat.app.security import REPORT_POLICY
from essay_tat.feedback_records import Feedback
from essay_tat.reports import render_report
from essay_tat.reports.feedback_view import build_correction, build_feedback_view
from essay_tat.reports.segmentation import SegmentedText
from essay_tat.services.assignments.records import AssignmentView, CommentKind, EssayDetail
from essay_tat.services.assignments.rubrics import list_levels

type EssayQueue = Literal["all", "requested", "review"]

router = APIRouter(prefix="/assignments/{assignment_id}/essays/{essay_id}")


class NextAction(NamedTuple):
    """The marking page's main button. Its `path` is relative to the class page's, which "" leads to."""

    text: str
    path: str


def _choose_next_action(view: AssignmentView, index: int, queue: EssayQueue) -> NextAction:
    """Choose what follows `view.essays[index]` in `queue`. In the queue "all", requested essays come first."""
    later_essays = view.essays[index + 1 :]
    if queue == "review":
        if review_ids := [essay.id for essay in later_essays if essay.review_reasons]:
            return NextAction("Next that needs a look", f"/essays/{review_ids[0]}?queue=review")
    elif requested_ids := [essay_id for essay_id in view.requested_ids if essay_id != view.essays[index].id]:
        return NextAction("Next essay to mark", f"/essays/{requested_ids[0]}?queue=requested")
    elif queue == "all" and later_essays:
        return NextAction("Next essay", f"/essays/{later_essays[0].id}")
    return NextAction("Back to the class", "")


def _get_visible_feedback(detail: EssayDetail) -> Feedback:
    """Return the feedback without the dismissed errors, and without the comments, which the page shows as fields."""
    errors = [error.record for error in detail.errors if not error.is_dismissed]
    feedback = Feedback(errors=errors, elements=detail.elements, missing_elements=detail.missing_elements, comments=[])
    if detail.revision:
        feedback["revision"] = detail.revision
    return feedback


@router.get("")
def get_marking_page(
    request: Request, service: Service, assignment_id: str, essay_id: int, queue: EssayQueue = "all"
) -> Response:
    """Render one essay with its labels, scores and feedback. The main button goes on through `queue`."""
    view, detail = service.get_assignment(assignment_id), service.get_essay(assignment_id, essay_id)
    index, text = [essay.id for essay in view.essays].index(essay_id), SegmentedText(detail.text)
    context = {
        "view": view,
        "info": view.info,
        "job": view.job,
        "detail": detail,
        "essay": detail.summary,
        "essay_index": index,
        "next_action": _choose_next_action(view, index, queue),
        "levels": {trait.name: list_levels(trait) for trait in view.info.rubric.traits},
        "text": text,
        "feedback": build_feedback_view(_get_visible_feedback(detail), text),
        "corrections": [(error, build_correction(error.record, text)) for error in detail.errors],
    }
    return render_page(request, "marking.html", context)


@router.get("/explanation")
def get_explanation_page(
    request: Request, service: Service, assignment_id: str, essay_id: int, method: str = "evidence"
) -> Response:
    """Render the page that embeds the essay's explanation report."""
    context = {"info": service.get_info(assignment_id), "essay": service.get_essay(assignment_id, essay_id).summary}
    return render_page(request, "explanation.html", context | {"method": method})


@router.get("/explanation/report")
def get_explanation_report(service: Service, assignment_id: str, essay_id: int, method: str = "evidence") -> Response:
    """Explain the model's scores with `method`."""
    result, config = service.explain_essay(assignment_id, essay_id, method)
    report = render_report([result], config, format_parameter=format_field)
    return HTMLResponse(report, headers={"Content-Security-Policy": REPORT_POLICY})


@router.put("/label")
def set_label(service: Service, assignment_id: str, essay_id: int, trait: str, value: TextValue) -> None:
    """Set one trait's label to the level that `value` names, or clear it if `value` is blank."""
    service.edits.set_label(assignment_id, essay_id, trait, value.strip() or None)


@router.put("/name")
def set_name(service: Service, assignment_id: str, essay_id: int, value: TextValue) -> None:
    """Set the student's name."""
    service.edits.set_name(assignment_id, essay_id, value)


@router.put("/reviewed")
def set_reviewed(service: Service, assignment_id: str, essay_id: int, value: BooleanValue) -> None:
    """Set whether the teacher has looked at the essay."""
    service.edits.set_reviewed(assignment_id, essay_id, value)


@router.put("/comments/{comment_id}")
def set_comment(
    service: Service,
    assignment_id: str,
    essay_id: int,
    comment_id: str,
    value: TextValue,
    kind: CommentKind | None = None,
) -> None:
    """Set a comment's text. With a `kind`, the comment is the teacher's own, and is created if it does not exist."""
    if kind:
        service.edits.add_comment(assignment_id, essay_id, comment_id, kind, value)
    else:
        service.edits.set_comment(assignment_id, essay_id, comment_id, value)


@router.put("/comments/{comment_id}/deleted")
def set_comment_deleted(
    service: Service, assignment_id: str, essay_id: int, comment_id: str, value: BooleanValue
) -> None:
    """Delete or restore a comment."""
    service.edits.set_comment_deleted(assignment_id, essay_id, comment_id, value)


@router.post("/comments/{comment_id}/reset")
def reset_comment(service: Service, assignment_id: str, essay_id: int, comment_id: str) -> None:
    """Restore a comment's generated text."""
    service.edits.reset_comment(assignment_id, essay_id, comment_id)


@router.put("/errors/{start}/{end}/dismissed")
def set_error_dismissed(
    service: Service, assignment_id: str, essay_id: int, start: int, end: int, value: BooleanValue
) -> None:
    """Dismiss or restore the error at the offsets `start` to `end`."""
    service.edits.set_error_dismissed(assignment_id, essay_id, (start, end), value)


@router.post("/delete")
def delete_essay(service: Service, assignment_id: str, essay_id: int) -> dict[str, str]:
    """Delete the essay."""
    service.delete_essay(assignment_id, essay_id)
    return {"location": f"/assignments/{assignment_id}"}
