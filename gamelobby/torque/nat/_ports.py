"""The ports that the operator has set aside for relays."""

import itertools
from collections.abc import Iterable, Iterator

from gamelobby.errors import ConfigError
from gamelobby.interfaces import ILobby
from gamelobby.net import Listener
from gamelobby.tools import RateLimit
from gamelobby.torque.nat._side import Side

# A host knows a player by the relay's port, and remembers a lost one for 73 s. Until
# then, it would take a new player on that port for the old one.
_REST_SECONDS = 75
# Other programs may hold some of the ports, so this many are tried.
_TRIES = 32


class RelayPorts:
    """
    The pool of ports that gives each side of a relay one at random.

    :ivar trouble: The system's error, if that is why the latest side got no port.
    """

    def __init__(self, lobby: ILobby) -> None:
        self.trouble = ""
        self._lobby = lobby
        self._listeners: dict[int, Listener] = {}
        self._rested = RateLimit(lobby.reactor, rate=1 / _REST_SECONDS, burst=1)

    def shuffled(self, ports: range) -> Iterator[int]:
        """Yield a few of *ports* at random, and then all, in case those are taken."""
        random = self._lobby.random
        yield from random.sample(ports, min(len(ports), _TRIES))
        yield from ports  # The range may be too long to shuffle whole.

    def bind(self, side: Side, ports: Iterable[int]) -> bool:
        """Run *side* on the first of *ports* that can be had, and say if one could."""
        self.trouble = ""
        unused = (port for port in ports if port not in self._listeners)
        free = (x for x in unused if not self._rested.wait((side.party.socket, x)))
        for port in itertools.islice(free, _TRIES):
            try:
                self._listeners[port] = self._lobby.open_port(side, port)
            except ConfigError as error:
                self.trouble = str(error)
            else:
                side.port, self.trouble = port, ""
                return True
        return False

    def release(self, side: Side) -> None:
        """Close a side's port, if it has one."""
        if listener := self._listeners.pop(side.port, None):
            listener.stopService()

    def rest(self, side: Side) -> None:
        """Keep a side's port from its party for a while."""
        self._rested.spend((side.party.socket, side.port))
