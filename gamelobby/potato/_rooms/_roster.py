"""Telling the players in a room about one another."""

from collections import deque
from collections.abc import Iterable
from itertools import islice

from gamelobby.potato._records import Join, Part
from gamelobby.potato._rooms._seat import Seat

# The most news in one tick: for one player, and for the whole room.
_EACH_TICK = 16
_ALL_TICK = 512
# A PART is repeated to whoever asks within this time.
_REMEMBER_SECONDS = 30
_REMEMBER_PARTS = 256


class Roster:
    """
    The JOINs and PARTs that each player is owed.

    A big room owes a newcomer more JOINs than its socket's buffer holds, so they wait
    here and leave a few each tick. Later news of a player replaces earlier news.
    """

    def __init__(self) -> None:
        self._joins: dict[int, Join] = {}
        self._parts: deque[tuple[float, Part]] = deque(maxlen=_REMEMBER_PARTS)
        # For each seat: the news still to send, and whose JOIN it has been sent.
        self._owed: dict[Seat, dict[int, Join | Part]] = {}
        self._knows: dict[Seat, set[int]] = {}

    def joined(self, newcomer: Seat, playing: Iterable[Seat]) -> None:
        join = self._joins[newcomer.id] = Join(newcomer.id, newcomer.nick)
        self._knows.setdefault(newcomer, set())
        for other in playing:
            self._owe(other, join)
            self._owe(newcomer, self._joins[other.id])

    def restate(self, seat: Seat, playing: Iterable[Seat], now: float) -> None:
        """Tell a player everything again, since it may have missed any of it."""
        for other in playing:
            if other is not seat:
                self._owe(seat, self._joins[other.id])
        for time, part in self._parts:
            if now - time <= _REMEMBER_SECONDS:
                self._owe(seat, part)

    def left(self, leaver: Seat, now: float) -> None:
        if self._joins.pop(leaver.id, None) is None:
            return
        del self._knows[leaver]
        self._owed.pop(leaver, None)
        part = Part(leaver.id)
        self._parts.append((now, part))
        for other, known in self._knows.items():
            if leaver.id in known:
                known.remove(leaver.id)
                self._owe(other, part)
            elif other in self._owed:
                self._owed[other].pop(leaver.id, None)

    def new_round(self) -> None:
        """Forget the JOINs that are owed, since everyone will join anew."""
        for seat, owed in self._owed.items():
            self._owed[seat] = {i: f for i, f in owed.items() if i not in self._joins}

    def flush(self) -> None:
        """Send one tick's share of the news."""
        if not self._owed:
            return
        allowance = _ALL_TICK
        for seat in list(self._owed):
            owed = self._owed.pop(seat)
            for id in list(islice(owed, _EACH_TICK)):
                seat.link.send_record(owed.pop(id))
                allowance -= 1
                if id in self._joins:
                    self._knows[seat].add(id)
            if owed:
                self._owed[seat] = owed  # It goes to the back of the queue.
            if allowance <= 0:
                return

    def _owe(self, seat: Seat, news: Join | Part) -> None:
        self._owed.setdefault(seat, {})[news.id] = news
