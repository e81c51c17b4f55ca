"""An assignment's class page, its background job, and its exports."""

import math
from collections.abc import Callable
from typing import Any, cast

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from essay_tat.app.downloads import create_file_response
from essay_tat.app.parameters import Service
from essay_tat.app.rendering import format_field, format_status, render_page
from essay_tat.formatting import format_verdict_rows
from essay_tat.services.assignments.records import EssaySummary, ExportKind
from essay_tat.services.training import is_model_usable

EXTRA_REQUEST_COUNT = 3  # essays
SORT_KEYS: dict[str, Callable[[EssaySummary], Any]] = {
    "name": lambda essay: ((essay.name or essay.source_id).casefold(), essay.draft_number),
    "rank": lambda essay: essay.rank or math.inf,
    "words": lambda essay: essay.word_count,
}

router = APIRouter(prefix="/assignments/{assignment_id}")


@router.get("")
def get_class_page(request: Request, service: Service, assignment_id: str, sort: str = "") -> Response:
    """Render the class, ordered by the key `sort` of `SORT_KEYS`, or else in import order."""
    view = service.get_assignment(assignment_id)
    verdict = cast(dict[str, Any] | None, view.verdict)
    context = {
        "view": view,
        "info": view.info,
        "job": view.job,
        "sort": sort,
        "essays": sorted(view.essays, key=SORT_KEYS[sort]) if sort in SORT_KEYS else view.essays,
        "has_model_scores": any(score.source != "teacher" for essay in view.essays for score in essay.scores.values()),
        "verdict_rows": format_verdict_rows(verdict) if verdict else None,
        "is_model_usable": not verdict or is_model_usable(verdict),
        "extra_request_count": EXTRA_REQUEST_COUNT,
    }
    return render_page(request, "class.html", context)


@router.get("/status")
def get_status(service: Service, assignment_id: str) -> Response:
    """Return a string that changes whenever the assignment's pages do."""
    return PlainTextResponse(format_status(service.jobs.get_status(assignment_id)))


@router.post("/cancel")
def cancel_job(service: Service, assignment_id: str) -> None:
    """Stop the analysis. What is analyzed so far is kept."""
    service.jobs.cancel_job(assignment_id)


@router.post("/resume")
def resume_job(service: Service, assignment_id: str) -> None:
    """Resume a cancelled or failed analysis."""
    service.jobs.resume_job(assignment_id)


@router.post("/requests")
def request_labels(service: Service, assignment_id: str) -> dict[str, str]:
    """Select more essays to label, and go to the first."""
    service.request_labels(assignment_id, EXTRA_REQUEST_COUNT)
    if requested_ids := service.get_assignment(assignment_id).requested_ids:
        return {"location": f"/assignments/{assignment_id}/essays/{requested_ids[0]}?queue=requested"}
    return {"message": "There are no more essays to mark."}


@router.post("/requests/cancel")
def cancel_requests(service: Service, assignment_id: str, essay_id: int | None = None) -> None:
    """Stop withholding the scores of one essay, or of all if `essay_id` is None."""
    service.edits.cancel_requests(assignment_id, None if essay_id is None else [essay_id])


@router.get("/exports/{kind}")
def export_file(service: Service, assignment_id: str, kind: ExportKind, inline: bool = False) -> Response:
    """Generate an export. With `inline`, the browser shows it instead of saving it."""
    return create_file_response(service.export_file(assignment_id, kind, format_field), inline)


@router.post("/model")
def save_model(service: Service, assignment_id: str) -> dict[str, str]:
    """Add the assignment's model to the library."""
    model = service.save_model(assignment_id)
    return {"message": f"Kept as “{model.name}”. Choose it as the model of a new assignment, or for one essay."}


@router.post("/delete")
def delete_assignment(service: Service, assignment_id: str) -> dict[str, str]:
    """Delete the assignment with its essays."""
    service.delete_assignment(assignment_id)
    return {"location": "/"}
