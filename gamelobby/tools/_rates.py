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
        now = self._clock.seconds()
        level, then = self._buckets.get(owner) or (self.burst, now)
        if now < then:  # The clock has gone back, so the bucket fills from here.
            self._buckets[owner], then = (level, now), now
        level += (now - then) * self.rate
        return level if level < self.burst else self.burst

    def spend(self, owner: Hashable = None, amount: float = 1) -> None:
        """Charge *owner*, even if that leaves a debt."""
        level = self.available(owner) - amount
        self._buckets.put(owner, (level, self._clock.seconds()))

    def take(self, owner: Hashable = None, amount: float = 1) -> bool:
        """Charge *owner* if it has enough, and say whether it had."""
        if enough := self.available(owner) >= amount:
            self.spend(owner, amount)
        return enough

    def wait(self, owner: Hashable = None, amount: float = 1) -> float:
        """Return the seconds until *owner* will have *amount*."""
        return max(0, amount - self.available(owner)) / self.rate


class SharedRate:
    """
    One token bucket for all owners together, which holds a second's worth.

    The more an owner has recently spent, the more it must leave for the others. So
    when there is not enough for all, it is the heaviest users who go short.

    :param reserve: The fraction of the bucket that is kept from the heaviest users.
    :param modest: The recent use at which half of the reserve is kept from an owner.
    :param half_life: The seconds in which recent use fades to half.
    :param owners: How many owners are remembered.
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
        # Python is slow to mix integers with floats, and every list is charged here.
        self._modest, self._half_life = float(modest), float(half_life)
        self._level, self._filled_at = math.inf, clock.seconds()
        # What was left in each owner's bucket, what it had recently spent, and when.
        self._use: Bounded[Hashable, tuple[float, float, float]] = Bounded(owners)
        self.set_rate(rate)

    def set_rate(
        self, rate: float, own_rate: float = 0, own_burst: float = math.inf
    ) -> None:
        """Set the rate for all, and perhaps a bucket for each owner besides."""
        self._rate = float(rate)
        self._own_rate, self._own_burst = float(own_rate), float(own_burst)

    def take(self, owner: Hashable, amount: float = 1) -> bool:
        """Charge *owner* if there is enough for it, and say whether there was."""
        return self.charge(owner, amount) is None

    def charge(self, owner: Hashable, amount: float) -> tuple[float, float] | None:
        """
        Charge *owner* and return ``None``. If there is not enough, charge nothing, and
        return what its own bucket holds and what the shared one can spare for it.
        """
        now, rate, amount = self._clock.seconds(), self._rate, float(amount)
        if now > self._filled_at:
            self._level += (now - self._filled_at) * rate
        if self._level > rate:
            self._level = rate
        self._filled_at = now

        own, recent, then = self._use.get(owner) or (math.inf, 0.0, now)
        if now > then:
            own += (now - then) * self._own_rate
            recent *= math.exp2((then - now) / self._half_life)
        elif now < then:  # The clock has gone back, so the bucket fills from here.
            self._use[owner] = (own, recent, now)
        if own > self._own_burst:
            own = self._own_burst

        spare = self._level - rate * self.reserve * recent / (recent + self._modest)
        if amount > own or amount > spare:
            return own, spare
        self._level -= amount
        self._use.put(owner, (own - amount, recent + amount, now))
        return None
