"""Many deadlines on one timer."""

import heapq
import math
from collections import deque
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from twisted.internet.interfaces import IDelayedCall, IReactorTime
from twisted.logger import Logger

from gamelobby.tools._logging import Faults
from gamelobby.tools._timing import cancel, time_slice

K = TypeVar("K", bound=Hashable)

_log = Logger()

# Stale filings are swept out once they outnumber the live ones by this many.
_SPARE_FILINGS = 64


class Deadlines(Generic[K]):
    """
    A set of keys with deadlines, which calls *expired* with each key when it is due.

    It needs one timer however many keys it has, and less memory than a delayed call
    for each. Times are on *clock*, and nothing expires before :meth:`start`.

    A key is filed under its whole second, which many keys share, and under its
    exact time only once that second has come. Putting a deadline off, the common
    case, moves nothing: the key comes up early, and only then is it filed again.
    """

    def __init__(self, clock: IReactorTime, expired: Callable[[K], object]) -> None:
        self._clock = clock
        self._expired = expired
        self._due: dict[K, float] = {}
        self._filed: dict[float, list[K]] = {}
        # A heap of the times in that file, and the keys whose time has come up.
        self._times: list[float] = []
        self._up: deque[K] = deque()
        self._reached = -math.inf
        self._filings = 0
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
            self._file(key, when)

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

    def _file(self, key: K, when: float) -> None:
        time = second if (second := when // 1) > self._reached else when
        if time not in self._filed:
            self._filed[time] = []
            heapq.heappush(self._times, time)
            self._arm(time)
        self._filed[time].append(key)
        self._filings += 1
        if self._filings > 2 * len(self._due) + _SPARE_FILINGS:
            self._sweep()

    def _sweep(self) -> None:
        """Leave each key that has a deadline in its earliest place, and no other."""
        unseen = set(self._due)
        for _, keys in sorted(self._filed.items()):
            keys[:] = dict.fromkeys(filter(unseen.__contains__, keys))
            unseen.difference_update(keys)
        self._filings = len(self._due) - len(unseen)

    def _arm(self, time: float) -> None:
        if self._running and time < self._armed_for:
            cancel(self._timer)
            self._armed_for = time
            delay = max(0, time - self._clock.seconds())
            self._timer = self._clock.callLater(delay, self._expire)

    def _expire(self, sliced: bool = True) -> None:
        # The margin absorbs rounding between a deadline and its timer's delay.
        self._reached = now = self._clock.seconds() + 1e-6
        self._armed_for = -math.inf  # The callbacks need not arm the timer.
        is_over = time_slice(self._clock)
        while True:
            if self._up:
                self._consider(self._up.popleft())
                if sliced and is_over():
                    break
            elif self._times and self._times[0] <= now:
                self._up += self._filed.pop(heapq.heappop(self._times))
                self._filings -= len(self._up)
            else:
                break
        self._armed_for = math.inf
        if self._up or self._times:
            self._arm(-math.inf if self._up else self._times[0])

    def _consider(self, key: K) -> None:
        when = self._due.get(key)
        if when is None:
            return
        if when > self._reached:
            self._file(key, when)
            return
        del self._due[key]
        try:
            self._expired(key)
        except Exception:
            self._faults.report("handling a deadline")
