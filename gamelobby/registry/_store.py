"""Keeping state across restarts, without ever making the reactor wait."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from twisted.application.service import Service
from twisted.internet.defer import Deferred, DeferredLock
from twisted.logger import Logger

from gamelobby.errors import ConfigError
from gamelobby.interfaces import Health
from gamelobby.net._faults import Faults
from gamelobby.net._part import Part
from gamelobby.net._timing import Periodic, in_thread
from gamelobby.registry import _database as database

_log = Logger()

FILE_NAME = "state.sqlite"
# Leaves time for the write itself within the 2 s that a crash may lose.
_FLUSH_SECONDS = 1
# While the disk fails, deletions pile up without bound; writes cannot, as they
# are of things that exist. A forgotten deletion leaves a row that will expire.
_MAX_PENDING_DELETIONS = 100_000

# A value and a deadline, or None for a deletion.
_Pending = dict[object, tuple[Any, float | None] | None]
_SAME_VALUE = object()
_json = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode


class Table:
    """The records of one kind. Deadlines are times on the reactor's clock."""

    def __init__(
        self,
        saved: list[tuple[str, Any, float | None]],
        encode: Callable[[Any], object],
    ) -> None:
        self._saved = saved
        self.encode = encode
        self.pending: _Pending = {}

    def restore(self, take: Callable[[str, Any, Any], object]) -> None:
        """Hand each saved key, value and deadline to *take*, overdue ones too."""
        saved, self._saved, skipped = self._saved, [], 0
        # Shorter keys first puts numbers in order.
        for record in sorted(saved, key=lambda record: len(record[0])):
            try:
                take(*record)
            except (ValueError, LookupError, TypeError, OSError):
                skipped += 1
        if skipped:
            _log.warn("Skipped {count} unreadable saved records", count=skipped)

    def put(self, key: object, value: object, deadline: float | None = None) -> None:
        """Save *value* soon. Another thread will read it, so it must not change."""
        self.pending[key] = (value, deadline)

    def extend(self, key: object, deadline: float | None) -> None:
        """Change only the deadline of what was put, which is much cheaper."""
        unwritten = self.pending.get(key)
        self.pending[key] = (unwritten[0] if unwritten else _SAME_VALUE, deadline)

    def put_back(self, older: _Pending) -> None:
        """Queue a batch that failed again, under whatever has happened since."""
        newer, self.pending = self.pending, older
        for key, record in newer.items():
            if record and record[0] is _SAME_VALUE:
                self.extend(key, record[1])
            else:
                older[key] = record
        if list(older.values()).count(None) > _MAX_PENDING_DELETIONS:
            self.pending = {key: record for key, record in older.items() if record}

    def delete(self, key: object) -> None:
        self.pending[key] = None


class Store(Part, Service):
    """
    Reads the file when made, and then writes changes in batches on a thread.

    :ivar whole: Whether what was read can be all that the last run saved.
    :ivar before_write: Called before each batch; with true before the last.
    """

    def __init__(self, reactor: Any, wall: Callable[[], float], folder: Path) -> None:
        self._reactor = reactor
        self._wall = wall
        self.path = folder / FILE_NAME
        self._tables: dict[str, Table] = {}
        self._saved: dict[str, list[tuple[str, Any, float | None]]] = defaultdict(list)
        self._lock = DeferredLock()
        self._timer = Periodic(reactor, _FLUSH_SECONDS, self._flush_soon)
        self._faults = Faults(_log)
        self._problem = ""
        # Why the file and memory differ, in a way that no later write will mend.
        self._gap = ""
        self._writes = self._failures = 0
        self.whole = False
        self.before_write: list[Callable[[bool], object]] = []
        self._read()

    def _skew(self) -> float:
        skew: float = self._wall() - self._reactor.seconds()
        return skew

    def _read(self) -> None:
        try:
            try:
                rows = database.read(self.path)
            except database.Damaged as damage:
                _log.warn(
                    "{path} is damaged ({why}); moved it to {new} and starting empty",
                    path=str(self.path),
                    why=str(damage),
                    new=database.set_aside(self.path).name,
                )
                return
        except (sqlite3.Error, OSError) as error:
            self._failed(error)
            self._gap = "the saved state could not be read; restart to load it"
            return
        self.whole = True
        skew = self._skew()
        for kind, key, deadline, value in rows:
            due = None if deadline is None else deadline - skew
            self._saved[kind].append((key, value, due))

    def table(self, kind: str, encode: Callable[[Any], object] = lambda x: x) -> Table:
        """*encode* turns a value into plain data, on the writing thread."""
        self._tables[kind] = Table(self._saved.pop(kind, []), encode)
        return self._tables[kind]

    def startService(self) -> None:
        Service.startService(self)
        self._timer.start()

    def stopService(self) -> Deferred[None]:
        Service.stopService(self)
        self._timer.stop()
        return self._lock.run(self._flush)

    def write_now(self) -> bool:
        """Write on this thread, which is for start-up only. Say if it worked."""
        batch = self._take_batch()
        try:
            self._write(batch, self._skew())
        except Exception as error:
            self._put_back(batch, error)
        else:
            self._succeeded()
        return not self._problem

    def _flush_soon(self) -> None:
        if not self._lock.locked:
            self._lock.run(self._flush)

    async def _flush(self) -> None:
        if not (batch := self._take_batch()):
            return
        try:
            await in_thread(self._reactor, self._write, batch, self._skew())
        except Exception as error:
            self._put_back(batch, error)
        else:
            self._succeeded()

    def _take_batch(self) -> dict[str, _Pending]:
        for hook in self.before_write:
            hook(not self.running)
        batch = {}
        for kind, table in self._tables.items():
            if table.pending:
                batch[kind], table.pending = table.pending, {}
        return batch

    def _write(self, batch: dict[str, _Pending], skew: float) -> None:
        if self._writes and not self._gap and not self.path.exists():
            self._gap = "the file was removed; older state will not survive a restart"
            _log.warn("{path}: {gap}", path=str(self.path), gap=self._gap)
        with database.writing(self.path) as queue:
            for kind, pending in batch.items():
                encode = self._tables[kind].encode
                for key, record in pending.items():
                    if record is None:
                        queue(database.DELETE, kind, str(key))
                        continue
                    value, deadline = record
                    due = None if deadline is None else deadline + skew
                    if value is _SAME_VALUE:
                        queue(database.EXTEND, kind, str(key), due)
                    else:
                        queue(database.PUT, kind, str(key), due, _json(encode(value)))

    def _put_back(self, batch: dict[str, _Pending], error: Exception) -> None:
        if not isinstance(error, sqlite3.Error | OSError | ConfigError):
            self._faults.report("saving state")
        self._failed(error)
        for kind, pending in batch.items():
            self._tables[kind].put_back(pending)

    def _failed(self, error: Exception) -> None:
        self._failures += 1
        if not self._problem:
            _log.warn(
                "Cannot save state in {path} ({why}); carrying on from memory",
                path=str(self.path),
                why=str(error),
            )
        # /healthz is public, and an OSError's own text would name the path.
        self._problem = str(error) if isinstance(error, sqlite3.Error) else "no access"

    def _succeeded(self) -> None:
        self._writes += 1
        if self._problem:
            _log.info("Saving state again")
        self._problem = ""

    def health(self) -> Health:
        if self._problem:
            return Health("degraded", f"cannot save: {self._problem}")
        return Health("degraded", self._gap) if self._gap else Health()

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
