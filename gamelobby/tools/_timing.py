"""The reactor's time, and doing work later or elsewhere without holding it."""

import itertools
import time
from collections.abc import Callable
from typing import Any, TypeVar

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IDelayedCall, IReactorTime
from twisted.internet.task import Cooperator, LoopingCall
from twisted.internet.threads import deferToThreadPool
from twisted.logger import Logger

from gamelobby.tools._logging import Faults

T = TypeVar("T")

_log = Logger()

# What one job may take from a reactor turn. A handful of busy jobs together still
# leave the 17 ms tick on time.
_SLICE_SECONDS = 0.0005
# A fake clock stands still during a job, so a slice also ends after this many steps.
_SLICE_STEPS = 500


def steady_clock(reactor: Any) -> Callable[[], float]:
    """
    Patch the reactor's time to be monotonic, and return its own clock for Unix time.

    Twisted keeps its timers by the wall clock. If that were set back an hour, the
    game would stand still for an hour; if forward, every listing would go. To undo
    this, assign the result to ``reactor.seconds``.
    """
    wall: Callable[[], float] = reactor.seconds
    start, monotonic = wall() - time.monotonic(), time.monotonic
    reactor.seconds = lambda: start + monotonic()
    return wall


def in_thread(reactor: Any, work: Callable[..., T], *args: object) -> Deferred[T]:
    """Call *work* in the reactor's thread pool. The testing kit calls it at once."""
    return deferToThreadPool(reactor, reactor.getThreadPool(), work, *args)


def time_slice(clock: IReactorTime) -> Callable[[], bool]:
    """
    Begin one job's slice of a reactor turn.

    Call the result after each step of the job. It says whether the slice is over.
    """
    end, steps = clock.seconds() + _SLICE_SECONDS, itertools.count(1)
    return lambda: next(steps) >= _SLICE_STEPS or clock.seconds() > end


def cooperator(clock: IReactorTime) -> Cooperator:
    """Make a Cooperator whose tasks share one slice of each reactor turn."""
    return Cooperator(lambda: time_slice(clock), lambda work: clock.callLater(0, work))


def cancel(call: IDelayedCall | None) -> None:
    """Cancel a delayed call, if there is one and it is still to come."""
    if call is not None and call.active():
        call.cancel()


class Periodic:
    """
    A job that is repeated every *interval* seconds.

    One exception would stop a ``LoopingCall`` for good. Here it is logged, and the
    job goes on.
    """

    def __init__(
        self, clock: IReactorTime, interval: float, job: Callable[[], object]
    ) -> None:
        self._interval = interval
        self._job = job
        self._faults = Faults(_log)
        self._loop = LoopingCall(self._run)
        self._loop.clock = clock

    def _run(self) -> None:
        try:
            self._job()
        except Exception:
            self._faults.report("running a periodic job")

    def start(self, *, now: bool = False) -> None:
        """Start, unless it is running. With *now*, the first run is immediate."""
        if not self._loop.running:
            self._loop.start(self._interval, now)

    def stop(self) -> None:
        """Stop, if it is running."""
        if self._loop.running:
            self._loop.stop()
