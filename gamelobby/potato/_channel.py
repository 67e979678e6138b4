"""
One end of a session, with no I/O and no clock.

A channel carries two kinds of thing. *Records* arrive in order and exactly once.
*Snapshots*, which are states one way and inputs the other, may be lost, but arrive
whole, newer than the last, and only in their own round.

Its owner passes in each datagram that arrives, and at every tick sends whatever
:meth:`Channel.datagrams` returns. Both ends work alike.
"""

from collections import deque

import attrs

from gamelobby.errors import MalformedDatagram
from gamelobby.potato import _session_wire as session
from gamelobby.potato._session_wire import HEAD_BYTES, MAX_PIECE, PIECE, PIECE_HEAD

# The segments that may be on their way at once. An ACK has a bit for each.
WINDOW = 32
# The bytes that may wait to be sent. Each record counts for a little more than its
# length, so that tiny ones are bounded too.
MAX_BACKLOG = 2**20
_RECORD_OVERHEAD = 32
# While this much is unread, segments are dropped, which slows their sender.
MAX_UNREAD = 2 * session.MAX_MESSAGE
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
_SNAPSHOT_AT = HEAD_BYTES + PIECE_HEAD.size


@attrs.define
class _Flight:
    """A segment that has not been acknowledged."""

    chunk: bytes
    wait: float
    sent_at: float


class _Sender:
    """The outgoing stream: it cuts records into segments, and repeats those."""

    def __init__(self) -> None:
        self.backlog = 0
        self._records: deque[bytes] = deque()
        self._uncut = bytearray()
        self._flights: dict[int, _Flight] = {}
        self._next = 0

    @property
    def done(self) -> bool:
        return not (self._flights or self._uncut or self._records)

    def add(self, record: bytes) -> None:
        self._records.append(record)
        self.backlog += len(record) + _RECORD_OVERHEAD

    def discard_backlog(self) -> None:
        self._records.clear()
        self.backlog = 0

    def hurry(self) -> None:
        """Make every segment on its way due again."""
        for flight in self._flights.values():
            flight.wait = 0

    def acknowledge(self, ack: session.Ack) -> None:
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
            chunk = session.encode_chunk(session.Segment(self._next & _MASK, data))
            self._flights[self._next] = _Flight(chunk, first_wait, now)
            self._next += 1
            chunks.append(chunk)
        return chunks

    def _cut(self) -> bytes:
        while self._records and len(self._uncut) < session.MAX_SEGMENT:
            record = self._records.popleft()
            self.backlog -= len(record) + _RECORD_OVERHEAD
            self._uncut += record
        data = bytes(self._uncut[: session.MAX_SEGMENT])
        del self._uncut[: session.MAX_SEGMENT]
        return data


class _Receiver:
    """The incoming stream: it puts segments in order."""

    def __init__(self) -> None:
        self.unread = bytearray()
        self._early: dict[int, bytes] = {}
        self._next = 0

    def take(self, segment: session.Segment) -> None:
        ahead = (segment.number - self._next) & _MASK
        if ahead < WINDOW and len(self.unread) < MAX_UNREAD:
            self._early[self._next + ahead] = segment.data
            while self._next in self._early:
                self.unread += self._early.pop(self._next)
                self._next += 1

    def ack(self) -> session.Ack:
        bits = sum(1 << (number - self._next) for number in self._early)
        return session.Ack(self._next & _MASK, bits)


class Channel:
    """
    One end of a session.

    :param command: The first byte of what this end sends.
    :ivar round: The number of the round. Snapshots of any other are dropped.
    :ivar rtt: The smoothed round trip in seconds, once it is known.
    :ivar unread: The stream's bytes that :meth:`next_record` has yet to return.
    :ivar busy: Whether there may be anything to send besides a snapshot.
    :ivar overflowed: Whether the backlog passed its limit, and was thrown away.
    """

    def __init__(self, command: int, token: bytes, rtt: float | None = None) -> None:
        self.token = token
        self.round = 0
        self.rtt = rtt
        self.busy = self.overflowed = False
        self._head = bytes([command]) + token
        is_server = command == session.FROM_SERVER
        self._max_snapshot = session.MAX_INPUT if is_server else session.MAX_STATE
        self._sender = _Sender()
        self._receiver = _Receiver()
        self.unread = self._receiver.unread
        self._closed = False
        self._owes_ack = self._owes_ping = False
        self._owed_pong: tuple[int, float] | None = None
        self._snapshots_sent = self._newest_snapshot = 0
        self._partial: dict[tuple[int, int], dict[int, bytes]] = {}

    @property
    def backlog(self) -> int:
        """The bytes that wait for a place in the window."""
        return self._sender.backlog

    @property
    def delivered(self) -> bool:
        """Whether the other end has acknowledged every record."""
        return self._sender.done

    # Sending

    def queue(self, record: bytes) -> None:
        """Add an encoded record to the stream, unless it has closed or overflowed."""
        if self._closed or self.overflowed:
            return
        self._sender.add(record)
        self.busy = True
        if self._sender.backlog > MAX_BACKLOG:
            self._sender.discard_backlog()
            self.overflowed = True

    def close(self, last_record: bytes) -> None:
        """End the stream with a record, for which there is always room."""
        if not self._closed:
            self._sender.add(last_record)
            self.busy = self._closed = True

    def ping(self) -> None:
        """Have the next datagram measure the round trip."""
        self.busy = self._owes_ping = True

    def challenge(self, value: int) -> bytes:
        """Return a datagram that holds only a PING, to try a new address with."""
        return self._head + session.encode_chunk(session.Ping(value))

    def datagrams(self, now: float, snapshot: bytes | None = None) -> list[bytes]:
        """Return what to send now: all that is due, and *snapshot* if there is one."""
        if snapshot is None:
            return self._packed(self._due(now)) if self.busy else []
        self._snapshots_sent = number = (self._snapshots_sent + 1) & _MASK
        if not self.busy and len(snapshot) <= MAX_PIECE:
            # This is nearly all traffic, so it is made without the general codec.
            head = PIECE_HEAD.pack(PIECE, self.round, number, 0, 1)
            return [self._head + head + snapshot]
        starts = range(0, len(snapshot) or 1, MAX_PIECE)
        pieces = (
            session.Piece(self.round, number, n, len(starts), snapshot[at:][:MAX_PIECE])
            for n, at in enumerate(starts)
        )
        # Each piece but the last fills a datagram, so only the last can share one.
        *full, last = map(session.encode_chunk, pieces)
        return self._packed([*full, *self._due(now), last])

    def last_datagrams(self, now: float) -> list[bytes]:
        """Return an ACK and the whole window, for an end that cannot wait any more."""
        self._sender.hurry()
        self._owes_ack = True
        return self._packed(self._due(now))

    def _due(self, now: float) -> list[bytes]:
        small: list[session.Chunk] = []
        if self._owes_ack:
            small.append(self._receiver.ack())
        if self._owes_ping:
            small.append(session.Ping(round(now * 1e6)))
        if self._owed_pong:
            value, since = self._owed_pong
            held = min(max(0, round((now - since) * 1000)), 0xFFFF)
            small.append(session.Pong(value, held))
        self._owes_ack, self._owes_ping, self._owed_pong = False, False, None
        chunks = [session.encode_chunk(chunk) for chunk in small]
        self.busy = not self._sender.done
        if self.busy:
            rtt = _ASSUMED_RTT if self.rtt is None else self.rtt
            chunks += self._sender.chunks(now, 2 * rtt + _ACK_DELAY)
        return chunks

    def _packed(self, chunks: list[bytes]) -> list[bytes]:
        datagrams: list[bytes] = []
        for chunk in chunks:
            if datagrams and len(datagrams[-1]) + len(chunk) <= session.MAX_DATAGRAM:
                datagrams[-1] += chunk
            else:
                datagrams.append(self._head + chunk)
        return datagrams

    # Receiving

    def receive(self, datagram: bytes, now: float) -> bytes | None:
        """
        Take in a datagram that has the token. Return the snapshot that it completes.

        :raises MalformedDatagram: In which case none of it has had any effect.
        """
        if len(datagram) >= _SNAPSHOT_AT:
            # A whole snapshot on its own is nearly all traffic, so it has a shortcut.
            kind, round, number, index, pieces = PIECE_HEAD.unpack_from(
                datagram, HEAD_BYTES
            )
            if kind == PIECE and pieces == 1 and not index:
                return self._if_newest(round, number, datagram[_SNAPSHOT_AT:])
        for chunk in session.decode_chunks(datagram):
            match chunk:
                case session.Piece():
                    return self._assemble(chunk)
                case session.Ping(value):
                    self.busy, self._owed_pong = True, (value, now)
                case session.Pong(value, held):
                    self._measure(now - value / 1e6 - held / 1000)
                case session.Ack():
                    self._sender.acknowledge(chunk)
                case session.Segment():
                    self._receiver.take(chunk)
                    self.busy = self._owes_ack = True
        return None

    def next_record(self) -> session.Record | None:
        """
        Return the next record, if the whole of it has arrived.

        :raises MalformedDatagram: If the stream is broken, which ends the session.
        """
        start = session.RECORD_HEAD.size
        if len(self.unread) < start:
            return None
        kind, size = session.RECORD_HEAD.unpack_from(self.unread)
        if size > session.MAX_MESSAGE:
            raise MalformedDatagram("a record is too long")
        if len(self.unread) < start + size:
            return None
        body = bytes(self.unread[start : start + size])
        del self.unread[: start + size]
        return session.decode_record(kind, body)

    def _if_newest(self, round: int, number: int, snapshot: bytes) -> bytes | None:
        if (
            round == self.round
            and 0 < (number - self._newest_snapshot) & _MASK < _HALF
            and len(snapshot) <= self._max_snapshot
        ):
            self._newest_snapshot = number
            return snapshot
        return None

    def _assemble(self, piece: session.Piece) -> bytes | None:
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
