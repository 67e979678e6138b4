"""Keeping the state file in step with memory, without making the reactor wait."""

import json
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from twisted.application.service import Service
from twisted.internet.defer import Deferred, DeferredLock
from twisted.logger import Logger

from gamelobby._store import _file
from gamelobby._store._file import Damaged, Row
from gamelobby._store._records import Item, SavedRecords, Stored
from gamelobby.errors import CommandError
from gamelobby.tools import BasePart, Faults, Health, Periodic, in_thread

_log = Logger()

# This leaves time for the write itself within the 2 s that a crash may lose.
_FLUSH_SECONDS = 1
# How long to wait for another program's lock on the file: while the server runs,
# when there is always another try, and when it starts or stops.
_PATIENCE_SECONDS = 1
_LAST_PATIENCE_SECONDS = 10


class Store(BasePart, Service):
    """
    The server's saved state. It reads the file when made, and then writes the
    changes once a second, on a thread.

    Memory is the truth, and the file only a copy. So nothing is queued during
    trouble: after any, and at a stop, the store writes everything again.
    """

    def __init__(self, reactor: Any, wall: Callable[[], float], folder: Path) -> None:
        self.path = folder / "state.sqlite"
        self._reactor = reactor
        self._wall = wall
        # Records that nobody asks for, as of a protocol that is switched off, stay too.
        self._kinds: dict[str, SavedRecords] = defaultdict(SavedRecords)
        self._lock = DeferredLock()
        self._timer = Periodic(reactor, _FLUSH_SECONDS, self._flush_soon)
        self._faults = Faults(_log)
        self._problem = ""
        self._writes = self._failures = 0
        # Whether the file holds all that memory does, but for the records' changes.
        self._in_step = False
        self._has_read = self._has_copied = self._started_unread = False
        try:
            self._load(_file.read(self.path, _LAST_PATIENCE_SECONDS))
            self._in_step = self.path.exists() and not self._has_copied
        except (sqlite3.Error, OSError) as error:
            self._failed(error)
            self._started_unread = True

    # Reading

    def _load(self, rows: Iterable[Any]) -> None:
        skew = self._skew()
        for kind, key, deadline, text in rows:
            try:
                json.loads(text)
                item = Stored(text), None if deadline is None else deadline - skew
                self._kinds[str(kind)].items.setdefault(str(key), item)
            except (ValueError, TypeError):
                self.keep_damaged_copy()
        self._has_read = True

    def records(
        self, kind: str, encode: Callable[[Any], object] | None = None
    ) -> SavedRecords:
        """Return the records of one kind. *encode* turns a value into plain data."""
        self._kinds[kind].encode = encode
        return self._kinds[kind]

    def keep_damaged_copy(self) -> None:
        """Copy the file aside, once, because a record in it cannot be read."""
        if not self._has_copied:
            self._has_copied = True
            _log.warn(
                "{path} is damaged; using the records that can be read",
                path=str(self.path),
            )
            try:
                shutil.copy(self.path, _file.name_for_damaged(self.path))
            except OSError:
                self._started_unread = True

    def loss(self) -> str:
        """Say why some saved state may be missing, and what to do. Or return ``""``."""
        if self._started_unread:
            return "the saved state could not be read; restart to load it"
        if copies := _file.damaged_copies(self.path):
            return (
                "the saved state was damaged; restore a backup if anything is missing,"
                f" and take {copies[0].name} out of the state folder"
            )
        return ""

    def _skew(self) -> float:
        """Return what to add to a time on the reactor's clock to get Unix time."""
        skew: float = self._wall() - self._reactor.seconds()
        return skew

    # Writing

    def startService(self) -> None:
        Service.startService(self)
        if loss := self.loss():
            _log.warn("No backup can be made, since {loss}", loss=loss)
        self._timer.start()

    def stopService(self) -> Deferred[None]:
        Service.stopService(self)
        self._timer.stop()
        return self._lock.run(self._flush_last)

    def write_now(self) -> bool:
        """Write on this thread, which is for start-up only. Say whether it worked."""
        try:
            if self._has_read:
                self._succeeded(self._next_job(_PATIENCE_SECONDS)())
        except Exception as error:
            self._failed(error)
        return not self._problem

    async def backup(self, path: Path) -> None:
        """
        Write the state as it is in memory to a new file, which replaces any at *path*.

        :raises OSError, CommandError: If it cannot be written, or if it might replace
            a better one.
        """
        if path.resolve() == self.path.resolve():
            raise CommandError(f"{path} is the state file itself")
        if loss := self.loss():
            raise CommandError(f"no backup was made, since {loss}")
        try:
            await in_thread(self._reactor, _file.write_backup, path, self._everything())
        except sqlite3.Error as error:
            raise CommandError(f"cannot write {path}: {error}") from None

    def _flush_soon(self) -> None:
        if not self._lock.locked:
            self._lock.run(self._flush, _PATIENCE_SECONDS)

    async def _flush(self, patience: float) -> bool:
        """Bring the file up to date, and say whether that worked."""
        try:
            if not self._has_read:
                # What could not be read at start-up is kept for the next one.
                self._load(
                    await in_thread(self._reactor, _file.read, self.path, patience)
                )
            self._succeeded(await in_thread(self._reactor, self._next_job(patience)))
        except Exception as error:
            was_in_step = self._in_step
            self._failed(error)
            if was_in_step and isinstance(error, Damaged):
                await self._flush(patience)
        return not self._problem

    async def _flush_last(self) -> None:
        # The changes go first, since they need less room on the disk. Writing
        # everything then mends any damage that has gone unnoticed.
        saved = await self._flush(_PATIENCE_SECONDS)
        self._in_step = False
        if not await self._flush(0 if saved else _LAST_PATIENCE_SECONDS) and not saved:
            _log.error(
                "Stopping without saving ({why}); the changes since the last write"
                " to {path} are lost",
                why=self._problem,
                path=str(self.path),
            )

    def _next_job(self, patience: float) -> Callable[[], bool]:
        """Return the work that brings the file up to date, and says if it wrote."""
        changes = {}
        for kind, records in self._kinds.items():
            if records.changes:
                changes[kind], records.changes = records.changes, {}
        in_step = self._in_step
        rows = self._rows(changes, self._skew()) if in_step else self._everything()

        def write() -> bool:
            if not in_step:
                _file.rewrite(self.path, rows, patience)
            elif not _file.has_content(self.path):
                raise Damaged("the file was removed or emptied")
            elif changes:
                _file.update(self.path, rows, patience)
            return bool(changes) or not in_step

        return write

    def _everything(self) -> Iterator[Row]:
        kinds = {kind: records.items.copy() for kind, records in self._kinds.items()}
        return self._rows(kinds, self._skew())

    def _rows(
        self, kinds: Mapping[str, Mapping[str, Item | None]], skew: float
    ) -> Iterator[Row]:
        """Encode records, on the thread that reads the result."""
        for kind, items in kinds.items():
            text_of = self._kinds[kind].text_of
            for key, item in items.items():
                due = text = None
                try:
                    if item is not None:
                        due = None if item[1] is None else item[1] + skew
                        text = text_of(item[0])
                except Exception:
                    self._faults.report(f"saving a record of the kind {kind}")
                yield kind, key.encode(errors="replace").decode(), due, text

    # Telling the operator

    def _succeeded(self, wrote: bool) -> None:
        self._writes += wrote
        if self._problem:
            _log.info("Saving state again; all of it was written from memory")
        self._problem, self._in_step = "", True

    def _failed(self, error: Exception) -> None:
        self._failures += 1
        self._in_step = False
        if not self._problem:
            _log.warn(
                "Cannot save state in {path} ({why}); carrying on from memory",
                path=str(self.path),
                why=str(error),
            )
        # /healthz is public, so it gets no text that might name the path.
        match error:
            case OSError():
                self._problem = error.strerror or "no access"
            case sqlite3.Error() | Damaged():
                self._problem = str(error)
            case _:
                self._faults.report("saving state")
                self._problem = "see the log"

    def health(self) -> Health:
        detail = f"cannot save: {self._problem}" if self._problem else self.loss()
        return Health("degraded", detail) if detail else Health()

    def metrics(self) -> Iterable[Metric]:
        yield GaugeMetricFamily(
            "gamelobby_store_up", "Whether the last write worked.", not self._problem
        )
        yield CounterMetricFamily(
            "gamelobby_store_writes", "Batches written.", self._writes
        )
        yield CounterMetricFamily(
            "gamelobby_store_failures", "Reads and writes that failed.", self._failures
        )
