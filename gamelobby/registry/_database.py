"""
The state file: one SQLite table of JSON records. Everything here blocks.

Each call opens the file afresh, so no connection crosses a fork or a thread,
and a disk that recovers is simply used again.
"""

import itertools
import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from gamelobby.errors import ConfigError

SCHEMA_VERSION = 1

_SCHEMA = f"""
BEGIN;
CREATE TABLE records (
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    deadline REAL,  -- Unix time; NULL for never
    value TEXT NOT NULL,  -- JSON
    PRIMARY KEY (kind, key)
) WITHOUT ROWID;
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""

PUT = "REPLACE INTO records VALUES {}"
EXTEND = """
UPDATE records SET deadline = column3 FROM (VALUES {})
WHERE kind = column1 AND key = column2
"""
DELETE = """
DELETE FROM records WHERE (kind, key) IN (SELECT column1, column2 FROM (VALUES {}))
"""

# Rows in one statement. SQLite lets go of the GIL around each statement, and
# taking it back from a busy reactor costs more than writing a row.
_ROWS_AT_ONCE = 240

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)

Row = tuple[str, str, float | None, Any]


class Damaged(Exception):
    """The file is not a state database, or no longer a whole one."""


def _version(connection: sqlite3.Connection, path: Path) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > SCHEMA_VERSION:
        raise ConfigError(
            f"{path} has schema version {version}, from a newer gamelobby;"
            f" this one reads up to version {SCHEMA_VERSION}"
        )
    return version


def read(path: Path) -> list[Row]:
    """Return every record. ``sqlite3.Error`` means that the disk is at fault."""
    if not path.exists():
        return []
    try:
        with closing(sqlite3.connect(path)) as connection:
            if not _version(connection, path):
                raise Damaged("it holds no state")
            if connection.execute("PRAGMA quick_check").fetchall() != [("ok",)]:
                raise Damaged("it fails SQLite's own check")
            rows = connection.execute("SELECT kind, key, deadline, value FROM records")
            return [
                (kind, key, deadline and float(deadline), json.loads(value))
                for kind, key, deadline, value in rows
            ]
    except sqlite3.Error as error:
        # Text that is not UTF-8 is reported by Python, with no code.
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code in _DAMAGE:
            raise Damaged(str(error)) from None
        raise
    except (ValueError, TypeError):
        raise Damaged("a record in it cannot be read") from None


@contextmanager
def writing(path: Path) -> Iterator[Callable[..., None]]:
    """
    Yield a function that takes a statement and one row for it. The rows, at most
    one for each record, are applied all together or not at all.
    """
    queued: dict[str, list[tuple[object, ...]]] = {PUT: [], EXTEND: [], DELETE: []}

    def execute(statement: str) -> None:
        if rows := queued[statement]:
            marks = ",".join(["(" + ",".join("?" * len(rows[0])) + ")"] * len(rows))
            connection.execute(statement.format(marks), list(itertools.chain(*rows)))
            rows.clear()

    def queue(statement: str, *row: object) -> None:
        queued[statement].append(row)
        if len(queued[statement]) == _ROWS_AT_ONCE:
            execute(statement)

    with closing(sqlite3.connect(path, timeout=1)) as connection:
        if not _version(connection, path):
            connection.executescript(_SCHEMA)
        with connection:
            yield queue
            for statement in queued:
                execute(statement)


def set_aside(path: Path) -> Path:
    """Move a damaged file, and its journal, to a name that is not in use."""
    names = (path.with_name(f"{path.name}.damaged-{n}") for n in itertools.count(1))
    target = next(name for name in names if not name.exists())
    journal = path.with_name(path.name + "-journal")
    if journal.exists():
        journal.rename(target.with_name(target.name + "-journal"))
    return path.rename(target)
