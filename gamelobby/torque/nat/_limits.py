"""How often strangers may ask the master to do something."""

from twisted.internet.interfaces import IReactorTime

from gamelobby.net import Peer, Reason
from gamelobby.tools import RateLimit, SharedRate
from gamelobby.torque.nat import _reasons as reasons


def shared_rate(clock: IReactorTime, rate: float, modest: float) -> SharedRate:
    """Return a rate of which up to half is kept from the last few seconds' users."""
    return SharedRate(clock, rate, reserve=0.5, modest=modest, half_life=5)


class RequestLimit:
    """
    A limit on requests: for each origin that is not trusted, and for all together.

    :param burst: The requests at once for one origin.
    :param rate: The requests a second for one origin, after that.
    :param total_rate: The requests a second in all.
    """

    def __init__(
        self, clock: IReactorTime, *, burst: int, rate: float, total_rate: int
    ) -> None:
        self._each = RateLimit(clock, rate, burst)
        self._total = shared_rate(clock, total_rate, modest=burst / 4)

    def refusal(self, peer: Peer) -> Reason | None:
        """Count one more request of *peer*'s, or return why it is not to be served."""
        if not (peer.trusted or self._each.take(peer.origin)):
            return reasons.TOO_MANY_REQUESTS
        return None if self._total.take(peer.origin) else reasons.MASTER_BUSY
