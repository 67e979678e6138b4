"""
Where listening ports come from.

They are bound early, so that a busy port is one line and not a dead daemon.
"""

import errno
import socket
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Protocol

from twisted.internet.defer import Deferred
from twisted.internet.error import CannotListenError
from twisted.internet.protocol import DatagramProtocol

from gamelobby._guard import Socket, join_host_port
from gamelobby.errors import ConfigError
from gamelobby.net._group import ReaderGroup
from gamelobby.net._transport import UDPTransport

_NO_IPV6 = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL, errno.EPROTONOSUPPORT)


class BoundPort(Protocol):
    """A UDP port that is bound, and is not read until it is started."""

    addresses: list[Socket]

    @property
    def reading(self) -> bool: ...

    def startListening(self) -> None: ...

    def stopListening(self) -> Deferred[Any] | None: ...


class Sockets:
    """
    The system's sockets, on some of its interfaces or else on all.

    Each *name* below is for the ``ConfigError`` that a busy port raises.
    """

    def __init__(self, reactor: Any, interfaces: Sequence[str] = ()) -> None:
        self._reactor = reactor
        self._interfaces = interfaces
        self._group = ReaderGroup(reactor)

    def udp(
        self, name: str, port: int, protocol: DatagramProtocol, grouped: bool = False
    ) -> BoundPort:
        """Bind a UDP port. The *grouped* ones are read together, as if one."""
        sockets = bind_all(name, socket.SOCK_DGRAM, self._interfaces, port)
        return UDPTransport(
            self._group if grouped else self._reactor, protocol, sockets
        )

    def tcp(self, name: str, port: int, factory: Any) -> list[Any]:
        """Listen on a TCP port, and return an ``IListeningPort`` for each interface."""
        ports, adopt = [], self._reactor.adoptStreamPort
        for sock in bind_all(name, socket.SOCK_STREAM, self._interfaces, port):
            with sock:
                ports.append(adopt(sock.fileno(), sock.family, factory))
        return ports

    def endpoint(self, description: str) -> Any:
        """Return a server endpoint, or ``None`` if none can be listened on here."""
        # This loads OpenSSL, which the clients that share this package do not need.
        from twisted.internet.endpoints import serverFromString

        return serverFromString(self._reactor, description)


class SimulatedSockets(Sockets):
    """The ports of a reactor that has only ``listenUDP`` and ``listenTCP``."""

    def udp(
        self, name: str, port: int, protocol: DatagramProtocol, grouped: bool = False
    ) -> BoundPort:
        try:
            return _SimulatedPort(self._reactor, port, protocol)
        except CannotListenError as error:
            raise _busy(name, f"UDP {port}", error.socketError) from None

    def tcp(self, name: str, port: int, factory: Any) -> list[Any]:
        try:
            return [self._reactor.listenTCP(port, factory)]
        except CannotListenError as error:
            raise _busy(name, f"TCP {port}", error.socketError) from None

    def endpoint(self, description: str) -> None:
        # The description is still checked, unless it names a socket from systemd.
        if "systemd:" not in description.lower():
            super().endpoint(description)


class _SimulatedPort:
    reading = True

    def __init__(self, reactor: Any, number: int, protocol: DatagramProtocol) -> None:
        self._reactor = reactor
        self._protocol = protocol
        trial = DatagramProtocol()
        trial.noisy = False
        self._port = reactor.listenUDP(number, trial)
        self.addresses = [(self._port.getHost().host, self._port.getHost().port)]
        self._port.stopListening()

    def startListening(self) -> None:
        self._port = self._reactor.listenUDP(self.addresses[0][1], self._protocol)

    def stopListening(self) -> None:
        self._port.stopListening()


def _busy(name: str, where: str, error: OSError) -> ConfigError:
    return ConfigError(f"{name} cannot listen on {where}: {error.strerror}")


def bind_all(
    part: str, kind: socket.SocketKind, interfaces: Sequence[str], port: int
) -> list[socket.socket]:
    """
    Bind one port number on each interface, and return the sockets.

    With no interface given, it binds all of IPv4 and, where the machine has it, IPv6.

    :param part: The name of whatever wants the port, for the error's message.
    :raises ConfigError: If any of them cannot be bound. None then stays bound.
    """
    # A number that the system picks for one interface may be taken on the next.
    for _ in range(0 if port else 8):
        try:
            return _bind_all(part, kind, interfaces, port)
        except ConfigError:
            continue
    return _bind_all(part, kind, interfaces, port)


def _bind_all(
    part: str, kind: socket.SocketKind, interfaces: Sequence[str], port: int
) -> list[socket.socket]:
    sockets = []
    with ExitStack() as on_error:
        for interface in dict.fromkeys(interfaces or ("0.0.0.0", "::")):
            try:
                sockets.append(on_error.enter_context(_bind(kind, interface, port)))
            except OSError as error:
                if not interfaces and interface == "::" and error.errno in _NO_IPV6:
                    continue
                transport = "UDP" if kind == socket.SOCK_DGRAM else "TCP"
                where = f"{transport} {join_host_port(interface, port)}"
                raise _busy(part, where, error) from None
            port = sockets[-1].getsockname()[1]
        on_error.pop_all()
    return sockets


def _bind(kind: socket.SocketKind, interface: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in interface else socket.AF_INET
    with ExitStack() as on_error:
        sock = on_error.enter_context(socket.socket(family, kind))
        sock.setblocking(False)
        if family == socket.AF_INET6:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        if kind == socket.SOCK_STREAM:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # Only getaddrinfo turns a zone, as in fe80::1%eth0, into a scope id.
        found = socket.getaddrinfo(interface, port, family, flags=socket.AI_NUMERICHOST)
        sock.bind(found[0][4])
        if kind == socket.SOCK_STREAM:
            sock.listen(1024)
        on_error.pop_all()
    return sock
