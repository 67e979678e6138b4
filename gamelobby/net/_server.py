"""The path of every datagram: guard, decode, handle."""

import itertools
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from twisted.internet.protocol import DatagramProtocol
from twisted.logger import Logger

from gamelobby._guard import (
    BANNED,
    Ban,
    Guard,
    Network,
    Ranges,
    Reason,
)
from gamelobby.errors import MalformedDatagram
from gamelobby.net._paths import DatagramBatch, ReplyPath
from gamelobby.net._peer import Peer, Visitor
from gamelobby.net._transport import UDPTransport
from gamelobby.tools import BasePart, Faults

M = TypeVar("M")

_log = Logger()

# Making a Peer costs about as much as answering a PING, so recent ones are kept, each
# with the ban that covers it.
_CACHED_PEERS = 8192
# IP and UDP headers, which load a victim's link as much as the payload does.
_HEADER_BYTES = 28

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
SERVER_BUSY = Reason(
    "server-busy",
    "part of the list was held back, because the server is sending all that it may",
    "Nothing is wrong at your end. Try again, or ask the operator to raise"
    " --list-total-rate.",
)


class _Lobby(Protocol):
    """What this module needs of an ``ILobby``."""

    guard: Any


class DatagramServer(BasePart, DatagramProtocol, Generic[M]):
    """
    A ``DatagramProtocol`` that stands behind the guard.

    It drops what banned addresses send, counts every datagram, and keeps lists within
    their budgets. A subclass sets :attr:`name`, writes :meth:`decode` and
    :meth:`handle`, and may override the methods of ``IPart``.

    It behaves alike on ``lobby.listen``, on plain ``reactor.listenUDP`` and in the
    testing kit. It can send from ``startProtocol`` until ``stopProtocol`` returns.
    """

    #: The protocol's name in listings, logs and metrics.
    name: ClassVar[str]
    noisy = False
    transport: Any

    def __init__(self, lobby: _Lobby) -> None:
        self._guard: Guard = lobby.guard
        self._datagrams_from = self._guard.busiest.datagrams
        self._faults = Faults(_log)

    # What a subclass writes

    def decode(self, datagram: bytes) -> M:
        """Return the message in *datagram*, or raise ``MalformedDatagram``."""
        raise NotImplementedError

    def handle(self, message: M, peer: Peer) -> bool | None:
        """Act on a message. Return ``False`` to have it counted as ignored."""
        raise NotImplementedError

    def range_banned(self, network: Network) -> None:
        """Forget the peers in a range that has just been banned."""

    def ranges_banned(self, ranges: Ranges[Any]) -> None:
        """
        Forget each peer whose ``host in ranges``. By default, this calls
        :meth:`range_banned` for each range. A reload can ban a thousand at once, so a
        server with many peers should override this instead.
        """
        for network in ranges:
            self.range_banned(network)

    # What a subclass calls

    def send(self, peer: Peer, datagram: bytes) -> None:
        """
        Send one datagram outside the peer's budget, even if it is banned.

        A peer's address can be forged. So send no more than the peer sent, unless it
        has proved that it receives there. A full buffer counts as loss.
        """
        tally = self._traffic.sent
        try:
            self.transport.write(datagram, peer.address)
        except OSError:
            tally = self._traffic.unsent
        tally.count += 1
        tally.bytes += len(datagram)

    def send_list(
        self, peer: Peer, bodies: Sequence[bytes], header: bytes = b""
    ) -> int:
        """
        Send as many of *bodies* as the peer's list budget allows, each as a datagram
        that starts with *header*. Return how many that was: none for a banned peer.
        """
        verdict = self._guard.verdict(peer.host)
        if verdict.ban:
            return 0
        batch = bodies if type(bodies) is DatagramBatch else DatagramBatch(bodies)
        if verdict.metered:
            overhead = len(header) + _HEADER_BYTES
            cost = batch.size + overhead * len(batch)
            if short := self._guard.budget.charge(peer.origin, cost):
                batch = self._pay_for_what_fits(peer, batch, overhead, *short)
        count = len(batch)
        size = len(header) * count + batch.size
        path = getattr(peer.address, "path", self._plain_path)
        if lost := count - path.send_batch(header, batch, peer.address):
            # It is not known which ones the system turned down, so take the average.
            self._traffic.unsent.add(size * lost // count, lost)
            size -= size * lost // count
        self._traffic.sent.add(size, count - lost)
        return count

    def address_for(self, peer: Peer, host: str) -> str | None:
        """Return the address at which *peer* can reach a listing's host, if any."""
        return peer.view.show(host)

    def explain(
        self, peer: Peer, heard: str, reason: Reason, detail: str = "", ago: float = 0
    ) -> None:
        """
        Record for ``/why`` what became of something that *peer* sent.

        :param heard: What it sent, such as "heartbeat".
        :param detail: What fills in the reason's ``{detail}``.
        :param ago: How many seconds ago it arrived.
        """
        self._guard.refusals.note(
            peer.origin, self.name, peer.port, heard, reason, detail, ago
        )

    def peer_for(self, address: Any) -> Peer:
        """Return the peer whose ``address`` was kept, which is smaller than itself."""
        return self._cached_sender(address)[0]

    def peer_at(self, host: str, port: int, local: str = "") -> Peer | None:
        """
        Return a peer for a socket that has not been heard from, as after a restart.

        :param local: The ``local`` that the peer had. A NAT lets datagrams through
            only from the address that was contacted.
        :return: ``None`` if this server has no socket that could send there.
        """
        if isinstance(self.transport, UDPTransport):
            path = self.transport.path_to(host, local)
            return self.peer_for(path.address((host, port))) if path else None
        if ":" in self.transport.getHost().host:
            return self.peer_for((host if ":" in host else f"::ffff:{host}", port))
        return None if ":" in host else self.peer_for((host, port))

    def peer_for_visitor(self, host: str | None, port: int, local: str = "") -> Peer:
        """
        Return a peer for one connection to the site, such as a WebSocket's.

        It is trusted only if ``--trust`` names it, and is equal only to itself. No
        datagram can be sent to it.

        :param host: Its IP address, or ``None`` if a proxy hides that. The peer's
            ``host`` is then empty, and all such peers share one ``origin``.
        :param local: The address of ours that it contacted, if that is known.
        """
        return Visitor(self._guard, host, port, local)

    def count_message(self, peer: Peer) -> None:
        """Count a visitor's message towards the busiest addresses, as a datagram."""
        self._datagrams_from[peer.origin] += 1

    def gather_datagrams(self, enabled: bool) -> None:
        """
        Let datagrams gather for 2 ms between reads, or stop doing so.

        That delays each a little, and saves much CPU while thousands come in a
        second. It has an effect only on ``lobby.listen``'s real sockets.
        """
        if isinstance(self.transport, UDPTransport):
            self.transport.gather(enabled)

    def read_datagrams(self, seconds: float) -> None:
        """Handle the datagrams that have gathered, for *seconds* at most."""
        if isinstance(self.transport, UDPTransport):
            self.transport.read(seconds)

    # What Twisted calls

    def doStart(self) -> None:
        self._traffic = self._guard.traffic[self.name]
        # This is the path for addresses that carry none, as on Twisted's own ports.
        self._plain_path = ReplyPath(
            self.transport.write, self.transport.getHost().host
        )
        # Equal addresses that arrived on different paths differ in their type.
        self._cached_sender = lru_cache(_CACHED_PEERS, typed=True)(
            partial(_sender, self._guard, self._plain_path)
        )
        self._stop_hearing_bans = self._guard.bans.imposed.add(self._bans_changed)
        DatagramProtocol.doStart(self)

    def doStop(self) -> None:
        # Twisted would clear the transport first, leaving no way to say goodbye.
        self._stop_hearing_bans()
        try:
            self.stopProtocol()
        finally:
            self.transport, self.numPorts = None, 0

    def datagramReceived(self, datagram: bytes, addr: Any) -> None:
        traffic = self._traffic
        try:
            peer, ban = self._cached_sender(addr)
            self._datagrams_from[peer.origin] += 1
            if ban is not None:
                tally = traffic.banned
                self.explain(peer, "datagram", BANNED, ban.reason)
            elif not peer.port:
                tally = traffic.ignored  # Port 0 cannot be answered or joined.
            elif self.handle(self.decode(datagram), peer) is False:
                tally = traffic.ignored
            else:
                tally = traffic.handled
        except MalformedDatagram as error:
            tally = traffic.malformed
            self.explain(peer, "datagram", MALFORMED, str(error))
        except Exception:
            tally = traffic.error
            self._faults.report(f"handling a datagram for {self.name}")
        tally.count += 1
        tally.bytes += len(datagram)

    def _bans_changed(self, imposed: Ranges[Ban]) -> None:
        self._cached_sender.cache_clear()
        if imposed:
            self.ranges_banned(imposed)

    def _pay_for_what_fits(
        self, peer: Peer, batch: DatagramBatch, overhead: int, own: float, spare: float
    ) -> DatagramBatch:
        """Pay for the first datagrams of a batch, and count the rest as withheld."""
        room, why = (own, OVER_BUDGET) if own <= spare else (spare, SERVER_BUSY)
        costs = itertools.accumulate(len(body) + overhead for body in batch)
        paid = [0, *itertools.takewhile(lambda cost: cost <= room, costs)]
        if count := len(paid) - 1:
            self._guard.budget.charge(peer.origin, paid[-1])
        withheld = batch.size + overhead * len(batch) - paid[-1]
        self._traffic.withheld.add(withheld, len(batch) - count)
        self.explain(peer, "request for a list", why)
        return DatagramBatch(batch[:count])


def _sender(
    guard: Guard, plain_path: ReplyPath, address: Any
) -> tuple[Peer, Ban | None]:
    peer = Peer(guard, address, getattr(address, "path", plain_path).local)
    return peer, guard.verdict(peer.host).ban
