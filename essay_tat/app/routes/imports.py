"""Add essays to an assignment: upload files, correct what was read, and confirm."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body, Request, Response, UploadFile

from data_tat.errors import InputError
from essay_tat.app.parameters import BooleanValue, FormText, Service, TextValue, read_upload, read_uploads
from essay_tat.app.rendering import render_page

type TextOption = Literal["text_column", "id_column", "name_column", "group_column", "prompt_column", "scale"]
# "labeled" and "traits" train from a table. In "traits", the table's columns also define the rubric.
type ImportMode = Literal["essays", "labeled", "traits"]

router = APIRouter(prefix="/assignments/{assignment_id}/import")


@router.get("")
def get_import_page(request: Request, service: Service, assignment_id: str, mode: ImportMode = "essays") -> Response:
    """Render what the staged files contain."""
    view, preview = service.get_assignment(assignment_id), service.imports.get_preview(assignment_id)
    context = {"info": view.info, "job": view.job, "essays": view.essays, "preview": preview}
    return render_page(request, "import.html", context | {"mode": "traits" if preview.options.traits else mode})


@router.post("/files")
def add_files(service: Service, assignment_id: str, files: list[UploadFile]) -> None:
    """Stage files. Each replaces a staged file of the same name."""
    service.imports.add_files(assignment_id, read_uploads(files))


@router.post("/files/delete")
def remove_file(service: Service, assignment_id: str, name: str) -> None:
    """Remove a staged file."""
    service.imports.remove_file(assignment_id, name)


@router.post("/handout")
def set_handout(service: Service, assignment_id: str, file: UploadFile | None = None) -> None:
    """Set the handout whose text is removed from each essay, or clear it if there is no `file`."""
    service.imports.set_handout(assignment_id, read_upload(file))


@router.put("/traits")
def set_traits(service: Service, assignment_id: str, value: Annotated[list[str], Body(embed=True)]) -> None:
    """Choose the columns that become the rubric's traits."""
    service.imports.set_options(assignment_id, traits=value)


@router.put("/label-columns")
def set_label_columns(
    service: Service, assignment_id: str, value: Annotated[list[tuple[str, str] | None], Body(embed=True)]
) -> None:
    """Choose the column of each trait's labels. `value` has a (trait, column) pair, or None to match by name."""
    service.imports.set_options(assignment_id, label_columns=dict(filter(None, value)))


@router.put("/revision")
def set_revision(service: Service, assignment_id: str, value: BooleanValue) -> None:
    """Set whether the staged essays are later drafts."""
    service.imports.set_options(assignment_id, is_revision=value)


@router.put("/options/{option}")
def set_text_option(service: Service, assignment_id: str, option: TextOption, value: TextValue) -> None:
    """Choose a column or the scale. A blank `value` restores detection."""
    service.imports.set_options(assignment_id, **{option: value if value.strip() else None})


@router.put("/essay/name")
def set_name(service: Service, assignment_id: str, key: str, value: TextValue) -> None:
    """Correct the student's name of a staged essay."""
    service.imports.update_essay(assignment_id, key, name=value)


@router.put("/essay/included")
def set_included(service: Service, assignment_id: str, key: str, value: BooleanValue) -> None:
    """Include or exclude a staged essay."""
    service.imports.update_essay(assignment_id, key, is_included=value)


@router.put("/essay/previous")
def set_previous_draft(
    service: Service, assignment_id: str, key: str, value: Annotated[int | None, Body(embed=True)] = None
) -> None:
    """Choose the essay of which a staged essay is a later draft."""
    service.imports.update_essay(assignment_id, key, previous_id=value)


@router.post("/commit")
def commit_import(service: Service, assignment_id: str, mode: FormText = "essays") -> dict[str, str]:
    """Add the staged essays and start their analysis. A repeated request adds nothing."""
    if service.get_info(assignment_id).has_staged_import:
        preview = service.imports.get_preview(assignment_id)
        if mode != "essays" and not preview.error and not any(essay.labels for essay in preview.essays):
            raise InputError("No marks were found. Choose the columns that hold them, under “Columns of marks”.")
        service.imports.commit_import(assignment_id)
    return {"location": f"/assignments/{assignment_id}"}


@router.post("/discard")
def discard_import(service: Service, assignment_id: str) -> dict[str, str]:
    """Delete the staged files."""
    service.imports.discard_import(assignment_id)
    return {"location": f"/assignments/{assignment_id}"}
