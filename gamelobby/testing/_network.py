"""The simulated network as its user sees it: hosts, routers and the passing of time."""

import ipaddress
import itertools
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from gamelobby.testing._host import Host
from gamelobby.testing._links import Conditions, Links, Nat

T = TypeVar("T")


def _addresses_from(first: str) -> Iterator[str]:
    return (str(ipaddress.IPv4Address(first) + n) for n in itertools.count())


class Router:
    """
    A home router with NAT. :meth:`Network.router` makes one.

    It lets a datagram in only from a socket to which its recipient has sent. It has
    no hairpin: the hosts behind it reach one another only by their own addresses.
    """

    def __init__(self, links: Links, address: str, symmetric: bool) -> None:
        #: Its public address.
        self.address = address
        self._links = links
        self._nat = links.nat_at[address] = Nat(address, symmetric)
        high, low = divmod(len(links.nat_at), 256)
        self._lan_addresses = _addresses_from(f"10.{high}.{low}.2")

    def host(self) -> Host:
        """Return a reactor for a new machine behind it, at a private address."""
        address = next(self._lan_addresses)
        self._links.nat_before[address] = self._nat
        return Host(self._links, address)

    def forward(self, port: int, host: Host) -> None:
        """Pass whatever arrives at a UDP port to the same port of *host*."""
        self._nat.forwarded[port] = (host.address, port)


class SimulatedNetwork(Conditions):
    """A network on which time passes only when its user says so."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._links = Links(self, seed)
        # This range is set aside for tests, and gamelobby treats it as public.
        self._public_addresses = _addresses_from("198.18.0.1")

    def host(self, address: str | None = None) -> Host:
        """Return a reactor for a machine at *address*, or at a new public one."""
        unused = next(self._public_addresses)
        return Host(self._links, address or unused)

    def router(self, address: str | None = None, *, symmetric: bool = False) -> Router:
        """
        Return a router at *address*, or at a new public one.

        :param symmetric: Whether it gives a socket a new port for each destination.
            Otherwise it keeps the socket's own port where it can.
        """
        return Router(self._links, address or next(self._public_addresses), symmetric)

    @property
    def now(self) -> float:
        """The seconds since the network was made."""
        return self._links.clock.seconds()

    def advance(self, seconds: float) -> None:
        """Let time pass, with everything happening at its own moment."""
        self._links.clock.advance(seconds)

    def until(self, condition: Callable[[], object], timeout: float = 60) -> None:
        """Let time pass until *condition* holds, or raise ``TimeoutError``."""
        end = self.now + timeout
        while not condition():
            if not self._links.clock.step(end):
                raise TimeoutError(f"still waiting after {timeout} s")

    def run(self, work: Awaitable[T], timeout: float = 60) -> T:
        """Let time pass until a coroutine or Deferred is done; return its result."""

        async def wait() -> T:
            return await work

        outcome: list[T | Failure] = []
        Deferred.fromCoroutine(wait()).addBoth(outcome.append)
        self.until(lambda: outcome, timeout)
        if isinstance(outcome[0], Failure):
            outcome[0].raiseException()
        return outcome[0]
