"""The service that runs a DatagramServer."""

import socket
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from prometheus_client import Metric
from twisted.application.service import MultiService
from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IReactorFDSet
from twisted.logger import Logger
from zope.interface import implementer

from gamelobby.interfaces import Health, IPart
from gamelobby.net._address import join_host_port
from gamelobby.net._port import Port
from gamelobby.net._server import DatagramServer
from gamelobby.net._sockets import bind_all

_log = Logger()


@implementer(IPart)
class Listener(MultiService):
    """
    One server on one port number, on each interface.

    A reactor that has no file descriptors to offer, such as the testing kit's,
    gets a plain ``listenUDP`` instead.
    """

    def __init__(
        self,
        reactor: Any,
        server: DatagramServer[Any],
        interfaces: Sequence[str],
        port: int,
    ) -> None:
        MultiService.__init__(self)
        self.server = server
        self.port = port
        self._reactor = reactor
        self._plain_port: Any = None
        if IReactorFDSet.providedBy(reactor):
            sockets = bind_all(server.name, socket.SOCK_DGRAM, interfaces, port)
            server._ports = [Port(reactor, sock, server._receive) for sock in sockets]
            self.port = server._ports[0].number

    def startService(self) -> None:
        for port in self.server._ports:
            port.start()
            _log.info(
                "{name} listening on UDP {address}",
                name=self.server.name,
                address=join_host_port(port.host, port.number),
            )
        if self.server._ports:
            self.server.startProtocol()
        else:
            self._plain_port = self._reactor.listenUDP(self.port, self.server)
        MultiService.startService(self)

    def stopService(self) -> Deferred[Any]:
        stopped: Deferred[Any] = MultiService.stopService(self)
        if self._plain_port is None:
            self.server.stopProtocol()
            self.close()
            return stopped
        return stopped.addCallback(lambda _: self._plain_port.stopListening())

    def close(self) -> None:
        for port in self.server._ports:
            port.close()

    def health(self) -> Health:
        if not self.running or not all(port.reading for port in self.server._ports):
            return Health("down", "not listening")
        return self.server.health()

    def metrics(self) -> Iterable[Metric]:
        return self.server.metrics()

    def commands(self) -> Mapping[str, Callable[..., str]]:
        return self.server.commands()

    def reconfigure(self, settings: Any) -> None:
        self.server.reconfigure(settings)
