"""Temporary directories that a later process can delete if their owner was killed.

Each directory has a lock file beside it, which its owner holds for as long as the directory exists. The operating
system releases the lock when the owner dies, so a lock that can be acquired identifies an abandoned directory.
"""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy from filelock import BaseFileLock, FileLock

PRIVATE_DIRECTORY_PREFIX = "essay-tat-"
_RANDOM_HEX_DIGITS = 16

type DirectoryRemover = Callable[[Path], None]


@contextmanager
def create_locked_directory(
    parent: Path, prefix: str, mode: int = 0o777, remove_directory: DirectoryRemover = shutil.rmtree
) -> Iterator[Path]:
    """Create a directory with a random name, and delete it when the block ends.

    Args:
        parent: The existing directory in which to create it.
        prefix: The start of its name.
        mode: As for `os.mkdir`. On Windows, 0o700 sets an owner-only ACL that files keep when they are moved out, and
            any other value inherits the ACL of `parent`.
        remove_directory: Deletes the directory. If it raises an `OSError`, a later process tries again.

    Yields:
        The empty directory.
    """
    directory = parent / f"{prefix}{secrets.token_hex(_RANDOM_HEX_DIGITS // 2)}"
    lock = FileLock(f"{directory}.lock")
    try:
        with suppress(OSError):  # on a file system without locks, no other process can acquire it either
            lock.acquire()
        directory.mkdir(mode)
        yield directory
    finally:
        _remove_locked_directory(directory, lock, remove_directory)


def remove_abandoned_directories(parent: Path, prefix: str, remove_directory: DirectoryRemover = shutil.rmtree) -> None:
    """Delete the directories from `create_locked_directory` whose owner has died. File system errors are ignored.

    Args:
        parent: The directory to scan, which need not exist.
        prefix: The prefix with which they were created.
        remove_directory: Deletes one directory.
    """
    for lock_path in parent.glob(f"{prefix}{'[0-9a-f]' * _RANDOM_HEX_DIGITS}.lock"):
        directory, lock = lock_path.with_suffix(""), FileLock(lock_path, blocking=False)
        with suppress(OSError):  # includes filelock's `Timeout`, which means that the owner is alive
            if not directory.is_symlink():
                lock.acquire()
                _remove_locked_directory(directory, lock, remove_directory)


def _remove_locked_directory(directory: Path, lock: BaseFileLock, remove_directory: DirectoryRemover) -> None:
    try:
        with suppress(OSError):
            remove_directory(directory)
    finally:
        if os.path.lexists(directory):
            lock.release()  # the lock file stays, so that a later process finds the directory
        else:
            delete_lock(lock)


def delete_lock(lock: BaseFileLock) -> None:
    """Release `lock` and delete its file, in an order that cannot delete a file that another process has locked."""
    if sys.platform == "win32":  # an open file cannot be deleted there
        lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
    lock.release()


@contextmanager
def create_private_directory() -> Iterator[Path]:
    """Create an owner-only directory in the system's temporary directory, and delete those of killed processes.

    Yields:
        The empty directory, which is deleted when the block ends. Never move an output out of it.
    """
    remove_abandoned_private_directories()
    with create_locked_directory(Path(tempfile.gettempdir()), PRIVATE_DIRECTORY_PREFIX, 0o700) as directory:
        yield directory


def remove_abandoned_private_directories() -> None:
    """Delete the directories from `create_private_directory` whose owner has died. They may hold essays."""
    remove_abandoned_directories(Path(tempfile.gettempdir()), PRIVATE_DIRECTORY_PREFIX)
