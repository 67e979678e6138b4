"""How many list bytes may go to an address that has proved nothing."""

import math

import attrs
from twisted.internet.interfaces import IReactorTime

from gamelobby._guard._refusals import Reason
from gamelobby._guard._settings import GuardSettings
from gamelobby.tools import Bounded

# IP and UDP headers, which load a victim's link as much as the payload does.
HEADER_BYTES = 28

OVER_BUDGET = Reason(
    "over-budget",
    "part of the list was held back, because this address has used its budget",
    "Ask less often, or for one game only. Your own listings are not affected.",
)
SERVER_BUSY = Reason(
    "server-busy",
    "part of the list was held back, because the server is sending all that it may",
    "Nothing is wrong at your end. Try again, or ask the operator to raise"
    " --list-total-rate.",
)

# An address is entered only when it is sent something. At the default total
# rate, pushing a victim out of this table takes more than a second's traffic.
_ADDRESSES = 65536
# What an address has been sent counts against it, halving in this time.
_HALF_LIFE_SECONDS = 60.0
# The part of the shared bucket that is kept from the heaviest users, and the recent
# bytes at which half of that part is kept from an address.
_RESERVE = 0.75
_MODEST_BYTES = 16.0 * 1024
# However small the shared bucket is, the reserve leaves room for one datagram.
_DATAGRAM_BYTES = 1600


@attrs.define(weakref_slot=False)
class _Account:
    """One address's bucket level and recent bytes, and the time at which both held."""

    level: float
    recent: float
    at: float


class Budget:
    """
    Token buckets for list traffic: one for each address, and one that all share.

    The more an address has recently been sent, the more of the shared bucket it must
    leave for others. So while long lists compete for the total rate, a short answer
    or a newcomer's first request still goes out whole.
    """

    def __init__(self, clock: IReactorTime, settings: GuardSettings) -> None:
        self.reconfigure(settings)
        self._clock = clock
        self._accounts: Bounded[str, _Account] = Bounded(_ADDRESSES)
        self._shared = self._total
        self._shared_at = clock.seconds()

    def reconfigure(self, settings: GuardSettings) -> None:
        # Python is slow to mix integers with floats, and this runs for every list.
        self._burst = float(settings.list_burst)
        self._rate = float(settings.list_rate)
        self._total = float(settings.list_total_rate)
        self._reserve = (self._total - _DATAGRAM_BYTES) * _RESERVE

    def spend(self, origin: str, cost: float) -> tuple[float, Reason] | None:
        """
        Pay *cost* bytes and return ``None``. If that is too much, pay nothing, and
        return the bytes that could be paid, and why there are no more.
        """
        now, cost = self._clock.seconds(), float(cost)
        # Time refills the buckets. A clock that goes back takes nothing from them.
        if now > self._shared_at:
            self._shared += (now - self._shared_at) * self._total
        if self._shared > self._total:
            self._shared = self._total
        self._shared_at = now

        account = self._accounts.get(origin) or _Account(self._burst, 0.0, now)
        if (elapsed := now - account.at) > 0.0:
            account.level += elapsed * self._rate
            account.recent *= math.exp2(-elapsed / _HALF_LIFE_SECONDS)
        if account.level > self._burst:
            account.level = self._burst
        account.at = now

        heaviness = account.recent / (account.recent + _MODEST_BYTES)
        own, spare = account.level, self._shared - self._reserve * heaviness
        if cost > own or cost > spare:
            return (own, OVER_BUDGET) if own <= spare else (spare, SERVER_BUSY)
        self._shared -= cost
        account.level -= cost
        account.recent += cost
        self._accounts.put(origin, account)
        return None
