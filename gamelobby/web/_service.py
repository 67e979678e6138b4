"""The HTTP service: its routes and its metrics."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from twisted.application.service import MultiService
from twisted.internet.defer import Deferred, gatherResults

from gamelobby._lobby import Lobby
from gamelobby.interfaces import Health, IPart
from gamelobby.net._part import Part
from gamelobby.web._events import Events
from gamelobby.web._games import Games
from gamelobby.web._history import History
from gamelobby.web._levels import Levels
from gamelobby.web._pages import Pages
from gamelobby.web._ports import Ports
from gamelobby.web._routing import Folder, Route
from gamelobby.web._settings import HTTPSettings
from gamelobby.web._site import Site
from gamelobby.web._status import Status


class Web(Part, MultiService):
    def __init__(
        self,
        lobby: Lobby,
        settings: HTTPSettings,
        parts: Mapping[str, IPart],
        protocols: Collection[str],
    ) -> None:
        MultiService.__init__(self)
        self._levels = levels = Levels(lobby.levels)
        games = Games(lobby.registry, protocols)
        self._events = Events(lobby.reactor, lobby.registry, games)
        history = History(lobby)
        history.setServiceParent(self)
        pages, status = Pages(lobby, levels, history), Status(lobby, parts)
        api = {
            "games": Route(games.index, shared=True),
            "events": Route(self._events.stream, shared=True),
            "history": Route(history.index, shared=True),
            "levels": Route(levels.index, shared=True),
            "why": Route(pages.why_json, for_all=True),
        }
        root = {
            "": Route(pages.index),
            "api": Folder(api),
            "healthz": Route(status.healthz),
            "levels": Route(levels.archive, shared=True, depth=1),
            "metrics": Route(status.metrics),
            "static": Route(pages.static, for_all=True, depth=1),
            "why": Route(pages.why, for_all=True),
        }
        self._site = Site(Folder(root), lobby.reactor, lobby.guard, settings)
        self.ports = Ports(lobby.reactor, lobby.interfaces, self._site)

    def startService(self) -> None:
        MultiService.startService(self)
        self._site.start()
        self.ports.announce()

    def stopService(self) -> Deferred[Any]:
        self._site.stop()
        self._events.stop()
        return gatherResults([self.ports.close(), MultiService.stopService(self)])

    def health(self) -> Health:
        return Health() if self.running else Health("down", "not listening")

    def metrics(self) -> Iterable[Metric]:
        levels = self._levels
        gauges = {
            "http_connections": ("Open connections.", len(self._site.channels)),
            "http_event_streams": ("Open event streams.", len(self._events.readers)),
            "active_downloads": ("Level downloads under way.", levels.active),
        }
        for name, (text, value) in gauges.items():
            yield GaugeMetricFamily(f"gamelobby_{name}", text, value)
        yield CounterMetricFamily(
            "gamelobby_downloads", "Downloads ended.", levels.sent.count
        )
        yield CounterMetricFamily(
            "gamelobby_download_bytes", "Their bytes.", levels.sent.bytes
        )

    def reconfigure(self, settings: HTTPSettings) -> None:
        self._site.settings = settings
