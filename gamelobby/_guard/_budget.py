"""How many list bytes may go to an address that has proved nothing."""

from twisted.internet.interfaces import IReactorTime

from gamelobby._guard._settings import GuardSettings
from gamelobby.tools import SharedRate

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


class Budget(SharedRate):
    """
    The limits on list bytes: one for each origin, and one that all share. While long
    lists compete for that, a short answer or a first request still goes out whole.
    """

    def __init__(self, clock: IReactorTime, settings: GuardSettings) -> None:
        super().__init__(
            clock,
            settings.list_total_rate,
            reserve=_RESERVE,
            modest=_MODEST_BYTES,
            half_life=_HALF_LIFE_SECONDS,
            owners=_ADDRESSES,
        )
        self.reconfigure(settings)

    def reconfigure(self, settings: GuardSettings) -> None:
        total = settings.list_total_rate
        self.set_rate(total, settings.list_rate, settings.list_burst)
        self.reserve = _RESERVE * (1 - _DATAGRAM_BYTES / total)
