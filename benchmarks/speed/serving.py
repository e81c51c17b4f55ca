"""Measure `tat serve` over loopback: its throughput against `tat score`, its latency, and its behavior under overload.

The clients run on the server's cores, so their cost counts against the server.
"""

import json
import os
import re
import statistics
import subprocess
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from itertools import batched, cycle, islice

import psutil

from benchmarks.speed.context import CLASS_SIZE, MODEL_NAME, BenchmarkContext, sample_by_length
from benchmarks.speed.timing import TAT_COMMAND, time_call
from benchmarks.tables import TableRows
from essay_tat.resources import LOOPBACK_HOST
from essay_tat.server.settings import API_KEY_VARIABLE, DEFAULT_QUEUE_SIZE

CLIENT_COUNT = 16
THROUGHPUT_ESSAY_COUNT = 384
ESSAYS_PER_PAUSE = 96  # several for each client, so that the start and the end of a burst weigh little
OVERLOAD_FACTOR, OVERLOAD_SECONDS, OVERLOAD_INTERVAL_COUNT = 2, 120, 6
TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class Server:
    """A running `tat serve`.

    Attributes:
        process: Its process.
        port: Its loopback port.
    """

    process: psutil.Process
    port: int

    def post_texts(self, texts: Sequence[str], feedback: bool = False) -> str:
        """Send one request on a new connection, and return its status code, or the name of the connection's error."""
        essays = [{"id": str(index), "text": text} for index, text in enumerate(texts)]
        body = json.dumps({"essays": essays, "feedback": feedback}).encode()
        with closing(HTTPConnection(LOOPBACK_HOST, self.port, TIMEOUT_SECONDS)) as connection:
            try:
                connection.request("POST", "/v1/score", body, {"Content-Type": "application/json"})
                (response := connection.getresponse()).read()
            except (OSError, HTTPException) as error:
                return type(error).__name__
        return str(response.status)

    def score_texts(self, texts: Sequence[str], feedback: bool = False) -> None:
        """Send one request, and exit unless it succeeds."""
        if (status := self.post_texts(texts, feedback)) != "200":
            raise SystemExit(f"`tat serve` answered {status}.")

    def score_concurrently(self, texts: Sequence[str]) -> None:
        """Score `texts` from `CLIENT_COUNT` clients, each of which sends one essay at a time."""
        with ThreadPoolExecutor(CLIENT_COUNT) as pool:
            list(pool.map(self.score_texts, batched(texts, 1, strict=True)))


@contextmanager
def start_server(model: str) -> Iterator[Server]:
    """Run `tat serve` for `model` with its default limits, on a free loopback port."""
    command = [*TAT_COMMAND, "serve", "--model", model, "--port", "0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {API_KEY_VARIABLE: ""}
    ) as process:
        try:
            output = ""
            while not (match := re.search(r"^Serving .* at http://[\d.]+:(\d+)", output, re.MULTILINE)):
                if not (line := process.stderr and process.stderr.readline()):
                    raise SystemExit(f"`tat serve` did not start:\n{output}")
                output += line
            yield Server(psutil.Process(process.pid), int(match[1]))
        finally:
            process.terminate()


def measure_serving(context: BenchmarkContext) -> Iterator[TableRows]:
    """Yield the tables of throughput, overload and latency."""
    texts = sample_by_length(context.short_texts, context.scale_count(THROUGHPUT_ESSAY_COUNT))
    class_texts = sample_by_length(context.short_texts, context.scale_count(CLASS_SIZE))
    with start_server(MODEL_NAME) as server:
        server.score_concurrently(class_texts)  # warms up each worker
        bursts, burst_seconds = deque(batched(texts, ESSAYS_PER_PAUSE, strict=False)), list[float]()

        def time_next_burst() -> None:
            if bursts:
                burst_seconds.append(time_call(server.score_concurrently, bursts.popleft()))

        command_rate = context.measure_score_throughput(texts, on_pause=time_next_burst)
        while bursts:
            time_next_burst()
        server_rate = len(texts) / sum(burst_seconds)
        yield [
            [f"{len(texts):,} essays, {context.encoder_spec}", "essays a second", "ratio"],
            ["`tat score`, in steady state", f"{command_rate:.1f}"],
            [
                f"`tat serve`, {CLIENT_COUNT} clients sending single essays",
                f"{server_rate:.1f}",
                f"{server_rate / command_rate:.2f}×",
            ],
        ]
        yield measure_overload(
            server, context.short_texts, OVERLOAD_FACTOR * server_rate, context.scale_count(OVERLOAD_SECONDS)
        )
        yield measure_latency(server, class_texts)


def measure_latency(server: Server, texts: Sequence[str]) -> TableRows:
    """Time a request for each of `texts` on an idle server, without and with feedback, and one for all of them."""
    rows = [["request to an idle server", "median ms", "slowest ms"]]
    for feedback, suffix in ((False, ""), (True, ", with feedback")):
        server.score_texts(texts[:1], feedback)  # the first request for feedback loads its models
        milliseconds = [1000 * time_call(server.score_texts, [text], feedback) for text in texts]
        rows.append([f"One essay{suffix}", f"{statistics.median(milliseconds):,.0f}", f"{max(milliseconds):,.0f}"])
    class_texts = texts[:CLASS_SIZE]
    return [*rows, [f"{len(class_texts)} essays", f"{1000 * time_call(server.score_texts, class_texts):,.0f}"]]


def measure_overload(server: Server, texts: Sequence[str], request_rate: float, seconds: float) -> TableRows:
    """Send single essays at a fixed rate, whether or not earlier ones are answered.

    Args:
        server: The server.
        texts: The essays, which are repeated as needed.
        request_rate: Requests per second.
        seconds: The duration.

    Returns:
        For each interval, the number of its requests with each outcome, and the server's resident memory at its end.
    """
    requests_per_interval = max(1, round(request_rate * seconds / OVERLOAD_INTERVAL_COUNT))
    intervals: list[tuple[float, list[Future[str]], float]] = [(0, [], server.process.memory_info().rss)]
    scheduled_texts, start_time = enumerate(cycle(texts)), time.perf_counter()
    with ThreadPoolExecutor(2 * DEFAULT_QUEUE_SIZE) as pool:  # each queued request blocks one thread
        for _ in range(OVERLOAD_INTERVAL_COUNT):
            futures = []
            for index, text in islice(scheduled_texts, requests_per_interval):
                time.sleep(max(0, start_time + index / request_rate - time.perf_counter()))
                futures.append(pool.submit(server.post_texts, [text]))
            intervals.append((time.perf_counter() - start_time, futures, server.process.memory_info().rss))
    rows = [[f"at {request_rate:.0f} requests a second, until", "200", "429", "other outcomes", "memory, MB"]]
    for end_seconds, futures, resident_bytes in intervals:
        counts = Counter(future.result() for future in futures)
        expected_counts = [f"{counts.pop(status, 0):,}" for status in ("200", "429")]
        other_counts = ", ".join(f"{count:,} × {status}" for status, count in counts.items()) or "0"
        rows.append([f"{end_seconds:.0f} s", *expected_counts, other_counts, f"{resident_bytes / 1e6:,.0f}"])
    return rows
