"""Reading players' records, so that no player can hold up or swamp the others."""

from collections import deque
from collections.abc import Iterable, Iterator
from operator import attrgetter

from twisted.internet.interfaces import IReactorTime

from gamelobby.errors import MalformedDatagram
from gamelobby.potato._records import Message, Record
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
# A player is *behind* while more than this waits for it.
BEHIND_BYTES = 128 * 1024
# What one address's messages may then add to that: each second, and at once. It would
# take a dozen addresses to fill an outbox while its player is away.
_BEHIND_RATE, _BEHIND_BURST = 512, 16 * 1024


class Reader:
    """The limits on what players send, which all rooms share."""

    def __init__(self, clock: IReactorTime) -> None:
        self._seconds = clock.seconds
        self._bytes = RateLimit(clock, _BYTES_A_SECOND, _BYTES_A_SECOND)
        self._time = RateLimit(clock, _SHARE_OF_TIME, _SHARE_OF_TIME)
        self._burden = RateLimit(clock, _BEHIND_RATE, _BEHIND_BURST)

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
            waiting = _waiting_for(behind - {seat})
            seat.held_back = bool(seat.link.unread) and (
                self._bytes.available(seat.id) <= 0
                or self._time.available(owner) <= 0
                or (waiting > 0 and self._burden.available(owner) <= 0)
            )
            if seat.held_back or (record := _next_record(seat)) is None:
                continue
            size = len(record.data) if isinstance(record, Message) else 0
            yield seat, record
            seat.read_at, now = now, self._seconds()
            self._bytes.spend(seat.id, max(size, _LEAST_BYTES))
            self._time.spend(owner, now - seat.read_at)
            if waiting:
                self._burden.spend(owner, _waiting_for(behind - {seat}) - waiting)
            turns.append(seat)
        for seat in turns:
            seat.held_back = bool(seat.link.unread)


def _waiting_for(seats: Iterable[Seat]) -> int:
    sizes = (seat.link.outbox.size for seat in seats)
    return sum(size for size in sizes if size > BEHIND_BYTES)


def _next_record(seat: Seat) -> Record | None:
    try:
        return None if seat.dismissal else seat.link.next_record()
    except MalformedDatagram as error:
        seat.dismissal = broke_protocol(error)
        return None


def broke_protocol(error: MalformedDatagram) -> str:
    return f"this client broke the protocol: {error}"
