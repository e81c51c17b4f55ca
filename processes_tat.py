"""Prepare texts in worker processes. A GPU encodes essays faster than one interpreter can tokenize and check them."""

import copyreg
import gc
import io
import logging
import multiprocessing
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, tee
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import TMonitor

try:  # See modeling_tat.py for why both import forms are needed.
    if TYPE_CHECKING or not __package__:
        from parallel_tat import InputT, ResultT, defer_errors
    else:
        from .parallel_tat import InputT, ResultT, defer_errors
except ImportError:
    raise

logger = logging.getLogger(__name__)

CHUNK_SIZE = 16  # inputs in one call of the function
MIN_CHUNKS_FOR_WORKERS = 16  # a smaller job would not recover the time that starting them takes
MAX_DEFAULT_WORKERS = 16  # the main process cannot consume the results of more
PREFETCH_CHUNKS_PER_WORKER = 3


@dataclass
class _ChunkDataset(Dataset[bytes]):
    """Runs in a worker. Its index is a chunk of inputs, so the inputs themselves are read by the main process."""

    function: Callable[[list[Any]], list[Any]]

    def __getitem__(self, chunk: Any) -> bytes:
        """Return the pickled results, or no bytes after an exception."""
        buffer = io.BytesIO()
        pickler = pickle.Pickler(buffer, pickle.HIGHEST_PROTOCOL)
        # torch would put each small tensor in its own shared-memory file.
        pickler.dispatch_table = {
            **copyreg.dispatch_table,
            Tensor: lambda tensor: (torch.from_numpy, (tensor.numpy(),)),
        }
        try:
            pickler.dump(self.function(pickle.loads(chunk)))
        except Exception:  # the main process repeats the call, so that it raises the original exception
            return b""
        return buffer.getvalue()


def _initialize_worker(_worker_index: int) -> None:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # a fork does not inherit the tokenizer's threads
    gc.freeze()  # collecting the parent's objects would copy their pages, and could free its GPU tensors

    def exit_with_parent() -> None:
        """Exit if the parent is killed, because a worker shares its open files and their locks."""
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def _serialize_chunk(chunk: list[Any]) -> bytes:
    """Pickle `chunk`, or return no bytes. `DataLoader` would wait forever for a chunk that it fails to pickle."""
    try:
        return pickle.dumps(chunk)
    except Exception:
        return b""


def _has_other_threads() -> bool:
    """Return whether another Python thread could hold a lock, which would stay locked forever in a forked process."""
    threads = set(threading.enumerate()) - {threading.current_thread()}
    # tqdm's monitor outlives every progress bar. It takes only tqdm's lock, which no worker needs.
    names = sorted(thread.name for thread in threads if not isinstance(thread, TMonitor))
    if names:
        logger.info("No worker is forked, because other threads are running: %s.", ", ".join(names))
    return bool(names)


def map_in_processes(
    function: Callable[[list[InputT]], list[ResultT]], inputs: Iterable[InputT], worker_count: int | None = None
) -> Iterator[ResultT]:
    """Lazily apply `function` to chunks of `inputs`, in worker processes if there are enough inputs.

    Workers are forked, so they import nothing and share the caller's memory. That is safe only on Linux, so other
    systems run `function` in the calling thread.

    Args:
        function: Maps a list of inputs to one result each. It must not use a GPU.
        inputs: The inputs, which are read a bounded number of chunks ahead of the results.
        worker_count: The number of processes. None is one less than torch's number of threads, or 0 if the program runs
            other threads, whose locks could deadlock a forked process.

    Yields:
        The results, in input order.

    Raises:
        Exception: Whatever `function` or `inputs` raises, after the results of all earlier chunks.
    """
    is_default_count = worker_count is None
    if worker_count is None:
        worker_count = min(torch.get_num_threads() - 1, MAX_DEFAULT_WORKERS)
    can_fork = worker_count > 0 and sys.platform == "linux" and not multiprocessing.current_process().daemon
    with defer_errors(inputs) as remaining_inputs:
        chunks: Iterator[list[InputT]] = iter(lambda: list(islice(remaining_inputs, CHUNK_SIZE)), [])
        first_chunks = list(islice(chunks, MIN_CHUNKS_FOR_WORKERS if can_fork else 0))
        chunks = chain(first_chunks, chunks)
        yield from chain.from_iterable(map(function, islice(chunks, 1)))  # the workers inherit the caches this fills
        if len(first_chunks) < MIN_CHUNKS_FOR_WORKERS or (is_default_count and _has_other_threads()):
            yield from chain.from_iterable(map(function, chunks))
            return
        worker_chunks, chunks = tee(chunks)
        loader = DataLoader(
            _ChunkDataset(function),
            batch_size=None,
            sampler=map(_serialize_chunk, worker_chunks),
            num_workers=worker_count,
            worker_init_fn=_initialize_worker,
            multiprocessing_context="fork",
            generator=torch.Generator(),  # so that the caller's random state does not advance
            prefetch_factor=PREFETCH_CHUNKS_PER_WORKER,
        )
        for results, chunk in zip(loader, chunks, strict=True):
            yield from pickle.loads(results) if results else function(chunk)
