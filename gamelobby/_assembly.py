"""The service tree: the one place where the parts meet."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs
from twisted.application.service import IService, MultiService
from twisted.logger import Logger
from twisted.plugin import getPlugins

from gamelobby._lobby import Lobby
from gamelobby._options import Configuration, Section, Settings, keep_fixed
from gamelobby._text import printable
from gamelobby.config import setting
from gamelobby.errors import ConfigError
from gamelobby.interfaces import IPart, IProtocolPlugin
from gamelobby.levels._library import Library
from gamelobby.levels._settings import LevelSettings
from gamelobby.net._address import is_loopback, parse_host
from gamelobby.net._guard import Guard
from gamelobby.net._routes import WILDCARDS
from gamelobby.net._settings import GuardSettings
from gamelobby.registry._cluster._replica import Replica
from gamelobby.registry._cluster._service import Cluster
from gamelobby.registry._cluster._settings import ClusterSettings
from gamelobby.registry._memory import Registry
from gamelobby.registry._saving import Saver
from gamelobby.registry._store import Store
from gamelobby.web._commands import Commands
from gamelobby.web._service import Web
from gamelobby.web._settings import HTTPSettings

_log = Logger()

# HTTP takes this protocol's port number, where its clients look for levels.
_GAME = "potato"
_BUILT_IN = ("ogc", "torque", _GAME)


@attrs.frozen(kw_only=True)
class GeneralSettings:
    interface: tuple[str, ...] = setting(
        (),
        "An address to listen on, rather than all.",
        metavar="ADDR",
        parse=parse_host,
    )
    state_dir: Path = setting(
        Path("gamelobby-state"),
        "The folder for the database, the admin socket and copies of the levels.",
        metavar="DIR",
    )


GENERAL = Section("", "General", GeneralSettings)
GUARD = Section("", "Addresses and limits", GuardSettings)
LEVELS = Section("", "Levels", LevelSettings)
CLUSTER = Section("", "Cluster", ClusterSettings)
HTTP = Section("http", "HTTP", HTTPSettings)


def find_protocols(
    extra: Sequence[IProtocolPlugin] = (),
) -> dict[Section, IProtocolPlugin]:
    plugins = {plugin.name: plugin for plugin in (*getPlugins(IProtocolPlugin), *extra)}
    names = [name for name in _BUILT_IN if name in plugins]
    names += sorted(plugins.keys() - _BUILT_IN)
    ordered = (plugins[name] for name in names)
    return {Section(x.name, x.title, x.settings): x for x in ordered}


def configuration(protocols: dict[Section, IProtocolPlugin]) -> Configuration:
    return Configuration([GENERAL, GUARD, LEVELS, *protocols, HTTP, CLUSTER])


class Assembly(MultiService):
    """
    Services start in the order they are added, and stop in reverse.

    :param wall: Returns Unix time.
    """

    def __init__(
        self,
        reactor: Any,
        wall: Callable[[], float],
        config: Configuration,
        protocols: dict[Section, IProtocolPlugin],
        settings: Settings,
        state_dir: Path,
    ) -> None:
        MultiService.__init__(self)
        self._config = config
        self._settings = settings
        self._reconfigurable: dict[Section, Callable[[Any], object]] = {}
        self.parts: dict[str, IPart] = {}

        store = self._add(Store(reactor, wall, state_dir), "store")
        guard = self._add(Guard(reactor, settings[GUARD]))
        registry = Registry(reactor, guard)
        self._add(Saver(reactor, store, registry, guard.bans))
        levels = self._add(Library(reactor, settings[LEVELS], state_dir), "levels")
        interfaces = settings[GENERAL].interface
        self.lobby = lobby = Lobby(
            reactor, wall, interfaces, guard, registry, store, levels
        )
        for section, plugin in protocols.items():
            if settings[section].wanted:
                service = plugin.makeService(settings[section], lobby)
                self._add(service, plugin.name, section)
        # After the protocols, so that they hear of what expired while we were away.
        self._add(registry)
        if settings[CLUSTER].redis:
            self._add(Cluster(reactor, settings[CLUSTER], self._replica()), "redis")
        if settings[HTTP].wanted:
            self._add_web({each.table: settings[each] for each in protocols})
        fetchable = levels.http_port or settings[LEVELS].levels_url
        if _GAME in lobby.listeners and not fetchable:
            _log.warn("Players cannot fetch levels without plain HTTP or --levels-url")
        self._reconfigurable[GUARD] = guard.reconfigure
        self.commands = Commands(lobby, self.parts, self.reload)

    def _add(self, service: Any, name: str = "", section: Section | None = None) -> Any:
        IService(service).setServiceParent(self)
        if name and IPart.providedBy(service):
            self.parts[name] = service
            if section:
                self._reconfigurable[section] = service.reconfigure
        return service

    def _add_web(self, protocols: dict[str, Any]) -> None:
        lobby, asked = self.lobby, protocols[_GAME].port
        web = Web(lobby, self._settings[HTTP], self.parts, list(protocols))
        self._add(web, "http", HTTP)
        bound = lobby.listeners[_GAME].port if _GAME in lobby.listeners else asked
        lobby.levels.http_port = web.ports.listen(bound, flexible=not asked)

    def _replica(self) -> Replica:
        lobby, redis = self.lobby, self._settings[CLUSTER].redis
        bound = [each for each in lobby.interfaces if each not in WILDCARDS]
        addresses = sorted(
            self._settings[GUARD].public_address or bound,
            key=lambda address: (is_loopback(address), ":" in address),
        )
        if not addresses:
            _log.warn(
                "This node's own games are not shared:"
                " give --public-address or --interface"
            )
        local_redis = redis.host == "localhost" or is_loopback(redis.host)
        one_machine = local_redis or (bool(bound) and all(map(is_loopback, bound)))
        return Replica(
            lobby.reactor.seconds,
            lobby.wall,
            lobby.registry,
            lobby.guard,
            lobby.store,
            addresses,
            one_machine,
        )

    async def reload(self) -> str:
        """Read the levels and the file again. A bad file changes no setting."""
        await self.lobby.levels.refresh()
        try:
            wanted, held_back = keep_fixed(self._settings, self._config.load())
            self._apply(wanted)
        except ConfigError as error:
            self._apply(self._settings)
            problem = printable(f"kept the old settings: {error}")
            _log.warn("Reload {problem}", problem=problem)
            raise ConfigError(problem) from None
        if wanted[GUARD].allow_game != self._settings[GUARD].allow_game:
            self.lobby.registry.enforce_allowed_games()
        self._settings = wanted
        answer = "reloaded"
        if held_back:
            answer += f"; a restart is needed for {', '.join(held_back)}"
        _log.info("Settings and levels {answer}", answer=answer)
        return answer

    def _apply(self, settings: Settings) -> None:
        for section, reconfigure in self._reconfigurable.items():
            reconfigure(settings[section])
