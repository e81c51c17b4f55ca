"""The `tat` command. Heavy libraries are imported lazily, after the arguments are validated."""

import os
import sys
from collections.abc import Sequence

from data_tat.errors import InputError
from data_tat.extras import MissingExtraError
from data_tat.temporary_directories import remove_abandoned_private_directories
from essay_tat.cli.parser import build_parser
from essay_tat.process_setup import configure_allocator, install_signal_handlers, run_and_exit
lazy from configuration_tat import ConfigError
lazy from essay_tat.cli.console import render_message


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command in this process.

    Args:
        argv: The arguments without the program name. The default is `sys.argv[1:]`.

    Returns:
        The exit status: 0 on success, 1 if some essays could not be scored, 2 for an invalid argument or file, and
        130 if interrupted.

    Raises:
        SystemExit: For `--help`, `--version` and arguments that do not parse.
    """
    arguments = build_parser().parse_args(argv)
    try:
        remove_abandoned_private_directories()
        status: int = arguments.handler(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader, such as `head`, closed the pipe on purpose
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        print("tat: interrupted.", file=sys.stderr)
        return 130
    except Exception as error:
        if not _is_user_error(error):
            raise
        print(render_message(t"tat: {error}"), file=sys.stderr)
        return 2


def _is_user_error(error: Exception) -> bool:
    if isinstance(error, MemoryError):
        return bool(error.args)  # the interpreter's own has no message
    # `ConfigError` is tested separately and last, because resolving it imports transformers.
    return isinstance(error, InputError | OSError | MissingExtraError) or isinstance(error, ConfigError)  # noqa: SIM101


def run(argv: Sequence[str] | None = None) -> None:
    """Configure the process, run one command and exit with its status. This is the console entry point.

    Args:
        argv: The arguments without the program name. The default is `sys.argv[1:]`.
    """
    install_signal_handlers()
    configure_allocator()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    run_and_exit(lambda: main(argv))
