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


class Nat:
    """
    A home router's translation of UDP.

    It lets a datagram in only from a socket to which that inner socket has sent,
    unless its port is forwarded.
    """

    def __init__(self, address: str, symmetric: bool) -> None:
        self.address = address
        self.forwarded: dict[int, Socket] = {}
        self._symmetric = symmetric
        self._spare_ports = itertools.cycle(range(10000, 28000))
        self._outer_ports: dict[tuple[Socket, Socket | None], int] = {}
        self._taken: set[int] = set()
        self._flows: dict[tuple[int, Socket], Socket] = {}

    def outward(self, inner: Socket, remote: Socket) -> Socket:
        """Return the source that *remote* sees, and open the way for its answers."""
        if self.forwarded.get(inner[1]) == inner:
            return self.address, inner[1]
        mapping = (inner, remote if self._symmetric else None)
        if (port := self._outer_ports.get(mapping)) is None:
            keep = not self._symmetric and inner[1] not in self._taken
            port = inner[1] if keep else next(self._spare_ports)
            self._outer_ports[mapping] = port
            self._taken.add(port)
        self._flows[port, remote] = inner
        return self.address, port

    def inward(self, remote: Socket, port: int) -> Socket | None:
        """Return the inner socket that gets a datagram, if the router lets it in."""
        return self._flows.get((port, remote)) or self.forwarded.get(port)


class Links:
    """What the hosts of one network share: the clock, the bound ports, the routers."""

    def __init__(self, conditions: Conditions, seed: int) -> None:
        self.conditions = conditions
        self.clock = SimulatedClock()
        # The hosts draw from their own generator, so that a change in how many keys
        # they make does not change which datagrams are lost.
        self.random_for_hosts = random.Random(f"hosts {seed}")
        self.free_ports = itertools.cycle(range(40000, 65536))
        # Each listening port, by "UDP" or "TCP" and its socket.
        self.ports: dict[tuple[str, Socket], Any] = {}
        # Each router by its public address, and by the address of each host behind it.
        self.nat_at: dict[str, Nat] = {}
        self.nat_before: dict[str, Nat] = {}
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
        nat, their_nat = map(self.nat_before.get, (source[0], destination[0]))
        if nat is not their_nat:
            # A private address cannot be reached from outside, and a router's public
            # one cannot be reached from inside.
            if their_nat or (nat and nat.address == destination[0]):
                return
            source = nat.outward(source, destination) if nat else source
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
        nat = self.nat_at.get(destination[0])
        socket = nat.inward(source, destination[1]) if nat else destination
        if socket and (port := self.ports.get(("UDP", socket))):
            port.receive(data, source)
