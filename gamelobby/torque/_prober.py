"""
Finding out whether a game server is real, and what it is playing.

A poll is one info request, sent up to three times under one random key. A heartbeat
starts a poll at once; otherwise polls come at the polling interval.
"""

from typing import Any

import attrs

from gamelobby.interfaces import ILobby
from gamelobby.net import (
    DatagramServer,
    Peer,
    Ranges,
    Scope,
    Socket,
    join_host_port,
    scope_of,
)
from gamelobby.registry import Listing
from gamelobby.tools import Deadlines, FairTable, Subscribers
from gamelobby.torque import _messages as messages
from gamelobby.torque import _reasons as reasons
from gamelobby.torque import _wire as wire
from gamelobby.torque._listing import PROTOCOL, describe
from gamelobby.torque._messages import PLAIN_STRINGS, Type
from gamelobby.torque._settings import TorqueSettings

TRIES = 3
RETRY_SECONDS = 2

_MISSED_POLLS = 3
# The most servers that may wait to be verified. A real one waits for one round trip.
_MAX_CANDIDATES = 8192


@attrs.define(eq=False)
class Probe:
    """What the master knows of one game server, beyond its listing."""

    peer: Peer
    #: When its latest heartbeat came.
    beat_at: float
    #: Its listing's id. It is 0 until the server has answered its first poll.
    id: int = 0
    #: The hash of its last answer, by which one with no news is known.
    answer_hash: int | None = None
    #: The key of the current poll, and how many requests have carried it, if any.
    key: int = 0
    tries: int = 0
    #: How many polls in a row it has not answered.
    misses: int = 0
    #: The key of the latest requests for its name and mission, and when to ask again.
    names_key: int | None = None
    names_due: float = 0
    #: What the latest port check found, and when the next may begin.
    reachable: bool | None = None
    check_due: float = 0


class Prober:
    """
    The part of the master that turns heartbeats into listings, and keeps them true.

    A heartbeat can be forged, so a server is listed only once it has returned a key
    that was sent to it. Each server has one :class:`Probe`.

    :ivar local: The verified servers whose addresses are not public.
    :ivar described: Told a probe and its invite code, when its answer has changed.
    :ivar answering: Told a probe about once in each polling interval, when its server
        has just answered.
    :ivar forgotten: Told a probe whose server was listed, and no longer is.
    """

    def __init__(
        self, server: DatagramServer[Any], lobby: ILobby, settings: TorqueSettings
    ) -> None:
        self.local: set[Socket] = set()
        self.described: Subscribers[[Probe, bytes]] = Subscribers()
        self.answering: Subscribers[[Probe]] = Subscribers()
        self.forgotten: Subscribers[[Probe]] = Subscribers()
        self.settings = settings
        self._server = server
        self._clock = lobby.reactor
        self._lobby = lobby
        self._registry = lobby.registry
        self._random = lobby.random
        self._verified: dict[Socket, Probe] = {}
        self._candidates: FairTable[Socket, Probe] = FairTable(_MAX_CANDIDATES)
        # The address of ours that each server contacted. After a restart, its NAT
        # lets a poll through only from there.
        self._contacted = lobby.saved_records("torque-route")
        self._due: Deadlines[Probe] = Deadlines(self._clock, self._time_is_up)

    @property
    def _retry_seconds(self) -> float:
        return min(RETRY_SECONDS, self.settings.poll / (TRIES + 1))

    def start(self) -> None:
        """Take up polling the servers that were listed before a restart."""
        contacted: dict[str, str] = {}
        self._contacted.restore(lambda key, local, _: contacted.update({key: local}))
        # An older state file has one record for all that contacted the same address.
        usual = contacted.get("usual", "")
        for id in self._registry.own_ids(PROTOCOL):
            listing, deadline = self._registry.own(id), self._registry.deadline(id)
            if listing and deadline and listing.verified:
                key = join_host_port(listing.host, listing.port)
                self._resume(id, listing, deadline, contacted.pop(key, usual))
        for stale in contacted:
            self._contacted.delete(stale)
        self._due.start()

    def _resume(self, id: int, listing: Listing, deadline: float, local: str) -> None:
        socket = (listing.host, listing.port)
        if (peer := self._server.peer_at(*socket, local)) is None:
            return
        beat_at = deadline - self.settings.expiry
        probe = Probe(peer, beat_at, id)
        if isinstance(reachable := listing.details.get("reachable"), bool):
            probe.reachable = reachable
        delay = self.settings.poll * self._random.uniform(0.5, 1)
        self._due.set(probe, self._clock.seconds() + delay)
        self._keep(probe)

    def stop(self) -> None:
        self._due.stop()

    def evict(self, ranges: Ranges[Any]) -> None:
        """Stop verifying the servers in *ranges*. The registry removes the others."""
        for probe in list(self._candidates.values()):
            if probe.peer.host in ranges:
                self._forget(probe)

    def find(self, socket: Socket) -> Probe | None:
        """Return the probe of a server that this node has verified and still lists."""
        probe = self._verified.get(socket)
        return probe if probe and self._registry.own(probe.id) else None

    # What servers send

    def heartbeat(self, peer: Peer) -> None:
        probe, now = self._verified.get(peer.socket), self._clock.seconds()
        if not (probe and self._registry.renew(probe.id, self.settings.expiry)):
            if probe:
                self._forget(probe)
            probe = self._candidate(peer, now)
        probe.peer, probe.beat_at = peer, now
        if probe.tries:
            # The key stays, since a forged heartbeat must not void a true answer.
            self._server.send(peer, wire.info_request(probe.key))
        else:
            self._ask(probe, now)

    def info(self, response: messages.InfoResponse, peer: Peer) -> bool:
        probe = self._verified.get(peer.socket) or self._candidates.get(peer.socket)
        if probe is None or not probe.tries or response.key != probe.key:
            return False
        is_news = hash(response.body) != probe.answer_hash
        if is_news and not self._take(probe, response.body):
            self._forget(probe)
            return True
        now = self._clock.seconds()
        probe.key = probe.tries = probe.misses = 0
        self._due.set(probe, now + self.settings.poll)
        if probe.names_due <= now:
            self._ask_for_names(probe, now)
            self.answering.tell(probe)
        return True

    def names(self, response: messages.Description, peer: Peer) -> bool:
        probe = self._verified.get(peer.socket)
        own = self._registry.own(probe.id) if probe else None
        if probe is None or own is None or response.key != probe.names_key:
            return False
        name = response.fields.get("name", own.name)
        mission = response.fields.get("mission", own.status)
        if (name, mission) != (own.name, own.status):
            self._publish(probe, attrs.evolve(own, name=name, status=mission))
        return True

    # Polling

    def _candidate(self, peer: Peer, now: float) -> Probe:
        """Return the probe for a server that is not verified."""
        if (probe := self._candidates.get(peer.socket)) is None:
            probe = Probe(peer, now)
            self._server.explain(peer, "heartbeat", reasons.VERIFYING)
            for _, evicted in self._candidates.put(peer.socket, probe, peer.origin):
                self._push_out(evicted, now)
        own, settings = self._registry.own(self._id(peer.socket)), self.settings
        if own and (own.verified or settings.no_verify):
            self._registry.publish(own, settings.expiry)
        elif settings.no_verify and self._lobby.allows_game(b""):
            unverified = Listing(
                protocol=PROTOCOL, host=peer.host, port=peer.port, game=b""
            )
            self._registry.publish(unverified, settings.expiry)
        return probe

    def _push_out(self, probe: Probe, now: float) -> None:
        self._due.discard(probe)
        has_others = self._candidates.shares[probe.peer.origin]
        self._server.explain(
            probe.peer,
            "heartbeat",
            reasons.TOO_MANY_HEARTBEATS if has_others else reasons.TOO_MANY_NEWCOMERS,
            ago=now - probe.beat_at,
        )

    def _ask(self, probe: Probe, now: float) -> None:
        """Send the next request of the current poll, or the first of a new one."""
        if not probe.tries:
            probe.key = self._random.getrandbits(32)
        probe.tries += 1
        self._server.send(probe.peer, wire.info_request(probe.key))
        self._due.set(probe, now + self._retry_seconds)

    def _ask_for_names(self, probe: Probe, now: float) -> None:
        """Ask once for the name and the mission, which a server need not give."""
        probe.names_key = key = self._random.getrandbits(32)
        probe.names_due = now + self.settings.poll / 2
        for kind in (Type.PING_REQUEST, Type.GAME_INFO_REQUEST):
            self._server.send(probe.peer, wire.HEADER.pack(kind, PLAIN_STRINGS, key))

    def _time_is_up(self, probe: Probe) -> None:
        now = self._clock.seconds()
        peer, ago = probe.peer, now - probe.beat_at
        if probe.id and not self._registry.own(probe.id):
            self._forget(probe)  # Its listing has expired, or been removed.
        elif probe.tries < TRIES:
            self._ask(probe, now)
        elif not probe.id:
            if not (self.settings.no_verify and self._id(peer.socket)):
                self._server.explain(peer, "heartbeat", reasons.UNANSWERED, ago=ago)
            self._forget(probe)
        elif probe.misses + 1 < _MISSED_POLLS:
            probe.tries, probe.misses = 0, probe.misses + 1
            began = now - TRIES * self._retry_seconds
            self._due.set(probe, began + self.settings.poll)
        else:
            self._registry.withdraw(probe.id, reasons.STOPPED_ANSWERING)
            self._forget(probe)

    def _keep(self, probe: Probe) -> None:
        """Count a server among the verified ones."""
        socket = probe.peer.socket
        self._candidates.pop(socket)
        self._verified[socket] = probe
        self._contacted.put(join_host_port(*socket), probe.peer.local)
        if scope_of(socket[0]) is not Scope.PUBLIC:
            self.local.add(socket)

    def _forget(self, probe: Probe) -> None:
        socket = probe.peer.socket
        self._candidates.pop(socket)
        self._due.discard(probe)
        if self._verified.pop(socket, None):
            self._contacted.delete(join_host_port(*socket))
            self.local.discard(socket)
            self.forgotten.tell(probe)

    # Keeping the listing

    def mark(self, probe: Probe, reachable: bool | None) -> None:
        """Say in a server's listing whether strangers can reach it."""
        if reachable is not probe.reachable:
            probe.reachable = reachable
            if own := self._registry.own(probe.id):
                self._publish_info(probe, wire.decode_info(own.data))

    def _take(self, probe: Probe, body: bytes) -> bool:
        """List what a server has answered. Say whether it is listed now."""
        if probe.id and not self._registry.own(probe.id):
            return False  # It was removed while the request was on its way.
        info = wire.decode_info(body)
        if (id := self._publish_info(probe, info)) is None:
            return False
        is_new, probe.id, probe.answer_hash = not probe.id, id, hash(body)
        if is_new:
            self._keep(probe)
        self.described.tell(probe, info.invite_code)
        return True

    def _publish_info(self, probe: Probe, info: messages.Info) -> int | None:
        socket, encoding = probe.peer.socket, self._lobby.text_encoding
        old = self._registry.get(self._id(socket), hidden=True)
        listing = describe(socket, info, old, encoding, probe.reachable)
        return self._publish(probe, listing)

    def _publish(self, probe: Probe, listing: Listing) -> int | None:
        """Publish *listing* without putting off its deadline, as only heartbeats do."""
        left = probe.beat_at + self.settings.expiry - self._clock.seconds()
        return self._registry.publish(listing, left) if left > 0 else None

    def _id(self, socket: Socket) -> int:
        return self._registry.lookup(PROTOCOL, *socket) or 0
