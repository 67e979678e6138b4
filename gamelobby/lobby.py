"""What the protocols share, as one service."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from random import Random, SystemRandom
from typing import Any

from twisted.application.service import MultiService
from twisted.internet.defer import Deferred
from twisted.logger import Logger
from twisted.web.resource import IResource
from zope.interface import classImplements, implementer

from gamelobby._guard import Guard
from gamelobby._store import SavedRecords, Store
from gamelobby.errors import ConfigError
from gamelobby.interfaces import (
    IDirectory,
    ILevelLibrary,
    ILobby,
    IRegistry,
    ISavedRecords,
)
from gamelobby.levels import LevelLibrary, LevelSettings
from gamelobby.net import (
    DatagramServer,
    GuardSettings,
    Listener,
    Sockets,
)
from gamelobby.registry import Directory, Registry, Saver
from gamelobby.tools import BoundedLog

__all__ = ["Lobby"]

# The interfaces name these classes' types, so the classes cannot import them.
classImplements(Registry, IRegistry)
classImplements(Directory, IDirectory)
classImplements(SavedRecords, ISavedRecords)
classImplements(LevelLibrary, ILevelLibrary)


@implementer(ILobby)
class Lobby(MultiService):
    """
    The :class:`.ILobby`: the registry, the guard, the saved state and the levels.

    ``twistd gamelobby`` makes one, and so can a ``.tac`` file. Add the servers'
    services as its children. They then start after the saved state is loaded, and
    stop before it is written for the last time.

    :param state_dir: The folder for the saved state. It is made if need be.
    :param interfaces: The addresses on which :meth:`listen` binds; by default, all.
    :param site_url: Where visitors reach the site, with no slash at the end.
    :param own_files: Keys, settings and the like, which must never be served.
    :param random: The source of keys and codes; by default, the system's.
    :param sockets: Where ports come from; by default, the system.
    :param wall: Returns Unix time, if the reactor's clock does not.
    :param shut_down: Stops the server; by default, the reactor's ``stop``.
    """

    def __init__(
        self,
        reactor: Any,
        state_dir: str | os.PathLike[str],
        *,
        interfaces: Sequence[str] = (),
        guard_settings: GuardSettings | None = None,
        level_settings: LevelSettings | None = None,
        site_url: str | None = None,
        own_files: Sequence[Path] = (),
        random: Random | None = None,
        sockets: Sockets | None = None,
        wall: Callable[[], float] | None = None,
        shut_down: Callable[[], object] | None = None,
    ) -> None:
        MultiService.__init__(self)
        folder = Path(state_dir).absolute()
        self.reactor = reactor
        self.interfaces = interfaces
        self.sockets = sockets or Sockets(reactor, interfaces)
        self.site_url = site_url
        self.own_files: Sequence[Path] = [x.resolve() for x in (folder, *own_files)]
        self.random = random or SystemRandom()
        self.directory: Directory = Directory()
        self.wall: Callable[[], float] = wall or reactor.seconds
        self.http_port: int | None = None
        self.activity = BoundedLog(reactor, Logger("gamelobby.activity"))
        # What the protocols have asked for, by name.
        self.listeners: dict[str, Listener] = {}
        self.routes: dict[str, IResource] = {}
        self.apis: dict[str, Callable[[], Mapping[str, Any]]] = {}
        self._shut_down = shut_down or (lambda: reactor.stop())

        self.store: Store = Store(reactor, self.wall, folder)
        self.guard: Guard = Guard(
            reactor, guard_settings or GuardSettings(), interfaces
        )
        self.text_encoding = self.guard.settings.text_encoding
        self.registry: Registry = Registry(reactor, self.guard)
        saver = Saver(
            reactor, self.random, self.store, self.registry.ledger, self.guard
        )
        self.levels: LevelLibrary = LevelLibrary(
            reactor, level_settings or LevelSettings(), folder, self.own_files
        )
        for service in (self.store, self.guard, saver, self.levels):
            self.addService(service)

    def startService(self) -> None:
        MultiService.startService(self)
        # The registry starts last, so that the protocols hear of the listings that
        # expired while the server was down.
        self.registry.startService()

    def stopService(self) -> Deferred[Any]:
        self.registry.stopService()
        stopped: Deferred[Any] = MultiService.stopService(self)
        return stopped.addCallback(lambda _: self.activity.flush())

    def listen(self, server: DatagramServer[Any], port: int) -> Listener:
        listener = Listener(self.sockets, server, port)
        self.listeners.setdefault(server.name, listener)
        return listener

    def open_port(self, server: DatagramServer[Any], port: int) -> Listener:
        listener = Listener(self.sockets, server, port, brief=True)
        listener.startService()
        return listener

    def saved_records(
        self, kind: str, encode: Callable[[Any], object] | None = None
    ) -> SavedRecords:
        return self.store.records(kind, encode)

    def add_route(self, name: str, resource: IResource) -> None:
        if self.routes.setdefault(name, resource) is not resource:
            raise ConfigError(f"two parts want the route /{name}")

    def add_api(self, name: str, answer: Callable[[], Mapping[str, Any]]) -> None:
        if self.apis.setdefault(name, answer) is not answer:
            raise ConfigError(f"two parts want the route /api/{name}")

    def allows_game(self, game: bytes) -> bool:
        return self.guard.allows(game)

    def hides_name(self, name: bytes | str) -> bool:
        return self.guard.hides(name) is not None

    def subscribe_to_rules(
        self, subscriber: Callable[[], object]
    ) -> Callable[[], None]:
        return self.guard.rules_changed.add(subscriber)

    def shut_down(self) -> None:
        self._shut_down()

    def unix_time(self, clock_time: float) -> float:
        """Convert a time on the reactor's clock, which ignores the wall's steps."""
        now: float = self.reactor.seconds()
        return clock_time + self.wall() - now
