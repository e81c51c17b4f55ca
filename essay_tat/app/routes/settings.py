"""Create an assignment, and change its name, rubric, expected length and model."""

import secrets

from fastapi import APIRouter, Request, Response, UploadFile

from data_tat.errors import InputError
from essay_tat.app.parameters import (
    FormFields,
    FormText,
    Service,
    get_text,
    parse_expected_length,
    read_upload,
    read_uploads,
)
from essay_tat.app.rendering import render_page
from essay_tat.app.rubric_form import TraitRow, build_rows, load_source_rubric, parse_rows
from essay_tat.resources import GENERAL_MODEL, SAMPLE_PATHS
from essay_tat.services.assignments.records import AssignmentInfo
from essay_tat.services.assignments.rubrics import (
    DEFAULT_RUBRIC,
    RUBRIC_PRESETS,
    TraitForm,
    build_rubric,
    read_rubric_file,
)
from essay_tat.services.assignments.service import AssignmentService
from essay_tat.services.uploads import UploadedFile

SAMPLE_EXPECTED_LENGTH = 150  # words; the samples have 46, 118 and 254

router = APIRouter()


def _generate_assignment_id() -> str:
    """Return the id for a form to submit, so that a repeated submission creates one assignment."""
    return secrets.token_hex(8)


def _render_settings_page(
    request: Request, service: AssignmentService, info: AssignmentInfo | None, model: str | None
) -> Response:
    context = {
        "info": info,
        "assignment_id": info.id if info else _generate_assignment_id(),
        "rows": build_rows(info.rubric if info else DEFAULT_RUBRIC),
        "presets": RUBRIC_PRESETS,
        "assignments": service.list_assignments(),
        "models": service.models.list_models(),
        "selected_model": model,
    }
    return render_page(request, "settings.html", context)


@router.get("/new")
def get_new_assignment_page(request: Request, service: Service, model: str = "") -> Response:
    """Render the form for a new assignment, with `model` selected, or else the app's own unless it is `general`."""
    app_model = request.app.state.model
    return _render_settings_page(request, service, None, model or (None if app_model == GENERAL_MODEL else app_model))


@router.get("/assignments/{assignment_id}/settings")
def get_settings_page(request: Request, service: Service, assignment_id: str) -> Response:
    """Render the form for an existing assignment."""
    info = service.get_info(assignment_id)
    return _render_settings_page(request, service, info, info.model)


@router.post("/rubric-editor")
def render_rubric_editor(request: Request, service: Service, fields: FormFields) -> Response:
    """Render the form's traits after its `action`: "load", "add", "remove:INDEX" or "update". Nothing is saved."""
    action = get_text(fields, "action")
    rows = build_rows(load_source_rubric(service, fields)) if action == "load" else parse_rows(fields)
    if action == "add":
        rows.append(TraitRow(TraitForm("", rows[-1].form.scale if rows else "1-5")))
    rows = [row for index, row in enumerate(rows) if action != f"remove:{index}"]
    return render_page(request, "rubric-editor.html", {"rows": rows})


@router.post("/assignments")
def create_assignment(service: Service, fields: FormFields) -> dict[str, str]:
    """Create an assignment from the form."""
    model = get_text(fields, "model") or None
    forms = [row.form for row in parse_rows(fields)]
    assignment_id = service.create_assignment(
        get_text(fields, "name"),
        None if model else build_rubric(forms, load_source_rubric(service, fields)),
        parse_expected_length(get_text(fields, "expected_length")),
        model,
        get_text(fields, "assignment_id") or None,
    )
    return {"location": f"/assignments/{assignment_id}/import"}


@router.post("/assignments/{assignment_id}/settings")
def update_assignment(service: Service, assignment_id: str, fields: FormFields) -> dict[str, str]:
    """Save the form of an existing assignment."""
    info, rows, model = service.get_info(assignment_id), parse_rows(fields), get_text(fields, "model") or None
    expected_length = parse_expected_length(get_text(fields, "expected_length"))
    rubric = None if model else build_rubric([row.form for row in rows], load_source_rubric(service, fields))
    service.rename_assignment(assignment_id, get_text(fields, "name"))
    if model != info.model:
        service.set_model(assignment_id, model)
    if rubric and rubric != info.rubric:
        renamed_traits = {
            row.original_name: row.form.name
            for row in rows
            if row.original_name in info.rubric.names and row.original_name != row.form.name
        }
        service.set_rubric(assignment_id, rubric, renamed_traits)
    if expected_length != info.expected_length:
        service.set_expected_length(assignment_id, expected_length)
    return {"location": f"/assignments/{assignment_id}"}


@router.get("/train")
def get_training_page(request: Request) -> Response:
    """Render the form that starts an assignment from a table of labels."""
    return render_page(request, "train.html", {"assignment_id": _generate_assignment_id()})


@router.post("/train")
def create_labeled_assignment(
    service: Service,
    name: FormText = "",
    assignment_id: FormText = "",
    files: list[UploadFile] | None = None,
    rubric_file: UploadFile | None = None,
) -> dict[str, str]:
    """Create an assignment, and stage a table of labels with the documents that it references."""
    if not (uploaded_files := read_uploads(files)):
        raise InputError("Choose your spreadsheet of marks first.")
    rubric = read_rubric_file(file) if (file := read_upload(rubric_file)) else None
    assignment_id = service.create_assignment(name, rubric, assignment_id=assignment_id or None)
    service.imports.add_files(assignment_id, uploaded_files)
    return {"location": f"/assignments/{assignment_id}/import?mode={'labeled' if rubric else 'traits'}"}


@router.post("/samples")
def create_sample_assignment(service: Service) -> dict[str, str]:
    """Create an assignment of the project's sample essays."""
    assignment_id = service.create_assignment("Sample stories", expected_length=SAMPLE_EXPECTED_LENGTH)
    service.imports.add_files(assignment_id, [UploadedFile(path.name, path.read_bytes()) for path in SAMPLE_PATHS])
    service.imports.commit_import(assignment_id)
    return {"location": f"/assignments/{assignment_id}"}
