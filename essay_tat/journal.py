"""An append-only log of a scoring job's records, from which an interrupted job resumes. It holds no essay text."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from data_tat.atomic_io import STAGING_PREFIX, translate_space_errors, translate_write_errors
from data_tat.errors import InputError
from data_tat.temporary_directories import delete_lock
from pipeline_tat import Record


@dataclass
class Journal:
    """One line per essay, in input order: a key that identifies the essay and the model, then its records as JSON.

    Attributes:
        file: The journal file, open for reading and writing.
    """

    file: BinaryIO

    def read_entry(self, key: str) -> list[Record] | None:
        """Read the next entry, or truncate the journal at it if it is incomplete or has another key.

        Args:
            key: The key that the next entry must have.

        Returns:
            The entry's records, or None if the journal has no valid entry for `key` at this position.
        """
        offset, line = self.file.tell(), self.file.readline()
        entry_key, _, serialized_records = line.partition(b" ")
        is_complete = line.endswith(b"\n") and b"\0" not in line  # a power failure can leave zero-filled blocks
        if entry_key == key.encode() and is_complete:
            return json.loads(serialized_records)
        self.file.truncate(self.file.seek(offset))
        return None

    def append_entry(self, key: str, records: list[Record]) -> None:
        """Append one essay's `records` under `key`, and flush the file."""
        self.file.write(f"{key} {json.dumps(records)}\n".encode())
        self.file.flush()


def get_journal_path(output_path: Path) -> Path:
    """Return the path of an output file's journal. Its name has a fixed length, however long the output's name is."""
    resolved_path = Path(os.path.realpath(output_path))
    return resolved_path.with_name(f"{STAGING_PREFIX}{zlib.crc32(os.fsencode(resolved_path.name)):08x}.resume")


@contextmanager
def open_journal(output_path: Path) -> Iterator[Journal]:
    """Lock and open the hidden journal beside an output file. It is deleted if the block succeeds.

    Args:
        output_path: The file that the job writes.

    Yields:
        The journal, positioned at its first entry.

    Raises:
        InputError: If another job holds the lock, the directory is not writable, or the disk is full.
    """
    journal_path = get_journal_path(output_path)
    lock = FileLock(f"{journal_path}.lock", blocking=False)
    with translate_write_errors(output_path):
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another job is writing {output_path}. Wait for it, or choose another output name."
            ) from None
    try:
        with translate_write_errors(output_path):
            journal_path.touch(0o600)
        with translate_space_errors(output_path), journal_path.open("r+b") as file:
            yield Journal(file)
        journal_path.unlink()
    finally:
        if journal_path.exists() and not journal_path.stat().st_size:
            journal_path.unlink()
        delete_lock(lock)
