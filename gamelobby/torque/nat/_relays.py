"""Who gets a relay, and for how long."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from gamelobby.interfaces import ILobby
from gamelobby.net import (
    DatagramServer,
    Network,
    Peer,
    Reason,
    Socket,
    join_host_port,
    within,
)
from gamelobby.registry import HOSTED
from gamelobby.tools import Deadlines, Shares
from gamelobby.torque._settings import TorqueSettings
from gamelobby.torque.nat import _reasons as reasons
from gamelobby.torque.nat import _wire as wire
from gamelobby.torque.nat._hosts import Hosts
from gamelobby.torque.nat._limits import SharedRate
from gamelobby.torque.nat._ports import RelayPorts
from gamelobby.torque.nat._relay import Meter, Relay, State

HEARD = "request for a relay"

# However many ports there are, this bounds the descriptors and the memory.
_MAX_RELAYS = 512
_HELLO_SECONDS = 20
_LIFETIME_SECONDS = 12 * 3600
# The engine repeats its request every 3 s. One that comes much sooner is a duplicate.
_ROUND_SECONDS = 2
# A connected engine sends something every 4.5 s, so one this quiet has left.
_LEFT_SECONDS = 10
_LOOK_SECONDS = 1
# This is about what one player's game sends in ten seconds.
_MODEST_BYTES = 128 * 1024


class Relays:
    """
    All the relays, with the rules for granting and closing them.

    A relay is the last resort of two parties whose routers let no punch through.

    :ivar counts: The relays that were ``granted``, and the requests ``refused``.
    """

    def __init__(
        self,
        server: DatagramServer[Any],
        lobby: ILobby,
        hosts: Hosts,
        settings: TorqueSettings,
    ) -> None:
        self.counts = Counter(granted=0, refused=0)
        self.meter = Meter(
            settings, SharedRate(settings.relay_total_rate, _MODEST_BYTES)
        )
        self.ports = RelayPorts(lobby)
        self._server = server
        self._lobby = lobby
        self._clock = lobby.reactor
        self._hosts = hosts
        # These are by the asker's and the host's socket, oldest first.
        self._relays: dict[tuple[Socket, Socket], Relay] = {}
        self._looks: Deadlines[Relay] = Deadlines(self._clock, self._look_at)

    def __len__(self) -> int:
        return len(self._relays)

    @property
    def capacity(self) -> int:
        """How many relays there may be."""
        return min(_MAX_RELAYS, len(self.meter.settings.relay_ports or ()) // 2)

    def reconfigure(self, settings: TorqueSettings) -> None:
        if settings.relay_ports != self.meter.settings.relay_ports:
            self.ports.trouble = ""
        self.meter.settings = settings
        self.meter.total.rate = settings.relay_total_rate

    def start(self) -> None:
        self._looks.start()

    def stop(self) -> None:
        for relay in list(self._relays.values()):
            self._close(relay, "the server is stopping")
        self._looks.stop()

    def evict(self, network: Network) -> None:
        for relay in list(self._relays.values()):
            if any(within(side.party.host, network) for side in relay.sides):
                self._close(relay, "banned")

    def request(self, asker: Peer, host: Peer) -> bool:
        """Give a relay to two parties who have been introduced, or say why not."""
        now = self._clock.seconds()
        relay = self._relays.get((asker.socket, host.socket))
        if relay and not relay.asker.heard:
            # The request is the engine's only way to retry a lost hello.
            if now < relay.round_began + _ROUND_SECONDS:
                return False
            self._begin_round(relay)
            return True
        if relay:
            if now < relay.heard_at[relay.asker] + _LEFT_SECONDS:
                return False  # A late or forged request must not disturb the game.
            self._close(relay, "the player is joining again")
        if refusal := self._make_room(asker, host) or self._grant(asker, host):
            self.counts["refused"] += 1
            self._server.explain(asker, HEARD, refusal)
            if refusal is reasons.NO_RELAY:
                self._hosts.explain(host, HEARD, reasons.GUEST_WITHOUT_RELAY)
        return refusal is None

    def _make_room(self, asker: Peer, host: Peer) -> Reason | None:
        """See that the limits allow one more relay, or return why they do not."""
        settings, relays = self.meter.settings, list(self._relays.values())
        if not self.capacity:
            return reasons.NO_RELAY
        if not (_our_address(asker) and _our_address(host)):
            return reasons.RELAY_UNADDRESSED
        held = sum(relay.asker.party.origin == asker.origin for relay in relays)
        if held >= settings.max_address_relays and not asker.trusted:
            return reasons.RELAY_QUOTA
        same_host = [each for each in relays if each.host.party.socket == host.socket]
        if len(same_host) >= settings.max_host_relays:
            rivals, refusal = same_host, reasons.HOST_RELAYS_FULL
        elif len(relays) >= self.capacity:
            rivals, refusal = relays, reasons.RELAYS_FULL
        else:
            return None
        if (rival := self._rival(rivals, (asker, host))) is None:
            return refusal
        self._close(rival, "displaced", reasons.RELAY_DISPLACED)
        return None

    def _rival(self, relays: Sequence[Relay], parties: Sequence[Peer]) -> Relay | None:
        """
        Return the relay that must make room for two parties, if any must.

        That is one whose hellos are overdue, or else the newest of an origin that has
        at least two more than theirs. No open relay is taken while another awaits its
        hellos, so forged requests cannot close one after another.
        """
        overdue = self._clock.seconds() - _ROUND_SECONDS
        greeting = [relay for relay in relays if relay.state is State.GREETING]
        if greeting and greeting[0].began < overdue:
            return greeting[0]
        for role, party in enumerate(parties):
            shares = Shares()
            for relay in relays:
                shares.add(relay.sides[role].party.origin)
            if shares.is_owed_room(party.origin):
                greediest = shares.greediest()
                for relay in reversed(greeting or relays):
                    if relay.sides[role].party.origin == greediest:
                        return relay
        return None

    def _grant(self, asker: Peer, host: Peer) -> Reason | None:
        ports = self.meter.settings.relay_ports or range(0)
        relay = Relay(self._lobby, self.meter, asker, host, self._may_connect)
        # The host's side goes first, since some ports may be resting for that host.
        if not all(self.ports.bind(side, ports) for side in (relay.host, relay.asker)):
            self.ports.release(relay.host)
            return reasons.RELAYS_FULL
        self.counts["granted"] += 1
        self._relays[asker.socket, host.socket] = relay
        self._looks.set(relay, relay.began + _LOOK_SECONDS)
        self._log(relay, "Relay opened from {asker} to {host}")
        self._begin_round(relay)
        return None

    def _may_connect(self, peer: Peer) -> bool:
        return not self._hosts.includes(peer)

    def _begin_round(self, relay: Relay) -> None:
        relay.begin_round(self._clock.seconds())
        for side in relay.sides:
            socket = (_our_address(side.party), self.ports.number(side))
            self._server.send(side.party, wire.greet_this_relay(side.role, socket))

    def _look_at(self, relay: Relay) -> None:
        now, silence = self._clock.seconds(), self.meter.settings.relay_silence
        relay.notice_traffic(now)
        match relay.state:
            case State.GREETING if now >= relay.began + _HELLO_SECONDS:
                self._close_ungreeted(relay)
            case State.OPEN if now >= min(relay.heard_at.values()) + silence:
                self._close(relay, "silent")
            case State.OPEN if now >= relay.began + _LIFETIME_SECONDS:
                self._close(relay, "too old", reasons.RELAY_TOO_OLD)
            case _:
                self._looks.set(relay, now + _LOOK_SECONDS)

    def _close_ungreeted(self, relay: Relay) -> None:
        if relay.asker.peer:
            self._close(relay, "one hello", reasons.RELAY_HALF_GREETED, "the host")
        elif relay.host.peer:
            self._close(relay, "one hello", reasons.RELAY_HALF_GREETED, "you")
        else:
            self._close(relay, "no hello", reasons.RELAY_UNGREETED)

    def _close(
        self, relay: Relay, why: str, reason: Reason | None = None, detail: str = ""
    ) -> None:
        """Close a relay, saying *why* in the log and any *reason* to the asker."""
        asker = relay.asker.party
        del self._relays[asker.socket, relay.host.party.socket]
        self._looks.discard(relay)
        for side in relay.sides:
            side.forget_peer()
            self.ports.release(side)
        if reason:
            self._server.explain(asker, HEARD, reason, detail)
        self._log(relay, "Relay closed from {asker} to {host}: {why}", why=why)

    def _log(self, relay: Relay, line: str, **fields: str) -> None:
        asker, host = (join_host_port(*side.party.socket) for side in relay.sides)
        origin = relay.asker.party.origin
        self._lobby.activity.info(origin, line, asker=asker, host=host, **fields)


def _our_address(party: Peer) -> str:
    """Return the IPv4 address at which a party reaches this machine, if it has one."""
    address = party.view.show(HOSTED) or ""
    return "" if ":" in address else address
