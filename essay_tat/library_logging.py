"""Context managers that suppress the logging of Hugging Face libraries."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from transformers.utils import logging as transformers_logging


@contextmanager
def suppress_library_warnings(logging_module: ModuleType) -> Iterator[None]:
    """Log only the errors of a Hugging Face library inside the block.

    Args:
        logging_module: The library's logging module, such as `huggingface_hub.utils.logging`.
    """
    previous_verbosity = logging_module.get_verbosity()
    logging_module.set_verbosity_error()
    try:
        yield
    finally:
        logging_module.set_verbosity(previous_verbosity)


@contextmanager
def suppress_transformers_logging() -> Iterator[None]:
    """Disable transformers' progress bars and warnings inside the block.

    This hides its weight loading report. `TATPreTrainedModel.from_pretrained` raises an error for a missing weight.
    """
    progress_bars_enabled = transformers_logging.is_progress_bar_enabled()
    transformers_logging.disable_progress_bar()
    try:
        with suppress_library_warnings(transformers_logging):
            yield
    finally:
        if progress_bars_enabled:
            transformers_logging.enable_progress_bar()
