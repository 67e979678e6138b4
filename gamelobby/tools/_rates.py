"""Limits on how much may be done in a given time."""

import math
from collections.abc import Hashable

from twisted.internet.interfaces import IReactorTime

from gamelobby.tools._tables import Bounded

# A limit remembers this many owners by default. One that is forgotten starts afresh.
_OWNERS = 16384


class RateLimit:
    """
    A token bucket for each owner, which starts full.

    An owner is usually a peer's ``origin``. A limit on one thing alone needs none.
    *rate* and *burst* are attributes, and may be changed at any time.

    :param rate: What a bucket gains each second.
    :param burst: What a full bucket holds.
    :param owners: How many buckets are remembered.
    """

    def __init__(
        self, clock: IReactorTime, rate: float, burst: float, owners: int = _OWNERS
    ) -> None:
        self.rate = rate
        self.burst = burst
        self._clock = clock
        # Each bucket's level, and the time at which it had that level.
        self._buckets: Bounded[Hashable, tuple[float, float]] = Bounded(owners)

    def available(self, owner: Hashable = None) -> float:
        """Return what *owner* may spend now."""
        return self._level(owner, self._clock.seconds())

    def spend(self, owner: Hashable = None, amount: float = 1) -> None:
        """Charge *owner*, even if that leaves a debt."""
        self.take(owner, amount, -math.inf)

    def take(self, owner: Hashable = None, amount: float = 1, keep: float = 0) -> bool:
        """Charge *owner* if that leaves it at least *keep*, and say whether it did."""
        now = self._clock.seconds()
        if enough := (left := self._level(owner, now) - amount) >= keep:
            self._buckets.put(owner, (left, now))
        return enough

    def _level(self, owner: Hashable, now: float) -> float:
        if (bucket := self._buckets.get(owner)) is None:
            return self.burst
        level, then = bucket
        if now < then:  # The clock has gone back, so the bucket fills from here.
            self._buckets[owner], then = (level, now), now
        level += (now - then) * self.rate
        return level if level < self.burst else self.burst

    def wait(self, owner: Hashable = None, amount: float = 1) -> float:
        """Return the seconds until *owner* will have *amount*."""
        return max(0, amount - self.available(owner)) / self.rate


class SharedRate:
    """
    One :class:`RateLimit` for all owners together, with a second's worth as its burst.

    The more an owner has recently spent, the more it must leave for the others. So
    when there is not enough for all, it is the heaviest users who go short.

    :param reserve: The fraction of the burst that is kept from the heaviest users.
    :param modest: The recent use at which half of the reserve is kept from an owner.
    :param half_life: The seconds in which recent use fades to half.
    """

    def __init__(
        self,
        clock: IReactorTime,
        rate: float,
        *,
        reserve: float,
        modest: float,
        half_life: float,
        owners: int = _OWNERS,
    ) -> None:
        self.reserve = reserve
        self._clock = clock
        self._modest = modest
        self._half_life = half_life
        self._total = RateLimit(clock, rate, rate)
        # What each owner had recently spent, and when that was so.
        self._use: Bounded[Hashable, tuple[float, float]] = Bounded(owners)

    def set_rate(self, rate: float) -> None:
        """Change what all owners together may spend in a second."""
        self._total.rate = self._total.burst = rate

    def available(self, owner: Hashable) -> float:
        """Return what *owner* may spend now."""
        recent = self._recent(owner, self._clock.seconds())
        return self._total.available() - self._kept_from(recent)

    def take(self, owner: Hashable, amount: float = 1) -> bool:
        """Charge *owner* if there is enough for it, and say whether there was."""
        now = self._clock.seconds()
        recent = self._recent(owner, now)
        if enough := self._total.take(None, amount, self._kept_from(recent)):
            self._use.put(owner, (recent + amount, now))
        return enough

    def _kept_from(self, recent: float) -> float:
        return self._total.burst * self.reserve * recent / (recent + self._modest)

    def _recent(self, owner: Hashable, now: float) -> float:
        spent, then = self._use.get(owner) or (0, now)
        return (
            spent * math.exp2((then - now) / self._half_life) if now > then else spent
        )
