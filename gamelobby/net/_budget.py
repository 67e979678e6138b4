"""How many list bytes may go to an address that has proved nothing."""

from collections.abc import Sequence

from twisted.internet.interfaces import IReactorTime

from gamelobby.net._bounded import Bounded
from gamelobby.net._settings import GuardSettings

# IP and UDP headers, which load a victim's link as much as the payload does.
HEADER_BYTES = 28

# An address is entered only when it is sent something. At the default total
# rate, pushing a victim out of this table takes more than a second's traffic.
_ADDRESSES = 65536


def _level(bucket: tuple[float, float], now: float, rate: int, size: int) -> float:
    level, then = bucket
    return min(size, level + max(0, now - then) * rate)


class Budget:
    """Token buckets: one for each address, and one for all."""

    def __init__(self, clock: IReactorTime, settings: GuardSettings) -> None:
        self.settings = settings
        self._clock = clock
        self._each: Bounded[str, tuple[float, float]] = Bounded(_ADDRESSES)
        self._all = (float(settings.list_total_rate), clock.seconds())

    def spend(self, origin: str, sizes: Sequence[int]) -> int:
        """Pay for as many of the first datagrams as can be, and say how many."""
        now, limits = self._clock.seconds(), self.settings
        bucket = self._each.get(origin) or (limits.list_burst, now)
        own = _level(bucket, now, limits.list_rate, limits.list_burst)
        shared = _level(self._all, now, limits.list_total_rate, limits.list_total_rate)
        count = len(sizes)
        cost = sum(sizes) + count * HEADER_BYTES
        while cost > own or cost > shared:
            count -= 1
            cost -= sizes[count] + HEADER_BYTES
        # Written back even when nothing is spent, in case the clock went back.
        self._all = (shared - cost, now)
        if count or origin in self._each:
            self._each.put(origin, (own - cost, now))
        return count
