"""The simulation's time."""

import heapq
import itertools
from collections.abc import Callable
from typing import Any

from twisted.internet.base import DelayedCall


class SimulatedClock:
    """
    A clock that jumps from one delayed call to the next.

    Twisted's ``task.Clock`` sorts all its calls at every step, which is too slow
    for a network with thousands of datagrams on their way.
    """

    def __init__(self) -> None:
        self._now = 0.0
        self._order = itertools.count()
        # A call that was reset has several entries here, and a cancelled one stays.
        self._heap: list[tuple[float, int, DelayedCall]] = []

    def seconds(self) -> float:
        return self._now

    def callLater(
        self, delay: float, f: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> DelayedCall:
        time, on_cancel = self._now + delay, lambda call: None
        call = DelayedCall(time, f, args, kwargs, on_cancel, self._file, self.seconds)
        self._file(call)
        return call

    def getDelayedCalls(self) -> list[DelayedCall]:
        return list({call: None for _, _, call in sorted(self._heap) if call.active()})

    def step(self, end: float) -> bool:
        """Go to the next moment with calls, and make them. Stop short at *end*."""
        if not self._has_call_by(end):
            return False
        self._now = max(self._now, self._heap[0][0])
        while self._has_call_by(self._now):
            _, _, call = heapq.heappop(self._heap)
            call.called = 1
            call.func(*call.args, **call.kw)
        return True

    def advance(self, seconds: float) -> None:
        end = self._now + seconds
        while self.step(end):
            pass
        self._now = max(self._now, end)

    def _file(self, call: DelayedCall) -> None:
        heapq.heappush(self._heap, (call.getTime(), next(self._order), call))

    def _has_call_by(self, time: float) -> bool:
        while self._heap and self._heap[0][0] <= time:
            filed_for, _, call = self._heap[0]
            if call.active() and call.getTime() <= filed_for:
                return True
            heapq.heappop(self._heap)
            if call.active():
                self._file(call)
        return False
