"""Writing part of a file as the body of an HTTP response."""

import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from twisted.internet import tcp
from twisted.internet.interfaces import IPushProducer
from twisted.internet.task import Cooperator, TaskStopped
from twisted.python.failure import Failure
from zope.interface import implementer

# A download that has stalled holds the transport's buffer, rounded up to whole pieces.
_PIECE_BYTES = 32 * 1024
# The kernel sends this much in under a millisecond.
_SENDFILE_BYTES = 4 * 2**20
_LEAST_QUEUE_BYTES = 128 * 1024
_HAS_SENDFILE = hasattr(os, "sendfile") and hasattr(socket, "TCP_NOTSENT_LOWAT")


@implementer(IPushProducer)
class Sender:
    """
    Sends *file* from *start* up to *end*, closes it, and finishes the request.

    It writes one piece in each step of *work*, and no faster than the visitor reads.
    The file must have a descriptor, and the headers must include Content-Length.
    """

    def __init__(
        self, request: Any, file: IO[bytes], start: int, end: int, work: Cooperator
    ) -> None:
        self._request = request
        self._file = file
        self._paused = False
        # A transport resumes its producer only when it has sent all that it held.
        self._is_drained = False
        self._clock = request.site.reactor
        self._began = self._clock.seconds()
        self._task = work.cooperate(self._pieces(start, end))
        self._task.whenDone().addCallbacks(self._finish, self._cut_short)
        request.notifyFinish().addErrback(lambda _: self.stopProducing())
        request.registerProducer(self, True)

    def _pieces(self, at: int, end: int) -> Iterator[None]:
        is_plain = _HAS_SENDFILE and type(self._request.transport) is tcp.Server
        while at < end:
            if is_plain and self._is_drained:
                at += self._sendfile(at, min(_SENDFILE_BYTES, end - at))
            size = min(_PIECE_BYTES, end - at)
            self._file.seek(at)
            self._is_drained = False
            self._request.write(self._file.read(size))
            if self._file.tell() != (at := at + size):
                raise EOFError("someone has truncated the file")
            # After the last too, or else pipelined requests would pile up answers.
            yield

    def _sendfile(self, at: int, size: int) -> int:
        """
        Have the kernel send what it can from the file, and return how much that was.

        That costs a fifth of copying it. The piece that is then written in the usual
        way has the transport tell us when the socket has room again.
        """
        request, sent = self._request, 0
        handle = request.transport.getHandle()
        # The kernel would queue megabytes, and a slow visitor would seem to stall
        # while it read them. Let it queue about a quarter of a second's worth.
        rate = request.sentLength / (1 + abs(self._clock.seconds() - self._began))
        queue = min(max(int(rate / 4), _LEAST_QUEUE_BYTES), _SENDFILE_BYTES)
        handle.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, queue)
        with suppress(BlockingIOError):
            sent = os.sendfile(handle.fileno(), self._file.fileno(), at, size)
        request.sentLength += sent
        return sent

    def _finish(self, _: object) -> None:
        self._file.close()
        self._request.unregisterProducer()
        self._request.finish()

    def _cut_short(self, failure: Failure) -> None:
        self._file.close()
        # We and the task refer to each other until a collection, which may be far off.
        # The request, with its transport's buffer, must not wait for that.
        request, self._request = self._request, None
        if not failure.check(TaskStopped):
            request.unregisterProducer()
            request.loseConnection()
            failure.trap(OSError, EOFError)

    def pauseProducing(self) -> None:
        if not (self._paused or self._file.closed):
            self._paused = True
            self._task.pause()

    def resumeProducing(self) -> None:
        if self._paused:
            self._paused, self._is_drained = False, True
            self._task.resume()

    def stopProducing(self) -> None:
        if not self._file.closed:
            self._task.stop()
