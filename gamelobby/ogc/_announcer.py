"""``--ogc-announce``: this process's games on somebody else's list."""

from twisted.application.service import Service
from twisted.internet.defer import CancelledError, Deferred, DeferredList
from twisted.internet.task import deferLater
from twisted.logger import Logger

from gamelobby._lobby import Lobby
from gamelobby.errors import ConfigError, Unreachable
from gamelobby.net._address import is_loopback
from gamelobby.net._client import resolve
from gamelobby.net._view import HOSTED
from gamelobby.ogc._announce import Announcement, announce
from gamelobby.ogc._wire import Game
from gamelobby.registry import Listing

_log = Logger()

_RETRY_SECONDS = 30


class Announcer(Service):
    def __init__(self, lobby: Lobby, host: str, port: int) -> None:
        self._lobby = lobby
        self._host = host
        self._port = port
        self._tasks: dict[int, Deferred[None]] = {}
        self._announced: dict[int, Announcement] = {}
        self._nettype = "UDP4"

    def startService(self) -> None:
        Service.startService(self)
        # After a restart the game may be in the registry already, unchanged.
        for entry in self._lobby.registry.entries(HOSTED):
            self._changed(entry.id, None, entry.listing)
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
            self._announced[id] = await self._announce(id)
            await Deferred()
        except CancelledError:
            if id in self._announced:
                await self._announced.pop(id).close()

    async def _announce(self, id: int) -> Announcement:
        reactor, warned = self._lobby.reactor, False
        while True:
            try:
                address = await resolve(reactor, self._host)
                self._nettype = "UDP6" if ":" in address else "UDP4"
                listing = self._lobby.registry.get(id)
                assert listing is not None  # Or this task would be cancelled.
                game, source = self._game(listing), self._source_for(address)
                return await announce(
                    reactor, address, self._port, game=game, interface=source
                )
            except (Unreachable, ConfigError) as error:
                if not warned:
                    _log.warn("Cannot announce yet: {why}", why=str(error))
                warned = True
                await deferLater(reactor, _RETRY_SECONDS)

    def _source_for(self, address: str) -> str:
        """The game is listed under the sender's address, so use one it listens on."""
        usable = [i for i in self._lobby.interfaces if (":" in i) == (":" in address)]
        usable.sort(key=lambda each: is_loopback(each) != is_loopback(address))
        return usable[0] if usable else ""
