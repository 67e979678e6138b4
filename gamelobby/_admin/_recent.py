"""The games of the last seven days."""

import math
from collections.abc import Iterator
from itertools import filterfalse
from typing import Any, NamedTuple

from twisted.application.service import Service

from gamelobby._admin._listings import is_public, shown
from gamelobby._guard import origin_of
from gamelobby.lobby import Lobby
from gamelobby.registry import Listing
from gamelobby.text import name_key
from gamelobby.tools import FairTable, Periodic

_KEEP_SECONDS = 7 * 86400
_GAMES = 256
# For each untrusted origin, so that one cannot fill the top of the page.
_GAMES_EACH = 8
# After a crash, a game that was listed seems to have gone up to this much earlier.
_SAVE_SECONDS = 300


class _Game(NamedTuple):
    """
    One name that was listed from one origin, as it is saved.

    :ivar id: The listing's id while it is listed under this name, or else 0.
    """

    id: int
    name: str
    game: str
    host: str
    port: int
    last_seen: int
    most_players: int


class RecentGames(Service):
    """
    A saved record of the games that the public could see.

    The rules are applied when it is read, so a later rule hides an earlier game.
    """

    def __init__(self, lobby: Lobby) -> None:
        self._lobby = lobby
        self._games: FairTable[str, _Game] = FairTable(_GAMES)
        # The most players so far in each listing whose count has changed.
        self._peaks: dict[int, int] = {}
        self._saved = lobby.saved_records("recent")
        self._timer = Periodic(lobby.reactor, _SAVE_SECONDS, self._tidy)
        # The public answer, which holds for one second or until something changes.
        self._answers: dict[int, dict[str, Any]] = {}
        saved: list[_Game] = []
        self._saved.restore(lambda key, value, deadline: saved.append(_Game(*value)))
        for game in sorted(saved, key=lambda game: game.last_seen):
            self._put(_key(game), game)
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
        listed = self._lobby.registry.get
        return [
            game._asdict()
            | {"listed": bool(listed(game.id)), "hidden": self._is_hidden(game)}
            for game in self._newest()
        ]

    def for_the_public(self) -> dict[str, Any]:
        """Return the answer of ``/api/recent``."""
        if (now := int(self._lobby.wall())) not in self._answers:
            self._answers.clear()
            self._answers[now] = {"games": list(self._public())}
        return self._answers[now]

    def _public(self) -> Iterator[dict[str, Any]]:
        for game in filterfalse(self._is_hidden, self._newest()):
            yield {
                "name": game.name,
                "game": "" if self._lobby.hides_name(game.game) else game.game,
                "last_seen": game.last_seen,
                "most_players": game.most_players,
            }

    def _is_hidden(self, game: _Game) -> bool:
        lobby = self._lobby
        return bool(
            lobby.guard.verdict(game.host).ban
            or lobby.hides_name(game.name)
            or not lobby.allows_game(game.game.encode(lobby.text_encoding, "replace"))
        )

    def _newest(self) -> Iterator[_Game]:
        now, registry = int(self._lobby.wall()), self._lobby.registry
        peak = self._peaks.get
        games = [
            game._replace(
                last_seen=now, most_players=max(game.most_players, peak(game.id, 0))
            )
            if registry.get(game.id)
            else game
            for game in reversed(list(self._games.values()))
        ]
        games.sort(key=lambda game: -game.last_seen)
        return (game for game in games if now - game.last_seen < _KEEP_SECONDS)

    def _tidy(self) -> None:
        """Save that the listed games are still there, and forget the old ones."""
        current = {_key(game): game for game in self._newest()}
        for key, game in list(self._games.items()):
            if key not in current:
                self._forget(key)
            elif current[key] != game:
                self._put(key, current[key])

    def _changed(self, id: int, before: Listing | None, after: Listing | None) -> None:
        if before and after and (before.name, before.game) == (after.name, after.game):
            if after.players > self._peaks.get(id, 0):
                self._peaks[id] = after.players
            return
        peak = self._peaks.pop(id, 0)
        # What expires during start-up was last seen before the restart.
        if self.running:
            if before:
                now = self._lobby.registry.get(id, hidden=True)
                self._note(
                    0, before, max(peak, before.players), bool(now and now.hidden)
                )
            if after:
                self._note(id, after, after.players)

    def _note(
        self, id: int, listing: Listing, peak: int, is_private: bool = False
    ) -> None:
        lobby, name = self._lobby, shown(self._lobby, listing.name)
        if not (name and listing.host and is_public(lobby, listing.host)):
            return
        where, now = (listing.host, listing.port), int(lobby.wall())
        game = _Game(id, name, shown(lobby, listing.game), *where, now, peak)
        key = _key(game)
        if is_private:
            self._forget(key)
        else:
            most = max(game.most_players, (self._games.get(key) or game).most_players)
            self._put(key, game._replace(most_players=most))

    def _put(self, key: str, game: _Game) -> None:
        self._answers.clear()
        verdict = self._lobby.guard.verdict(game.host)
        quota = math.inf if verdict.trusted else _GAMES_EACH
        for evicted, _ in self._games.put(key, game, verdict.origin, quota=quota):
            self._saved.delete(evicted)
        self._saved.put(key, game)

    def _forget(self, key: str) -> None:
        self._answers.clear()
        self._games.pop(key)
        self._saved.delete(key)


def _key(game: _Game) -> str:
    """Return what makes two evenings' games the same, whatever their ports."""
    return "\n".join((origin_of(game.host), name_key(game.game), name_key(game.name)))
