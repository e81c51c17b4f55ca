"""Start the scoring server. Its address and key are validated before torch is imported."""

import os
import re
from collections.abc import Callable
from contextlib import suppress

from data_tat.errors import InputError, Parameter
from data_tat.file_validation import BYTES_PER_MB
from essay_tat.http_common import format_origin, is_loopback, open_listener, resolve_host, run_server
from essay_tat.server.settings import API_KEY_VARIABLE
lazy from essay_tat.server.application import create_application
lazy from essay_tat.services.shared_scoring import SharedScoringService
lazy from pipeline_tat import EssayScoringPipeline


def serve_api(
    load_scorer: Callable[[], EssayScoringPipeline], host: str, port: int, queue_size: int, queue_megabytes: int
) -> None:
    """Serve the API until SIGINT or SIGTERM, and then finish the accepted requests.

    Args:
        load_scorer: Loads the model. It is called once the port is open.
        host: The address or host name to listen on. Any but loopback needs `API_KEY_VARIABLE` in the environment.
        port: The TCP port, or 0 for any free one. The URL is printed to standard error.
        queue_size: The bound on the essays that are accepted and not yet scored.
        queue_megabytes: The bound on the bodies of the requests in progress.

    Raises:
        InputError: If `host` needs a key, the key is malformed, the port is not available, or the model is invalid.
    """
    api_key, address = _read_api_key(), resolve_host(host)
    if api_key is None and not is_loopback(address):
        raise InputError(
            t"{Parameter('host', host)} lets other computers connect, so it needs an API key. "
            t"Set the environment variable {API_KEY_VARIABLE} to a long random secret."
        )
    with (
        suppress(KeyboardInterrupt),
        open_listener(address, [port]) as listener,
        SharedScoringService(load_scorer()) as service,
    ):
        application = create_application(service, api_key, queue_size, queue_megabytes * BYTES_PER_MB)
        origin, model_name = format_origin(listener), service.sample_record["model"]
        access = f"Scoring needs the key in {API_KEY_VARIABLE}" if api_key else "Only this computer can connect"
        announcement = f"Serving {model_name} at {origin} (see /docs). {access}. Ctrl-C stops the server."
        run_server(application, listener, announcement)


def _read_api_key() -> str | None:
    """Return the key from the environment without surrounding white space, or None if it is unset or blank."""
    api_key = os.environ.get(API_KEY_VARIABLE, "").strip()
    if not re.fullmatch(r"[ -~]*", api_key):
        raise InputError(f"{API_KEY_VARIABLE} must have only printable ASCII characters, as it is sent in a header.")
    return api_key or None
