"""Render the app's pages with the reports' styles and macros. Every value is escaped."""

import zlib
from collections.abc import Mapping
from datetime import datetime

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import ChoiceLoader, PackageLoader

from data_tat.errors import Message, Parameter
from essay_tat.flag_summary import SENSITIVE_ADVICE, SENSITIVE_HEADING
from essay_tat.reports.method_descriptions import METHOD_DESCRIPTIONS
from essay_tat.reports.rendering import ENVIRONMENT
from essay_tat.reports.segmentation import normalize_for_display
from essay_tat.services.assignments.records import JobStatus
from pipeline_tat import PIPELINE_METHODS

# The label of the form field for each parameter of the Python API.
FIELD_LABELS = {
    "model": "Model",
    "expected_length": "Expected length",
    "text_column": "Essay column",
    "id_column": "ID column",
    "name_column": "Name column",
    "prompt_column": "Prompt column",
    "template": "Worksheet",
    "groups": "Keep together",
    "traits": "Columns of marks",
    "scale": "Scale",
}
METHOD_LABELS = {
    method: description.label if method in PIPELINE_METHODS else f"{description.label} (slow)"
    for method, description in METHOD_DESCRIPTIONS.items()
}


def format_field(parameter: Parameter) -> str:
    """Return the app's wording for a parameter of the Python API, such as `“Scale” set to 1-5`."""
    if parameter.name == "rubric":
        return "a rubric file"
    if parameter.name in FIELD_LABELS:
        field_name = f"“{FIELD_LABELS[parameter.name]}”"
    else:
        field_name = f"the {parameter.name.replace('_', ' ')} option"
    if isinstance(parameter.value, bool):
        return f"{field_name} turned {'on' if parameter.value else 'off'}"
    return field_name if parameter.value is None else f"{field_name} set to {parameter.value}"


def render_message(message: str | Exception) -> str:
    """Return `message` as plain text, with each parameter reference worded as a form field."""
    return Message(message).render(format_field)


def format_status(job: JobStatus) -> str:
    """Return a string that differs between two statuses of an assignment if its pages differ."""
    return f"{job.revision} {job.state} {job.done_count} {zlib.crc32(job.message.encode(errors='replace'))}"


def _format_date(timestamp: str) -> str:
    local_time = datetime.fromisoformat(timestamp).astimezone()
    return f"{local_time.day} {local_time:%B %Y}"


TEMPLATES = ENVIRONMENT.overlay(
    loader=ChoiceLoader([PackageLoader("essay_tat.app"), PackageLoader("essay_tat.reports")]),
    finalize=lambda value: render_message(value) if isinstance(value, Message) else value,
)
# An overlay shares these two dictionaries with the reports' environment, so they are replaced and not updated.
TEMPLATES.globals = dict(ENVIRONMENT.globals) | {
    "field_labels": FIELD_LABELS,
    "format_status": format_status,
    "method_labels": METHOD_LABELS,
    "sensitive_heading": SENSITIVE_HEADING,
    "sensitive_advice": SENSITIVE_ADVICE,
}
TEMPLATES.filters = ENVIRONMENT.filters | {"format_date": _format_date, "normalize_for_display": normalize_for_display}


def accepts_html(request: Request) -> bool:
    """Return whether `request` is a browser's navigation, as opposed to a script's request."""
    return "text/html" in request.headers.get("Accept", "")


def render_page(request: Request, template: str, context: Mapping[str, object], status_code: int = 200) -> HTMLResponse:
    """Render a page.

    Args:
        request: The request, whose application's state is the template's `app`.
        template: A file name in `templates/`.
        context: The template's variables. A `Message` is rendered with `format_field`.
        status_code: The HTTP status.

    Returns:
        The response.
    """
    html = TEMPLATES.get_template(template).render(context, app=request.app.state)
    return HTMLResponse(html.encode(errors="replace"), status_code)  # a file name may contain a lone surrogate
