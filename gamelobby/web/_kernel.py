"""
What lies beneath a connection: the transport's layers, and the real socket.

The testing kit's connections have no socket, so the kit reaches nothing here that
only Unix has.
"""

import math
import os
import socket
import sys
from collections.abc import Callable
from typing import IO, TYPE_CHECKING, Any

from twisted.internet.interfaces import IPullProducer
from twisted.protocols.policies import ProtocolWrapper
from twisted.protocols.tls import TLSMemoryBIOProtocol
from zope.interface import implementer

if TYPE_CHECKING:
    from gamelobby.web._request import Body, Request

_LINUX = sys.platform == "linux"

# Sending this much takes about a third of a millisecond.
_SENDFILE_BYTES = 2 * 1024 * 1024
# These are left for the UDP ports, the store, the log and the banned.
_SPARE_DESCRIPTORS = 128


def connection_ceiling() -> float:
    """Return how many connections the limit on open files allows."""
    if (files := os.sysconf("SC_OPEN_MAX")) < 0:
        return math.inf
    # A download needs one descriptor for its socket, and one for its file.
    return max(files - _SPARE_DESCRIPTORS, files // 2) // 2


def innermost(transport: Any) -> Any:
    """Return the transport that lies beneath TLS and the PROXY protocol."""
    while isinstance(transport, ProtocolWrapper):
        transport = transport.transport
    return transport


def has_tls(transport: Any) -> bool:
    """Say whether one of a transport's layers is TLS."""
    while isinstance(transport, ProtocolWrapper):
        if isinstance(transport, TLSMemoryBIOProtocol):
            return True
        transport = transport.transport
    return False


def _socket_of(transport: Any) -> socket.socket | None:
    transport = innermost(transport)
    if not (transport.connected and hasattr(transport, "getHandle")):
        return None
    handle: socket.socket = transport.getHandle()
    return handle


def limit_send_buffer(transport: Any, size: int) -> None:
    """Have the kernel hold about *size* bytes for a visitor, and no more."""
    if sock := _socket_of(transport):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, size)


def unacknowledged(transport: Any) -> int:
    """
    Return the bytes that the kernel still holds, or 0 if it will not say.

    A slow reader can drain those for minutes before the socket asks us for more.
    """
    if not _LINUX or (sock := _socket_of(transport)) is None:
        return 0
    import fcntl
    import termios

    return int.from_bytes(fcntl.ioctl(sock, termios.TIOCOUTQ, bytes(4)), sys.byteorder)


def can_sendfile(transport: Any) -> bool:
    """Say whether bytes may go straight to a transport's socket."""
    plain = not isinstance(transport, ProtocolWrapper)
    return _LINUX and plain and _socket_of(transport) is not None


@implementer(IPullProducer)
class _Waker:
    """A producer that only passes on the transport's call for more."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake

    def resumeProducing(self) -> None:
        self._wake()

    def stopProducing(self) -> None:
        pass


def sendfile(request: "Request", file: IO[bytes], start: int, end: int) -> "Body":
    """
    Send part of a file straight to the socket, as the body of *request*'s answer.

    A transport calls a pull producer when its own buffer is empty and the
    socket is writable, which is just when this may go on.
    """
    connection = request.channel
    transport = connection.transport
    request.write(b"")  # This sends the headers.
    transport.unregisterProducer()
    transport.registerProducer(_Waker(connection.wake), False)
    connection.blocked = False
    must_wait = True
    while start < end:
        if must_wait:
            transport.startWriting()
        yield connection.wait() if must_wait else None
        wanted = min(end - start, _SENDFILE_BYTES)
        try:
            sent = os.sendfile(transport.fileno(), file.fileno(), start, wanted)
        except BlockingIOError:
            sent = 0
        else:
            if not sent:
                raise EOFError("the file is shorter than it was")
        start += sent
        connection.written += sent
        request.sentLength += sent
        must_wait = sent < wanted
    transport.unregisterProducer()
    transport.registerProducer(connection, True)
    connection.resumeProducing()
