"""Start `tat app`, and send it the requests that its pages send."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

import httpx2

from benchmarks.speed.timing import TAT_COMMAND

POLL_INTERVAL_SECONDS = 0.2
TRAIT_NAME = "mark"


@dataclass(frozen=True)
class AppClient:
    """A teacher's actions in the app. Each method raises `RuntimeError` if a request fails.

    Attributes:
        http_client: A client that has the app's address and cookie.
    """

    http_client: httpx2.Client

    def get_page(self, path: str) -> str:
        """Return the body of the response to a GET request for `path`."""
        return self.http_client.get(path).text

    def score_file(self, input_path: Path, method: str = "evidence") -> str:
        """Score and explain the essays in `input_path` outside an assignment, and return the page of results."""
        with input_path.open("rb") as file:
            response = self.http_client.post(
                "/score", data={"source": "files", "method": method}, files={"files": file}
            )
        return self.get_page(response.json()["location"])

    def create_assignment(self, scale: str) -> str:
        """Create an assignment whose one trait has `scale`, such as "1-5", and return the path of its class page."""
        fields = {"name": "Speed", "source": "One letter grade", "trait-0-name": TRAIT_NAME, "trait-0-scale": scale}
        return self.http_client.post("/assignments", data=fields).json()["location"].removesuffix("/import")

    def preview_import(self, class_path: str, input_path: Path) -> str:
        """Upload the file `input_path`, or each file in that directory, and return the page of what was read."""
        paths = sorted(input_path.iterdir()) if input_path.is_dir() else [input_path]
        files = [("files", (path.name, path.read_bytes())) for path in paths]
        self.http_client.post(f"{class_path}/import/files", files=files)
        return self.get_page(f"{class_path}/import")

    def import_essays(self, class_path: str, input_path: Path) -> None:
        """Import the essays in `input_path`, and wait until they all have scores and feedback."""
        self.preview_import(class_path, input_path)
        self.http_client.post(f"{class_path}/import/commit")
        while (state := self.get_page(f"{class_path}/status").split()[1]) == "running":
            time.sleep(POLL_INTERVAL_SECONDS)
        if state != "done":
            raise RuntimeError(f"The analysis of {input_path.name} ended in the state {state!r}.")

    def list_essay_paths(self, class_path: str) -> list[str]:
        """Open the class page, and return the path of each essay's page, in import order."""
        return re.findall(r'<th scope="row"><a href="([^"]+/essays/\d+)">', self.get_page(class_path))

    def set_label(self, essay_path: str, label: str) -> None:
        """Save the label of the essay whose page is at `essay_path`."""
        self.http_client.put(f"{essay_path}/label", params={"trait": TRAIT_NAME}, json={"value": label})

    def request_labels(self, class_path: str) -> None:
        """Make the app select more essays to label."""
        self.http_client.post(f"{class_path}/requests")


@contextmanager
def start_app(directory: Path) -> Iterator[AppClient]:
    """Run `tat app` on a free loopback port for the duration of the block.

    Args:
        directory: A directory to create, for the app's data and its log.

    Yields:
        The app's client.

    Raises:
        RuntimeError: If the app exits before it prints its address.
    """
    directory.mkdir()
    command, log_path = [*TAT_COMMAND, "app", "--data-dir", str(directory / "data")], directory / "log.txt"
    with log_path.open("w") as log_file, Popen(command, stdout=log_file, stderr=log_file) as process:
        try:
            while not (match := re.search(r"(http://127\.0\.0\.1:\d+)(/\?token=\w+) ", log_path.read_text())):
                if process.poll() is not None:
                    raise RuntimeError(f"`tat app` exited with status {process.returncode}:\n{log_path.read_text()}")
                time.sleep(POLL_INTERVAL_SECONDS)
            hooks = {"response": [_raise_on_error]}
            with httpx2.Client(base_url=match[1], trust_env=False, timeout=None, event_hooks=hooks) as http_client:
                http_client.get(match[2])  # sets the cookie
                yield AppClient(http_client)
        finally:
            process.terminate()


def _raise_on_error(response: httpx2.Response) -> None:
    if not response.is_success:
        raise RuntimeError(f"{response.url.path} returned status {response.status_code}: {response.read().decode()}")
