"""Keeping the replica and Redis in step. Nothing else ever waits for this."""

import importlib.util
import itertools
import math
import secrets
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from cryptography import x509
from OpenSSL.crypto import X509
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from twisted.application.service import Service
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.ssl import Certificate, trustRootFromCertificates
from twisted.logger import Logger

from gamelobby._text import printable
from gamelobby.errors import ConfigError, Unreachable
from gamelobby.interfaces import Health
from gamelobby.net._bounded import Bounded
from gamelobby.net._faults import Faults
from gamelobby.net._part import Part
from gamelobby.net._timing import cooperator
from gamelobby.registry._cluster._record import Record
from gamelobby.registry._cluster._replica import Replica
from gamelobby.registry._cluster._settings import ClusterSettings

if TYPE_CHECKING:
    from gamelobby.registry._cluster._link import Link

_log = Logger()

_BEAT_SECONDS = 1
_RETRY_SECONDS = 1
# How often to see whether there is now room for records that were kept out.
_RECONSIDER_SECONDS = 30
# Changes within this time go out together.
_GATHER_SECONDS = 0.02
# Beats that may pass unheard before the subscription is given up.
_UNHEARD_BEATS = 10
# Records in one command: about a millisecond's work.
_BATCH = 64
# What is read is applied a slice at a time, so it can come in larger pieces.
_SCAN_BATCH = 256
# Records waiting in either direction. Beyond this, starting over is cheaper.
_MAX_BACKLOG = 200_000
_CAUSES = 16
_UNREADABLE = (ValueError, LookupError, TypeError, RecursionError, OverflowError)


class Cluster(Part, Service):
    def __init__(
        self, reactor: Any, settings: ClusterSettings, replica: Replica
    ) -> None:
        if importlib.util.find_spec("txredisapi") is None:
            raise ConfigError(
                "--redis needs the package txredisapi: install the redis extra"
            )
        self._reactor = reactor
        self._settings = settings
        self._replica = replica
        self._trust_root = _trust_root(settings)
        self._sender = secrets.token_hex(8).encode()
        self._work = cooperator(reactor)
        self._faults = Faults(_log)
        self._outbox: OrderedDict[str, Record] = OrderedDict()
        self._inbox: deque[bytes] = deque()
        self._nap: Deferred[None] | None = None
        self._task: Deferred[None] | None = None
        self._problem: str | None = "connecting"
        # What has been logged of the present outage.
        self._causes: Bounded[str, None] = Bounded(_CAUSES)
        self._overwhelmed = self._reading = False
        self._unheard = self._unreadable = 0
        self._offset, self._offset_error = 0.0, math.inf

    def startService(self) -> None:
        Service.startService(self)
        self._task = Deferred.fromCoroutine(self._run())

    def stopService(self) -> Deferred[None] | None:
        """The goodbye gets one moment to go out."""
        self._replica.retire()
        Service.stopService(self)
        self._wake()
        assert self._task is not None
        timer = self._reactor.callLater(_BEAT_SECONDS, self._task.cancel)
        return self._task.addBoth(lambda _: timer.cancel() if timer.active() else None)

    async def _run(self) -> None:
        # Importing txredisapi installs the reactor, so it waits until now.
        from gamelobby.registry._cluster._link import Link

        address, prefix = self._settings.redis, self._settings.redis_prefix
        assert address is not None
        while self.running:
            link = Link(self._reactor, address, self._trust_root, prefix, self._heard)
            try:
                await link.open()
                await self._converse(link)
            except CancelledError:
                break
            except Unreachable as error:
                self._report(printable(str(error)))
            except Exception:
                self._faults.report("talking to Redis")
                self._report("an error here")
            finally:
                link.close()
                # Nothing is queued meanwhile. The next link compares everything.
                self._replica.changed = None
                self._outbox.clear()
                self._inbox.clear()
            await self._sleep(_RETRY_SECONDS)
        self._work.stop()

    def _report(self, problem: str | None) -> None:
        if problem is None and self._problem is not None:
            _log.info("Sharing the list through Redis")
            self._causes.clear()
        elif problem and problem not in self._causes and self.running:
            self._causes.put(problem, None)
            _log.warn(
                "Redis is unavailable ({why}); serving what is known", why=problem
            )
        self._problem = problem

    async def _converse(self, link: "Link") -> None:
        self._replica.changed = self._queue
        self._overwhelmed, self._unheard = False, 0
        epoch, next_beat, next_try = None, 0.0, 0.0
        while self.running:
            if self._reactor.seconds() >= next_beat:
                next_beat = self._reactor.seconds() + _BEAT_SECONDS
                previous, epoch = epoch, await self._beat(link)
                due = self._replica.incomplete and next_beat >= next_try
                if epoch != previous or due:
                    self._replica.incomplete = False
                    await self._reconcile(link)
                    self._report(None)
                    next_try = self._reactor.seconds() + _RECONSIDER_SECONDS
            if len(self._outbox) < _BATCH:
                await self._sleep(_GATHER_SECONDS if self._outbox else _BEAT_SECONDS)
            await self._flush(link)
        await self._flush(link)

    async def _beat(self, link: "Link") -> bytes:
        self._unheard += 1
        if self._unheard > _UNHEARD_BEATS:
            raise Unreachable("the subscription is silent")
        sent = self._reactor.seconds()
        time, epoch = await link.beat(secrets.token_hex(8).encode())
        error = (self._reactor.seconds() - sent) / 2
        offset = time - (sent + error)
        # Keep the sharpest reading, unless one of the clocks has since moved.
        moved = abs(offset - self._offset) > error + self._offset_error
        if error < self._offset_error or moved:
            self._offset, self._offset_error = offset, error
        return epoch

    async def _reconcile(self, link: "Link") -> None:
        """Read everything, and then write whatever Redis turned out to lack."""
        current: set[str | None] = set()
        cursor = b"0"
        while self.running:
            cursor, lines = await link.scan(cursor, _SCAN_BATCH)
            await self._work.coiterate(map(current.add, map(self._apply, lines)))
            await self._flush(link)
            if cursor == b"0":
                break
        records = self._replica.records()
        while self.running and (batch := list(itertools.islice(records, _BATCH))):
            await self._write(link, [r for r in batch if r and r.name not in current])
            await self._flush(link)
            # Give up the turn, in case nothing was sent.
            await self._work.coiterate(iter(()))

    async def _flush(self, link: "Link") -> None:
        if self._overwhelmed:
            raise Unreachable("changes came faster than they could be shared")
        names = list(itertools.islice(self._outbox, _BATCH))
        await self._write(link, [self._outbox.pop(name) for name in names])

    async def _write(self, link: "Link", records: list[Record]) -> None:
        if records:
            lines = {record.name: record.encode(self._offset) for record in records}
            await link.write(self._sender, lines)

    def _queue(self, record: Record) -> None:
        if len(self._outbox) >= _MAX_BACKLOG:
            self._overwhelmed = True
            return
        if not self._outbox and self._nap is not None:
            self._alarm.reset(_GATHER_SECONDS)
        self._outbox[record.name] = record

    def _heard(self, message: bytes) -> None:
        self._unheard = 0
        sender, *lines = message.split(b"\n")
        # Before the clocks are compared, the reading of everything is yet to come.
        if sender == self._sender or self._offset_error == math.inf:
            return
        if len(self._inbox) >= _MAX_BACKLOG:
            self._overwhelmed = True
            return
        self._unreadable += bool(sender and not lines)
        self._inbox.extend(lines)
        if lines and not self._reading:
            self._reading = True
            self._work.cooperate(self._read_inbox())

    def _read_inbox(self) -> Iterator[None]:
        while self._inbox:
            self._apply(self._inbox.popleft())
            yield None
        self._reading = False

    def _apply(self, line: bytes) -> str | None:
        """Return the record's name, if Redis's copy is as new as any known here."""
        try:
            record = Record.decode(line, self._offset)
            if self._replica.apply(record):
                return record.name
        except _UNREADABLE:
            self._unreadable += 1
        except Exception:
            self._faults.report("applying a record from Redis")
        return None

    async def _sleep(self, seconds: float) -> None:
        if self.running:
            self._nap = Deferred()
            self._alarm = self._reactor.callLater(seconds, self._wake)
            await self._nap

    def _wake(self) -> None:
        nap, self._nap = self._nap, None
        if nap is not None:
            if self._alarm.active():
                self._alarm.cancel()
            nap.callback(None)

    def health(self) -> Health:
        if self._problem is None:
            return Health()
        # /healthz is public, so the particulars are for the log and for admin.
        return Health("degraded", "not in step with Redis")

    def commands(self) -> Mapping[str, Callable[..., str]]:
        return {"status": lambda: self._problem or ""}

    def metrics(self) -> Iterable[Metric]:
        yield GaugeMetricFamily(
            "gamelobby_redis_up", "Whether this node is in step.", self._problem is None
        )
        yield CounterMetricFamily(
            "gamelobby_redis_unreadable_records", "Records skipped.", self._unreadable
        )


def _trust_root(settings: ClusterSettings) -> object:
    if settings.redis_ca is None:
        return None
    try:
        found = x509.load_pem_x509_certificates(settings.redis_ca.read_bytes())
    except (OSError, ValueError):
        raise ConfigError(
            f"cannot read a certificate from {settings.redis_ca}"
        ) from None
    return trustRootFromCertificates(
        [Certificate(X509.from_cryptography(each)) for each in found]
    )
