"""Score a stream of essays, optionally resuming from a journal and sharding among processes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice, tee
from typing import TYPE_CHECKING

from data_tat.essays import Essay
from essay_tat.distributed import (
    compute_digest,
    get_distributed_state,
    map_distributed,
    require_same_across_processes,
    run_on_main_process,
)
from essay_tat.explaining import explain
from essay_tat.feedback_records import Feedback
from essay_tat.flag_summary import FlagSummary
from essay_tat.journal import Journal
from essay_tat.progress import create_progress_bar
from essay_tat.version import __version__
from pipeline_tat import PIPELINE_METHODS, EssayScoringPipeline, Record, TraitScore

if TYPE_CHECKING:  # `dataclass` would resolve a lazy import
    from essay_tat.feedback_generation.generator import FeedbackGenerator
    from essay_tat.feedback_generation.previous_drafts import PreviousDrafts

MAX_LOOKAHEAD_RESULTS = 500
# Two copies of one model may differ in these config fields, so the job digest ignores their values.
IGNORED_CONFIG_FIELDS = {"_name_or_path": "", "precision": ""}


@dataclass
class Result:
    """An essay and its scoring output.

    Attributes:
        essay: The input essay.
        record: Its record, explained by the first method if any were requested.
        comparison_records: Its records for the remaining methods, which a report shows side by side.
        score_sources: By trait name, who gave its score: "teacher", "model" or "mixed". It is empty if all are
            simply a model's. Otherwise the record may lack some traits' scores.
    """

    essay: Essay
    record: Record
    comparison_records: Sequence[Record] = ()
    score_sources: Mapping[str, str] = field(default_factory=dict)

    @property
    def feedback(self) -> Feedback | None:
        """The record's feedback, or None if none was requested or the essay was not scored."""
        return self.record.get("feedback")


@dataclass(frozen=True)
class FeedbackRequest:
    """What `score_essays` needs to add feedback.

    Attributes:
        generator: Generates the feedback.
        previous_drafts: The drafts to compare the essays with, or None.
    """

    generator: FeedbackGenerator
    previous_drafts: PreviousDrafts | None = None

    def get_previous_text(self, essay: Essay) -> str | None:
        """Return the previous draft of `essay`, or None if it has none."""
        return self.previous_drafts.get_text(essay) if self.previous_drafts else None


def score_essays(
    scorer: EssayScoringPipeline,
    essays: Iterable[Essay],
    methods: Sequence[str] = (),
    journal: Journal | None = None,
    feedback: FeedbackRequest | None = None,
    show_progress: bool = True,
) -> Iterator[Result]:
    """Score essays lazily. An essay that cannot be scored gets a record with an `error`, and scoring continues.

    Args:
        scorer: A pipeline from `essay_tat.load`, whose expected length applies.
        essays: The essays. Under `accelerate launch`, every process passes the same ones.
        methods: Explanation methods, or none for scores only.
        journal: Supplies the records of an interrupted run, and receives each new one. Under `accelerate launch`,
            only the main process passes one.
        feedback: If given, each scored essay's record has `feedback` and `text`.
        show_progress: Whether a slow job shows a progress bar.

    Yields:
        One result per essay, in order.

    Raises:
        InputError: If the processes have different models, options or essays.
    """
    remaining_essays = iter(create_progress_bar(essays, "Scoring", unit=" essays") if show_progress else essays)
    job_digest = _compute_job_digest(scorer, methods) if journal or get_distributed_state() else ""
    require_same_across_processes(job_digest, "model")

    def compute_key(essay: Essay) -> str:
        feedback_inputs = [feedback.get_previous_text(essay), scorer.default_expected_length] if feedback else []
        return compute_digest(job_digest, essay.text, *feedback_inputs)

    resumed_count = 0
    while journal and (essay := next(remaining_essays, None)):
        if (records := journal.read_entry(compute_key(essay))) is None:
            remaining_essays = chain([essay], remaining_essays)
            break
        resumed_count += 1
        yield _build_result(scorer, essay, records)
    # Processes without a journal skip the essays that the main process resumed.
    skip_count = run_on_main_process(lambda: resumed_count) - resumed_count
    essays_to_score, essays_to_yield = tee(islice(remaining_essays, skip_count, None))

    compute_records = partial(_compute_records, scorer, methods, feedback)

    def score_shard(shard: Iterable[Essay]) -> Iterator[list[Record]]:
        if set(methods) <= set(PIPELINE_METHODS):
            return scorer.model.map_stream(compute_records, shard)
        return (next(compute_records([essay])) for essay in shard)  # the other methods parallelize within each essay

    for records, essay in zip(map_distributed(score_shard, essays_to_score, compute_key), essays_to_yield, strict=True):
        if journal:
            journal.append_entry(compute_key(essay), records)
        yield _build_result(scorer, essay, records)


def summarize_flags(results: Iterable[Result]) -> FlagSummary:
    """Return the summary of a class's `results`."""
    summary = FlagSummary()
    for result in results:
        summary.add_record(result.record, result.essay.text)
    return summary


def drop_mismatched_intervals(results: Iterable[Result], summary: FlagSummary) -> Iterator[Result]:
    """Remove the prediction intervals if the model does not fit the class, because their coverage is then unknown.

    Args:
        results: The class's results, which are not modified.
        summary: The class's summary.

    Yields:
        Each result, without `low` and `high` if `summary` has a mismatch.
    """
    has_mismatch = bool(summary.mismatch_flags)
    for result in results:
        if has_mismatch and (scores := result.record["scores"]):
            scores = {name: TraitScore(score=entry["score"], raw=entry["raw"]) for name, entry in scores.items()}
            yield replace(result, record={**result.record, "scores": scores})
        else:
            yield result


def peek_flag_summary(results: Iterable[Result]) -> tuple[FlagSummary, Iterator[Result]]:
    """Summarize the start of a stream, for an output that needs the class's flags before its first row.

    Args:
        results: The stream. Up to `MAX_LOOKAHEAD_RESULTS` are buffered.

    Returns:
        The summary of the buffered results, and an iterator over all the results, after `drop_mismatched_intervals`.
    """
    remaining_results = iter(results)
    buffered_results = list(islice(remaining_results, MAX_LOOKAHEAD_RESULTS))
    summary = summarize_flags(buffered_results)
    return summary, drop_mismatched_intervals(chain(buffered_results, remaining_results), summary)


def _compute_job_digest(scorer: EssayScoringPipeline, methods: Sequence[str]) -> str:
    """Hash everything that a record depends on, except the essay."""
    model, tokenizer_json = scorer.model, scorer.tokenizer.backend_tokenizer.to_str()
    config_fields = model.config.to_dict() | IGNORED_CONFIG_FIELDS
    options = model.compute_dtype, list(methods), scorer.resolve_expected_length()
    return compute_digest(__version__, model.compute_revision(), config_fields, tokenizer_json, *options)


def _compute_records(
    scorer: EssayScoringPipeline, methods: Sequence[str], feedback: FeedbackRequest | None, essays: Iterable[Essay]
) -> Iterator[list[Record]]:
    """Yield each essay's records: one per method, or one if there is no method, or none for an unreadable essay."""
    scorer_inputs, essays = tee(essays)
    pipeline_methods = [method for method in methods if method in PIPELINE_METHODS]
    needs_pipeline = pipeline_methods or not methods
    texts = (essay.text if needs_pipeline and essay.error is None else None for essay in scorer_inputs)

    def add_explanations(pipeline_records: list[Record], essay: Essay) -> tuple[Essay, list[Record]]:
        if not methods:
            return essay, pipeline_records
        by_method = dict(zip(pipeline_methods, pipeline_records, strict=False))
        return essay, [by_method.get(method) or explain(essay.text or "", scorer, method) for method in methods]

    results: Iterator[tuple[Essay, list[Record]]]
    results = map(add_explanations, scorer.iter_records(texts, pipeline_methods), essays, strict=True)
    if feedback:
        generator_inputs, scored_results = tee(results)
        drafts = (
            (essay.text or "", records[0], feedback.get_previous_text(essay)) for essay, records in generator_inputs
        )
        first_records = feedback.generator.iter_feedback(scorer, drafts)
        results = (
            (essay, [first_record, *records[1:]])
            for first_record, (essay, records) in zip(first_records, scored_results, strict=True)
        )
    return (records if essay.error is None else [] for essay, records in results)


def _build_result(scorer: EssayScoringPipeline, essay: Essay, records: list[Record]) -> Result:
    first_record = records[0] if essay.error is None else scorer.build_error_record(essay.error)
    record: Record = (
        {"id": essay.id, "name": essay.name, **first_record} if essay.name else {"id": essay.id, **first_record}
    )
    if "explanations" in record or "feedback" in record:
        record["text"] = essay.text or ""  # the spans index this string, which for a document is its extracted text
    return Result(essay, record, records[1:] if record["scores"] else ())
