"""The limits on HTTP connections: how many, how slow, and from whom."""

import resource
from collections import Counter
from typing import Any

from twisted.internet.interfaces import IAddress
from twisted.logger import Logger
from twisted.web import server
from twisted.web.resource import Resource

from gamelobby.net._address import Network, within
from gamelobby.net._bans import Ban
from gamelobby.net._deadlines import Deadlines
from gamelobby.net._faults import Faults
from gamelobby.net._guard import STRANGER, Guard, Source
from gamelobby.net._journal import Reason
from gamelobby.net._timing import cooperator
from gamelobby.web._asker import is_exempt, is_proxy
from gamelobby.web._channel import Channel
from gamelobby.web._settings import HTTPSettings

_log = Logger()

# Descriptors left for the UDP ports, the store, the levels and the log.
_SPARE_DESCRIPTORS = 128
_STALL_CHECKS = 6

TOO_MANY = Reason(
    "too-many-connections",
    "refused, because there are too many connections",
    "Open fewer at once, or try again later.",
)


class Site(server.Site):
    noisy = False

    def __init__(
        self, root: Resource, reactor: Any, guard: Guard, settings: HTTPSettings
    ) -> None:
        server.Site.__init__(self, root, reactor=reactor, parsePOSTFormSubmission=False)
        self.guard = guard
        self.settings = settings
        self.work = cooperator(reactor)
        self.faults = Faults(_log)
        # With each, how much it had delivered, and when that last changed.
        self.channels: dict[Channel, tuple[int, float]] = {}
        self._connections: Counter[str] = Counter()
        self._requests: Counter[str] = Counter()
        self._headers_due: Deadlines[Channel] = Deadlines(reactor, Channel.hang_up)
        self._stall_checks: Deadlines[Channel] = Deadlines(reactor, self._check_stall)
        guard.bans.subscribe(self._banned)

    def start(self) -> None:
        self._headers_due.start()
        self._stall_checks.start()

    def stop(self) -> None:
        for channel in list(self.channels):
            channel.abort()
        self._headers_due.stop()
        self._stall_checks.stop()
        self.work.stop()

    # There is no access log, and so no timer to keep its date.

    def startFactory(self) -> None:
        pass

    def stopFactory(self) -> None:
        pass

    def log(self, request: Any) -> None:
        pass

    def acceptableProtocols(self) -> list[bytes]:
        return [b"http/1.1"]

    def buildProtocol(self, addr: IAddress | None) -> Any:
        host = getattr(addr, "host", None)
        return Channel(self, self.guard.source(host) if host else STRANGER)

    def admit(self, channel: Channel) -> bool:
        peer, limits = channel.peer, self.settings
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        most = limits.max_connections
        if files != resource.RLIM_INFINITY:
            most = min(most, max(files - _SPARE_DESCRIPTORS, files // 2))
        # A proxy's clients are counted one by one, by their requests.
        exempt = is_exempt(peer) or is_proxy(peer.host, limits.proxy)
        crowded = self._connections[peer.origin] >= limits.max_address_connections
        if len(self.channels) >= most or (crowded and not exempt):
            self.refuse(peer)
            return False
        self._connections[peer.origin] += 1
        self.channels[channel] = (-1, 0)
        self._check_stall(channel)
        self.end(channel)
        return True

    def release(self, channel: Channel) -> None:
        if channel in self.channels:
            self.end(channel)
            del self.channels[channel]
            _decrease(self._connections, channel.peer.origin)
            self._headers_due.discard(channel)
            self._stall_checks.discard(channel)

    def begin(self, channel: Channel, asker: Source) -> None:
        self._headers_due.discard(channel)
        channel.asker = asker
        self._requests[asker.origin] += 1

    def end(self, channel: Channel) -> None:
        if channel.asker is not None:
            _decrease(self._requests, channel.asker.origin)
            channel.asker = None
        due = self.reactor.seconds() + self.settings.header_timeout
        self._headers_due.set(channel, due)

    def overloads(self, asker: Source) -> bool:
        crowded = self._requests[asker.origin] > self.settings.max_address_connections
        return crowded and not is_exempt(asker)

    def refuse(
        self, asker: Source, reason: Reason = TOO_MANY, detail: str = ""
    ) -> None:
        self.guard.journal.note(asker.origin, "http", 0, "request", reason, detail)

    def _check_stall(self, channel: Channel) -> None:
        now, patience = self.reactor.seconds(), self.settings.stall_timeout
        delivered, moved_at = self.channels[channel]
        if (latest := channel.delivered()) != delivered:
            self.channels[channel] = (latest, now)
        elif now - moved_at >= patience:
            channel.abort()
        self._stall_checks.set(channel, now + patience / _STALL_CHECKS)

    def _banned(self, network: Network, ban: Ban | None) -> None:
        for channel in list(self.channels) if ban else ():
            sources = (channel.peer, channel.asker or STRANGER)
            if any(within(source.host, network) for source in sources):
                channel.abort()


def _decrease(counts: Counter[str], key: str) -> None:
    counts[key] -= 1
    if not counts[key]:
        del counts[key]
