"""The links that no room looks after: those that are arriving, or leaving."""

from twisted.internet.interfaces import IReactorTime

from gamelobby.potato._link import Link
from gamelobby.tools import FairTable, Periodic

_TICK_SECONDS = 0.05


class Unseated:
    """
    A bounded table of links, which flushes each until it ends or its time is up.

    When it is full, the address that has most in it loses its oldest.
    """

    def __init__(self, clock: IReactorTime, capacity: int) -> None:
        self._clock = clock
        self._deadlines: FairTable[Link, float] = FairTable(capacity)
        self._ticks = Periodic(clock, _TICK_SECONDS, self._tick)

    def __len__(self) -> int:
        return len(self._deadlines)

    def add(self, link: Link, seconds: float) -> None:
        """Look after *link* for *seconds* from now, and then end it."""
        deadline = self._clock.seconds() + seconds
        for evicted, _ in self._deadlines.put(link, deadline, link.peer.origin):
            evicted.end()
        self._ticks.start()

    def remove(self, link: Link) -> None:
        self._deadlines.pop(link)

    def stop(self) -> None:
        """End them all."""
        while self._deadlines:
            self._deadlines.pop_next()[0].end()
        self._ticks.stop()

    def _tick(self) -> None:
        now = self._clock.seconds()
        for link, deadline in list(self._deadlines.items()):
            if link.ended or now >= deadline:
                self.remove(link)
                link.end()
            else:
                link.flush()
        if not self._deadlines:
            self._ticks.stop()
