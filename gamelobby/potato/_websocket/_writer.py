"""Writing to a player's TCP connection: at once, and knowing when it is backed up."""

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
class Writer:
    """
    The producer for a transport to which something has just been written.

    Twisted sends on the reactor's next turn, which costs three system calls for each
    state. So a bare socket is written to directly, while Twisted holds nothing for it.

    :ivar backed_up: Whether the transport holds more than it should.
    """

    def __init__(self, transport: Any) -> None:
        self._transport = bare = transport
        while isinstance(bare, ProtocolWrapper):
            bare = bare.transport
        if isinstance(bare, tcp.Connection):
            sock = bare.getHandle()
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
            with suppress(OSError):  # A unix socket has no such option.
                bare.setTcpNoDelay(True)
        self._direct = isinstance(transport, tcp.Connection)
        # A producer that is not streaming is resumed whenever the buffer has emptied.
        transport.registerProducer(self, streaming=not self._direct)
        self.backed_up = self._direct

    def write(self, data: bytes) -> None:
        if self._direct and not self.backed_up:
            sent = self._transport.writeSomeData(data)
            if sent == len(data):
                return
            # Twisted keeps the rest, and meets for itself any error that this met.
            self.backed_up, data = True, data[sent if type(sent) is int else 0 :]
        self._transport.write(data)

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
