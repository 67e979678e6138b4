"""The hand-over of a connection from twisted.web to a WebSocket."""

from collections.abc import Callable
from typing import Any

from twisted.internet.error import ConnectionDone
from twisted.internet.protocol import Protocol
from twisted.protocols.policies import ProtocolWrapper
from twisted.python.failure import Failure
from twisted.web.resource import Resource
from twisted.web.server import NOT_DONE_YET
from websockets.datastructures import Headers
from websockets.http11 import Request
from websockets.server import ServerProtocol

from gamelobby.errors import Refused


class UpgradeResource(Resource):
    """
    A resource that answers a WebSocket's opening request.

    Any origin may connect, so that a game can be hosted elsewhere.

    :param connect: Given the visitor's host, if it has one, its port, and our own host.
        It returns the protocol that takes the connection over, or raises ``Refused``.
    """

    isLeaf = True

    def __init__(self, connect: Callable[[str | None, int, str], Protocol]) -> None:
        Resource.__init__(self)
        self._connect = connect

    def render_GET(self, request: Any) -> bytes | int:
        request.setHeader("content-type", "text/plain; charset=utf-8")
        response = ServerProtocol().accept(Request("/", _headers_of(request)))
        if response.status_code != 101:
            request.setResponseCode(426)
            request.setHeader("upgrade", "websocket")
            return b"This is a WebSocket. A proxy must pass its Upgrade header on.\n"
        visitor, ours = request.getClientAddress(), request.getHost()
        try:
            protocol = self._connect(
                getattr(visitor, "host", None),
                getattr(visitor, "port", 0),
                getattr(ours, "host", ""),
            )
        except Refused as refusal:
            request.setResponseCode(429)
            return f"{refusal}\n".encode()
        _hand_over(request.channel, response.serialize(), protocol)
        return NOT_DONE_YET


def _headers_of(request: Any) -> Headers:
    wanted = ("connection", "upgrade", "sec-websocket-key", "sec-websocket-version")
    return Headers(
        (name, value.decode("latin-1"))
        for name in wanted
        for value in request.requestHeaders.getRawHeaders(name.encode(), ())
        if value.isascii() and value.decode().isprintable()
    )


def _hand_over(channel: Any, response: bytes, protocol: Protocol) -> None:
    """
    Take a connection from an ``HTTPChannel``, for which Twisted has no public way.

    To the site, the connection has ended. So its limits and time-outs end too.
    """
    transport = channel.transport
    channel.connectionLost(Failure(ConnectionDone()))
    transport.unregisterProducer()
    if isinstance(transport, ProtocolWrapper):  # This is TLS, or a PROXY header.
        transport.wrappedProtocol = protocol
    else:
        transport.protocol = protocol
    transport.write(response)
    transport.resumeProducing()
    protocol.makeConnection(transport)
