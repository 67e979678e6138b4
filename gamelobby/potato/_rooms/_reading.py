"""Taking players' records and inputs, so that no player can hold up the others."""

from collections import deque
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any

from twisted.internet.interfaces import IReactorTime

from gamelobby.errors import MalformedDatagram
from gamelobby.potato._encodings import BYTES, Encoding
from gamelobby.potato._link import InputHandler
from gamelobby.potato._records import Message, Record
from gamelobby.potato._rooms._health import WorldHealth
from gamelobby.potato._rooms._seat import Seat
from gamelobby.tools import RateLimit

# The bytes that are read from one player in a second, and the least that a record
# counts for. What is not read stays unacknowledged, which slows its sender.
_BYTES_A_SECOND = 64 * 1024
_LEAST_BYTES = 256
# The part of the server's time that one address's records may take.
_SHARE_OF_TIME = 0.1
# For how long one room reads in one tick.
_READ_SECONDS = 0.002
# While a player in the room is behind, an address may send, or cause to be sent, only
# this much: each second, and at once. It would take five addresses to fill an outbox
# while its player is away.
_SLOW_RATE, _SLOW_BURST = 2 * 1024, 16 * 1024
# The least time that an input counts for, which allows 250 of them a second.
_LEAST_INPUT_SECONDS = 0.0004
# An input is dropped while its player's recent ones have taken this long.
_MAX_INPUT_DEBT = 0.05


class Reader:
    """The limits on what players send, which all rooms share."""

    def __init__(
        self, clock: IReactorTime, encoding: Encoding, health: WorldHealth
    ) -> None:
        self._encoding = encoding
        self._health = health
        self._seconds = clock.seconds
        self._bytes = RateLimit(clock, _BYTES_A_SECOND, _BYTES_A_SECOND)
        self._time = RateLimit(clock, _SHARE_OF_TIME, _SHARE_OF_TIME)
        self._slow = RateLimit(clock, _SLOW_RATE, _SLOW_BURST)

    def input_handler(self, seat: Seat, match: Any) -> InputHandler:
        """Return the function that hands a player's inputs to *match*, if it may."""
        seconds, encoding, most = (
            self._seconds,
            self._encoding,
            self._encoding.max_input,
        )

        def handle(data: bytes, count: int) -> None:
            if len(data) > most:
                raise MalformedDatagram("an input is too long")
            if seat.input_debt >= _MAX_INPUT_DEBT:
                return
            began = seconds()
            seat.input_debt += _LEAST_INPUT_SECONDS
            if encoding is BYTES:
                match.control(seat.id, data.ljust(most, b"\0"), count)
            else:
                match.control(seat.id, encoding.decode_from_player(data))
            if (took := seconds() - began) > _LEAST_INPUT_SECONDS:
                seat.input_debt += took
                self._health.note_time("control", took)

        return handle

    def forgive(self, seat: Seat, seconds: float) -> None:
        """Take off a player's debt what it has earned in *seconds*."""
        seat.input_debt = max(0, seat.input_debt - seconds * _SHARE_OF_TIME)

    def read(
        self, seats: Iterable[Seat], behind: set[Seat]
    ) -> Iterator[tuple[Seat, Record]]:
        """
        Yield one tick's records from *seats*, which take turns.

        Each sender is charged for what the caller does before it asks for the next.

        :param behind: The seats in their room that may be behind.
        """
        turns = deque(sorted(seats, key=attrgetter("read_at")))
        now = self._seconds()
        end = now + _READ_SECONDS
        while turns and now < end:
            seat = turns.popleft()
            peer = seat.link.peer
            owner = seat.id if peer.trusted else peer.origin
            sizes = {each: each.link.outbox.size for each in behind if each.behind}
            seat.held_back = bool(seat.link.unread) and (
                self._bytes.available(seat.id) <= 0
                or self._time.available(owner) <= 0
                or (bool(sizes) and self._slow.available(owner) <= 0)
            )
            if seat.held_back or (record := _next_record(seat)) is None:
                continue
            size = len(record.data) if isinstance(record, Message) else 0
            yield seat, record
            seat.read_at, now = now, self._seconds()
            self._bytes.spend(seat.id, max(size, _LEAST_BYTES))
            self._time.spend(owner, now - seat.read_at)
            if sizes:
                added = (each.link.outbox.size - old for each, old in sizes.items())
                self._slow.spend(owner, max(size, *added))
            turns.append(seat)
        for seat in turns:
            seat.held_back = bool(seat.link.unread)


def _next_record(seat: Seat) -> Record | None:
    try:
        return None if seat.dismissal else seat.link.next_record()
    except MalformedDatagram as error:
        seat.dismissal = broke_protocol(error)
        return None


def broke_protocol(error: MalformedDatagram) -> str:
    return f"this client broke the protocol: {error}"
