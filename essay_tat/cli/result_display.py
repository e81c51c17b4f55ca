"""Print scores and explanations in a terminal."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from configuration_tat import TATConfig, Trait
from essay_tat.cli.console import create_console, print_table, render_message, strip_control_characters
from essay_tat.formatting import format_expected_length, format_identity, format_model_scope
from essay_tat.reports.highlighting import compute_highlight_mask, quantize_explanation
from essay_tat.results import Result, drop_mismatched_intervals, peek_flag_summary, summarize_flags
from flags_tat import SENSITIVE_FLAG
from pipeline_tat import Record
from records_tat import Span


def print_scores(results: Sequence[Result], config: TATConfig) -> None:
    """Print a table with a row per essay and a column per trait, or nothing if no essay was scored.

    Args:
        results: The class's results.
        config: The config of the model that scored them.
    """
    flag_summary = summarize_flags(results)
    if not flag_summary.scored_count:
        return
    records = [result.record for result in drop_mismatched_intervals(results, flag_summary)]
    traits = config.rubric.traits
    header = ["essay", *(f"{trait.name}\n{trait.min:g}-{trait.max:g}" for trait in traits)]
    rows = [[record["id"], *(format_score(record, trait) for trait in traits)] for record in records]
    if any("name" in record for record in records):
        header.insert(1, "name")
        for row, record in zip(rows, records, strict=True):
            row.insert(1, record.get("name", ""))
    flags_by_essay = list(map(flag_summary.get_essay_flags, records))
    if reasons := {flag: reason for flags in flags_by_essay for flag, reason in flags.items()}:
        header.append("flags")
        rows = [[*row, " ".join(flags)] for row, flags in zip(rows, flags_by_essay, strict=True)]
    has_intervals = config.margins and not flag_summary.mismatch_flags
    footnotes = ["In brackets: where a person's mark would lie, nine times in ten."] if has_intervals else []
    footnotes += [f"{flag}: check this essay yourself. {reason}" for flag, reason in reasons.items()]
    footnotes.append(format_model_scope(flag_summary.expected_length, config.reference_length))
    alert_indices = {index for index, flags in enumerate(flags_by_essay) if SENSITIVE_FLAG in flags}
    print_table([header, *rows], format_title(config, records[0]["revision"]), *footnotes, alert_indices=alert_indices)


def print_explanations(results: Iterable[Result], config: TATConfig, revision: str, trait_names: Sequence[str]) -> None:
    """Print each essay once per trait, with its strongest words highlighted by both brackets and color.

    Args:
        results: Results whose records have explanations.
        config: The config of the model that scored them.
        revision: That model's revision.
        trait_names: The traits to show.
    """
    console = create_console()
    console.print(strip_control_characters(format_title(config, revision)), style="bold", soft_wrap=True)
    flag_summary, results = peek_flag_summary(results)
    if flag_summary.expected_length:
        console.print(render_message(format_expected_length(flag_summary.expected_length, config.reference_length)))
    for result in results:
        record = result.record
        for reason in flag_summary.get_essay_flags(record, result.essay.text).values():
            warning = f"{format_identity(record)}: check this essay yourself. {reason}"
            console.print(strip_control_characters(warning), style="bold")
        if record["scores"]:
            for name in trait_names:
                _print_trait_explanation(console, record, config.rubric[name])


def _print_trait_explanation(console: Console, record: Record, trait: Trait) -> None:
    explanation = record["explanations"][trait.name]
    heading = f"{format_identity(record)}: {trait.name} {format_score(record, trait)} (scale {trait.scale})"
    console.print(strip_control_characters(heading).strip(), style="bold")
    is_signed = record["method"] != "attention"
    if is_signed:
        word_total = sum(span["value"] for span in explanation["spans"])
        terms = f"base {explanation['base']:.2f}, length {explanation['length']:+.2f}, words {word_total:+.2f}"
        legend = f"{record['method']}: {terms}. [+helped] and [-hurt] mark the strongest words."
    else:
        legend = "attention: [*marks] where the model looked most, for better or worse."
    console.print(legend, style="dim")
    mask = compute_highlight_mask(quantize_explanation(explanation, record["method"], trait))
    console.print(_highlight_words(record["text"], explanation["spans"], mask, is_signed), end="\n\n")


def format_title(config: TATConfig, revision: str) -> str:
    """Return the model's name, what it was trained on, and its `revision`."""
    description = f", trained on {config.description}" if config.description else ""
    return f"Model {config.model_name}{description} (revision {revision})"


def format_score(record: Record, trait: Trait) -> str:
    """Return the score with its level name and prediction interval, such as "4 Secure [3-5]"."""
    if record["scores"] is None:
        return "-"
    trait_score = record["scores"][trait.name]
    score = trait_score["score"]
    interval = f" [{trait_score['low']:g}-{trait_score['high']:g}]" if "low" in trait_score else ""
    return f"{score:g} {trait.get_level_label(score) or ''}".rstrip() + interval


def _highlight_words(text: str, spans: Sequence[Span], mask: Sequence[bool], is_signed: bool) -> Text:
    highlighted_text, previous_end = Text(), 0
    for span, is_highlighted in zip(spans, mask, strict=True):
        if previous_end:
            highlighted_text.append("\n\n" if text.count("\n", previous_end, span["start"]) > 1 else " ")
        word, previous_end = strip_control_characters(text[span["start"] : span["end"]]), span["end"]
        if not is_highlighted:
            highlighted_text.append(word)
        else:
            symbol, color = ("*", "yellow") if not is_signed else ("+", "blue") if span["value"] > 0 else ("-", "red")
            highlighted_text.append(f"[{symbol}{word}]", style=f"bold {color}")
    return highlighted_text
