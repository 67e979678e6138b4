"""One game on the list."""

import math
from collections.abc import Callable, Mapping
from operator import attrgetter
from types import MappingProxyType
from typing import Any

import attrs

Identity = tuple[str, str, int, bytes]
Detail = str | int | float | bool

_NO_DETAILS: Mapping[str, Detail] = MappingProxyType({})


@attrs.frozen(kw_only=True, weakref_slot=False)
class Listing:
    """
    A game that someone can join. Text stays as the bytes that arrived.

    Two listings are the same game if *protocol*, *host*, *port* and *key* match.
    """

    protocol: str
    #: An IP address. Empty for a game in this process.
    host: str
    port: int
    #: Tells apart the games that share a port.
    key: bytes = b""
    game: bytes
    name: bytes = b""
    version: bytes = b""
    status: bytes = b""
    #: The registry caps this at *max_players*, unless that is 0.
    players: int = 0
    max_players: int = 0
    #: Whether the host proved that it receives what is sent to it.
    verified: bool = False
    #: Kept, and counted against quotas, but on no list.
    hidden: bool = False
    #: Further facts, for anyone to read. A value of another type becomes text.
    details: Mapping[str, Detail] = _NO_DETAILS
    #: The protocol's own notes: saved and shared with other nodes, never shown.
    data: bytes = b""


#: Returns the fields that say which game a listing is.
identity: Callable[[Listing], Identity] = attrgetter("protocol", "host", "port", "key")
#: Returns all the other fields but the player count and the status, which are what
#: usually changes. The details come last, since they may be slow to compare.
description = attrgetter(
    "game", "name", "version", "max_players", "verified", "hidden", "data", "details"
)


def capped(listing: Listing) -> Listing:
    """Return *listing* with no more players than it has room for."""
    if 0 < listing.max_players < listing.players:
        return attrs.evolve(listing, players=listing.max_players)
    return listing


def with_plain_details(listing: Listing, decode: Callable[[bytes], str]) -> Listing:
    """Return *listing* with details that JSON can hold."""
    for key, value in listing.details.items():
        if type(key) is not str or type(value) not in (str, int, bool):
            plain = {str(k): _plain(v, decode) for k, v in listing.details.items()}
            return attrs.evolve(listing, details=plain)
    return listing


def _plain(value: object, decode: Callable[[bytes], str]) -> Any:
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    return decode(value) if isinstance(value, bytes) else str(value)
