"""The one place that decides how far an address is trusted."""

from functools import lru_cache

import attrs
from twisted.application.service import Service
from twisted.internet.interfaces import IReactorTime

from gamelobby.net._address import (
    Ranges,
    Scope,
    origin_of,
    scope_of,
    to_number,
    unmapped,
)
from gamelobby.net._bans import Ban, Bans
from gamelobby.net._budget import Budget
from gamelobby.net._journal import Journal, Reason
from gamelobby.net._routes import Route, SocketAddress
from gamelobby.net._settings import GuardSettings
from gamelobby.net._timing import Periodic
from gamelobby.net._view import View

BANNED = Reason(
    "banned",
    "dropped, because this address is banned ({detail})",
    "Ask the operator of this list to lift the ban.",
)

# Verdicts kept. A miss costs only a few microseconds.
_CACHED = 8192


@attrs.define(weakref_slot=False)
class Source:
    """An address, and what the guard thought of it when it was last seen."""

    host: str
    origin: str
    scope: Scope
    trusted: bool
    ban: Ban | None
    # Whether its lists are budgeted.
    metered: bool


# Someone behind a proxy that we have not been told to believe.
STRANGER = Source("", "", Scope.PUBLIC, trusted=False, ban=None, metered=True)


class Peer:
    """Someone who sent a datagram: a ``host``, a ``port`` and the way back."""

    __slots__ = ("_address", "_route", "_socket", "_source", "_view", "host", "port")

    def __init__(self, source: Source, address: SocketAddress, route: Route) -> None:
        self.host: str = source.host
        self.port: int = address[1]
        self._socket = (self.host, self.port)
        self._source = source
        self._address = address
        self._route = route
        self._view: View | None = None


class Guard(Service):
    def __init__(self, clock: IReactorTime, settings: GuardSettings) -> None:
        self.bans = Bans(clock)
        self.budget = Budget(clock, settings)
        self.journal = Journal(clock)
        self.source = lru_cache(_CACHED)(self._source)
        self.peer = lru_cache(_CACHED)(self._peer)
        self._view = lru_cache(_CACHED)(self._make_view)
        self._mapping = Ranges(settings.map_address)
        self._summaries = Periodic(clock, 60, self.journal.summarise)
        self.bans.subscribe(lambda network, ban: self._forget_verdicts())
        self.reconfigure(settings)

    def reconfigure(self, settings: GuardSettings) -> None:
        self.settings = self.budget.settings = settings
        self._trusted = Ranges((network, True) for network in settings.trust)
        self._games = {game.encode().lower() for game in settings.allow_game}
        self._forget_verdicts()

    def _forget_verdicts(self) -> None:
        self.source.cache_clear()
        self.peer.cache_clear()

    def startService(self) -> None:
        Service.startService(self)
        self.bans.deadlines.start()
        self._summaries.start()

    def stopService(self) -> None:
        Service.stopService(self)
        self.bans.deadlines.stop()
        self._summaries.stop()

    def _source(self, host: str) -> Source:
        host = unmapped(host)
        number = to_number(host)
        trusted = self._trusted.find(number) is not None
        ban = self.bans.covering(number)
        scope = scope_of(number)
        # Anyone can forge a trusted source, but a forged loopback never arrives.
        metered = not (trusted and scope is Scope.LOOPBACK)
        return Source(host, origin_of(host), scope, trusted, ban, metered)

    def _peer(self, address: SocketAddress, route: Route) -> Peer:
        return Peer(self.source(address[0]), address, route)

    def allows(self, game: bytes) -> bool:
        return not self._games or game.lower() in self._games

    def outer(self, host: str) -> str | None:
        """Return the ``--map-address`` form of *host*, if it has one."""
        return self._mapping.find(to_number(host))

    def view(self, asker: Source, contacted: str) -> View:
        return self._view(asker.scope, contacted, asker.host == contacted != "")

    def _make_view(self, scope: Scope, contacted: str, is_us: bool) -> View:
        # An asker on this machine can reach what it contacted, and may well
        # not reach the router's public address.
        public = () if is_us else self.settings.public_address
        return View(scope, contacted, public, self._mapping)
