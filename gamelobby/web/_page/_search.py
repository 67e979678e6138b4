"""Searching and sorting the list for the page, in bounded memory and in slices."""

import heapq
import math
from array import array
from collections.abc import Callable, Generator, Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import attrs

from gamelobby._guard import AddressView, join_host_port, origin_of, to_number
from gamelobby.lobby import Lobby
from gamelobby.registry import Listing
from gamelobby.web._page._census import Census, GameCount, is_vouched_for
from gamelobby.web._page._query import shared_key, text_key

_PAGE_SIZE = 50
_GAMES_IN_MENU = 200
# In the usual order, an origin that nobody vouches for has this many listings among
# the others. The rest of its listings come last.
_UNVOUCHED_PLACES = 4
# Listings that are handled between two chances for the reactor to run.
_ROWS_IN_STEP = 32
# Listings that are sorted in one go. Such runs are then merged, a step at a time.
_ROWS_IN_RUN = 256


class Search(NamedTuple):
    """All that decides a result. Queries that are only spelt differently share one."""

    view: AddressView
    words: frozenset[bytes]
    game_key: bytes
    free: bool
    sort: str


@attrs.frozen
class Totals:
    """
    The counts of all that a visitor may see, whatever the search.

    :ivar menu: The games to choose from. If there are too many, those that the
        search found are preferred, so that each can be reached.
    :ivar unoffered: The number of games for which the menu has no room.
    """

    servers: int
    players: int
    games: int
    menu: Sequence[GameCount]
    unoffered: int


@attrs.frozen
class ResultPage:
    """One page of a search's matches, and where it stands among the others."""

    ids: Sequence[int]
    number: int
    last: int
    matches: int
    totals: Totals


@attrs.frozen
class SearchResult:
    """
    The ids that match a search, in order.

    :ivar version: The state of the list at which the search began.
    """

    version: int
    ids: Sequence[int]
    totals: Totals

    def page(self, number: int) -> ResultPage:
        """Return the page of that *number*, or else the last one."""
        last = max(1, math.ceil(len(self.ids) / _PAGE_SIZE))
        number = min(number, last)
        ids = self.ids[(number - 1) * _PAGE_SIZE : number * _PAGE_SIZE]
        return ResultPage(ids, number, last, len(self.ids), self.totals)


@attrs.define(weakref_slot=False)
class _Row:
    """
    What a listing is sorted by, with the keys of its texts, which are costly to make.

    It does not refer to the listing. Each heartbeat replaces that with an equal one,
    so the rows would soon hold a second copy of the list.
    """

    id: int
    protocol: str
    host: str
    port: int
    players: int
    origin: str
    name: bytes
    game: bytes
    status: bytes


class ListIndex:
    """
    The searching of the list, with each listing's keys kept until it changes.

    A search is a generator, which yields whenever the reactor should have a turn.
    """

    def __init__(self, lobby: Lobby) -> None:
        self._lobby = lobby
        self._rows: dict[int, _Row] = {}
        lobby.registry.subscribe(self._forget)

    def search(
        self, search: Search, version: int
    ) -> Generator[None, None, SearchResult]:
        """Count, filter and sort the list, which is now at *version*."""
        registry, census = self._lobby.registry, Census(self._lobby)
        matches, matched_games = [], set()
        for count, id in enumerate(registry.ids(), 1):
            listing, known = registry.get(id), self._rows.get(id)
            if listing and (host := search.view.show(listing.host)):
                row = known or self._add_row(id, listing)
                census.add(id, listing, row.game, row.origin)
                if _matches(search, listing, row, host):
                    matches.append(row)
                    matched_games.add(row.game)
            if not known or count % _ROWS_IN_STEP == 0:
                yield None
        ordered = yield from _sorted(matches, search)
        ids = yield from self._give_places(ordered, ration=search.sort == "players")
        menu = yield from census.top_games(_GAMES_IN_MENU, matched_games)
        menu.sort(key=attrgetter("key"))
        games = len(census.games)
        unoffered = games - len(menu) - (b"" in census.games)
        totals = Totals(census.servers, census.players, games, menu, unoffered)
        return SearchResult(version, ids, totals)

    def _add_row(self, id: int, listing: Listing) -> _Row:
        encoding = self._lobby.text_encoding
        row = self._rows[id] = _Row(
            id,
            listing.protocol,
            listing.host,
            listing.port,
            listing.players,
            origin_of(listing.host),
            text_key(listing.name, encoding) or b"unnamed game",
            shared_key(listing.game, encoding),
            shared_key(listing.status, encoding),
        )
        return row

    def _forget(self, id: int, before: Listing | None, after: Listing | None) -> None:
        self._rows.pop(id, None)

    def _give_places(
        self, rows: Iterable[_Row], ration: bool
    ) -> Generator[None, None, Sequence[int]]:
        """Put official servers first and, with *ration*, any origin's surplus last."""
        official, usual, surplus = array("i"), array("i"), array("i")
        places: dict[str, int] = {}
        for count, row in enumerate(rows, 1):
            places[row.origin] = place = places.get(row.origin, 0) + 1
            if self._lobby.registry.is_official(row.id):
                official.append(row.id)
            elif (
                ration
                and place > _UNVOUCHED_PLACES
                and (listing := self._lobby.registry.get(row.id))
                and not is_vouched_for(self._lobby, row.id, listing)
            ):
                surplus.append(row.id)
            else:
                usual.append(row.id)
            if count % _ROWS_IN_STEP == 0:
                yield None
        return official + usual + surplus


def _matches(search: Search, listing: Listing, row: _Row, host: str) -> bool:
    if search.game_key and row.game != search.game_key:
        return False
    if search.free and 0 < listing.max_players <= listing.players:
        return False
    if not search.words:
        return True
    address = join_host_port(host, listing.port).encode()
    text = b" ".join((row.name, row.game, row.status, address))
    return all(word in text for word in search.words)


def _sorted(rows: list[_Row], search: Search) -> Generator[None, None, Iterable[_Row]]:
    """Sort *rows* in runs, and return an iterator that merges those."""

    def address(row: _Row) -> tuple[int, int]:
        host = search.view.show(row.host)
        assert host is not None
        return to_number(host), row.port

    keys: dict[str, Callable[[_Row], Any]] = {
        "name": attrgetter("name"),
        "game": attrgetter("game"),
        "address": address,
        "players": lambda row: -row.players,
        "status": attrgetter("status"),
        "protocol": attrgetter("protocol"),
    }
    key, reverse = keys[search.sort.removeprefix("-")], search.sort.startswith("-")
    runs = []
    for start in range(0, len(rows), _ROWS_IN_RUN):
        run = rows[start : start + _ROWS_IN_RUN]
        runs.append(sorted(run, key=key, reverse=reverse))
        yield None
    return heapq.merge(*runs, key=key, reverse=reverse)
