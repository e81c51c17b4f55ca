"""`tat app` on tiny models, as a subprocess. Run as a program, this file is that process."""

import os
import re
import secrets
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import httpx2
from processes import TIMEOUT_SECONDS, start_process, wait_until

BLOCKING_WORD = "lighthouse"  # the analysis of an essay with this word waits while `AppServer.block_path` exists


class AppServer(ExitStack):
    """A server that can be killed and started again on the same port and data directory."""

    def __init__(self, directory, checkpoint, model_directories):
        super().__init__()
        self.data_directory, self.temporary_directory = directory / "data", directory / "temporary"
        self.block_path, self.log_path = directory / "block", directory / "log"
        self._arguments, self.port = [self.block_path, self.data_directory, checkpoint, *model_directories], 0
        self.temporary_directory.mkdir()
        self.log_path.touch()

    def start_process(self):
        log_length, root = len(self.log_path.read_text()), Path(__file__).parents[1]
        environment = os.environ | {"TMPDIR": str(self.temporary_directory), "PYTHONPATH": str(root)}
        command = [sys.executable, __file__, str(self.port), *self._arguments]
        with self.log_path.open("a") as log_file:
            self.process = self.enter_context(start_process(command, env=environment, stderr=log_file))
        pattern = r"(http://127\.0\.0\.1:(\d+))/\?token=(\w+) "
        try:
            match = wait_until(lambda: re.search(pattern, self.log_path.read_text()[log_length:]), self.process, 0.1)
        except AssertionError as error:
            error.add_note(self.log_path.read_text())
            raise
        self.origin, self.port, self.token, self.token_url = match[1], int(match[2]), match[3], match[0].strip()
        self.client = self.enter_context(httpx2.Client(base_url=self.origin, trust_env=False, timeout=TIMEOUT_SECONDS))
        self.client.get(self.token_url).raise_for_status()

    def create_assignment(self, file, name="Harbours", scales=None, waits=True):
        """Import the `UploadedFile` `file` into a new assignment, and return the path of its class page."""
        fields = {"name": name, "assignment_id": (assignment_id := secrets.token_hex(4)), "source": "One letter grade"}
        for index, (trait, scale) in enumerate((scales or {"Ideas": "1-5", "Grammar": "1-5"}).items()):
            fields |= {f"trait-{index}-name": trait, f"trait-{index}-scale": scale}
        path = f"/assignments/{assignment_id}"
        self.client.post("/assignments", data=fields).raise_for_status()
        self.client.post(f"{path}/import/files", files={"files": (file.name, file.content)}).raise_for_status()
        self.client.post(f"{path}/import/commit").raise_for_status()
        if waits:
            wait_until(lambda: " done " in self.client.get(f"{path}/status").text, self.process, 0.2)
        return path


def main():
    def log_network_access(event, arguments):
        if event in ("socket.connect", "socket.getaddrinfo") and "127.0.0.1" not in repr(arguments):
            print("NETWORK", arguments, file=sys.stderr)

    sys.addaudithook(log_network_access)
    import pytest
    import tiny_built_ins

    from essay_tat.app import serve_locally
    from essay_tat.process_setup import configure_allocator, run_and_exit
    from essay_tat.services.assignments.analysis import EssayAnalyzer

    port, (block_path, data_directory, checkpoint, *model_directories) = int(sys.argv[1]), map(Path, sys.argv[2:])
    monkeypatch, analyze_essay = pytest.MonkeyPatch(), EssayAnalyzer.analyze_essay

    def analyze_or_block(analyzer, essay):
        while BLOCKING_WORD in essay.text and block_path.exists():
            time.sleep(0.1)
        return analyze_essay(analyzer, essay)

    tiny_built_ins.redirect_models(monkeypatch, *model_directories)
    monkeypatch.setattr(EssayAnalyzer, "analyze_essay", analyze_or_block)
    if not hasattr(signal, "SIGBREAK"):  # a signal whose default action also ends the process stands in for it
        signal.SIGBREAK = signal.SIGUSR1
    configure_allocator()
    run_and_exit(lambda: serve_locally(str(checkpoint), port, None, data_directory) or 0)


if __name__ == "__main__":
    main()
