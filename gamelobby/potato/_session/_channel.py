"""
One end of a session, once it has its keys.

A channel carries two kinds of thing. *Records* arrive in order and exactly once.
*Snapshots*, which are states one way and inputs the other, may be lost, but arrive
whole, newer than the last, and only in their own round.

Its owner passes in each datagram that arrives, and at every tick sends whatever
:meth:`Channel.datagrams` returns. Both ends work alike.
"""

from collections.abc import Callable

import attrs

from gamelobby.errors import MalformedDatagram
from gamelobby.potato import _records as records
from gamelobby.potato._outbox import Outbox
from gamelobby.potato._records import MAX_PIECE
from gamelobby.potato._session import _wire as wire
from gamelobby.potato._session._cipher import Cipher
from gamelobby.potato._session._wire import PIECE, PIECE_HEAD, RECORD_LENGTH

# The segments that may be on their way at once. An ACK has a bit for each.
WINDOW = 32
# While this much is unread, segments are dropped, which slows their sender.
MAX_UNREAD = 2 * records.MAX_RECORD
# Snapshots that may be incomplete at once, when their pieces are reordered.
_MAX_PARTIAL = 4

# A segment is sent again after two round trips and the time for which the other end
# may hold its ACK. Each further wait is longer, up to a limit.
_ASSUMED_RTT = 0.1
_ACK_DELAY = 0.05
_BACKOFF = 1.5
_LONGEST_WAIT = 1
_LONGEST_RTT = 10

# Numbers wrap at 32 bits. One is ahead of another if by less than half of that.
_MASK = 0xFFFFFFFF
_HALF = 0x80000000
_SNAPSHOT_AT = PIECE_HEAD.size


@attrs.define
class _Flight:
    """A segment that has not been acknowledged."""

    chunk: bytes
    wait: float
    sent_at: float


class _Sender:
    """The outgoing stream: it cuts records into segments, and repeats those."""

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._uncut = bytearray()
        self._flights: dict[int, _Flight] = {}
        self._next = 0

    @property
    def done(self) -> bool:
        return not (self._flights or self._uncut or self._outbox.records)

    def hurry(self) -> None:
        """Make every segment on its way due again."""
        for flight in self._flights.values():
            flight.wait = 0

    def acknowledge(self, ack: wire.Ack) -> None:
        if (self._next - ack.next) & _MASK >= _HALF:
            return  # It speaks of segments that were never sent.
        for number in list(self._flights):
            ahead = (number - ack.next) & _MASK
            if ahead >= _HALF or (ahead < WINDOW and ack.bits >> ahead & 1):
                del self._flights[number]

    def chunks(self, now: float, first_wait: float) -> list[bytes]:
        """Return the segments that are overdue, and new ones to fill the window."""
        chunks = []
        for flight in self._flights.values():
            if not 0 <= now - flight.sent_at < flight.wait:
                longer = min(flight.wait * _BACKOFF, _LONGEST_WAIT)
                flight.wait, flight.sent_at = max(longer, first_wait), now
                chunks.append(flight.chunk)
        oldest = next(iter(self._flights), self._next)
        while self._next - oldest < WINDOW and (data := self._cut()):
            chunk = wire.encode_chunk(wire.Segment(self._next & _MASK, data))
            self._flights[self._next] = _Flight(chunk, first_wait, now)
            self._next += 1
            chunks.append(chunk)
        return chunks

    def _cut(self) -> bytes:
        while self._outbox.records and len(self._uncut) < wire.MAX_SEGMENT:
            record = self._outbox.pop()
            self._uncut += RECORD_LENGTH.pack(len(record)) + record
        data = bytes(self._uncut[: wire.MAX_SEGMENT])
        del self._uncut[: wire.MAX_SEGMENT]
        return data


class _Receiver:
    """The incoming stream: it puts segments in order."""

    def __init__(self) -> None:
        self.unread = bytearray()
        self._early: dict[int, bytes] = {}
        self._next = 0

    def take(self, segment: wire.Segment) -> None:
        ahead = (segment.number - self._next) & _MASK
        if ahead < WINDOW and len(self.unread) < MAX_UNREAD:
            self._early[self._next + ahead] = segment.data
            while self._next in self._early:
                self.unread += self._early.pop(self._next)
                self._next += 1

    def ack(self) -> wire.Ack:
        bits = sum(1 << (number - self._next) for number in self._early)
        return wire.Ack(self._next & _MASK, bits)


class Channel:
    """
    One end of a session.

    :param outbox: Where its records wait for a place in the window.
    :param clock: Returns the time. Most datagrams do not need it.
    :ivar open: Is :meth:`Cipher.open`, whose result :meth:`receive` takes.
    :ivar round: The number of the round. Snapshots of any other are dropped.
    :ivar rtt: The smoothed round trip in seconds, once it is known.
    :ivar unread: The stream's bytes that :meth:`next_record` has yet to return.
    :ivar busy: Whether there may be anything to send besides a snapshot.
    :ivar last_pong: The value in the latest PONG.
    """

    def __init__(
        self, cipher: Cipher, outbox: Outbox, clock: Callable[[], float]
    ) -> None:
        self.token = cipher.token
        self.round = 0
        self.rtt: float | None = None
        self.busy = False
        self.last_pong: int | None = None
        self._seal, self.open = cipher.seal, cipher.open
        self._clock = clock
        self._outbox = outbox
        self._sender = _Sender(outbox)
        self._receiver = _Receiver()
        self.unread = self._receiver.unread
        self._owes_ack = self._owes_ping = False
        self._owed_pong: tuple[int, float] | None = None
        self._snapshots_sent = self._newest_snapshot = 0
        self._partial: dict[tuple[int, int], dict[int, bytes]] = {}

    @property
    def delivered(self) -> bool:
        """Whether the other end has acknowledged every record."""
        return self._sender.done

    # Sending

    def queue(self, record: records.Record) -> None:
        """Add a record to the stream, unless it has closed or overflowed."""
        self._outbox.add(records.encode(record))
        self.busy = True

    def close(self, last_record: records.Record) -> None:
        """End the stream with a record."""
        self._outbox.close(records.encode(last_record))
        self.busy = True

    def ping(self) -> None:
        """Have the next datagram measure the round trip."""
        self.busy = self._owes_ping = True

    def challenge(self, value: int) -> bytes:
        """Return a datagram that holds only a PING, to try a new address with."""
        return self._seal(wire.encode_chunk(wire.Ping(value)))

    def datagrams(self, snapshot: bytes | None = None) -> list[bytes]:
        """Return what to send now: all that is due, and *snapshot* if there is one."""
        if snapshot is None:
            return self._packed(self._due()) if self.busy else []
        self._snapshots_sent = number = (self._snapshots_sent + 1) & _MASK
        if not self.busy and len(snapshot) <= MAX_PIECE:
            # This is nearly all traffic, so it is made without the general codec.
            head = PIECE_HEAD.pack(PIECE, self.round, number, 0, 1)
            return [self._seal(head + snapshot)]
        starts = range(0, len(snapshot) or 1, MAX_PIECE)
        pieces = (
            wire.Piece(self.round, number, n, len(starts), snapshot[at:][:MAX_PIECE])
            for n, at in enumerate(starts)
        )
        # Each piece but the last fills a datagram, so only the last can share one.
        *full, last = map(wire.encode_chunk, pieces)
        return self._packed([*full, *self._due(), last])

    def last_datagrams(self) -> list[bytes]:
        """Return an ACK and the whole window, for an end that cannot wait any more."""
        self._sender.hurry()
        self._owes_ack = True
        return self._packed(self._due())

    def _due(self) -> list[bytes]:
        now = self._clock()
        small: list[wire.Chunk] = []
        if self._owes_ack:
            small.append(self._receiver.ack())
        if self._owes_ping:
            small.append(wire.Ping(round(now * 1e6)))
        if self._owed_pong:
            value, since = self._owed_pong
            held = min(max(0, round((now - since) * 1000)), 0xFFFF)
            small.append(wire.Pong(value, held))
        self._owes_ack, self._owes_ping, self._owed_pong = False, False, None
        chunks = [wire.encode_chunk(chunk) for chunk in small]
        self.busy = not self._sender.done
        if self.busy:
            rtt = _ASSUMED_RTT if self.rtt is None else self.rtt
            chunks += self._sender.chunks(now, 2 * rtt + _ACK_DELAY)
        return chunks

    def _packed(self, chunks: list[bytes]) -> list[bytes]:
        payloads: list[bytes] = []
        for chunk in chunks:
            if payloads and len(payloads[-1]) + len(chunk) <= wire.MAX_PAYLOAD:
                payloads[-1] += chunk
            else:
                payloads.append(chunk)
        return [self._seal(payload) for payload in payloads]

    # Receiving

    def receive(self, payload: bytes) -> bytes | None:
        """
        Take in an opened datagram. Return the snapshot that it completes, if any.

        :raises MalformedDatagram: In which case none of it has had any effect.
        """
        if len(payload) >= _SNAPSHOT_AT:
            # A whole snapshot on its own is nearly all traffic, so it has a shortcut.
            kind, round, number, index, pieces = PIECE_HEAD.unpack_from(payload)
            if kind == PIECE and pieces == 1 and not index:
                return self._if_newest(round, number, payload[_SNAPSHOT_AT:])
        for chunk in wire.decode_chunks(payload):
            match chunk:
                case wire.Piece():
                    return self._assemble(chunk)
                case wire.Ping(value):
                    self.busy, self._owed_pong = True, (value, self._clock())
                case wire.Pong(value, held):
                    self.last_pong = value
                    self._measure(self._clock() - value / 1e6 - held / 1000)
                case wire.Ack():
                    self._sender.acknowledge(chunk)
                case wire.Segment():
                    self._receiver.take(chunk)
                    self.busy = self._owes_ack = True
        return None

    def next_record(self) -> records.Record | None:
        """
        Return the next record, if the whole of it has arrived.

        :raises MalformedDatagram: If the stream is broken, which ends the session.
        """
        start = RECORD_LENGTH.size
        if len(self.unread) < start:
            return None
        (size,) = RECORD_LENGTH.unpack_from(self.unread)
        if size > records.MAX_RECORD:
            raise MalformedDatagram("a record is too long")
        if len(self.unread) < start + size:
            return None
        body = bytes(self.unread[start : start + size])
        del self.unread[: start + size]
        return records.decode(body)

    def _if_newest(self, round: int, number: int, snapshot: bytes) -> bytes | None:
        ahead = (number - self._newest_snapshot) & _MASK
        if round == self.round and 0 < ahead < _HALF:
            self._newest_snapshot = number
            return snapshot
        return None

    def _assemble(self, piece: wire.Piece) -> bytes | None:
        key = piece.number, piece.pieces
        parts = self._partial.setdefault(key, {})
        parts[piece.index] = piece.data
        if len(parts) == piece.pieces:
            del self._partial[key]
            whole = b"".join(parts[index] for index in range(piece.pieces))
            return self._if_newest(piece.round, piece.number, whole)
        if len(self._partial) > _MAX_PARTIAL:
            del self._partial[next(iter(self._partial))]
        return None

    def _measure(self, rtt: float) -> None:
        # Rounding may make a very short trip negative. The answer to a challenge,
        # whose value is not a time, is far out of this range.
        if -0.001 <= rtt <= _LONGEST_RTT:
            rtt = max(0, rtt)
            self.rtt = rtt if self.rtt is None else (self.rtt + rtt) / 2
