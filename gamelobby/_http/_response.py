"""What comes of a request: headers and a body, each within limits, or an error."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from twisted.internet import defer
from twisted.internet.protocol import Protocol, connectionDone
from twisted.protocols.policies import TimeoutMixin
from twisted.python.failure import Failure
from twisted.web.client import HTTP11ClientProtocol, ResponseDone  # type: ignore[attr-defined]
from twisted.web.http import PotentialDataLoss

from gamelobby.errors import Unreachable

#: The time allowed for the headers, for a short body, and for each step of a long one.
TIMEOUT_SECONDS = 30
# So a body must come at 1 KiB a second, which any modem manages.
_STEP_BYTES = TIMEOUT_SECONDS * 1024
MAX_HEAD_BYTES = 64 * 1024


class RequestFailed(Unreachable):
    """A request brought no whole response. The URL may be secret, so is not quoted."""


class NotConnected(RequestFailed):
    """There was no connection, so nothing was sent. The host may be back later."""


class Interrupted(RequestFailed):
    """The connection ended or stalled part way. Another attempt may succeed."""


class Connection(HTTP11ClientProtocol):
    """Twisted's client protocol, which would itself take headers without end."""

    transport: Any
    has_head = False
    _head_bytes = 0

    def dataReceived(self, bytes: bytes) -> None:
        if self._head_bytes <= MAX_HEAD_BYTES:
            HTTP11ClientProtocol.dataReceived(self, bytes)
        self._head_bytes += 0 if self.has_head else len(bytes)
        if self._head_bytes > MAX_HEAD_BYTES:
            self.close()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.connected = False
        HTTP11ClientProtocol.connectionLost(self, reason)

    def close(self) -> None:
        """Close at once. An orderly end of TLS would wait for the server."""
        if self.connected:
            self.transport.abortConnection()


class Response:
    """
    A response whose body is still to come.

    The connection stays open until the body is read or discarded, as it is at the
    end of a ``with`` block.
    """

    def __init__(self, reactor: Any, response: Any, connection: Connection) -> None:
        self.code: int = response.code
        #: The bytes of the body, if that is known.
        self.length = response.length if isinstance(response.length, int) else None
        self._reactor = reactor
        self._response = response
        self._connection = connection
        connection.has_head = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.discard()

    def header(self, name: str) -> str:
        """Return a header's value, which is empty if it is absent."""
        values = self._response.headers.getRawHeaders(name.encode(), [b""])
        return b", ".join(dict.fromkeys(values)).decode("utf-8", "replace").strip()

    @property
    def retry_after(self) -> float | None:
        """The seconds for which the server asks to be left alone, if it says."""
        value = self.header("retry-after")
        return float(value) if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value) else None

    async def stream(self, take: Callable[[bytes], object]) -> None:
        """Call *take* with each piece of the body. What it raises is raised here."""
        with self:
            if re.search("(?i)gzip|deflate|br|zstd", self.header("content-encoding")):
                raise RequestFailed("the server compresses, though asked not to")
            body = _Body(self._reactor, take)
            self._response.deliverBody(body)
            await body.done

    async def text(self, limit: int = 1000) -> str:
        """Return whatever soon arrives of the body's first *limit* bytes, as text."""

        def take(data: bytes) -> None:
            body.extend(data)
            if len(body) > limit:
                raise RequestFailed("that is enough")

        body = bytearray()
        reading = defer.Deferred.fromCoroutine(self.stream(take))
        with suppress(RequestFailed, defer.TimeoutError):
            await reading.addTimeout(TIMEOUT_SECONDS, self._reactor)
        return body[:limit].decode("utf-8", "replace")

    def discard(self) -> None:
        """Close the connection, whatever is left of the body."""
        self._connection.close()


class _Body(Protocol, TimeoutMixin):
    """Hands a body to *take*, and gives up on a server that stops or trickles."""

    def __init__(self, reactor: Any, take: Callable[[bytes], object]) -> None:
        self.callLater = reactor.callLater  # type: ignore[method-assign]
        self.done: defer.Deferred[None] = defer.Deferred()
        self._take = take
        self._step = 0

    def connectionMade(self) -> None:
        self.setTimeout(TIMEOUT_SECONDS)

    def dataReceived(self, data: bytes) -> None:
        if self.done.called:
            return
        self._step += len(data)
        if self._step >= _STEP_BYTES:
            self._step = 0
            self.resetTimeout()
        try:
            self._take(data)
        except Exception:
            self.done.errback()

    def timeoutConnection(self) -> None:
        if not self.done.called:
            self.done.errback(Interrupted("the transfer stalled"))

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.setTimeout(None)
        if self.done.called:
            return
        if reason.check(ResponseDone, PotentialDataLoss):
            self.done.callback(None)
        else:
            self.done.errback(Interrupted("the transfer was cut short"))
