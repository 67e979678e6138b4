"""Doing work later, or elsewhere, without holding the reactor."""

import heapq
import itertools
import math
from collections.abc import Callable, Hashable
from time import perf_counter
from typing import Any, Generic, TypeVar

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IDelayedCall, IReactorTime
from twisted.internet.task import Cooperator, LoopingCall
from twisted.internet.threads import deferToThreadPool
from twisted.logger import Logger

from gamelobby.net._faults import Faults

K = TypeVar("K", bound=Hashable)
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


class Deadlines(Generic[K]):
    """
    A deadline for each of many keys, on one timer.

    Putting a deadline off, the common case, leaves the heap alone: the key's
    old place comes up early, and only then is it filed again.
    """

    def __init__(self, clock: IReactorTime, expired: Callable[[K], object]) -> None:
        self._clock = clock
        self._expired = expired
        self._due: dict[K, float] = {}
        self._heap: list[tuple[float, int, K]] = []
        self._order = itertools.count()
        self._timer: IDelayedCall | None = None
        self._armed_for = math.inf
        self._running = False
        self._faults = Faults(_log)

    def __contains__(self, key: K) -> bool:
        return key in self._due

    def set(self, key: K, when: float) -> None:
        earlier = when < self._due.get(key, math.inf)
        self._due[key] = when
        if not earlier:
            return
        if len(self._heap) > 2 * len(self._due) + 64:
            self._heap = [(t, next(self._order), k) for k, t in self._due.items()]
            heapq.heapify(self._heap)
        else:
            heapq.heappush(self._heap, (when, next(self._order), key))
        self._arm()

    def discard(self, key: K) -> None:
        self._due.pop(key, None)

    def start(self) -> None:
        """Expire all that is overdue, and from now on expire on time."""
        self._running = True
        self._expire(math.inf)

    def stop(self) -> None:
        self._running = False
        self._armed_for = math.inf
        cancel(self._timer)

    def _arm(self) -> None:
        if self._running and self._heap and self._heap[0][0] < self._armed_for:
            cancel(self._timer)
            self._armed_for = self._heap[0][0]
            delay = max(0, self._armed_for - self._clock.seconds())
            self._timer = self._clock.callLater(delay, self._expire, SLICE)

    def _expire(self, allowance: float) -> None:
        # The margin absorbs rounding between a deadline and its timer's delay.
        now, end = self._clock.seconds() + 1e-6, perf_counter() + allowance
        self._armed_for = -math.inf  # The callbacks need not arm the timer.
        while self._heap and self._heap[0][0] <= now and perf_counter() < end:
            key = heapq.heappop(self._heap)[2]
            when = self._due.get(key)
            if when is None:
                continue
            if when > now:
                heapq.heappush(self._heap, (when, next(self._order), key))
                continue
            del self._due[key]
            try:
                self._expired(key)
            except Exception:
                self._faults.report("handling a deadline")
        self._armed_for = math.inf
        self._arm()
