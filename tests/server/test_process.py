"""`tat serve` as a subprocess on a loopback port. Run as a program, this file is that process.

The tests share one server, which the last one stops.
"""

import json
import os
import re
import signal
import socket
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
import tiny
from hypothesis import HealthCheck, settings
from processes import TIMEOUT_SECONDS, start_process, wait_until

BLOCKING_WORD = "lighthouse"  # scoring an essay with this word waits while `block_path` exists
ESSAY = {"id": "a1", "text": tiny.generate_essay()}
BLOCKING_ESSAY = {"id": "blocking", "text": f"The {BLOCKING_WORD}."}
HEADERS = {"Authorization": "Bearer test-key", "Content-Type": "application/json"}


@pytest.fixture(scope="module")
def server(tmp_path_factory, any_prompt_checkpoint, encoder, silent_tagger_directory):
    directory, root = tmp_path_factory.mktemp("serve"), Path(__file__).parents[2]
    (home := directory / "home").mkdir()
    environment = {"TAT_API_KEY": "test-key\n", "PYTHONPATH": f"{root}{os.pathsep}{root / 'tests'}"}
    environment |= {"HOME": str(home), "TMPDIR": str(home)}
    command = [sys.executable, __file__, directory, encoder, silent_tagger_directory]
    command += ["serve", "--model", any_prompt_checkpoint, "--port", "0", "--queue-size", "8", "--queue-mb", "1"]
    with (
        (log_path := directory / "log").open("w") as log_file,
        start_process(command, env=os.environ | environment, cwd=home, stdout=log_file, stderr=log_file) as process,
    ):
        match = wait_until(lambda: re.search(r"http://127\.0\.0\.1:(\d+)", log_path.read_text()), process, 0.1)
        with httpx2.Client(base_url=match[0], headers=HEADERS, trust_env=False, timeout=TIMEOUT_SECONDS) as client:
            yield SimpleNamespace(
                process=process, client=client, origin=match[0], port=int(match[1]), directory=directory
            )


@pytest.fixture
def pool(server):
    """Threads for requests. Scoring blocks at `BLOCKING_ESSAY` until `unblock_scoring` is called."""
    (server.directory / "block").touch()
    (server.directory / "scored").write_text("")
    with ThreadPoolExecutor(4) as pool:
        yield pool
        unblock_scoring(server)


def unblock_scoring(server):
    (server.directory / "block").unlink(missing_ok=True)


def get_scored_ids(server):
    return (server.directory / "scored").read_text().split()


def wait_for_health(server, key, expected_value):
    wait_until(lambda: server.client.get("/health").json()[key] == expected_value, server.process)


def post_essays(server, essays):
    return server.client.post("/v1/score", json={"essays": essays})


def start_blocking_request(server, pool, essay_count):
    future = pool.submit(post_essays, server, [BLOCKING_ESSAY] + [ESSAY] * (essay_count - 1))
    wait_until(lambda: get_scored_ids(server), server.process)
    return future


def open_request(server, body, content_length, authorization=HEADERS["Authorization"]):
    """Return a socket that has sent a request's headers and `body`."""
    connection = socket.create_connection(("127.0.0.1", server.port), TIMEOUT_SECONDS)
    head = f"POST /v1/score HTTP/1.1\r\nHost: localhost\r\nAuthorization: {authorization}\r\n"
    connection.sendall(
        f"{head}Content-Type: application/json\r\nContent-Length: {content_length}\r\n\r\n{body}".encode()
    )
    return connection


def test_full_queue_gives_429_and_recovers(server, pool):
    futures = [start_blocking_request(server, pool, 4), pool.submit(post_essays, server, [ESSAY] * 4)]
    wait_for_health(server, "queued_essays", 8)
    response = post_essays(server, [ESSAY])
    assert (response.status_code, response.headers["Retry-After"]) == (429, "1")
    unblock_scoring(server)
    assert [len(future.result().json()["records"]) for future in futures] == [4, 4]
    assert post_essays(server, [ESSAY]).status_code == 200


def test_bodies_in_transit_count_against_the_queue(server):
    with open_request(server, " " * 499_999, 500_000), open_request(server, " " * 499_999, 500_000):
        wait_for_health(server, "queued_bytes", 999_998)
        assert post_essays(server, [ESSAY]).status_code == 429
    wait_for_health(server, "queued_bytes", 0)
    assert post_essays(server, [ESSAY]).status_code == 200


def test_disconnected_client_is_dropped(server, pool):
    future, body = start_blocking_request(server, pool, 1), json.dumps({"essays": [ESSAY | {"id": "dropped"}] * 4})
    with open_request(server, body, len(body)):
        wait_for_health(server, "queued_essays", 5)
    wait_for_health(server, "queued_essays", 1)
    unblock_scoring(server)
    assert future.result().status_code == post_essays(server, [ESSAY]).status_code == 200
    assert get_scored_ids(server) == ["blocking", "a1"]


def test_key_and_length_are_checked_before_the_body(server):
    with open_request(server, "", 100, "Bearer other") as connection:
        assert connection.recv(12) == b"HTTP/1.1 401"
    with open_request(server, "", 500_001) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_oversized_body_gives_413_to_a_client_that_sends_all_of_it_first(server):
    assert server.client.post("/v1/score", content=iter([b" " * 100_000] * 6)).status_code == 413  # chunked
    request = urllib.request.Request(f"{server.origin}/v1/score", b" " * 20_000_000, HEADERS)
    with pytest.raises(urllib.error.HTTPError, match="413") as error_info:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=TIMEOUT_SECONDS)
    error_info.value.close()


def test_schemathesis_finds_no_server_error_or_undocumented_response(server, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    import schemathesis
    from hypothesis import given, seed, strategies
    from schemathesis.checks import not_a_server_error
    from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

    operation = schemathesis.openapi.from_dict(server.client.get("/openapi.json").json())["/v1/score"]["POST"]
    checks, status_codes = [not_a_server_error, status_code_conformance, response_schema_conformance], set()

    def check_case(case):
        status_codes.add(case.call_and_validate(base_url=server.origin, headers=HEADERS, checks=checks).status_code)

    check_case(operation.Case(body={"essays": [ESSAY], "feedback": True, "method": "evidence", "notes": True}))
    cases = strategies.one_of(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)
    seed(0)(settings(max_examples=50, suppress_health_check=list(HealthCheck))(given(cases)(check_case)))()
    assert {200, 422} <= status_codes


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot deliver SIGTERM to a handler.")
def test_sigterm_finishes_accepted_requests_and_leaves_no_essay(server, pool):
    futures = [start_blocking_request(server, pool, 4), pool.submit(post_essays, server, [ESSAY] * 3)]
    wait_for_health(server, "queued_essays", 7)
    server.process.send_signal(signal.SIGTERM)

    def is_refused():
        with socket.socket() as connection:
            return connection.connect_ex(("127.0.0.1", server.port)) != 0

    wait_until(is_refused, server.process)
    unblock_scoring(server)
    records = [record for future in futures for record in future.result().json()["records"]]
    assert [bool(record["scores"]) for record in records] == [True] * 7
    assert server.process.wait(TIMEOUT_SECONDS) == 0
    [log_line] = (server.directory / "log").read_text().splitlines()
    assert log_line.startswith("Serving any-prompt at")
    assert not [path for path in (server.directory / "home").rglob("*") if path.is_file()]


def main():
    from essay_tat.cli import run
    from essay_tat.feedback_generation.errors import detector, encoding
    from essay_tat.server import middleware
    from essay_tat.services import shared_scoring

    directory, encoder, detector.TAGGER_DIRECTORY = map(Path, sys.argv[1:4])
    encoding.download_encoder, score_essays = lambda: encoder, shared_scoring.score_essays

    def score_or_block(scorer, essays, *arguments, **options):
        with (directory / "scored").open("a", errors="replace") as file:
            print(*(essay.id for essay in essays), file=file)
        while any(BLOCKING_WORD in (essay.text or "") for essay in essays) and (directory / "block").exists():
            time.sleep(0.01)
        return score_essays(scorer, essays, *arguments, **options)

    shared_scoring.score_essays = score_or_block
    middleware.DISCARD_TIMEOUT_SECONDS = TIMEOUT_SECONDS  # a loaded machine may pause an upload for over a second
    run(sys.argv[4:])


if __name__ == "__main__":
    main()
