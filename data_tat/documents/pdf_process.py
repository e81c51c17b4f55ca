"""Manage the subprocess that runs `pdf_worker.py`, which is reused because it takes longer to start than to read."""

import atexit
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

WORKER_TIMEOUT_SECONDS = 20


class WorkerProcess:
    """A subprocess that answers each line of JSON with another. It starts on demand, and restarts after a failure.

    Args:
        script_path: The Python script to run. It must exit when its standard input closes.
    """

    def __init__(self, script_path: Path) -> None:
        self._command = [sys.executable, "-P", str(script_path)]
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        atexit.register(self.stop_process)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._detach_process)

    def send_request(self, request: object) -> Any:
        """Send one request and wait for its response. Concurrent calls run one at a time.

        Args:
            request: A JSON-serializable value.

        Returns:
            The parsed response.

        Raises:
            ChildProcessError: If the subprocess exits, or does not respond within `WORKER_TIMEOUT_SECONDS`.
        """
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.stop_process()
                # Unbuffered pipes have no internal lock that a forked child could inherit in the acquired state.
                self._process = subprocess.Popen(
                    self._command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
                )
            try:
                return json.loads(_exchange_lines(self._process, json.dumps(request).encode() + b"\n"))
            except BaseException as error:
                self.stop_process()  # also on KeyboardInterrupt, or the next request would get this one's response
                if isinstance(error, OSError | ValueError):
                    raise ChildProcessError("The worker process exited or timed out.") from error
                raise

    def stop_process(self) -> None:
        """Terminate the subprocess, if one is running."""
        process, self._process = self._process, None
        if process is not None:
            with process:  # closes the pipes
                process.kill()

    def _detach_process(self) -> None:
        """In a forked child, close the inherited pipes, which would keep the parent's subprocess alive."""
        process, self._process, self._lock = self._process, None, threading.Lock()
        if process is not None:
            process.returncode = 0  # only the parent may wait for it
            for pipe in filter(None, (process.stdin, process.stdout)):
                pipe.close()


def _exchange_lines(process: subprocess.Popen[bytes], line: bytes) -> bytes:
    """Write `line` to `process` and read one line back, which is incomplete if the process exits or times out."""

    def kill_process() -> None:
        process.kill()
        process.wait()

    assert process.stdin
    assert process.stdout
    timer = threading.Timer(WORKER_TIMEOUT_SECONDS, kill_process)
    timer.daemon = True
    timer.start()
    try:
        process.stdin.write(line)
        with open(process.stdout.fileno(), "rb", closefd=False) as reader:
            return reader.readline()
    finally:
        timer.cancel()
        timer.join()
