"""
The format of the state file: one SQLite table of JSON records. Everything here blocks.

Each call opens the file afresh, so no connection crosses a fork or a thread, and a
disk that recovers is simply used again. The SQL needs nothing newer than SQLite 3.8.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

from gamelobby.errors import ConfigError

T = TypeVar("T")

#: A record's kind, its key, its deadline in Unix time, and its value as JSON.
Row = tuple[str, str, float | None, str]

SCHEMA_VERSION = 1

_SCHEMA = """
CREATE TABLE records (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    deadline REAL,  -- Unix time; NULL for never
    value TEXT NOT NULL,  -- JSON
    PRIMARY KEY (kind, key)
) WITHOUT ROWID
"""

# SQLite lets go of the GIL around each statement, and taking it back from a busy
# reactor costs more than writing a row. So a statement carries many rows, though
# fewer than would need the 999 parameters that SQLite allowed until 3.32.
_ROWS_AT_ONCE = 240

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class Damaged(Exception):
    """The file is not a state database, or no longer a whole one."""


class Transaction:
    """Changes to the file that are applied all together or not at all."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def clear(self) -> None:
        self._execute("DELETE FROM records")

    def put(self, rows: Iterable[Row]) -> None:
        for batch in _batches(rows):
            marks = ",".join(["(?,?,?,?)"] * len(batch))
            self._execute(f"REPLACE INTO records VALUES {marks}", [*chain(*batch)])

    def delete(self, kind: str, keys: Iterable[str]) -> None:
        for batch in _batches(keys):
            marks = ",".join("?" * len(batch))
            self._execute(
                f"DELETE FROM records WHERE kind = ? AND key IN ({marks})",
                [kind, *batch],
            )


def _batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, _ROWS_AT_ONCE)):
        yield batch


@contextmanager
def _opened(path: Path, patience: float) -> Iterator[sqlite3.Connection]:
    """Open the file, and wait up to *patience* seconds for each lock on it."""
    try:
        db = sqlite3.connect(path, timeout=patience, isolation_level=None)
        with closing(db):
            yield db
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
            raise Damaged(str(error)) from None
        raise


def _version(db: sqlite3.Connection, path: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > SCHEMA_VERSION:
        raise ConfigError(
            f"{path} has schema version {version}, from a newer gamelobby;"
            f" this one reads up to version {SCHEMA_VERSION}"
        )
    return version


def check(path: Path, patience: float) -> None:
    """
    Raise :class:`Damaged` unless the file is a whole state database.

    Here and below, ``sqlite3.Error`` means that the disk or a lock is at fault.
    """
    with _opened(path, patience) as db:
        if not _version(db, path):
            raise Damaged("it holds no state")
        if db.execute("PRAGMA quick_check").fetchall() != [("ok",)]:
            raise Damaged("it fails SQLite's own check")
        db.execute("SELECT kind, key, deadline, value FROM records LIMIT 0")


def read(path: Path, patience: float) -> Iterator[Any]:
    """Yield every row, in the order of kinds and keys. Its fields are unchecked."""
    check(path, patience)
    with _opened(path, patience) as db:
        db.text_factory = lambda raw: raw.decode(errors="replace")
        yield from db.execute("SELECT kind, key, deadline, value FROM records")


@contextmanager
def writing(path: Path, patience: float) -> Iterator[Transaction]:
    """Change the file, which is made if it is missing or empty."""
    with _opened(path, patience) as db:
        # Any waiting for readers is done now, before work that might be wasted.
        db.execute("BEGIN EXCLUSIVE")
        if not _version(db, path):
            db.execute(_SCHEMA)
            db.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
        yield Transaction(db)
        db.execute("COMMIT")
