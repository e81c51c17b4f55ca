"""A browser context for the app's tests, and another site from which to embed or call the app."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from browser import chromium, is_local_url  # noqa: F401
from playwright.sync_api import expect

expect.set_options(timeout=30_000)


@pytest.fixture
def context(chromium):  # noqa: F811
    """A context that fails its test on a script error, a blocked resource, an alert or a request to another host.

    Unlike `browser.page`, it allows error responses, and confirms that a page with unsaved changes may be left.
    """
    violations = []

    def check_message(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            violations.append(f"console: {message.text}")

    def accept_dialog(dialog):
        if dialog.type != "beforeunload":
            violations.append(f"dialog: {dialog.message}")
        dialog.accept()

    with chromium.new_context(viewport={"width": 1366, "height": 650}) as context:
        context.set_default_timeout(30_000)
        context.on("console", check_message)
        context.on("dialog", accept_dialog)
        context.on("weberror", lambda error: violations.append(f"script: {error.error}"))
        context.on("request", lambda request: is_local_url(request.url) or violations.append(request.url))
        yield context
    assert not violations


@pytest.fixture
def other_site():
    """A loopback server that answers every request with its `html` attribute."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(site.html.encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield site
        site.shutdown()
