"""A table for what the master need remember only briefly."""

from collections.abc import Hashable
from typing import Generic, TypeVar

from twisted.internet.interfaces import IReactorTime

from gamelobby.tools import FairTable

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

# Entries are filed this many at a time. Filing each alone, between the system calls
# that send a list, would add a sixth to the list's cost.
_BATCH = 128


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
        self._ends: float = clock.seconds() + seconds
        self._newer: FairTable[K, V] = FairTable(capacity)
        self._older: FairTable[K, V] = FairTable(capacity)
        self._unfiled: dict[K, tuple[V, str, int]] = {}

    def get(self, key: K) -> V | None:
        self._file()
        return self._newer.get(key) or self._older.get(key)

    def put(self, key: K, value: V, origin: str, weight: int = 1) -> None:
        if len(self._unfiled) == _BATCH or self._clock.seconds() >= self._ends:
            self._file()
        self._unfiled[key] = (value, origin, weight)

    def discard(self, key: K) -> None:
        self._file()
        self._newer.pop(key)
        self._older.pop(key)

    def _file(self) -> None:
        """File the latest entries, and begin a new period if theirs is over."""
        for key, entry in self._unfiled.items():
            self._newer.put(key, *entry)
        self._unfiled.clear()
        if (now := self._clock.seconds()) >= self._ends:
            capacity = self._newer.capacity
            is_next = now < self._ends + self._seconds
            self._older = self._newer if is_next else FairTable(capacity)
            self._newer = FairTable(capacity)
            self._ends = (self._ends if is_next else now) + self._seconds
