"""Progress bars on standard error."""

import sys
from collections.abc import Iterable
from threading import RLock
from typing import Any

from tqdm.auto import tqdm

from essay_tat.distributed import is_main_process


class _ProgressBar(tqdm):
    """A bar with a thread lock. tqdm's default is a multiprocessing lock, which starts a resource tracker process."""


_ProgressBar.set_lock(RLock())


def create_progress_bar(items: Iterable[Any] | None, label: str, **options: Any) -> tqdm:
    """Create a bar that appears after a delay, in the main process only, and updates rarely in a log file.

    Args:
        items: The iterable to wrap, or None for a bar that the caller updates.
        label: The text before the bar.
        **options: Further arguments of `tqdm`, such as `total` and `unit`.

    Returns:
        The progress bar.
    """
    options["disable"] = options.get("disable") or not is_main_process()
    delay_seconds, interval_seconds = (1, 0.1) if sys.stderr.isatty() else (5, 10)
    return _ProgressBar(items, desc=label, delay=delay_seconds, mininterval=interval_seconds, leave=False, **options)
