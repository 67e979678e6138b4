"""The service that runs a DatagramServer."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from twisted.application.service import MultiService
from twisted.internet.defer import Deferred, gatherResults, maybeDeferred
from twisted.logger import Logger
from zope.interface import implementer

from gamelobby._guard import join_host_port
from gamelobby.net._server import DatagramServer
from gamelobby.net._sockets import Sockets
from gamelobby.tools import Health, IPart

if TYPE_CHECKING:
    from prometheus_client import Metric

_log = Logger()


@implementer(IPart)
class Listener(MultiService):
    """
    The service that runs one server on one UDP port. ``lobby.listen`` makes one.

    The port is bound when the service is made, so that a busy one is reported before
    twistd forks. It offers the server's health, metrics and commands as its own.
    Further services, such as a second port's, may be added as its children.

    :param brief: Whether it is one of many short-lived ports, such as a relay's. Those
        are read together, and their opening is not logged.
    """

    def __init__(
        self,
        sockets: Sockets,
        server: DatagramServer[Any],
        port: int,
        brief: bool = False,
    ) -> None:
        MultiService.__init__(self)
        self._brief = brief
        self._transport = sockets.udp(server.name, port, server, grouped=brief)
        #: The server that it runs.
        self.server = server
        #: The port's number, which is never 0.
        self.port: int = self._transport.addresses[0][1]

    def startService(self) -> None:
        for address in () if self._brief else self._transport.addresses:
            _log.info(
                "{name} listening on UDP {address}",
                name=self.server.name,
                address=join_host_port(*address),
            )
        self._transport.startListening()
        MultiService.startService(self)

    def stopService(self) -> Deferred[Any]:
        children = MultiService.stopService(self)
        return gatherResults([children, maybeDeferred(self._transport.stopListening)])

    def health(self) -> Health:
        if not (self.running and self._transport.reading):
            return Health("down", "not listening")
        return self.server.health()

    def metrics(self) -> Iterable["Metric"]:
        return self.server.metrics()

    def commands(self) -> Mapping[str, Callable[..., Any]]:
        return self.server.commands()

    def reconfigure(self, settings: Any) -> None:
        self.server.reconfigure(settings)
