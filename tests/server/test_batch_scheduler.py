"""The order, sharing and parallelism of batches, with functions that need no model."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import Queue
from threading import Barrier, Event, Thread, current_thread

import pytest
from processes import TIMEOUT_SECONDS

from essay_tat.services.batch_scheduler import BatchScheduler


@contextmanager
def run_scheduler(scheduler):
    (thread := Thread(target=scheduler.run, name="scheduler")).start()
    try:
        yield
    finally:
        scheduler.close()
        thread.join(TIMEOUT_SECONDS)
    assert not thread.is_alive()


def submit_job(scheduler, inputs, key=None):
    return scheduler.submit_job(key, inputs, lambda _: None)


def create_recording_scheduler(max_batch_size):
    batches = []

    def process_batch(key, inputs):
        batches.append("".join(inputs))
        return [letter.upper() for letter in inputs]

    return BatchScheduler(process_batch, max_batch_size, 1, map), batches


def test_jobs_with_equal_keys_share_batches_round_robin():
    scheduler, batches = create_recording_scheduler(4)
    futures = [submit_job(scheduler, inputs, key) for inputs, key in (("abcdefg", 1), ("xy", 2), ("m", 1), ("z", 2))]
    with run_scheduler(scheduler):
        assert ["".join(future.result(TIMEOUT_SECONDS)) for future in futures] == ["ABCDEFG", "XY", "M", "Z"]
    assert batches == ["ambc", "xzy", "defg"]


def test_canceled_job_is_not_processed_and_progress_counts_down():
    scheduler, batches = create_recording_scheduler(1)
    canceled_future, remaining_counts = submit_job(scheduler, "abc"), []
    future = scheduler.submit_job(None, "xyz", remaining_counts.append)
    canceled_future.cancel()
    with run_scheduler(scheduler):
        future.result(TIMEOUT_SECONDS)
    assert (batches, remaining_counts) == (["x", "y", "z"], [2, 1, 0])


def test_failed_batch_fails_only_its_job():
    scheduler = BatchScheduler(lambda _, inputs: [1 / value for value in inputs], 1, 1, map)
    failing_future, future = submit_job(scheduler, [0, 1]), submit_job(scheduler, [2, 4])
    with run_scheduler(scheduler):
        assert future.result(TIMEOUT_SECONDS) == [0.5, 0.25]
        with pytest.raises(ZeroDivisionError):
            failing_future.result(TIMEOUT_SECONDS)


def test_lone_input_runs_in_the_scheduler_thread_and_many_use_every_worker():
    barrier = Barrier(3)

    def process_batch(key, inputs):
        if key == "parallel":
            barrier.wait(TIMEOUT_SECONDS)
        return [current_thread().name]

    with ThreadPoolExecutor(3) as pool, run_scheduler(scheduler := BatchScheduler(process_batch, 1, 3, pool.map)):
        assert submit_job(scheduler, [0]).result(TIMEOUT_SECONDS) == ["scheduler"]
        for _ in range(200):  # the workers stop and start between jobs, and none may be lost
            assert len(set(submit_job(scheduler, range(6), "parallel").result(TIMEOUT_SECONDS))) == 3


def test_idle_worker_takes_a_new_job_while_another_is_busy():
    started_inputs, may_finish = Queue(), Event()

    def process_batch(_, inputs):
        started_inputs.put(inputs[0])
        assert inputs != ["slow"] or may_finish.wait(TIMEOUT_SECONDS)
        return inputs

    with ThreadPoolExecutor(2) as pool, run_scheduler(scheduler := BatchScheduler(process_batch, 1, 2, pool.map)):
        slow_future = submit_job(scheduler, ["slow", "fast"])
        assert {started_inputs.get(timeout=TIMEOUT_SECONDS) for _ in range(2)} == {"slow", "fast"}
        assert submit_job(scheduler, ["new"]).result(TIMEOUT_SECONDS) == ["new"]
        may_finish.set()
        assert slow_future.result(TIMEOUT_SECONDS) == ["slow", "fast"]
