"""The one service that holds everything the operator sees and does."""

import os
import socket
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

from twisted.application.service import MultiService
from twisted.internet.defer import Deferred
from twisted.logger import Logger, LogLevel, LogLevelFilterPredicate

from gamelobby import __version__
from gamelobby._admin._commands import Command, Commands
from gamelobby._admin._invitations import Invitations
from gamelobby._admin._logging import GameLog, filter_process_log
from gamelobby._admin._moderate import ModerationPage
from gamelobby._admin._moderation import Moderation
from gamelobby._admin._recent import RecentGames
from gamelobby._admin._reports import Reports
from gamelobby._admin._settings import AdminSettings
from gamelobby._admin._socket import AdminSocket
from gamelobby._admin._webhook import Webhooks
from gamelobby._cluster import Cluster
from gamelobby._guard import Network
from gamelobby.errors import CommandError
from gamelobby.interfaces import Answer, IPart
from gamelobby.lobby import Lobby

_log = Logger()


class Operations(MultiService):
    """
    The admin commands, the moderators' page, the records of games and the webhooks.

    Make it after the parts that have commands, and before the site, to which it adds
    routes. Start it last: once it runs, the server is ready.

    :param parts: The parts by name. The webhook, if there is one, is added to them.
    :param reload: Reads the settings again, and returns the keys that need a restart.
    :param proxies: Returns the ranges of the site's proxies.
    :param cluster: The link to other nodes, if there are any.
    """

    def __init__(
        self,
        lobby: Lobby,
        settings: AdminSettings,
        parts: dict[str, IPart],
        reload: Callable[[], Awaitable[list[str]]],
        proxies: Callable[[], Sequence[Network]],
        cluster: Cluster | None = None,
    ) -> None:
        MultiService.__init__(self)
        self._lobby = lobby
        self._reload_settings = reload
        self._levels = LogLevelFilterPredicate()
        self._state_dir = Path()
        self._webhook: Webhooks | None = None
        if settings.webhook:
            self._webhook = parts["webhook"] = Webhooks(lobby, settings, cluster)
            self._webhook.setServiceParent(self)
        recent, invitations = RecentGames(lobby), Invitations(lobby)
        recent.setServiceParent(self)
        own: dict[str, Command] = {
            **Reports(lobby, parts, recent).commands(),
            **Moderation(lobby, parts, proxies).commands(),
            **invitations.commands(),
            "reload": self._reload,
            "backup": self._backup,
        }
        if not any("drain" in part.commands() for part in parts.values()):
            own["drain"] = self._drain
        self.commands = Commands(lobby.reactor, own, parts)
        lobby.add_route("moderate", ModerationPage(lobby, self.commands, invitations))
        lobby.add_api("recent", recent.for_the_public)
        GameLog(lobby).setServiceParent(self)
        self.reconfigure(settings)

    def own_process(self, state_dir: Path) -> None:
        """
        Also do what only a whole process may: filter its log, open the admin socket,
        and tell systemd when the server is ready. The testing kit does not call this.
        """
        reactor = self._lobby.reactor
        self._state_dir = state_dir
        AdminSocket(reactor, state_dir, self.commands).setServiceParent(self)
        filter_process_log(self._levels)
        # twistd and twist run the reactor only once every service has started.
        reactor.callWhenRunning(_tell_systemd, b"READY=1")

    def reconfigure(self, settings: AdminSettings) -> None:
        """Take on reloaded settings."""
        level = LogLevel.levelWithName(settings.log_level)
        self._levels.setLogLevelForNamespace("", level)
        if self._webhook:
            self._webhook.reconfigure(settings)

    def startService(self) -> None:
        _log.info("This is gamelobby {version}", version=__version__)
        MultiService.startService(self)

    def stopService(self) -> Deferred[Any]:
        stopped: Deferred[Any] = MultiService.stopService(self)
        return stopped.addCallback(lambda _: self.commands.log.flush())

    async def _reload(self) -> Answer:
        held_back = await self._reload_settings()
        rest = f"; a restart is needed for {', '.join(held_back)}" if held_back else ""
        problems = list(self._lobby.levels.problems().values())
        text = "\n".join([f"reloaded{rest}", *problems])
        data = {"needs_restart": held_back, "level_problems": problems}
        return Answer(data, lambda data: text)

    async def _backup(self, file: str, *, staging: str = "") -> Answer:
        """
        Copy the saved state to *file*.

        :param staging: A name in the state folder to write to instead. The client
            then moves the copy, since a sandbox may keep the server from *file*.
        """
        path = self._state_dir / (staging or file)
        try:
            await self._lobby.store.backup(path)
            size = path.stat().st_size
        except OSError as error:
            raise CommandError(f"cannot write {path}: {error.strerror}") from None
        return Answer(
            {"file": file, "size": size},
            lambda data: f"backed up the state to {file} ({size} bytes)",
        )

    def _drain(self, duration: str = "") -> Answer:
        """Stop at once. No part offers a drain, so there is no round to wait for."""
        self._lobby.shut_down()
        return Answer({}, lambda data: "drained; the server is stopping")


def _tell_systemd(news: bytes) -> None:
    """Send a notification as sd_notify(3) describes, if systemd is listening."""
    if path := os.environ.get("NOTIFY_SOCKET"):
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
                manager.sendto(news, "\0" + path[1:] if path[0] == "@" else path)
        except OSError as error:
            _log.warn("Cannot tell systemd that the server is ready: {why}", why=error)
