"""Parse and validate a single label, independently of the table or form that it came from."""

import re
from string.templatelib import Template
from typing import Literal, NamedTuple

from configuration_tat import Trait
from data_tat.errors import InputError, Parameter
from data_tat.scales import LETTER_SCALE, SIGNED_LETTER_SCALE, normalize_level_name, rank_letter_grade
from data_tat.tables.cells import normalize_key, parse_number

type ScaleSource = Literal["scale", "rubric", "model"]  # the parameter that defines a trait's scale

BLANK_LABEL_KEYS = {"", "-", "--", "–", "—", "na", "n/a", "n.a", "#n/a", "nan", "none", "null"}
# What a gradebook shows in place of a label. None of these measures the writing, so none is read as 0.
STATUS_LABEL_KEYS = {
    *("ex", "exc", "excused", "exempt", "exempted", "abs", "absent", "excused absence", "missing", "inc", "incomplete"),
    *("not submitted", "no submission", "not handed in", "not turned in", "in progress", "pending", "needs grading"),
    *("needs marking", "not graded", "not marked", "ungraded", "unmarked", "no grade", "no mark"),
}
MAX_EXCERPT_LENGTH = 30

_UNIT = r"(?:\s*(?:pts?|points?|marks?)\.?)?"
_LABEL_PATTERN = re.compile(
    rf"(?P<value>[^\s/／%％a-z]+(?:e[+-]?\d+)?)(?:\s*(?P<percent>[%％])|{_UNIT}"
    rf"(?:\s*(?:[/／]|out of|of)\s*(?P<denominator>[\d.,]+){_UNIT})?)"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_PATTERN = re.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}([ t]\d\d?:.*)?|\d\d?\.?[-/ ]{_MONTH}([-/ ]\d+)?|{_MONTH}[-/ ]\d+"
)


class ParsedLabel(NamedTuple):
    """A label as it was written.

    Attributes:
        value: The label. It is 4 for "4 / 10", and 85 for "85%".
        denominator: The maximum that it was written with, such as 10 for "4 / 10" and 100 for "85%", or None.
        is_percent: Whether it was written as a percentage.
    """

    value: float
    denominator: float | None = None
    is_percent: bool = False


def is_status_label(text: str, trait: Trait | None) -> bool:
    """Return whether `text` is a status such as "EX" or "Excused", and is not the name of a level of `trait`."""
    return normalize_key(text).rstrip(".") in STATUS_LABEL_KEYS and get_level_value(text, trait) is None


def is_missing_label(text: str, trait: Trait | None) -> bool:
    """Return whether `text` is blank, a placeholder such as "n/a", or a status, and is not a level of `trait`."""
    is_blank = normalize_key(text).rstrip(".") in BLANK_LABEL_KEYS and get_level_value(text, trait) is None
    return is_blank or is_status_label(text, trait)


def get_level_value(text: str, trait: Trait | None) -> float | None:
    """Return the value of the level of `trait` that `text` names, ignoring case and the type of dash, or None."""
    levels, key = trait.levels if trait else {}, normalize_level_name(text)
    return next((value for name, value in levels.items() if normalize_level_name(name) == key), None)


def parse_label(text: str, trait: Trait | None, location: str, source: ScaleSource = "rubric") -> ParsedLabel | None:
    """Parse one label. Use `validate_label` to check the result against the trait's scale.

    Args:
        text: A level name, a number such as "4", "4 pts", "4 / 10", "4 out of 10" or "85%", or a missing label.
        trait: The trait whose level names are accepted, or None to accept only numbers.
        location: Where `text` came from, such as "marks.csv, row 3". It starts the error message.
        source: The parameter that defines the scale, for the remedy in the error message. The levels of a "scale" are
            numbered arbitrarily, so a number is not accepted in place of a level's name.

    Returns:
        The label, or None if it is missing.

    Raises:
        InputError: If `text` is none of these.
    """
    if is_missing_label(text, trait):
        return None
    if (level_value := get_level_value(text, trait)) is not None:
        return ParsedLabel(level_value)
    key = " ".join(text.casefold().split())  # not NFKC, which would turn "3½" into "31⁄2"
    level_names = ", ".join(trait.levels) if trait else ""
    requires_level = bool(level_names) and source == "scale"
    if not requires_level and (label := _parse_numeric_label(key)):
        return label
    excerpt = text if len(text) <= MAX_EXCERPT_LENGTH else text[:MAX_EXCERPT_LENGTH] + "..."
    if _DATE_PATTERN.fullmatch(key):
        raise InputError(
            t"{location}: {excerpt!r} is a date. A spreadsheet turns a mark such as 3/4 into one. "
            t"Type the mark again as a plain number, such as 3, or format the column as text first."
        )
    expected = (
        f"one of {level_names}" if requires_level else "a number" + f" or one of {level_names}" * bool(level_names)
    )
    raise InputError(t"{location}: {excerpt!r} is not {expected}. {_suggest_level_remedy(text, level_names, source)}")


def _parse_numeric_label(key: str) -> ParsedLabel | None:
    if not (match := _LABEL_PATTERN.fullmatch(key)):
        return None
    try:
        value = parse_number(match["value"].replace("½", ".5"))
        if match["percent"]:
            return ParsedLabel(value, 100, is_percent=True)
        return ParsedLabel(value, parse_number(match["denominator"]) if match["denominator"] else None)
    except ValueError:
        return None


def _suggest_level_remedy(text: str, level_names: str, source: ScaleSource) -> Template:
    """Return the remedy for a label that is neither a number nor a known level."""
    if source == "model":
        return t"Write it on the model's scale, or choose another {Parameter('model')}. Leave a missing mark empty."
    if level_names or source == "rubric":
        return t"Correct it, or add it to the levels in {Parameter(source)}. Leave a missing mark empty."
    if rank_letter_grade(text) is not None:
        letters = LETTER_SCALE if text.strip().isalpha() else SIGNED_LETTER_SCALE
        return t"For letter grades, list them from lowest to highest, such as {Parameter('scale', letters)}."
    return (
        t"Correct it, or leave a missing mark empty. For named levels, list them from lowest to highest, such as "
        t"{Parameter('scale', 'Poor,Fair,Good')}."
    )


def validate_label(label: float, trait: Trait, location: str, source: ScaleSource = "rubric") -> None:
    """Check that a label is within a trait's range and on one of its steps.

    Args:
        label: The label. NaN is invalid, so skip missing labels.
        trait: The trait.
        location: Where `label` came from, such as "marks.csv, row 3". It starts the error message.
        source: The parameter that defines the scale, for the remedy in the error message.

    Raises:
        InputError: If `label` is not on the scale.
    """
    if trait.is_valid_score(label):
        return
    is_in_range = trait.min <= label <= trait.max
    if source == "model":
        remedy = t"choose a {Parameter('model')} that was trained on this scale"
    elif source == "rubric":
        remedy = t"change the trait's {'step' if is_in_range else 'min and max'} in {Parameter('rubric')}"
    elif is_in_range:
        remedy = t"set a smaller step with {Parameter('scale')}, in the form {trait.min:g}-{trait.max:g}:STEP"
    else:
        remedy = t"widen the range with {Parameter('scale', f'{min(trait.min, label):g}-{max(trait.max, label):g}')}"
    raise InputError(t"{location}: the mark {label:g} is not on the scale {trait.scale}. Correct it, or {remedy}.")
