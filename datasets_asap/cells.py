"""Typed access to the cells of ASAP's and ASAP++'s tables."""

from contextlib import suppress

from data_tat.errors import InputError
from data_tat.tables.loading import Row, Table, parse_number


def get_cell(table: Table, row: Row, column: str) -> str:
    """Return the stripped text of `column` in `row`, or raise `InputError` if `table` has no such column."""
    return row.cells[table.require_column(column)].strip()


def parse_label(table: Table, row: Row, column: str, minimum: float, maximum: float) -> int:
    """Parse one cell as an integer label.

    Args:
        table: The table that `row` is from.
        row: The row.
        column: The column's name.
        minimum: The lowest valid label.
        maximum: The highest valid label.

    Returns:
        The label.

    Raises:
        InputError: If the column is missing, or the cell is not an integer from `minimum` to `maximum`.
    """
    cell = get_cell(table, row, column)
    with suppress(ValueError):
        if (value := parse_number(cell)).is_integer() and minimum <= value <= maximum:
            return int(value)
    raise InputError(
        f"{table.name}, row {row.number}: {column} must be a whole number from {minimum:g} to {maximum:g}, "
        f"got {cell!r}."
    )
