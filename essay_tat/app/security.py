"""Access control and response headers.

Every account on the computer can send requests to a loopback port. The token excludes other accounts.
"""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from fastapi import HTTPException, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse

from essay_tat.app.rendering import TEMPLATES, accepts_html
from essay_tat.http_common import PRIVACY_HEADERS, matches_secret, require_local_origin

HUB_ORIGIN = "https://huggingface.co"  # the Hub embeds a Space in an iframe
# The reports' macros set CSS variables in `style` attributes.
PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; img-src data:; "
    "connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'"
)
# A self-contained report has inline code, so the sandbox gives it an opaque origin, without access to the app.
REPORT_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; form-action 'none'; "
    "base-uri 'none'; sandbox allow-scripts allow-modals"
)
UNAUTHORIZED_MESSAGE = "Open the address that “tat app” printed in the terminal. It changes each time the app starts."

type RequestHandler = Callable[[Request], Awaitable[Response]]


@dataclass(frozen=True)
class SecurityHeaders:
    """Middleware that forbids caching, requests to other hosts, and embedding by other sites.

    Attributes:
        frame_ancestors: The CSP sources that may embed a page.
    """

    frame_ancestors: str = "'self'"

    async def __call__(self, request: Request, call_next: RequestHandler) -> Response:
        response = await call_next(request)
        policy = response.headers.get("Content-Security-Policy", PAGE_POLICY)
        response.headers["Content-Security-Policy"] = f"{policy}; frame-ancestors {self.frame_ancestors}"
        response.headers.update(PRIVACY_HEADERS)
        return response


@dataclass(frozen=True)
class TokenAuthentication:
    """Middleware that admits only same-origin requests with the token, in the `token` query parameter or a cookie.

    Attributes:
        port: The server's TCP port. It is part of the cookie's name, because browsers share cookies between ports.
        token: The secret, which is valid until the process exits.
    """

    port: int
    token: str = field(default_factory=lambda: secrets.token_hex(24), repr=False)

    async def __call__(self, request: Request, call_next: RequestHandler) -> Response:
        try:
            require_local_origin(request)
        except HTTPException as error:
            return PlainTextResponse(error.detail, error.status_code)
        cookie_name = f"essay-tat-token-{self.port}"
        if matches_secret(request.query_params.get("token", ""), self.token):
            response = await call_next(request)
            response.set_cookie(cookie_name, self.token, httponly=True, samesite="lax")
            return response
        if matches_secret(request.cookies.get(cookie_name, ""), self.token):
            return await call_next(request)
        if not accepts_html(request):
            return PlainTextResponse(UNAUTHORIZED_MESSAGE, 403)
        page = TEMPLATES.get_template("unauthorized.html").render(message=UNAUTHORIZED_MESSAGE)
        return HTMLResponse(page, 403, {"Content-Security-Policy": REPORT_POLICY})
