"""``--ogc-announce``: this process's games on somebody else's list."""

from twisted.application.service import Service
from twisted.internet.defer import CancelledError, Deferred, DeferredList
from twisted.internet.task import deferLater
from twisted.logger import Logger

from gamelobby.errors import ConfigError, Unreachable
from gamelobby.interfaces import ILobby
from gamelobby.net import is_loopback, resolve
from gamelobby.ogc._announce import Announcement, announce
from gamelobby.ogc._wire import Game
from gamelobby.registry import HOSTED, Listing

_log = Logger()

_RETRY_SECONDS = 30


class Announcer(Service):
    """
    A service that keeps this process's own games listed on one other OGC server.

    That server's name may be unknown at first, so each game has a task that goes on
    trying. Each kind of trouble is logged once.
    """

    def __init__(self, lobby: ILobby, host: str, port: int) -> None:
        self._lobby = lobby
        self._host = host
        self._port = port
        self._tasks: dict[int, Deferred[None]] = {}
        self._announced: dict[int, Announcement] = {}
        self._nettype = "UDP4"
        self._warned: set[str] = set()

    def startService(self) -> None:
        Service.startService(self)
        # After a restart the game may be in the registry already, unchanged.
        for id in self._lobby.registry.ids_at(HOSTED):
            self._changed(id, None, self._lobby.registry.get(id))
        self._unsubscribe = self._lobby.registry.subscribe(self._changed)

    def stopService(self) -> Deferred[object]:
        Service.stopService(self)
        self._unsubscribe()
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        return DeferredList(tasks).addCallback(lambda _: None)

    def _changed(self, id: int, before: Listing | None, after: Listing | None) -> None:
        if after is None:
            if id in self._tasks:
                self._tasks.pop(id).cancel()
        elif id in self._announced:
            self._announced[id].update(self._game(after))
        elif after.host == HOSTED and id not in self._tasks:
            self._tasks[id] = Deferred.fromCoroutine(self._keep_listed(id))

    def _game(self, listing: Listing) -> Game:
        return Game(
            game=listing.game,
            netname=listing.name,
            port=listing.port,
            nettype=self._nettype,
            version=listing.version,
            status=listing.status,
            players=listing.players,
            max_players=listing.max_players,
        )

    async def _keep_listed(self, id: int) -> None:
        try:
            announcement = self._announced[id] = await self._announce(id)
            # The game may have changed while the name was looked up.
            self._changed(id, None, self._lobby.registry.get(id))
            while True:
                await deferLater(self._lobby.reactor, _RETRY_SECONDS)
                if announcement.trouble:
                    self._warn(announcement.trouble)
        except CancelledError:
            if id in self._announced:
                await self._announced.pop(id).close()

    async def _announce(self, id: int) -> Announcement:
        reactor = self._lobby.reactor
        while True:
            try:
                address = await resolve(reactor, self._host)
                self._nettype = "UDP6" if ":" in address else "UDP4"
                listing = self._lobby.registry.get(id)
                assert listing is not None  # The task is cancelled when it goes.
                game, source = self._game(listing), self._source_for(address)
                return await announce(
                    reactor, self._host, self._port, game=game, interface=source
                )
            except (Unreachable, ConfigError) as error:
                self._warn(error)
                await deferLater(reactor, _RETRY_SECONDS)

    def _warn(self, error: Exception) -> None:
        if str(error) not in self._warned:
            self._warned.add(str(error))
            _log.warn("Cannot announce yet: {why}", why=str(error))

    def _source_for(self, address: str) -> str:
        """Choose an address that we listen on, since the game is listed under it."""
        usable = [i for i in self._lobby.interfaces if (":" in i) == (":" in address)]
        usable.sort(key=lambda each: is_loopback(each) != is_loopback(address))
        # The system picks a link-local source by itself, where one can be used.
        return next((each for each in usable if "%" not in each), "")
