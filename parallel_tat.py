"""Run a model on several inputs at once, one thread each. That is faster than parallelizing each small matmul."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from itertools import chain, islice
from threading import Barrier, local
from typing import TypeVar

import torch

MAX_WORKERS = 8  # more would contend for the GIL, so further cores go to each worker's intra-op threads
PREFETCH_PER_WORKER = 4  # so that one long essay does not leave the other workers idle

InputT = TypeVar("InputT")
ResultT = TypeVar("ResultT")
_THREAD_STATE = local()


@cache
def _get_thread_pool(thread_count: int, _process_id: int) -> ThreadPoolExecutor:
    """Return a pool whose workers divide `thread_count` intra-op threads among them.

    The pool is cached, as each worker caches compiled kernels. `_process_id` is part of the cache key, because a forked
    process does not inherit the workers.
    """
    worker_count = min(thread_count, MAX_WORKERS)
    pool, all_started = ThreadPoolExecutor(worker_count, "essay-tat"), Barrier(worker_count)

    def initialize_worker(worker_index: int) -> None:
        torch.get_num_threads()  # triggers torch's lazy per-thread setup, which would overwrite the next line
        torch.set_num_threads((thread_count + worker_index) // worker_count)
        _THREAD_STATE.is_worker = True
        all_started.wait()  # makes each of these calls run in a different worker

    list(pool.map(initialize_worker, range(worker_count)))
    torch.set_num_threads(thread_count)  # the workers also changed the default for new threads
    return pool


def map_in_threads(
    function: Callable[[InputT], ResultT],
    inputs: Iterable[InputT],
    must_run_serially: Callable[[], bool] = lambda: False,
) -> Iterator[ResultT]:
    """Apply `function` to each input without gradients, on as many cores as torch may use.

    Args:
        function: A thread-safe function. It sees the caller's context variables.
        inputs: The inputs, which are read only a few items ahead of the results.
        must_run_serially: A check that rules out threads. It may be slow, so it runs only if threads would be used.

    Yields:
        The results, in input order.

    Raises:
        Exception: Whatever `function` or `inputs` raises, after the results of all earlier inputs.
    """
    thread_count = torch.get_num_threads()
    # A nested call runs serially, since a worker that waits for its own pool could deadlock.
    worker_count = 1 if hasattr(_THREAD_STATE, "is_worker") else min(thread_count, MAX_WORKERS)
    function = torch.no_grad()(function)
    with defer_errors(inputs) as remaining_inputs:
        first_inputs = list(islice(remaining_inputs, worker_count))
        all_inputs = chain(first_inputs, remaining_inputs)
        if worker_count == 1 or len(first_inputs) < worker_count or must_run_serially():
            yield from map(function, all_inputs)
        else:
            pool = _get_thread_pool(thread_count, os.getpid())
            yield from _map_with_prefetch(pool, function, all_inputs, PREFETCH_PER_WORKER * worker_count)


@contextmanager
def defer_errors(inputs: Iterable[InputT]) -> Iterator[Iterator[InputT]]:
    """Postpone an exception of `inputs` until the end of the block, so that reading ahead loses no earlier result.

    Yields:
        An iterator over `inputs`, which ends where they raise.
    """
    errors = list[Exception]()

    def read_inputs() -> Iterator[InputT]:
        try:
            yield from inputs
        except Exception as error:
            errors.append(error)

    yield read_inputs()
    if errors:
        raise errors[0]


def _map_with_prefetch(
    pool: ThreadPoolExecutor, function: Callable[[InputT], ResultT], inputs: Iterable[InputT], prefetch_count: int
) -> Iterator[ResultT]:
    """Do what `Executor.map(buffersize=...)` does, which Python 3.11 lacks."""
    pending = deque[Future[ResultT]]()
    try:
        for item in inputs:
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) > prefetch_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
