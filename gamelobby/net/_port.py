"""A UDP port for a server that may be flooded."""

import socket
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from time import perf_counter
from typing import Any

from twisted.internet.interfaces import IDelayedCall, IReadDescriptor
from twisted.python.failure import Failure
from zope.interface import implementer

from gamelobby.net._routes import (
    WILDCARDS,
    Route,
    SocketAddress,
    ask_for_destinations,
    destination,
    route_from,
)
from gamelobby.net._timing import cancel

# What one port may take from a reactor turn, however many datagrams wait.
_READ_SECONDS = 0.001
# A default socket buffer holds this much of a thousand players' input.
_REST_SECONDS = 0.002
# No datagram is longer, so none is cut short and mistaken for a valid one.
_MAX_DATAGRAM = 65535
_PACKET_INFO_SPACE = 64
# Holds some thousands of datagrams. The system may grant less.
_BUFFER_BYTES = 4 * 1024 * 1024


@implementer(IReadDescriptor)
class Port:
    """
    Unlike Twisted's own port, this one limits its reading by time, knows which
    address each datagram was sent to, and can share a server with other ports.

    :ivar busy: Set this while datagrams come without a break. The port then lets
        them gather, since being woken for one costs more than handling it.
    """

    def __init__(
        self,
        reactor: Any,
        sock: socket.socket,
        receive: Callable[[bytes, SocketAddress, Route], None],
    ) -> None:
        self._reactor = reactor
        self._socket = sock
        self._receive = receive
        self.host, self.number = sock.getsockname()[:2]
        self.reading = self.busy = False
        self._rest: IDelayedCall | None = None
        for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
            with suppress(OSError):  # The BSDs refuse where Linux caps.
                sock.setsockopt(socket.SOL_SOCKET, option, _BUFFER_BYTES)
        self._knows_destinations = ask_for_destinations(sock)
        self._route = route_from(sock, self.host)
        self._route_by_info = lru_cache(256)(
            lambda info: route_from(sock, destination(info))
        )

    def route(self, host: str, local: str) -> Route | None:
        """Return a route to *host* from *local*, or from anywhere if that is empty."""
        if (":" in host) != (":" in self.host):
            return None
        if local in ("", self.host):
            return self._route
        return route_from(self._socket, local) if self.host in WILDCARDS else None

    def start(self) -> None:
        self.reading = True
        self._reactor.addReader(self)

    def close(self) -> None:
        cancel(self._rest)
        self._reactor.removeReader(self)
        self.reading = False
        self._socket.close()

    def read(self, seconds: float) -> bool:
        """Deliver datagrams for up to *seconds*. Say whether there are none left."""
        end = perf_counter() + seconds
        sock, receive = self._socket, self._receive
        try:
            while perf_counter() < end:
                if self._knows_destinations:
                    data, info, _, address = sock.recvmsg(
                        _MAX_DATAGRAM, _PACKET_INFO_SPACE
                    )
                    route = self._route_by_info(info[0][2]) if info else self._route
                else:
                    data, address = sock.recvfrom(_MAX_DATAGRAM)
                    route = self._route
                receive(data, address, route)
        except OSError:
            # Nothing left, or news of an earlier send: no reason to close.
            return True
        return False

    def doRead(self) -> None:
        if self.read(_READ_SECONDS) and self.busy:
            self._reactor.removeReader(self)
            self._rest = self._reactor.callLater(_REST_SECONDS, self.start)

    def fileno(self) -> int:
        return self._socket.fileno()

    def logPrefix(self) -> str:
        return "gamelobby"

    def connectionLost(self, reason: Failure) -> None:
        self.reading = False
