"""Headless Chromium for tests. Import both fixtures: `from browser import chromium, page  # noqa: F401`."""

import os
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright


def launch_chromium(playwright):
    """Launch the executable in `CHROMIUM`, else one on PATH, else Playwright's own. Raise if there is none."""
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    return playwright.chromium.launch(executable_path=path)


def is_local_url(url):
    parts = urlsplit(url)
    return parts.scheme in ("file", "data", "blob", "about") or parts.hostname in ("127.0.0.1", "localhost", "::1")


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def page(chromium):
    """A page that fails its test if it sends a request to another host, logs an error or opens a dialog."""
    violations = []

    def abort_request(route):
        violations.append(f"request: {route.request.url}")
        route.abort()

    def dismiss_dialog(dialog):
        violations.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    with chromium.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(20_000)
        context.route(lambda url: not is_local_url(url), abort_request)
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and violations.append(f"console: {message.text}"))
        page.on("pageerror", lambda error: violations.append(f"script: {error}"))
        page.on("dialog", dismiss_dialog)
        yield page
    assert not violations
