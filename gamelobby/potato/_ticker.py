"""The fixed-step loop."""

from collections.abc import Callable

from prometheus_client import Histogram
from twisted.internet.interfaces import IDelayedCall, IReactorTime

from gamelobby.net._timing import cancel

# A gap longer than this is taken for a step of the clock or a suspended
# process. Players did not fall silent in it, so it does not count as time.
_JUMP_SECONDS = 2
# The most lost time that one tick makes up for, lest catching up fall behind.
_CATCH_UP_SECONDS = 0.1


class Ticker:
    """
    Calls *tick* with the number of steps that are due.

    :ivar now: Game time in seconds. It moves only while ticking, and never jumps.
    """

    def __init__(
        self, clock: IReactorTime, rate: float, tick: Callable[[int], object]
    ) -> None:
        self.step = 1 / rate
        self.now = 0.0
        self.lateness = Histogram(
            "gamelobby_potato_tick_lateness_seconds",
            "How long after its time each tick began.",
            buckets=(0.0005, 0.001, 0.002, 0.003, 0.005, 0.01, 0.02, 0.05, 0.1, 0.5),
            registry=None,
        )
        self._clock = clock
        self._tick = tick
        self._max_steps = max(1, int(_CATCH_UP_SECONDS * rate))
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
        if not -self.step < now - self._due < _JUMP_SECONDS:
            self._due = now
        late = max(0, now - self._due)
        steps = 1 + int(late / self.step)
        self.lateness.observe(late)
        self.now += steps * self.step
        self._due += steps * self.step
        # Arranged first, so that nothing the tick does can end the loop.
        self._call = self._clock.callLater(max(0, self._due - now), self._fire)
        self._tick(min(steps, self._max_steps))
