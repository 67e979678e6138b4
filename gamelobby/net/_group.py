"""Reading many quiet sockets as if they were one busy one."""

import selectors
from collections import deque
from time import perf_counter
from typing import Any

from twisted.internet.interfaces import IDelayedCall, IReadDescriptor
from twisted.python.failure import Failure
from zope.interface import implementer

from gamelobby.net._transport import READ_SECONDS, REST_SECONDS
from gamelobby.tools import cancel

# The group is busy if it is woken this soon after it ran dry, or finds this much.
_BUSY_SECONDS = 0.0005
_BUSY_DATAGRAMS = 3


@implementer(IReadDescriptor)
class ReaderGroup:
    """
    A stand-in for the reactor, which shows it many readers as one.

    A relay has two sockets that each get some thirty datagrams a second, so there is
    nothing for either to gather. Yet hundreds of relays would wake the reactor for
    nearly every datagram, which costs several times as much as handling it. The group
    lets datagrams gather across all its sockets while they come thick and fast, and
    takes no more of a reactor turn than one socket may.
    """

    def __init__(self, reactor: Any) -> None:
        self._reactor = reactor
        # This is made for the first reader, since some kinds do not survive a fork.
        self._selector: Any = None
        self._readers: set[Any] = set()
        self._ready: deque[Any] = deque()
        self._rest: IDelayedCall | None = None
        self._dry_at = 0.0
        self.callLater = reactor.callLater

    def addReader(self, reader: Any) -> None:
        if self._selector is None:
            self._selector = selectors.DefaultSelector()
            self._reactor.addReader(self)
        self._readers.add(reader)
        self._selector.register(reader, selectors.EVENT_READ)

    def removeReader(self, reader: Any) -> None:
        if reader not in self._readers:
            return
        self._readers.remove(reader)
        self._selector.unregister(reader)
        if not self._readers:
            cancel(self._rest)
            self._reactor.removeReader(self)
            self._selector.close()
            self._selector = None

    def doRead(self) -> None:
        began, ready, count = perf_counter(), self._ready, 0
        # The sockets take turns at single datagrams. Most have only one, so asking
        # which are ready is cheaper than reading each until it is empty.
        while ready or self._find_ready():
            if perf_counter() > began + READ_SECONDS:
                return
            ready.popleft().read(0)
            count += 1
        is_busy = began < self._dry_at + _BUSY_SECONDS or count >= _BUSY_DATAGRAMS
        self._dry_at = perf_counter()
        if is_busy and self._selector:
            self._reactor.removeReader(self)
            self._rest = self.callLater(REST_SECONDS, self._reactor.addReader, self)

    def _find_ready(self) -> bool:
        """Queue the readers that have a datagram, and say whether there are any."""
        if self._selector:
            self._ready += [key.fileobj for key, _ in self._selector.select(0)]
        return bool(self._ready)

    def fileno(self) -> int:
        return int(self._selector.fileno()) if self._selector else -1

    def logPrefix(self) -> str:
        return "gamelobby"

    def connectionLost(self, reason: Failure) -> None:
        pass
