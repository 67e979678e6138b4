"""Ranges that the operator has shut out."""

from collections.abc import Iterable, Iterator

import attrs
from twisted.internet.interfaces import IReactorTime

from gamelobby._guard._addresses import Network, Ranges
from gamelobby._guard._refusals import Reason
from gamelobby.tools import Deadlines, Subscribers

BANNED = Reason(
    "banned",
    "dropped, because this address is banned ({detail})",
    "Ask the operator of this list to lift the ban.",
)


@attrs.frozen
class Ban:
    """
    One banned range.

    :ivar since: When the ban was made, in Unix time.
    :ivar until: When it ends, on the reactor's clock; ``None`` for never.
    """

    network: Network
    reason: str
    since: float
    until: float | None = None


class Bans:
    """
    The bans in force.

    Those that ``admin`` makes are state: they are saved, shared in a cluster, and
    found by iterating. Those in the settings belong to this node, and end with a
    reload that leaves them out.

    :ivar configured: The bans in the settings.
    :ivar changed: Told of each ban that is state, and with ``None`` of its end.
    :ivar applied: The same for bans of both kinds, for whoever enforces them.
    """

    def __init__(self, clock: IReactorTime) -> None:
        self.configured: dict[Network, Ban] = {}
        self.changed: Subscribers[[Network, Ban | None]] = Subscribers()
        self.applied: Subscribers[[Network, Ban | None]] = Subscribers()
        self.deadlines: Deadlines[Network] = Deadlines(clock, self.lift)
        self._bans: dict[Network, Ban] = {}
        self._ranges: Ranges[Ban] = Ranges()

    def __iter__(self) -> Iterator[Ban]:
        return iter(list(self._bans.values()))

    def __len__(self) -> int:
        return len(self._bans.keys() | self.configured.keys())

    def get(self, network: Network) -> Ban | None:
        return self._bans.get(network)

    def covering(self, number: int) -> Ban | None:
        """Return the narrowest ban that covers an address, given as a number."""
        return self._ranges.find(number)

    def add(self, ban: Ban) -> None:
        self._bans[ban.network] = ban
        if ban.until is None:
            self.deadlines.discard(ban.network)
        else:
            self.deadlines.set(ban.network, ban.until)
        self._apply(ban.network)
        self.changed.tell(ban.network, ban)

    def lift(self, network: Network) -> None:
        if self._bans.pop(network, None):
            self.deadlines.discard(network)
            self._apply(network)
            self.changed.tell(network, None)

    def configure(self, networks: Iterable[Network]) -> None:
        before = self.configured
        self.configured = {n: Ban(n, "in the server's settings", 0) for n in networks}
        for network in before.keys() ^ self.configured.keys():
            self._apply(network)

    def _apply(self, network: Network) -> None:
        if ban := self._bans.get(network) or self.configured.get(network):
            self._ranges.add(network, ban)
        else:
            self._ranges.remove(network)
        self.applied.tell(network, ban)
