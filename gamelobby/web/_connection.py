"""The site's connections: how many there may be, and how slow."""

import os
import re
import sys
from collections.abc import Generator, Iterator
from http import HTTPStatus
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IHalfCloseableProtocol, IReactorTime
from twisted.internet.protocol import connectionDone
from twisted.logger import Logger
from twisted.protocols.policies import ProtocolWrapper
from twisted.protocols.tls import TLSMemoryBIOProtocol
from twisted.python.failure import Failure
from twisted.web.http import HTTPChannel
from zope.interface import implementer

from gamelobby._guard import Guard, Reason, Verdict
from gamelobby.tools import Deadlines, FairTable, Faults, cooperator
from gamelobby.web import _errors as errors
from gamelobby.web._settings import HTTPSettings
from gamelobby.web._visitors import Visitors

# Work that takes several turns. It yields a Deferred to wait for, or None to go on.
Steps = Generator[Deferred[Any] | None, None, None]

_log = Logger()

# These are left for WebSockets, the UDP ports, the store and the log.
_SPARE_DESCRIPTORS = 1024 + 128
# A connection with TLS counts as this many, for its memory.
_TLS_WEIGHT = 3
# How often each connection is checked for a ban or a time-out.
_CHECK_SECONDS = 1
# A transport reads this much at once, and asks for a pause when it holds more.
_BUFFER_BYTES = 16 * 1024

_MAX_BODY_BYTES = 16 * 1024
# Twisted can make a megabyte of objects from 16 KiB of path and query.
_MAX_URL_PARTS = 64
_MAX_URL_BYTES = 8000
_MAX_HEADER_LINES = 100
# Twisted keeps the first 10,000 header names that it sees, for good, and converts a
# Content-Length of any number of digits.
_OVERLONG_HEADER = re.compile(rb"(?i)[^:\s]{100}|content-length:.{100}")
# Every TLS connection begins with this byte.
_TLS_HANDSHAKE = b"\x16"
_ABSOLUTE_URL = re.compile(rb"(?i)^(\S+) https?://[^/? ]*/?")


class Connections:
    """
    The open connections, and what they share.

    When there is no room for a newcomer, the origin that holds most loses the one that
    has gone longest without a request. So a newcomer always gets in.

    All their work gets one slice of each reactor turn, which keeps the game's tick on
    time. Within that the origins take turns, so more connections buy no more time.
    """

    def __init__(self, clock: IReactorTime, guard: Guard, settings: HTTPSettings):
        self.clock = clock
        self.guard = guard
        self.visitors = Visitors(guard, settings.proxy)
        self.settings = settings
        self.faults = Faults(_log)
        self.checks: Deadlines[Connection] = Deadlines(clock, Connection.check)
        self._table: FairTable[Connection, None] = FairTable(0)
        # The work that can go on. The limit on connections bounds it.
        self._ready: FairTable[Steps, Connection] = FairTable(sys.maxsize)
        self._cooperator = cooperator(clock)
        self._working = False

    def __len__(self) -> int:
        return len(self._table)

    def reconfigure(self, settings: HTTPSettings) -> None:
        self.settings, self.visitors.proxies = settings, settings.proxy

    def stop(self) -> None:
        for connection in list(self._table):
            connection.abort()
        self.checks.stop()
        self._cooperator.stop()

    def note(self, holder: Verdict, reason: Reason, detail: object = "") -> None:
        """Record a refusal for ``/why``, the metrics and the log."""
        self.guard.refusals.note(
            holder.origin, "http", 0, "request", reason, str(detail)
        )

    def admit(self, connection: "Connection", holder: Verdict) -> bool:
        """Count a connection against *holder*. Say whether its quota has room."""
        if self.visitors.has_quota(holder) and not self._make_room(holder, connection):
            return False
        connection.holder, table = holder, self._table
        table.capacity = self.settings.max_connections
        if hasattr(os, "sysconf") and (files := os.sysconf("SC_OPEN_MAX")) > 0:
            # A download needs one descriptor for its socket, and one for its file.
            usable = max(files - _SPARE_DESCRIPTORS, files // 2)
            table.capacity = min(table.capacity, usable // 2)
        owner = self.visitors.owner(holder, connection)
        weight = _TLS_WEIGHT if connection.has_tls and not holder.trusted else 1
        for displaced, _ in table.put(connection, None, owner, weight):
            self.note(displaced.holder, errors.GAVE_WAY, "connections")
            displaced.abort()
        return True

    def release(self, connection: "Connection") -> None:
        self._table.pop(connection)
        self.checks.discard(connection)
        while connection.work:
            self._ready.pop(steps := connection.work.pop())
            steps.close()

    def run(self, connection: "Connection", steps: Steps) -> None:
        """Take *steps* in the holder's turns, and only while there is room to write."""
        if connection.closed:
            return
        connection.work.add(steps)
        self._ready.put(steps, connection, connection.holder.origin)
        if not self._working:
            self._working = True
            self._cooperator.cooperate(self._work())

    def _work(self) -> Iterator[None]:
        while self._ready:
            self._take_step(*self._ready.pop_next())
            yield None
        self._working = False

    def _take_step(self, steps: Steps, connection: "Connection") -> None:
        connection.work.remove(steps)
        try:
            waiting = connection.wait() if connection.blocked else next(steps)
        except StopIteration:
            return
        except Exception:
            self.faults.report("sending a response")
            connection.abort()
            return
        if waiting is None:
            self.run(connection, steps)
        else:
            connection.work.add(steps)
            waiting.addBoth(lambda _: self.run(connection, steps))

    def _make_room(self, holder: Verdict, newcomer: "Connection") -> bool:
        own = [x for x in self._table.keys_of(holder.origin) if x is not newcomer]
        if len(own) < self.settings.max_address_connections:
            return True
        for connection in own:
            if connection.is_idle:
                connection.abort()
                return True
        self.note(holder, errors.TOO_MANY_CONNECTIONS, len(own))
        return False


@implementer(IHalfCloseableProtocol)
class Connection(HTTPChannel):
    """
    Twisted's HTTP channel, with limits on what it takes and on how long it waits.

    It is counted from ``connectionMade`` to ``connectionLost``. So a resource that
    takes over the transport, as a WebSocket does, need only call the second.

    :ivar remote: The verdict on the other end of the socket.
    :ivar holder: Whom the limits count it against. For a proxy's connection, that is
        the visitor who made its latest request.
    :ivar blocked: Whether the transport has asked for a pause in writing.
    :ivar work: What it has begun, and is not doing at this moment.
    """

    transport: Any

    def __init__(self, connections: Connections, remote: Verdict) -> None:
        HTTPChannel.__init__(self)
        self.connections = connections
        self.remote = self.holder = remote
        self.blocked = self.closed = self.has_tls = False
        self._answering = self._ends_with_input = False
        self.work: set[Steps] = set()
        self._unread = b""
        self._header_lines = 0
        self._waiting: Deferred[None] | None = None
        # When the wait for a request began, and when anything was last sent.
        self._idle_since = self._moved_at = connections.clock.seconds()
        self._progress = (0, 0)

    def connectionMade(self) -> None:
        HTTPChannel.connectionMade(self)
        *wrappers, self._tcp = _layers(self.transport)
        self._tcp.bufferSize = _BUFFER_BYTES
        self.has_tls = any(isinstance(x, TLSMemoryBIOProtocol) for x in wrappers)
        if self.connections.admit(self, self.remote):
            self.check()
        else:
            self.abort()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.closed = True
        self.connections.release(self)
        # Work that waits refers back to us, and so does Twisted's reader of a body.
        # Buffers and headers must not stay until a collection finds those cycles.
        self._waiting = None
        for request in self.requests:
            request.drop_head()
        # This frees the transport for whoever takes it over.
        self.transport.unregisterProducer()
        HTTPChannel.connectionLost(self, reason)

    def abort(self) -> None:
        """Close at once, and free the connection's place."""
        if not self.closed:
            self.closed = True
            self.connections.release(self)
            self.transport.abortConnection()

    # Reading

    def dataReceived(self, data: bytes) -> None:
        # A head can take a millisecond to parse, and a thousand can come at once.
        self.transport.pauseProducing()
        if not self._unread:
            self.run(self._read())
        self._unread += data

    def _read(self) -> Steps:
        while self._answering:
            yield self.wait()
        data, self._unread = self._unread, b""
        if not self.requests and data.startswith(_TLS_HANDSHAKE):
            self._refuse(400, "it is HTTPS, on a port for plain HTTP")
        elif not self.transport.disconnecting:
            HTTPChannel.dataReceived(self, data)
        # During an answer, reading goes on only to notice a hang-up.
        if not (self._answering and len(data) > _BUFFER_BYTES):
            self.transport.resumeProducing()

    def setLineMode(self, extra: bytes = b"") -> None:
        """Take back what Twisted has left of a read. It came before what is unread."""
        HTTPChannel.setLineMode(self)
        if self._unread:
            self._unread = extra + self._unread
            self.transport.pauseProducing()
            self.wake()
        elif extra:
            self.dataReceived(extra)

    def lineReceived(self, line: bytes) -> None:
        self._header_lines = self._header_lines + 1 if self.requests else 0
        if self.requests:
            if self._header_lines > _MAX_HEADER_LINES or _OVERLONG_HEADER.match(line):
                self._refuse(431, "its headers are too large")
            else:
                HTTPChannel.lineReceived(self, line)
        elif (
            len(line) > _MAX_URL_BYTES or sum(map(line.count, b"/&;")) > _MAX_URL_PARTS
        ):
            self._refuse(414, "its URL is too long")
        else:
            HTTPChannel.lineReceived(self, _ABSOLUTE_URL.sub(rb"\1 /", line))

    def lineLengthExceeded(self, line: bytes) -> None:
        self._refuse(431, "its headers are too large")

    def allHeadersReceived(self) -> None:
        if self.length is None:
            self._refuse(411, "its body has no Content-Length")
        elif self.length > _MAX_BODY_BYTES:
            self._refuse(413, f"its body is over {_MAX_BODY_BYTES} bytes")
        else:
            HTTPChannel.allHeadersReceived(self)

    def readConnectionLost(self) -> None:
        """The client has no more to say, but it may be waiting for its answer."""
        if self._ends_with_input:
            self.abort()
        elif not (self._answering or self._unread):
            self.loseConnection()

    def writeConnectionLost(self) -> None:
        self.abort()

    def _refuse(self, code: int, why: str) -> None:
        self.connections.note(self.holder, errors.BAD_REQUEST, why)
        self.write(
            b"HTTP/1.1 %d %b\r\nConnection: close\r\nContent-Type: application/json"
            b'\r\n\r\n{"error": "refused, because %b"}\n'
            % (code, HTTPStatus(code).phrase.encode(), why.encode())
        )
        self.loseConnection()

    # Answering

    def begin(self, holder: Verdict) -> bool:
        """Note that a request has come. Say whether its *holder* is within quota."""
        self._answering, self._moved_at = True, self.connections.clock.seconds()
        self.connections.guard.busiest.requests[holder.origin] += 1
        return not self.closed and self.connections.admit(self, holder)

    def end_with_input(self) -> None:
        """Take a visitor who stops sending to have left. An endless answer must."""
        self._ends_with_input = True
        # The input may have ended already, which only reading again will tell.
        self.transport.resumeProducing()

    def requestDone(self, request: Any) -> None:
        self._answering = self._ends_with_input = False
        self._idle_since = self._moved_at = self.connections.clock.seconds()
        HTTPChannel.requestDone(self, request)

    def run(self, steps: Steps) -> None:
        self.connections.run(self, steps)

    def wait(self) -> Deferred[None]:
        """Return a Deferred that fires on room to write, or on :meth:`wake`."""
        self._waiting = self._waiting or Deferred()
        return self._waiting

    def wake(self) -> None:
        waiting, self._waiting = self._waiting, None
        if waiting:
            waiting.callback(None)

    def pauseProducing(self) -> None:
        self.blocked = True
        HTTPChannel.pauseProducing(self)

    def resumeProducing(self) -> None:
        self.blocked = False
        HTTPChannel.resumeProducing(self)
        self.wake()

    # Time-outs and bans

    @property
    def is_idle(self) -> bool:
        """Whether it has no answer to make or to deliver."""
        return not (self._answering or self._is_sending)

    @property
    def _is_sending(self) -> bool:
        return self.blocked or bool(self._tcp.dataBuffer)

    def check(self) -> None:
        """End the connection if it has been banned or is too slow, or else go on."""
        connections, holder = self.connections, self.holder
        settings, now = connections.settings, connections.clock.seconds()
        # The second number moves even while a slow reader drains one piece.
        progress = (sum(x.sentLength for x in self.requests), self._tcp.offset)
        if progress != self._progress:
            self._progress, self._moved_at = progress, now
        connections.checks.set(self, now + _CHECK_SECONDS)
        if (
            holder.host
            and not holder.ban
            and connections.guard.verdict(holder.host).ban
        ):
            self.abort()
        elif self.is_idle and not self.transport.disconnecting:
            if now - self._idle_since >= settings.header_timeout:
                if self.requests:
                    connections.note(holder, errors.SLOW_REQUEST)
                self.loseConnection()
        elif now - self._moved_at >= settings.stall_timeout:
            if self._is_sending:
                why = f"nothing of the answer was read for {settings.stall_timeout:g} s"
                connections.note(holder, errors.SLOW_READER, why)
            self.abort()


def _layers(transport: Any) -> Iterator[Any]:
    """Yield any wrappers, such as TLS and the PROXY protocol, and then the socket's."""
    while isinstance(transport, ProtocolWrapper):
        yield transport
        transport = transport.transport
    yield transport
