"""A table for what the master need remember only briefly."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from twisted.internet.interfaces import IReactorTime

from gamelobby.tools import FairTable

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

# An entry holds a value, its deadline, its origin and its weight.
_Entry = tuple[V, float, str, int]


class ExpiringTable(Generic[K, V]):
    """
    A bounded table whose entries last for *seconds*, and which is shared fairly.

    Half of it is a plain queue, which is enough in ordinary times. An entry that is
    pushed out of the queue before its time moves to the other half, a ``FairTable``.
    Using that alone would add a tenth to the cost of sending a list.

    :param capacity: The most that the entries may weigh together.
    """

    def __init__(self, clock: IReactorTime, capacity: int, seconds: float) -> None:
        self._clock = clock
        self._seconds = seconds
        self._queue: OrderedDict[K, _Entry[V]] = OrderedDict()
        self._room = capacity // 2
        self._overflow: FairTable[K, _Entry[V]] = FairTable(capacity // 2)

    def get(self, key: K) -> V | None:
        entry = self._queue.get(key) or self._overflow.get(key)
        return entry[0] if entry and self._clock.seconds() < entry[1] else None

    def put(self, key: K, value: V, origin: str, weight: int = 1) -> None:
        now = self._clock.seconds()
        if replaced := self._queue.pop(key, None):
            self._room += replaced[3]
        self._queue[key] = (value, now + self._seconds, origin, weight)
        self._room -= weight
        while self._room < 0:
            self._move_oldest(now)

    def _move_oldest(self, now: float) -> None:
        key, entry = self._queue.popitem(last=False)
        _, deadline, origin, weight = entry
        self._room += weight
        if deadline <= now:
            return
        # Expired entries make room first, so that no live one competes with them.
        overflow = self._overflow
        while overflow.shares.total + weight > overflow.capacity and overflow:
            if overflow[oldest := next(iter(overflow))][1] > now:
                break
            overflow.pop(oldest)
        overflow.put(key, entry, origin, weight)
