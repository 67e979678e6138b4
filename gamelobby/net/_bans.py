"""Ranges that the operator has shut out."""

from collections.abc import Callable, Iterator

import attrs
from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from gamelobby.net._address import Network, Ranges
from gamelobby.net._deadlines import Deadlines
from gamelobby.net._faults import Faults

_log = Logger()


@attrs.frozen
class Ban:
    """*since* is Unix time. *until* is on the reactor's clock, or None for good."""

    network: Network
    reason: str
    since: float
    until: float | None = None


class Bans:
    def __init__(self, clock: IReactorTime) -> None:
        self._bans: dict[Network, Ban] = {}
        self._ranges: Ranges[Ban] = Ranges()
        self._subscribers: list[Callable[[Network, Ban | None], object]] = []
        self._faults = Faults(_log)
        self.deadlines: Deadlines[Network] = Deadlines(clock, self.lift)

    def __iter__(self) -> Iterator[Ban]:
        return iter(list(self._bans.values()))

    def __len__(self) -> int:
        return len(self._bans)

    def get(self, network: Network) -> Ban | None:
        return self._bans.get(network)

    def covering(self, number: int) -> Ban | None:
        return self._ranges.find(number)

    def subscribe(self, subscriber: Callable[[Network, Ban | None], object]) -> None:
        """Be told of each ban, and with ``None`` of its end."""
        self._subscribers.append(subscriber)

    def add(self, ban: Ban) -> None:
        self._bans[ban.network] = ban
        self._ranges.add(ban.network, ban)
        if ban.until is None:
            self.deadlines.discard(ban.network)
        else:
            self.deadlines.set(ban.network, ban.until)
        self._tell(ban.network, ban)

    def lift(self, network: Network) -> None:
        if self._bans.pop(network, None):
            self._ranges.remove(network)
            self.deadlines.discard(network)
            self._tell(network, None)

    def _tell(self, network: Network, ban: Ban | None) -> None:
        for subscriber in self._subscribers:
            try:
                subscriber(network, ban)
            except Exception:
                self._faults.report("applying a ban")
