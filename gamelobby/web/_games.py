"""``/api/games``: the list as JSON."""

import json
import zlib
from array import array
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from gamelobby._admin import describe
from gamelobby._guard import AddressView
from gamelobby.lobby import Lobby
from gamelobby.text import display, name_key
from gamelobby.web._errors import HTTPError
from gamelobby.web._handlers import ListVersion, is_fresh, json_document, parameters
from gamelobby.web._request import Body, Request

# The JSON of a listing is kept unless it is longer than this. An ordinary one has 250.
_KEPT_BYTES = 1024

_game_key = lru_cache(1024)(name_key)


class Selection(NamedTuple):
    """
    What one request asks for, and may see.

    :ivar game: The ``name_key`` of one game, or ``None`` for all.
    :ivar protocol: The name of one protocol, or empty for all.
    """

    view: AddressView
    game: str | None
    protocol: str

    def matches(self, protocol: str, game: str) -> bool:
        return self.protocol in ("", protocol) and (
            self.game is None or self.game == _game_key(game)
        )


class GamesAPI:
    """
    The encoder of the list, which keeps each listing's JSON until that changes.

    It keeps no whole answers, since each reader who stalled would hold another.
    """

    def __init__(
        self, lobby: Lobby, protocols: Collection[str], version: ListVersion
    ) -> None:
        self._lobby = lobby
        self._protocols = protocols
        self._version = version
        # For each id: the view that it was encoded for, its protocol, game and JSON.
        self._encoded: dict[int, tuple[AddressView, str, str, bytes]] = {}
        self._ids = lru_cache(1)(self._sort_ids)
        lobby.registry.subscribe(lambda id, before, after: self._encoded.pop(id, None))
        lobby.subscribe_to_rules(self._encoded.clear)

    def index(self, request: Request) -> bytes | Body:
        """Answer ``/api/games``."""
        selection = self.select(request, *parameters(request, "game", "protocol"))
        # What a visitor may see depends on its address, so no proxy may share it.
        request.setHeader(b"cache-control", b"private, no-cache")
        view = selection.view
        variant = repr((view.scope, view.contacted, selection.game, selection.protocol))
        # The tag is weak, because a long answer takes in changes as it is sent.
        tag = f'W/"{self._version():x}-{zlib.crc32(variant.encode()):x}"'
        if is_fresh(request, tag.encode()):
            return b""
        request.setHeader(b"content-type", b"application/json")
        return self.document(selection)

    def select(self, request: Request, game: bytes, protocol: bytes) -> Selection:
        """Interpret a request's ``game`` and ``protocol`` parameters."""
        name = display(protocol).lower()
        known = {*self._protocols, *self._lobby.registry.counts}
        if name and name not in known:
            raise HTTPError(400, f"protocol must be one of {', '.join(sorted(known))}")
        return Selection(request.view, name_key(display(game)) if game else None, name)

    def document(self, selection: Selection) -> Body:
        """Yield one line, ``{"games": [...]}``, with the official games first."""
        ids = self._ids(self._version())
        return json_document("games", (self.encode(selection, id) for id in ids))

    def encode(self, selection: Selection, id: int) -> bytes:
        """Return a listing's JSON, or nothing if it is gone or not selected."""
        view, encoded = selection.view, self._encoded.get(id)
        if encoded is None or encoded[0] is not view:
            listing = self._lobby.registry.get(id)
            if listing is None or (host := view.show(listing.host)) is None:
                return b""
            game = describe(self._lobby, id, listing, str) | {"host": host}
            text = json.dumps(game).encode()
            encoded = view, listing.protocol, game["game"], text
            if len(text) <= _KEPT_BYTES:
                self._encoded[id] = encoded
        _, protocol, title, text = encoded
        return text if selection.matches(protocol, title) else b""

    def _sort_ids(self, version: int) -> Sequence[int]:
        """Order the ids. The list's *version* makes the cache miss after a change."""
        registry = self._lobby.registry
        ids = sorted(sorted(registry.ids()), key=registry.is_official, reverse=True)
        return array("I", ids)
