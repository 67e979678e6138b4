"""
Finding out whether a game server is real, and what it is playing.

A poll is one info request, sent up to three times under one random key. A
heartbeat starts a poll at once; otherwise they come at the polling interval.
"""

import os
import random
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any

import attrs

from gamelobby._lobby import Lobby
from gamelobby._text import display
from gamelobby.net import DatagramServer, Peer
from gamelobby.net._address import Network, within
from gamelobby.net._bounded import Bounded
from gamelobby.net._journal import Reason
from gamelobby.net._timing import Deadlines
from gamelobby.registry import Listing
from gamelobby.registry._listing import Detail
from gamelobby.registry._memory import Entry
from gamelobby.torque import _messages as messages
from gamelobby.torque import _wire as wire
from gamelobby.torque._index import PROTOCOL
from gamelobby.torque._messages import PLAIN_STRINGS, Type
from gamelobby.torque._settings import TorqueSettings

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

Socket = tuple[str, int]


@attrs.define(weakref_slot=False)
class _Probe:
    peer: Peer
    beat_at: float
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


@lru_cache(1024)
def _details(
    mission_type: bytes, regions: int, bots: int, cpu: int, status: int
) -> Mapping[str, Detail]:
    return MappingProxyType(
        {
            "mission_type": display(mission_type),
            "regions": regions,
            "bots": bots,
            "cpu_mhz": cpu,
            "dedicated": bool(status & messages.DEDICATED),
            "password": bool(status & messages.PASSWORD),
            "linux": bool(status & messages.LINUX),
        }
    )


def _describe(peer: Peer, info: messages.Info, old: Listing | None) -> Listing:
    return Listing(
        protocol=PROTOCOL,
        host=peer.host,
        port=peer.port,
        game=info.game_type,
        name=old.name if old else b"",
        version=b"%d" % info.version,
        status=old.status if old else b"",
        players=info.players,
        max_players=info.max_players,
        verified=True,
        hidden=info.private,
        details=_details(
            info.mission_type, info.regions, info.bots, info.cpu, info.status
        ),
        data=wire.encode_info(info),
    )


class Prober:
    def __init__(
        self, server: DatagramServer[Any], lobby: Lobby, settings: TorqueSettings
    ) -> None:
        self.settings = settings
        self._server = server
        self._clock = lobby.reactor
        self._registry = lobby.registry
        self._keys = _random_keys()
        self._listed: dict[Socket, _Probe] = {}
        self._candidates: Bounded[Socket, _Probe] = Bounded(_MAX_CANDIDATES)
        self._due: Deadlines[Socket] = Deadlines(self._clock, self._time_is_up)

    def start(self) -> None:
        """Take up polling the servers that were listed before a restart."""
        for entry in self._registry.entries():
            listing, claim = entry.listing, entry.claim()
            if not (claim and listing.protocol == PROTOCOL and listing.verified):
                continue
            socket = (listing.host, listing.port)
            if peer := self._server._peer_at(*socket):
                self._listed[socket] = _Probe(
                    peer, claim.deadline - self.settings.expiry
                )
                delay = self.settings.poll * random.uniform(0.5, 1)
                self._due.set(socket, self._clock.seconds() + delay)
        self._due.start()

    def stop(self) -> None:
        self._due.stop()

    def evict(self, network: Network) -> None:
        for socket in [each for each in self._candidates if within(each[0], network)]:
            self._forget(socket)

    def heartbeat(self, peer: Peer) -> None:
        socket, now = (peer.host, peer.port), self._clock.seconds()
        entry = self._entry(socket)
        claim = entry and entry.claim()
        if claim is None and socket in self._listed:
            self._forget(socket)
        probe = self._find(socket)
        if probe is None:
            probe = _Probe(peer, now)
            if oldest := self._candidates.put(socket, probe):
                self._due.discard(oldest[0])
            self._server._refuse(peer, "heartbeat", VERIFYING)
        probe.peer, probe.beat_at = peer, now
        if claim and (claim.listing.verified or self.settings.no_verify):
            assert entry is not None
            self._registry.renew(entry, claim, self.settings.expiry)
        elif self.settings.no_verify:
            unverified = Listing(
                protocol=PROTOCOL, host=peer.host, port=peer.port, game=b""
            )
            self._registry.publish(unverified, self.settings.expiry)
        if probe.tries:
            # Under the same key: a forged heartbeat must not void a true answer.
            self._ask(probe, Type.INFO_REQUEST, 0, probe.key)
        else:
            self._try(socket, probe, now)

    def info(self, response: messages.InfoResponse, peer: Peer) -> bool:
        socket, now = (peer.host, peer.port), self._clock.seconds()
        probe = self._find(socket)
        if probe is None or not probe.tries or response.key != probe.key:
            return False
        entry = self._entry(socket)
        claim = entry and entry.claim()
        if claim is None and socket in self._listed:
            return False  # It was removed while the request was on its way.
        if not (claim and response.body and claim.listing.data == response.body):
            old = entry.listing if entry else None
            listing = _describe(peer, wire.decode_info(response.body), old)
            if not self._publish(probe, listing):
                self._forget(socket)
                return True
            if (
                old
                and old.details.get("mission_type") != listing.details["mission_type"]
            ):
                probe.names_due = now
        if socket in self._candidates:
            self._listed[socket] = self._candidates.pop(socket)
        probe.tries = probe.misses = 0
        self._due.set(socket, now + self.settings.poll)
        if probe.names_due <= now:
            probe.names_key, probe.names_due = (
                next(self._keys),
                now + self.settings.poll / 2,
            )
            self._ask(probe, Type.PING_REQUEST, PLAIN_STRINGS, probe.names_key)
            self._ask(probe, Type.GAME_INFO_REQUEST, PLAIN_STRINGS, probe.names_key)
        return True

    def names(self, key: int, peer: Peer, **fields: Any) -> bool:
        """Take the name or the mission from a reply to the latest request."""
        socket = (peer.host, peer.port)
        probe, entry = self._listed.get(socket), self._entry(socket)
        claim = entry and entry.claim()
        if probe is None or claim is None or key != probe.names_key:
            return False
        if (listing := attrs.evolve(claim.listing, **fields)) != claim.listing:
            self._publish(probe, listing)
        return True

    def _publish(self, probe: _Probe, listing: Listing) -> bool:
        """Only a heartbeat puts off the deadline; an answer does not."""
        left = probe.beat_at + self.settings.expiry - self._clock.seconds()
        return left > 0 and self._registry.publish(listing, left) is not None

    def _find(self, socket: Socket) -> _Probe | None:
        return self._listed.get(socket) or self._candidates.get(socket)

    def _entry(self, socket: Socket) -> Entry | None:
        return self._registry.entry((PROTOCOL, socket[0], socket[1], b""))

    def _forget(self, socket: Socket) -> None:
        self._listed.pop(socket, None)
        self._candidates.pop(socket, None)
        self._due.discard(socket)

    def _ask(self, probe: _Probe, kind: Type, flags: int, key: int) -> None:
        self._server.send(probe.peer, wire.HEADER.pack(kind, flags, key))

    def _retry_seconds(self) -> float:
        return min(_RETRY_SECONDS, self.settings.poll / (_TRIES + 1))

    def _try(self, socket: Socket, probe: _Probe, now: float) -> None:
        if not probe.tries:
            probe.key = next(self._keys)
        probe.tries += 1
        self._ask(probe, Type.INFO_REQUEST, 0, probe.key)
        self._due.set(socket, now + self._retry_seconds())

    def _time_is_up(self, socket: Socket) -> None:
        probe, entry, now = (
            self._find(socket),
            self._entry(socket),
            self._clock.seconds(),
        )
        assert probe is not None
        if socket in self._listed and not (entry and entry.claim()):
            self._forget(socket)  # It has expired, or been removed.
        elif probe.tries < _TRIES:
            self._try(socket, probe, now)
        elif socket in self._candidates:
            if not self.settings.no_verify:
                self._give_up(probe, UNANSWERED)
            self._forget(socket)
        elif probe.misses + 1 < _MISSED_POLLS:
            probe.tries, probe.misses = 0, probe.misses + 1
            self._due.set(
                socket, now + self.settings.poll - _TRIES * self._retry_seconds()
            )
        else:
            assert entry is not None
            self._give_up(probe, STOPPED_ANSWERING)
            self._registry.withdraw(entry)
            self._forget(socket)

    def _give_up(self, probe: _Probe, reason: Reason) -> None:
        ago = self._clock.seconds() - probe.beat_at
        self._server._refuse(probe.peer, "heartbeat", reason, ago=ago)
