"""Score the essays of concurrent requests in shared batches. Nothing is stored, and no essay is logged."""

import asyncio
import logging
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from threading import Thread
from typing import Self

import torch

from data_tat.boilerplate.detection import get_text_key
from data_tat.boilerplate.handouts import Handout
from data_tat.boilerplate.removal import remove_boilerplate
from data_tat.errors import InputError, Message
from data_tat.essay_type import Essay
from data_tat.table_essays import decode_essay_cell
from data_tat.tables.cells import format_cell
from devices_tat import find_device_fault
from essay_tat.resources import SAMPLE_PATHS
from essay_tat.results import FeedbackRequest, Result, drop_mismatched_intervals, score_essays, summarize_flags
from essay_tat.services.batch_scheduler import BatchScheduler
from essay_tat.services.scoring import resolve_methods
from parallel_tat import MAX_WORKERS
from pipeline_tat import EssayScoringPipeline, Record
lazy from essay_tat.services.feedback import load_feedback

# In essays. It is below the size at which the pipeline forks workers, which would inherit the clients' connections.
# On a CPU each worker takes one essay at a time, since a batch is no faster there.
GPU_BATCH_SIZE = 128
CELL_TYPES = (str, int, float, type(None))
LOGGER = logging.getLogger(__name__)


class FeedbackUnavailableError(InputError):
    """The feedback models cannot be loaded. Scoring without feedback still works."""


@dataclass(frozen=True)
class ScoringOptions:
    """What a request's records depend on besides its essays. Requests with equal options share batches.

    Attributes:
        has_feedback: Whether the records have feedback.
        method: An explanation method from `PIPELINE_METHODS`, or None for no explanations.
        expected_length: The assignment's length in words, or None for the scorer's.
    """

    has_feedback: bool = False
    method: str | None = None
    expected_length: float | None = None


class SharedScoringService:
    """Scores for the tasks of one event loop. It is a context manager, which starts and stops the scoring thread.

    Args:
        scorer: The pipeline. Its weights must not change while the service runs.

    Attributes:
        sample_record: The record of a sample essay, which has the model's name, revision and default expected length.
    """

    def __init__(self, scorer: EssayScoringPipeline) -> None:
        self._scorer = scorer
        self.sample_record: Record = scorer(SAMPLE_PATHS[0].read_text("utf-8"))  # also warms up the lazy caches
        self._feedback: FeedbackRequest | None = None
        self._feedback_lock = asyncio.Lock()
        self._needs_device_probe = False
        uses_batches = scorer.model.uses_batches
        self._scheduler = BatchScheduler(
            self._score_batch,
            max_batch_size=GPU_BATCH_SIZE if uses_batches else 1,
            worker_count=1 if uses_batches else min(torch.get_num_threads(), MAX_WORKERS),
            map_workers=scorer.model.map_parallel,
        )
        self._thread = Thread(target=self._run_scheduler, name="essay-tat-scheduler")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._scheduler.close()
        self._thread.join()

    async def score_texts(
        self,
        texts: Sequence[tuple[object, object]],
        options: ScoringOptions,
        template: str | None,
        on_progress: Callable[[int], None],
    ) -> tuple[list[Record], list[str]]:
        """Score one request as `tat score` scores a table of its essays. Canceling this drops its queued essays.

        Args:
            texts: The id and the text of each essay, as JSON values. There is at least one essay.
            options: The request's options.
            template: The text of the handout to remove. If it is None or has no word, the paragraphs that most essays
                share are removed.
            on_progress: Called from another thread with the number of essays that have no record yet.

        Returns:
            One record per essay, in order, and the notes on what was left out and on a model that does not fit.

        Raises:
            ConfigError: If the model does not support `options`.
            FeedbackUnavailableError: If `options` asks for feedback, and its models cannot be loaded.
        """
        self._scorer.resolve_expected_length(options.expected_length)
        self._resolve_methods(options)
        if options.has_feedback and self._feedback is None:
            await asyncio.shield(self._load_feedback())  # a canceled request must not release the lock during a load
        essays, notes = await asyncio.to_thread(_read_essays, texts, template)
        results = await asyncio.wrap_future(self._scheduler.submit_job(options, essays, on_progress))
        summary = summarize_flags(results)
        records = [result.record for result in drop_mismatched_intervals(results, summary)]
        return records, [*notes, *summary.mismatch_warnings]

    async def check_device(self) -> bool:
        """Return whether the device still computes. After some errors, a GPU fails until the process is restarted.

        A probe waits for the device's queued work, so it runs only after an internal error, and until one succeeds.
        """
        if self._needs_device_probe:
            self._needs_device_probe = await asyncio.to_thread(find_device_fault, self._scorer.device) is not None
        return not self._needs_device_probe

    async def _load_feedback(self) -> None:
        async with self._feedback_lock:
            try:
                self._feedback = self._feedback or await asyncio.to_thread(load_feedback, self._scorer)
            except InputError as error:
                raise FeedbackUnavailableError(t"Feedback is not available. {error}") from error

    def _resolve_methods(self, options: ScoringOptions) -> list[str]:
        return resolve_methods(self._scorer.model.config, [options.method] if options.method else [], for_report=False)

    def _run_scheduler(self) -> None:
        with self._scorer.model.assume_constant_weights():
            self._scheduler.run()

    def _score_batch(self, options: ScoringOptions, essays: list[Essay]) -> list[Result]:
        """Score `essays`. If that raises, bisect them, so that only the essay that is the cause gets an `error`."""
        scorer, methods = (
            self._scorer.copy_with_expected_length(options.expected_length),
            self._resolve_methods(options),
        )
        feedback = self._feedback if options.has_feedback else None
        try:
            return list(score_essays(scorer, essays, methods, feedback=feedback, show_progress=False))
        except BaseException as error:  # a panic in the tokenizer's Rust code is not an `Exception`
            if len(essays) == 1:
                log_exception(error)
                self._needs_device_probe = True
                record = scorer.build_error_record(_describe_failure(error), text=essays[0].text)
                return [Result(essays[0], {"id": essays[0].id, **record})]
        middle = len(essays) // 2
        return self._score_batch(options, essays[:middle]) + self._score_batch(options, essays[middle:])


def log_exception(error: BaseException) -> None:
    """Log the type and the stack of `error`, but not its message, which may quote an essay."""
    stack = "".join(traceback.format_tb(error.__traceback__))
    LOGGER.error("Traceback (most recent call last):\n%s%s (message omitted)", stack, type(error).__name__)


def _describe_failure(error: BaseException) -> str:
    return f"The essay could not be scored because of an internal error ({type(error).__name__})."


def _read_essays(texts: Iterable[tuple[object, object]], template: str | None) -> tuple[list[Essay], list[str]]:
    """Return the essays as the reader of a table gives them, and the notes on what it left out."""
    essays = [_read_essay(essay_id, text, row) for row, (essay_id, text) in enumerate(texts, 1)]
    return remove_boilerplate(essays, Handout(template) if template and get_text_key(template) else None)


def _read_essay(essay_id: object, text: object, row: int) -> Essay:
    """Read two JSON values as cells. Any other type is an error, since its JSON text would be scored as the essay."""
    if type(essay_id) not in CELL_TYPES:
        return Essay("", None, "The essay's id must be a string, a number or null.", row=row)
    essay = Essay(format_cell(essay_id), None, row=row)
    if type(text) not in CELL_TYPES and not (isinstance(text, list) and all(isinstance(part, str) for part in text)):
        return replace(essay, error="The essay's text must be a string, an array of strings or null.")
    try:
        return replace(essay, text=decode_essay_cell(format_cell(text)))
    except InputError as error:
        return replace(essay, error=Message(t"{essay.id}: {error}"))
    except Exception as error:  # the HTML parser rejects some markup
        log_exception(error)
        return replace(essay, error=_describe_failure(error))
