"""Find a trait's label columns in a table that may have two raters."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data_tat.errors import InputError
from data_tat.tables.table import Table

_RATER_PATTERN = "(?:rater|marker|reader|grader|scorer|teacher|r)"
_ORDINAL_PATTERNS = {1: "(?:first|1 st)", 2: "(?:second|2 nd)"}  # `_normalize_words` turns "1st" into "1 st"


class LabelColumns(NamedTuple):
    """The names of one trait's label columns, with None for a column that the table lacks.

    Attributes:
        resolved: The final label, or the only label if there is one rater.
        first_rater: The first of two raters' labels.
        second_rater: The second of two raters' labels.
    """

    resolved: str | None
    first_rater: str | None
    second_rater: str | None


def find_label_columns(table: Table, trait_name: str, trait_names: Sequence[str], optional: bool) -> LabelColumns:
    """Find a trait's label columns by name, such as "Ideas", "Ideas_2" and "rater1_ideas".

    Args:
        table: The table.
        trait_name: The trait to look up.
        trait_names: All of the rubric's traits. A column named after one of them is never a numbered rater's.
        optional: Whether the table may have no column for the trait.

    Returns:
        The columns. If only a second rater's column is numbered, the column `trait_name` is the first rater's.

    Raises:
        InputError: If a required column is missing, or two columns match the same rater.
    """
    trait_columns = {table.get_column(name) for name in trait_names}
    trait_pattern = re.escape(_normalize_words(trait_name))

    def match_column(pattern: str) -> str | None:
        matches = [
            column
            for column in table.columns
            if column not in trait_columns
            # `deduplicate_names` renames a repeated column to "Ideas (2)", which may belong to another assignment.
            and not re.search(r" \(\d+\)$", column)
            and re.fullmatch(pattern, _normalize_words(column))
        ]
        if len(matches) > 1:
            raise InputError(f"{table.name}: {matches[0]!r} and {matches[1]!r} both look like one rater's. Rename one.")
        return matches[0] if matches else None

    # A numeric suffix identifies a rater only if it cannot be a question's part (Q1.2) or one of a series of drafts.
    allows_numeric_suffix = not trait_name[-1:].isdigit() and not match_column(f"{trait_pattern} 3")

    def find_rater_column(number: int) -> str | None:
        rater_pattern = f"(?:{_RATER_PATTERN} {number}|{_ORDINAL_PATTERNS[number]} (?:{_RATER_PATTERN}|mark))"
        patterns = [f"{trait_pattern} {rater_pattern}", f"{rater_pattern} {trait_pattern}"]
        if allows_numeric_suffix:
            patterns.append(f"{trait_pattern} {number}")
        return match_column("|".join(patterns))

    first_rater, second_rater = find_rater_column(1), find_rater_column(2)
    if not second_rater:
        return LabelColumns(table.get_column(trait_name) if optional else table.require_column(trait_name), None, None)
    if not first_rater:
        return LabelColumns(None, table.require_column(trait_name), second_rater)
    return LabelColumns(table.get_column(trait_name), first_rater, second_rater)


def _normalize_words(text: str) -> str:
    """Return the case-folded runs of letters and of digits in `text`, separated by spaces."""
    return " ".join(re.findall(r"[^\W\d_]+|\d+", text.casefold()))


def is_rater_sum(
    resolved: NDArray[np.float64], first_rater: NDArray[np.float64], second_rater: NDArray[np.float64]
) -> bool:
    """Detect whether a trait's resolved labels are the sum of two raters' labels.

    Args:
        resolved: The resolved labels, shape (essays,), with NaN for a missing label.
        first_rater: The first rater's labels, in the same format.
        second_rater: The second rater's labels, in the same format.

    Returns:
        True if `resolved` is closer to the raters' sum than to their mean in total absolute error, over the essays
        that have all three labels.
    """
    rater_sum = first_rater + second_rater
    return bool(np.nansum(np.abs(resolved - rater_sum)) < np.nansum(np.abs(resolved - rater_sum / 2)))
