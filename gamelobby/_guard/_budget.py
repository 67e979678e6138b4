"""How many list bytes may go to an address that has proved nothing."""

from twisted.internet.interfaces import IReactorTime

from gamelobby._guard._refusals import Reason
from gamelobby._guard._settings import GuardSettings
from gamelobby.tools import RateLimit, SharedRate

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
_HALF_LIFE_SECONDS = 60
# The part of the shared rate that is kept from the heaviest users, and the recent
# bytes at which half of that part is kept from an address.
_RESERVE = 0.75
_MODEST_BYTES = 16 * 1024
# However small the shared rate is, the reserve leaves room for one datagram.
_DATAGRAM_BYTES = 1600


class Budget:
    """
    The limits on list traffic: one for each address, and one that all share.

    The more an address has recently been sent, the more of the shared rate it must
    leave for others. So while long lists compete for it, a short answer or a
    newcomer's first request still goes out whole.
    """

    def __init__(self, clock: IReactorTime, settings: GuardSettings) -> None:
        self._own = RateLimit(
            clock, settings.list_rate, settings.list_burst, _ADDRESSES
        )
        self._shared = SharedRate(
            clock,
            settings.list_total_rate,
            reserve=_RESERVE,
            modest=_MODEST_BYTES,
            half_life=_HALF_LIFE_SECONDS,
        )
        self.reconfigure(settings)

    def reconfigure(self, settings: GuardSettings) -> None:
        self._own.rate, self._own.burst = settings.list_rate, settings.list_burst
        total = settings.list_total_rate
        self._shared.set_rate(total)
        self._shared.reserve = _RESERVE * (1 - _DATAGRAM_BYTES / total)

    def spend(self, origin: str, cost: float) -> tuple[float, Reason] | None:
        """
        Pay *cost* bytes and return ``None``. If that is too much, pay nothing, and
        return the bytes that could be paid, and why there are no more.
        """
        own = self._own.available(origin)
        if cost <= own and self._shared.take(origin, cost):
            self._own.spend(origin, cost)
            return None
        spare = self._shared.available(origin)
        return (own, OVER_BUDGET) if own <= spare else (spare, SERVER_BUSY)
