"""The PDF worker process is reused, recovers from failures, and exits with its parent."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from data_tat.documents import pdf_process
from data_tat.documents.loading import read_document
from data_tat.errors import InputError

FIXTURE_DIRECTORY = Path(__file__).parent / "files"
ECHO_SCRIPT = """
import json, os, signal, sys, time
for line in sys.stdin:
    request = json.loads(line)
    if request == "crash":
        os._exit(1)
    if request == "interrupt":
        os.kill(os.getppid(), signal.SIGINT)
    if request in ("hang", "interrupt"):
        time.sleep(600)
    print(json.dumps([request, os.getpid()]), flush=True)
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and fork")


@pytest.fixture
def worker(tmp_path):
    (tmp_path / "echo.py").write_text(ECHO_SCRIPT)
    process = pdf_process.WorkerProcess(tmp_path / "echo.py")
    yield process
    process.stop_process()


def test_concurrent_requests_share_one_process_and_get_matching_responses(worker):
    with ThreadPoolExecutor(8) as executor:
        responses = list(executor.map(worker.send_request, range(100)))
    assert responses == [[index, responses[0][1]] for index in range(100)]


@pytest.mark.parametrize("failure", ["crash", "hang"])
def test_process_restarts_after_failure(worker, monkeypatch, failure):
    worker.send_request(1)
    with monkeypatch.context() as patch:
        patch.setattr(pdf_process, "WORKER_TIMEOUT_SECONDS", 0.2)
        with pytest.raises(ChildProcessError):
            worker.send_request(failure)
    assert worker.send_request(2)[0] == 2


@posix_only
def test_interrupted_request_does_not_affect_next_response(worker):
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            worker.send_request("interrupt")
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert worker.send_request(2)[0] == 2


@posix_only
def test_forked_child_starts_separate_process(tmp_path):
    (tmp_path / "echo.py").write_text(ECHO_SCRIPT)
    script = """
import os, sys
from data_tat.documents.pdf_process import WorkerProcess
worker = WorkerProcess(sys.argv[1])
response = worker.send_request(1)
if os.fork() == 0:
    sys.exit(worker.send_request(1) == response)
assert os.wait()[1] == 0
assert worker.send_request(1) == response
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "echo.py"], check=False).returncode == 0


def test_blocked_worker_exits_when_its_input_closes():
    # A parent's death closes the pipe. The replaced function stands for a PDF on which PDFium never returns.
    script = """
import time
from data_tat.documents import pdf_worker
pdf_worker.read_pages = lambda: (print("blocked", flush=True), time.sleep(600))
pdf_worker._serve_requests()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"[]\n")
        process.stdin.flush()
        assert process.stdout.readline().strip() == b"blocked"
        process.stdin.close()
        assert process.wait(timeout=60) == 0


def test_relative_pdf_path_is_read_after_damaged_file(tmp_path, monkeypatch):
    (tmp_path / "bad.pdf").write_bytes(b"%PDF-1.4")
    with pytest.raises(InputError, match="is damaged"):
        read_document(tmp_path / "bad.pdf")
    monkeypatch.chdir(FIXTURE_DIRECTORY)
    assert read_document("mla.pdf") == read_document("mla.docx")
