"""The UDP transport of a server that may be flooded."""

import errno
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from time import perf_counter
from typing import Any

from twisted.internet import interfaces
from twisted.internet.address import IPv4Address, IPv6Address
from twisted.internet.protocol import DatagramProtocol
from twisted.logger import Logger
from twisted.python.failure import Failure
from zope.interface import implementer

from gamelobby._guard import WILDCARDS, Socket
from gamelobby.net._paths import (
    ReplyPath,
    ask_for_destinations,
    destination,
    path_from,
)
from gamelobby.tools import Faults, cancel

_log = Logger()

# What one socket may take from a reactor turn, however many datagrams wait.
READ_SECONDS = 0.001
# How long a gathering socket is left alone. Even a default buffer holds this much
# of a thousand players' input.
REST_SECONDS = 0.002
# What a gathering socket may take from a turn. It must keep up with its players even
# while floods on the other ports make the turns long.
_GATHERED_SECONDS = 0.003
# No datagram is longer, so none is cut short and mistaken for a valid one.
_MAX_DATAGRAM = 65535
_PACKET_INFO_SPACE = 64
# A buffer of this size holds some thousands of datagrams. The system may grant less.
_BUFFER_BYTES = 4 * 1024 * 1024


@implementer(interfaces.IUDPTransport, interfaces.IListeningPort)
class UDPTransport:
    """
    A listening UDP port made of several sockets, one for each interface.

    It differs from Twisted's own in three ways. It limits its reading by time, so
    that a flood cannot hold up the game's tick. It answers from the address that
    was contacted, as NATs and connected clients require. And it serves IPv4 and
    IPv6 to one protocol without mapped addresses.
    """

    def __init__(
        self, reactor: Any, protocol: DatagramProtocol, sockets: Sequence[socket.socket]
    ) -> None:
        self._protocol = protocol
        self._sockets = sockets
        self._readers = [_Reader(reactor, protocol, sock) for sock in sockets]
        #: Where it listens.
        self.addresses: list[Socket] = [sock.getsockname()[:2] for sock in sockets]

    @property
    def reading(self) -> bool:
        return all(reader.reading for reader in self._readers)

    def startListening(self) -> None:
        for reader in self._readers:
            reader.start()
        self._protocol.makeConnection(self)

    def stopListening(self) -> None:
        try:
            if self._protocol.transport is self:
                self._protocol.doStop()
        finally:
            for reader in self._readers:
                reader.close()

    def getHost(self) -> IPv4Address | IPv6Address:
        host, port = self.addresses[0]
        return (IPv6Address if ":" in host else IPv4Address)("UDP", host, port)

    def write(self, packet: bytes, addr: Any = None) -> None:
        path = getattr(addr, "path", None) or self.path_to(addr[0])
        if path is None:
            raise OSError(errno.EAFNOSUPPORT, "no socket of that address's family")
        path.send(packet, addr)

    def connect(self, host: str, port: int) -> None:
        raise RuntimeError("a server's port cannot be connected to one peer")

    def setBroadcastAllowed(self, enabled: bool) -> None:
        for sock in self._sockets:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, enabled)

    def getBroadcastAllowed(self) -> bool:
        return bool(self._sockets[0].getsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST))

    def path_to(self, host: str, local: str = "") -> ReplyPath | None:
        """Return a path to *host* from *local*, or from anywhere if that is empty."""
        paths = (reader.path_to(host, local) for reader in self._readers)
        return next(filter(None, paths), None)

    def gather(self, enabled: bool) -> None:
        for reader in self._readers:
            reader.gathering = enabled

    def read(self, seconds: float) -> None:
        for reader in self._readers:
            reader.read(seconds)


@implementer(interfaces.IReadDescriptor)
class _Reader:
    """
    One socket of a transport, as the reactor sees it.

    :ivar gathering: Whether the socket is read on a timer. While datagrams come
        without a break, being woken for each costs more than handling it.
    """

    def __init__(
        self, reactor: Any, protocol: DatagramProtocol, sock: socket.socket
    ) -> None:
        self.reading = self.gathering = False
        self._reactor = reactor
        self._protocol = protocol
        self._socket = sock
        self._host = sock.getsockname()[0]
        self._rest: interfaces.IDelayedCall | None = None
        self._faults = Faults(_log)
        for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
            with suppress(OSError):  # The BSDs refuse a size that Linux would cap.
                sock.setsockopt(socket.SOL_SOCKET, option, _BUFFER_BYTES)
        self._knows_destinations = ask_for_destinations(sock)
        self._path = path_from(sock, self._host)
        self._path_from = path = lru_cache(256)(lambda local: path_from(sock, local))
        self._path_for_info = lru_cache(256)(lambda info: path(destination(info)))

    def path_to(self, host: str, local: str) -> ReplyPath | None:
        if (":" in host) != (":" in self._host):
            return None
        if local in ("", self._path.local):
            return self._path
        return self._path_from(local) if self._host in WILDCARDS else None

    def start(self) -> None:
        self.reading = True
        self._reactor.addReader(self)

    def close(self) -> None:
        cancel(self._rest)
        self._reactor.removeReader(self)
        self.reading = False
        self._socket.close()

    def read(self, seconds: float) -> bool:
        """Deliver a datagram, and more for *seconds*. Say whether none is left."""
        end = perf_counter() + seconds
        sock, deliver = self._socket, self._protocol.datagramReceived
        while True:
            try:
                if self._knows_destinations:
                    data, info, _, address = sock.recvmsg(
                        _MAX_DATAGRAM, _PACKET_INFO_SPACE
                    )
                    path = self._path_for_info(info[0][2]) if info else self._path
                else:
                    data, address = sock.recvfrom(_MAX_DATAGRAM)
                    path = self._path
            except OSError:
                # The socket is empty, or reports on an earlier send. It stays open.
                return True
            try:
                deliver(data, path.address(address))
            except Exception:
                self._faults.report("receiving a datagram")
            if perf_counter() >= end:
                return False

    def doRead(self) -> None:
        if self.gathering:
            self._reactor.removeReader(self)
            self._take_gathered()
        else:
            self.read(READ_SECONDS)

    def _take_gathered(self) -> None:
        is_empty = self.read(_GATHERED_SECONDS)
        if self.reading and self.gathering:
            rest = REST_SECONDS if is_empty else 0
            self._rest = self._reactor.callLater(rest, self._take_gathered)
        elif self.reading:
            self._reactor.addReader(self)

    def fileno(self) -> int:
        return self._socket.fileno()

    def logPrefix(self) -> str:
        return "gamelobby"

    def connectionLost(self, reason: Failure) -> None:
        self.reading = False
