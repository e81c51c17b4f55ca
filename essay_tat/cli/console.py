"""Messages and tables for a terminal. User text is never interpreted as markup or as an escape sequence."""

import re
import sys
from collections.abc import Container, Sequence
from string.templatelib import Template

from rich import box
from rich.console import Console
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from data_tat.atomic_io import translate_space_errors
from data_tat.errors import Message, Parameter
from essay_tat.distributed import is_main_process

CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff]")
OPTION_NAMES = {"groups": "group"}  # options whose name differs from the Python parameter
MIN_COLUMN_WIDTH = 8  # characters; in a narrower terminal a table overflows instead of wrapping
MAX_TABLE_WIDTH = 10_000
ALERT_STYLE = "bold red"


def strip_control_characters(text: str) -> str:
    """Return `text` as one line, with each control or bidirectional formatting character replaced by a space."""
    return CONTROL_CHARACTER.sub(" ", text)


def format_option(parameter: Parameter) -> str:
    """Return the command-line option for a parameter of the Python API, followed by its suggested value."""
    name = OPTION_NAMES.get(parameter.name, parameter.name).replace("_", "-")
    if parameter.value is False:
        return f"--no-{name}"
    return f"--{name}" if parameter.value is None or parameter.value is True else f"--{name} {parameter.value}"


def render_message(message: str | Template) -> str:
    """Return `message` as one printable line, with each parameter reference worded as a command-line option."""
    return strip_control_characters(Message(message).render(format_option))


def print_status(message: str | Template) -> None:
    """Render `message` and print it to standard error, in the main process only."""
    if is_main_process():
        print(render_message(message), file=sys.stderr)


def print_alert(message: str | None) -> None:
    """Print `message`, if there is one, to standard error in `ALERT_STYLE`, in the main process only."""
    if message and is_main_process():
        Console(stderr=True).print(Text(strip_control_characters(message), ALERT_STYLE), soft_wrap=True)


class _BrokenPipeRaisingConsole(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with status 1, which means that an essay was not scored


def create_console() -> Console:
    """Return a console for standard output that interprets no markup, and prints in the main process only."""
    return _BrokenPipeRaisingConsole(markup=False, emoji=False, highlight=False, quiet=not is_main_process())


@translate_space_errors("Standard output")
def print_table(rows: Sequence[Sequence[str]], title: str, *footnotes: str, alert_indices: Container[int] = ()) -> None:
    """Print a table to standard output. Cells are never truncated: they wrap in a terminal, and not in a file.

    Args:
        rows: The header row, then the data rows. Columns of numbers after the first column are right-aligned.
        title: The line above the table.
        *footnotes: Messages to print below the table. Empty ones are skipped.
        alert_indices: The indices of the data rows to print in `ALERT_STYLE`.
    """
    header, *data_rows = rows
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(header):
        is_numeric = index > 0 and all(re.fullmatch(r"[-\d.]*", row[index]) for row in data_rows)
        table.add_column(
            Text("\n".join(map(strip_control_characters, heading.split("\n")))),
            justify="right" if is_numeric else "left",
            overflow="fold",
        )
    for index, row in enumerate(data_rows):
        style = ALERT_STYLE if index in alert_indices else None
        table.add_row(*(Text(strip_control_characters(cell)) for cell in row), style=style)

    console = create_console()
    console.print(strip_control_characters(title), style="bold", soft_wrap=True)
    console_width = console.width
    if not console.is_terminal or console_width < MIN_COLUMN_WIDTH * len(header):
        table_width = Measurement.get(console, console.options.update_width(MAX_TABLE_WIDTH), table).maximum
        console.width = max(console_width, table_width)
    console.print(table)
    console.width = console_width
    for footnote in filter(None, footnotes):
        console.print(render_message(footnote))
