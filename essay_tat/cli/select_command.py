"""The handler of `tat select`. The argument parser imports this module, so heavy modules are imported lazily."""

import shlex
from argparse import Namespace

from essay_tat.formatting import format_count
from essay_tat.process_setup import import_model_libraries
from flags_tat import SENSITIVE_PREFIX
lazy from essay_tat.cli.console import print_alert, print_status
lazy from essay_tat.selecting.api import select

OPTIONS = ("traits", "model", "precision", "device", "text_column", "id_column", "template", "overwrite")


def run_select(arguments: Namespace) -> int:
    """Run `tat select`, and print the command that trains on its output."""
    output, options = arguments.output, {name: getattr(arguments, name) for name in OPTIONS}
    alerts: list[str] = []
    import_model_libraries()

    def handle_note(note: str) -> None:
        (alerts.append if note.startswith(SENSITIVE_PREFIX) else print_status)(note)

    try:
        selected_ids = select(arguments.inputs, arguments.count, output, on_note=handle_note, **options)
        _print_next_steps(arguments, len(selected_ids))
    finally:  # an alert is the closing line, even if the sheet could not be written
        for alert in alerts:
            print_alert(alert)
    return 0


def _print_next_steps(arguments: Namespace, selected_count: int) -> None:
    output = arguments.output
    print_status(f"Selected {format_count(selected_count, 'essay')} to mark: {output}")
    if output.lower().endswith(".jsonl"):
        print_status("Mark them in that order, in a table of the whole class, and then train:")
        data_argument = "TABLE"
    else:
        print_status("Mark the ticked rows from the top, save the file, and then train:")
        data_argument = f"./{output}" if output.startswith("-") else output
    traits_argument = ",".join(arguments.traits)
    print_status(
        f"  {shlex.join(['tat', 'train', '--data', data_argument, '--traits', traits_argument])} --output my-model"
    )
    print_status(
        "Add your scale to that command, as in --scale 1-5. Otherwise it is taken from the marks that you give."
    )
