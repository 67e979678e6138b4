"""One HTTP request, and the ways of answering it."""

from collections.abc import Generator
from contextlib import closing
from typing import Any

from twisted.internet.address import IPv4Address, IPv6Address, UNIXAddress
from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IPullProducer
from twisted.web import server
from twisted.web.http_headers import Headers

from gamelobby._guard import UNIDENTIFIED, AddressView, Scope, Verdict, unmapped
from gamelobby.tools import time_slice
from gamelobby.web._connection import Connection, Steps

# A long response. It yields a few bytes, None after a little work, or a Deferred to
# wait for. It is closed if the visitor goes away. Every connection may be stalled in
# one at once, so it must hold little.
Body = Generator[bytes | Deferred[Any] | None, None, None]

_PIECE_BYTES = 16 * 1024


class Request(server.Request):
    """
    A request that knows its visitor, and is answered in the site's slices of time.

    ``getClientAddress`` gives the holder's address. If a proxy hides that, it gives a
    ``UNIXAddress``, which has no host.

    :ivar visitor: The guard's verdict on whoever asks, seen through known proxies.
    :ivar holder: The verdict on whoever the bans and limits apply to.
    :ivar within_quota: Whether the holder may have one more request under way.
    """

    channel: Connection
    site: Any
    visitor: Verdict = UNIDENTIFIED
    holder: Verdict = UNIDENTIFIED
    within_quota = True

    def process(self) -> None:
        connection, peer = self.channel, getattr(self.client, "host", None)
        self.visitor, self.holder = connection.connections.visitors.identify(
            connection.remote, peer, self.requestHeaders
        )
        if (host := self.holder.host) is None:
            self.client = UNIXAddress(None)
        elif host != peer:
            self.client = (IPv6Address if ":" in host else IPv4Address)("TCP", host, 0)
        self.within_quota = connection.begin(self.holder)
        connection.run(self._process())

    def _process(self) -> Steps:
        server.Request.process(self)
        yield None

    def parseCookies(self) -> None:
        """Leave the cookies until one is asked for. Parsed, they take much memory."""

    def getCookie(self, key: bytes) -> Any:
        server.Request.parseCookies(self)
        return server.Request.getCookie(self, key)

    @property
    def is_direct(self) -> bool:
        """Whether it is known to have come by no proxy."""
        host = self.visitor.host
        return host is not None and host == self.channel.remote.host

    @property
    def view(self) -> AddressView:
        """How the games' addresses look from where the visitor is."""
        # The address that a proxy contacted is not the visitor's way in.
        is_way_in = self.is_direct or self.visitor.scope is Scope.LOOPBACK
        contacted = unmapped(getattr(self.host, "host", "")) if is_way_in else ""
        return self.channel.connections.guard.view(self.visitor, contacted)

    def drop_head(self) -> None:
        """Forget the headers and the query, which a slow reader would keep long."""
        self.requestHeaders, self.uri, self.args = Headers(), self.path, {}

    def respond(self, body: bytes | Body) -> None:
        """Drop the head, send *body* no faster than it is read, and then finish."""
        self.drop_head()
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

    def _send(self, body: Body) -> Steps:
        """Send *body* in pieces. A step ends with a piece, or when its time is up."""
        piece, is_over = bytearray(), time_slice(self.site.reactor)
        with closing(body):
            for each in body:
                if isinstance(each, bytes):
                    piece += each
                    each = None
                if each or len(piece) >= _PIECE_BYTES:
                    self.write(bytes(piece))
                    piece.clear()
                elif not is_over():
                    continue
                yield each
                is_over = time_slice(self.site.reactor)
        self.write(bytes(piece))
        self.finish()

    def registerProducer(self, producer: Any, streaming: bool) -> None:
        """Run a pull producer in the site's slices. Twisted's own would take 10 ms."""
        if streaming:
            server.Request.registerProducer(self, producer, streaming)
        else:
            self.producer = producer
            self.notifyFinish().addErrback(lambda _: producer.stopProducing())
            self.channel.run(self._pull(producer))

    def _pull(self, producer: IPullProducer) -> Steps:
        while self.producer is producer:
            producer.resumeProducing()
            yield None
