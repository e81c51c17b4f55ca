"""Schedule the inputs of concurrent jobs onto shared workers, in shared batches."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Condition

type WorkerMapper = Callable[[Callable[[int], None], Iterable[int]], Iterable[None]]


@dataclass(eq=False)
class _Job[KeyT, InputT, ResultT]:
    key: KeyT
    inputs: Sequence[InputT]
    on_progress: Callable[[int], None]
    future: Future[list[ResultT]] = field(default_factory=Future)
    results: dict[int, ResultT] = field(default_factory=dict)
    next_index: int = 0


class BatchScheduler[KeyT, InputT, ResultT]:
    """Takes inputs from the jobs round-robin, so that a small job never waits for the whole of a large one.

    A batch has the inputs that are queued when a worker becomes free: nothing waits for a batch to fill. One thread
    calls `run`, and the other methods are thread-safe.

    Args:
        process_batch: Maps a key, and inputs from jobs with that key, to one result each. It must be thread-safe.
        max_batch_size: The most inputs in one call to `process_batch`.
        worker_count: The most concurrent calls to `process_batch`.
        map_workers: A parallel `map`, which runs the workers' loops in `worker_count` threads.
    """

    def __init__(
        self,
        process_batch: Callable[[KeyT, list[InputT]], list[ResultT]],
        max_batch_size: int,
        worker_count: int,
        map_workers: WorkerMapper,
    ) -> None:
        self._process_batch, self._max_batch_size = process_batch, max_batch_size
        self._worker_count, self._map_workers = worker_count, map_workers
        self._jobs = deque[_Job[KeyT, InputT, ResultT]]()  # those with queued inputs, in the order of their turns
        self._condition = Condition()
        self._busy_worker_count, self._has_workers, self._is_closed = 0, False, False

    def submit_job(
        self, key: KeyT, inputs: Sequence[InputT], on_progress: Callable[[int], None]
    ) -> Future[list[ResultT]]:
        """Queue a job.

        Args:
            key: Only jobs with equal keys share a batch.
            inputs: At least one input.
            on_progress: Called from a worker with the number of `inputs` that have no result yet.

        Returns:
            A future of the results in input order, or of what `process_batch` raised. Canceling it drops the inputs
            that are still queued.
        """
        job = _Job[KeyT, InputT, ResultT](key, inputs, on_progress)
        job.future.add_done_callback(self._drop_job)
        with self._condition:
            self._jobs.append(job)
            self._condition.notify_all()
        return job.future

    def close(self) -> None:
        """Cancel the queued jobs, and make `run` return after the batches in progress."""
        with self._condition:
            self._is_closed = True
            for job in list(self._jobs):
                job.future.cancel()
            self._condition.notify_all()

    def run(self) -> None:
        """Process jobs until `close` is called."""
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._jobs or self._is_closed)
                if self._is_closed:
                    return
                queued_count = sum(len(job.inputs) - job.next_index for job in self._jobs)
                self._has_workers = queued_count >= self._worker_count
                batch = [] if self._has_workers else self._take_batch()
            if batch:  # this thread has every core for intra-op parallelism, which minimizes a lone input's latency
                self._run_batch(batch)
            else:
                deque(self._map_workers(self._run_worker, range(self._worker_count)), maxlen=0)

    def _run_worker(self, _worker_index: int) -> None:
        """Process batches until the queue is empty and no worker is busy. All the workers then return together."""
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._jobs or not self._busy_worker_count or not self._has_workers)
                if not self._jobs or not self._has_workers:
                    self._has_workers = False
                    self._condition.notify_all()
                    return
                batch = self._take_batch()
                self._busy_worker_count += 1
            self._run_batch(batch)
            with self._condition:
                self._busy_worker_count -= 1

    def _take_batch(self) -> list[tuple[_Job[KeyT, InputT, ResultT], int]]:
        """Dequeue inputs with the first job's key, and return the job and index of each. The caller holds the lock."""
        key, batch, skipped_jobs = self._jobs[0].key, list[tuple[_Job[KeyT, InputT, ResultT], int]](), []
        while self._jobs and len(batch) < self._max_batch_size:
            if (job := self._jobs.popleft()).key != key:
                skipped_jobs.append(job)
                continue
            batch.append((job, job.next_index))
            job.next_index += 1
            if job.next_index < len(job.inputs):
                self._jobs.append(job)
        self._jobs.extendleft(reversed(skipped_jobs))
        return batch

    def _run_batch(self, batch: list[tuple[_Job[KeyT, InputT, ResultT], int]]) -> None:
        """Process `batch`, and clear it so that an idle thread keeps no input alive."""
        try:
            results = self._process_batch(batch[0][0].key, [job.inputs[index] for job, index in batch])
            with self._condition:
                for (job, index), result in zip(batch, results, strict=True):
                    job.results[index] = result
                    job.on_progress(remaining_count := len(job.inputs) - len(job.results))
                    if not remaining_count:
                        with suppress(InvalidStateError):  # the job was canceled
                            job.future.set_result([job.results[index] for index in range(len(job.inputs))])
        except Exception as error:
            for job, _ in batch:
                with suppress(InvalidStateError):
                    job.future.set_exception(error)
        batch.clear()

    def _drop_job(self, future: Future[list[ResultT]]) -> None:
        if future.cancelled() or future.exception():
            with self._condition:
                self._jobs = deque(job for job in self._jobs if job.future is not future)
