"""
Finding out whether a game server is real, and what it is playing.

A poll is one info request, sent up to three times under one random key. A
heartbeat starts a poll at once; otherwise they come at the polling interval.
"""

import os
import random
from collections.abc import Iterator
from typing import Any

import attrs

from gamelobby._lobby import Lobby
from gamelobby.net import DatagramServer, Peer
from gamelobby.net._address import Network, Socket, join_host_port, within
from gamelobby.net._bounded import Bounded
from gamelobby.net._deadlines import Deadlines
from gamelobby.net._journal import Reason
from gamelobby.net._routes import Route, SocketAddress
from gamelobby.registry import Listing
from gamelobby.registry._memory import Entry
from gamelobby.torque import _messages as messages
from gamelobby.torque import _wire as wire
from gamelobby.torque._listing import PROTOCOL, describe
from gamelobby.torque._messages import PLAIN_STRINGS, Type
from gamelobby.torque._settings import TorqueSettings

_INFO_REQUEST = Type.INFO_REQUEST.value
_TRIES = 3
_RETRY_SECONDS = 2
_MISSED_POLLS = 3
# Servers that have yet to answer. A real one leaves within a round trip.
_MAX_CANDIDATES = 8192

VERIFYING = Reason(
    "verifying",
    "not listed yet, because the info request has not been answered",
    "Look again in a few seconds.",
    refusal=False,
)
UNANSWERED = Reason(
    "unanswered",
    "not listed, because three info requests went unanswered",
    "Forward UDP {port} to the server, and allow it through the firewall. A server"
    " that refuses connections does not answer either.",
)
STOPPED_ANSWERING = Reason(
    "stopped-answering",
    "removed, because three polls in a row went unanswered",
    "Check that the server is running, and that UDP {port} is still forwarded to it.",
)


@attrs.define(eq=False, weakref_slot=False)
class _Probe:
    socket: Socket
    # Not a Peer, which would take three more objects for each server.
    address: SocketAddress
    route: Route
    beat_at: float
    # Once it is listed. A removal leaves the entry without our claim.
    entry: Entry | None = None
    key: int = 0
    # Requests sent under the key. None is outstanding if this is 0.
    tries: int = 0
    misses: int = 0
    # The same for the name and mission, which are asked for but not insisted on.
    names_key: int | None = None
    names_due: float = 0


def _random_keys() -> Iterator[int]:
    while True:
        yield from memoryview(os.urandom(4096)).cast("I")


class Prober:
    def __init__(
        self, server: DatagramServer[Any], lobby: Lobby, settings: TorqueSettings
    ) -> None:
        self.reconfigure(settings)
        self._server = server
        self._clock = lobby.reactor
        self._guard = lobby.guard
        self._registry = lobby.registry
        self._keys = _random_keys()
        self._listed: dict[Socket, _Probe] = {}
        self._candidates: Bounded[Socket, _Probe] = Bounded(_MAX_CANDIDATES)
        self._routes = lobby.store.table("torque-route")
        self._due: Deadlines[_Probe] = Deadlines(self._clock, self._time_is_up)

    def reconfigure(self, settings: TorqueSettings) -> None:
        self._settings = settings
        self._retry_seconds = min(_RETRY_SECONDS, settings.poll / (_TRIES + 1))

    def start(self) -> None:
        """Take up polling the servers that were listed before a restart."""
        # A NAT lets a poll through only from the address that was contacted.
        contacted: dict[str, str] = {}
        self._routes.restore(lambda id, local, _: contacted.update({id: local}))
        for entry in self._registry.entries():
            listing, claim = entry.listing, entry.claim()
            if not (claim and listing.protocol == PROTOCOL and listing.verified):
                continue
            socket = (listing.host, listing.port)
            local = contacted.pop(join_host_port(*socket), "")
            if peer := self._server._peer_at(*socket, local):
                beat_at = claim.deadline - self._settings.expiry
                probe = _Probe(socket, peer._address, peer._route, beat_at, entry)
                self._listed[socket] = probe
                delay = self._settings.poll * random.uniform(0.5, 1)
                self._due.set(probe, self._clock.seconds() + delay)
        for stale in contacted:
            self._routes.delete(stale)
        self._due.start()

    def stop(self) -> None:
        self._due.stop()

    def evict(self, network: Network) -> None:
        for probe in list(self._candidates.values()):
            if within(probe.socket[0], network):
                self._forget(probe)

    def heartbeat(self, peer: Peer) -> None:
        probe, now = self._listed.get(peer._socket), self._clock.seconds()
        if probe and probe.entry and (claim := probe.entry.claim()):
            self._registry.renew(probe.entry, claim, self._settings.expiry, now)
        else:
            if probe:
                self._forget(probe)
            probe = self._candidate(peer, now)
        if probe.address != peer._address:
            probe.address = peer._address
        probe.route, probe.beat_at = peer._route, now
        if probe.tries:
            # Under the same key: a forged heartbeat must not void a true answer.
            self._server.send(peer, wire.HEADER.pack(_INFO_REQUEST, 0, probe.key))
        else:
            self._try(probe, peer, now)

    def _candidate(self, peer: Peer, now: float) -> _Probe:
        if (probe := self._candidates.get(peer._socket)) is None:
            probe = _Probe(peer._socket, peer._socket, peer._route, now)
            if oldest := self._candidates.put(peer._socket, probe):
                self._due.discard(oldest[1])
            self._server._refuse(peer, "heartbeat", VERIFYING)
        entry, settings = self._entry(peer._socket), self._settings
        claim = entry and entry.claim()
        if claim and (claim.listing.verified or settings.no_verify):
            self._registry.publish(claim.listing, settings.expiry)
        elif settings.no_verify and self._guard.allows(b""):
            unverified = Listing(
                protocol=PROTOCOL, host=peer.host, port=peer.port, game=b""
            )
            self._registry.publish(unverified, settings.expiry)
        return probe

    def info(self, response: messages.InfoResponse, peer: Peer) -> bool:
        socket, now = peer._socket, self._clock.seconds()
        probe = self._listed.get(socket) or self._candidates.get(socket)
        if probe is None or not probe.tries or response.key != probe.key:
            return False
        entry = probe.entry or self._entry(socket)
        claim = entry and entry.claim()
        if probe.entry and not claim:
            return False  # It was removed while the request was on its way.
        if not (claim and response.body and claim.listing.data == response.body):
            old = entry.listing if entry else None
            listing = describe(probe.socket, wire.decode_info(response.body), old)
            if not self._publish(probe, listing):
                self._forget(probe)
                return True
        if probe.entry is None:
            probe.entry = self._entry(socket)
            self._listed[probe.socket] = self._candidates.pop(socket)
            self._routes.put(join_host_port(*socket), probe.route.local)
        probe.key = probe.tries = probe.misses = 0
        self._due.set(probe, now + self._settings.poll)
        if probe.names_due <= now:
            probe.names_key = key = next(self._keys)
            probe.names_due = now + self._settings.poll / 2
            for kind in (Type.PING_REQUEST, Type.GAME_INFO_REQUEST):
                self._server.send(peer, wire.HEADER.pack(kind, PLAIN_STRINGS, key))
        return True

    def names(self, key: int, peer: Peer, **fields: Any) -> bool:
        """Take the name or the mission from a reply to the latest request."""
        probe = self._listed.get(peer._socket)
        claim = probe.entry.claim() if probe and probe.entry else None
        if probe is None or claim is None or key != probe.names_key:
            return False
        if (listing := attrs.evolve(claim.listing, **fields)) != claim.listing:
            self._publish(probe, listing)
        return True

    def _publish(self, probe: _Probe, listing: Listing) -> bool:
        """Only a heartbeat puts off the deadline; an answer does not."""
        left = probe.beat_at + self._settings.expiry - self._clock.seconds()
        return left > 0 and self._registry.publish(listing, left) is not None

    def _entry(self, socket: Socket) -> Entry | None:
        return self._registry.entry((PROTOCOL, socket[0], socket[1], b""))

    def _forget(self, probe: _Probe) -> None:
        if self._listed.pop(probe.socket, None):
            self._routes.delete(join_host_port(*probe.socket))
        self._candidates.pop(probe.socket, None)
        self._due.discard(probe)

    def _try(self, probe: _Probe, peer: Peer, now: float) -> None:
        if not probe.tries:
            probe.key = next(self._keys)
        probe.tries += 1
        self._server.send(peer, wire.HEADER.pack(_INFO_REQUEST, 0, probe.key))
        self._due.set(probe, now + self._retry_seconds)

    def _time_is_up(self, probe: _Probe) -> None:
        entry, now = probe.entry, self._clock.seconds()
        peer, ago = self._guard.peer(probe.address, probe.route), now - probe.beat_at
        if entry and not entry.claim():
            self._forget(probe)  # It has expired, or been removed.
        elif probe.tries < _TRIES:
            self._try(probe, peer, now)
        elif entry is None:
            if not (self._settings.no_verify and self._entry(probe.socket)):
                self._server._refuse(peer, "heartbeat", UNANSWERED, ago=ago)
            self._forget(probe)
        elif probe.misses + 1 < _MISSED_POLLS:
            probe.tries, probe.misses = 0, probe.misses + 1
            began = now - _TRIES * self._retry_seconds
            self._due.set(probe, began + self._settings.poll)
        else:
            self._server._refuse(peer, "heartbeat", STOPPED_ANSWERING, ago=ago)
            self._registry.withdraw(entry)
            self._forget(probe)
