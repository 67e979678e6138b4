"""``/healthz`` and ``/metrics``. No label is ever a stranger's text."""

from collections.abc import Iterable, Mapping

import attrs
from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from gamelobby import __version__
from gamelobby._admin import health
from gamelobby.interfaces import IPart
from gamelobby.lobby import Lobby
from gamelobby.web._errors import HTTPError
from gamelobby.web._handlers import to_json
from gamelobby.web._request import Request

_OUTGOING = ("sent", "unsent")


class Monitoring:
    """The handlers for monitors. It is also a prometheus_client collector."""

    def __init__(self, lobby: Lobby, parts: Mapping[str, IPart]) -> None:
        self._lobby = lobby
        self._parts = parts
        self._process = ProcessCollector(namespace="gamelobby", registry=None)

    def healthz(self, request: Request) -> bytes:
        report = health(self._parts)
        request.setResponseCode(503 if report["status"] == "down" else 200)
        return to_json(request, report)

    def metrics(self, request: Request) -> bytes:
        if not request.visitor.trusted:
            raise HTTPError(403, "metrics are for the addresses that --trust names")
        request.setHeader(b"content-type", b"text/plain; version=0.0.4; charset=utf-8")
        return generate_latest(self)

    def collect(self) -> Iterable[Metric]:
        build = GaugeMetricFamily(
            "gamelobby_build_info", "Always 1; see the label.", labels=["version"]
        )
        build.add_metric([__version__], 1)
        yield build
        yield from self._lists()
        yield from self._traffic()
        for part in self._parts.values():
            for metric in part.metrics():
                metric.samples = [
                    s for s in metric.samples if not s.name.endswith("_created")
                ]
                yield metric
        yield from self._process.collect()

    def _lists(self) -> Iterable[Metric]:
        lobby = self._lobby
        listings = GaugeMetricFamily(
            "gamelobby_listings", "Games listed.", labels=["protocol"]
        )
        for protocol in sorted({*lobby.listeners, *lobby.registry.counts}):
            listings.add_metric([protocol], lobby.registry.counts[protocol])
        yield listings
        yield GaugeMetricFamily(
            "gamelobby_listed_players",
            "Players in listed games.",
            lobby.registry.players,
        )
        yield GaugeMetricFamily(
            "gamelobby_bans", "Ranges banned.", len(lobby.guard.bans)
        )
        refusals = CounterMetricFamily(
            "gamelobby_refusals", "Things refused.", labels=["protocol", "reason"]
        )
        for labels, count in sorted(lobby.guard.refusals.counts.items()):
            refusals.add_metric(labels, count)
        yield refusals

    def _traffic(self) -> Iterable[Metric]:
        labels = ["protocol", "direction", "outcome"]
        datagrams = CounterMetricFamily(
            "gamelobby_datagrams", "UDP datagrams.", labels=labels
        )
        size = CounterMetricFamily(
            "gamelobby_datagram_bytes", "UDP payload.", labels=labels
        )
        withheld = CounterMetricFamily(
            "gamelobby_withheld_bytes",
            "List bytes held back by budgets.",
            labels=labels[:1],
        )
        for name, traffic in self._lobby.guard.traffic.items():
            tallies = attrs.asdict(traffic, recurse=False)
            withheld.add_metric([name], tallies.pop("withheld").bytes)
            for outcome, tally in tallies.items():
                values = [name, "out" if outcome in _OUTGOING else "in", outcome]
                datagrams.add_metric(values, tally.count)
                size.add_metric(values, tally.bytes)
        return datagrams, size, withheld
