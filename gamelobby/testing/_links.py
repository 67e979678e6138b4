"""How a datagram gets from one simulated host to another, or fails to."""

import errno
import itertools
import random
from collections.abc import Callable
from typing import Any, NamedTuple

from twisted.internet.error import CannotListenError

from gamelobby.net import Socket
from gamelobby.testing._clock import SimulatedClock

# The longest that a reordered datagram is held up.
_HOLD_UP_SECONDS = 0.25


class Datagram(NamedTuple):
    """A datagram on its way, between two pairs of host and port."""

    data: bytes
    source: Socket
    destination: Socket


class Conditions:
    """The state of a network's links. Each attribute may be changed at any time."""

    #: The chance that a datagram is lost.
    loss: float = 0
    #: The chance that it arrives twice.
    duplication: float = 0
    #: The chance that it is held up, so that later ones overtake it.
    reordering: float = 0
    #: The seconds that it takes, one way.
    latency: float = 0.01
    #: The bytes a second that each TCP connection carries.
    bandwidth: float = 10**7

    def __init__(self) -> None:
        #: A function that sees each :class:`Datagram`. If it returns true, that one
        #: is lost.
        self.intercept: Callable[[Datagram], object] = lambda datagram: False
        #: The host names that can be looked up, with their addresses.
        self.names: dict[str, str] = {}


class Links:
    """What the hosts of one network share: the clock and the bound ports."""

    def __init__(self, conditions: Conditions, seed: int) -> None:
        self.conditions = conditions
        self.clock = SimulatedClock()
        # The hosts draw from their own generator, so that a change in how many keys
        # they make does not change which datagrams are lost.
        self.random_for_hosts = random.Random(f"hosts {seed}")
        self.free_ports = itertools.cycle(range(40000, 65536))
        # Each listening port, by "UDP" or "TCP" and its socket.
        self.ports: dict[tuple[str, Socket], Any] = {}
        self._random = random.Random(seed)

    def bind(self, kind: str, host: str, number: int, port: object) -> Socket:
        while not number:
            number = next(self.free_ports)
            number = 0 if (kind, (host, number)) in self.ports else number
        if self.ports.setdefault((kind, (host, number)), port) is not port:
            busy = OSError(errno.EADDRINUSE, "Address already in use")
            raise CannotListenError(host, number, busy)
        return host, number

    def send(self, data: bytes, source: Socket, destination: Socket) -> None:
        conditions, chance = self.conditions, self._random.random
        datagram = Datagram(data, source, destination)
        if conditions.intercept(datagram) or chance() < conditions.loss:
            return
        for _ in range(1 + (chance() < conditions.duplication)):
            late = (
                chance() * _HOLD_UP_SECONDS if chance() < conditions.reordering else 0
            )
            self.clock.callLater(conditions.latency + late, self._deliver, datagram)

    def _deliver(self, datagram: Datagram) -> None:
        data, source, destination = datagram
        if port := self.ports.get(("UDP", destination)):
            port.receive(data, source)
