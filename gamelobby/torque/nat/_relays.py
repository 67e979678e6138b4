"""Who gets a relay, and for how long."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from gamelobby.interfaces import ILobby
from gamelobby.net import DatagramServer, Peer, Ranges, Reason, Socket, join_host_port
from gamelobby.tools import Deadlines, RateLimit, Shares
from gamelobby.torque._settings import TorqueSettings
from gamelobby.torque.nat import _reasons as reasons
from gamelobby.torque.nat._hosts import Hosts
from gamelobby.torque.nat._limits import shared_rate
from gamelobby.torque.nat._ports import RelayPorts
from gamelobby.torque.nat._relay import Relay, State, our_address
from gamelobby.torque.nat._side import Meter

HEARD = "request for a relay"

# However many ports there are, this bounds the descriptors and the memory.
_MAX_RELAYS = 512
# A relay that has not opened is closed after these times, by whether it was asked for.
_STANDBY_SECONDS = 11
_REQUESTED_SECONDS = 20
_LIFETIME_SECONDS = 12 * 3600
# A connected engine sends something every 4.5 s, so one this quiet has left.
_LEFT_SECONDS = 10
_LOOK_SECONDS = 0.5
# This is about what one player's game sends in ten seconds.
_MODEST_BYTES = 128 * 1024


class Relays:
    """
    All the relays, with the rules for granting and closing them.

    Open relays are saved. A game waits 73 s for a silent peer, so it carries on if the
    master is back on the same ports by then.

    :ivar counts: The relays that were ``granted`` and used, and the requests
        ``refused``.
    :ivar refusal: The latest refusal since the settings changed, if any.
    """

    def __init__(
        self,
        server: DatagramServer[Any],
        lobby: ILobby,
        hosts: Hosts,
        settings: TorqueSettings,
    ) -> None:
        clock = self._clock = lobby.reactor
        self.counts = Counter(granted=0, refused=0)
        self.refusal: Reason | None = None
        self.meter = Meter(
            settings,
            RateLimit(clock, settings.relay_rate, settings.relay_burst),
            shared_rate(clock, settings.relay_total_rate, _MODEST_BYTES),
        )
        self.ports = RelayPorts(lobby)
        self._server = server
        self._lobby = lobby
        self._hosts = hosts
        self._saved = lobby.saved_records("torque-relay")
        # These are by the asker and the host, oldest first.
        self._relays: dict[tuple[Peer, Peer], Relay] = {}
        self._looks: Deadlines[Relay] = Deadlines(clock, self._look_at)

    def __contains__(self, parties: tuple[Peer, Peer]) -> bool:
        return parties in self._relays

    @property
    def in_use(self) -> int:
        """How many relays are open."""
        return sum(relay.state is State.OPEN for relay in self._relays.values())

    @property
    def capacity(self) -> int:
        """How many relays there may be."""
        return min(_MAX_RELAYS, len(self._range) // 2)

    @property
    def _range(self) -> range:
        return self.meter.settings.relay_ports or range(0)

    def reconfigure(self, settings: TorqueSettings) -> None:
        meter = self.meter
        if settings.relay_ports != meter.settings.relay_ports:
            self.ports.trouble = ""
        if settings != meter.settings:
            self.refusal = None
        meter.settings = settings
        meter.each.rate, meter.each.burst = settings.relay_rate, settings.relay_burst
        meter.total.set_rate(settings.relay_total_rate)

    def start(self) -> None:
        self._saved.restore(self._restore)
        self._looks.start()

    def stop(self) -> None:
        self._looks.stop()
        for relay in list(self._relays.values()):
            self._discard(relay)

    def evict(self, ranges: Ranges[Any]) -> None:
        for relay in list(self._relays.values()):
            if any(side.party.host in ranges for side in relay.sides):
                self._close(relay, "banned")

    # Granting

    def stand_by(self, asker: Peer, host: Peer) -> Socket | None:
        """Keep a relay ready for an introduction, if one is spare. Say where it is."""
        if self._is_playing(asker, host):
            return None
        relay = self._grant(asker, host, requested=False)
        return relay.socket(relay.asker) if isinstance(relay, Relay) else None

    def request(self, asker: Peer, host: Peer) -> bool:
        """Give a relay to two parties who have been introduced, or say why not."""
        relay: Relay | Reason | None = self._relays.get((asker, host))
        if not isinstance(relay, Relay) or relay.state is State.OPEN:
            if self._is_playing(asker, host):
                return False
            relay = self._grant(asker, host, requested=True)
        if isinstance(relay, Relay):
            return relay.request()
        self.counts["refused"] += 1
        self.refusal = relay
        self._server.explain(asker, HEARD, relay)
        if relay is reasons.NO_RELAY:
            self._hosts.explain(host, HEARD, reasons.GUEST_WITHOUT_RELAY)
        return False

    def _is_playing(self, asker: Peer, host: Peer) -> bool:
        """Say whether two have a game, which a forged request must not disturb."""
        relay = self._relays.get((asker, host))
        heard_at = relay.heard_at.get(relay.asker) if relay else None
        return heard_at is not None and self._clock.seconds() < heard_at + _LEFT_SECONDS

    def _grant(self, asker: Peer, host: Peer, requested: bool) -> Relay | Reason:
        if old := self._relays.get((asker, host)):
            self._close(old, "the player is joining again")
        if not self.capacity:
            return reasons.NO_RELAY
        if not (our_address(asker) and our_address(host)):
            return reasons.RELAY_UNADDRESSED
        if refusal := self._make_room(asker, host, requested):
            return refusal
        relay = self._add(asker, host)
        # The host's side goes first, since some ports may be resting for that host.
        for side in (relay.host, relay.asker):
            if not self.ports.bind(side, self.ports.shuffled(self._range)):
                self._discard(relay)
                return reasons.RELAYS_FULL
        return relay

    def _add(self, asker: Peer, host: Peer) -> Relay:
        relay = self._relays[asker, host] = Relay(
            self._server,
            self._lobby,
            self.meter,
            (asker, host),
            self._hosts.includes,
            self._opened,
        )
        self._looks.set(relay, relay.began + _LOOK_SECONDS)
        return relay

    def _make_room(self, asker: Peer, host: Peer, requested: bool) -> Reason | None:
        """See that each limit allows one more relay, or return why one does not."""
        settings, relays = self.meter.settings, self._relays.items()
        own = [relay for (each, _), relay in relays if each.origin == asker.origin]
        is_at_quota = len(own) >= settings.max_address_relays and not asker.trusted
        if is_at_quota and not self._displace(own):
            return reasons.RELAY_QUOTA
        # Only a player who is known to need a relay may cost another one's game.
        parties = (asker, host) if requested else ()
        same = [relay for (_, each), relay in relays if each == host]
        if len(same) >= settings.max_host_relays and not self._displace(same, parties):
            return reasons.HOST_RELAYS_FULL
        every = list(self._relays.values())
        if len(every) >= self.capacity and not self._displace(every, parties):
            return reasons.RELAYS_FULL
        return None

    def _displace(self, relays: Sequence[Relay], parties: Sequence[Peer] = ()) -> bool:
        """
        Close one of *relays* to make room, and say whether one could be closed.

        The first to go is the oldest whose asker has not said hello, as a forged one
        never does, and the next is the oldest that is not open. Only then is it a game:
        the newest of an origin that has two more than one of the *parties*. So a forged
        request can end one game, but the next takes the place of that request.
        """
        if unopened := [relay for relay in relays if relay.state is not State.OPEN]:
            rival = min(unopened, key=lambda relay: relay.asker.peer is not None)
            self._close(rival, "displaced", reasons.RELAY_DISPLACED)
            return True
        for role, party in enumerate(parties):
            origins, shares = [x.sides[role].party.origin for x in relays], Shares()
            for origin in origins:
                shares.add(origin)
            if shares.is_owed_room(party.origin):
                newest = dict(zip(origins, relays, strict=True))[shares.greediest()]
                self._close(newest, "displaced", reasons.RELAY_DISPLACED)
                return True
        return False

    # Closing

    def _look_at(self, relay: Relay) -> None:
        now = self._clock.seconds()
        self._looks.set(relay, now + _LOOK_SECONDS)
        relay.notice_traffic()
        match relay.state:
            case State.OPEN:
                silence = now - min(relay.heard_at.values())
                if silence >= self.meter.settings.relay_silence:
                    self._close(relay, "silent")
                elif now >= relay.began + _LIFETIME_SECONDS:
                    self._close(relay, "too old", reasons.RELAY_TOO_OLD)
            case State.REQUESTED if now >= relay.began + _REQUESTED_SECONDS:
                self._close_unused(relay)
            case State.STANDING_BY | State.CHOSEN if (
                now >= relay.began + _STANDBY_SECONDS
            ):
                self._discard(relay)
            case _:
                relay.repeat()

    def _close_unused(self, relay: Relay) -> None:
        if relay.asker.peer and not relay.host.peer:
            self._close(relay, "one hello", reasons.RELAY_HALF_GREETED, "the host")
        elif relay.host.peer:
            self._close(relay, "one hello", reasons.RELAY_HALF_GREETED, "you")
        else:
            self._close(relay, "no hello", reasons.RELAY_UNGREETED)

    def _close(
        self, relay: Relay, why: str, reason: Reason | None = None, detail: str = ""
    ) -> None:
        """Close a relay. If it was wanted, log *why* and tell the asker *reason*."""
        self._discard(relay)
        if relay.state is State.OPEN:
            self._saved.delete(relay.host.port)
            self.ports.rest(relay.host)
        if relay.state is not State.STANDING_BY:
            self._log(relay, "Relay closed from {asker} to {host}: {why}", why=why)
            if reason:
                self._server.explain(relay.asker.party, HEARD, reason, detail)

    def _discard(self, relay: Relay) -> None:
        del self._relays[relay.asker.party, relay.host.party]
        self._looks.discard(relay)
        for side in relay.sides:
            self.ports.release(side)

    def _log(self, relay: Relay, line: str, **fields: str) -> None:
        asker, host = (join_host_port(*side.party.socket) for side in relay.sides)
        origin = relay.asker.party.origin
        self._lobby.activity.info(origin, line, asker=asker, host=host, **fields)

    # Across restarts

    def _opened(self, relay: Relay) -> None:
        self.counts["granted"] += 1
        self._log(relay, "Relay opened from {asker} to {host}")
        record = [
            {
                "port": side.port,
                "party": [*side.party.socket, side.party.local],
                "peer": [*side.peer.socket, side.peer.local],
            }
            for side in relay.sides
            if side.peer
        ]
        self._saved.put(relay.host.port, record, relay.began + _LIFETIME_SECONDS)

    def _restore(self, key: str, record: Any, deadline: float) -> None:
        self._saved.delete(key)
        asker, host = (self._server.peer_at(*side["party"]) for side in record)
        if not (asker and host) or asker.banned or host.banned:
            return
        relay = self._add(asker, host)
        relay.began = deadline - _LIFETIME_SECONDS
        for side, saved in zip(relay.sides, record, strict=True):
            if saved["port"] in self._range and self.ports.bind(side, [saved["port"]]):
                side.peer = side.peer_at(*saved["peer"])
        if relay.asker.peer and relay.host.peer:
            relay.open()
        else:
            self._discard(relay)
