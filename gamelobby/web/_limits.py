"""The limits on HTTP connections: how many, how slow, and from whom."""

import itertools
import math
from collections.abc import Iterable

from twisted.internet.interfaces import IDelayedCall, IReactorTime

from gamelobby._guard import BANNED, Ban, Guard, Network, Reason, Verdict
from gamelobby.tools import Deadlines, FairTable, cancel
from gamelobby.web import _errors as errors
from gamelobby.web._connection import Connection
from gamelobby.web._errors import HTTPError
from gamelobby.web._kernel import has_tls
from gamelobby.web._settings import HTTPSettings
from gamelobby.web._sharing import Places
from gamelobby.web._visitors import is_exempt, is_proxy

# A connection with TLS takes this many places besides its own, for its memory.
_EXTRA_TLS_PLACES = 2
# The banned get a few brief connections, outside the limit, in which to read /why.
_BANNED_CONNECTIONS = 32
_BANNED_CONNECTIONS_EACH = 4
_BANNED_SECONDS = 3
# A connection that has waited less than this may have a request on its way.
_IDLE_SECONDS = 1
# How many idle connections are examined to find room for a newcomer.
_IDLE_CANDIDATES = 16
# How often a connection's progress is checked within one stall time-out.
_STALL_CHECKS = 6


class ConnectionLimits:
    """
    The site's open connections, and the rules on which of them may stay.

    When there is no room for a newcomer, the connection that has been idle longest
    gives way, or else one of the origin that holds most.

    :ivar ceiling: The most connections for which the process has descriptors.
    """

    def __init__(
        self, clock: IReactorTime, guard: Guard, settings: HTTPSettings
    ) -> None:
        self.settings = settings
        self.ceiling = math.inf
        self._clock = clock
        self._guard = guard
        self._places: Places[Connection] = Places()
        self._encrypted: set[Connection] = set()
        self._banned: FairTable[Connection, None] = FairTable(_BANNED_CONNECTIONS)
        # Those that are waiting for a request, and since when, oldest first.
        self._idle: dict[Connection, float] = {}
        # How much each had delivered at its last check, and when that last changed.
        self._progress: dict[Connection, tuple[int, float]] = {}
        self._heads_due: Deadlines[Connection] = Deadlines(clock, self._head_overdue)
        self._checks_due: Deadlines[Connection] = Deadlines(clock, self._check)
        self._sweep: IDelayedCall | None = None
        guard.bans.applied.add(self._enforce_ban)

    def __len__(self) -> int:
        return len(self._places) + len(self._banned)

    def start(self) -> None:
        self._heads_due.start()
        self._checks_due.start()

    def stop(self) -> None:
        for connection in (*self._places, *self._banned):
            connection.abort()
        cancel(self._sweep)
        self._heads_due.stop()
        self._checks_due.stop()

    def note(self, holder: Verdict, reason: Reason, detail: object = "") -> None:
        """Record a refusal for ``/why``, the metrics and the log."""
        self._guard.refusals.note(
            holder.origin, "http", 0, "request", reason, str(detail)
        )

    # A connection's life

    def admit(self, connection: Connection) -> None:
        """Give a new connection a place, or else abort it."""
        remote, now = connection.remote, self._clock.seconds()
        if remote.ban:
            quota = _BANNED_CONNECTIONS_EACH
            for other, _ in self._banned.put(connection, None, remote.origin, 1, quota):
                self._check(other)
            self._checks_due.set(connection, now + _BANNED_SECONDS)
        elif self._make_own_room(remote) and self._make_room(remote):
            self._places.put(connection, remote)
            if has_tls(connection.transport):
                self._encrypted.add(connection)
            self._progress[connection] = (0, now)
            self._check_again(connection)
            self.idle(connection)
        else:
            connection.abort()

    def busy(self, connection: Connection) -> None:
        """Note that a request has begun."""
        if connection in self._places:
            self._places.put(connection, connection.holder)
            self._idle.pop(connection, None)
            self._heads_due.discard(connection)

    def idle(self, connection: Connection) -> None:
        """Note that a connection is waiting for a request."""
        if connection in self._places:
            self._places.put(connection, connection.holder)
            self._idle[connection] = now = self._clock.seconds()
            self._heads_due.set(connection, now + self.settings.header_timeout)

    def release(self, connection: Connection) -> None:
        """Forget a connection, and free its place."""
        self._places.discard(connection)
        self._encrypted.discard(connection)
        self._banned.pop(connection)
        self._idle.pop(connection, None)
        self._progress.pop(connection, None)
        self._heads_due.discard(connection)
        self._checks_due.discard(connection)

    def check_request(self, connection: Connection, for_all: bool) -> None:
        """
        Raise ``HTTPError`` if the connection's present request must be refused.

        :param for_all: Whether even the banned may make this request.
        """
        holder, quota = connection.holder, self.settings.max_address_connections
        if refusal := connection.refusal:
            self.note(holder, errors.BAD_REQUEST, refusal.why)
            raise HTTPError(refusal.code, f"refused, because {refusal.why}")
        if holder.ban and not for_all:
            self.note(holder, BANNED, holder.ban.reason)
            raise HTTPError(403, "this address is banned; see /why")
        # A proxy's clients are unknown until they ask, so their quota applies here.
        proxied = holder.host != connection.remote.host and not is_exempt(holder)
        if proxied and len(self._places.held_by(holder)) > quota:
            self.note(holder, errors.TOO_MANY_CONNECTIONS, quota)
            raise HTTPError(429, "too many requests at once")

    # Making room

    def _make_own_room(self, remote: Verdict) -> bool:
        """Make room in an origin's quota. Say whether there is any."""
        if is_exempt(remote) or is_proxy(remote.host, self.settings.proxy):
            return True
        own = self._places.held_by(remote)
        if len(own) < self.settings.max_address_connections or self._close_idle(own):
            return True
        self.note(remote, errors.TOO_MANY_CONNECTIONS, len(own))
        return False

    def _make_room(self, remote: Verdict) -> bool:
        """Make room in the site for one more connection. Say whether there is any."""
        limit = min(self.settings.max_connections, self.ceiling)
        while len(self._places) + _EXTRA_TLS_PLACES * len(self._encrypted) >= limit:
            if self._close_idle(itertools.islice(self._idle, _IDLE_CANDIDATES)):
                continue
            if (displaced := self._places.displaced_by(remote)) is None:
                self.note(remote, errors.SITE_FULL, "connections")
                return False
            self.note(displaced.holder, errors.GAVE_WAY, "connections")
            displaced.abort()
        return True

    def _close_idle(self, candidates: Iterable[Connection]) -> bool:
        """Close the first that is idle and has nothing to deliver, if there is one."""
        limit = self._clock.seconds() - _IDLE_SECONDS
        for each in candidates:
            if self._idle.get(each, math.inf) <= limit and not each.is_delivering():
                if each.is_mid_request:
                    self.note(each.holder, errors.SLOW_REQUEST)
                each.abort()
                return True
        return False

    # Time-outs and bans

    def _head_overdue(self, connection: Connection) -> None:
        if connection.blocked:
            # The next request waits for its last answer to be read, so it is not late.
            self.idle(connection)
            return
        if connection.is_mid_request:
            self.note(connection.holder, errors.SLOW_REQUEST)
        connection.hang_up()

    def _check(self, connection: Connection) -> None:
        """End a connection of the banned, or one that has stopped moving."""
        if connection not in self._places:
            connection.abort()
            return
        now, patience = self._clock.seconds(), self.settings.stall_timeout
        delivered, moved_at = self._progress[connection]
        if (latest := connection.written - connection.undelivered()) != delivered:
            self._progress[connection] = (latest, now)
        elif now - moved_at >= patience:
            if connection.is_delivering():
                why = f"nothing of the answer was read for {patience:g} s"
                self.note(connection.holder, errors.SLOW_READER, why)
            connection.abort()
            return
        self._check_again(connection)

    def _check_again(self, connection: Connection) -> None:
        delay = self.settings.stall_timeout / _STALL_CHECKS
        self._checks_due.set(connection, self._clock.seconds() + delay)

    def _enforce_ban(self, network: Network, ban: Ban | None) -> None:
        # A cluster can bring thousands of bans at once. One sweep serves them all.
        if ban and self._places and self._sweep is None:
            self._sweep = self._clock.callLater(0, self._abort_the_banned)

    def _abort_the_banned(self) -> None:
        self._sweep = None
        for each in self._places:
            hosts = {each.remote.host, each.holder.host}
            if any(self._guard.verdict(host).ban for host in hosts if host):
                each.abort()
