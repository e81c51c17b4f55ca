"""Entry point of `python -m essay_tat`, which is equivalent to `tat`."""

from essay_tat.cli import run

run()
