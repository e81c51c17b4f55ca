"""Render the OpenAPI document as a page without scripts or external assets, so that it can send nothing anywhere."""

from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader

TEMPLATES = Environment(loader=PackageLoader("essay_tat.server"), autoescape=True, trim_blocks=True, lstrip_blocks=True)


def render_docs_page(document: Mapping[str, Any]) -> str:
    """Return the HTML page for the OpenAPI `document`."""
    return TEMPLATES.get_template("docs.html").render(document)
