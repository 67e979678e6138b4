"""A response whose headers have arrived, and the reading of its body."""

import re
import zlib
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Self

from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.protocol import Protocol, connectionDone
from twisted.protocols.policies import TimeoutMixin
from twisted.python.failure import Failure
from twisted.web.client import ResponseDone
from twisted.web.http import PotentialDataLoss

from gamelobby._http._errors import Interrupted, RequestFailed

# Seconds without a byte, after which a server is given up on.
PATIENCE = 30

_READABLE_CODINGS = ("gzip", "x-gzip", "deflate")
_OTHER_CODINGS = ("br", "zstd", "compress")
_EITHER_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS
_PIECE_BYTES = 256 * 1024

Take = Callable[[bytes], object]


class Response:
    """
    A response whose body is still to come.

    Call one of :meth:`stream`, :meth:`read` and :meth:`discard`, or the connection
    stays open. The end of a ``with`` block discards a body that was not read.
    """

    def __init__(self, reactor: Any, response: Any) -> None:
        self.code: int = response.code
        self._reactor = reactor
        self._response = response
        self._coding = self.header("content-encoding").lower()
        self._is_taken = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.discard()

    def header(self, name: str) -> str:
        """Return a header's value, which is empty if it is absent."""
        values = self._response.headers.getRawHeaders(name.encode(), [b""])
        return b", ".join(dict.fromkeys(values)).decode("utf-8", "replace").strip()

    @property
    def is_compressed(self) -> bool:
        """Whether the server compressed the body, though it was asked not to."""
        return self._coding in _READABLE_CODINGS + _OTHER_CODINGS

    @property
    def length(self) -> int | None:
        """The bytes that :meth:`stream` will give, if that is known."""
        length = self._response.length
        return length if isinstance(length, int) and not self.is_compressed else None

    @property
    def retry_after(self) -> float | None:
        """The seconds for which the server asks to be left alone, if it does."""
        value = self.header("retry-after")
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value):
            return float(value)
        if (until := _date(value)) is None:
            return None
        # The server's own clock is the better guide, since ours may be wrong.
        now = _date(self.header("date")) or datetime.now(UTC)
        return max(0, (until - now).total_seconds())

    async def stream(self, take: Take) -> bool:
        """
        Call *take* with each piece of the body, decompressed. What it raises ends
        the transfer, and is raised here.

        Return whether the end was certain, and not just the connection closing.
        """
        if self._coding in _OTHER_CODINGS:
            self.discard()
            raise RequestFailed(f"the server insists on {self._coding} compression")
        body = _Body(self._reactor, _inflating(take) if self.is_compressed else take)
        self._is_taken = True
        self._response.deliverBody(body)
        return await body.done

    async def read(self, limit: int) -> bytes:
        """Return the body. Raise ``RequestFailed`` if it is over *limit* bytes."""
        body = bytearray()

        def take(data: bytes) -> None:
            body.extend(data)
            if len(body) > limit:
                raise RequestFailed(f"the answer is longer than {limit} bytes")

        await self.stream(take)
        return bytes(body)

    def discard(self) -> None:
        """Close the connection without reading the body, unless that has begun."""
        if not self._is_taken:
            self._is_taken = True
            self._response.deliverBody(_Unwanted())


def _date(text: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _inflating(take: Take) -> Take:
    """Decompress in pieces, so that *take* can stop a bomb before it fills memory."""
    inflater = zlib.decompressobj(_EITHER_ZLIB_OR_GZIP)

    def inflate(data: bytes) -> None:
        if inflater.eof:
            raise RequestFailed("the answer goes on after its compressed data")
        try:
            while piece := inflater.decompress(data, _PIECE_BYTES):
                take(piece)
                data = inflater.unconsumed_tail
        except zlib.error:
            raise RequestFailed("the answer's compression is damaged") from None

    return inflate


class _Unwanted(Protocol):
    transport: Any

    def connectionMade(self) -> None:
        self.transport.stopProducing()


class _Body(Protocol, TimeoutMixin):
    """Hands a body to *take*, and gives up on a server that falls silent."""

    transport: Any

    def __init__(self, reactor: Any, take: Take) -> None:
        self.callLater = reactor.callLater  # type: ignore[method-assign]
        self.done: Deferred[bool] = Deferred(lambda _: self._end(CancelledError()))
        self._take = take

    def connectionMade(self) -> None:
        self.setTimeout(PATIENCE)

    def dataReceived(self, data: bytes) -> None:
        if not self.done.called:
            self.resetTimeout()
            try:
                self._take(data)
            except Exception as problem:
                self._end(problem)

    def timeoutConnection(self) -> None:
        self._end(Interrupted("the transfer stalled"))

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.setTimeout(None)
        if self.done.called:
            return
        if reason.check(ResponseDone, PotentialDataLoss):
            self.done.callback(reason.check(ResponseDone) is not None)
        else:
            self.done.errback(Interrupted("the transfer was cut short"))

    def _end(self, problem: Exception) -> None:
        self.setTimeout(None)
        self.done.errback(problem)
        self.transport.stopProducing()
