"""One attempt at bringing an archive into a partial file."""

import re
from collections.abc import Callable
from typing import IO, Any

from treq.client import HTTPClient
from twisted.internet import defer, error
from twisted.internet.defer import Deferred
from twisted.internet.protocol import Protocol, connectionDone
from twisted.protocols.policies import TimeoutMixin
from twisted.python.failure import Failure
from twisted.web import client
from twisted.web.error import SchemeNotSupported
from twisted.web.http import PotentialDataLoss

from gamelobby.errors import LevelError, Unreachable
from gamelobby.levels._archive import LevelLimits

Progress = Callable[[int, int | None], object]

# Seconds without a byte, after which a server is given up on.
PATIENCE = 30


class Interrupted(Unreachable):
    """The transfer stopped part way, and may be resumed."""


async def get(reactor: Any, url: str, headers: Any) -> Any:
    """Return the response to a GET once its headers are in."""
    http = HTTPClient(client.Agent(reactor, connectTimeout=PATIENCE))
    try:
        request = http.get(url, headers=headers, unbuffered=True, reactor=reactor)
    except ValueError:
        raise LevelError(f"{url!r} is not a valid URL") from None

    def cancel(answer: Deferred[Any]) -> None:
        # Left to itself, a cancelled request fails in one of several other ways.
        answer.errback(defer.CancelledError())
        request.cancel()

    def pass_on(result: object) -> None:
        if not answer.called:
            answer.callback(result)

    answer: Deferred[Any] = Deferred(cancel)
    request.addTimeout(PATIENCE, reactor, _timed_out).addBoth(pass_on)
    try:
        return await answer
    except _NO_RESPONSE as failure:
        # A server that has too many connections just closes the newest.
        if isinstance(
            failure, client.ResponseNeverReceived | client.RequestTransmissionFailed
        ):
            raise Interrupted("the connection was closed") from None
        if "Range" in headers and isinstance(failure, error.ConnectError):
            raise Interrupted(_explain(failure)) from None
        raise Unreachable(f"cannot fetch {url}: {_explain(failure)}") from None


def _timed_out(result: object, seconds: float) -> Failure:
    return Failure(defer.TimeoutError())


_NO_RESPONSE = (
    client.ResponseFailed,
    client.RequestTransmissionFailed,
    SchemeNotSupported,
    defer.TimeoutError,
    error.ConnectError,
    error.ConnectingCancelledError,
    error.DNSLookupError,
    ValueError,  # A redirect to something that is no URL.
)


def _explain(failure: Exception) -> str:
    match failure:
        case error.DNSLookupError():
            return "unknown host"
        case error.ConnectionRefusedError():
            return "connection refused"
        case defer.TimeoutError() | error.ConnectingCancelledError():
            return "timed out"
        case client.ResponseFailed(reasons=[first, *_]):
            return first.getErrorMessage() or "no response"
        case _:
            return str(failure)


def _header(response: Any, name: bytes) -> str:
    values: list[bytes] = response.headers.getRawHeaders(name, [b""])
    return values[-1].decode("ascii", "ignore")


def validator(response: Any) -> str:
    return _header(response, b"etag") or _header(response, b"last-modified")


def range_start(response: Any) -> int | None:
    match = re.match(r"bytes (\d{1,18})-", _header(response, b"content-range"))
    return int(match[1]) if match else None


class _Unwanted(Protocol):
    def connectionMade(self) -> None:
        transport: Any = self.transport
        transport.stopProducing()


def discard(response: Any) -> None:
    response.deliverBody(_Unwanted())


class _Body(Protocol, TimeoutMixin):
    def __init__(self, reactor: Any, take: Callable[[bytes], None]) -> None:
        self.callLater = reactor.callLater  # type: ignore[method-assign]
        self.done: Deferred[bool] = Deferred(
            lambda _: self._end(defer.CancelledError())
        )
        self._take = take

    def connectionMade(self) -> None:
        self.setTimeout(PATIENCE)

    def dataReceived(self, data: bytes) -> None:
        if not self.done.called:
            self.resetTimeout()
            try:
                self._take(data)
            except (LevelError, OSError) as problem:
                self._end(problem)

    def timeoutConnection(self) -> None:
        self._end(Interrupted("the transfer stalled"))

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.setTimeout(None)
        if self.done.called:
            return
        if reason.check(client.ResponseDone, PotentialDataLoss):
            self.done.callback(reason.check(client.ResponseDone) is not None)
        else:
            self.done.errback(Interrupted("the transfer was cut short"))

    def _end(self, problem: Exception) -> None:
        transport: Any = self.transport
        self.setTimeout(None)
        self.done.errback(problem)
        transport.stopProducing()


async def append_body(
    reactor: Any,
    response: Any,
    file: IO[bytes],
    limits: LevelLimits,
    progress: Progress,
) -> bool:
    """Say whether the end was certain, and not just the connection closing."""
    total = file.tell() + response.length if isinstance(response.length, int) else None

    def take(data: bytes) -> None:
        limits._check_size(total or file.tell() + len(data))
        file.write(data)
        progress(file.tell(), total)

    body = _Body(reactor, take)
    response.deliverBody(body)
    return await body.done
