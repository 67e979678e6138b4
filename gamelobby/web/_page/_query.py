"""What a visitor asks of the list, and the form in which names are compared."""

from functools import lru_cache
from typing import Any
from urllib.parse import urlencode

import attrs

from gamelobby.text import display, name_key, readable

COLUMNS = ("name", "game", "address", "players", "status", "protocol")

_LONGEST_PARAMETER = 255
# A key is kept for every listing, and some characters normalise to eighteen.
_LONGEST_KEY = 255


def text_key(raw: bytes, encoding: str = "utf-8") -> bytes:
    """Return the name key of *raw* as the page shows it, in compact UTF-8."""
    return name_key(readable(display(raw, encoding))).encode()[:_LONGEST_KEY]


#: The same for a game or a status, which many listings are likely to share.
shared_key = lru_cache(1024)(text_key)


@attrs.frozen
class Query:
    """
    The parameters of ``/`` and ``/embed``.

    A bad value gives way to the default, as people expect of a web page.

    :ivar q: Words that must all be in a listing's name, game, status or address.
    :ivar free: Whether to leave out the games that are full.
    :ivar sort: One of the columns. A ``-`` before it reverses the order.
    """

    q: str = ""
    game: str = ""
    free: bool = False
    sort: str = "players"
    page: int = 1

    @classmethod
    def parse(cls, args: dict[bytes, list[bytes]]) -> "Query":
        q, game, free, sort, page = (
            display(args.get(name, [b""])[0]).strip()[:_LONGEST_PARAMETER]
            for name in (b"q", b"game", b"free", b"sort", b"page")
        )
        return cls(
            q,
            game,
            free == "1",
            sort if sort.removeprefix("-") in COLUMNS else "players",
            max(1, int(page)) if page.isascii() and page.isdigit() else 1,
        )

    @property
    def words(self) -> frozenset[bytes]:
        return frozenset(text_key(self.q.encode()).split())

    @property
    def game_key(self) -> bytes:
        return text_key(self.game.encode())

    def link(self, **changes: Any) -> str:
        """Return the relative URL of this query with *changes*, on its first page."""
        fields = attrs.asdict(attrs.evolve(self, **{"page": 1, **changes}))
        usual = attrs.asdict(Query())
        given = {k: 1 if v is True else v for k, v in fields.items() if v != usual[k]}
        return "?" + urlencode(given)
