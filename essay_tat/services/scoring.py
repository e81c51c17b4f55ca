"""Scoring jobs: choose the explanation methods, score the essays, count failures and flags, and write the outputs."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from configuration_tat import TATConfig
from data_tat.errors import Message, ParameterFormatter
from data_tat.essays import Essay, EssayCollection
from essay_tat.explanation_methods import get_default_method
from essay_tat.flag_summary import FlagSummary
from essay_tat.journal import Journal, open_journal
from essay_tat.reports.replacement import check_replaceable
from essay_tat.reports.writers import write_handouts, write_results
from essay_tat.results import FeedbackRequest, Result, score_essays
from pipeline_tat import EssayScoringPipeline


def resolve_methods(config: TATConfig, requested_methods: Sequence[str | None], *, for_report: bool) -> list[str]:
    """Choose the explanation methods of a job.

    Args:
        config: The model's config.
        requested_methods: Method names, the primary one first. None stands for the model's default method.
        for_report: Whether the job writes an HTML report. If so, the methods that need no extra forward pass are
            appended, so that the report has some to compare.

    Returns:
        The method names. An empty list means scores without explanations.

    Raises:
        ConfigError: If "evidence" is requested and the model does not support it.
    """
    methods = [method or get_default_method(config) for method in requested_methods]
    if "evidence" in methods:
        config.require_evidence()
    if not for_report:
        return methods
    comparison_methods = ["evidence", "attention"] if config.has_evidence else ["attention"]
    return list(dict.fromkeys([*methods, *comparison_methods]))


@dataclass
class ScoringJob:
    """One pass of a scorer over a collection of essays. Call one method that scores, then read `summary`.

    Attributes:
        scorer: The pipeline, whose expected length applies. Its weights must not change while the job runs.
        essays: The essays.
        methods: Explanation methods from `resolve_methods`, or none for scores only.
        format_parameter: Words the parameter references in errors, notes and warnings for the calling interface.
            The default is the wording of the Python API.
        on_failure: Called with the result of each essay that could not be scored, as it is reached.
        feedback: If given, the records have feedback.
        summary: The counts of scored, failed and flagged essays so far.
    """

    scorer: EssayScoringPipeline
    essays: EssayCollection
    methods: Sequence[str] = ()
    format_parameter: ParameterFormatter = str
    on_failure: Callable[[Result], None] | None = None
    feedback: FeedbackRequest | None = None
    summary: FlagSummary = field(default_factory=FlagSummary, init=False)
    _write_handouts: Callable[[Sequence[Result]], None] | None = field(default=None, init=False)

    def get_notes(self) -> list[str]:
        """Return the readers' notes, worded by `format_parameter`. They are complete once every essay is read."""
        return [Message(note).render(self.format_parameter) for note in self.essays.notes]

    def request_handouts(self, path: Path, overwrite: bool = False) -> None:
        """Make the job also write the students' handouts, once it has scored the last essay. It needs `feedback`.

        Args:
            path: The HTML file.
            overwrite: As for `write_output`.
        """

        def write(results: Sequence[Result]) -> None:
            check_replaceable(path, self.essays.paths, overwrite)
            write_handouts(path, results, self.scorer.model.config, self.essays.paths)

        self._write_handouts = write

    @contextmanager
    def stream_results(self) -> Iterator[Iterator[Result]]:
        """Score the essays lazily, for a caller that presents the results itself.

        Yields:
            An iterator of one result per essay, in order, which is valid inside the `with` block.
        """
        with self._open_results(self.essays) as results:
            yield results

    def write_output(self, path: Path, overwrite: bool = False) -> None:
        """Stream the results to one file. If the job is interrupted, an identical job resumes from its journal.

        Args:
            path: The output file. Its extension selects the format, as in `write_results`.
            overwrite: Whether to replace a file that is not an unedited output of this package.

        Raises:
            InputError: If `check_replaceable` rejects `path`, another job is writing it, or the disk is full.
        """
        check_replaceable(path, self.essays.paths, overwrite)

        def recheck_after(results: Iterable[Result]) -> Iterator[Result]:
            yield from results
            check_replaceable(path, self.essays.paths, overwrite)  # the user may have edited it during a long job

        with open_journal(path) as journal, self._open_results(self.essays, journal) as results:
            self._write_results(path, recheck_after(results))

    def write_outputs(self, paths: Iterable[Path]) -> None:
        """Score the essays once, in memory and without a journal, and write the results to several files.

        Args:
            paths: The output files. Each extension selects a format, as in `write_results`.

        Raises:
            InputError: If `check_replaceable` rejects a path, or the disk is full.
        """
        with self._open_results(list(self.essays)) as result_stream:  # a list gives the progress bar its total
            results = list(result_stream)
        for path in paths:
            check_replaceable(path, self.essays.paths)
            self._write_results(path, results)

    def run_worker(self) -> None:
        """Score this process's shard and write nothing. Every process but the main one calls this."""
        with self.stream_results() as results:
            deque(results, maxlen=0)

    def _write_results(self, path: Path, results: Iterable[Result]) -> None:
        config, has_feedback = self.scorer.model.config, self.feedback is not None
        write_results(path, results, config, self.essays, self.get_notes, self.format_parameter, has_feedback)

    @contextmanager
    def _open_results(self, essays: Iterable[Essay], journal: Journal | None = None) -> Iterator[Iterator[Result]]:
        # The generator does not enter the weight context itself: an abandoned generator would leave it active.
        with self.scorer.model.assume_constant_weights(), closing(self._iter_results(essays, journal)) as results:
            yield results

    def _iter_results(self, essays: Iterable[Essay], journal: Journal | None) -> Generator[Result]:
        handout_results = []
        for result in score_essays(self.scorer, essays, self.methods, journal, self.feedback):
            record = result.record
            self.summary.add_record(record, result.essay.text)
            if "error" in record:
                record["error"] = Message(record["error"]).render(self.format_parameter)
                if self.on_failure is not None:
                    self.on_failure(result)
            if self._write_handouts:
                handout_results.append(result)
            yield result
        if self._write_handouts:
            self._write_handouts(handout_results)
