"""The master's side of OpenMBU's NAT traversal, as one object."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from gamelobby.interfaces import Answer, Health, ILobby
from gamelobby.net import DatagramServer, Peer, Ranges, Reason
from gamelobby.torque._messages import InfoResponse
from gamelobby.torque._prober import Prober
from gamelobby.torque._settings import TorqueSettings
from gamelobby.torque.nat import _reasons as reasons
from gamelobby.torque.nat import _wire as wire
from gamelobby.torque.nat._hosts import Hosts
from gamelobby.torque.nat._introductions import Introductions
from gamelobby.torque.nat._invites import Invites
from gamelobby.torque.nat._limits import RequestLimit
from gamelobby.torque.nat._proxy import Proxy
from gamelobby.torque.nat._relays import Relays

# What the operator is told after a player has been refused a relay.
_CURES: dict[Reason | None, str] = {
    reason: f"a player needed a relay and got none; {cure}"
    for reason, cure in {
        reasons.NO_RELAY: "set --torque-relay-ports",
        reasons.RELAYS_FULL: "widen --torque-relay-ports",
        reasons.RELAY_UNADDRESSED: "set --public-address",
        reasons.RELAY_QUOTA: "raise --torque-max-address-relays",
        reasons.HOST_RELAYS_FULL: "raise --torque-max-host-relays",
    }.items()
}


class Traversal:
    """
    The four services by which an OpenMBU player gets into a game.

    A player browses through the :class:`Proxy` or looks up a code in :class:`Invites`,
    is brought to the host by :class:`Introductions`, and falls back on :class:`Relays`.
    This class hands each its messages, and reports on them all to the operator.
    """

    def __init__(
        self,
        server: DatagramServer[Any],
        lobby: ILobby,
        prober: Prober,
        settings: TorqueSettings,
    ) -> None:
        clock = lobby.reactor
        self._settings = settings
        self._hosts = hosts = Hosts(server, lobby, prober)
        # A join takes up to seven requests, of which five are for a relay.
        limit = RequestLimit(clock, burst=64, rate=2, total_rate=2000)
        self._proxy = Proxy(server, lobby, hosts)
        self._invites = Invites(server, clock, prober, hosts, limit)
        self._relays = Relays(server, lobby, hosts, settings)
        self._introductions = Introductions(server, lobby, hosts, self._relays, limit)
        timers = (self._proxy.due, self._invites.due)
        self._with_timers = (*timers, self._introductions, self._relays)

    def start(self) -> None:
        for each in self._with_timers:
            each.start()

    def stop(self) -> None:
        for each in self._with_timers:
            each.stop()

    def reconfigure(self, settings: TorqueSettings) -> None:
        self._settings = settings
        self._relays.reconfigure(settings)

    def evict(self, ranges: Ranges[Any]) -> None:
        """End the relays of banned ranges. The others check before each send."""
        self._relays.evict(ranges)

    def handle(self, message: object, peer: Peer) -> bool | None:
        """Act on a message, or return ``False`` if it is to be counted as ignored."""
        if self._settings.no_nat or ":" in peer.host:
            return False
        match message:
            case wire.ProxyRequest():
                return self._proxy.ask(message, peer)
            case wire.HostAnswer():
                return self._proxy.answer(message, peer)
            case InfoResponse():
                return self._introductions.host_is_there(message, peer)
            case wire.Acceptance():
                return self._introductions.accept(message, peer)
            case wire.InviteRequest() | wire.JoinRequest() | wire.RelayRequest() if (
                self._hosts.includes(peer)
            ):
                port = str(peer.port)
                self._hosts.explain(
                    peer, "request to join", reasons.ASKER_IS_HOST, port
                )
            case wire.InviteRequest():
                self._invites.look_up(message, peer)
                return True
            case wire.JoinRequest():
                return self._introductions.join(message, peer)
            case wire.RelayRequest():
                return self._introductions.ask_for_relay(message, peer)
        return False

    # What the operator sees

    def health(self) -> Health:
        trouble = self._relays.ports.trouble
        return Health("degraded", "cannot open a relay port") if trouble else Health()

    def metrics(self) -> Iterator[Metric]:
        relays, meter = self._relays, self._relays.meter
        for name, text, counts in (
            ("proxy_queries", "Queries by proxy.", self._proxy.counts),
            ("invite_lookups", "Invite codes looked up.", self._invites.counts),
            ("introductions", "Requests to join.", self._introductions.counts),
            ("relay_requests", "Requests for a new relay.", relays.counts),
            ("relay_drops", "Datagrams that relays did not carry.", meter.dropped),
        ):
            family = CounterMetricFamily(
                f"gamelobby_torque_{name}", text, labels=["outcome"]
            )
            for outcome, count in counts.items():
                family.add_metric([outcome], count)
            yield family
        yield GaugeMetricFamily("gamelobby_torque_relays", "Relays now.", relays.in_use)
        yield CounterMetricFamily(
            "gamelobby_torque_relayed_datagrams", "Datagrams relayed.", meter.datagrams
        )
        yield CounterMetricFamily(
            "gamelobby_torque_relayed_bytes", "Bytes relayed.", meter.bytes
        )

    def status(self) -> Answer:
        """Return the master's lines of ``admin status``."""
        relays, meter = self._relays, self._relays.meter
        data = {
            "nat": not self._settings.no_nat,
            "proxy_queries": dict(self._proxy.counts),
            "invite_lookups": dict(self._invites.counts),
            "introductions": dict(self._introductions.counts),
            "relay_requests": dict(relays.counts),
            "relays": relays.in_use,
            "max_relays": relays.capacity,
            "relayed_datagrams": meter.datagrams,
            "relayed_bytes": meter.bytes,
            "relay_trouble": relays.ports.trouble or _CURES.get(relays.refusal),
        }
        return Answer(data, lambda data: "\n".join(_status_lines(data)))


def _status_lines(data: Mapping[str, Any]) -> Iterator[str]:
    def counts(key: str) -> str:
        return ", ".join(f"{count} {what}" for what, count in data[key].items())

    if not data["nat"]:
        yield "NAT traversal: off"
    else:
        yield f"queries by proxy: {counts('proxy_queries')}"
        yield f"invite codes: {counts('invite_lookups')}"
        yield f"introductions: {counts('introductions')}"
    room = f"of {data['max_relays']}" if data["max_relays"] else "(no relay ports)"
    yield (
        f"relays: {data['relays']} {room}; {counts('relay_requests')};"
        f" {data['relayed_bytes']} bytes in {data['relayed_datagrams']} datagrams"
    )
    if data["relay_trouble"]:
        yield f"relay trouble: {data['relay_trouble']}"
