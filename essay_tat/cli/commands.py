"""The handler of each `tat` command. A handler takes the parsed arguments and returns the exit status.

The argument parser imports this module, so everything that loads a third-party library is imported lazily.
"""

import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from data_tat.atomic_io import translate_space_errors
from data_tat.errors import InputError, Message
from data_tat.extras import require_extra
from data_tat.file_validation import DOCUMENT_TYPES
from essay_tat.distributed import get_distributed_state, is_main_process, run_on_main_process, synchronize_errors
from essay_tat.formatting import format_count, format_expected_length, format_identity, format_verdict_rows
from essay_tat.process_setup import import_model_libraries
lazy from configuration_tat import TATConfig
lazy from data_tat.essays import EssayCollection, read_essays
lazy from data_tat.tables.cells import normalize_key
lazy from essay_tat.app import serve_locally
lazy from essay_tat.checkpoints.loading import disambiguate_model_name, load
lazy from essay_tat.checkpoints.saving import export
lazy from essay_tat.cli.console import format_option, print_alert, print_status, print_table
lazy from essay_tat.cli.feedback_display import print_feedback
lazy from essay_tat.cli.result_display import print_explanations, print_scores
lazy from essay_tat.comparing import compare
lazy from essay_tat.comparing.summary import build_sections
lazy from essay_tat.data_loading import load_marks
lazy from essay_tat.evaluating import evaluate
lazy from essay_tat.evaluating.report_io import get_report_paths
lazy from essay_tat.feedback_generation.previous_drafts import PreviousDrafts
lazy from essay_tat.publishing.upload import PushError, push
lazy from essay_tat.reports.evaluation import format_interval, format_number
lazy from essay_tat.reports.replacement import check_replaceable
lazy from essay_tat.reports.writers import iter_json_lines
lazy from essay_tat.results import Result
lazy from essay_tat.services.feedback import load_feedback, load_optional_feedback
lazy from essay_tat.services.scoring import ScoringJob, resolve_methods
lazy from essay_tat.services.training import TrainingJob, build_settings, is_model_usable
lazy from essay_tat.training.result_files import format_summary_rows

SCORE_EXTENSIONS = (".jsonl", ".csv", ".tsv", ".xlsx", ".html")
EXPLAIN_EXTENSIONS = (".html", ".jsonl")
READER_OPTIONS = ("text_column", "id_column", "template")
ASAP_OPTIONS = ("prompt", "asap_plus_plus")


def run_score(arguments: Namespace) -> int:
    """Run `tat score`. Return 1 if some essays could not be scored."""
    return _run_scoring_job(arguments, SCORE_EXTENSIONS, requested_methods=[])


def run_explain(arguments: Namespace) -> int:
    """Run `tat explain`. Return 1 if some essays could not be scored."""
    if arguments.compare and not (arguments.output or "").lower().endswith(".html"):
        raise InputError("--compare needs an .html --output.")
    requested_methods = [arguments.method, arguments.compare] if arguments.compare else [arguments.method]
    return _run_scoring_job(arguments, EXPLAIN_EXTENSIONS, requested_methods, arguments.trait)


def run_feedback(arguments: Namespace) -> int:
    """Run `tat feedback`. Return 1 if some essays could not be scored."""
    if (handouts := arguments.handouts) is not None:
        if Path(handouts).suffix.lower() != ".html":
            raise InputError(f"--handouts must name an .html file, got {handouts!r}.")
        # The comparison ignores case, as the default file systems of macOS and Windows do.
        if arguments.output and os.path.realpath(arguments.output).casefold() == os.path.realpath(handouts).casefold():
            raise InputError(f"--output and --handouts are both {handouts}. Give each its own file.")
    if arguments.previous == "-" and "-" in arguments.inputs:
        raise InputError("Only one of the essays and --previous can be standard input.")
    return _run_scoring_job(arguments, SCORE_EXTENSIONS, requested_methods=[], is_feedback=True)


def _read_previous_drafts(arguments: Namespace, essays: EssayCollection) -> PreviousDrafts:
    """Read `--previous`, and add its files and notes to those of `essays`."""
    drafts = read_essays(arguments.previous, **_get_options(arguments, *READER_OPTIONS))
    paths = [*map(Path, arguments.inputs), Path(arguments.previous)]
    is_single_pair = len(paths) == 2 and all(path.is_file() and path.suffix.lower() in DOCUMENT_TYPES for path in paths)
    previous_drafts = PreviousDrafts(drafts, essays, is_single_pair)
    essays.paths += drafts.paths
    essays.notes += [*(Message(t"Previous drafts: {note}") for note in drafts.notes), *previous_drafts.notes]
    return previous_drafts


def _run_scoring_job(
    arguments: Namespace,
    extensions: Sequence[str],
    requested_methods: Sequence[str | None],
    requested_trait: str | None = None,
    is_feedback: bool = False,
) -> int:
    handouts_path = Path(arguments.handouts) if is_feedback and arguments.handouts else None
    output_path = None if arguments.output in (None, "-") else Path(arguments.output)
    extension = output_path.suffix.lower() if output_path else None
    if output_path and extension not in extensions:
        raise InputError(f"{output_path}: the output's extension must be one of {', '.join(extensions)}.")
    with synchronize_errors():
        essays = read_essays(arguments.inputs, **_get_options(arguments, *READER_OPTIONS))
        has_previous = is_feedback and arguments.previous is not None
        if has_previous or extension == ".jsonl":  # the steps below would import them, more slowly
            import_model_libraries()
        previous_drafts = _read_previous_drafts(arguments, essays) if has_previous else None
    for path in filter(None, (output_path, handouts_path)):
        run_on_main_process(partial(check_replaceable, path, essays.paths, arguments.overwrite))
    import_model_libraries()
    with synchronize_errors():
        scorer = load(arguments.model, arguments.precision, arguments.expected_length, arguments.device)
    config = scorer.model.config
    methods = resolve_methods(config, requested_methods, for_report=extension == ".html")
    trait_names = _select_traits(config, requested_trait)
    feedback = None
    if is_feedback:
        feedback = load_feedback(scorer, previous_drafts)
    elif requested_methods and extension == ".html":
        feedback = load_optional_feedback(scorer, print_status)
    initial_note_count = len(essays.notes)  # reading the essays appends more
    for note in essays.notes:
        print_status(note)
    if warning := (config.verdict or {}).get("warning"):
        print_status(warning)

    job = ScoringJob(
        scorer, essays, methods, format_parameter=format_option, on_failure=_print_failure, feedback=feedback
    )
    if handouts_path and is_main_process():
        job.request_handouts(handouts_path, arguments.overwrite)
    summary = job.summary
    if not is_main_process():
        job.run_worker()
    elif output_path:
        job.write_output(output_path, arguments.overwrite)
    else:
        with translate_space_errors("Standard output"), job.stream_results() as results:
            if arguments.output == "-":
                sys.stdout.writelines(iter_json_lines(results))
            elif is_feedback:
                print_feedback(results, config, scorer.model.compute_revision())
            elif methods:
                print_explanations(results, config, scorer.model.compute_revision(), trait_names)
            else:
                print_scores(list(results), config)
            sys.stdout.flush()
    for note in essays.notes[initial_note_count:]:
        print_status(note)
    print_status(f"Read {format_count(summary.essay_count, 'essay')}.")
    if output_path and summary.scored_count:
        print_status(
            f"Scored {summary.scored_count:,} of {summary.essay_count:,} with {config.model_name}: {output_path}"
        )
    if handouts_path and summary.scored_count:
        print_status(f"Wrote the students' handouts: {handouts_path}")
    if arguments.output and summary.expected_length and summary.scored_count:  # a table states it by itself
        print_status(format_expected_length(summary.expected_length, config.reference_length))
    for warning in summary.mismatch_warnings:
        print_status(warning)
    if output_path and summary.flagged_count and not summary.mismatch_flags:
        print_status(f"{summary.flagged_count:,} flagged for you to check. The file says why.")
    print_alert(summary.sensitive_warning)
    return _synchronize_status(summary.failed_count)


def _synchronize_status(failed_count: int) -> int:
    """Return 1 in every process if the main process has failed essays, and otherwise 0.

    A launcher kills all processes when one exits with 1, so each waits here until the main one has written the output.
    """
    if failed_count and get_distributed_state():
        print_status(
            f"The output is complete, but {format_count(failed_count, 'essay')} could not be scored. "
            "The exit status is 1, which the launcher reports as a failure."
        )
    return run_on_main_process(lambda: int(failed_count > 0))


def _select_traits(config: TATConfig, requested_trait: str | None) -> list[str]:
    """Return the trait names that match `--trait` after normalization, or all of them if it was not given."""
    if not requested_trait:
        return list(config.traits)
    matches = [name for name in config.traits if normalize_key(name) == normalize_key(requested_trait)]
    return matches or [config.rubric[requested_trait].name]  # the lookup raises an error that lists the traits


def _print_failure(result: Result) -> None:
    print_status(f"tat: {format_identity(result.record)}: {result.record['error']}")


def run_train(arguments: Namespace) -> int:
    """Run `tat train`. Return 2 if the model was saved but `--push-to-hub` failed."""
    if arguments.public and arguments.push_to_hub is None:
        raise InputError("--public goes with --push-to-hub REPO.")
    job = _create_training_job(arguments)
    # A corpus's own credit and terms apply whatever the user adds.
    job.essays.terms = " ".join(filter(None, (job.essays.terms, arguments.data_terms)))
    repo = None
    if arguments.push_to_hub is not None and is_main_process():
        repo = job.prepare_upload(arguments.push_to_hub, arguments.public)
    verdict = job.train()
    print_table(format_verdict_rows(verdict), f"Agreement with the marks, by {verdict['method']}", verdict["summary"])
    model = disambiguate_model_name(arguments.output)
    if is_model_usable(verdict):
        print_status(f"Saved. Score with: tat score ESSAYS --model {shlex.quote(model)}")
    else:
        print_status(f"Saved in {arguments.output}, only as a record of this run.")
    return 0 if repo is None else _push_model(model, repo, arguments.public)


def run_crossval(arguments: Namespace) -> int:
    """Run `tat crossval`."""
    summary = _create_training_job(arguments).cross_validate(arguments.seeds)
    scope = f" within each of {summary['prompts']:,} prompts" if summary["prompts"] > 1 else ""
    title = f"Test agreement{scope}, averaged over {len(summary['folds'])} folds × {len(summary['seeds'])} seeds"
    print_table(format_summary_rows(summary), title)
    if summary["prior_note"]:
        print_status(summary["prior_note"])
    print_status(f"Wrote predictions.csv and summary.json in {arguments.output}")
    return 0


def _create_training_job(arguments: Namespace) -> TrainingJob:
    """Read the labeled essays and the settings, and print what was read."""
    import_model_libraries()
    options = _get_options(arguments, *ASAP_OPTIONS, "traits", "rubric", "scale", "prompt_column", *READER_OPTIONS)
    with synchronize_errors():
        essays = load_marks(arguments.data, groups=arguments.group, **options)
    print_status(f"Read {len(essays.ids):,} marked essays.")
    for trait in essays.rubric.traits:
        print_status(f"  {trait.name}: {trait.scale}, kind {trait.kind or 'not set'}")
    job = TrainingJob(essays, build_settings(vars(arguments)), Path(arguments.output))
    for note in job.collect_notes():
        print_status(note)
    return job


def _get_options(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names}


def run_evaluate(arguments: Namespace) -> int:
    """Run `tat evaluate`. Return 1 if some essays could not be scored; a model that fails a rule still gives 0."""
    import_model_libraries()
    options = _get_options(
        arguments,
        *ASAP_OPTIONS,
        "precision",
        "device",
        "expected_length",
        "prompt_column",
        "overwrite",
        *READER_OPTIONS,
    )
    report = evaluate(
        arguments.model,
        arguments.data,
        arguments.output,
        groups=arguments.group,
        on_private_note=print_status,
        **options,
    )
    for message in (*report["notes"], *report["warnings"]):
        print_status(message)
    counts = report["essays"]
    print_status(f"Evaluated {format_count(counts['evaluated'], 'marked essay')}, of {counts['rows']:,} read.")
    rows = [["Trait", "Essays", "QWK", "95% interval", "r", "SMD", "Rules"]]
    for name, trait in report["traits"].items():
        qwk, correlation, smd = (format_number(trait[key]["value"]) for key in ("qwk", "r", "smd"))
        rows.append([name, str(trait["essays"]), qwk, format_interval(trait["qwk"]), correlation, smd, trait["status"]])
    title = f"Model {report['model']} against {report['data']}"
    if report["expected_length"]:
        title += f", with an expected length of {report['expected_length']:,g} words"
    print_table(rows, title, " ".join(report["summary"]))
    print_status(f"Wrote {' and '.join(map(str, get_report_paths(arguments.output)))}")
    return _synchronize_status(counts["not_scored"])


def run_compare(arguments: Namespace) -> int:
    """Run `tat compare`."""
    for section in build_sections(compare(arguments.runs, arguments.output, arguments.overwrite)):
        print_table(*section)
    if arguments.output:
        print_status(f"Wrote {arguments.output}")
    return 0


def run_export(arguments: Namespace) -> int:
    """Run `tat export`."""
    export(arguments.model, arguments.output_directory, arguments.overwrite)
    print_status(f"Wrote {arguments.output_directory}")
    return 0


def run_push(arguments: Namespace) -> int:
    """Run `tat push`. Return 2 if the Hub refused the upload or was unreachable."""
    return _push_model(arguments.model, arguments.repo, arguments.public, arguments.space)


def _push_model(model: str, repo: str, public: bool, space: bool = False) -> int:
    """Push a model and print its URLs. If that fails or is interrupted, print the command that retries it."""
    try:
        urls = push(model, repo, public, space)
    except (PushError, KeyboardInterrupt) as error:
        model_argument = f"./{model}" if model.startswith("-") else model
        retry_command = ["tat", "push", model_argument, repo, *["--public"] * public, *["--space"] * space]
        if isinstance(error, PushError):
            print_status(t"tat: {error}")
        print_status(f"The model is safe on this computer. Try again with: {shlex.join(retry_command)}")
        if isinstance(error, KeyboardInterrupt):
            raise
        return 2
    print_status(f"Pushed, and {'public' if public else 'private'}:")
    print(*urls, sep="\n")
    return 0


def run_app(arguments: Namespace) -> int:
    """Run `tat app` until it is interrupted."""
    for module in ("fastapi", "uvicorn", "python_multipart"):
        require_extra(module, extra="app")
    data_directory = Path(arguments.data_dir).expanduser() if arguments.data_dir else None
    serve_locally(arguments.model, arguments.port, arguments.precision, data_directory, arguments.device)
    return 0
