"""
The state file: one SQLite table of JSON records. Everything here blocks.

Each call opens the file afresh, so no connection crosses a fork or a thread,
and a disk that recovers is simply used again.
"""

import itertools
import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import attrs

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

_PUT = "REPLACE INTO records VALUES {}"
_EXTEND = """
UPDATE records SET deadline = column3 FROM (VALUES {})
WHERE kind = column1 AND key = column2
"""
_DELETE = """
DELETE FROM records WHERE (kind, key) IN (SELECT column1, column2 FROM (VALUES {}))
"""

# Rows in one statement. SQLite lets go of the GIL around each statement, and
# taking it back from a busy reactor costs more than writing a row.
_ROWS_AT_ONCE = 240

Row = tuple[str, str, float | None, Any]


@attrs.define
class Changes:
    """Rows laid end to end: of all four columns, the first three, the first two."""

    put: list[object] = attrs.Factory(list)
    extended: list[object] = attrs.Factory(list)
    deleted: list[object] = attrs.Factory(list)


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
            version = _version(connection, path)
            tables = connection.execute("SELECT name FROM sqlite_master").fetchall()
            if not version and not tables:
                return []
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
        if code in (
            sqlite3.SQLITE_CORRUPT,
            sqlite3.SQLITE_NOTADB,
            sqlite3.SQLITE_ERROR,
        ):
            raise Damaged(str(error)) from None
        raise
    except (ValueError, TypeError):
        raise Damaged("a record in it cannot be read") from None


def write(path: Path, changes: Changes) -> None:
    """Apply a batch, whole or not at all."""
    with closing(sqlite3.connect(path, timeout=1)) as connection:
        if not _version(connection, path):
            connection.executescript(_SCHEMA)
        with connection:
            _in_bulk(connection, _PUT, 4, changes.put)
            _in_bulk(connection, _EXTEND, 3, changes.extended)
            _in_bulk(connection, _DELETE, 2, changes.deleted)


def _in_bulk(
    connection: sqlite3.Connection, statement: str, width: int, values: list[object]
) -> None:
    marks, step = "(" + ",".join("?" * width) + ")", width * _ROWS_AT_ONCE
    for start in range(0, len(values), step):
        some = values[start : start + step]
        connection.execute(
            statement.format(",".join([marks] * (len(some) // width))), some
        )


def set_aside(path: Path) -> Path:
    """Move a damaged file, and its journal, to a name that is not in use."""
    names = (path.with_name(f"{path.name}.damaged-{n}") for n in itertools.count(1))
    target = next(name for name in names if not name.exists())
    journal = path.with_name(path.name + "-journal")
    if journal.exists():
        journal.rename(target.with_name(target.name + "-journal"))
    return path.rename(target)
