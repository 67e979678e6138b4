"""Doing work later, or elsewhere, without holding the reactor."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IDelayedCall, IReactorTime
from twisted.internet.task import Cooperator, LoopingCall
from twisted.internet.threads import deferToThreadPool
from twisted.logger import Logger

from gamelobby.net._faults import Faults

T = TypeVar("T")

_log = Logger()

# Seconds that one job may take from a reactor turn. A handful of busy jobs
# together still leave the 17 ms tick on time.
SLICE = 0.0005


def in_thread(reactor: Any, work: Callable[..., T], *args: object) -> Deferred[T]:
    return deferToThreadPool(reactor, reactor.getThreadPool(), work, *args)


def cooperator(clock: IReactorTime) -> Cooperator:
    """Make a Cooperator whose tasks share one slice of each turn."""

    def until_slice_ends() -> Callable[[], bool]:
        end = perf_counter() + SLICE
        return lambda: perf_counter() > end

    return Cooperator(until_slice_ends, lambda work: clock.callLater(0, work))


def cancel(call: IDelayedCall | None) -> None:
    if call is not None and call.active():
        call.cancel()


class Periodic:
    """A repeating job that outlives its own errors."""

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
        if not self._loop.running:
            self._loop.start(self._interval, now)

    def stop(self) -> None:
        if self._loop.running:
            self._loop.stop()
