"""Telling the players in a room about one another."""

from collections import deque
from collections.abc import Iterable

from gamelobby.potato import _wire as wire
from gamelobby.potato._client import Client

# The most news in one tick: for one client, and for the whole room.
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
        self._joins: dict[int, wire.Join] = {}
        self._parts: deque[tuple[float, wire.Part]] = deque(maxlen=_REMEMBER_PARTS)
        # For each client: the news still to send, and whose JOIN it has been sent.
        self._owed: dict[Client, dict[int, wire.Join | wire.Part]] = {}
        self._knows: dict[Client, set[int]] = {}

    def joined(self, newcomer: Client, playing: Iterable[Client]) -> None:
        join = wire.Join(newcomer.nick, newcomer.id)
        self._joins[newcomer.id] = join
        self._knows.setdefault(newcomer, set())
        for other in playing:
            if other is not newcomer:
                self._owe(other, join)
                self._owe(newcomer, self._joins[other.id])

    def restate(self, client: Client, playing: Iterable[Client], now: float) -> None:
        """Tell a plain client everything again, since any of it may have been lost."""
        for other in playing:
            if other is not client:
                self._owe(client, self._joins[other.id])
        for time, part in self._parts:
            if now - time <= _REMEMBER_SECONDS:
                self._owe(client, part)

    def left(self, leaver: Client, now: float) -> None:
        if self._joins.pop(leaver.id, None) is None:
            return
        del self._knows[leaver]
        self._owed.pop(leaver, None)
        part = wire.Part(leaver.id)
        self._parts.append((now, part))
        for other, known in self._knows.items():
            if leaver.id in known:
                known.remove(leaver.id)
                self._owe(other, part)
            elif other in self._owed:
                self._owed[other].pop(leaver.id, None)

    def new_round(self) -> None:
        """Forget the JOINs that are owed, since everyone will join anew."""
        for client, owed in self._owed.items():
            self._owed[client] = {i: f for i, f in owed.items() if i not in self._joins}

    def flush(self) -> None:
        """Send one tick's share of the news."""
        if not self._owed:
            return
        allowance = _ALL_TICK
        for client in list(self._owed):
            owed = self._owed.pop(client)
            for _ in range(min(_EACH_TICK, len(owed))):
                id = next(iter(owed))
                if not client.tell(owed[id]):
                    break
                allowance -= 1
                del owed[id]
                if id in self._joins:
                    self._knows[client].add(id)
            if owed:
                self._owed[client] = owed  # It goes to the back of the queue.
            if allowance <= 0:
                return

    def _owe(self, client: Client, news: wire.Join | wire.Part) -> None:
        self._owed.setdefault(client, {})[news.id] = news
