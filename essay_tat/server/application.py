"""The routes of the scoring API, and its ASGI application."""

import asyncio
import json
import re
from collections.abc import Coroutine, Mapping
from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer

from configuration_tat import ConfigError
from essay_tat.http_common import NO_TELEMETRY
from essay_tat.server.capacity import Capacity
from essay_tat.server.docs_page import render_docs_page
from essay_tat.server.middleware import GuardMiddleware
from essay_tat.server.schemas import ErrorResponse, Health, ScoreRequest, ScoreResponse
from essay_tat.server.settings import API_KEY_VARIABLE
from essay_tat.services.shared_scoring import FeedbackUnavailableError, ScoringOptions, SharedScoringService
from essay_tat.version import __version__

EXPLANATION_WEIGHT = 8  # a body's bytes count this many times with `method`, whose records have a span for every word
MAX_REPORTED_ERRORS = 5
FIELD_NAME_PATTERN = re.compile(r"[\w-]{1,30}", re.ASCII)
DEVICE_FAULT_MESSAGE = "The GPU no longer computes. Restart the server."
ERROR_DESCRIPTIONS = {
    400: "The server has no API key, and the `Host` header is not a loopback address.",
    401: "The server has an API key, and the bearer token is missing or different.",
    403: "The server has no API key, and a web page sent the request.",
    408: "The body did not arrive in time.",
    413: "The request has more essays or bytes than `/health` allows. Split it.",
    422: "The body is not JSON, does not match the schema, or has an option that the model does not take.",
    429: "The queue is full. Nothing was scored. Send the request again after the seconds in `Retry-After`.",
    503: "The request asks for feedback, and its models cannot be loaded.",
}
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status_code: {"model": ErrorResponse, "description": description}
    for status_code, description in ERROR_DESCRIPTIONS.items()
}
ERROR_RESPONSES[429]["headers"] = {"Retry-After": {"required": True, "schema": {"type": "integer"}}}

health_router, scoring_router = APIRouter(), APIRouter()


def create_application(
    service: SharedScoringService, api_key: str | None, max_queued_essays: int, max_queued_bytes: int
) -> FastAPI:
    """Create the application of `tat serve`.

    Args:
        service: The running service.
        api_key: The bearer token that scoring needs, or None to admit only local programs.
        max_queued_essays: The bound on the essays that are accepted and not yet scored.
        max_queued_bytes: The bound on the bodies of the requests in progress.

    Returns:
        The application.
    """
    application = FastAPI(
        title="essay-tat",
        summary="Scores essays on every trait of a rubric. It stores and logs no essay.",
        version=__version__,
        docs_url=None,  # FastAPI's own pages load scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry=NO_TELEMETRY,
    )
    state = application.state
    state.service = service
    state.essay_capacity, state.byte_capacity = (
        Capacity(max_queued_essays, "essays"),
        Capacity(max_queued_bytes, "bytes"),
    )
    # This dependency only documents the scheme. FastAPI would run it after reading the body, so the middleware checks.
    bearer_scheme = HTTPBearer(description=f"The value of the server's {API_KEY_VARIABLE}.", auto_error=False)
    application.include_router(health_router)
    application.include_router(scoring_router, dependencies=[Security(bearer_scheme)] if api_key else [])
    application.get("/docs", include_in_schema=False)(_get_docs_page)
    for error_key in (RequestValidationError, ConfigError, FeedbackUnavailableError, 400):
        application.add_exception_handler(error_key, _create_error_response)
    application.add_middleware(GuardMiddleware, api_key, state.byte_capacity)
    return application


@health_router.get("/health", responses={503: {"model": ErrorResponse, "description": DEVICE_FAULT_MESSAGE}})
async def get_health(request: Request) -> Health:
    """Report the model, the limits and the load. This needs no API key, and answers even if the queue is full."""
    state = request.app.state
    if not await state.service.check_device():
        raise HTTPException(503, DEVICE_FAULT_MESSAGE)
    record = state.service.sample_record
    health: Health = {
        "status": "ok",
        "model": record["model"],
        "revision": record["revision"],
        "version": __version__,
        "queued_essays": state.essay_capacity.reserved_amount,
        "queued_bytes": state.byte_capacity.reserved_amount,
        "max_request_essays": state.essay_capacity.request_limit,
        "max_request_bytes": state.byte_capacity.request_limit,
    }
    if "expected_length" in record:
        health["expected_length"] = record["expected_length"]
    return health


@scoring_router.post(
    "/v1/score",
    response_model=ScoreResponse,
    response_description="The records. An essay that cannot be scored has one with an `error`.",
    responses=ERROR_RESPONSES,
)
async def score_essays(body: ScoreRequest, request: Request) -> Response:
    """Score essays. The records are those that `tat score` writes for a table of the same essays."""
    state, byte_reservation = request.app.state, request.state.byte_reservation
    if body.method:
        state.byte_capacity.check_request_size(byte_reservation.amount, EXPLANATION_WEIGHT)
        byte_reservation.grow_to(byte_reservation.amount * EXPLANATION_WEIGHT)
    with state.essay_capacity.open_reservation() as essay_reservation:
        essay_reservation.grow_to(len(body.essays))
        texts = [(essay.id, essay.text) for essay in body.essays]
        options = ScoringOptions(body.feedback, body.method, body.expected_length)
        scoring = state.service.score_texts(texts, options, body.template, essay_reservation.shrink_to)
        records, notes = await _run_until_disconnect(scoring, request)
    content = {"records": records, "notes": notes} if body.notes else {"records": records}
    # Serializing through `ScoreResponse` would turn a score of 4 into 4.0, unlike `tat score`.
    return Response(json.dumps(content, allow_nan=False), media_type="application/json")


async def _get_docs_page(request: Request) -> Response:
    return HTMLResponse(render_docs_page(request.app.openapi()))


async def _run_until_disconnect[ResultT](coroutine: Coroutine[Any, Any, ResultT], request: Request) -> ResultT:
    """Await `coroutine`, and cancel it if the client of `request`, whose body is already read, disconnects."""
    work, disconnect = asyncio.create_task(coroutine), asyncio.ensure_future(request.receive())
    tasks: list[asyncio.Future[Any]] = [work, disconnect]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if work.cancel():
            await asyncio.wait([work])  # its essays must leave the queue before their reservation is released
            raise HTTPException(499, "The client disconnected.")  # nginx's status for it; nobody receives it
        return work.result()
    finally:
        for task in tasks:
            task.cancel()


async def _create_error_response(request: Request, error: Exception) -> Response:
    match error:
        case FeedbackUnavailableError():
            return JSONResponse({"detail": str(error)}, 503)
        case ConfigError():
            message = str(error)
        case RequestValidationError(body=bytes()):
            message = "The body must be JSON, with the header “Content-Type: application/json”."
        case RequestValidationError():
            message = " ".join(map(_format_validation_error, error.errors()[:MAX_REPORTED_ERRORS]))
        case _:  # FastAPI raises a 400 for invalid UTF-8 and for nesting that is too deep
            message = "The body is not valid JSON in UTF-8."
    return JSONResponse({"detail": message}, 422)


def _format_validation_error(error: Mapping[str, Any]) -> str:
    """Describe one of pydantic's errors without its input. An unknown key that is not a name may be essay text too."""
    if error["type"] == "json_invalid":
        return f"The body is not valid JSON, at character {error['loc'][-1]}."
    location = ".".join(part if FIELD_NAME_PATTERN.fullmatch(part) else "?" for part in map(str, error["loc"]))
    return f"{location.removeprefix('body.')}: {error['msg']}."
