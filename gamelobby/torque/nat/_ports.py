"""The ports that the operator has set aside for relays."""

import itertools

from gamelobby.errors import ConfigError
from gamelobby.interfaces import ILobby
from gamelobby.net import Listener
from gamelobby.tools import randomness
from gamelobby.torque._expiring import ExpiringTable
from gamelobby.torque.nat._relay import Side

# A host knows a player by the relay's port, and remembers a lost one for 73 s. Until
# then, it would take a new player on that port for the old one.
_REST_SECONDS = 75
_RESTING_PORTS = 16384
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
        self._random = randomness(lobby.reactor)
        self._listeners: dict[Side, Listener] = {}
        self._taken: set[int] = set()
        self._resting: ExpiringTable[tuple[object, int], bool] = ExpiringTable(
            lobby.reactor, _RESTING_PORTS, _REST_SECONDS
        )

    def number(self, side: Side) -> int:
        return self._listeners[side].port

    def bind(self, side: Side, ports: range) -> bool:
        """Run *side* on one of *ports*, and say whether one could be had."""
        # The range may be too long to shuffle. If no drawn port is free, it is walked.
        shuffled = self._random.sample(ports, min(len(ports), _TRIES))
        start = self._random.randrange(len(ports))
        free = (
            port
            for port in itertools.chain(shuffled, ports[start:], ports[:start])
            if port not in self._taken and not self._resting.get((side.party, port))
        )
        trouble = ""
        for port in itertools.islice(free, _TRIES):
            try:
                self._listeners[side] = self._lobby.open_port(side, port)
            except ConfigError as error:
                trouble = str(error)
            else:
                self._taken.add(port)
                self.trouble = ""
                return True
        self.trouble = trouble
        return False

    def release(self, side: Side) -> None:
        """Close a side's port, if it has one."""
        if listener := self._listeners.pop(side, None):
            self._taken.remove(listener.port)
            if side.other.heard:
                self._resting.put((side.party, listener.port), True, side.party.origin)
            listener.stopService()
