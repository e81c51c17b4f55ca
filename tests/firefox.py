"""Headless Firefox for tests, driven over WebDriver BiDi, because Playwright needs a build of its own.

Import the fixture: `from firefox import firefox  # noqa: F401`.
"""

import itertools
import json
import os
import re
import shutil

import pytest
from processes import TIMEOUT_SECONDS, start_process, wait_until
from websockets.sync.client import connect

ENTER_KEY, ARROW_RIGHT_KEY = "\ue007", "\ue014"  # WebDriver's code points


class FirefoxPage:
    """One tab. `errors` has the script errors and console errors so far."""

    def __init__(self, connection, process):
        self._connection, self._process, self._command_ids, self.errors = connection, process, itertools.count(), []
        self._send_command("session.new", capabilities={})
        self._send_command("session.subscribe", events=["log.entryAdded"])
        self._context = self._send_command("browsingContext.create", type="tab")["context"]

    def _send_command(self, method, **parameters):
        command_id = next(self._command_ids)
        self._connection.send(json.dumps({"id": command_id, "method": method, "params": parameters}))
        while (message := json.loads(self._connection.recv(TIMEOUT_SECONDS))).get("id") != command_id:
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def open_url(self, url):
        self._send_command("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate_script(self, expression):
        """Return the value of a JavaScript expression that JSON can represent."""
        options = {"target": {"context": self._context}, "awaitPromise": False}
        response = self._send_command(
            "script.evaluate", expression=f"JSON.stringify(({expression}) ?? null)", **options
        )
        assert response["type"] == "success", response
        return json.loads(response["result"]["value"])

    def get_visible_texts(self, selector):
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate_script(f"{elements}.filter(e => e.checkVisibility()).map(e => e.innerText)")

    def wait_for_text(self, selector, expected_text):
        wait_until(lambda: expected_text in " ".join(self.get_visible_texts(selector)), self._process, 0.1)

    def click_element(self, selector):
        self.evaluate_script(f"document.querySelector({json.dumps(selector)}).click()")

    def press_keys(self, keys):
        actions = [{"type": action, "value": key} for key in keys for action in ("keyDown", "keyUp")]
        source = {"type": "key", "id": "keyboard", "actions": actions}
        self._send_command("input.performActions", context=self._context, actions=[source])


@pytest.fixture
def firefox(tmp_path_factory):
    """A tab in the executable in `FIREFOX`, or else one on PATH. It fails its test if the page logs an error."""
    path = os.environ.get("FIREFOX") or shutil.which("firefox-esr") or shutil.which("firefox")
    if not path:
        pytest.skip("Firefox is not installed.")
    profile_directory = tmp_path_factory.mktemp("firefox")
    log_path = profile_directory / "log"
    command = [path, "--headless", "--no-remote", "--profile", profile_directory, "--remote-debugging-port", "0"]
    with log_path.open("w") as log_file, start_process(command, stdout=log_file, stderr=log_file) as process:
        url = wait_until(lambda: re.search(r"(ws://127\.0\.0\.1:\d+)\s", log_path.read_text()), process, 0.1)[1]
        with connect(f"{url}/session", proxy=None, max_size=None, ping_interval=None) as connection:
            page = FirefoxPage(connection, process)
            yield page
        assert not page.errors
