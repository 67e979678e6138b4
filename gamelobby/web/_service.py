"""The HTTP service: its routes and its metrics."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

from prometheus_client import Metric
from twisted.application.service import MultiService
from twisted.internet.defer import Deferred, gatherResults

from gamelobby.errors import ConfigError
from gamelobby.interfaces import Health, IPart
from gamelobby.lobby import Lobby
from gamelobby.tools import BasePart
from gamelobby.web._connection import Connections
from gamelobby.web._downloads import Downloads
from gamelobby.web._events import EventsAPI
from gamelobby.web._games import GamesAPI
from gamelobby.web._handlers import ListVersion, parameters, to_json
from gamelobby.web._monitoring import Monitoring, counter, gauge
from gamelobby.web._page import STATIC_FILES, SiteSettings, WebPages, static
from gamelobby.web._ports import Ports
from gamelobby.web._request import Request
from gamelobby.web._routes import Root, Route
from gamelobby.web._settings import HTTPSettings
from gamelobby.web._site import Site
from gamelobby.web._tls import Certificate


class WebService(BasePart, MultiService):
    """
    The web site, as a service. Its ports are bound as soon as it is made.

    :param parts: What ``/healthz`` and ``/metrics`` report on.
    :param protocols: The names that ``?protocol=`` accepts, running or not.
    :param usual_port: The port to take if the settings name none.
    :param flexible: Whether another port will do if that one is taken.
    :ivar pages: The pages for people, which have settings of their own.
    :ivar monitoring: The collector of all parts' metrics.
    """

    def __init__(
        self,
        lobby: Lobby,
        settings: HTTPSettings,
        parts: Mapping[str, IPart],
        protocols: Collection[str],
        usual_port: int,
        flexible: bool,
        site_settings: SiteSettings,
    ) -> None:
        MultiService.__init__(self)
        self._downloads = downloads = Downloads(lobby)
        self._connections = Connections(lobby.reactor, lobby.guard, settings)
        version = ListVersion(lobby)
        games = GamesAPI(lobby, protocols, version)
        self._events = EventsAPI(lobby, games, self._connections)
        self.pages = pages = WebPages(lobby, site_settings, version)
        pages.history.setServiceParent(self)
        self.monitoring = monitoring = Monitoring(lobby, parts)
        routes = {
            "": Route(pages.index),
            "api/events": Route(self._events.index, shared=True),
            "api/games": Route(games.index, shared=True),
            "api/history": Route(pages.history_json, shared=True),
            "api/levels": Route(downloads.index, shared=True),
            "api/why": Route(pages.why_json, for_all=True),
            "embed": Route(pages.embed),
            "healthz": Route(monitoring.healthz),
            "levels": Route(downloads, shared=True),
            "metrics": Route(monitoring.metrics),
            "why": Route(pages.why, for_all=True),
            **{f"static/{x}": Route(static(x), for_all=True) for x in STATIC_FILES},
        }
        for name, answer in lobby.apis.items():
            _add(routes, "api/", name, Route(partial(_api, answer), shared=True))
        for name, resource in lobby.routes.items():
            _add(routes, "", name, Route(resource))
        site = Site(Root(routes), self._connections, pages.error)
        self._certificate = None
        if settings.tls_port is not None:
            self._certificate = Certificate(lobby.reactor, lobby.wall, settings)
            self._certificate.setServiceParent(self)
        elif settings.cert or settings.key:
            raise ConfigError("http-cert and http-key need http-tls-port")
        self._ports = Ports(lobby.sockets, site, self._certificate)
        lobby.http_port = self._ports.listen(settings, usual_port, flexible)

    def startService(self) -> None:
        MultiService.startService(self)
        self._connections.checks.start()
        self._ports.announce()

    def stopService(self) -> Deferred[Any]:
        self._connections.stop()
        self._events.stop()
        return gatherResults([self._ports.close(), MultiService.stopService(self)])

    def health(self) -> Health:
        if not self.running:
            return Health("down", "not listening")
        return self._certificate.health() if self._certificate else Health()

    def metrics(self) -> Iterable[Metric]:
        downloads = self._downloads
        streams = self._events.streams
        yield gauge("http_connections", "Open connections.", len(self._connections))
        yield gauge("http_event_streams", "Open event streams.", len(streams))
        yield gauge("active_downloads", "Level downloads under way.", downloads.active)
        yield counter("downloads", "Downloads ended.", downloads.ended.count)
        yield counter("download_bytes", "Their bytes.", downloads.ended.bytes)

    def reconfigure(self, settings: HTTPSettings) -> None:
        self._connections.reconfigure(settings)
        if self._certificate:
            self._certificate.settings = settings

    def reload_certificate(self) -> None:
        """Read the certificate's files again, or raise ``ConfigError``."""
        if self._certificate:
            self._certificate.renew()


def _add(routes: dict[str, Route], folder: str, name: str, route: Route) -> None:
    """Put a protocol's route beside the site's own."""
    path = folder + name
    if "/" in name:
        raise ConfigError(f"a protocol's route {name!r} must not contain a slash")
    if any(f"{taken}/".startswith(f"{path}/") for taken in routes):
        raise ConfigError(f"a protocol wants /{path}, which is the site's own")
    routes[path] = route


def _api(answer: Callable[[], Mapping[str, Any]], request: Request) -> bytes:
    parameters(request)
    return to_json(request, dict(answer()))
