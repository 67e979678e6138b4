"""The path of every datagram: guard, decode, handle."""

from collections.abc import Sequence
from typing import Any, ClassVar, Generic, TypeVar

import attrs
from twisted.internet.interfaces import IReactorTime
from twisted.internet.protocol import DatagramProtocol
from twisted.logger import Logger

from gamelobby.errors import MalformedDatagram
from gamelobby.net._address import Network
from gamelobby.net._budget import HEADER_BYTES
from gamelobby.net._faults import Faults
from gamelobby.net._guard import BANNED, Guard, Peer
from gamelobby.net._journal import Reason
from gamelobby.net._part import Part
from gamelobby.net._port import Port
from gamelobby.net._routes import Route, Run, SocketAddress
from gamelobby.net._view import View

M = TypeVar("M")

_log = Logger()

MALFORMED = Reason(
    "malformed",
    "dropped, because it is malformed: {detail}",
    "Check that the game uses this protocol's port, and the message's format.",
)
OVER_BUDGET = Reason(
    "over-budget",
    "part of the list was held back, because this address has used its budget",
    "Ask less often, or for one game only. Your own listings are not affected.",
)


@attrs.define
class Tally:
    count: int = 0
    bytes: int = 0

    def add(self, size: int, count: int = 1) -> None:
        self.count += count
        self.bytes += size


@attrs.define
class Traffic:
    """Datagrams by what became of them."""

    handled: Tally = attrs.Factory(Tally)
    ignored: Tally = attrs.Factory(Tally)
    malformed: Tally = attrs.Factory(Tally)
    banned: Tally = attrs.Factory(Tally)
    error: Tally = attrs.Factory(Tally)
    sent: Tally = attrs.Factory(Tally)
    unsent: Tally = attrs.Factory(Tally)
    withheld: Tally = attrs.Factory(Tally)


class DatagramServer(Part, DatagramProtocol, Generic[M]):
    """
    A UDP server behind the guard. Subclasses set :attr:`name` and write
    :meth:`decode` and :meth:`handle`; they may override the methods of ``IPart``.

    It runs on ``lobby.listen`` or on plain ``reactor.listenUDP``.
    """

    #: The protocol's name in listings, logs and metrics.
    name: ClassVar[str]

    def __init__(self, lobby: Any) -> None:
        self._clock: IReactorTime = lobby.reactor
        self._guard: Guard = lobby.guard
        self._traffic = Traffic()
        self._faults = Faults(_log)
        self._ports: Sequence[Port] = ()
        self._plain_route: Route | None = None
        self._guard.bans.subscribe(lambda net, ban: self._evict(net) if ban else None)

    def decode(self, datagram: bytes) -> M:
        """Return the message in *datagram*, or raise ``MalformedDatagram``."""
        raise NotImplementedError

    def handle(self, message: M, peer: Peer) -> bool | None:
        """Act on a message. Return ``False`` to have it counted as ignored."""
        raise NotImplementedError

    def send(self, peer: Peer, datagram: bytes) -> None:
        """Send something no larger than what the peer sent, outside its budget."""
        taken = peer._route.write(datagram, peer._address)
        tally = self._traffic.sent if taken else self._traffic.unsent
        tally.count += 1
        tally.bytes += len(datagram)

    def send_list(
        self, peer: Peer, bodies: Sequence[bytes], header: bytes = b""
    ) -> int:
        """
        Send as many of *bodies* as the peer's list budget allows, each as a
        datagram that starts with *header*. Return how many that was.
        """
        run = bodies if type(bodies) is Run else Run(bodies)
        if peer._source.metered:
            sizes = [len(header) + len(body) for body in run]
            allowed = self._guard.budget.spend(peer._source.origin, sizes)
            if held := sizes[allowed:]:
                size = sum(held) + len(held) * HEADER_BYTES
                self._traffic.withheld.add(size, len(held))
                self._refuse(peer, "request for a list", OVER_BUDGET)
                run = Run(run[:allowed])
        count = len(run)
        size = len(header) * count + run.size
        if lost := count - peer._route.write_all(header, run, peer._address):
            # Which ones the system turned down is not known; their share will do.
            self._traffic.unsent.add(size * lost // count, lost)
            size -= size * lost // count
        self._traffic.sent.add(size, count - lost)
        return count

    def address_for(self, peer: Peer, host: str) -> str | None:
        """Return the address at which *peer* can reach a listing's host, if any."""
        return self._view(peer).show(host)

    def datagramReceived(self, datagram: bytes, addr: Any) -> None:
        self._receive(datagram, addr, self._transport_route())

    def _transport_route(self) -> Route:
        if self._plain_route is None:
            transport: Any = self.transport
            self._plain_route = Route(transport.write, transport.getHost().host)
        return self._plain_route

    def _receive(self, datagram: bytes, address: SocketAddress, route: Route) -> None:
        traffic = self._traffic
        try:
            peer = self._guard.peer(address, route)
            if (ban := peer._source.ban) is not None:
                tally = traffic.banned
                self._refuse(peer, "datagram", BANNED, ban.reason)
            elif not peer.port:
                tally = traffic.ignored  # Port 0 cannot be answered or joined.
            elif self.handle(self.decode(datagram), peer) is False:
                tally = traffic.ignored
            else:
                tally = traffic.handled
        except MalformedDatagram as error:
            tally = traffic.malformed
            self._refuse(peer, "datagram", MALFORMED, str(error))
        except Exception:
            tally = traffic.error
            self._faults.report(f"handling a datagram for {self.name}")
        tally.count += 1
        tally.bytes += len(datagram)

    def _refuse(
        self, peer: Peer, heard: str, reason: Reason, detail: str = "", ago: float = 0
    ) -> None:
        self._guard.journal.note(
            peer._source.origin, self.name, peer.port, heard, reason, detail, ago
        )

    def _view(self, peer: Peer) -> View:
        if peer._view is None:
            contacted = peer._route.contacted_by(peer.host)
            peer._view = self._guard.view(peer._source, contacted)
        return peer._view

    def _evict(self, network: Network) -> None:
        """Forget the peers in a range that has just been banned."""

    def _port_number(self) -> int:
        transport: Any = self.transport
        number: int = self._ports[0].number if self._ports else transport.getHost().port
        return number

    def _peer_at(self, host: str, port: int, local: str = "") -> Peer | None:
        """Make a peer for an address that this process has not heard from."""
        if self._ports:
            routes = (each.route(host, local) for each in self._ports)
            route = next(filter(None, routes), None)
            address = (host, port)
        else:
            transport: Any = self.transport
            ipv6 = ":" in transport.getHost().host
            route = self._transport_route() if ipv6 or ":" not in host else None
            address = (f"::ffff:{host}" if ipv6 and ":" not in host else host, port)
        return self._guard.peer(address, route) if route else None
