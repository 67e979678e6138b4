"""
Telling players about one another.

A big game owes a newcomer more JOINs than its socket buffer holds, so they wait
here and leave a few each tick. Later news of a player replaces earlier news.
"""

from collections import deque
from collections.abc import Callable, Iterable

from gamelobby.potato import _wire as wire
from gamelobby.potato._seats import Client

_EACH_TICK = 16
_ALL_TICK = 512
_REMEMBER_SECONDS = 30
_REMEMBER_PARTS = 256


class Roster:
    def __init__(self, send: Callable[[Client, bytes], bool]) -> None:
        self._send = send
        self._joins: dict[int, bytes] = {}
        self._parts: deque[tuple[float, int, bytes]] = deque(maxlen=_REMEMBER_PARTS)
        # For each client: frames still to send, and whose JOIN it has been sent.
        self._owed: dict[Client, dict[int, bytes]] = {}
        self._knows: dict[Client, set[int]] = {}

    def joined(self, newcomer: Client, playing: Iterable[Client]) -> None:
        join = wire.encode(wire.Join(newcomer.nick, newcomer.id))
        self._joins[newcomer.id] = join
        self._knows.setdefault(newcomer, set())
        for other in playing:
            if other is not newcomer:
                self._owe(other, newcomer.id, join)
                self._owe(newcomer, other.id, self._joins[other.id])

    def restate(self, client: Client, playing: Iterable[Client], now: float) -> None:
        """Say it all again, since any of it may have been lost."""
        for other in playing:
            if other is not client:
                self._owe(client, other.id, self._joins[other.id])
        for time, id, part in self._parts:
            if now - time <= _REMEMBER_SECONDS:
                self._owe(client, id, part)

    def left(self, leaver: Client, now: float) -> None:
        if self._joins.pop(leaver.id, None) is None:
            return
        del self._knows[leaver]
        self._owed.pop(leaver, None)
        part = wire.encode(wire.Part(leaver.id))
        self._parts.append((now, leaver.id, part))
        for other, known in self._knows.items():
            if leaver.id in known:
                known.remove(leaver.id)
                self._owe(other, leaver.id, part)
            elif other in self._owed:
                self._owed[other].pop(leaver.id, None)

    def new_round(self) -> None:
        """Everyone will join anew. Only the PARTs still hold."""
        for client, owed in self._owed.items():
            self._owed[client] = {i: f for i, f in owed.items() if i not in self._joins}

    def flush(self) -> None:
        allowance = _ALL_TICK
        for client in list(self._owed):
            owed = self._owed.pop(client)
            for _ in range(min(_EACH_TICK, len(owed))):
                id = next(iter(owed))
                if not self._send(client, owed[id]):
                    break
                allowance -= 1
                del owed[id]
                if id in self._joins:
                    self._knows[client].add(id)
            if owed:
                self._owed[client] = owed  # At the back of the queue.
            if allowance <= 0:
                return

    def _owe(self, client: Client, id: int, frame: bytes) -> None:
        self._owed.setdefault(client, {})[id] = frame
