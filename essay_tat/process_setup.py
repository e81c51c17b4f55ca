"""Process-wide settings: signals, the allocator, imports and exit. Only entry points call these, never library code."""

import atexit
import ctypes
import gc
import importlib
import os
import platform
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NoReturn

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # parameter numbers of `mallopt`, from glibc's malloc.h
CTRL_CLOSE_EVENT, CONSOLE_CLOSE_TIMEOUT_SECONDS = 2, 5  # Windows' event number, and its limit on that handler
INTERRUPT_RETRY_SECONDS = 0.5
# transformers imports each of these if it is installed, mostly for features that this project does not use.
DEFERRED_PACKAGES = frozenset(
    {"PIL", "accelerate", "httpcore2", "httpx2", "huggingface_hub", "jinja2", "kernels", "librosa", "peft", "psutil"}
    | {"scipy", "sklearn", "torchaudio", "torchvision", "yaml"}
)


def install_signal_handlers() -> None:
    """Raise `KeyboardInterrupt` on SIGTERM, SIGHUP and SIGBREAK, so that temporary files are deleted.

    SIGHUP and SIGBREAK are forwarded to SIGTERM, whose handler uvicorn replaces while it runs, because uvicorn discards
    a `KeyboardInterrupt` that is raised during a request. SIGHUP stays ignored if it was inherited so, as under nohup.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _raise_sigterm)
    if break_signal := getattr(signal, "SIGBREAK", None):  # Windows sends it for Ctrl-Break and a closed console
        signal.signal(break_signal, _raise_sigterm)
    _install_unraisable_hook()
    if sys.platform == "win32":
        _install_console_close_handler()


def _raise_sigterm(*_handler_arguments: object) -> None:
    signal.raise_signal(signal.SIGTERM)


@cache  # installs it once
def _install_unraisable_hook() -> None:
    """Repeat an interrupt that arrives in `__del__` or a weakref callback, where Python discards every exception."""
    previous_hook = sys.unraisablehook

    def handle_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
        if not issubclass(unraisable.exc_type, KeyboardInterrupt):
            previous_hook(unraisable)
            return
        timer = threading.Timer(INTERRUPT_RETRY_SECONDS, _raise_sigterm)  # this hook's exceptions are discarded too
        timer.daemon = True
        timer.start()

    sys.unraisablehook = handle_unraisable


if sys.platform == "win32":

    @cache  # keeps the callback alive, and installs it once
    def _install_console_close_handler() -> object:
        """Delay the termination that follows the console's closing, until the main thread has handled SIGBREAK."""

        @ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)
        def handle_console_event(event: int) -> bool:
            if event == CTRL_CLOSE_EVENT:
                signal.raise_signal(signal.SIGBREAK)
                time.sleep(CONSOLE_CLOSE_TIMEOUT_SECONDS)  # Windows ends the process as soon as a handler returns
            return False

        ctypes.windll.kernel32.SetConsoleCtrlHandler(handle_console_event, True)
        return handle_console_event


def configure_allocator() -> None:
    """Reduce the time spent on garbage collection and page faults. Call this before importing torch."""
    gc.set_threshold(50_000)  # importing torch creates millions of objects and almost no garbage
    if platform.libc_ver()[0] == "glibc":
        # By default glibc returns each large tensor's pages to the kernel, and faults them in again for the next.
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)


def import_model_libraries() -> None:
    """Import torch and transformers as fast as possible, unless torch is loaded already.

    transformers' imports of `DEFERRED_PACKAGES` become lazy, and the garbage collector never scans the new objects.
    Later imports are unaffected.
    """
    if "torch" in sys.modules:
        return
    previous_mode, previous_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    gc.disable()
    try:
        importlib.import_module("torch")
        sys.set_lazy_imports_filter(_is_import_lazy)
        sys.set_lazy_imports("all")
        for module_name in ("modeling_tat", "pipeline_tat", "transformers.models.roberta.modeling_roberta"):
            importlib.import_module(module_name)
        gc.freeze()
    finally:
        sys.set_lazy_imports(previous_mode)
        sys.set_lazy_imports_filter(previous_filter)
        gc.enable()


def _is_import_lazy(importing_module: str | None, imported_module: str, _imported_names: object) -> bool:
    """Select transformers' imports of `DEFERRED_PACKAGES`, and those that any module lists in `__lazy_modules__`.

    No other import is safe to defer. It may run for its side effects, or belong to a cycle that works in one order
    only, as in `torch._dynamo`, which transformers imports to define `PreTrainedModel`.
    """
    if importing_module not in sys.modules:
        return False
    if importing_module.partition(".")[0] == "transformers":
        return imported_module.partition(".")[0] in DEFERRED_PACKAGES
    return imported_module in vars(sys.modules[importing_module]).get("__lazy_modules__", ())


def run_and_exit(command: Callable[[], int]) -> NoReturn:
    """Run a command, then exit without interpreter finalization, which is slow once torch is imported.

    Threads are still joined, exit handlers run and the standard streams are flushed.

    Args:
        command: Returns the exit status. If it raises, the interpreter exits normally.
    """
    status = None

    @atexit.register  # handlers run in reverse order, so this one follows all those that the command registers
    def exit_immediately() -> None:
        if status is not None:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                with suppress(OSError, ValueError):
                    stream.flush()
            os._exit(status)

    sys.exit(status := command())
