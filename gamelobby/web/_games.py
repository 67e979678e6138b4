"""``/api/games``: the list as JSON."""

import secrets
import zlib
from collections.abc import Collection, Iterator
from typing import Any

import attrs

from gamelobby._text import display
from gamelobby.net._view import View
from gamelobby.registry import Listing
from gamelobby.registry._memory import Registry
from gamelobby.web._channel import Body, Request
from gamelobby.web._routing import Refusal, is_fresh, json_listing, parameters


@attrs.frozen
class Selection:
    """What one request asks for, and may see."""

    view: View
    game: bytes
    protocol: str

    def describe(self, id: int, listing: Listing | None) -> dict[str, Any] | None:
        if (
            listing is None
            or self.protocol not in ("", listing.protocol)
            or (self.game and self.game != listing.game.lower())
            or (host := self.view.show(listing.host)) is None
        ):
            return None
        return {
            "id": id,
            "protocol": listing.protocol,
            "game": display(listing.game),
            "name": display(listing.name),
            "version": display(listing.version),
            "host": host,
            "port": listing.port,
            "status": display(listing.status),
            "players": listing.players,
            "max_players": listing.max_players,
            "verified": listing.verified,
            "details": dict(listing.details.items()),
        }


class Games:
    def __init__(self, registry: Registry, protocols: Collection[str]) -> None:
        self._registry = registry
        self._protocols = protocols
        # The registry's version starts again with each run.
        self._run = secrets.token_hex(4).encode()

    def select(self, request: Request, game: bytes, protocol: bytes) -> Selection:
        name = display(protocol).lower()
        known = {*self._protocols, *self._registry.counts}
        if name and name not in known:
            raise Refusal(400, f"protocol must be one of {', '.join(sorted(known))}")
        return Selection(request.view, game.lower(), name)

    def matching(self, selection: Selection) -> Iterator[dict[str, Any] | None]:
        ids, get = self._registry.ids(selection.game or None), self._registry.get
        return (selection.describe(id, get(id)) for id in ids)

    def index(self, request: Request) -> bytes | Body:
        selection = self.select(request, *parameters(request, "game", "protocol"))
        view = selection.view
        variant = repr((view.scope, view.contacted, selection.game, selection.protocol))
        # Weak, because a long answer may take in changes made while it is sent.
        tag = (self._run, self._registry.version, zlib.crc32(variant.encode()))
        if is_fresh(request, b'W/"%b-%d-%x"' % tag):
            return b""
        # What an asker may see depends on its address, so no proxy may share it.
        request.setHeader(b"cache-control", b"private, no-cache")
        return json_listing(request, "games", self.matching(selection))
