"""Where the site listens. Ports are bound at once, so that a failure is one line."""

from typing import Any

from twisted.internet.defer import Deferred, gatherResults, maybeDeferred
from twisted.logger import Logger
from twisted.python.failure import Failure

from gamelobby._guard import join_host_port
from gamelobby.errors import ConfigError
from gamelobby.net import Sockets
from gamelobby.web._settings import HTTPSettings
from gamelobby.web._site import Site
from gamelobby.web._tls import Certificate, secured

_log = Logger()

_BROWSABLE = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_ENDPOINT_KINDS = {"ssl": "https", "tls": "https", "haproxy": "haproxy"}


class Ports:
    """
    The site's listening ports.

    :param certificate: What ``--http-tls-port`` presents, if there is such a port.
    """

    def __init__(self, sockets: Sockets, site: Site, certificate: Certificate | None):
        self._certificate = certificate
        self._sockets = sockets
        self._site = site
        # Each port, with what it speaks: "http", "https" or "haproxy".
        self._ports: dict[Any, str] = {}

    def listen(
        self, settings: HTTPSettings, usual_port: int, flexible: bool
    ) -> int | None:
        """
        Bind all the ports. Return the number of one with plain HTTP, if there is one.

        :param flexible: Whether another port will do if *usual_port* is taken.
        """
        if settings.port is not None:
            self._listen_on_port(settings.port, self._site, "http")
        for description in settings.endpoint:
            self._listen_on_endpoint(description)
        if not self._ports:
            try:
                self._listen_on_port(usual_port, self._site, "http")
            except ConfigError:
                if not flexible:
                    raise
                self._listen_on_port(0, self._site, "http")
        if self._certificate and settings.tls_port is not None:
            factory = secured(self._site, self._certificate)
            self._listen_on_port(settings.tls_port, factory, "https")
        plain = (x.getHost() for x, kind in self._ports.items() if kind == "http")
        return next((each.port for each in plain if hasattr(each, "port")), None)

    def announce(self) -> None:
        """Log where the site can be reached."""
        for port, kind in self._ports.items():
            address = port.getHost()
            if not hasattr(address, "port"):
                where = f"the unix socket {address.name.decode(errors='replace')}"
            else:
                where = f"TCP {join_host_port(address.host, address.port)}"
                if kind != "haproxy":
                    host = _BROWSABLE.get(address.host, address.host)
                    where += f", at {kind}://{join_host_port(host, address.port)}/"
            _log.info("http listening on {where}", where=where)

    def close(self) -> Deferred[Any]:
        return gatherResults([maybeDeferred(x.stopListening) for x in self._ports])

    def _listen_on_port(self, number: int, factory: Any, kind: str) -> None:
        self._ports |= dict.fromkeys(self._sockets.tcp(kind, number, factory), kind)

    def _listen_on_endpoint(self, description: str) -> None:
        try:
            if (endpoint := self._sockets.endpoint(description)) is None:
                return
            outcome: list[Any] = []
            endpoint.listen(self._site).addBoth(outcome.append)
            if not outcome:
                raise ValueError("it does not listen at once")
            if isinstance(outcome[0], Failure):
                outcome[0].raiseException()
        except Exception as error:  # Each kind of endpoint has errors of its own.
            raise ConfigError(f"http cannot listen on {description}: {error}") from None
        prefix = description.lower().partition(":")[0]
        self._ports[outcome[0]] = _ENDPOINT_KINDS.get(prefix, "http")
