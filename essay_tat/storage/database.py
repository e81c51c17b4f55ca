"""Durable transactions on a database that only its owner can read, and that keeps nothing of what is deleted."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from string.templatelib import Interpolation, Template
from typing import Any
from urllib.request import pathname2url

lazy import platformdirs

from data_tat.errors import InputError, Message, Parameter
from essay_tat.storage.schema import APPLICATION_ID, JSON_COLUMNS, MIGRATIONS, SCHEMA_VERSION

DATABASE_FILE = "assignments.sqlite3"
BUSY_TIMEOUT_SECONDS = 60
# A rollback journal is deleted at each commit, whereas a write-ahead log would keep old pages. `synchronous = EXTRA`
# also syncs that deletion, without which a power cut could undo the commit. `temp_store` keeps VACUUM's copy off disk.
CONNECTION_PRAGMAS = ("foreign_keys = ON", "secure_delete = ON", "synchronous = EXTRA", "temp_store = MEMORY")
MESSAGE_KEY = "$message"

type Row = dict[str, Any]


class StorageError(InputError):
    """The database cannot be opened, read or written. A transaction that raises this has changed nothing."""


def get_default_data_directory() -> Path:
    """Return the user's data directory for this package. On Windows it is local, and does not roam."""
    return platformdirs.user_data_path("essay-tat", appauthor=False)


class Transaction:
    """Row operations within one transaction. Table and column names are interpolated, so they must be literals.

    Args:
        connection: A connection with an open transaction.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def execute(self, statement: str, *parameters: object) -> list[Row]:
        """Run one SQL `statement`, and return its rows with the `JSON_COLUMNS` decoded."""
        # SQLite rejects a lone surrogate, which JSON input and file names can contain.
        values = [value.encode(errors="replace").decode() if isinstance(value, str) else value for value in parameters]
        cursor = self._connection.execute(statement, values)
        columns = [column for column, *_ in cursor.description or ()]
        return [{name: _decode_value(name, value) for name, value in zip(columns, row, strict=True)} for row in cursor]

    def select_rows(self, table: str, columns: str = "*", /, **where: object) -> list[Row]:
        """Return `columns` of the rows of `table` that equal `where`, in insertion order."""
        return self.execute(f"SELECT {columns} FROM {table} {_format_where(where)} ORDER BY rowid", *where.values())

    def select_row(self, table: str, columns: str = "*", /, **where: object) -> Row | None:
        """Return the first of `select_rows`, or None."""
        return next(iter(self.select_rows(table, columns, **where)), None)

    def select_essay_rows(self, table: str, assignment_id: str, columns: str = "*") -> list[Row]:
        """Return `columns` of the rows of `table` whose `essay_id` is in the assignment, in insertion order."""
        condition = "essay_id IN (SELECT id FROM essays WHERE assignment_id = ?)"
        return self.execute(f"SELECT {columns} FROM {table} WHERE {condition} ORDER BY rowid", assignment_id)

    def insert_row(self, table: str, /, **values: object) -> int:
        """Insert a row of `values`, and return its rowid."""
        return self.execute(f"{_format_insert(table, values)} RETURNING rowid AS id", *_encode_values(values))[0]["id"]

    def upsert_row(self, table: str, defaults: Mapping[str, object], /, **changes: object) -> None:
        """Insert a row of `defaults` and `changes`. If a row has the same key, apply only `changes` to it."""
        values = {**defaults, **changes}
        assignments = ", ".join(f"{column} = excluded.{column}" for column in changes)
        action = f"UPDATE SET {assignments}" if changes else "NOTHING"
        self.execute(f"{_format_insert(table, values)} ON CONFLICT DO {action}", *_encode_values(values))

    def update_rows(self, table: str, where: Mapping[str, object], /, **changes: object) -> None:
        """Apply `changes` to the rows of `table` that equal `where`."""
        assignments = ", ".join(f"{column} = ?" for column in changes)
        statement = f"UPDATE {table} SET {assignments} {_format_where(where)}"
        self.execute(statement, *_encode_values(changes), *where.values())

    def delete_rows(self, table: str, /, **where: object) -> None:
        """Delete the rows of `table` that equal `where`."""
        self.execute(f"DELETE FROM {table} {_format_where(where)}", *where.values())


class Database:
    """The database in a directory. Any number of threads and processes may use it, as each transaction connects anew.

    Args:
        directory: The data directory, which is created if necessary. It is made owner-only unless it has other files.

    Attributes:
        path: The database file.

    Raises:
        StorageError: If the directory is not writable, or the file is damaged, foreign or from a newer release.
    """

    def __init__(self, directory: Path) -> None:
        self.path = directory.resolve() / DATABASE_FILE
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not any(directory.iterdir()):
                directory.chmod(0o700)
            if not self.path.exists():  # closing a descriptor of an open database would release this process's locks
                self.path.touch(mode=0o600)
            self.path.chmod(0o600)  # SQLite gives its journal the same mode
        except OSError as error:
            raise StorageError(
                t"Cannot keep assignments in {directory} ({error.strerror}). Choose another {Parameter('data_dir')}."
            ) from error
        self._migrate_schema()
        self._run_pending_vacuum()

    @contextmanager
    def begin_read(self) -> Iterator[Transaction]:
        """Yield a transaction that sees one consistent state. It delays other commits, so keep it short.

        Raises:
            StorageError: If the database cannot be read.
        """
        with self._begin_transaction("DEFERRED") as transaction:
            yield transaction

    @contextmanager
    def begin_write(self, erase: bool = False) -> Iterator[Transaction]:
        """Yield a transaction that excludes other writers. It is on disk when the block ends, unless that raises.

        Args:
            erase: Whether to rebuild the file afterward. `secure_delete` zeroes deleted rows, but not the copies that
                rebalancing leaves in the unused part of a page. If the process is killed first, the next one does it.

        Raises:
            StorageError: If the database cannot be written, as when the disk is full.
        """
        with self._begin_transaction("IMMEDIATE") as transaction:
            yield transaction
            if erase:
                transaction.insert_row("pending_vacuums", id=None)
        if erase:
            self._run_pending_vacuum()

    @contextmanager
    def _open_connection(self) -> Iterator[sqlite3.Connection]:
        uri = f"file:{pathname2url(str(self.path))}?mode=rw"  # never creates the file, which would not be owner-only
        try:
            with closing(sqlite3.connect(uri, timeout=BUSY_TIMEOUT_SECONDS, uri=True, autocommit=True)) as connection:
                for pragma in CONNECTION_PRAGMAS:
                    connection.execute(f"PRAGMA {pragma}")
                yield connection
        except sqlite3.IntegrityError, sqlite3.ProgrammingError:
            raise
        except sqlite3.DatabaseError as error:
            raise StorageError(f"Cannot use {self.path} ({error}). Nothing was changed.") from error

    @contextmanager
    def _begin_transaction(self, mode: str) -> Iterator[Transaction]:
        with self._open_connection() as connection:  # closing it rolls back an uncommitted transaction
            connection.execute(f"BEGIN {mode}")
            transaction = Transaction(connection)
            self._read_version(transaction)  # a newer release may have upgraded the file since it was opened
            yield transaction
            connection.execute("COMMIT")

    def _read_version(self, transaction: Transaction) -> int:
        """Return the file's schema version, which is 0 if it is empty."""
        (header,) = transaction.execute("SELECT * FROM pragma_user_version, pragma_application_id")
        if header["application_id"] != APPLICATION_ID and transaction.select_row("sqlite_schema"):
            raise StorageError(t"{self.path} is not a database of essay-tat. Choose another {Parameter('data_dir')}.")
        if (version := header["user_version"]) > SCHEMA_VERSION:
            raise StorageError(
                f"{self.path} has schema version {version}, and this release reads up to {SCHEMA_VERSION}. "
                "Upgrade essay-tat."
            )
        return version

    def _migrate_schema(self) -> None:
        with self.begin_write() as transaction:
            if (version := self._read_version(transaction)) < SCHEMA_VERSION:
                for statement in "".join(MIGRATIONS[version:]).split(";"):
                    transaction.execute(statement)
                transaction.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                transaction.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")

    def _run_pending_vacuum(self) -> None:
        # VACUUM needs free disk space. Without it the request stays, and the committed deletion is not an error.
        with suppress(StorageError), self._open_connection() as connection:
            if last_id := connection.execute("SELECT max(id) FROM pending_vacuums").fetchall()[0][0]:
                connection.execute("VACUUM")
                connection.execute("DELETE FROM pending_vacuums WHERE id <= ?", (last_id,))


def _format_where(where: Mapping[str, object]) -> str:
    return "WHERE " + " AND ".join(f"{column} = ?" for column in where) if where else ""


def _format_insert(table: str, values: Mapping[str, object]) -> str:
    return f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"


def _encode_values(values: Mapping[str, object]) -> list[object]:
    return [
        json.dumps(_encode_messages(value), ensure_ascii=False)
        if column in JSON_COLUMNS and value is not None
        else value
        for column, value in values.items()
    ]


def _decode_value(column: str, value: Any) -> Any:
    return json.loads(value, object_hook=_decode_message) if column in JSON_COLUMNS and value is not None else value


def _encode_messages(value: object) -> object:
    """Replace each `Message` in `value` with a JSON object that keeps its parameter references."""
    match value:
        case Message() if any(isinstance(part, Parameter) for part in value.parts):
            return {MESSAGE_KEY: [part if isinstance(part, str) else [part.name, part.value] for part in value.parts]}
        case dict():
            return {key: _encode_messages(item) for key, item in value.items()}
        case list() | tuple():
            return [_encode_messages(item) for item in value]
    return value


def _decode_message(mapping: dict[str, Any]) -> object:
    if not isinstance(parts := mapping.get(MESSAGE_KEY), list):
        return mapping
    return Message(Template(*(part if isinstance(part, str) else Interpolation(Parameter(*part)) for part in parts)))
