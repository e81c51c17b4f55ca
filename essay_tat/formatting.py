"""Format numbers, plurals, verdict tables and a model's scope as text."""

import re
from collections.abc import Mapping
from typing import Any

from data_tat.errors import Message, Parameter
from data_tat.formatting import format_count as format_count

FINDINGS = {
    "good": "agrees well with the marks",
    "unsure": "may be good enough; too few marks to be sure",
    "borderline": "is at the edge of good enough",
    "weak": "follows the marks only loosely",
    "untested": "is unproven; too few marks to tell",
    "nothing": "learned nothing",
}


def format_identity(record: Mapping[str, Any]) -> str:
    """Return the essay's id, followed by the student's name in parentheses if the record has one."""
    return f"{record['id']} ({record['name']})" if record.get("name") else record["id"]


def format_metric(value: float | None) -> str:
    """Format `value` with three decimals, or as "undefined" if it is None."""
    return "undefined" if value is None else f"{value:.3f}"


def format_trait_name(name: str) -> str:
    """Return a trait's `name` as words, such as "sentence fluency" for "sentence_fluency"."""
    return re.sub(r"(?<=[^\W_])_(?=[^\W_])", " ", name)


def format_within_prompts(prompt_count: int) -> str:
    """Return the phrase that marks a statistic as within-prompt, for `prompt_count` of 2 or more."""
    return f"computed within each of {prompt_count:,} prompts and averaged"


def describe_parameter(parameter: Parameter) -> str:
    """Return a wording of `parameter` that suits every interface, such as "the expected length option set to 200"."""
    option = f"the {parameter.name.replace('_', ' ')} option"
    return option if parameter.value is None else f"{option} set to {parameter.value}"


def format_expected_length(expected_length: float, reference_length: float | None) -> Message:
    """State the length standard that a model applied.

    Args:
        expected_length: The length in words that essays were scored against.
        reference_length: The model's default. If the two are equal, the message also says how to change it.

    Returns:
        One or two sentences.
    """
    statement = f"Scored against an expected length of {expected_length:,g} words"
    if expected_length != reference_length:
        return Message(f"{statement}.")
    return Message(t"{statement}, the default. Give your assignment's own with {Parameter('expected_length')}.")


def format_model_scope(expected_length: float | None, reference_length: float | None) -> Message:
    """Return what the scores hold for. The arguments are `format_expected_length`'s, or None for a one-prompt model."""
    if expected_length is None:
        return Message("Scores hold for that assignment and grade. Check them for any other.")
    return Message(
        t"The model judges the writing, and not whether it answers your assignment. "
        t"{format_expected_length(expected_length, reference_length)}"
    )


def format_verdict_rows(verdict: dict[str, Any]) -> list[list[str]]:
    """Format a training verdict as a table of strings.

    Args:
        verdict: The held-out summary of a training run, with one entry per trait under "traits".

    Returns:
        The header row, then one row per trait.
    """
    rows = [["Trait", "Marks", "QWK", "95% interval", "Length alone", "The model"]]
    for name, trait in verdict["traits"].items():
        interval = "undefined" if trait["low"] is None else f"{trait['low']:.2f} to {trait['high']:.2f}"
        rows.append(
            [
                name,
                str(trait["marks"]),
                format_metric(trait["qwk"]),
                interval,
                format_metric(trait["length_qwk"]),
                FINDINGS[trait["finding"]],
            ]
        )
    return rows
