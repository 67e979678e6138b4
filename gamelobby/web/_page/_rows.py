"""What the page sorts, searches and counts a listing by."""

import heapq
from collections import Counter
from functools import lru_cache

import attrs

from gamelobby._admin import describe
from gamelobby._guard import origin_of
from gamelobby.lobby import Lobby
from gamelobby.web._page._query import text_key

# The most players that are counted at one origin, in games that nobody vouches for.
_UNVOUCHED_PLAYERS = 64

# Many listings are likely to have the same game or status.
_shared_key = lru_cache(1024)(text_key)


@attrs.define(weakref_slot=False)
class Row:
    """
    A listing's facts, with the keys of its texts, which are costly to make.

    It does not refer to the listing. Each heartbeat replaces that with an equal one,
    so the rows would soon hold a second copy of the list.

    :ivar title: The name of its game, as it is shown.
    """

    id: int
    protocol: str
    host: str
    port: int
    origin: str
    name: bytes
    game: bytes
    status: bytes
    title: str
    players: int
    is_full: bool
    verified: bool


class Rows:
    """The row of each listing, which is kept until that or the rules change."""

    def __init__(self, lobby: Lobby) -> None:
        self._lobby = lobby
        self._rows: dict[int, Row] = {}
        lobby.registry.subscribe(lambda id, before, after: self._rows.pop(id, None))
        lobby.subscribe_to_rules(self._rows.clear)

    def get(self, id: int) -> Row | None:
        """Return a listing's row, unless it has gone."""
        if row := self._rows.get(id):
            return row
        lobby = self._lobby
        if (listing := lobby.registry.get(id)) is None:
            return None
        game = describe(lobby, id, listing)
        row = self._rows[id] = Row(
            id,
            listing.protocol,
            listing.host,
            listing.port,
            origin_of(listing.host),
            text_key(game["name"] or "Unnamed game"),
            _shared_key(game["game"]),
            _shared_key(game["status"]),
            game["game"],
            listing.players,
            0 < listing.max_players <= listing.players,
            listing.verified,
        )
        return row

    def is_vouched_for(self, row: Row) -> bool:
        """Say whether a row rests on more than a datagram that anyone could send."""
        registry = self._lobby.registry
        return (
            row.verified
            or registry.is_hosted(row.id)
            or registry.is_official(row.id)
            or self._lobby.guard.verdict(row.host).trusted
        )


@attrs.define(weakref_slot=False)
class GameCount:
    """
    The servers and players of one game.

    :ivar title: Its name, as its oldest listing spells it.
    :ivar weight: Its rank among games. An origin's second listing adds only a half,
        its third a third, and so on, so many hosts outweigh one with many listings.
    """

    key: bytes
    title: str
    servers: int = 0
    players: int = 0
    weight: float = 0


class Counts:
    """
    The totals of the rows that are added to it, in all and by game.

    Anyone can announce any number of players, so an origin that nobody vouches for
    adds only a limited number. The page and the history both count this way.
    """

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self.servers = self.players = 0
        self.games: dict[bytes, GameCount] = {}
        self._servers_at: Counter[str] = Counter()
        self._unverified_players_at: Counter[str] = Counter()

    def add(self, row: Row) -> None:
        players, origin = row.players, row.origin
        if not row.verified:
            room = max(0, _UNVOUCHED_PLAYERS - self._unverified_players_at[origin])
            if players > room and not self._rows.is_vouched_for(row):
                players = room
            self._unverified_players_at[origin] += players
        self._servers_at[origin] += 1
        if (game := self.games.get(row.game)) is None:
            game = self.games[row.game] = GameCount(row.game, row.title)
        game.servers += 1
        game.players += players
        game.weight += 1 / self._servers_at[origin]
        self.servers += 1
        self.players += players

    def top_games(self, most: int) -> list[GameCount]:
        """Return the named games of most weight."""
        named = (game for game in self.games.values() if game.key)
        return heapq.nlargest(most, named, lambda game: game.weight)
