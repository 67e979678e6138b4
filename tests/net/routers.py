"""The kit's network, with home routers that translate UDP."""

import itertools

from gamelobby import testing
from gamelobby.testing._links import Links


class Router:
    """
    A home router with NAT.

    It lets a datagram in only from a socket to which its recipient has sent, unless
    the port is forwarded. It has no hairpin: the hosts behind it reach one another
    only by their own addresses.
    """

    def __init__(self, links, address, symmetric):
        self.address, self._links, self._symmetric = address, links, symmetric
        links.router_at[address] = self
        high, low = divmod(len(links.router_at), 256)
        self._lan = (f"10.{high}.{low}.{n}" for n in itertools.count(2))
        self._spare_ports = itertools.cycle(range(10000, 28000))
        self._forwarded, self._outer_ports, self._flows = {}, {}, {}

    def host(self):
        """Return a reactor for a new machine behind it, at a private address."""
        self._links.router_before[address := next(self._lan)] = self
        return testing.Host(self._links, address)

    def forward(self, port, host):
        """Pass whatever arrives at a UDP port to the same port of *host*."""
        self._forwarded[port] = (host.address, port)

    def outward(self, inner, remote):
        """Return the source that *remote* sees, and open the way for its answers."""
        if self._forwarded.get(inner[1]) == inner:
            return self.address, inner[1]
        mapping = (inner, remote if self._symmetric else None)
        if (port := self._outer_ports.get(mapping)) is None:
            keep = not self._symmetric and inner[1] not in self._outer_ports.values()
            port = inner[1] if keep else next(self._spare_ports)
            self._outer_ports[mapping] = port
        self._flows[port, remote] = inner
        return self.address, port

    def inward(self, remote, port):
        """Return the inner socket that gets a datagram, if the router lets it in."""
        return self._flows.get((port, remote)) or self._forwarded.get(port)


class RoutedLinks(Links):
    def __init__(self, conditions, seed):
        super().__init__(conditions, seed)
        # Each router by its public address, and by the address of each host behind it.
        self.router_at, self.router_before = {}, {}

    def send(self, data, source, destination):
        ours, theirs = map(self.router_before.get, (source[0], destination[0]))
        if ours is not theirs:
            # A private address cannot be reached from outside, and a router's public
            # one cannot be reached from inside.
            if theirs or ours.address == destination[0]:
                return
            source = ours.outward(source, destination)
        super().send(data, source, destination)

    def _deliver(self, datagram):
        host, port = destination = datagram.destination
        if router := self.router_at.get(host):
            destination = router.inward(datagram.source, port)
        if destination:
            super()._deliver(datagram._replace(destination=destination))


class Network(testing.Network):
    def __init__(self, seed=0, **conditions):
        super().__init__(seed, **conditions)
        self._links = RoutedLinks(self, seed)

    def router(self, address=None, *, symmetric=False):
        """A *symmetric* router gives a socket a new port for each destination."""
        return Router(self._links, address or next(self._public_addresses), symmetric)
