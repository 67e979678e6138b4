"""The list in each order, and the page of it that a visitor asks for."""

import math
import re
from array import array
from bisect import insort
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from gamelobby._guard import HOSTED, AddressView, join_host_port, to_number
from gamelobby.lobby import Lobby
from gamelobby.tools import Bounded
from gamelobby.web._handlers import ListVersion
from gamelobby.web._page._query import PAGE_SIZE, Query
from gamelobby.web._page._rows import Counts, Row, Rows

_LISTS_KEPT = 32
_GAMES_IN_MENU = 200
# In the usual order, an origin that nobody vouches for has this many listings among
# the others. The rest of its listings come last.
_UNVOUCHED_PLACES = 4
_PART_OF_ADDRESS = re.compile(rb"[0-9a-f.:\[\]]+")


class Totals(NamedTuple):
    """
    The counts of all that a visitor may see, whatever the search.

    A slow reader keeps these for long, so they do not refer to the whole list.

    :ivar protocols: The number of protocols by which games have been announced.
    :ivar menu: The key, name and number of servers of each game that can be chosen.
    :ivar unoffered: The number of games for which the menu has no room.
    """

    servers: int
    players: int
    games: int
    protocols: int
    menu: Sequence[tuple[bytes, str, int]]
    unoffered: int


class _SortedList(NamedTuple):
    """The ids that one view shows, in one order, as of one version or later."""

    version: int
    ids: Sequence[int]
    newest: int
    totals: Totals


class Page(NamedTuple):
    """
    One page of a search's matches, and where it stands among the others.

    :ivar keep: The ``keep`` parameter that asks for these same rows again.
    :ivar waiting: The number of new games for which it had no room.
    :ivar is_sorted: Whether sorting afresh would give the same rows.
    """

    ids: Sequence[int]
    keep: str
    waiting: int
    is_sorted: bool
    number: int
    last: int
    totals: Totals


class Lists:
    """One sorted list for each view and order in use, which all visitors share."""

    def __init__(self, lobby: Lobby, rows: Rows, version: ListVersion) -> None:
        self._lobby = lobby
        self._rows = rows
        self._version = version
        self._sorting: Iterator[None] | None = None
        self._lists: Bounded[object, _SortedList] = Bounded(_LISTS_KEPT)

    def page(self, query: Query, view: AddressView) -> Generator[None, None, Page]:
        """Find the page that *query* asks for, in steps."""
        whole = yield from self._sorted(view, query.sort)
        matches = yield from self._search(whole.ids, query, view)
        last = max(1, math.ceil(len(matches) / PAGE_SIZE))
        number = min(query.page, last)
        in_order = list(matches[(number - 1) * PAGE_SIZE : number * PAGE_SIZE])
        newest, *ids = query.keep or (whole.newest, *in_order)
        # On a list of one page, an older game that has come to match is new too.
        shown, after = set(ids), newest if last > 1 else 0
        new = [id for id in matches if id > after and id not in shown]
        room = PAGE_SIZE - len(ids)
        ids += new[:room]
        keep = ",".join(map(str, (newest, *ids)))
        waiting = len(new[room:])
        return Page(ids, keep, waiting, ids == in_order, number, last, whole.totals)

    def _search(
        self, ids: Sequence[int], query: Query, view: AddressView
    ) -> Generator[None, None, Sequence[int]]:
        words, game, matches = query.words, query.game_key, array("I")
        if not (words or game or query.free):
            return ids
        for id in ids:
            row = self._rows.get(id)
            if (
                row
                and game in (b"", row.game)
                and not (query.free and row.is_full)
                and all(_has_word(row, view, word) for word in words)
            ):
                matches.append(id)
            yield None
        return matches

    def _sorted(
        self, view: AddressView, sort: str
    ) -> Generator[None, None, _SortedList]:
        # A sort needs memory for every listing, so only one is under way at a time.
        # Whoever is waiting takes its next step.
        wanted = self._version()
        while not (kept := self._lists.get((view, sort))) or kept.version < wanted:
            self._sorting = self._sorting or self._sort(view, sort)
            try:
                yield next(self._sorting)
            except StopIteration:
                self._sorting = None
        return kept

    def _sort(self, view: AddressView, sort: str) -> Iterator[None]:
        lobby, version = self._lobby, self._version()
        counts, protocols = Counts(self._rows), set()
        # The garbage collector need not follow tuples that hold only plain values.
        order: list[tuple[Any, int]] = []
        key, newest = _sort_key(sort.removeprefix("-"), view), 0
        for id in lobby.registry.ids():
            if (row := self._rows.get(id)) and view.show(row.host):
                counts.add(row)
                if row.host != HOSTED:
                    protocols.add(row.protocol)
                insort(order, (key(row), id))
                newest = max(newest, id)
            yield None

        official, usual, surplus = array("I"), array("I"), array("I")
        places: Counter[str] = Counter()
        for _, id in reversed(order) if sort.startswith("-") else order:
            if (row := self._rows.get(id)) is None:
                continue
            places[row.origin] += 1
            is_surplus = sort == "players" and places[row.origin] > _UNVOUCHED_PLACES
            if lobby.registry.is_official(id):
                official.append(id)
            elif is_surplus and not self._rows.is_vouched_for(row):
                surplus.append(id)
            else:
                usual.append(id)
            yield None

        top = counts.top_games(_GAMES_IN_MENU)
        menu = sorted((game.key, game.title, game.servers) for game in top)
        games = len(counts.games)
        unoffered = max(0, games - (b"" in counts.games) - _GAMES_IN_MENU)
        totals = Totals(
            counts.servers, counts.players, games, len(protocols), menu, unoffered
        )
        whole = _SortedList(version, official + usual + surplus, newest, totals)
        self._lists.put((view, sort), whole)


def _has_word(row: Row, view: AddressView, word: bytes) -> bool:
    if word in row.name or word in row.game or word in row.status:
        return True
    host = _PART_OF_ADDRESS.fullmatch(word) and view.show(row.host)
    return bool(host and word in join_host_port(host, row.port).encode())


def _sort_key(column: str, view: AddressView) -> Callable[[Row], Any]:
    if column == "address":
        return lambda row: (to_number(view.show(row.host) or "::"), row.port)
    return (lambda row: -row.players) if column == "players" else attrgetter(column)
