"""The one service that holds everything the operator sees and does."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from twisted.application.service import MultiService
from twisted.internet.defer import Deferred
from twisted.logger import Logger, LogLevel, LogLevelFilterPredicate

from gamelobby import __version__
from gamelobby._admin._commands import Command, Commands, answer_of
from gamelobby._admin._invitations import invite, uninvite
from gamelobby._admin._logging import GameLog, filter_process_log
from gamelobby._admin._moderate import ModerationPage
from gamelobby._admin._moderation import Moderation
from gamelobby._admin._recent import RecentGames
from gamelobby._admin._reports import list_, recent, refusals, status, top, why
from gamelobby._admin._settings import AdminSettings
from gamelobby._admin._socket import AdminSocket
from gamelobby._guard import Network
from gamelobby.errors import CommandError
from gamelobby.interfaces import Answer, IPart
from gamelobby.lobby import Lobby

_log = Logger()


class Operations(MultiService):
    """
    The admin commands, the moderators' page, and the records of games.

    Make it after the parts that have commands, and before the site, to which it adds
    routes. Start it last: once it runs, the server is ready.

    :param reload: The command that reads the settings again.
    :param proxies: Returns the ranges of the site's proxies.
    """

    def __init__(
        self,
        lobby: Lobby,
        settings: AdminSettings,
        parts: Mapping[str, IPart],
        reload: Command,
        proxies: Callable[[], Sequence[Network]],
    ) -> None:
        MultiService.__init__(self)
        self._lobby = lobby
        self._levels = LogLevelFilterPredicate()
        self._state_dir = lobby.store.path.parent
        games, rules = RecentGames(lobby), Moderation(lobby, parts, proxies)
        own: dict[str, Command] = {
            "status": partial(status, lobby, parts),
            "list": partial(list_, lobby),
            "recent": partial(recent, games),
            "refusals": partial(refusals, lobby),
            "top": partial(top, lobby),
            "why": partial(why, lobby),
            "ban": rules.ban,
            "unban": rules.unban,
            "hide": rules.hide,
            "unhide": rules.unhide,
            "preview": rules.preview,
            "deny": rules.deny,
            "undeny": rules.undeny,
            "remove": rules.remove,
            "invite": partial(invite, lobby),
            "uninvite": partial(uninvite, lobby),
            "reload": reload,
            "backup": self._backup,
        }
        if not any("drain" in part.commands() for part in parts.values()):
            own["drain"] = self._drain
        self.commands = Commands(lobby.reactor, own, parts)
        lobby.add_route("moderate", ModerationPage(lobby, parts, self.commands))
        lobby.add_api("recent", games.for_the_public)
        games.setServiceParent(self)
        GameLog(lobby).setServiceParent(self)
        self.reconfigure(settings)

    def own_process(self) -> None:
        """Filter the process's log and open the admin socket, as the kit must not."""
        filter_process_log(self._levels)
        socket = AdminSocket(self._lobby.reactor, self._state_dir, self.commands)
        socket.setServiceParent(self)

    def reconfigure(self, settings: AdminSettings) -> None:
        level = LogLevel.levelWithName(settings.log_level)
        self._levels.setLogLevelForNamespace("", level)

    def startService(self) -> None:
        MultiService.startService(self)
        # This is the last service to start, so the line shows that all are ready.
        _log.info("This is gamelobby {version}", version=__version__)

    def stopService(self) -> Deferred[Any]:
        stopped: Deferred[Any] = MultiService.stopService(self)
        return stopped.addCallback(lambda _: self.commands.log.flush())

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
        text = f"backed up the state to {file} ({size} bytes)"
        return answer_of(text, file=file, size=size)

    def _drain(self, duration: str = "") -> Answer:
        """Stop at once. No part offers a drain, so there is no round to wait for."""
        self._lobby.shut_down()
        return answer_of("drained; the server is stopping")
