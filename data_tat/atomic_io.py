"""Atomic writes: a file or directory is either written completely or left unchanged."""

import errno
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from data_tat.errors import InputError, Parameter
from data_tat.temporary_directories import create_locked_directory, remove_abandoned_directories

STAGING_PREFIX = ".tat-"
# A staging directory holds the output in the first subdirectory, and a replaced directory in the second.
_NEW_SUBDIRECTORY, _PREVIOUS_SUBDIRECTORY = "new", "previous"
_NO_SPACE_ERROR_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PROBE_BYTES = 2**16


@contextmanager
def write_file_atomically(
    path: str | Path, input_paths: Iterable[Path] = (), *, is_cache: bool = False
) -> Iterator[Path]:
    """Provide a temporary path that replaces `path` only if the block succeeds.

    Missing parent directories are created. A new file gets the user's default permissions, and a replaced file keeps
    its mode.

    Args:
        path: The destination file. Symbolic links are followed.
        input_paths: Files that must not be replaced.
        is_cache: Whether the file is one of many cache entries. If so it gets mode 0o600, and the caller calls
            `recover_interrupted_writes` once, as a scan of the directory for each entry would take quadratic time.

    Yields:
        The path to write to. It has the same file name as `path`, and is on the destination's file system.

    Raises:
        InputError: If `check_output_file` rejects `path`, or if the write runs out of space.
    """
    check_output_file(path, input_paths)
    target = Path(os.path.realpath(path))
    if not is_cache:
        recover_interrupted_writes(target.parent)
    with _create_staging_directory(path, target.parent) as directory:
        temporary_path = directory / Path(path).name
        with translate_write_errors(path):
            temporary_path.touch()
            mode = 0o600 if is_cache else _get_mode(target if target.exists() else temporary_path)
            _set_mode(temporary_path, mode)  # before the write, so that a private file's content is never exposed
        yield temporary_path
        with translate_write_errors(path):
            if not is_cache:
                _finalize_file(temporary_path, mode)
            temporary_path.replace(target)


def check_output_file(path: str | Path, input_paths: Iterable[Path] = ()) -> None:
    """Check that a file can be created or replaced.

    Args:
        path: The output file, which need not exist. Symbolic links are followed.
        input_paths: Files that must not be replaced.

    Raises:
        InputError: If `path` is one of `input_paths`, is not a writable file, or has no writable parent.
    """
    with translate_write_errors(path):
        target = Path(os.path.realpath(path))
        if target.exists():
            if any(_is_same_file(target, input_path) for input_path in input_paths):
                raise InputError(f"{path} is one of the inputs, and would be replaced. Choose another output name.")
            if not target.is_file() or not os.access(target, os.W_OK):
                raise InputError(f"{path} is a folder, a device or a read-only file. Choose another output name.")
        _check_parent_directory(path, target)


def _is_same_file(path: Path, other_path: Path) -> bool:
    with suppress(OSError, ValueError):
        return path.samefile(other_path)
    return False


def _check_parent_directory(path: str | Path, target: Path) -> None:
    existing_parent = next(parent for parent in target.parents if parent.exists())
    if not existing_parent.is_dir() or not os.access(existing_parent, os.W_OK):
        raise InputError(f"{path}: cannot write in {existing_parent}.")


def check_output_directory(path: Path, manifest: Sequence[str], overwrite: bool) -> None:
    """Check that a directory can be created, or replaced without deleting unrelated files.

    Interrupted writes beside it are recovered first, as one may hold the earlier output.

    Args:
        path: The output directory, which need not exist.
        manifest: The names of the entries that a run may write there. The first is a file that identifies such a
            run's output: a non-empty directory without it is never replaced.
        overwrite: Whether an earlier run's output may be replaced.

    Raises:
        InputError: If `path` is a file, contains unrelated entries, is not empty while `overwrite` is false, or has no
            writable parent.
    """
    recover_interrupted_writes(path.resolve().parent)
    if path.exists() and not path.is_dir():
        raise InputError(f"{path}: is a file, and the output must be a folder.")
    existing_names = sorted(entry.name for entry in path.iterdir()) if path.exists() else []
    unrelated_names = [name for name in existing_names if name not in (*manifest, "__pycache__", ".DS_Store")]
    if not unrelated_names and manifest[0] not in existing_names:
        unrelated_names = existing_names
    if unrelated_names:
        raise InputError(f"{path}: already exists and holds {unrelated_names[0]}. Choose a new folder.")
    if existing_names and not overwrite:
        raise InputError(
            t"{path}: already exists. Choose a new folder, or pass {Parameter('overwrite', True)} to replace it."
        )
    _check_parent_directory(path, path.resolve())


@contextmanager
def write_directory_atomically(path: Path, manifest: Sequence[str], overwrite: bool) -> Iterator[Path]:
    """Provide an empty directory that replaces `path` only if the block succeeds.

    The directory and its files get the user's default permissions, whatever mode their writer chose. Those that replace
    an existing one keep its mode.

    Args:
        path: The destination directory.
        manifest: The names of the entries that a run may write there, as for `check_output_directory`.
        overwrite: Whether an earlier run's output may be replaced.

    Yields:
        The directory to write to.

    Raises:
        InputError: If `check_output_directory` rejects `path`, or if the write runs out of space.
    """
    check_output_directory(path, manifest, overwrite)
    target = path.resolve()
    with _create_staging_directory(path, target.parent) as directory:
        with translate_write_errors(path):
            (probe_path := directory / "probe").touch()  # reading the umask would change it for other threads
            default_mode = _get_mode(probe_path)
            probe_path.unlink()
            if target.exists():
                _set_mode(directory, _get_mode(target) | stat.S_IRWXU)
        yield directory
        with translate_write_errors(path):
            for file in filter(Path.is_file, directory.rglob("*")):
                previous_file = target / file.relative_to(directory)
                _finalize_file(file, _get_mode(previous_file) if previous_file.exists() else default_mode)
            if target.exists():
                (backup_parent := directory.with_name(_PREVIOUS_SUBDIRECTORY)).mkdir()
                target.rename(backup_parent / target.name)
            directory.rename(target)


def recover_interrupted_writes(directory: Path) -> None:
    """Delete the staging directories of killed processes, after restoring any output that one had moved aside.

    Args:
        directory: The directory that contains the outputs. It need not exist.
    """
    remove_abandoned_directories(directory, STAGING_PREFIX, _remove_staging_directory)


@contextmanager
def _create_staging_directory(path: str | Path, parent: Path) -> Iterator[Path]:
    """Yield a directory in which to write the output `path`. Unlike `tempfile`'s, it inherits the ACL of `parent`."""
    with ExitStack() as stack:
        with translate_write_errors(path):
            parent.mkdir(parents=True, exist_ok=True)
            staging_directory = stack.enter_context(
                create_locked_directory(parent, STAGING_PREFIX, remove_directory=_remove_staging_directory)
            )
            (directory := staging_directory / _NEW_SUBDIRECTORY).mkdir()
        try:
            yield directory
        except InputError:
            raise
        except Exception as error:
            with translate_space_errors(path):
                _raise_underlying_os_error(error, directory)
            raise


def _remove_staging_directory(directory: Path) -> None:
    if (directory / _NEW_SUBDIRECTORY).exists():  # the new output was not moved into place
        for backup in directory.glob(f"{_PREVIOUS_SUBDIRECTORY}/*"):
            target = directory.parent / backup.name
            backup.rename(target.with_name(f"{target.name}.recovered") if os.path.lexists(target) else target)
    shutil.rmtree(directory)


def _raise_underlying_os_error(error: Exception, directory: Path) -> None:
    """Raise the out-of-space `OSError` behind a writer's `error`, if there is one. `directory` holds its files."""
    os_error = error if isinstance(error, OSError) and error.errno else None
    if code_match := re.search(r"\(os error ([0-9]+)\)", str(error)):  # from safetensors or tokenizers
        code = int(code_match[1])
        os_error = OSError(code, "", None, code)  # on Windows, the last argument determines `errno`
    elif os_error is None:  # torch and NumPy discard the error code, so extend their partial file to obtain it
        try:
            for path in filter(Path.is_file, directory.iterdir()):
                with path.open("ab") as file:
                    file.write(bytes(_PROBE_BYTES))
        except OSError as probe_error:
            os_error = probe_error
    if os_error is not None and os_error.errno in _NO_SPACE_ERROR_CODES:
        raise os_error


def _get_mode(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode)


def _set_mode(path: Path, mode: int) -> None:
    with suppress(OSError):  # FAT and some network file systems have no modes
        path.chmod(mode)


def _finalize_file(path: Path, mode: int) -> None:
    """Flush a file to disk, so that a power failure after the rename cannot leave it empty, and set its mode."""
    _set_mode(path, mode | stat.S_IRUSR | stat.S_IWUSR)
    with path.open("r+b") as file:
        os.fsync(file)
    _set_mode(path, mode)


@contextmanager
def translate_space_errors(path: str | Path) -> Iterator[None]:
    """Convert the `OSError` of a full disk, an exceeded quota or a file size limit into an `InputError`.

    Args:
        path: The output's path or name, for the error message.

    Raises:
        InputError: If the block raises such an error.
    """
    try:
        yield
    except OSError as error:
        if error.errno is None or error.errno not in _NO_SPACE_ERROR_CODES:
            raise
        raise InputError(
            f"{path} cannot be written ({os.strerror(error.errno)}). Free some disk space, or choose another location."
        ) from error


@contextmanager
def translate_write_errors(path: str | Path) -> Iterator[None]:
    """Convert any `OSError` from the block into an `InputError`.

    Args:
        path: The output path, for the error message.

    Raises:
        InputError: If the block raises an `OSError`.
    """
    try:
        with translate_space_errors(path):
            yield
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.strerror}). Close it if it is open, or choose another location."
        ) from error
