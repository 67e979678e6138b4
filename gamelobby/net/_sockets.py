"""Binding sockets early, so that a busy port is one line and not a dead daemon."""

import errno
import socket
from collections.abc import Sequence
from contextlib import ExitStack

from gamelobby._guard import join_host_port
from gamelobby.errors import ConfigError

_NO_IPV6 = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL, errno.EPROTONOSUPPORT)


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
                name = "UDP" if kind == socket.SOCK_DGRAM else "TCP"
                where = join_host_port(interface, port)
                raise ConfigError(
                    f"{part} cannot listen on {name} {where}: {error.strerror}"
                ) from None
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
