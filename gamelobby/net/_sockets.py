"""
Where listening ports come from.

They are bound early, so that a busy port is one line and not a dead daemon.
"""

import errno
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

from twisted.internet.protocol import DatagramProtocol

from gamelobby._guard import join_host_port
from gamelobby.errors import ConfigError
from gamelobby.net._group import ReaderGroup
from gamelobby.net._transport import UDPTransport

_NO_IPV6 = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL, errno.EPROTONOSUPPORT)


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
    ) -> UDPTransport:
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
        with suppress(ConfigError):
            return _bind_all(part, kind, interfaces, port)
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
                why = f"{part} cannot listen on {where}: {error.strerror}"
                raise ConfigError(why) from None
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
