"""Assemble the routes, the middleware and the error handling into an ASGI application."""

import traceback
from collections.abc import Iterable
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect

from configuration_tat import ConfigError
from data_tat.errors import InputError
from data_tat.extras import MissingExtraError
from data_tat.file_validation import BYTES_PER_MB
from essay_tat.app.rendering import TEMPLATES, accepts_html, render_message, render_page
from essay_tat.app.result_cache import ResultCache
from essay_tat.app.routes import class_overview, home, imports, marking, scoring, settings
from essay_tat.app.security import HUB_ORIGIN, RequestHandler, SecurityHeaders, TokenAuthentication
from essay_tat.http_common import NO_TELEMETRY
from essay_tat.services.assignments.service import AssignmentService
from essay_tat.services.errors import NotFoundError
from essay_tat.services.models import ModelLibrary
from essay_tat.storage.database import StorageError

MAX_LOCAL_REQUEST_BYTES = 1000 * BYTES_PER_MB  # a model's ZIP has 300 to 500 MB
MAX_SPACE_REQUEST_BYTES = 20 * BYTES_PER_MB
SCRIPT_NAMES = frozenset(path.name for path in Path(__file__).with_name("templates").glob("*.js"))


def create_local_application(service: AssignmentService, model: str, authentication: TokenAuthentication) -> FastAPI:
    """Create the application of `tat app`.

    Args:
        service: The open service.
        model: The id of the model that forms select at first.
        authentication: Guards every route.

    Returns:
        The application.
    """
    routers = [module.router for module in (home, settings, imports, class_overview, marking, scoring)]
    application = _create_application(routers, service.models, model, MAX_LOCAL_REQUEST_BYTES, is_space=False)
    application.state.service = service
    application.middleware("http")(authentication)
    application.middleware("http")(SecurityHeaders())
    return application


def create_space_application(models: ModelLibrary, model: str) -> FastAPI:
    """Create the application of a Space, which has no database and uses no cookie.

    Args:
        models: The library that has `model`.
        model: The id of the only model that the Space offers.

    Returns:
        The application.
    """
    application = _create_application([scoring.router], models, model, MAX_SPACE_REQUEST_BYTES, is_space=True)
    application.get("/")(scoring.get_scoring_page)
    application.middleware("http")(SecurityHeaders(f"'self' {HUB_ORIGIN}"))
    return application


def _create_application(
    routers: Iterable[APIRouter], models: ModelLibrary, model: str, max_request_bytes: int, is_space: bool
) -> FastAPI:
    application = FastAPI(openapi_url=None, telemetry=NO_TELEMETRY)
    state = application.state
    state.models, state.model, state.max_request_bytes, state.is_space = models, model, max_request_bytes, is_space
    state.results = ResultCache()
    for router in routers:
        application.include_router(router)
    application.get("/static/{name}")(_get_static_file)
    for error_class in (HTTPException, RequestValidationError):
        application.add_exception_handler(error_class, _create_error_response)
    # The middleware that is added last runs first.
    application.add_middleware(RequestBodyLimitMiddleware, max_request_bytes)
    application.middleware("http")(_handle_errors)
    return application


async def _get_static_file(name: str) -> Response:
    if name != "app.css" and name not in SCRIPT_NAMES:
        raise HTTPException(404)
    media_type = "text/javascript" if name in SCRIPT_NAMES else "text/css"
    return Response(TEMPLATES.get_template(name).render(), media_type=media_type)


async def _handle_errors(request: Request, call_next: RequestHandler) -> Response:
    try:
        return await call_next(request)
    except Exception as error:
        return _create_error_response(request, error)


def _create_error_response(request: Request, error: Exception) -> Response:
    """Describe `error` in a page or in plain text. saving.js retries an edit after a 5xx status, but not a 400."""
    match error:
        case NotFoundError():
            status_code, message = 404, render_message(error)
        case StorageError() | OSError():
            status_code, message = 503, render_message(error)
        case InputError() | ConfigError() | MissingExtraError():
            status_code, message = 400, render_message(error)
        case HTTPException():
            status_code, message = error.status_code, f"{error.detail.rstrip('.')}."
        case RequestValidationError() | ClientDisconnect():
            status_code, message = 400, "The request is incomplete or malformed. Reload the page, and try again."
        case _:
            traceback.print_exception(error)
            status_code, message = 500, f"Something went wrong ({type(error).__name__}). The terminal has details."
    if accepts_html(request):
        return render_page(request, "error.html", {"message": message}, status_code)
    return PlainTextResponse(message.encode(errors="replace"), status_code)
