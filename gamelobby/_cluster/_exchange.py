"""Carrying records to and from Redis, for as long as one link lasts."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

from twisted.internet.task import deferLater
from twisted.logger import Logger

from gamelobby._cluster._games import Games
from gamelobby._cluster._node import Node
from gamelobby._cluster._notices import Notices
from gamelobby._cluster._record import Outbox, Pending, Record, RedisClock
from gamelobby._cluster._rules import Rules
from gamelobby.errors import Unreachable
from gamelobby.lobby import Lobby
from gamelobby.tools import FairTable, Faults, cooperator

if TYPE_CHECKING:
    from gamelobby._cluster._link import Link

_log = Logger()

_ROUND_SECONDS = 15
# Records go out and are merged this often, and so many in one command. A round of the
# longest list thus takes some seconds, and floods nobody.
_PAUSE_SECONDS = 0.1
_BATCH = 256
# A node hears its own records, so a longer silence means that the subscription is dead.
_SILENT_SECONDS = 10
# What does not fit in the outbox or the inbox waits for the next round.
_MAX_OUTBOX = 8192
_MAX_INBOX_BYTES = 16 * 2**20

_UNREADABLE = (ValueError, LookupError, TypeError, RecursionError, OverflowError)


class Exchange:
    """
    This node's records, and its traffic with Redis. It follows this node's changes
    whether or not Redis can be reached.

    :param report: Is told what keeps this node out of step, or ``None`` if nothing.
    :ivar unreadable: How many records have been skipped.
    """

    def __init__(
        self, lobby: Lobby, node: Node, report: Callable[[str | None], object]
    ) -> None:
        self.unreadable = 0
        self._reactor = lobby.reactor
        self._report = report
        self._clock = clock = RedisClock(lobby.reactor.seconds, lobby.wall)
        self._outbox: Outbox = FairTable(_MAX_OUTBOX)
        self._games = Games(lobby.registry.ledger, node, clock, self._outbox)
        self._rules = Rules(lobby, clock, self._outbox)
        self._notices = Notices(lobby, node, clock, self._outbox)
        self._sender = lobby.random.randbytes(8).hex().encode()
        self._work = cooperator(lobby.reactor)
        self._faults = Faults(_log)
        self._inbox: list[bytes] = []
        self._inbox_bytes = 0
        self._heard_at = self._full_until = 0.0
        self._stopping = False

    def start(self) -> None:
        self._notices.start()

    def stop(self) -> None:
        """Make :meth:`run` return, once it has told the others that this node ends."""
        self._stopping = True
        self._games.stop()
        self._notices.stop()

    async def run(self, link: "Link") -> None:
        """Exchange records until :meth:`stop` is called, or raise ``Unreachable``."""
        self._inbox, self._inbox_bytes = [], 0
        self._games.forget_rounds()
        await link.open(self._hear)
        await self._write(link, ())  # This reads Redis's clock.
        await self._read_everything(link)
        self._heard_at = next_round = self._clock.now()
        round: Iterator[Pending] | None = None
        while not self._stopping:
            await self._read_inbox()
            if round is None and self._clock.now() >= next_round:
                next_round = self._clock.now() + _ROUND_SECONDS
                round = chain(self._rules.records(), self._games.records())
            if self._outbox:
                await self._write(link, self._changes())
            if round and await self._write(link, islice(round, _BATCH)) < _BATCH:
                round = None
            is_full = self._clock.now() < self._full_until
            self._report("it is out of memory" if is_full else None)
            if len(self._outbox) < _BATCH:
                await deferLater(self._reactor, _PAUSE_SECONDS)
        while self._outbox:
            await self._write(link, self._changes())

    # Writing

    def _changes(self) -> Iterator[Pending]:
        for _ in range(min(_BATCH, len(self._outbox))):
            yield self._outbox.pop_next()[1]

    def _encode(self, pending: Pending) -> tuple[str, bytes] | None:
        try:
            record = pending()
            return (record.name, record.encode()) if record else None
        except Exception:
            self._faults.report("writing a record for Redis")
            return None

    async def _write(self, link: "Link", batch: Iterable[Pending]) -> int:
        """Store and publish a batch, and return its length."""
        lines: list[tuple[str, bytes] | None] = []
        await self._work.coiterate(map(lines.append, map(self._encode, batch)))
        asked = self._clock.now()
        time, is_full = await link.write(self._sender, list(filter(None, lines)))
        self._clock.correct(time, asked)
        if is_full:
            self._full_until = asked + _ROUND_SECONDS
        return len(lines)

    # Reading

    async def _read_everything(self, link: "Link") -> None:
        # What is published meanwhile waits in the inbox, since it may be the later.
        cursor = b"0"
        while not self._stopping:
            cursor, lines = await link.scan(cursor, _BATCH)
            await self._work.coiterate(self._merge(lines))
            if cursor == b"0":
                break
        await self._work.coiterate(self._rules.enforce())

    def _hear(self, message: bytes) -> None:
        self._heard_at = self._clock.now()
        sender, *lines = message.split(b"\n")
        if sender != self._sender and self._inbox_bytes <= _MAX_INBOX_BYTES:
            self._inbox += lines
            self._inbox_bytes += len(message)

    async def _read_inbox(self) -> None:
        if self._clock.now() > self._heard_at + _SILENT_SECONDS:
            raise Unreachable("the subscription is silent")
        overflowed = self._inbox_bytes > _MAX_INBOX_BYTES
        lines, self._inbox, self._inbox_bytes = self._inbox, [], 0
        if lines:
            await self._work.coiterate(self._merge(lines))
            await self._work.coiterate(self._rules.enforce())
        if overflowed:
            self._games.forget_rounds()

    def _merge(self, lines: list[bytes]) -> Iterator[None]:
        for line in lines:
            try:
                record = Record.decode(line)
                match record.name.partition(" ")[0]:
                    case "game":
                        self._games.merge(record)
                    case "node":
                        self._notices.merge(record)
                    case "round":
                        # A round's games must meet the rules that came before them.
                        yield from self._rules.enforce()
                        yield from self._games.merge_round(record)
                    case _:
                        self._rules.merge(record)
            except _UNREADABLE:
                self.unreadable += 1
            except Exception:
                self._faults.report("merging a record from Redis")
            yield None
