"""Rates: for one owner, for all together, and both at once."""

import math

from twisted.internet.interfaces import IReactorTime

from gamelobby.net import Peer, Reason
from gamelobby.tools import Bounded
from gamelobby.torque.nat import _reasons as reasons

# A limit remembers this many origins. One that is forgotten starts afresh.
_ORIGINS = 16384
# What an origin has taken of a shared rate counts against it, halving in this time.
_HALF_LIFE_SECONDS = 5
# At most this part of a shared bucket is kept from those who have taken much.
_RESERVE = 0.5


class Bucket:
    """A token bucket, which starts full. Its size may change from call to call."""

    __slots__ = ("_filled_at", "level")

    def __init__(self) -> None:
        self.level = math.inf
        self._filled_at = 0.0

    def fill(self, now: float, rate: float, burst: float) -> float:
        """Add what has accrued until *now*, and return the level."""
        self.level = min(burst, self.level + max(0, now - self._filled_at) * rate)
        self._filled_at = now
        return self.level


class SharedRate:
    """
    A rate that all origins share, with one second's worth as its burst.

    The more an origin has recently taken, the more it must leave in the bucket. So when
    there is not enough for all, it is the heaviest users who go short.

    :param modest: The recent use at which half of the reserve is kept from an origin.
    """

    def __init__(self, rate: float, modest: float) -> None:
        self.rate = rate
        self._modest = modest
        self._bucket = Bucket()
        self._recent: Bounded[str, tuple[float, float]] = Bounded(_ORIGINS)

    def take(self, origin: str, amount: float, now: float) -> bool:
        """Take *amount* if *origin* may, and say whether it could."""
        recent, then = self._recent.get(origin) or (0, now)
        recent *= 0.5 ** (max(0, now - then) / _HALF_LIFE_SECONDS)
        reserve = self.rate * _RESERVE * recent / (recent + self._modest)
        if self._bucket.fill(now, self.rate, self.rate) - amount < reserve:
            return False
        self._bucket.level -= amount
        self._recent.put(origin, (recent + amount, now))
        return True


class Allowance:
    """
    How often peers may do something: each origin, and all of them together.

    :param burst: The times at once for one origin, unless it is trusted.
    :param rate: The times a second for one origin, after that.
    :param total_rate: The times a second in all.
    """

    def __init__(
        self, clock: IReactorTime, *, burst: int, rate: float, total_rate: int
    ) -> None:
        self._clock = clock
        self._burst = burst
        self._rate = rate
        self._each: Bounded[str, Bucket] = Bounded(_ORIGINS)
        self._total = SharedRate(total_rate, modest=burst / 4)

    def refusal(self, peer: Peer) -> Reason | None:
        """Count one more time for *peer*, or return why it may not have one."""
        now, own = self._clock.seconds(), self._each.get(peer.origin) or Bucket()
        if own.fill(now, self._rate, self._burst) < 1 and not peer.trusted:
            return reasons.TOO_MANY_REQUESTS
        if not self._total.take(peer.origin, 1, now):
            return reasons.MASTER_BUSY
        own.level = max(0, own.level - 1)
        self._each.put(peer.origin, own)
        return None
