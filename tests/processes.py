"""Subprocess helpers for tests. Every wait has a timeout."""

import subprocess
import time
from contextlib import contextmanager

TIMEOUT_SECONDS = 240  # below pytest's timeout per test, so that the failure names the wait


@contextmanager
def start_process(command, **options):
    """Yield a `subprocess.Popen`, and kill it on exit if it is still running."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()
            process.wait(TIMEOUT_SECONDS)


def wait_until(predicate, process, interval_seconds=0.01):
    """Return the first truthy value of `predicate()`. Fail if `process` exits or the timeout expires first."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := predicate()):
        assert process.poll() is None, f"The process exited with status {process.returncode}."
        assert time.monotonic() < deadline, f"The condition was still false after {TIMEOUT_SECONDS} seconds."
        time.sleep(interval_seconds)
    return value
