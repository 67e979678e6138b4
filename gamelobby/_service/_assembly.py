"""The service tree: the one place where the parts meet."""

import os
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

from twisted.application.service import IService, MultiService
from twisted.logger import Logger

from gamelobby._admin import Operations, Webhooks
from gamelobby._cluster import Cluster
from gamelobby._service._options import Configuration, Section, Settings
from gamelobby._service._reloading import Reloader
from gamelobby._service._sections import (
    ADMIN,
    CLUSTER,
    GENERAL,
    GUARD,
    HTTP,
    LEVELS,
    SITE,
    Protocols,
    check_together,
    serves_levels,
)
from gamelobby.interfaces import IPart
from gamelobby.lobby import Lobby
from gamelobby.net import Sockets
from gamelobby.web import WebService

_log = Logger()


def _own_files(settings: Settings, *more: Path | str | None) -> list[Path]:
    """Return the paths of everything private that the server is told of."""
    http = settings[HTTP]
    paths = (
        settings[GENERAL].state_dir,
        settings[CLUSTER].redis_password_file,
        os.environ.get("CREDENTIALS_DIRECTORY"),
        http.cert,
        http.key,
        *more,
    )
    return [Path(path) for path in paths if path]


class Assembly(MultiService):
    """
    The whole server, as twistd, the testing kit and ``gamelobby check`` build it.

    Services start in the order in which they are added, and stop in reverse. The
    lobby comes first, with the protocols inside it. The cluster and the web site
    follow, so that they never show a list that is still being restored. The
    operator's commands are last, so that a server which answers them is ready.

    :param wall: Returns Unix time.
    :param shut_down: Stops the server, when a part asks for that.
    :param random: The source of keys and codes, if not the system's.
    :param sockets: The source of ports, if not the system's.
    :param log_file: Where the log is written, so that it is never served.
    :ivar parts: What the operator can see and command, by name.
    """

    def __init__(
        self,
        reactor: Any,
        wall: Callable[[], float],
        config: Configuration,
        protocols: Protocols,
        settings: Settings,
        state_dir: Path,
        shut_down: Callable[[], object] | None = None,
        random: Random | None = None,
        sockets: Sockets | None = None,
        log_file: str | None = None,
    ) -> None:
        MultiService.__init__(self)
        check_together(settings)
        self.lobby = lobby = Lobby(
            reactor,
            state_dir,
            interfaces=settings[GENERAL].interface,
            guard_settings=settings[GUARD],
            level_settings=settings[LEVELS],
            site_url=settings[SITE].url,
            own_files=_own_files(settings, config.path, log_file),
            random=random,
            sockets=sockets,
            wall=wall,
            shut_down=shut_down,
        )
        lobby.setServiceParent(self)
        self.parts: dict[str, IPart] = {"store": lobby.store, "levels": lobby.levels}
        self.reloader = Reloader(config, settings, lobby.levels)

        for section, plugin in protocols.items():
            if settings[section].wanted:
                service = plugin.makeService(settings[section], lobby)
                self._add(lobby, plugin.name, service, section)
        cluster = None
        if settings[CLUSTER].redis:
            cluster = Cluster(lobby, settings[CLUSTER])
            self._add(self, "redis", cluster, CLUSTER)
        if settings[ADMIN].webhook:
            self._add(self, "webhook", Webhooks(lobby, settings[ADMIN], cluster), ADMIN)
        self.operations = Operations(
            lobby,
            settings[ADMIN],
            self.parts,
            self.reloader.reload,
            lambda: self.reloader.settings[HTTP].proxy,
        )
        self._add_web(settings, protocols)
        self.operations.setServiceParent(self)
        self.reloader.targets.append((ADMIN, self.operations.reconfigure))
        self.commands = self.operations.commands
        # The guard is reloaded last. Its new rules remove listings, which could not
        # be undone if another part then refused its settings.
        self.reloader.targets.append((GUARD, lobby.guard.reconfigure))

    def _add(
        self, parent: MultiService, name: str, service: Any, section: Section
    ) -> None:
        IService(service).setServiceParent(parent)
        if IPart.providedBy(service):
            self.parts[name] = service
            self.reloader.targets.append((section, service.reconfigure))

    def _add_web(self, settings: Settings, protocols: Protocols) -> None:
        """Add the site, by default on the number of the port that needs levels."""
        lobby = self.lobby
        game = next(each for each, plugin in protocols.items() if serves_levels(plugin))
        asked, listener = settings[game].port, lobby.listeners.get(game.table)
        if settings[HTTP].wanted:
            web = WebService(
                lobby,
                settings[HTTP],
                self.parts,
                [section.table for section in protocols],
                usual_port=listener.port if listener else asked,
                flexible=not asked,
                site_settings=settings[SITE],
            )
            self._add(self, "http", web, HTTP)
            self.reloader.targets.append((SITE, web.pages.reconfigure))
            self.reloader.reload_certificate = web.reload_certificate
        if listener and not (lobby.http_port or lobby.levels.levels_url):
            _log.warn("Players cannot fetch levels without plain HTTP or --levels-url")
