"""Print results as Markdown tables, for the docs."""

from collections.abc import Sequence

type TableRows = list[list[str]]


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Return a Markdown table, with a newline after each row.

    Args:
        rows: The header, followed by the body rows. A row shorter than the header is padded with empty cells.
    """
    header, *body = rows
    padded_body = ([*row, *[""] * (len(header) - len(row))] for row in body)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *padded_body))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print `format_table(rows)` and a blank line."""
    print(format_table(rows), flush=True)
