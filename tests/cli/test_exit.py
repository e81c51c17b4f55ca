"""Process exit: the fast exit path, and cleanup on a signal."""

import os
import signal
import subprocess
import sys

import pytest
from processes import TIMEOUT_SECONDS, start_process, wait_until

EXIT_PROGRAM = """
import atexit, threading, time
from essay_tat.process_setup import run_and_exit

def run_command():
    atexit.register(print, "handler", end="")
    threading.Thread(target=lambda: (threading.main_thread().join(), time.sleep(0.2), print("thread", end=" "))).start()
    print("buffered", end=" ")
    return {expression}

run_and_exit(run_command)
"""
HANGUP_SIGNAL = getattr(signal, "SIGHUP", signal.SIGTERM)
# Under nohup a child inherits SIGHUP as ignored, and `tat` respects that, so restore the default disposition first.
HANGUP_PROGRAM = f"""
import signal
from essay_tat.cli import run

signal.signal({HANGUP_SIGNAL.value}, signal.SIG_DFL)
run()
"""
SIGNAL_NAMES = ["SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"]
# The programs after this preamble send the signal in `sys.argv[1]` to themselves, so it arrives at a known line.
SIGNAL_PREAMBLE = """
import signal, sys
from essay_tat.process_setup import install_signal_handlers

signal.SIGBREAK = signal.SIGUSR1
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
install_signal_handlers()
"""
SERVER_PROGRAM = """
import socket
from fastapi import FastAPI
from essay_tat.http_common import open_listener, run_server

application = FastAPI()

@application.get("/")
async def send_signal():
    signal.raise_signal(getattr(signal, sys.argv[1]))

with open_listener("127.0.0.1", [0]) as listener, socket.create_connection(listener.getsockname()) as client:
    client.sendall(b"GET / HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n")
    run_server(application, listener, "")
    print(client.recv(12).decode(), end="")
"""
FINALIZER_PROGRAM = """
import time, weakref

weakref.finalize(set(), lambda: 1 / 0)
try:
    weakref.finalize(set(), signal.raise_signal, getattr(signal, sys.argv[1]))
    while True:
        time.sleep(0.01)
except KeyboardInterrupt:
    print("interrupted", end="")
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs SIGHUP, and SIGUSR1 as a substitute for SIGBREAK")


def run_signal_program(program, signal_name):
    command = [sys.executable, "-c", SIGNAL_PREAMBLE + program, signal_name]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)


@posix_only
@pytest.mark.parametrize("signal_name", SIGNAL_NAMES)
def test_signal_during_a_request_stops_the_server_after_the_response(signal_name):
    process = run_signal_program(SERVER_PROGRAM, signal_name)
    assert (process.returncode, process.stdout, process.stderr) == (0, "HTTP/1.1 200", "\n")


@posix_only
@pytest.mark.parametrize("signal_name", SIGNAL_NAMES[:2])
def test_signal_during_a_finalizer_interrupts_the_program(signal_name):
    process = run_signal_program(FINALIZER_PROGRAM, signal_name)
    assert (process.returncode, process.stdout) == (0, "interrupted")
    assert "ZeroDivisionError" in process.stderr and "KeyboardInterrupt" not in process.stderr


@pytest.mark.parametrize(("expression", "expected_status"), [("0", 0), ("3", 3), ("1 / 0", 1)])
def test_run_and_exit_keeps_output_threads_handlers_and_status(expression, expected_status):
    command = [sys.executable, "-c", EXIT_PROGRAM.format(expression=expression)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert (process.returncode, process.stdout) == (expected_status, "buffered thread handler")
    assert ("ZeroDivisionError" in process.stderr) == (expected_status == 1)


def test_closed_terminal_deletes_cached_hidden_states(encoder, marks_csv, tmp_path):
    command = [sys.executable, "-c", HANGUP_PROGRAM, "train", "--data", marks_csv, "--traits", "Ideas"]
    command += ["--encoder", encoder, "--epochs", "999", "--output", tmp_path / "model"]
    with start_process(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        wait_until(lambda: any(tmp_path.glob("essay-tat-*/*.npy")), process)
        process.send_signal(HANGUP_SIGNAL)
        assert process.wait(TIMEOUT_SECONDS) == 130
    assert not list(tmp_path.rglob("*.npy"))
