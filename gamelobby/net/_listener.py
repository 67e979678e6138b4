"""The service that runs a DatagramServer."""

import socket
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from prometheus_client import Metric
from twisted.application.service import MultiService
from twisted.internet.defer import Deferred, gatherResults, maybeDeferred
from twisted.internet.error import CannotListenError
from twisted.internet.interfaces import IReactorFDSet
from twisted.internet.protocol import DatagramProtocol
from twisted.logger import Logger
from zope.interface import implementer

from gamelobby._guard import join_host_port
from gamelobby.errors import ConfigError
from gamelobby.interfaces import Health, IPart
from gamelobby.net._group import ReaderGroup
from gamelobby.net._server import DatagramServer
from gamelobby.net._sockets import bind_all
from gamelobby.net._transport import UDPTransport

_log = Logger()


@implementer(IPart)
class Listener(MultiService):
    """
    The service that runs one server on one UDP port. ``lobby.listen`` makes one.

    The port is bound when the service is made, so that a busy one is reported before
    twistd forks. It offers the server's health, metrics and commands as its own.
    Further services, such as a second port's, may be added as its children.

    :param group: Reads the port together with others, in place of the reactor. It is
        given for short-lived ports, such as a relay's, whose opening is not logged.
    """

    def __init__(
        self,
        reactor: Any,
        server: DatagramServer[Any],
        interfaces: Sequence[str],
        port: int,
        group: ReaderGroup | None = None,
    ) -> None:
        MultiService.__init__(self)
        #: The server that it runs.
        self.server = server
        self._reactor = reactor
        self._quiet = group is not None
        self._transport: Any = None
        if IReactorFDSet.providedBy(reactor):
            sockets = bind_all(server.name, socket.SOCK_DGRAM, interfaces, port)
            self._transport = UDPTransport(group or reactor, server, sockets)
            port = self._transport.getHost().port
        else:
            port = self._try_port(port)
        #: The port's number, which is never 0.
        self.port: int = port

    def _try_port(self, number: int) -> int:
        """Find a port on a reactor that has no sockets, such as the testing kit's."""
        trial = DatagramProtocol()
        trial.noisy = False
        try:
            port = self._reactor.listenUDP(number, trial)
        except CannotListenError as error:
            why = error.socketError.strerror
            raise ConfigError(
                f"{self.server.name} cannot listen on UDP {number}: {why}"
            ) from None
        number = port.getHost().port
        port.stopListening()
        return number

    def startService(self) -> None:
        if isinstance(self._transport, UDPTransport):
            for address in () if self._quiet else self._transport.addresses:
                _log.info(
                    "{name} listening on UDP {address}",
                    name=self.server.name,
                    address=join_host_port(*address),
                )
            self._transport.startListening()
        else:
            self._transport = self._reactor.listenUDP(self.port, self.server)
        MultiService.startService(self)

    def stopService(self) -> Deferred[Any]:
        children = MultiService.stopService(self)
        return gatherResults([children, maybeDeferred(self._transport.stopListening)])

    def health(self) -> Health:
        if not (self.running and getattr(self._transport, "reading", True)):
            return Health("down", "not listening")
        return self.server.health()

    def metrics(self) -> Iterable[Metric]:
        return self.server.metrics()

    def commands(self) -> Mapping[str, Callable[..., Any]]:
        return self.server.commands()

    def reconfigure(self, settings: Any) -> None:
        self.server.reconfigure(settings)
