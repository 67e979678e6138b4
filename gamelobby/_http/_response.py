"""What a server sends: a response's headers and body, each within limits."""

import re
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Self

from twisted.internet import defer
from twisted.internet.protocol import Protocol, connectionDone
from twisted.protocols.policies import TimeoutMixin
from twisted.python.failure import Failure
from twisted.web.client import HTTP11ClientProtocol, ResponseDone  # type: ignore[attr-defined]
from twisted.web.http import PotentialDataLoss

from gamelobby._http._errors import Interrupted, RequestFailed

#: The time allowed for the headers, for a short body, and for each step of a long one.
TIMEOUT_SECONDS = 30
# So a body must come at 1 KiB a second, which any modem manages.
_STEP_BYTES = TIMEOUT_SECONDS * 1024
_MAX_HEAD_BYTES = 64 * 1024


class Connection(HTTP11ClientProtocol):
    """Twisted's client protocol, which would itself take headers without end."""

    transport: Any
    has_head = has_long_head = False
    _head_bytes = 0

    def dataReceived(self, bytes: bytes) -> None:
        if not self.has_long_head:
            HTTP11ClientProtocol.dataReceived(self, bytes)
        if not self.has_head:
            self._head_bytes += len(bytes)
            if self._head_bytes > _MAX_HEAD_BYTES:
                self.has_long_head = True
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
        """The seconds for which the server asks to be left alone, if it does."""
        value = self.header("retry-after")
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value):
            return float(value)
        with suppress(ValueError, OverflowError):
            # The server's own clock is the better guide, since ours may be wrong.
            until, now = map(parsedate_to_datetime, (value, self.header("date")))
            return max(0, (until.replace(tzinfo=now.tzinfo) - now).total_seconds())
        return None

    async def stream(self, take: Callable[[bytes], object]) -> None:
        """Call *take* with each piece of the body. What it raises is raised here."""
        with self:
            if re.search("(?i)gzip|deflate|br|zstd", self.header("content-encoding")):
                raise RequestFailed("the server compresses, though asked not to")
            body = _Body(self._reactor, take)
            self._response.deliverBody(body)
            await body.done

    async def read(self, limit: int) -> bytes:
        """Return the body. Raise ``RequestFailed`` if it is over *limit* bytes."""
        await self._collect(body := bytearray(), limit)
        return bytes(body)

    async def text(self, limit: int = 1000) -> str:
        """Return whatever arrives of the body's first *limit* bytes, as text."""
        body = bytearray()
        with suppress(RequestFailed):
            await self._collect(body, limit)
        return body[:limit].decode("utf-8", "replace")

    async def _collect(self, body: bytearray, limit: int) -> None:
        def take(data: bytes) -> None:
            body.extend(data)
            if len(body) > limit:
                raise RequestFailed(f"the answer is longer than {limit} bytes")

        reading = defer.Deferred.fromCoroutine(self.stream(take))
        try:
            await reading.addTimeout(TIMEOUT_SECONDS, self._reactor)
        except defer.TimeoutError:
            raise Interrupted("the transfer stalled") from None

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
