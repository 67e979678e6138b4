"""The HTTP service: its routes, and where it listens."""

import socket
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from twisted.application.service import MultiService
from twisted.internet.defer import Deferred, gatherResults, maybeDeferred
from twisted.internet.endpoints import serverFromString
from twisted.internet.interfaces import IReactorSocket
from twisted.logger import Logger
from twisted.python.failure import Failure

from gamelobby._lobby import Lobby
from gamelobby.errors import ConfigError
from gamelobby.interfaces import Health, IPart
from gamelobby.net._address import join_host_port
from gamelobby.net._part import Part
from gamelobby.net._sockets import bind_all
from gamelobby.web._events import Events
from gamelobby.web._games import Games
from gamelobby.web._history import History
from gamelobby.web._levels import Levels
from gamelobby.web._pages import Pages
from gamelobby.web._routing import Folder, Route
from gamelobby.web._settings import HTTPSettings
from gamelobby.web._site import Site
from gamelobby.web._status import Status

_log = Logger()

_BROWSABLE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Web(Part, MultiService):
    def __init__(
        self,
        lobby: Lobby,
        settings: HTTPSettings,
        parts: Mapping[str, IPart],
        protocols: Collection[str],
    ) -> None:
        MultiService.__init__(self)
        self._lobby = lobby
        self._ports: list[Any] = []
        self._tls_ports: list[Any] = []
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

    def listen(self, usual_port: int, flexible: bool) -> int | None:
        """
        Bind now, so that a failure is one line. Return the plain HTTP port.

        :param flexible: Whether another port will do if *usual_port* is taken.
        """
        reactor, settings = self._lobby.reactor, self._site.settings
        port = usual_port if settings.port is None else settings.port
        if not IReactorSocket.providedBy(reactor):
            # In memory there is only the port, but a mistake can still be named.
            self._ports.append(reactor.listenTCP(port, self._site))
            for description in settings.endpoint:
                if not description.lower().startswith("systemd:"):
                    self._parse(description)
        else:
            if settings.port is not None or not settings.endpoint:
                self._listen_on_port(port, flexible and settings.port is None)
            for description in settings.endpoint:
                self._listen_on_endpoint(description)
        plain = (each.getHost() for each in self._ports if each not in self._tls_ports)
        return next(
            (address.port for address in plain if hasattr(address, "port")), None
        )

    def _listen_on_port(self, port: int, flexible: bool) -> None:
        try:
            sockets = bind_all("http", socket.SOCK_STREAM, self._lobby.interfaces, port)
        except ConfigError:
            if not flexible:
                raise
            sockets = bind_all("http", socket.SOCK_STREAM, self._lobby.interfaces, 0)
        for sock in sockets:
            with sock:
                adopt = self._lobby.reactor.adoptStreamPort
                self._ports.append(adopt(sock.fileno(), sock.family, self._site))

    def _parse(self, description: str) -> Any:
        try:
            return serverFromString(self._lobby.reactor, description)
        except Exception as error:  # Each kind of endpoint has errors of its own.
            raise ConfigError(f"http cannot listen on {description}: {error}") from None

    def _listen_on_endpoint(self, description: str) -> None:
        outcome: list[Any] = []
        maybeDeferred(self._parse(description).listen, self._site).addBoth(
            outcome.append
        )
        if not outcome or isinstance(outcome[0], Failure):
            why = (
                outcome[0].getErrorMessage()
                if outcome
                else "it does not listen at once"
            )
            raise ConfigError(f"http cannot listen on {description}: {why}")
        self._ports.append(outcome[0])
        if description.lower().startswith(("ssl:", "tls:")):
            self._tls_ports.append(outcome[0])

    def startService(self) -> None:
        MultiService.startService(self)
        self._site.start()
        for port in self._ports:
            address = port.getHost()
            if hasattr(address, "port"):
                scheme = "https" if port in self._tls_ports else "http"
                browsable = _BROWSABLE.get(address.host, address.host)
                where = f"TCP {join_host_port(address.host, address.port)}"
                where += f", at {scheme}://{join_host_port(browsable, address.port)}/"
            else:
                where = f"the unix socket {address.name.decode(errors='replace')}"
            _log.info("http listening on {where}", where=where)

    def stopService(self) -> Deferred[Any]:
        self._site.stop()
        self._events.stop()
        closing = [maybeDeferred(port.stopListening) for port in self._ports]
        return gatherResults([*closing, MultiService.stopService(self)])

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
