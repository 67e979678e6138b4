"""What Linux can do for an HTTP connection. Elsewhere there is a plain way."""

import fcntl
import os
import socket
import sys
import termios
from collections.abc import Callable, Iterator
from typing import IO, Any

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IPullProducer
from twisted.protocols.policies import ProtocolWrapper
from zope.interface import implementer

LINUX = sys.platform == "linux"

# About a third of a millisecond's work.
_SENDFILE_BYTES = 2 * 1024 * 1024


def socket_of(transport: Any) -> socket.socket | None:
    while isinstance(transport, ProtocolWrapper):
        transport = transport.transport
    if not (transport.connected and hasattr(transport, "getHandle")):
        return None
    handle: socket.socket = transport.getHandle()
    return handle


def unacknowledged(transport: Any) -> int:
    """
    Return the bytes that the kernel still holds, or 0 if it will not say. A slow
    reader drains them for minutes before the socket asks us for more.
    """
    if not LINUX or (sock := socket_of(transport)) is None:
        return 0
    return int.from_bytes(fcntl.ioctl(sock, termios.TIOCOUTQ, bytes(4)), sys.byteorder)


def can_sendfile(transport: Any) -> bool:
    plain = not isinstance(transport, ProtocolWrapper)
    return LINUX and plain and socket_of(transport) is not None


@implementer(IPullProducer)
class _Waker:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake

    def resumeProducing(self) -> None:
        self._wake()

    def stopProducing(self) -> None:
        self._wake()


def sendfile(
    channel: Any, file: IO[bytes], start: int, end: int
) -> Iterator[Deferred[None] | None]:
    """
    Send part of a file straight to the socket, behind what is already written.

    A transport calls a pull producer when its own buffer is empty and the
    socket is writable, which is just when this may go on.
    """
    transport = channel.transport
    transport.unregisterProducer()
    transport.registerProducer(_Waker(channel.wake), False)
    blocked = True
    while start < end:
        if blocked:
            transport.startWriting()
        yield channel.wait() if blocked else None
        wanted = min(end - start, _SENDFILE_BYTES)
        try:
            sent = os.sendfile(transport.fileno(), file.fileno(), start, wanted)
        except BlockingIOError:
            sent = 0
        start += sent
        channel.written += sent
        blocked = sent < wanted
    transport.unregisterProducer()
    transport.registerProducer(channel, True)
    channel.resumeProducing()
