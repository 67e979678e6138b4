"""Keeping the replica and Redis in step, for as long as one link lasts."""

import itertools
import math
import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IDelayedCall, IReactorTime
from twisted.logger import Logger

from gamelobby._cluster._outbox import Outbox
from gamelobby._cluster._record import Record
from gamelobby._cluster._replica import Replica
from gamelobby.errors import Unreachable
from gamelobby.tools import Faults, cancel, cooperator

if TYPE_CHECKING:
    from gamelobby._cluster._link import Link

_log = Logger()

_BEAT_SECONDS = 1
# This many beats may pass unheard before the subscription is given up.
_UNHEARD_BEATS = 10
# Changes within this time go out together.
_GATHER_SECONDS = 0.02
# A command writes this many records, which is about a millisecond's work.
_BATCH = 64
# What is read is merged a slice at a time, so it can come in larger pieces.
_SCAN_BATCH = 256
_MAX_INBOX_BYTES = 16 * 2**20
# While records are kept out, here or in Redis, they are tried again this often.
_RECONSIDER_SECONDS = 30
# After a comparison of everything, the next waits this many times as long as it took.
_REST_FACTOR = 4

_UNREADABLE = (ValueError, LookupError, TypeError, RecursionError, OverflowError)
_TOO_FAST = "changes came faster than they could be shared"
_FULL = "it is out of memory, and has no room for every game"


class RedisClock:
    """
    What is known of Redis's clock, from readings that each took a round trip.

    :ivar offset: How far it is ahead of the reactor's.
    """

    def __init__(self) -> None:
        self.offset, self._error = 0.0, math.inf

    def read(self, sent: float, time: float, received: float) -> bool:
        """Keep the sharpest reading. Say whether the clock has been set meanwhile."""
        error = (received - sent) / 2
        offset = time - (sent + error)
        drift = abs(offset - self.offset) - error - self._error
        if error < self._error or drift > 0:
            self.offset, self._error = offset, error
        return drift > _BEAT_SECONDS


class Conversation:
    """
    The exchange over one link: a comparison of everything, and then the changes.

    Whenever something may have been missed, everything is compared again. So no
    queue has to be complete, and none has to outlast the link.

    :param report: Is told what keeps this node out of step, or ``None`` if nothing.
    :param skipped: Is called for each record that cannot be read.
    """

    def __init__(
        self,
        reactor: IReactorTime,
        link: "Link",
        replica: Replica,
        clock: RedisClock,
        report: Callable[[str | None], object],
        skipped: Callable[[], object],
    ) -> None:
        self._reactor = reactor
        self._link = link
        self._replica = replica
        self._clock = clock
        self._report = report
        self._skipped = skipped
        self._sender = secrets.token_hex(8).encode()
        self._work = cooperator(reactor)
        self._faults = Faults(_log)
        self._outbox = Outbox()
        self._inbox: deque[bytes] = deque()
        self._inbox_bytes = self._unheard = 0
        self._epoch: bytes | None = None
        self._listening = self._reading = self._finishing = False
        # Why everything must be compared again, and when that may happen.
        self._must_compare = True
        self._problem: str | None = None
        self._rested_at = self._reconsider_at = 0.0
        self._nap: Deferred[None] | None = None
        self._alarm: IDelayedCall | None = None

    async def run(self) -> None:
        """Converse until :meth:`finish` is called, or raise ``Unreachable``."""
        unsubscribers = [
            self._replica.changed.add(self._queue),
            self._replica.relaxed.add(self._reconsider),
        ]
        try:
            await self._link.open(self._heard)
            # The first reading of the clock may be slow, and every stamp rests on it.
            for _ in range(2):
                await self._beat()
            self._listening = True
            await self._converse()
        finally:
            for unsubscribe in unsubscribers:
                unsubscribe()
            self._link.close()
            self._work.stop()
            cancel(self._alarm)

    def finish(self) -> None:
        """Make :meth:`run` return once the waiting changes are written."""
        self._finishing = True
        self._wake()

    async def _converse(self) -> None:
        next_beat = 0.0
        while not self._finishing:
            if self._reactor.seconds() >= next_beat:
                next_beat = self._reactor.seconds() + _BEAT_SECONDS
                await self._beat()
                if self._is_comparison_due():
                    await self._compare()
            if len(self._outbox) < _BATCH:
                await self._sleep(_GATHER_SECONDS if self._outbox else _BEAT_SECONDS)
            await self._flush()
        while self._outbox:
            await self._flush()

    async def _beat(self) -> None:
        self._unheard += 1
        if self._unheard > _UNHEARD_BEATS:
            raise Unreachable("the subscription is silent")
        sent = self._reactor.seconds()
        time, epoch = await self._link.beat(secrets.token_hex(8).encode())
        was_set = self._clock.read(sent, time, self._reactor.seconds())
        if was_set or epoch != self._epoch:
            self._epoch, self._must_compare, self._rested_at = epoch, True, 0

    # Comparing everything

    def _reconsider(self) -> None:
        self._must_compare |= self._replica.games.incomplete

    def _fall_behind(self, why: str) -> None:
        self._must_compare |= why != _FULL
        if not self._problem:
            self._problem = why
            self._report(why)

    def _is_comparison_due(self) -> bool:
        now = self._reactor.seconds()
        lacking = self._replica.games.incomplete or self._problem is not None
        wanted = self._must_compare or (lacking and now >= self._reconsider_at)
        return wanted and now >= self._rested_at

    async def _compare(self) -> None:
        """Read everything, and then write whatever Redis turned out to lack."""
        began = self._reactor.seconds()
        self._must_compare = self._replica.games.incomplete = False
        self._problem = None
        records = self._replica.records(unwanted=await self._read_everything())
        while not self._finishing and (batch := [*itertools.islice(records, _BATCH)]):
            await self._write(filter(None, batch))
            await self._flush()
            # This gives up the turn, in case nothing was sent.
            await self._work.coiterate(iter(()))
        now = self._reactor.seconds()
        self._rested_at = now + min(_REST_FACTOR * (now - began), _RECONSIDER_SECONDS)
        self._reconsider_at = now + _RECONSIDER_SECONDS
        self._report(self._problem)

    async def _read_everything(self) -> set[str]:
        """Merge all of Redis's records, correct the outdated, and return the names."""
        names: set[str] = set()
        answers: list[Record] = []

        def merge(line: bytes) -> None:
            if name := self._merge(line, answers.append):
                names.add(name)

        cursor = b"0"
        while not self._finishing:
            cursor, lines = await self._link.scan(cursor, _SCAN_BATCH)
            await self._work.coiterate(map(merge, lines))
            await self._write(answers)
            answers.clear()
            await self._flush()
            if cursor == b"0":
                break
        return names

    # Sending changes

    def _queue(self, record: Record) -> None:
        if not self._outbox and self._nap and self._alarm and self._alarm.active():
            self._alarm.reset(_GATHER_SECONDS)
        if not self._outbox.put(record):
            self._fall_behind(_TOO_FAST)

    async def _flush(self) -> None:
        await self._write(self._outbox.take(_BATCH))

    async def _write(self, records: Iterable[Record]) -> None:
        lines = [(record.name, record.encode(self._clock.offset)) for record in records]
        if lines:
            unstored, winners = await self._link.write(self._sender, lines)
            self._receive(winners)
            if unstored:
                self._fall_behind(_FULL)

    # Receiving changes

    def _heard(self, message: bytes) -> None:
        self._unheard = 0
        sender, *lines = message.split(b"\n")
        if sender and not lines:
            self._skipped()
        # What comes before the clock is read will be found by the first comparison.
        elif self._listening and sender != self._sender:
            self._receive(lines)

    def _receive(self, lines: list[bytes]) -> None:
        if self._inbox_bytes > _MAX_INBOX_BYTES:
            self._fall_behind(_TOO_FAST)
        elif lines:
            self._inbox += lines
            self._inbox_bytes += sum(map(len, lines))
            if not self._reading:
                self._reading = True
                self._work.cooperate(self._read_inbox())

    def _read_inbox(self) -> Iterator[None]:
        while self._inbox:
            line = self._inbox.popleft()
            self._inbox_bytes -= len(line)
            self._merge(line, self._queue)
            yield None
        self._reading = False

    def _merge(self, line: bytes, answer: Callable[[Record], object]) -> str | None:
        """Merge a line, or *answer* it. Return its name, if it could be read."""
        try:
            record = Record.decode(line, self._clock.offset)
            if better := self._replica.merge(record):
                answer(better)
        except _UNREADABLE:
            self._skipped()
        except Exception:
            self._faults.report("merging a record from Redis")
        else:
            return record.name
        return None

    # Waiting

    async def _sleep(self, seconds: float) -> None:
        if not self._finishing:
            self._nap = Deferred()
            self._alarm = self._reactor.callLater(seconds, self._wake)
            await self._nap

    def _wake(self) -> None:
        nap, self._nap = self._nap, None
        if nap is not None:
            cancel(self._alarm)
            nap.callback(None)
