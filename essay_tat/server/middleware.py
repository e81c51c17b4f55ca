"""The checks that precede the parsing of a request, and the handling of unexpected errors."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from fastapi import HTTPException, Request
from fastapi.exception_handlers import http_exception_handler
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from essay_tat.http_common import PRIVACY_HEADERS, matches_secret, require_local_origin
from essay_tat.server.capacity import Capacity, Reservation
from essay_tat.services.shared_scoring import log_exception

PUBLIC_PATHS = ("/health", "/docs", "/openapi.json")
BODY_TIMEOUT_SECONDS = 30  # for the whole body, so that a stalled upload neither holds capacity nor blocks shutdown
DISCARD_TIMEOUT_SECONDS = 1  # between the chunks of a rejected body
CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'"


@dataclass
class GuardMiddleware:
    """Authenticates a request before its body is read, and then counts the body against `byte_capacity` as it arrives.

    It sets `request.state.byte_reservation`. No exception passes it, so uvicorn logs none.

    Attributes:
        app: The inner application.
        api_key: The bearer token, or None to admit only local programs.
        byte_capacity: The bound on the bodies of all the requests in progress.
    """

    app: ASGIApp
    api_key: str | None = field(repr=False)
    byte_capacity: Capacity

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = Request(scope)
        with self.byte_capacity.open_reservation() as reservation:
            request.state.byte_reservation = reservation
            exchange = _Exchange(receive, send, reservation)
            try:
                self._check_access(request)
                self.byte_capacity.check_request_size(int(request.headers.get("Content-Length", 0)))
                await self.app(scope, exchange.receive_message, exchange.send_message)
            except Exception as error:
                if isinstance(error, HTTPException):
                    http_error = error
                else:
                    log_exception(error)
                    http_error = HTTPException(500, f"Internal error ({type(error).__name__}). See the server's log.")
                response = await http_exception_handler(request, http_error)
                await response(scope, receive, exchange.send_message)
            await exchange.finish_response()

    def _check_access(self, request: Request) -> None:
        if self.api_key is None:
            require_local_origin(request)
        elif request.scope["path"] not in PUBLIC_PATHS:
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not matches_secret(token.strip(), self.api_key):
                message = "Send the server's API key in the header “Authorization: Bearer KEY”."
                raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


class _Exchange:
    """The ASGI messages of one request and its response."""

    def __init__(self, receive: Receive, send: Send, reservation: Reservation) -> None:
        self._receive, self._send, self._reservation = receive, send, reservation
        self._deadline = asyncio.get_running_loop().time() + BODY_TIMEOUT_SECONDS
        self._has_more_body = True

    async def receive_message(self) -> Message:
        if not self._has_more_body:
            return await self._receive()  # only a disconnect can follow
        try:
            message = await self._receive_chunk()
        except TimeoutError:
            raise HTTPException(408, f"The body did not arrive within {BODY_TIMEOUT_SECONDS} seconds.") from None
        self._reservation.grow_to(self._reservation.amount + len(message.get("body", b"")))
        return message

    async def send_message(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(PRIVACY_HEADERS | {"Content-Security-Policy": CONTENT_SECURITY_POLICY})
        else:
            message = {**message, "more_body": True}  # the client has its Content-Length, so it waits for no more
        await self._send(message)

    async def finish_response(self) -> None:
        """Discard any unread body, and end the response once the client has read most of it.

        Closing a socket with unread data resets the connection. A client that is still sending would then get that
        error instead of the response.
        """
        with suppress(TimeoutError):
            while self._has_more_body:
                self._reservation.shrink_to(0)
                await asyncio.wait_for(self._receive_chunk(), DISCARD_TIMEOUT_SECONDS)
        await self._send({"type": "http.response.body"})

    async def _receive_chunk(self) -> Message:
        async with asyncio.timeout_at(self._deadline):
            message = await self._receive()
        self._has_more_body = message.get("more_body", False)
        return message
