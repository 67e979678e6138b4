"""
The state file: one SQLite table of JSON records. Everything here blocks.

Each call opens the file afresh, so no connection crosses a fork or a thread, and a
disk that recovers is simply used again. *patience* is how many seconds to wait for
another program's lock. ``sqlite3.Error`` means that the disk or a lock is at fault.
"""

import itertools
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from twisted.logger import Logger

from gamelobby.errors import ConfigError

_log = Logger()

#: A record's kind, its key, its deadline in Unix time, and its value as JSON. A value
#: of ``None`` deletes the record.
Row = tuple[str, str, float | None, str | None]

_SCHEMA_VERSION = 1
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


@contextmanager
def _opened(path: Path, patience: float) -> Iterator[sqlite3.Connection]:
    try:
        db = sqlite3.connect(path, timeout=patience, isolation_level=None)
        with closing(db):
            yield db
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
            raise Damaged(str(error)) from None
        raise


def _check(path: Path, patience: float) -> None:
    """Raise :class:`Damaged` unless the file is a whole state database."""
    with _opened(path, patience) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > _SCHEMA_VERSION:
            raise ConfigError(
                f"{path} has schema version {version}, from a newer gamelobby;"
                f" this one reads up to version {_SCHEMA_VERSION}"
            )
        if not version:
            raise Damaged("it holds no state")
        if db.execute("PRAGMA quick_check").fetchall() != [("ok",)]:
            raise Damaged("it fails SQLite's own check")
        db.execute("SELECT kind, key, deadline, value FROM records LIMIT 0")


def read(path: Path, patience: float) -> list[Any]:
    """Return every row, with its fields unchecked. A damaged file is moved aside."""
    if not path.exists():
        return []
    with suppress(OSError):  # It may be another user's, or on a read-only disk.
        path.chmod(0o600)
    try:
        _check(path, patience)
        with _opened(path, patience) as db:
            db.text_factory = lambda raw: raw.decode(errors="replace")
            # This order is that of numbers too.
            select = "SELECT kind, key, deadline, value FROM records"
            return db.execute(f"{select} ORDER BY length(key), key").fetchall()
    except Damaged as damage:
        _move_aside(path, damage)
        return []


def update(path: Path, rows: Iterable[Row], patience: float) -> None:
    """Change some records, all together or not at all."""
    with _opened(path, patience) as db:
        # Any waiting for readers is done now, before work that might be wasted.
        db.execute("BEGIN EXCLUSIVE")
        _put(db, rows)
        db.execute("COMMIT")


def rewrite(path: Path, rows: Iterable[Row], patience: float) -> None:
    """Make the file hold *rows* and nothing else, whatever state it is in."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if has_content(path):
        try:
            _check(path, patience)
        except (Damaged, ConfigError) as damage:
            _move_aside(path, damage)
    path.touch(0o600)
    with _opened(path, patience) as db:
        db.execute("BEGIN EXCLUSIVE")
        if not db.execute("PRAGMA user_version").fetchone()[0]:
            db.execute(_SCHEMA)
            db.execute(f"PRAGMA user_version = {_SCHEMA_VERSION}")
        db.execute("DELETE FROM records")
        _put(db, rows)
        db.execute("COMMIT")


def write_backup(path: Path, rows: Iterable[Row]) -> None:
    """Make a new state file, which appears at *path* only once it is whole."""
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=path.parent) as folder:
        rewrite(draft := Path(folder, "draft"), rows, patience=0)
        draft.replace(path)


def _put(db: sqlite3.Connection, rows: Iterable[Row]) -> None:
    remaining = iter(rows)
    while batch := list(itertools.islice(remaining, _ROWS_AT_ONCE)):
        if kept := [row for row in batch if row[3] is not None]:
            marks = ",".join(["(?,?,?,?)"] * len(kept))
            db.execute(
                f"REPLACE INTO records VALUES {marks}", [*itertools.chain(*kept)]
            )
        if gone := [row[:2] for row in batch if row[3] is None]:
            marks = " OR ".join(["kind = ? AND key = ?"] * len(gone))
            db.execute(f"DELETE FROM records WHERE {marks}", [*itertools.chain(*gone)])


def has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def damaged_copies(path: Path) -> list[Path]:
    """Return the damaged files that have been kept beside the state file."""
    return sorted(path.parent.glob(f"{path.name}.damaged-*[0-9]"))


def name_for_damaged(path: Path) -> Path:
    names = (f"{path.name}.damaged-{n}" for n in itertools.count(1))
    return next(each for each in map(path.with_name, names) if not each.exists())


def _move_aside(path: Path, damage: Exception) -> None:
    target = name_for_damaged(path)
    journal = path.with_name(path.name + "-journal")
    if journal.exists():
        journal.rename(target.with_name(target.name + "-journal"))
    path.rename(target)
    _log.warn(
        "{path} is damaged ({why}); moved it to {new}",
        path=str(path),
        why=str(damage),
        new=target.name,
    )
