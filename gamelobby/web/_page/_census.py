"""Counting servers and players, without taking one stranger's word for too much."""

import heapq
import itertools
from collections.abc import Container, Generator

import attrs

from gamelobby.lobby import Lobby
from gamelobby.registry import Listing

# The most players that are counted at one origin, in games that nobody vouches for.
_UNVOUCHED_PLAYERS = 64
# Games that are ranked between two chances for the reactor to run.
_GAMES_IN_STEP = 512


def is_vouched_for(lobby: Lobby, id: int, listing: Listing) -> bool:
    """Say whether a listing rests on more than a datagram that anyone could send."""
    return (
        listing.verified
        or lobby.registry.is_hosted(id)
        or lobby.registry.is_official(id)
        or lobby.guard.verdict(listing.host).trusted
    )


@attrs.define(weakref_slot=False)
class GameCount:
    """
    The servers and players of one game.

    :ivar spelling: The game's name as its oldest listing has it.
    :ivar weight: Its rank among games. An origin's second listing adds only a half,
        its third a third, and so on, so many hosts outweigh one with many listings.
    """

    key: bytes
    spelling: bytes
    servers: int = 0
    players: int = 0
    weight: float = 0


class Census:
    """
    The totals of the listings that are added to it, in all and by game.

    Anyone can announce any number of players, so an origin that nobody vouches for
    adds only a limited number. The page and the history both count this way.
    """

    def __init__(self, lobby: Lobby) -> None:
        self.servers = self.players = 0
        self.games: dict[bytes, GameCount] = {}
        self._lobby = lobby
        self._servers_at: dict[str, int] = {}
        self._unverified_players_at: dict[str, int] = {}

    def add(self, id: int, listing: Listing, game_key: bytes, origin: str) -> None:
        """Count a listing, with as many of its players as can be believed."""
        players = listing.players
        if players and not listing.verified:
            counted = self._unverified_players_at.get(origin, 0)
            room = max(0, _UNVOUCHED_PLAYERS - counted)
            if players > room and not is_vouched_for(self._lobby, id, listing):
                players = room
            self._unverified_players_at[origin] = counted + players
        self._servers_at[origin] = nth = self._servers_at.get(origin, 0) + 1
        if (game := self.games.get(game_key)) is None:
            game = self.games[game_key] = GameCount(game_key, listing.game)
        game.servers += 1
        game.players += players
        game.weight += 1 / nth
        self.servers += 1
        self.players += players

    def top_games(
        self, most: int, preferred: Container[bytes] = ()
    ) -> Generator[None, None, list[GameCount]]:
        """Find the named games of most weight, taking *preferred* keys first."""

        def rank(game: GameCount) -> tuple[bool, float]:
            return game.key in preferred, game.weight

        named = (game for game in self.games.values() if game.key)
        top: list[GameCount] = []
        while some := list(itertools.islice(named, _GAMES_IN_STEP)):
            top = heapq.nlargest(most, top + some, rank)
            yield None
        return top
