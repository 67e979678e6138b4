"""Searching, sorting and paging the list for the page, a slice at a time."""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Generator
from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

import attrs

from gamelobby._text import display, printable
from gamelobby.net._address import join_host_port
from gamelobby.net._view import View
from gamelobby.registry import Listing
from gamelobby.registry._memory import Registry

PAGE_SIZE = 50
_SLICE = 128
_MAX_CHOICES = 50

_SORTS: dict[str, Callable[[Listing, str], Any]] = {
    "players": lambda listing, host: -listing.players,
    "name": lambda listing, host: listing.name.lower(),
    "game": lambda listing, host: listing.game.lower(),
    "address": lambda listing, host: (host, listing.port),
    "status": lambda listing, host: listing.status.lower(),
    "protocol": lambda listing, host: listing.protocol,
}


@attrs.frozen
class Query:
    """What a visitor asked for. A bad value falls back, as on any web page."""

    q: str = ""
    game: str = ""
    sort: str = "players"
    page: int = 1

    @classmethod
    def parse(cls, args: dict[bytes, list[bytes]]) -> "Query":
        q, game, sort, page = (
            display(args.get(name, [b""])[0]).strip()[:255]
            for name in (b"q", b"game", b"sort", b"page")
        )
        return cls(
            q,
            game,
            sort if sort.removeprefix("-") in _SORTS else "players",
            max(1, int(page)) if page.isascii() and page.isdigit() else 1,
        )

    def link(self, **changes: Any) -> str:
        fields = attrs.asdict(attrs.evolve(self, **{"page": 1, **changes}))
        usual = attrs.asdict(Query())
        return "?" + urlencode({k: v for k, v in fields.items() if v != usual[k]})


@attrs.define
class Table:
    """The totals count all that the visitor may see, whatever the search."""

    rows: list[tuple[int, Listing, str]] = attrs.Factory(list)
    matches: int = 0
    page: int = 1
    pages: int = 1
    players: int = 0
    games: Counter[bytes] = attrs.Factory(Counter)
    spellings: dict[bytes, bytes] = attrs.Factory(dict)

    def choices(self) -> list[tuple[str, int]]:
        top = self.games.most_common(_MAX_CHOICES)
        return [(display(self.spellings[game]), n) for game, n in sorted(top) if game]


@lru_cache(256)
def _as_offered(game: bytes) -> str:
    """A game's name as it comes back from the page's menu."""
    return printable(display(game)).strip().casefold()


def _matches(query: Query, listing: Listing, host: str) -> bool:
    if query.game and _as_offered(listing.game) != query.game.casefold():
        return False
    if not query.q:
        return True
    text = display(b" ".join((listing.name, listing.game, listing.status)))
    text = f"{text} {join_host_port(host, listing.port)}".casefold()
    return all(word in text for word in query.q.casefold().split())


def tabulate(
    registry: Registry, view: View, query: Query
) -> Generator[None, None, Table]:
    table, runs, ids = Table(), [], registry.ids()
    key, reverse = _SORTS[query.sort.removeprefix("-")], query.sort.startswith("-")
    for start in range(0, len(ids), _SLICE):
        run = []
        for id in ids[start : start + _SLICE]:
            listing = registry.get(id)
            if listing and (host := view.show(listing.host)):
                game = listing.game.lower()
                table.players += listing.players
                table.games[game] += 1
                table.spellings.setdefault(game, listing.game)
                if _matches(query, listing, host):
                    run.append((key(listing, host), id, host))
        table.matches += len(run)
        runs.append(sorted(run, reverse=reverse))
        yield None
    table.pages = max(1, -(-table.matches // PAGE_SIZE))
    table.page = min(query.page, table.pages)
    ordered = heapq.merge(*runs, reverse=reverse)
    for _ in range(table.page):
        found = list(itertools.islice(ordered, PAGE_SIZE))
        yield None
    table.rows = [(id, x, host) for _, id, host in found if (x := registry.get(id))]
    # Freed in one go, a large list's worth of rows would hold up a tick.
    while runs:
        runs.pop().clear()
        yield None
    return table
