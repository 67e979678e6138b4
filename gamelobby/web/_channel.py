"""One HTTP connection, and one request on it."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IHalfCloseableProtocol
from twisted.internet.protocol import connectionDone
from twisted.python.failure import Failure
from twisted.web import http, server
from zope.interface import implementer

from gamelobby.net._address import Scope, unmapped
from gamelobby.net._guard import STRANGER, Source
from gamelobby.net._view import View
from gamelobby.web._asker import identify
from gamelobby.web._kernel import unacknowledged

if TYPE_CHECKING:
    from gamelobby.web._site import Site

# What a long response yields: bytes to send, something to wait for, or None
# merely to let the reactor have a turn.
Step = bytes | Deferred[Any] | None
Body = Generator[Step, None, None]

_NO_BODIES = (
    b"HTTP/1.1 413 Content Too Large\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
)


@implementer(IHalfCloseableProtocol)
class Channel(http.HTTPChannel):
    transport: Any

    def __init__(self, site: "Site", peer: Source) -> None:
        http.HTTPChannel.__init__(self)
        self.site = self.factory = site
        self.requestFactory = Request
        self.peer = peer
        # Whose request is being answered. Behind a proxy it is not the peer.
        self.asker: Source | None = None
        self.written = 0
        self.blocked = self.closed = self.endless = False
        self._waiting: Deferred[None] | None = None

    def connectionMade(self) -> None:
        http.HTTPChannel.connectionMade(self)
        if not self.site.admit(self):
            self.abort()

    def dataReceived(self, data: bytes) -> None:
        try:
            if not self.closed:
                http.HTTPChannel.dataReceived(self, data)
        except ValueError:  # Such as a Content-Length of 5,000 digits.
            self.abort()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.closed = True
        http.HTTPChannel.connectionLost(self, reason)
        self.site.release(self)
        self.wake()

    def readConnectionLost(self) -> None:
        """The client has no more to say, but may be waiting for its answer."""
        if self.endless:
            self.abort()
        elif self.asker is None:
            self.hang_up()
        else:
            self.persistent = False

    def writeConnectionLost(self) -> None:
        self.abort()

    def abort(self) -> None:
        if not self.closed:
            self.closed = True
            self.transport.abortConnection()

    def hang_up(self) -> None:
        """Send what is written, but take no more requests."""
        self.persistent = False
        self.dataReceived = lambda data: None  # type: ignore[method-assign]
        self.loseConnection()

    def write(self, data: bytes) -> None:
        self.written += len(data)
        http.HTTPChannel.write(self, data)

    def writeSequence(self, iovec: Any) -> None:
        self.write(b"".join(iovec))

    def delivered(self) -> int:
        return self.written - unacknowledged(self.transport)

    def pauseProducing(self) -> None:
        self.blocked = True
        http.HTTPChannel.pauseProducing(self)

    def resumeProducing(self) -> None:
        self.blocked = False
        http.HTTPChannel.resumeProducing(self)
        self.wake()

    def wait(self) -> Deferred[None]:
        """Wait for room to write, for :meth:`wake`, or for the connection to end."""
        self._waiting = Deferred()
        return self._waiting

    def wake(self) -> None:
        waiting, self._waiting = self._waiting, None
        if waiting is not None:
            waiting.callback(None)


class Request(server.Request):
    """
    All the work on a request runs in the site's slice of each reactor turn, so
    that neither many requests nor a large one can hold up the game.
    """

    channel: Channel
    asker: Source = STRANGER
    _refused = False

    def gotLength(self, length: int | None) -> None:
        server.Request.gotLength(self, 0)
        if length != 0:
            self._refused = True
            self.requestHeaders.removeHeader(b"expect")
            self.channel.write(_NO_BODIES)
            self.channel.hang_up()

    def handleContentChunk(self, data: bytes) -> None:
        pass

    def process(self) -> None:
        if self._refused:
            return
        channel, site = self.channel, self.channel.site
        peer = site.guard.source(channel.peer.host) if channel.peer.host else STRANGER
        self.asker = identify(
            site.guard, peer, self.requestHeaders, site.settings.proxy
        )
        site.begin(channel, self.asker)
        site.work.cooperate(self._when_there_is_room(channel))

    def _when_there_is_room(self, channel: Channel) -> Iterator[Step]:
        while channel.blocked and not channel.closed:
            yield channel.wait()
        if not channel.closed:
            server.Request.process(self)

    def finish(self) -> None:
        self.channel.site.end(self.channel)
        server.Request.finish(self)

    @property
    def view(self) -> View:
        # Behind a proxy, the address contacted is not the one the asker used.
        direct = self.asker.host == self.channel.peer.host != ""
        known = direct or self.asker.scope is Scope.LOOPBACK
        contacted = unmapped(getattr(self.getHost(), "host", "")) if known else ""
        return self.channel.site.guard.view(self.asker, contacted)

    def stream(self, body: Body) -> None:
        """Send *body* no faster than it is read, and then finish."""
        self.channel.site.work.cooperate(self._pump(self.channel, body))

    def _pump(self, channel: Channel, body: Body) -> Iterator[Step]:
        try:
            with closing(body):
                while not channel.closed:
                    step = next(body, False)
                    if step is False:
                        self.finish()
                        return
                    if isinstance(step, bytes):
                        self.write(step)
                        step = channel.wait() if channel.blocked else None
                    yield step  # type: ignore[misc]
        except (ConnectionError, TimeoutError):
            channel.abort()
        except Exception:
            channel.site.faults.report("sending a response")
            channel.abort()
