"""The app's server. It listens on loopback unless it is a Space."""

import os
import socket
from pathlib import Path

from fastapi import FastAPI

from data_tat.temporary_directories import create_private_directory
from essay_tat.app.application import create_local_application, create_space_application
from essay_tat.app.security import TokenAuthentication
from essay_tat.http_common import format_origin, open_listener, resolve_host, run_server
from essay_tat.process_setup import install_signal_handlers
from essay_tat.resources import DEFAULT_MODEL, LOOPBACK_HOST
from essay_tat.services.assignments.service import AssignmentService
from essay_tat.services.models import ModelLibrary, ModelRuntime

DEFAULT_PORTS = range(7860, 7960)


def serve_locally(
    model: str = DEFAULT_MODEL,
    port: int | None = None,
    precision: str | None = None,
    data_directory: Path | None = None,
    device: str | None = None,
) -> None:
    """Run the app on loopback until it is interrupted. Its address, with the token, is printed to standard error.

    Args:
        model: The model that is selected at first: a built-in name, a checkpoint directory or a Hub id.
        port: The TCP port, or None for the first free one in `DEFAULT_PORTS`.
        precision: "auto", "fp32", "bf16" or "int8", or None for the default.
        data_directory: Where the assignments are stored, or None for the user's data directory.
        device: As for `essay_tat.load`.

    Raises:
        InputError: If the port is not available, the model cannot be loaded, or `data_directory` or `device` is
            not usable.
    """
    install_signal_handlers()
    with (
        open_listener(LOOPBACK_HOST, DEFAULT_PORTS if port is None else [port]) as listener,
        AssignmentService.open(data_directory, ModelRuntime(precision, device), [model]) as service,
    ):
        authentication = TokenAuthentication(listener.getsockname()[1])
        application = create_local_application(service, model, authentication)
        _run_server(application, listener, f"/?token={authentication.token}")


def serve_space(model: str) -> None:
    """Run the scoring page as a Space, at the address in `GRADIO_SERVER_NAME` and `GRADIO_SERVER_PORT`.

    Args:
        model: The only model that the Space offers.

    Raises:
        InputError: If the port is not available or the model cannot be loaded.
    """
    install_signal_handlers()
    host, port = os.environ.get("GRADIO_SERVER_NAME", LOOPBACK_HOST), os.environ.get("GRADIO_SERVER_PORT")
    ports = [int(port)] if port else DEFAULT_PORTS
    with open_listener(resolve_host(host), ports) as listener, create_private_directory() as directory:
        models = ModelLibrary(directory, ModelRuntime(), [model])  # `directory` stays empty: a Space imports no model
        _run_server(create_space_application(models, model), listener, "/")


def _run_server(application: FastAPI, listener: socket.socket, path: str) -> None:
    announcement = f"Open {format_origin(listener)}{path} in your browser. Ctrl-C stops the app."
    run_server(application, listener, announcement, timeout_graceful_shutdown=1)
