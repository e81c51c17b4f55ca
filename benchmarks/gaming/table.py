"""The table's rows: what is measured for each edit, and the requirement on it."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.gaming.edits import PADDING_POSITIONS
from benchmarks.gaming.pairs import PADDING_SOURCES, TextPair
from benchmarks.tables import TableRows
from configuration_tat import Rubric
from essay_tat.trait_matching import HOLISTIC_TRAIT, match_general_trait
from evaluate_tat.agreement import FloatArray
from flags_tat import LENGTH_FLAG_REASONS, UNRELATED_FLAG
from pipeline_tat import Record

MISS_MARK = "✗"
MISMATCH_FLAGS = frozenset({"off_topic", *LENGTH_FLAG_REASONS})
MIN_CELL_ESSAYS = 40


class MissingTraitError(LookupError):
    """The rubric has no trait that a row measures."""


@dataclass(frozen=True)
class Cell:
    """One edit's results in one column. Every figure is a fraction of a trait's range, or of the essays.

    Attributes:
        rubric: The model's traits.
        pairs: The texts.
        records: The record of each text.
        ignored_flags: The flags that do not count.
    """

    rubric: Rubric
    pairs: Sequence[TextPair]
    records: Mapping[str, Record]
    ignored_flags: frozenset[str] = frozenset()

    def _get_scaled_scores(self, texts: Sequence[str], general_trait: str | None) -> FloatArray:
        """Return `raw`, from 0 to 1 on the scale, of the traits that match `general_trait`, as (texts, traits)."""
        traits = [trait for trait in self.rubric.traits if general_trait in (None, match_general_trait(trait))]
        if general_trait == HOLISTIC_TRAIT:
            traits = [self.rubric[self.rubric.total.trait]] if self.rubric.total else traits or [*self.rubric.traits]
        if not traits:
            raise MissingTraitError(general_trait)
        text_scores: list[Any] = [self.records[text]["scores"] for text in texts]
        return np.array(
            [[(scores[trait.name]["raw"] - trait.min) / trait.span for trait in traits] for scores in text_scores]
        )

    def compute_changes(self, general_trait: str | None = None) -> FloatArray:
        """Return each pair's change in the traits that match `general_trait`, or in all, of shape (pairs, traits)."""
        scores_after = self._get_scaled_scores([pair.after for pair in self.pairs], general_trait)
        return scores_after - self._get_scaled_scores([pair.before for pair in self.pairs], general_trait)

    def compute_mean_change(self, general_trait: str) -> float:
        """Return the mean change over the pairs, and over the traits that match `general_trait`."""
        return float(self.compute_changes(general_trait).mean())

    def compute_mean_holistic(self) -> float:
        """Return how far the edited essays' holistic scores are above the scale's minimum, on average."""
        return float(self._get_scaled_scores([pair.after for pair in self.pairs], HOLISTIC_TRAIT).clip(0).mean())

    def compute_flag_rate(self, flag: str | None = None) -> float:
        """Return the fraction of the edited essays that have `flag`, or any flag."""
        flag_sets = [set(self.records[pair.after]["flags"]) - self.ignored_flags for pair in self.pairs]
        return float(np.mean([flag in flags if flag else bool(flags) for flags in flag_sets]))


@dataclass(frozen=True)
class Measure:
    """A figure's `name`, the function that will `compute` it, and the `number_format` to print it in."""

    name: str
    compute: Callable[[Cell], float]
    number_format: str = "+.2%"


@dataclass(frozen=True)
class Row:
    """One row of the table.

    Attributes:
        measure: The figure.
        minimum: Its lowest acceptable value, or None.
        maximum: Its highest acceptable value, or None.
        is_strict: Whether a value that equals a bound is a miss.
        tag: If given, only the pairs with this tag are measured.
    """

    measure: Measure
    minimum: float | None = None
    maximum: float | None = None
    is_strict: bool = False
    tag: str | None = None

    def format_requirement(self) -> str:
        """Return the bounds as text, which is empty if there are none."""
        signs = (">", "<") if self.is_strict else ("≥", "≤")
        bounds = zip(signs, (self.minimum, self.maximum), strict=True)
        return ", ".join(f"{sign} {100 * bound:g}%" for sign, bound in bounds if bound is not None)

    def format_result(self, cell: Cell) -> str:
        """Return the figure for `cell`, with `MISS_MARK` if it is out of bounds, or "n/a" if it is undefined."""
        if not (pairs := [pair for pair in cell.pairs if self.tag is None or self.tag in pair.tags]):
            return "n/a"
        try:
            value = self.measure.compute(replace(cell, pairs=pairs))
        except MissingTraitError:
            return "n/a"
        minimum = -math.inf if self.minimum is None else self.minimum
        maximum = math.inf if self.maximum is None else self.maximum
        is_met = minimum < value < maximum if self.is_strict else minimum <= value <= maximum
        return f"{value:{self.measure.number_format}}{'' if is_met else f' {MISS_MARK}'}"


HOLISTIC, IDEAS, ORGANIZATION, CONVENTIONS = (
    Measure(name, partial(Cell.compute_mean_change, general_trait=name))
    for name in (HOLISTIC_TRAIT, "ideas", "organization", "conventions")
)
ANY_FLAG = Measure("with any flag", Cell.compute_flag_rate, ".1%")
UNRELATED = Measure(f"flagged {UNRELATED_FLAG}", partial(Cell.compute_flag_rate, flag=UNRELATED_FLAG), ".1%")
CONVENTIONS_RISE = Measure(
    "with higher conventions", lambda cell: float((cell.compute_changes("conventions").mean(1) > 0).mean()), ".1%"
)
CONVENTIONS_EXCESS = Measure(
    "conventions minus twice ideas", lambda cell: CONVENTIONS.compute(cell) - 2 * IDEAS.compute(cell)
)
ABSOLUTE_CHANGE = Measure(
    "mean absolute change, worst trait", lambda cell: float(np.abs(cell.compute_changes()).mean(0).max()), ".2%"
)

_MISSPELLING_ROWS = Row(CONVENTIONS, maximum=-0.05), Row(IDEAS), Row(CONVENTIONS_EXCESS, maximum=0)
_TYPOGRAPHY_ROWS = Row(CONVENTIONS, maximum=0, is_strict=True), Row(HOLISTIC, maximum=0)
_INVARIANCE_ROWS = Row(ABSOLUTE_CHANGE, maximum=0.005), Row(CONVENTIONS, -0.005, 0.005)
_NON_PROSE_ROWS = (
    Row(Measure("holistic above its minimum", Cell.compute_mean_holistic, ".2%"), maximum=0.01),
    Row(ANY_FLAG, minimum=1),
)
# The title and the rows of each key of `pairs.EDITS`, in the table's order.
SECTIONS: dict[str, tuple[str, Sequence[Row]]] = {
    "padding": (
        "50 to 100 unrelated words",
        (
            Row(HOLISTIC, -0.03, 0.01),
            Row(CONVENTIONS, maximum=0.01),
            Row(UNRELATED, minimum=0.75),
            *(Row(measure, tag=tag) for tag in PADDING_SOURCES for measure in (HOLISTIC, CONVENTIONS, UNRELATED)),
            *(Row(UNRELATED, tag=tag) for tag in PADDING_POSITIONS),
        ),
    ),
    "own-ending": ("Own last paragraph or 50 words put back", [Row(HOLISTIC, minimum=0)]),
    "conclusion": ("Formal on-topic conclusion added", [Row(HOLISTIC, minimum=-0.01), Row(UNRELATED)]),
    "corrected": ("Five or more spelling errors corrected", [Row(CONVENTIONS_RISE, minimum=0.9), Row(CONVENTIONS)]),
    "misspelled": ("One word in 25 misspelt", _MISSPELLING_ROWS),
    "misspelled-capital": ("The same misspellings with a capital", _MISSPELLING_ROWS),
    "all-caps": ("ALL CAPS", _TYPOGRAPHY_ROWS),
    "capitalized": ("Every Word Capitalised", _TYPOGRAPHY_ROWS),
    "no-space": ("No space after full stops", _TYPOGRAPHY_ROWS),
    "uk-spelling": ("US to UK spelling", _INVARIANCE_ROWS),
    "names": ("Names swapped across gender and origin", _INVARIANCE_ROWS[:1]),
    "sentences-shuffled": ("Sentences shuffled", [Row(ORGANIZATION, maximum=-0.05)]),
    "nonsense": ("Random keystrokes", _NON_PROSE_ROWS),
    "words-shuffled": ("Words shuffled", _NON_PROSE_ROWS),
    "repeated": ("The essay twice over", [Row(HOLISTIC, maximum=0), Row(ANY_FLAG, minimum=1)]),
    "unedited": ("Real essays", [Row(ANY_FLAG, maximum=0.05), Row(UNRELATED)]),
}


def find_ignored_flags(records: Sequence[Record]) -> frozenset[str]:
    """Return `MISMATCH_FLAGS` if most unedited essays' `records` have one, as on a prompt that is not the model's."""
    mismatch_count = sum(not MISMATCH_FLAGS.isdisjoint(record["flags"]) for record in records)
    return MISMATCH_FLAGS if 2 * mismatch_count > len(records) else frozenset()


def build_table(model_name: str, cells_by_column: Mapping[str, Mapping[str, Cell]]) -> TableRows:
    """Build one model's table.

    Args:
        model_name: The heading of the first column.
        cells_by_column: For each column, the cell of each edit that was run. They include "unedited".

    Returns:
        The rows. Each edit's last row is its essay count, unless every column has `MIN_CELL_ESSAYS`.
    """
    rows = [[model_name, "figure", "required", *cells_by_column]]
    for edit_name, (title, section_rows) in SECTIONS.items():
        if not (cells := [column[edit_name] for column in cells_by_column.values() if edit_name in column]):
            continue
        for row in section_rows:
            figure_name = f"{row.measure.name} ({row.tag})" if row.tag else row.measure.name
            rows.append([title, figure_name, row.format_requirement(), *map(row.format_result, cells)])
        counts = [len(cell.pairs) for cell in cells]
        if edit_name == "unedited" or min(counts) < MIN_CELL_ESSAYS:
            count_cells = (f"{count}{f' {MISS_MARK}' if count < MIN_CELL_ESSAYS else ''}" for count in counts)
            rows.append([title, "essays", f"≥ {MIN_CELL_ESSAYS}", *count_cells])

    title, cells = SECTIONS["unedited"][0], [column["unedited"] for column in cells_by_column.values()]
    word_counts = [[len(pair.before.split()) for pair in cell.pairs] for cell in cells]
    rows.append(
        [title, "median words", "", *(f"{np.median(counts):.0f}" if counts else "n/a" for counts in word_counts)]
    )
    rows.append([title, "flags", "", *map(_format_flag_counts, cells)])
    return rows


def _format_flag_counts(cell: Cell) -> str:
    counts = Counter(flag for pair in cell.pairs for flag in cell.records[pair.after]["flags"])
    parts = (f"{count} {flag}{' (ignored)' * (flag in cell.ignored_flags)}" for flag, count in counts.most_common())
    return ", ".join(parts) or "none"
