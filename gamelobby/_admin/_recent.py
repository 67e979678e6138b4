"""The games of the last seven days."""

import math
from typing import Any

import attrs
from twisted.application.service import Service

from gamelobby._admin._listings import is_public, shown
from gamelobby._guard import origin_of
from gamelobby.lobby import Lobby
from gamelobby.registry import Listing
from gamelobby.tools import FairTable, Periodic

_KEEP_SECONDS = 7 * 86400
_GAMES = 256
# For each untrusted origin, so that one cannot fill the top of the page.
_GAMES_EACH = 8
# After a crash, a game that was listed seems to have gone up to this much earlier.
_SAVE_SECONDS = 300


@attrs.define
class _Game:
    """
    One name that was listed from one origin, whatever its port.

    :ivar id: The listing's id while it is listed under this name, or else 0.
    """

    id: int
    name: str
    game: str
    host: str
    port: int
    last_seen: int
    most_players: int

    @property
    def key(self) -> str:
        return f"{origin_of(self.host)}\n{self.game}\n{self.name}".casefold()


class RecentGames(Service):
    """
    A saved record of the games that the public could see.

    The rules are applied when it is read, so a later rule hides an earlier game.
    """

    def __init__(self, lobby: Lobby) -> None:
        self._lobby = lobby
        self._games: FairTable[str, _Game] = FairTable(_GAMES)
        # Those that are still listed, by id.
        self._listed: dict[int, _Game] = {}
        self._saved = lobby.saved_records("recent", attrs.astuple)
        self._timer = Periodic(lobby.reactor, _SAVE_SECONDS, self._tidy)
        # The public answer, which holds for one second or until something changes.
        self._answers: dict[int, dict[str, Any]] = {}
        saved: list[_Game] = []
        self._saved.restore(lambda key, value, deadline: saved.append(_Game(*value)))
        for game in sorted(saved, key=lambda game: game.last_seen):
            game.id = game.id if lobby.registry.get(game.id) else 0
            self._put(game)
        lobby.registry.subscribe(self._changed)
        lobby.subscribe_to_rules(self._answers.clear)
        lobby.guard.bans.imposed.add(lambda ranges: self._answers.clear())

    def startService(self) -> None:
        Service.startService(self)
        self._timer.start(now=True)

    def stopService(self) -> None:
        Service.stopService(self)
        self._timer.stop()
        self._tidy()

    def for_moderators(self) -> list[dict[str, Any]]:
        """Return every game with its address, newest first."""
        return [
            attrs.asdict(game) | {"listed": game.id != 0, "hidden": self._hides(game)}
            for game in self._newest()
        ]

    def for_the_public(self) -> dict[str, Any]:
        """Return the answer of ``/api/recent``."""
        if (now := int(self._lobby.wall())) not in self._answers:
            games = [
                {
                    "name": game.name,
                    "game": "" if self._lobby.hides_name(game.game) else game.game,
                    "last_seen": game.last_seen,
                    "most_players": game.most_players,
                }
                for game in self._newest()
                if not self._hides(game)
            ]
            self._answers.clear()
            self._answers[now] = {"games": games}
        return self._answers[now]

    def _hides(self, game: _Game) -> bool:
        lobby = self._lobby
        return bool(
            lobby.guard.verdict(game.host).ban
            or lobby.hides_name(game.name)
            or not lobby.allows_game(game.game.encode(lobby.text_encoding, "replace"))
        )

    def _newest(self) -> list[_Game]:
        """Bring the dates up to now, forget what is too old, and return the rest."""
        now = int(self._lobby.wall())
        for game in list(self._games.values()):
            if game.id:
                game.last_seen = now
            elif now - game.last_seen >= _KEEP_SECONDS:
                self._forget(game)
        return sorted(self._games.values(), key=lambda game: game.last_seen)[::-1]

    def _tidy(self) -> None:
        for game in self._newest():
            if game.id:
                self._put(game)

    def _changed(self, id: int, before: Listing | None, after: Listing | None) -> None:
        game = self._listed.get(id)
        if before and after and before.name == after.name and before.game == after.game:
            if game and after.players > game.most_players:
                game.most_players = after.players
            return
        lobby, now = self._lobby, int(self._lobby.wall())
        if game:
            if (left := lobby.registry.get(id, hidden=True)) and left.hidden:
                self._forget(game)  # Its host has made it private.
            else:
                # What expires during start-up was last seen before the restart.
                last_seen = now if self.running else game.last_seen
                self._put(attrs.evolve(game, id=0, last_seen=last_seen))
        is_shown = after and after.host and is_public(lobby, after.host)
        if after and is_shown and (name := shown(lobby, after.name)):
            title, where = shown(lobby, after.game), (after.host, after.port)
            self._put(_Game(id, name, title, *where, now, after.players))

    def _put(self, game: _Game) -> None:
        key, verdict = game.key, self._lobby.guard.verdict(game.host)
        if earlier := self._games.get(key):
            game.most_players = max(game.most_players, earlier.most_players)
            self._listed.pop(earlier.id, None)
        quota = math.inf if verdict.trusted else _GAMES_EACH
        for _, evicted in self._games.put(key, game, verdict.origin, quota=quota):
            self._forget(evicted)
        if game.id:
            self._listed[game.id] = game
        self._saved.put(key, game)
        self._answers.clear()

    def _forget(self, game: _Game) -> None:
        self._games.pop(key := game.key)
        self._listed.pop(game.id, None)
        self._saved.delete(key)
        self._answers.clear()
