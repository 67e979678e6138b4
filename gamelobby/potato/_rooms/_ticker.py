"""The fixed-step loop, and the sharing of a long tick with the rest of the server."""

from collections.abc import Callable, Iterable
from typing import Protocol

from prometheus_client import Histogram
from twisted.internet.interfaces import IDelayedCall, IReactorTime

from gamelobby.tools import cancel

# A gap longer than this is taken for a step of the clock or a suspended
# process. Players did not fall silent in it, so it does not count as time.
_JUMP_SECONDS = 2
# The most lost time that one tick makes up for, lest catching up fall behind.
_CATCH_UP_SECONDS = 0.1
# How long rooms are stepped before the reactor gets a turn. It is longer than other
# jobs' slices, so that the game keeps its share of a busy core.
_TURN_SECONDS = 0.0015


class Ticker:
    """
    A timer that calls *tick* at a fixed rate, with the number of steps that are due.

    :ivar now: Game time in seconds. It moves only while ticking, and never jumps.
    """

    def __init__(
        self, clock: IReactorTime, rate: float, tick: Callable[[int], object]
    ) -> None:
        self.step = 1 / rate
        self.max_steps = max(1, int(_CATCH_UP_SECONDS * rate))
        self.now = 0.0
        self.lateness = Histogram(
            "gamelobby_potato_tick_lateness_seconds",
            "How long after its time each tick began.",
            buckets=(0.0005, 0.001, 0.002, 0.003, 0.005, 0.01, 0.02, 0.05, 0.1, 0.5),
            registry=None,
        )
        self._clock = clock
        self._tick = tick
        self._due = 0.0
        self._call: IDelayedCall | None = None

    def start(self) -> None:
        if self._call is None:
            self._due = self._clock.seconds() + self.step
            self._call = self._clock.callLater(self.step, self._fire)

    def stop(self) -> None:
        cancel(self._call)
        self._call = None

    def _fire(self) -> None:
        now = self._clock.seconds()
        self.lateness.observe(max(0, now - self._due))
        if not -self.step < now - self._due < _JUMP_SECONDS:
            self._due = now
        steps = 1 + int(max(0, now - self._due) / self.step)
        self.now += steps * self.step
        self._due += steps * self.step
        # The next call is arranged first, so that no error in the tick ends the loop.
        self._call = self._clock.callLater(max(0, self._due - now), self._fire)
        self._tick(min(steps, self.max_steps))


class Tickable(Protocol):
    def tick(self, steps: int) -> None: ...


class Turns:
    """
    A queue of the rooms that are owed steps.

    Hundreds of players make a tick several milliseconds long. So the rooms are stepped
    a few at a time, and datagrams and requests are served in between.

    :param between: Called after each turn that leaves rooms waiting.
    """

    def __init__(
        self, clock: IReactorTime, max_steps: int, between: Callable[[], object]
    ) -> None:
        self._between = between
        self._clock = clock
        self._max_steps = max_steps
        self._owed: dict[Tickable, int] = {}
        self._call: IDelayedCall | None = None

    def give(self, rooms: Iterable[Tickable], steps: int) -> None:
        """Begin to step *rooms*. Those left over from the last tick go first."""
        for room in rooms:
            self._owed[room] = min(self._owed.get(room, 0) + steps, self._max_steps)
        cancel(self._call)
        self._take_turn()

    def stop(self) -> None:
        cancel(self._call)
        self._owed.clear()

    def _take_turn(self) -> None:
        owed, seconds = self._owed, self._clock.seconds
        end = seconds() + _TURN_SECONDS
        while owed and seconds() < end:
            room = next(iter(owed))
            room.tick(owed.pop(room))
        if owed:
            self._call = self._clock.callLater(0, self._take_turn)
            self._between()
