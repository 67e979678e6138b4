"""The hosts that the master can help, found by the addresses that askers know."""

from typing import Any

from gamelobby.interfaces import ILobby
from gamelobby.net import (
    AddressView,
    DatagramServer,
    Peer,
    Reason,
    Scope,
    Socket,
    scope_of,
)
from gamelobby.torque._listing import PROTOCOL
from gamelobby.torque._prober import Prober

# OpenMBU's heartbeats are 10 s apart, so by this time two in a row have not come.
_OVERDUE_SECONDS = 25


def seen_by(viewer: Peer, other: Peer) -> Socket | None:
    """Return the IPv4 socket at which *viewer* could reach *other*, if there is one."""
    address = _shown(viewer.view, other.host)
    return (address, other.port) if address and ":" not in address else None


def _shown(view: AddressView, address: str) -> str | None:
    return address if scope_of(address) is Scope.PUBLIC else view.show(address)


class Hosts:
    """
    A directory of the servers that this node has verified, and that still answer.

    An asker names a host as its list showed it, which for a host on the master's own
    machine or network may be another address than the stored one.
    """

    def __init__(
        self, server: DatagramServer[Any], lobby: ILobby, prober: Prober
    ) -> None:
        self._server = server
        self._clock = lobby.reactor
        self._registry = lobby.registry
        self._prober = prober

    def at(self, socket: Socket) -> Peer | None:
        """Return the host that is stored under *socket*, private or not."""
        if (probe := self._prober.find(socket)) is None:
            return None
        # While heartbeats come, a missed poll may be no more than loss.
        is_overdue = self._clock.seconds() > probe.beat_at + _OVERDUE_SECONDS
        return None if probe.misses and is_overdue else probe.peer

    def named(self, asker: Peer, name: Socket) -> Peer | None:
        """
        Return the host that *asker* knows as *name*, private or not.

        Port 0 means the only host at that address that is on the lists.
        """
        addresses, port = self._stored_as(asker.view, name[0]), name[1]
        if port:
            sockets = [(address, port) for address in addresses]
        else:
            sockets = [each for at in addresses for each in self._shown_at(at)]
        found = [host for socket in sockets if (host := self.at(socket))]
        return found[0] if len(found) == 1 else None

    def is_shown(self, host: Peer) -> bool:
        """Say whether a host is on the lists, being neither private nor hidden."""
        id = self._registry.lookup(PROTOCOL, *host.socket)
        return id is not None and self._registry.get(id) is not None

    def includes(self, peer: Peer) -> bool:
        """Say whether *peer* is a listed host, by the word of any node."""
        addresses = {peer.host, *self._stored_as(peer.view, peer.host)}
        return any(self._registry.lookup(PROTOCOL, at, peer.port) for at in addresses)

    def explain(self, host: Peer, heard: str, reason: Reason, detail: str = "") -> None:
        """Tell a host something at ``/why``, which its next heartbeat does not undo."""
        if whole_address := self._server.peer_at(host.host, 0):
            self._server.explain(whole_address, heard, reason, detail)

    def _shown_at(self, address: str) -> list[Socket]:
        listings = filter(None, map(self._registry.get, self._registry.ids_at(address)))
        return [(x.host, x.port) for x in listings if x.protocol == PROTOCOL]

    def _stored_as(self, view: AddressView, address: str) -> list[str]:
        """Return the stored addresses that *view* shows as *address*."""
        itself = [address] if _shown(view, address) == address else []
        if view.scope is Scope.LOOPBACK:
            return itself
        local = {host for host, _ in self._prober.local} - {address}
        return itself + [host for host in local if view.show(host) == address]
