"""Many deadlines on one timer."""

import heapq
import itertools
import math
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from twisted.internet.interfaces import IDelayedCall, IReactorTime
from twisted.logger import Logger

from gamelobby.tools._logging import Faults
from gamelobby.tools._timing import cancel, time_slice

K = TypeVar("K", bound=Hashable)

_log = Logger()

# Stale entries are swept out once they outnumber the live ones by this many.
_SPARE_ENTRIES = 64


class Deadlines(Generic[K]):
    """
    A set of keys with deadlines, which calls *expired* with each key when it is due.

    It needs one timer however many keys it has, and less memory than a delayed call
    for each. Times are on *clock*, and nothing expires before :meth:`start`.

    Putting a deadline off, the common case, moves nothing: the key comes up early,
    and only then is it queued again.
    """

    def __init__(self, clock: IReactorTime, expired: Callable[[K], object]) -> None:
        self._clock = clock
        self._expired = expired
        self._due: dict[K, float] = {}
        # The number in the middle keeps equal times in order, and keys uncompared.
        self._heap: list[tuple[float, int, K]] = []
        self._order = itertools.count()
        self._timer: IDelayedCall | None = None
        self._armed_for = math.inf
        self._running = False
        self._faults = Faults(_log)

    def __contains__(self, key: K) -> bool:
        return key in self._due

    def set(self, key: K, when: float) -> None:
        """Give *key* a deadline, in place of any that it had."""
        earlier = when < self._due.get(key, math.inf)
        self._due[key] = when
        if earlier:
            self._queue(key, when)

    def discard(self, key: K) -> None:
        """Forget *key*'s deadline, if it has one."""
        self._due.pop(key, None)

    def start(self) -> None:
        """Expire all that is overdue, and from now on expire on time."""
        self._running = True
        self._expire(sliced=False)

    def stop(self) -> None:
        """Stop the timer. The deadlines are kept."""
        self._running = False
        self._armed_for = math.inf
        cancel(self._timer)

    def _queue(self, key: K, when: float) -> None:
        heapq.heappush(self._heap, (when, next(self._order), key))
        if len(self._heap) > 2 * len(self._due) + _SPARE_ENTRIES:
            due = self._due
            self._heap = sorted(zip(due.values(), self._order, due, strict=False))
        self._arm(when)

    def _arm(self, time: float) -> None:
        if self._running and time < self._armed_for:
            cancel(self._timer)
            self._armed_for = time
            delay = max(0, time - self._clock.seconds())
            self._timer = self._clock.callLater(delay, self._expire)

    def _expire(self, sliced: bool = True) -> None:
        # The margin absorbs rounding between a deadline and its timer's delay.
        now, is_over = self._clock.seconds() + 1e-6, time_slice(self._clock)
        self._armed_for = -math.inf  # The callbacks need not arm the timer.
        while self._heap:
            queued_for, _, key = self._heap[0]
            when = self._due.get(key, math.inf)
            if when == queued_for > now:
                break
            heapq.heappop(self._heap)
            if when <= now:
                del self._due[key]
                try:
                    self._expired(key)
                except Exception:
                    self._faults.report("handling a deadline")
            elif key in self._due:
                self._queue(key, when)
            if sliced and is_over():
                break
        self._armed_for = math.inf
        if self._heap:
            self._arm(self._heap[0][0])
