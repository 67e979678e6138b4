"""Keeping the state file in step with memory, without making the reactor wait."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from twisted.application.service import Service
from twisted.internet.defer import Deferred, DeferredLock
from twisted.logger import Logger

from gamelobby._store._contents import Contents
from gamelobby._store._database import Damaged, Row
from gamelobby._store._file import Changed, StateFile, write_backup
from gamelobby._store._tables import SavedRecords, Table, Take, offer
from gamelobby.errors import CommandError, ConfigError
from gamelobby.tools import BasePart, Faults, Health, Periodic, in_thread

_log = Logger()

FILE_NAME = "state.sqlite"
# This leaves time for the write itself within the 2 s that a crash may lose.
_FLUSH_SECONDS = 1
# How long to wait for another program's lock on the file: while the server runs,
# when there is always another try, and when it starts or stops.
_PATIENCE_SECONDS = 1
_LAST_PATIENCE_SECONDS = 10

_FILE_TROUBLE = (sqlite3.Error, OSError, ConfigError, Changed, Damaged)


class Store(BasePart, Service):
    """
    The server's saved state. It reads the file when made, and then writes the
    changes once a second, on a thread.

    Memory is the truth, and the file only a copy. So nothing is queued during
    trouble: after any, the store writes everything again.

    :ivar whole: Whether what was read can be all that the last run saved.
    :ivar before_write: Functions to call before each write, with true for the last.
    """

    def __init__(self, reactor: Any, wall: Callable[[], float], folder: Path) -> None:
        self.path = folder / FILE_NAME
        self.whole = False
        self.before_write: list[Callable[[bool], object]] = []
        self._reactor = reactor
        self._wall = wall
        self._file = StateFile(self.path)
        self._tables: dict[str, Table[Any]] = {}
        self._lock = DeferredLock()
        self._timer = Periodic(reactor, _FLUSH_SECONDS, self._flush_soon)
        self._faults = Faults(_log)
        self._problem = ""
        self._writes = self._failures = 0
        # The records that nobody has asked for, such as those of a protocol that is
        # switched off. They are kept. This is None until the file has been read.
        self._unclaimed: Contents | None = None
        self._started_blind = self._has_bad_records = False
        # Whether the file holds all that memory does, but for the tables' changes.
        self._in_step = False
        self._read()

    # Reading

    def _read(self) -> None:
        try:
            self._unclaimed = self._file.read(_LAST_PATIENCE_SECONDS)
        except (sqlite3.Error, OSError) as error:
            self._failed(error)
            self._started_blind = True
        else:
            self.whole = self._unclaimed is not None
            self._in_step = self.whole and self.path.exists()
            self._unclaimed = self._unclaimed or Contents()

    def records(
        self, kind: str, encode: Callable[[Any], object] | None = None
    ) -> SavedRecords:
        """Return the records of one kind. *encode* turns a value into plain data."""
        records = SavedRecords(partial(self.restore, kind), encode)
        self.follow(kind, records.table)
        return records

    def follow(self, kind: str, table: Table[Any]) -> None:
        """Save the records of one kind from now on."""
        self._tables[kind] = table

    def restore(self, kind: str, take: Take) -> None:
        """Call *take* with the key, value and deadline of each saved record, once."""
        if self._unclaimed and offer(self._decoded(self._unclaimed.take(kind)), take):
            self._in_step = False

    def _decoded(self, rows: Iterable[Row]) -> Iterator[tuple[str, Any, float | None]]:
        skew = self._skew()
        for _, key, deadline, text in rows:
            try:
                due = None if deadline is None else deadline - skew
                record = str(key), json.loads(text), due
            except (ValueError, TypeError):
                self._found_bad_record()
            else:
                yield record

    def _found_bad_record(self) -> None:
        if not self._has_bad_records:
            self._has_bad_records, self.whole, self._in_step = True, False, False
            copy = "no copy could be kept"
            with suppress(OSError):
                copy = f"a copy is in {self._file.keep_a_copy().name}"
            _log.warn(
                "{path} is damaged; using the records that can be read, and {copy}",
                path=str(self.path),
                copy=copy,
            )

    def _skew(self) -> float:
        """Return what to add to a time on the reactor's clock to get Unix time."""
        skew: float = self._wall() - self._reactor.seconds()
        return skew

    # Writing

    def startService(self) -> None:
        Service.startService(self)
        self._timer.start()

    def stopService(self) -> Deferred[None]:
        Service.stopService(self)
        self._timer.stop()
        return self._lock.run(self._flush_last)

    def write_now(self) -> bool:
        """Write on this thread, which is for start-up only. Say whether it worked."""
        try:
            self._succeeded(self._next_job(_PATIENCE_SECONDS)())
        except Exception as error:
            self._failed(error)
        return not self._problem

    async def backup(self, path: Path) -> None:
        """
        Write the state as it is now to a new file, which replaces any at *path*.

        The copy is made from memory, so it is whole even if the state file is not.

        :raises OSError, CommandError: If it cannot be written.
        """
        if path.resolve() == self.path.resolve():
            raise CommandError(f"{path} is the state file itself")
        self._call_hooks()
        try:
            await in_thread(self._reactor, write_backup, path, self._snapshot())
        except sqlite3.Error as error:
            raise CommandError(f"cannot write {path}: {error}") from None

    def _flush_soon(self) -> None:
        if not self._lock.locked:
            self._lock.run(self._flush, _PATIENCE_SECONDS)

    async def _flush(self, patience: float) -> None:
        was_in_step = self._in_step
        try:
            self._succeeded(await in_thread(self._reactor, self._next_job(patience)))
        except Exception as error:
            self._failed(error)
            if was_in_step and isinstance(error, Changed | Damaged):
                await self._flush(patience)

    async def _flush_last(self) -> None:
        # Damage is looked for now, since this is the last chance to mend it.
        verify = partial(self._file.verify, _PATIENCE_SECONDS, thoroughly=True)
        try:
            await in_thread(self._reactor, verify)
        except _FILE_TROUBLE:
            self._in_step = False
        await self._flush(_LAST_PATIENCE_SECONDS)
        if self._problem:
            _log.error(
                "Stopping without saving ({why}); the changes since the last write"
                " to {path} are lost",
                why=self._problem,
                path=str(self.path),
            )

    def _call_hooks(self) -> None:
        for hook in self.before_write:
            hook(not self.running)

    def _next_job(self, patience: float) -> Callable[[], bool]:
        """Return the work that brings the file up to date, and says if it wrote."""
        self._call_hooks()
        changes = []
        for kind, table in self._tables.items():
            if table.changes:
                changes.append((kind, table, table.changes))
                table.changes = {}
        if self._in_step:
            return partial(self._update, changes, self._skew(), patience)
        return partial(self._rewrite, self._snapshot(), patience)

    def _snapshot(self) -> Iterator[Row]:
        """Return every record as it is now. The encoding is left to the reader."""
        skew, tables = self._skew(), self._tables.items()
        return chain(
            self._unclaimed.rest() if self._unclaimed else (),
            *(self._rows(k, table, table.everything(), skew) for k, table in tables),
        )

    # These three run on the writing thread.

    def _update(
        self,
        changes: list[tuple[str, Table[Any], dict[Any, Any]]],
        skew: float,
        patience: float,
    ) -> bool:
        if not changes:
            self._file.verify()
            return False
        with self._file.updating(patience) as transaction:
            for kind, table, items in changes:
                deleted: list[str] = []
                transaction.put(self._rows(kind, table, items.items(), skew, deleted))
                transaction.delete(kind, deleted)
        return True

    def _rewrite(self, rows: Iterable[Row], patience: float) -> bool:
        if self._unclaimed is None:
            # What could not be read at start-up is kept for the next one.
            self._unclaimed = self._file.read(patience) or Contents()
            rows = chain(self._unclaimed.rest(), rows)
        self._file.rewrite(rows, patience)
        return True

    def _rows(
        self,
        kind: str,
        table: Table[Any],
        items: Iterable[tuple[Any, Any]],
        skew: float,
        deleted: list[str] | None = None,
    ) -> Iterator[Row]:
        """Encode *items*. The keys of those that yield no row go into *deleted*."""
        for key, item in items:
            name = str(key).encode(errors="replace").decode()
            if item is not None:
                try:
                    deadline, text = table.encode(item)
                    due = None if deadline is None else deadline + skew
                except Exception:
                    self._faults.report(f"saving a record of the kind {kind}")
                else:
                    yield kind, name, due, text
                    continue
            if deleted is not None:
                deleted.append(name)

    # Telling the operator

    def _succeeded(self, wrote: bool) -> None:
        self._writes += wrote
        if self._problem:
            _log.info("Saving state again; all of it was written from memory")
        self._problem, self._in_step = "", True

    def _failed(self, error: Exception) -> None:
        if not isinstance(error, _FILE_TROUBLE):
            self._faults.report("saving state")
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
            case sqlite3.Error() | Changed() | Damaged():
                self._problem = str(error)
            case _:
                self._problem = "see the log"

    def health(self) -> Health:
        if self._problem:
            return Health("degraded", f"cannot save: {self._problem}")
        if self._started_blind:
            why = "the saved state could not be read; restart to load it"
            return Health("degraded", why)
        return Health()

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
