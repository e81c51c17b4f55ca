"""Parse one trait's label columns, and reconcile them with the trait's scale."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from configuration_tat import Trait
from data_tat.errors import InputError, Parameter
from data_tat.essay_type import Essay
from data_tat.label_validation import ParsedLabel, ScaleSource, parse_label, validate_label
from data_tat.raters import LabelColumns, is_rater_sum
from data_tat.scales import infer_trait, validate_no_outlier
from data_tat.tables.table import Table


class LabelCell(NamedTuple):
    """One cell that contains a label.

    Attributes:
        label: The label, on the trait's scale.
        role: 0 for the resolved label, 1 for the first rater's and 2 for the second rater's.
        row: The essay's index.
        prompt: The essay's prompt, or "" if it has none.
        text: The cell as it was written.
        location: The cell's file, row and column, for error messages.
    """

    label: ParsedLabel
    role: int
    row: int
    prompt: str
    text: str
    location: str


@dataclass(frozen=True)
class TraitLabels:
    """The labels of one trait. Within a prompt, all that have a denominator have the same one.

    Attributes:
        cells: The cells that contain a label, in row order.
        values: The labels by `LabelCell.role`, shape (3, essays), with NaN for a missing label.
        is_rater_sum: Whether the resolved label is the raters' sum, in which case their labels have been doubled.
    """

    cells: list[LabelCell]
    values: NDArray[np.float64]
    is_rater_sum: bool

    @property
    def denominator_cell(self) -> LabelCell | None:
        """The first cell with the largest denominator, or None."""
        cells = [cell for cell in self.cells if cell.label.denominator]
        return max(cells, key=lambda cell: cell.label.denominator or 0, default=None)

    @property
    def labeled_essay_count(self) -> int:
        """The number of essays that have a label from any rater."""
        return len({cell.row for cell in self.cells})

    def infer_trait(self, name: str) -> Trait:
        """Infer the trait's scale from its denominator, or else from the range of its labels.

        Args:
            name: The trait's name.

        Returns:
            The trait.

        Raises:
            InputError: If a label is an outlier within its prompt, or as for `data_tat.scales.infer_trait`.
        """
        maxima = []
        for cells in _group_by_prompt(self.cells):
            denominators = [cell.label.denominator for cell in cells if cell.label.denominator]
            if not denominators:
                validate_no_outlier(_locate_labels(cells), len(cells))
            maxima.append(max(denominators or [cell.label.value for cell in cells]))
        return infer_trait(name, _locate_labels(self.cells), max(maxima) if self.denominator_cell else None)

    def validate_scale(self, trait: Trait, source: ScaleSource) -> None:
        """Check the labels and their denominator against a trait's scale.

        Args:
            trait: The trait.
            source: The parameter that defines the scale, for the remedy in the error message.

        Raises:
            InputError: If the denominator is not the scale's maximum, or a label is not on the scale.
        """
        # A scale of percentages may stop short of 100.
        if (cell := self.denominator_cell) and (denominator := cell.label.denominator) and not cell.label.is_percent:
            # With extra credit or a second prompt, a scale extends to labels above the denominator.
            highest_label = max(denominator, float(np.nanmax(self.values)))
            if trait.max < denominator or trait.max > denominator == highest_label:
                raise InputError(
                    t"{cell.location}: {cell.text!r} is out of another maximum than that of the scale {trait.scale}. "
                    t"Check the column, and then change {Parameter(source)} or write the marks as plain numbers on "
                    t"that scale."
                )
        for label, location in _locate_labels(self.cells).items():
            validate_label(label, trait, location, source)


def read_trait_labels(
    table: Table,
    essays: Sequence[Essay],
    prompts: Sequence[str] | None,
    columns: LabelColumns,
    trait: Trait | None,
    source: ScaleSource,
) -> TraitLabels:
    """Parse one trait's label columns.

    Args:
        table: The table, for locations in error messages.
        essays: The rows to read.
        prompts: Each essay's prompt, or None if they share one.
        columns: The trait's columns.
        trait: The trait whose level names are accepted, or None to accept only numbers.
        source: The parameter that defines the scale, for the remedy in error messages.

    Returns:
        The labels, which are not yet validated against a scale.

    Raises:
        InputError: If a label cannot be parsed, or labels of one prompt have different denominators.
    """
    cells, values = [], np.full((len(columns), len(essays)), np.nan)
    for row, essay in enumerate(essays):
        for role, column in enumerate(columns):
            if column:
                text = essay.cells[column].strip()
                location = f"{table.name}, {table.format_row(essay.row, essay.cells)}, column {column!r}"
                if label := parse_label(text, trait, location, source):
                    cells.append(LabelCell(label, role, row, prompts[row] if prompts else "", text, location))
                    values[role, row] = label.value
    if has_rater_sum := is_rater_sum(*values):
        values[1:] *= 2
        cells = [cell._replace(label=_double_label(cell.label)) if cell.role else cell for cell in cells]
    for prompt_cells in _group_by_prompt(cells):
        _validate_denominators(prompt_cells)
    return TraitLabels(cells, values, has_rater_sum)


def _double_label(label: ParsedLabel) -> ParsedLabel:
    return label._replace(value=2 * label.value, denominator=label.denominator and 2 * label.denominator)


def _group_by_prompt(cells: Iterable[LabelCell]) -> list[list[LabelCell]]:
    cells_by_prompt: dict[str, list[LabelCell]] = {}
    for cell in cells:
        cells_by_prompt.setdefault(cell.prompt, []).append(cell)
    return list(cells_by_prompt.values())


def _locate_labels(cells: Iterable[LabelCell]) -> dict[float, str]:
    """Return the location of each distinct label's first cell."""
    locations: dict[float, str] = {}
    for cell in cells:
        locations.setdefault(cell.label.value, cell.location)
    return locations


def _validate_denominators(cells: Sequence[LabelCell]) -> None:
    """Raise `InputError` if the cells of one prompt are out of different maxima."""
    if (first_cell := next((cell for cell in cells if cell.label.denominator is not None), None)) is None:
        return
    for cell in cells:
        value, denominator, _ = cell.label
        if denominator is None and first_cell.label.is_percent and 0 < value <= 1:
            denominator = 1  # a percentage in a cell that has lost its format
        if denominator not in (None, first_cell.label.denominator):
            raise InputError(
                t"{cell.location}: {cell.text!r} is out of another maximum than {first_cell.text!r} in the same trait. "
                t"Write all its marks on one scale. If they belong to different assignments, name the column that "
                t"says which with {Parameter('prompt_column')}."
            )
