"""Ranges that the operator has shut out."""

from collections.abc import Iterable
from typing import Any

import attrs
from twisted.internet.interfaces import IReactorTime

from gamelobby._guard._addresses import Network, Ranges, parse_network
from gamelobby._guard._refusals import Reason
from gamelobby._guard._table import Table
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
    :ivar by: The moderator who made it. It is empty for the operator.
    """

    network: Network
    reason: str
    since: float
    until: float | None = None
    by: str = ""

    @property
    def key(self) -> str:
        return str(self.network)

    def to_json(self) -> dict[str, Any]:
        return {"reason": self.reason, "by": self.by}


class Bans(Table[Ban]):
    """
    The bans in force.

    :ivar configured: The bans in the settings. They belong to this node, and end with
        a reload that leaves them out.
    :ivar imposed: Told after each change of either kind, for whoever enforces bans. It
        is given the new bans together, and no bans if some have only ended.
    """

    def __init__(self, clock: IReactorTime) -> None:
        super().__init__()
        self.configured: dict[Network, Ban] = {}
        self.imposed: Subscribers[[Ranges[Ban]]] = Subscribers()
        self.deadlines: Deadlines[Network] = Deadlines(clock, self.lift)
        self._ranges: Ranges[Ban] = Ranges()

    def __len__(self) -> int:
        return len(self._ranges)

    def get(self, network: Network) -> Ban | None:
        return self._entries.get(str(network))

    def covering(self, number: int) -> Ban | None:
        """Return the narrowest ban that covers an address, given as a number."""
        return self._ranges.find(number)

    def lift(self, network: Network) -> None:
        self.update({str(network): None})

    def configure(self, networks: Iterable[Network]) -> None:
        before = self.configured
        self.configured = {n: Ban(n, "in the server's settings", 0) for n in networks}
        self._enforce(before.keys() ^ self.configured.keys())

    def from_json(self, key: str, value: Any, since: float, until: float | None) -> Ban:
        reason, by = str(value["reason"]), str(value.get("by", ""))
        return Ban(parse_network(key), reason, since, until, by)

    def _apply(self, keys: Iterable[str]) -> None:
        self._enforce(map(parse_network, keys))

    def _enforce(self, networks: Iterable[Network]) -> None:
        imposed: Ranges[Ban] = Ranges()
        for network in networks:
            self.deadlines.discard(network)
            self._ranges.discard(network)
            if ban := self.get(network) or self.configured.get(network):
                self._ranges.add(network, ban)
                imposed.add(network, ban)
                if ban.until is not None:
                    self.deadlines.set(network, ban.until)
        self.imposed.tell(imposed)
