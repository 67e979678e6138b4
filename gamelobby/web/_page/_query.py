"""What a visitor asks of the list, and the form in which names are compared."""

import re
from typing import Any
from urllib.parse import urlencode

import attrs

from gamelobby.text import display, name_key, readable

PAGE_SIZE = 50

_ORDERS = ("name", "game", "address", "players", "status", "protocol")

_LONGEST_PARAMETER = 255
# A key is kept for every listing, and some characters normalise to eighteen.
_LONGEST_KEY = 255
_KEEP = re.compile(rb"\d{1,10}(,\d{1,10}){1,%d}" % PAGE_SIZE)
_ZONE = re.compile(rb"-?\d{1,3}")


def text_key(text: str) -> bytes:
    """Return the name key of *text* as the page shows it, in compact UTF-8."""
    return name_key(readable(text)).encode()[:_LONGEST_KEY]


@attrs.frozen
class Query:
    """
    The parameters of ``/`` and ``/embed``.

    A bad value gives way to the default, as people expect of a web page.

    :ivar q: Words that must all be in a listing's name, game, status or address.
    :ivar free: Whether to leave out the games that are full.
    :ivar sort: One of the columns. A ``-`` before it reverses the order.
    :ivar keep: What the page's script sends so that its rows stay where they are: the
        highest id that was listed when they were sorted, and then their ids.
    :ivar zone: The minutes by which the reader's time is ahead of UTC, if known.
    """

    q: str = ""
    game: str = ""
    free: bool = False
    sort: str = "players"
    page: int = 1
    keep: tuple[int, ...] = ()
    zone: int | None = None

    @classmethod
    def parse(cls, args: dict[bytes, list[bytes]]) -> "Query":
        q, game, free, sort, page = (
            display(args.get(name, [b""])[0]).strip()[:_LONGEST_PARAMETER]
            for name in (b"q", b"game", b"free", b"sort", b"page")
        )
        keep, zone = (args.get(name, [b""])[0] for name in (b"keep", b"zone"))
        return cls(
            q,
            game,
            free == "1",
            sort if sort.removeprefix("-") in _ORDERS else "players",
            max(1, int(page)) if page.isascii() and page.isdigit() else 1,
            tuple(map(int, keep.split(b","))) if _KEEP.fullmatch(keep) else (),
            int(zone) if _ZONE.fullmatch(zone) else None,
        )

    @property
    def words(self) -> frozenset[bytes]:
        return frozenset(text_key(self.q).split())

    @property
    def game_key(self) -> bytes:
        return text_key(self.game)

    def link(self, **changes: Any) -> str:
        """Return the relative URL of this query with *changes*, on its first page."""
        plain = Query(self.q, self.game, self.free, self.sort)
        fields, usual = attrs.asdict(plain) | changes, attrs.asdict(Query())
        given = {k: 1 if v is True else v for k, v in fields.items() if v != usual[k]}
        return "?" + urlencode(given)
