"""Send a generated file to the browser."""

from urllib.parse import quote

from fastapi import Response

from essay_tat.app.security import REPORT_POLICY
from essay_tat.services.assignments.records import ExportedFile


def create_file_response(file: ExportedFile, is_inline: bool = False) -> Response:
    """Return `file` as a download, or if `is_inline`, as a sandboxed page."""
    disposition = f"{'inline' if is_inline else 'attachment'}; filename*=UTF-8''{quote(file.name, safe='')}"
    headers = {"Content-Disposition": disposition, "Content-Security-Policy": REPORT_POLICY}
    return Response(file.content, headers=headers, media_type=file.media_type)
