"""Score a pasted essay, or a Space's uploads, without an assignment."""

from threading import Lock

from fastapi import APIRouter, HTTPException, Request, Response, UploadFile

from data_tat.errors import InputError
from essay_tat.app.downloads import create_file_response
from essay_tat.app.parameters import FormFields, get_text, parse_expected_length, read_upload, read_uploads
from essay_tat.app.rendering import METHOD_LABELS, format_field, render_page
from essay_tat.app.result_cache import CachedResult
from essay_tat.resources import SAMPLE_PATHS
from essay_tat.services.unsaved_scoring import read_pasted_essay, read_uploaded_essays, score_unsaved_essays
from essay_tat.services.uploads import UploadedFile

SAMPLES = {path.stem: path for path in SAMPLE_PATHS}
TEXT_FIELDS = ("model", "expected_length", "method", "text", "text_column", "id_column")

router = APIRouter()
_scoring_lock = Lock()  # concurrent jobs would compete for the same cores, and multiply the memory


@router.get("/score")
def get_scoring_page(request: Request, model: str = "", result: str = "") -> Response:
    """Render the form with `model` selected, and the cached result whose id is `result`, if one is given."""
    state = request.app.state
    context = {
        "models": [state.models.get_info(state.model)] if state.is_space else state.models.list_models(),
        "selected_model": model or state.model,
        "sample_names": SAMPLES,
        "lifetime_minutes": round(state.results.lifetime_seconds / 60),
        "result_id": result,
        "result": state.results.get_result(result),
    }
    return render_page(request, "score.html", context)


@router.post("/score")
def score_essays(
    request: Request,
    fields: FormFields,
    files: list[UploadFile] | None = None,
    handout: UploadFile | None = None,
) -> dict[str, str]:
    """Score the form's `text`, or its `sample`, or with a `source` its "files" or the "samples"."""
    state, form = request.app.state, {name: get_text(fields, name) for name in TEXT_FIELDS}
    model = state.models.get_info(state.model if state.is_space else form["model"] or state.model)
    expected_length = parse_expected_length(form["expected_length"]) if model.reference_length else None
    if form["method"] and form["method"] not in METHOD_LABELS:
        raise InputError(f"Unknown method {form['method']!r}; use one of {', '.join(METHOD_LABELS)}.")
    if sample_path := SAMPLES.get(get_text(fields, "sample")):
        form["text"] = sample_path.read_text("utf-8")
    with _scoring_lock:
        match get_text(fields, "source"):
            case "files":
                columns = form["text_column"] or None, form["id_column"] or None
                essays = read_uploaded_essays(read_uploads(files), read_upload(handout), *columns)
            case "samples":
                essays = read_uploaded_essays([UploadedFile(path.name, path.read_bytes()) for path in SAMPLE_PATHS])
            case _:
                essays = read_pasted_essay(form["text"], read_upload(handout))
        output = score_unsaved_essays(
            state.models, model.id, essays, form["method"] or None, expected_length, format_field
        )
    return {"location": f"/score?result={state.results.add_result(CachedResult(output, form))}#result"}


@router.get("/results/{result_id}/{kind}")
def get_result_file(request: Request, result_id: str, kind: str, inline: bool = False) -> Response:
    """Send one file of a cached result. With `inline`, the browser shows it instead of saving it."""
    if not (result := request.app.state.results.get_result(result_id)) or kind not in result.output.files:
        raise HTTPException(404, "This file is no longer kept. Score the essay again.")
    return create_file_response(result.output.files[kind], inline)
