"""The socket, the uvicorn settings and the access checks that the app and the scoring server share.

Every page in the user's browser can send requests to a loopback port. The `Host` check excludes DNS rebinding, and the
origin check excludes other pages.
"""

import errno
import ipaddress
import secrets
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.telemetry import TelemetryConfig

from data_tat.errors import InputError, Parameter
from essay_tat.resources import LOOPBACK_HOST

MAX_PORT = 65535
SEND_TIMEOUT_MILLISECONDS = 30_000
# A request fails if it is sent just as its idle connection closes. Load balancers commonly reuse one for 60 seconds.
KEEP_ALIVE_TIMEOUT_SECONDS = 75
PRIVACY_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin"}
# FastAPI would export exceptions and validation errors, which may quote an essay, to any OpenTelemetry provider.
NO_TELEMETRY: TelemetryConfig = {"tracing": False, "metrics": False, "logs": False, "auto_configure": False}


def resolve_host(host: str) -> str:
    """Return the IP address of `host`, which is a name or an address. IPv4 is preferred.

    Raises:
        InputError: If `host` does not resolve.
    """
    try:
        entries = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise InputError(t"{Parameter('host')} must be an IP address or a known host name, got {host!r}.") from error
    return str(min(entries, key=lambda entry: entry[0] != socket.AF_INET)[4][0])


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback IP address. No name is resolved."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def open_listener(address: str, ports: Sequence[int]) -> socket.socket:
    """Open a listening TCP socket.

    Args:
        address: An IPv4 or IPv6 address of this computer.
        ports: The ports to try, in order. Port 0 stands for any free one.

    Returns:
        The socket, on the first of `ports` that is available.

    Raises:
        InputError: If `address` is not this computer's, or no port is available.
    """
    if (max_port := max(ports)) > MAX_PORT:
        raise InputError(f"There is no port {max_port}. Choose one up to {MAX_PORT}.")
    for port in ports:
        try:
            listener = socket.create_server(
                (address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET
            )
        except OSError as error:
            if error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                raise InputError(f"{address} is not an address of this computer.") from error
            continue
        # Connections inherit these options. asyncio sets TCP_NODELAY only on its own listeners' connections, and
        # without it a response's body waits 40 ms for the acknowledgment of its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if sys.platform == "linux":  # a client that stops reading its response would otherwise block shutdown
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, SEND_TIMEOUT_MILLISECONDS)
        return listener
    subject = f"Ports {ports[0]} to {ports[-1]} are" if len(ports) > 1 else f"Port {ports[0]} is"
    raise InputError(t"{subject} in use or not allowed. Choose another with {Parameter('port')}.")


def format_origin(listener: socket.socket) -> str:
    """Return the URL of `listener` without a path. For a wildcard address, it is the loopback URL."""
    address, port = listener.getsockname()[:2]
    address = {"0.0.0.0": LOOPBACK_HOST, "::": "::1"}.get(address, address)
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def run_server(application: FastAPI, listener: socket.socket, announcement: str, **options: Any) -> None:
    """Serve `application` until SIGINT or SIGTERM. It has no access log, which could contain a token.

    Args:
        application: The application.
        listener: A socket from `open_listener`.
        announcement: The line to print to standard error first.
        **options: Further arguments of `uvicorn.Config`.
    """
    options.setdefault("timeout_keep_alive", KEEP_ALIVE_TIMEOUT_SECONDS)
    config = uvicorn.Config(application, log_level="critical", access_log=False, ws="none", **options)
    with suppress(KeyboardInterrupt):
        print(announcement, file=sys.stderr, flush=True)
        uvicorn.Server(config).run([listener])


def matches_secret(candidate: str, secret: str) -> bool:
    """Return whether `candidate` equals `secret`, in constant time."""
    return secrets.compare_digest(candidate.encode(errors="replace"), secret.encode())


def require_local_origin(request: Request) -> None:
    """Check that `request` is addressed to loopback, and that no page of another origin sent it. A link is allowed.

    Raises:
        HTTPException: 400 for another `Host`, or 403 for another origin.
    """
    headers = request.headers
    host = headers.get("Host", "")
    if not is_loopback(host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]):
        raise HTTPException(400, f"The Host header must be {LOOPBACK_HOST} or localhost.")
    origin = f"http://{host}"
    is_link = request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
    is_other_site = headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
    if headers.get("Origin", origin) != origin or (is_other_site and not is_link):
        raise HTTPException(403, "This server accepts a browser's requests only from its own pages.")
