"""``/healthz`` and ``/metrics``. No label is ever a stranger's text."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, cast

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


def _family(kind: Any, name: str, text: str, values: Any, *labels: str) -> Metric:
    """Make a metric from one number, or from a number for each tuple of *labels*."""
    family = kind(f"gamelobby_{name}", text, labels=labels)
    for key, value in values.items() if labels else [((), values)]:
        family.add_metric(key, value)
    return cast(Metric, family)


gauge = partial(_family, GaugeMetricFamily)
counter = partial(_family, CounterMetricFamily)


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
        lobby, registry = self._lobby, self._lobby.registry
        protocols = sorted({*lobby.listeners, *registry.counts})
        listings = {(x,): registry.counts[x] for x in protocols}
        build, refusals = {(__version__,): 1}, lobby.guard.refusals.counts
        yield gauge("build_info", "Always 1; see the label.", build, "version")
        yield gauge("listings", "Games listed.", listings, "protocol")
        yield gauge("listed_players", "Players in listed games.", registry.players)
        yield gauge("bans", "Ranges banned.", len(lobby.guard.bans))
        yield counter("refusals", "Things refused.", refusals, "protocol", "reason")
        yield from self._traffic()
        for part in self._parts.values():
            for metric in part.metrics():
                metric.samples = [
                    s for s in metric.samples if not s.name.endswith("_created")
                ]
                yield metric
        yield from self._process.collect()

    def _traffic(self) -> Iterable[Metric]:
        counts, sizes, withheld = {}, {}, {}
        for name, traffic in self._lobby.guard.traffic.items():
            tallies = attrs.asdict(traffic, recurse=False)
            withheld[name,] = tallies.pop("withheld").bytes
            for outcome, tally in tallies.items():
                key = name, "out" if outcome in _OUTGOING else "in", outcome
                counts[key], sizes[key] = tally.count, tally.bytes
        labels = "protocol", "direction", "outcome"
        yield counter("datagrams", "UDP datagrams.", counts, *labels)
        yield counter("datagram_bytes", "UDP payload.", sizes, *labels)
        yield counter(
            "withheld_bytes", "List bytes held back by budgets.", withheld, "protocol"
        )
