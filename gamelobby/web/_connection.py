"""One HTTP connection."""

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IHalfCloseableProtocol
from twisted.internet.protocol import connectionDone
from twisted.python.failure import Failure
from twisted.web.http import HTTPChannel
from zope.interface import implementer

from gamelobby._guard import BANNED, UNIDENTIFIED, Verdict, unmapped
from gamelobby.web._head import MAX_HEAD_BYTES, Refusal, is_hopeless, screen
from gamelobby.web._kernel import innermost, unacknowledged
from gamelobby.web._request import Request
from gamelobby.web._visitors import identify, is_proxy, judge, may_speak_for_others

if TYPE_CHECKING:
    from gamelobby.web._site import LimitedSite

# Work that takes several turns. It yields a Deferred to wait for, or None to go on.
Steps = Generator[Deferred[Any] | None, None, None]

# Large buffers save system calls, but every connection may fill its own. So this
# total is divided among those that are open, within the two bounds.
_BUFFERS_BYTES = 1024 * 1024
_SMALLEST_BUFFER = 4 * 1024
_LARGEST_BUFFER = 128 * 1024


@implementer(IHalfCloseableProtocol)
class Connection(HTTPChannel):
    """
    An HTTP channel that does all its work in turns, and holds little memory.

    What arrives waits in an inbox. :meth:`_serve` hands it to Twisted, one screened
    head at a time, and runs each answer no faster than the visitor reads it.

    :ivar remote: The verdict on the other end, or on the client that haproxy names.
    :ivar holder: Whom the limits count it against. While a proxy's connection
        carries a request, that is the visitor. Otherwise it is the remote.
    :ivar socket_host: The address that the socket itself is connected to.
    :ivar contacted: Our end's address.
    :ivar refusal: What is wrong with the present request's head, if anything.
    :ivar buffer_size: How much the transport reads at once, and how much it holds
        before it asks us to stop writing.
    :ivar written: The number of bytes that have been written.
    :ivar blocked: Whether the transport has asked us to stop writing.
    """

    transport: Any
    requestFactory = Request
    # screen() applies the limit, before the head is rewritten.
    totalHeadersSize = 2 * MAX_HEAD_BYTES

    def __init__(self, site: "LimitedSite", remote: Verdict) -> None:
        HTTPChannel.__init__(self)
        self.site = self.factory = site
        self.remote = self.holder = remote
        self.socket_host = remote.host
        self.contacted = ""
        self.refusal: Refusal | None = None
        self.buffer_size = _SMALLEST_BUFFER
        self.written = 0
        self.blocked = self.closed = False
        self._address: object = None
        self._inbox = b""
        self._has_spoken = self._is_unknown_proxy = False
        self._input_has_ended = self._ends_with_input = False
        self._steps = self._serve()
        self._answer: Steps | None = None
        self._waiting: Deferred[None] | None = None

    # What the transport tells us

    def connectionMade(self) -> None:
        HTTPChannel.connectionMade(self)
        innermost(self.transport).bufferSize = self.buffer_size
        self.contacted = unmapped(getattr(self.transport.getHost(), "host", ""))
        self._address = self.transport.getPeer()
        self.site.limits.admit(self)
        self.wait().addBoth(self._go_on)

    def dataReceived(self, data: bytes) -> None:
        if not self._has_spoken:
            self._has_spoken = True
            self._meet_proxied_client()
        self._inbox += data
        self._stop_reading_if_full()
        if not self.requests:
            self.wake()

    def _meet_proxied_client(self) -> None:
        """Take on the client that a PROXY header has named, if there was one."""
        site, named = self.site, self.transport.getPeer()
        if named == self._address or self.closed:
            return
        if may_speak_for_others(self.remote, site.limits.settings.proxy):
            site.limits.release(self)
            self.remote = self.holder = judge(site.guard, named)
            site.limits.admit(self)
        else:
            self._is_unknown_proxy = True

    def _stop_reading_if_full(self) -> None:
        # While a request is answered, reading goes on only to notice a hang-up.
        if len(self._inbox) > (0 if self.requests else MAX_HEAD_BYTES):
            self.transport.pauseProducing()

    def pauseProducing(self) -> None:
        self.blocked = True
        HTTPChannel.pauseProducing(self)

    def resumeProducing(self) -> None:
        self.blocked = False
        HTTPChannel.resumeProducing(self)
        self._stop_reading_if_full()
        self.wake()

    def readConnectionLost(self) -> None:
        """The client has no more to say, but it may be waiting for its answer."""
        self._input_has_ended = True
        if self._ends_with_input:
            self.abort()
        elif not self.requests:
            self.wake()

    def writeConnectionLost(self) -> None:
        self.abort()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.closed = True
        self.site.limits.release(self)
        self._steps.close()
        self._answer = self._waiting = None
        # A TLS transport would keep its producer, and that would be a cycle.
        self.transport.unregisterProducer()
        HTTPChannel.connectionLost(self, reason)

    # Taking turns

    def in_turn(self, job: Callable[[], None]) -> None:
        """Call *job* in the holder's turn. The banned have one turn between them."""
        self.site.turns.add(job, BANNED if self.holder.ban else self.holder.origin)

    def wait(self) -> Deferred[None]:
        """Return a Deferred that fires on room to write, or on :meth:`wake`."""
        self._waiting = Deferred()
        return self._waiting

    def wake(self) -> None:
        """Let work that is waiting go on, unless there is no room to write."""
        if self.blocked:
            return
        waiting, self._waiting = self._waiting, None
        if waiting is not None:
            waiting.callback(None)

    def _go_on(self, result: object = None) -> object:
        if not self.closed:
            self.in_turn(self._take_step)
        return result

    def _take_step(self) -> None:
        """Do one step of :meth:`_serve`, and arrange for the next."""
        if self.closed:
            return
        try:
            step = next(self._steps)
        except StopIteration:
            return
        except (ConnectionError, TimeoutError):
            self.abort()
        except Exception:
            self.site.faults.report("sending a response")
            self.abort()
        else:
            if step is None and self.blocked:
                step = self.wait()
            if step is None:
                self._go_on()
            else:
                step.addBoth(self._go_on)

    # Requests

    def _serve(self) -> Steps:
        """Read and answer requests, one after another, until the connection ends."""
        while self.persistent:
            if self._read_request():
                while self.requests:
                    answer, self._answer = self._answer, None
                    if answer:
                        yield from answer
                    else:
                        yield self.wait()  # A protocol's resource is answering.
                if self._inbox:
                    yield None  # A pipelined request waits for a turn of its own.
            elif self._input_has_ended:
                self.hang_up()
            else:
                self.transport.resumeProducing()
                yield self.wait()

    def _read_request(self) -> bool:
        """Begin the next request. Return false if more of it must arrive."""
        self._inbox = self._inbox.lstrip(b"\r\n")
        head, blank_line, rest = self._inbox.partition(b"\r\n\r\n")
        if not (blank_line or is_hopeless(head)):
            return False
        self._inbox = rest
        head, self.refusal = screen(head)
        HTTPChannel.dataReceived(self, head)
        return True

    def begin(self, request: Request) -> Verdict:
        """Count a request whose head has been read, and return its visitor."""
        guard, limits = self.site.guard, self.site.limits
        proxies = limits.settings.proxy
        if self.remote.host:
            self.remote = guard.verdict(self.remote.host)
        remote = self.remote
        visitor = identify(guard, remote, request.requestHeaders, proxies)
        if self._is_unknown_proxy and not remote.ban:
            visitor = UNIDENTIFIED
        # A client must not escape its own limits by a false forwarding header.
        relays = remote.trusted or is_proxy(remote.host, proxies)
        self.holder = visitor if relays else remote
        guard.busiest.requests[self.holder.origin] += 1
        if remote.ban:
            self.persistent = False
            request.setHeader(b"connection", b"close")
        limits.busy(self)
        share = _BUFFERS_BYTES // len(limits)
        self.buffer_size = max(_SMALLEST_BUFFER, min(_LARGEST_BUFFER, share))
        innermost(self.transport).bufferSize = self.buffer_size
        return visitor

    def run(self, answer: Steps) -> None:
        """Work on the present request in turns, and only while there is room."""
        self._answer = answer
        self.wake()

    def end_with_input(self) -> None:
        """
        Give up the present request as soon as the visitor has stopped sending.

        A visitor who has left looks just like one who has closed only its sending
        half. Most answers are cheap enough to send in either case.
        """
        self._ends_with_input = True
        if self._input_has_ended:
            self.abort()

    def requestDone(self, request: Request) -> None:
        self.holder, self._ends_with_input = self.remote, False
        self.site.limits.idle(self)
        HTTPChannel.requestDone(self, request)
        self._stop_reading_if_full()
        self.wake()

    @property
    def is_mid_request(self) -> bool:
        """Whether part of a request has arrived, and the rest is awaited."""
        return bool(self._inbox and self.persistent)

    # Writing and closing

    def write(self, data: bytes) -> None:
        self.written += len(data)
        HTTPChannel.write(self, data)

    def writeSequence(self, iovec: Any) -> None:
        self.write(b"".join(iovec))

    def writeHeaders(
        self, version: bytes, code: bytes, reason: bytes, headers: Any
    ) -> None:
        # Twisted would bypass write(), and a run of HEAD requests would seem stalled.
        lines = [b"%b %b %b" % (version, code, reason)]
        for name, values in headers.getAllRawHeaders():
            lines += [name + b": " + value for value in values]
        self.write(b"\r\n".join(lines) + b"\r\n\r\n")

    def undelivered(self) -> int:
        """Return the bytes that the kernel has yet to deliver, as far as is known."""
        return unacknowledged(self.transport)

    def is_delivering(self) -> bool:
        """Say whether the visitor has yet to read something that was written."""
        return self.blocked or self.undelivered() > 0

    def hang_up(self) -> None:
        """Send what has been written, and then close."""
        self.persistent = False
        self._inbox = b""
        self.loseConnection()

    def abort(self) -> None:
        """Close at once, and free the connection's place."""
        if not self.closed:
            self.closed = True
            self.site.limits.release(self)
            self.transport.abortConnection()
