"""The parameter types and parsers that the routes share."""

import re
from collections.abc import Iterable
from typing import Annotated

from fastapi import Body, Depends, Form, Request
from starlette.datastructures import FormData, UploadFile

from data_tat.errors import InputError, Parameter
from essay_tat.services.assignments.service import AssignmentService
from essay_tat.services.uploads import UploadedFile


async def _get_service(request: Request) -> AssignmentService:
    return request.app.state.service


async def _read_form(request: Request) -> FormData:
    return await request.form()


type Service = Annotated[AssignmentService, Depends(_get_service)]
type FormFields = Annotated[FormData, Depends(_read_form)]
type FormText = Annotated[str, Form()]
# saving.js sends each edit as the JSON object `{"value": ...}`.
type TextValue = Annotated[str, Body(embed=True)]
type BooleanValue = Annotated[bool, Body(embed=True)]


def get_text(fields: FormData, name: str) -> str:
    """Return the text field `name` without surrounding white space, or "" if there is none."""
    return value.strip().replace("\r\n", "\n") if isinstance(value := fields.get(name), str) else ""


def read_uploads(uploads: Iterable[UploadFile | None] | None) -> list[UploadedFile]:
    """Read uploaded files into memory, without the nameless part that a browser sends for an empty file input."""
    return [UploadedFile(upload.filename, upload.file.read()) for upload in uploads or () if upload and upload.filename]


def read_upload(upload: UploadFile | None) -> UploadedFile | None:
    """Read an optional upload into memory."""
    return next(iter(read_uploads([upload])), None)


def parse_expected_length(text: str) -> float | None:
    """Parse the expected-length field.

    Args:
        text: A number of words, such as "1,200", or blank.

    Returns:
        The number, or None if `text` is blank.

    Raises:
        InputError: If `text` is not a whole number.
    """
    if not (text := text.strip()):
        return None
    if not re.fullmatch(r"\d+|\d{1,3},\d{3}", text):
        raise InputError(t"{Parameter('expected_length')} must be a whole number of words, got {text!r}.")
    return float(text.replace(",", ""))
