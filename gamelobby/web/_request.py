"""One HTTP request, and the ways of answering it."""

from collections.abc import Generator
from contextlib import closing
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IPullProducer
from twisted.python.failure import Failure
from twisted.web import server
from twisted.web.http_headers import Headers

from gamelobby._guard import UNIDENTIFIED, AddressView, Scope, Verdict

if TYPE_CHECKING:
    from gamelobby.web._connection import Connection, Steps

# A long response. It yields bytes to send, a Deferred to wait for, or None merely
# to end its turn. It is closed if the visitor goes away. Every connection may be
# stalled in one at once, so it must hold little and yield pieces of about 8 KiB.
Body = Generator[bytes | Deferred[Any] | None, None, None]


class Request(server.Request):
    """
    A request that knows its visitor, and whose answer is sent in that visitor's turns.

    :ivar visitor: The guard's verdict on whoever asks, seen through known proxies.
    """

    channel: "Connection"
    visitor: Verdict = UNIDENTIFIED

    def process(self) -> None:
        self.visitor = self.channel.begin(self)
        server.Request.process(self)

    def parseCookies(self) -> None:
        """Leave the cookies until one is asked for. Parsed, they take much memory."""

    def getCookie(self, key: bytes) -> Any:
        server.Request.parseCookies(self)
        return server.Request.getCookie(self, key)

    @property
    def view(self) -> AddressView:
        """How the games' addresses look from where the visitor is."""
        connection, visitor = self.channel, self.visitor
        is_direct = visitor.host is not None and visitor.host == connection.socket_host
        if is_direct or visitor.scope is Scope.LOOPBACK:
            return connection.site.guard.view(visitor, connection.contacted)
        # The address that a proxy contacted is not the visitor's way in.
        return connection.site.guard.view(visitor, "")

    def respond(self, body: bytes | Body) -> None:
        """
        Send *body*, no faster than it is read, and then finish.

        The request's headers and query are dropped, since a slow reader would keep
        them long. So *body* must not need them.
        """
        self.requestHeaders, self.uri, self.args = Headers(), self.path, {}
        if isinstance(body, bytes):
            # An empty 304 must not claim a length of 0, since caches may believe it.
            if self.code not in (204, 304):
                self.setHeader(b"content-length", b"%d" % len(body))
                self.write(body)
            self.finish()
        elif self.method == b"HEAD":
            self.finish()
        else:
            self.channel.run(self._send(body))

    def _send(self, body: Body) -> "Steps":
        with closing(body):
            for step in body:
                if isinstance(step, bytes):
                    self.write(step)
                    step = None
                yield step
        self.finish()

    def registerProducer(self, producer: Any, streaming: bool) -> None:
        """Run a pull producer in the visitor's turns, and not in Twisted's own."""
        if streaming:
            server.Request.registerProducer(self, producer, streaming)
        else:
            self.producer = producer
            self.channel.run(self._pull(producer))

    def _pull(self, producer: IPullProducer) -> "Steps":
        while self.producer is producer:
            producer.resumeProducing()
            yield None

    def connectionLost(self, reason: Failure) -> None:
        # The producer refers to this request, so keeping it would make a cycle.
        producer, self.producer = self.producer, None
        if producer is not None and not getattr(self, "streamingProducer", False):
            producer.stopProducing()
        server.Request.connectionLost(self, reason)
