"""Where the site listens. Ports are bound at once, so that a failure is one line."""

import socket
from collections.abc import Sequence
from typing import Any

from twisted.internet.defer import Deferred, gatherResults, maybeDeferred
from twisted.internet.endpoints import serverFromString
from twisted.internet.interfaces import IReactorSocket
from twisted.logger import Logger
from twisted.python.failure import Failure

from gamelobby.errors import ConfigError
from gamelobby.net._address import join_host_port
from gamelobby.net._sockets import bind_all
from gamelobby.web._site import Site

_log = Logger()

_BROWSABLE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Ports:
    def __init__(self, reactor: Any, interfaces: Sequence[str], site: Site) -> None:
        self._reactor = reactor
        self._interfaces = interfaces
        self._site = site
        # Each port, with the scheme of its URLs.
        self._ports: dict[Any, str] = {}

    def listen(self, usual_port: int, flexible: bool) -> int | None:
        """
        Return the number of a port that speaks plain HTTP, if there is one.

        :param flexible: Whether another port will do if *usual_port* is taken.
        """
        settings = self._site.settings
        port = usual_port if settings.port is None else settings.port
        if not IReactorSocket.providedBy(self._reactor):
            # In memory there is only the port, but a mistake can still be named.
            self._ports[self._reactor.listenTCP(port, self._site)] = "http"
            for description in settings.endpoint:
                if not description.lower().startswith("systemd:"):
                    self._parse(description)
        else:
            if settings.port is not None or not settings.endpoint:
                self._listen_on_port(port, flexible and settings.port is None)
            for description in settings.endpoint:
                self._listen_on_endpoint(description)
        plain = (x.getHost() for x, scheme in self._ports.items() if scheme == "http")
        return next((each.port for each in plain if hasattr(each, "port")), None)

    def announce(self) -> None:
        for port, scheme in self._ports.items():
            address = port.getHost()
            if hasattr(address, "port"):
                browsable = _BROWSABLE.get(address.host, address.host)
                where = f"TCP {join_host_port(address.host, address.port)}"
                where += f", at {scheme}://{join_host_port(browsable, address.port)}/"
            else:
                where = f"the unix socket {address.name.decode(errors='replace')}"
            _log.info("http listening on {where}", where=where)

    def close(self) -> Deferred[Any]:
        return gatherResults([maybeDeferred(x.stopListening) for x in self._ports])

    def _listen_on_port(self, number: int, flexible: bool) -> None:
        try:
            sockets = bind_all("http", socket.SOCK_STREAM, self._interfaces, number)
        except ConfigError:
            if not flexible:
                raise
            sockets = bind_all("http", socket.SOCK_STREAM, self._interfaces, 0)
        for sock in sockets:
            with sock:
                adopt = self._reactor.adoptStreamPort
                self._ports[adopt(sock.fileno(), sock.family, self._site)] = "http"

    def _parse(self, description: str) -> Any:
        try:
            return serverFromString(self._reactor, description)
        except Exception as error:  # Each kind of endpoint has errors of its own.
            raise _cannot_listen(description, error) from None

    def _listen_on_endpoint(self, description: str) -> None:
        outcome: list[Any] = []
        listening = maybeDeferred(self._parse(description).listen, self._site)
        listening.addBoth(outcome.append)
        if not outcome:
            raise _cannot_listen(description, "it does not listen at once")
        if isinstance(outcome[0], Failure):
            raise _cannot_listen(description, outcome[0].getErrorMessage())
        tls = description.lower().startswith(("ssl:", "tls:"))
        self._ports[outcome[0]] = "https" if tls else "http"


def _cannot_listen(description: str, why: object) -> ConfigError:
    return ConfigError(f"http cannot listen on {description}: {why}")
