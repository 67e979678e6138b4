"""``/api/games``: the list as JSON."""

import itertools
import json
import zlib
from array import array
from bisect import bisect_left, insort
from collections.abc import Collection, Hashable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from gamelobby._guard import AddressView
from gamelobby.lobby import Lobby
from gamelobby.registry import Listing
from gamelobby.text import display, name_key
from gamelobby.tools import FairTable, randomness
from gamelobby.web._errors import HTTPError
from gamelobby.web._handlers import ITEMS_PER_TURN, PIECE_BYTES, is_fresh, parameters
from gamelobby.web._request import Body, Request

# This holds a full list of 16,384 ordinary games, of any protocol.
_CACHE_BYTES = 12 * 1024 * 1024
# What a cached piece weighs besides its text: once, and for each id that it covers.
_PIECE_OVERHEAD = 800
_ID_OVERHEAD = 40
# A piece always ends at a multiple of this. So when a change moves the end of one
# piece, the later ones still start where they did, and stay in the cache.
_BOUNDARY_IDS = 127


class Selection(NamedTuple):
    """
    What one request asks for, and may see.

    :ivar game: The ``name_key`` of one game, or ``None`` for all.
    :ivar protocol: The name of one protocol, or empty for all.
    """

    view: AddressView
    game: str | None
    protocol: str


class _Piece(NamedTuple):
    """
    The JSON of a run of listings.

    :ivar versions: The version of each listing in the run when the piece was made.
    :ivar reach: How many listings it depends on. The list's last piece reaches past
        its own, so that it is made again when others are added.
    """

    text: bytes
    versions: list[int]
    reach: int


class GamesAPI:
    """
    The encoder of the list, with a cache that all visitors share.

    The list is cached in small pieces, in the order of the ids. So a change spoils
    only its own piece, and a visitor who stops reading holds nothing but a position.
    A piece counts against the origin that first needed it.
    """

    def __init__(self, lobby: Lobby, protocols: Collection[str]) -> None:
        self._registry = registry = lobby.registry
        self._encoding = encoding = lobby.text_encoding
        self._protocols = protocols
        self._key_of = lru_cache(1024)(lambda game: name_key(display(game, encoding)))
        # The registry's version starts again with each run, so an ETag needs more.
        self._run = randomness(lobby.reactor).getrandbits(32)
        # The sorted ids of each game, and under None those of all games. Removing
        # an id moves all the later ones, and an array has half a list's bytes to move.
        self._ids: dict[str | None, array[int]] = {}
        self._official: set[int] = set()
        # For each id, a number that no other listing or change has had.
        self._versions: dict[int, int] = {}
        self._changes = itertools.count()
        self._pieces: FairTable[tuple[Selection, int], _Piece] = FairTable(_CACHE_BYTES)
        for id in registry.ids():
            self._changed(id, None, registry.get(id))
        registry.subscribe(self._changed)

    # Following the registry

    def _changed(self, id: int, before: Listing | None, after: Listing | None) -> None:
        if not (before and after and before.game == after.game):
            if before:
                self._remove(id, before)
            if after:
                for game in (None, self._key_of(after.game)):
                    insort(self._ids.setdefault(game, array("I")), id)
        if after:
            self._versions[id] = next(self._changes)
        if after and self._registry.is_official(id):
            self._official.add(id)
        elif self._official:
            self._official.discard(id)

    def _remove(self, id: int, listing: Listing) -> None:
        del self._versions[id]
        for game in (None, self._key_of(listing.game)):
            ids = self._ids[game]
            del ids[bisect_left(ids, id)]
            if not ids:
                del self._ids[game]

    # Answering

    def index(self, request: Request) -> bytes | Body:
        """Answer ``/api/games``."""
        selection = self.select(request, *parameters(request, "game", "protocol"))
        # What a visitor may see depends on its address, so no proxy may share it.
        request.setHeader(b"cache-control", b"private, no-cache")
        view = selection.view
        variant = repr((view.scope, view.contacted, selection.game, selection.protocol))
        # The tag is weak, because a long answer takes in changes as it is sent.
        tag = (self._run, self._registry.version, zlib.crc32(variant.encode()))
        if is_fresh(request, b'W/"%08x-%d-%x"' % tag):
            return b""
        request.setHeader(b"content-type", b"application/json")
        return self.document(selection, request.channel.holder.origin)

    def select(self, request: Request, game: bytes, protocol: bytes) -> Selection:
        """Interpret a request's ``game`` and ``protocol`` parameters."""
        name = display(protocol).lower()
        known = {*self._protocols, *self._registry.counts}
        if name and name not in known:
            raise HTTPError(400, f"protocol must be one of {', '.join(sorted(known))}")
        return Selection(request.view, name_key(display(game)) if game else None, name)

    def show(
        self, selection: Selection, protocol: str, game: bytes, host: str
    ) -> str | None:
        """Return the address to give for such a listing, or ``None`` to omit it."""
        if selection.protocol not in ("", protocol):
            return None
        if selection.game is not None and selection.game != self._key_of(game):
            return None
        return selection.view.show(host)

    def describe(self, selection: Selection, id: int) -> dict[str, Any] | None:
        """Return a listing as data for JSON, unless it is gone or not selected."""
        if (listing := self._registry.get(id)) is None:
            return None
        host = self.show(selection, listing.protocol, listing.game, listing.host)
        if host is None:
            return None
        return {
            "id": id,
            "protocol": listing.protocol,
            "game": display(listing.game, self._encoding),
            "name": display(listing.name, self._encoding),
            "version": display(listing.version, self._encoding),
            "host": host,
            "port": listing.port,
            "status": display(listing.status, self._encoding),
            "players": listing.players,
            "max_players": listing.max_players,
            "verified": listing.verified,
            "official": id in self._official,
            "details": dict(listing.details.items()),
        }

    def document(self, selection: Selection, origin: Hashable) -> Body:
        """Yield one line, ``{"games": [...]}``, with the official games first."""
        yield b'{"games": ['
        separator = b""
        for text in self._texts(selection, origin):
            if text:
                yield separator + text
                separator = b", "
            else:
                yield None
        yield b"]}\n"

    def _texts(self, selection: Selection, origin: Hashable) -> Iterator[bytes]:
        for id in sorted(self._official):
            game = self.describe(selection, id)
            yield json.dumps(game).encode() if game else b""
        next_id = 0
        # The list may change between two pieces, so the place is found afresh.
        while ids := self._ids.get(selection.game):
            if (start := bisect_left(ids, next_id)) == len(ids):
                return
            piece = self._piece(selection, ids, start, origin)
            next_id = ids[start + len(piece.versions) - 1] + 1
            yield piece.text

    def _piece(
        self, selection: Selection, ids: Sequence[int], start: int, origin: Hashable
    ) -> _Piece:
        """Return the piece that begins with ``ids[start]``, cached if possible."""
        key = (selection, ids[start])
        if piece := self._pieces.get(key):
            run = ids[start : start + piece.reach]
            if piece.versions == list(map(self._versions.__getitem__, run)):
                return piece
        piece = self._encode(selection, ids[start : start + ITEMS_PER_TURN])
        weight = len(piece.text) + len(piece.versions) * _ID_OVERHEAD + _PIECE_OVERHEAD
        self._pieces.put(key, piece, origin, weight + len(selection.game or ""))
        return piece

    def _encode(self, selection: Selection, ids: Sequence[int]) -> _Piece:
        """Make one piece from as many of *ids* as belong in it."""
        texts, versions, size, reach = [], [], 0, ITEMS_PER_TURN
        for id in ids:
            versions.append(self._versions[id])
            if id not in self._official and (game := self.describe(selection, id)):
                texts.append(json.dumps(game))
                size += len(texts[-1])
            if size >= PIECE_BYTES or id % _BOUNDARY_IDS == 0:
                reach = len(versions)
                break
        return _Piece(", ".join(texts).encode(), versions, reach)
