"""Print feedback in a terminal."""

from collections.abc import Iterable, Mapping
from itertools import groupby

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from configuration_tat import TATConfig
from essay_tat.cli.console import create_console, print_table, render_message, strip_control_characters
from essay_tat.cli.result_display import format_score, format_title
from essay_tat.feedback_generation.class_summary import summarize_class
from essay_tat.feedback_records import ERROR_TYPE_NAMES, ClassFeedback, ErrorExample, ErrorRecord, Feedback
from essay_tat.formatting import format_count, format_identity, format_model_scope, format_trait_name
from essay_tat.reports.comment_text import COMMENT_KIND_NAMES, format_quotation, format_revision
from essay_tat.results import Result, peek_flag_summary
from flags_tat import SENSITIVE_FLAG
from pipeline_tat import Record


def print_feedback(results: Iterable[Result], config: TATConfig, revision: str) -> None:
    """Print each essay's scores, comments, outline and errors, and then what a class of several has in common.

    Args:
        results: Results whose records have feedback, unless they have an error.
        config: The config of the model that scored them.
        revision: That model's revision.
    """
    console = create_console()
    console.print(strip_control_characters(format_title(config, revision)), style="bold", soft_wrap=True)
    flag_summary, results = peek_flag_summary(results)
    console.print(render_message(format_model_scope(flag_summary.expected_length, config.reference_length)))

    def print_essay(result: Result) -> Record:
        if result.feedback is not None:
            flag_reasons = flag_summary.get_essay_flags(result.record, result.essay.text)
            _print_essay(console, result.record, result.feedback, flag_reasons, config)
        return result.record

    class_feedback = summarize_class(map(print_essay, results))
    if class_feedback.essay_count > 1:
        console.print()
        _print_class(console, class_feedback)


def _print_line(console: Console, line: str, indent: int = 0, style: str = "") -> None:
    console.print(Padding(Text(strip_control_characters(line), style), (0, 0, 0, indent), expand=False))


def _print_essay(
    console: Console, record: Record, feedback: Feedback, flag_reasons: Mapping[str, str], config: TATConfig
) -> None:
    text = record["text"]
    console.print()
    _print_line(console, format_identity(record), style="bold underline")
    for flag, reason in flag_reasons.items():
        _print_line(console, reason if flag == SENSITIVE_FLAG else f"Check this essay yourself. {reason}", style="bold")
    scores = (f"{format_trait_name(trait.name)} {format_score(record, trait)}" for trait in config.rubric.traits)
    _print_line(console, ", ".join(scores))
    if "revision" in feedback:
        _print_line(console, format_revision(feedback["revision"]))
    for kind, kind_name in COMMENT_KIND_NAMES.items():
        if comments := [comment for comment in feedback["comments"] if comment["kind"] == kind]:
            _print_line(console, f"{kind_name}s", style="bold")
        for comment in comments:
            _print_line(console, f"{format_trait_name(comment['trait'])}: {comment['text']}", 2)
            if quotation := format_quotation(text, comment):
                _print_line(console, quotation, 4, "dim")
    if element_types := [element["type"] for element in feedback["elements"]]:
        _print_line(console, "Outline", style="bold")
        _print_line(console, " > ".join(element_type for element_type, _ in groupby(element_types)), 2)
        if feedback["missing_elements"]:
            _print_line(console, f"Not found: {', '.join(feedback['missing_elements'])}", 2)
    _print_line(console, f"{format_count(len(feedback['errors']), 'error')} found", style="bold")
    new_indices = set(feedback["revision"]["new_errors"]) if "revision" in feedback else set()
    for index, error in enumerate(feedback["errors"]):
        _print_line(console, _format_error(text, error) + (" (new)" if index in new_indices else ""), 2)
    if fixed_errors := "revision" in feedback and feedback["revision"]["fixed_errors"]:
        _print_line(console, f"Fixed: {', '.join(error['text'].strip() for error in fixed_errors)}", 2)


def _format_error(text: str, error: ErrorRecord) -> str:
    suggestions = " or ".join(suggestion.strip() or "(remove it)" for suggestion in error["suggestions"])
    passage = text[error["start"] : error["end"]].strip()
    return f"{passage}{f' -> {suggestions}' if suggestions else ''}: {error['message']}"


def _format_example(example: ErrorExample) -> str:
    correction = "" if example.suggestion is None else f" -> {example.suggestion or '(remove it)'}"
    return f"{example.before}[{example.text}{correction}]{example.after}"


def _print_class(console: Console, class_feedback: ClassFeedback) -> None:
    title = f"Commonest errors in {format_count(class_feedback.essay_count, 'essay')}"
    rows = [
        [
            ERROR_TYPE_NAMES[pattern.type],
            str(pattern.essay_count),
            str(pattern.error_count),
            "".join(map(_format_example, pattern.examples[:1])),
        ]
        for pattern in class_feedback.error_patterns
    ]
    if rows:
        print_table([["Type", "Essays", "Errors", "Example"], *rows], title)
    arguments = format_count(class_feedback.argument_count, "argument")
    for element_type, essay_ids in class_feedback.missing_elements.items():
        _print_line(console, f"No {element_type} found in {len(essay_ids):,} of {arguments}: {', '.join(essay_ids)}")
