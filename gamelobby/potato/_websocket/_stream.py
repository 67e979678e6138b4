"""A player's TCP connection, with fewer turns of the reactor than Twisted takes."""

import socket
from contextlib import suppress
from typing import Any

from twisted.internet import tcp
from twisted.internet.interfaces import IPushProducer
from twisted.protocols.policies import ProtocolWrapper
from zope.interface import implementer

# What the system may hold for a slow player. More would only make its states stale.
_SEND_BUFFER_BYTES = 32 * 1024


@implementer(IPushProducer)
class Stream:
    """
    A transport to which something has just been written, and its producer.

    Twisted sends on the reactor's next turn, which costs three system calls for each
    state. So a bare socket is written to directly, while Twisted holds nothing for it.

    :ivar backed_up: Whether the transport holds more than it should.
    """

    def __init__(self, transport: Any) -> None:
        self._transport = bare = transport
        while isinstance(bare, ProtocolWrapper):
            bare = bare.transport
        self._bare = bare if isinstance(bare, tcp.Connection) else None
        self._paused = self._gathering = False
        if self._bare:
            sock = self._socket = bare.getHandle()
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
            with suppress(OSError):  # A unix socket has no such option.
                bare.setTcpNoDelay(True)
        self._direct = isinstance(transport, tcp.Connection)
        # A producer that is not streaming is resumed whenever the buffer has emptied.
        transport.registerProducer(self, streaming=not self._direct)
        self.backed_up = self._direct

    def write(self, data: bytes) -> None:
        if self._direct and not self.backed_up:
            try:
                if not (data := data[self._socket.send(data) :]):
                    return
            except OSError:
                pass  # Twisted keeps the data, and meets the error again for itself.
            self.backed_up = True
        self._transport.write(data)

    def pause(self, paused: bool) -> None:
        """Stop reading, or go on."""
        self._paused = paused
        self._apply()

    def gather(self, enabled: bool) -> None:
        """
        Read what has come, and nothing more until the next call. Or stop doing so.

        Being woken for an input costs more than handling it, and the match has no use
        for it before the next step.
        """
        if self._bare is None:
            return
        # If the socket has closed, the reactor must see that for itself.
        gathering = enabled and (self._paused or self._bare.doRead() is None)
        if gathering != self._gathering:
            self._gathering = gathering
            self._apply()

    def _apply(self) -> None:
        if self._paused or self._gathering:
            self._transport.pauseProducing()
        else:
            self._transport.resumeProducing()

    def close(self) -> None:
        """Close the connection when all has been sent."""
        self._transport.unregisterProducer()
        self._transport.loseConnection()

    def pauseProducing(self) -> None:
        self.backed_up = True

    def resumeProducing(self) -> None:
        self.backed_up = False

    def stopProducing(self) -> None:
        self.backed_up = True
