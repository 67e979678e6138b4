"""The state file as a thing on a disk, where others may meddle with it."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from twisted.logger import Logger

from gamelobby._store import _database as database
from gamelobby._store._contents import Contents
from gamelobby._store._database import Damaged, Row, Transaction
from gamelobby.errors import ConfigError

_log = Logger()

# SQLite's header counts the file's transactions, and so shows a change that is too
# quick for the time of modification.
_HEADER_BYTES = 100


class Changed(Exception):
    """Someone else has changed or removed the file, so it must be written anew."""


class StateFile:
    """
    The file, and what it looked like when this process last used it.

    Every method blocks, and only one may run at a time. *patience* is how many
    seconds to wait for another program's lock.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._fingerprint: object = None

    def read(self, patience: float) -> Contents | None:
        """Return what the file holds, or ``None`` if it had to be set aside."""
        if not self.path.exists():
            return Contents()
        try:
            contents = Contents(database.read(self.path, patience))
        except Damaged as damage:
            self._set_aside(damage)
            return None
        self._fingerprint = self._look()
        return contents

    def verify(self, patience: float = 0, *, thoroughly: bool = False) -> None:
        """Raise :class:`Changed` or ``Damaged`` unless the file is as it was left."""
        if (found := self._look()) != self._fingerprint:
            raise Changed(f"the file was {'changed' if found else 'removed'}")
        if thoroughly:
            database.check(self.path, patience)

    @contextmanager
    def updating(self, patience: float) -> Iterator[Transaction]:
        """Change some records, in a file that nobody else has changed."""
        self.verify()
        with self._writing(patience) as transaction:
            yield transaction

    def rewrite(self, rows: Iterable[Row], patience: float) -> None:
        """Make the file hold *rows* and nothing else, whatever state it is in."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.path.exists() and self.path.stat().st_size:
            try:
                database.check(self.path, patience)
            except (Damaged, ConfigError) as damage:
                self._set_aside(damage)
        with self._writing(patience) as transaction:
            transaction.clear()
            transaction.put(rows)

    @contextmanager
    def _writing(self, patience: float) -> Iterator[Transaction]:
        with database.writing(self.path, patience) as transaction:
            opened = self.path.stat()
            yield transaction
        if not os.path.samestat(opened, self.path.stat()):
            raise Changed("the file was replaced")
        self._fingerprint = self._look()

    def _look(self) -> object:
        try:
            with self.path.open("rb", buffering=0) as file:
                status, header = os.fstat(file.fileno()), file.read(_HEADER_BYTES)
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, header

    def keep_a_copy(self) -> Path:
        """Copy the file to where damaged ones are kept, and return that path."""
        return Path(shutil.copy(self.path, self._name_for_damaged()))

    def _set_aside(self, damage: Exception) -> None:
        target = self._name_for_damaged()
        journal = self.path.with_name(self.path.name + "-journal")
        if journal.exists():
            journal.rename(target.with_name(target.name + "-journal"))
        self.path.rename(target)
        _log.warn(
            "{path} is damaged ({why}); moved it to {new}",
            path=str(self.path),
            why=str(damage),
            new=target.name,
        )

    def _name_for_damaged(self) -> Path:
        names = (f"{self.path.name}.damaged-{n}" for n in itertools.count(1))
        return next(p for p in map(self.path.with_name, names) if not p.exists())


def write_backup(path: Path, rows: Iterable[Row]) -> None:
    """Make a new state file, which appears at *path* only once it is whole."""
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=path.parent) as folder:
        draft = Path(folder, "draft")
        draft.touch(0o600)
        with database.writing(draft, patience=0) as transaction:
            transaction.put(rows)
        draft.replace(path)
