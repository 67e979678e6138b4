"""A table for what the master need remember only briefly."""

from collections.abc import Hashable
from typing import Generic, TypeVar

from twisted.internet.interfaces import IReactorTime

from gamelobby.tools import FairTable

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class ExpiringTable(Generic[K, V]):
    """
    A ``FairTable`` whose entries last for at least *seconds*, and at most twice that.

    It is two tables, of which the older is dropped whole. So an entry needs no
    deadline of its own, and a live one never competes for room with expired ones.

    :param capacity: The most that the entries of one period may weigh together.
    """

    def __init__(self, clock: IReactorTime, capacity: int, seconds: float) -> None:
        self._clock = clock
        self._seconds = seconds
        self._period = 0.0
        self._newer: FairTable[K, V] = FairTable(capacity)
        self._older: FairTable[K, V] = FairTable(capacity)

    def get(self, key: K) -> V | None:
        return self._current().get(key) or self._older.get(key)

    def put(self, key: K, value: V, origin: str, weight: int = 1) -> None:
        self._current().put(key, value, origin, weight)

    def discard(self, key: K) -> None:
        self._newer.pop(key)
        self._older.pop(key)

    def _current(self) -> FairTable[K, V]:
        if (period := self._clock.seconds() // self._seconds) != self._period:
            capacity, is_next = self._newer.capacity, period == self._period + 1
            self._older = self._newer if is_next else FairTable(capacity)
            self._newer, self._period = FairTable(capacity), period
        return self._newer
