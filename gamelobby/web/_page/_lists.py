"""The list in each order, and the page of it that a visitor asks for."""

import math
import re
from array import array
from bisect import insort
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from operator import attrgetter
from typing import Any

import attrs
from twisted.application.service import Service
from twisted.internet.defer import Deferred, DeferredLock
from twisted.python.failure import Failure

from gamelobby._admin import describe
from gamelobby._guard import HOSTED, AddressView, join_host_port, to_number
from gamelobby.lobby import Lobby
from gamelobby.tools import Bounded, cooperator
from gamelobby.web._handlers import ListVersion
from gamelobby.web._page._query import PAGE_SIZE, Query
from gamelobby.web._page._rows import Counts, Row, Rows

_LISTS_KEPT = 32
# A list of more games than this is sorted at most once a second. Sorting a shorter
# one costs less than rendering a page of it.
_LONG_LIST = 500
_GAMES_IN_MENU = 200
# In the usual order, an origin that nobody vouches for has this many listings among
# the others. The rest of its listings come last.
_UNVOUCHED_PLACES = 4
# Rows that are handled between two chances for the reactor to run.
_ROWS_IN_STEP = 16
_PART_OF_ADDRESS = re.compile(rb"[0-9a-f.:\[\]]+")


@attrs.frozen
class Totals:
    """
    The counts of all that a visitor may see, whatever the search.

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


@attrs.frozen
class _SortedList:
    """The ids that one view shows, in one order, and when that was made."""

    version: str
    began: float
    ended: float
    ids: Sequence[int]
    newest: int
    totals: Totals


@attrs.frozen
class Page:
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


class Lists(Service):
    """
    One sorted list for each view and order that is in use, which all visitors share.

    Sorting needs memory for every listing, so lists are sorted one at a time.
    """

    def __init__(self, lobby: Lobby, rows: Rows, version: ListVersion) -> None:
        self._lobby = lobby
        self._rows = rows
        self._version = version
        self._work = cooperator(lobby.reactor)
        self._sorting = DeferredLock()
        self._lists: Bounded[tuple[AddressView, str], _SortedList] = Bounded(
            _LISTS_KEPT
        )

    def stopService(self) -> None:
        Service.stopService(self)
        self._work.stop()

    def version(self, query: Query, view: AddressView) -> str:
        """Return the version of the list that a page would be made from now."""
        kept = self._kept(view, query.sort, self._lobby.reactor.seconds())
        return kept.version if kept else str(self._version)

    def page(
        self, query: Query, view: AddressView
    ) -> Generator[Deferred[Any] | None, None, Page]:
        """Find the page that *query* asks for, in steps."""
        asked = self._lobby.reactor.seconds()
        if (whole := self._kept(view, query.sort, asked)) is None:
            outcome: list[_SortedList | Failure] = []
            steps = self._refresh(view, query.sort, asked, outcome.append)
            sorting: Deferred[Any] = self._sorting.run(self._work.coiterate, steps)
            try:
                yield sorting.addErrback(outcome.append)
            finally:
                if sorting in self._sorting.waiting:
                    sorting.cancel()  # The visitor has left.
            if isinstance(outcome[0], Failure):
                outcome[0].raiseException()
            whole = outcome[0]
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
        for count, id in enumerate(ids, 1):
            row = self._rows.get(id)
            if (
                row
                and game in (b"", row.game)
                and not (query.free and row.is_full)
                and all(_has_word(row, view, word) for word in words)
            ):
                matches.append(id)
            if count % _ROWS_IN_STEP == 0:
                yield None
        return matches

    def _kept(self, view: AddressView, sort: str, asked: float) -> _SortedList | None:
        """Return the list that will do for a request from the time *asked*, if any."""
        if (kept := self._lists.get((view, sort))) is None:
            return None
        is_current = kept.version == str(self._version) or kept.began > asked
        is_recent = len(kept.ids) > _LONG_LIST and kept.ended > asked - 1
        return kept if is_current or is_recent else None

    def _refresh(
        self,
        view: AddressView,
        sort: str,
        asked: float,
        done: Callable[[_SortedList], object],
    ) -> Iterator[None]:
        # A request that was ahead in the queue may have sorted the same list.
        whole = self._kept(view, sort, asked) or (yield from self._sort(view, sort))
        self._lists.put((view, sort), whole)
        done(whole)

    def _sort(self, view: AddressView, sort: str) -> Generator[None, None, _SortedList]:
        lobby, version = self._lobby, str(self._version)
        began = lobby.reactor.seconds()
        counts, protocols = Counts(self._rows), set()
        rows: list[tuple[Any, int, Row]] = []
        key, newest = _sort_key(sort.removeprefix("-"), view), 0
        for count, id in enumerate(lobby.registry.ids()):
            if (row := self._rows.get(id)) and view.show(row.host):
                counts.add(row)
                if row.host != HOSTED:
                    protocols.add(row.protocol)
                insort(rows, (key(row), id, row))
                newest = max(newest, id)
            if count % _ROWS_IN_STEP == 0:
                yield None

        official, usual, surplus = array("I"), array("I"), array("I")
        places: Counter[str] = Counter()
        for count, (_, id, row) in enumerate(rows[::-1] if sort[0] == "-" else rows):
            places[row.origin] += 1
            is_surplus = sort == "players" and places[row.origin] > _UNVOUCHED_PLACES
            if lobby.registry.is_official(id):
                official.append(id)
            elif is_surplus and not self._rows.is_vouched_for(row):
                surplus.append(id)
            else:
                usual.append(id)
            if count % _ROWS_IN_STEP == 0:
                yield None

        menu = []
        for game in sorted(counts.top_games(_GAMES_IN_MENU), key=attrgetter("key")):
            if listing := lobby.registry.get(game.oldest):
                name = describe(lobby, game.oldest, listing)["game"]
                menu.append((game.key, name, game.servers))
            yield None
        games = len(counts.games)
        unoffered = max(0, games - (b"" in counts.games) - _GAMES_IN_MENU)
        totals = Totals(
            counts.servers, counts.players, games, len(protocols), menu, unoffered
        )
        ended, ids = lobby.reactor.seconds(), official + usual + surplus
        return _SortedList(version, began, ended, ids, newest, totals)


def _has_word(row: Row, view: AddressView, word: bytes) -> bool:
    if word in row.name or word in row.game or word in row.status:
        return True
    host = _PART_OF_ADDRESS.fullmatch(word) and view.show(row.host)
    return bool(host and word in join_host_port(host, row.port).encode())


def _sort_key(column: str, view: AddressView) -> Callable[[Row], Any]:
    if column == "address":
        return lambda row: (to_number(view.show(row.host) or "::"), row.port)
    return (lambda row: -row.players) if column == "players" else attrgetter(column)
