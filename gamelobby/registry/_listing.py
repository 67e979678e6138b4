"""One game on the list."""

import math
from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any

import attrs

from gamelobby.net._address import parse_host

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
    players: int = 0
    max_players: int = 0
    #: Whether the host proved that it receives what is sent to it.
    verified: bool = False
    #: Kept, and counted against quotas, but on no list.
    hidden: bool = False
    #: Further facts, for anyone to read.
    details: Mapping[str, Detail] = _NO_DETAILS
    #: The protocol's own notes: saved and shared with other nodes, never shown.
    data: bytes = b""


@lru_cache(1024)
def shared(text: bytes) -> bytes:
    """Return one copy of a text that many listings are likely to hold."""
    return text


def identity(listing: Listing) -> Identity:
    return listing.protocol, listing.host, listing.port, listing.key


# The stored format. Bytes are written as Latin-1, which JSON carries unharmed.
_BYTES = ("key", "game", "name", "version", "status", "data")
_PLAIN = {
    "protocol": str,
    "host": str,
    "port": int,
    "players": int,
    "max_players": int,
    "verified": bool,
    "hidden": bool,
}


def to_record(listing: Listing) -> dict[str, Any]:
    return {
        "protocol": listing.protocol,
        "host": listing.host,
        "port": listing.port,
        "key": listing.key.decode("latin-1"),
        "game": listing.game.decode("latin-1"),
        "name": listing.name.decode("latin-1"),
        "version": listing.version.decode("latin-1"),
        "status": listing.status.decode("latin-1"),
        "players": listing.players,
        "max_players": listing.max_players,
        "verified": listing.verified,
        "hidden": listing.hidden,
        "details": dict(listing.details.items()),
        "data": listing.data.decode("latin-1"),
    }


def from_record(record: Any) -> Listing:
    """Read a record, or raise ``ValueError``. Unknown keys are skipped."""
    try:
        fields = {name: record[name] for name in _PLAIN}
        for name in _BYTES:
            fields[name] = shared(record[name].encode("latin-1"))
        listing = Listing(**fields, details=record["details"] or _NO_DETAILS)
        if (
            all(type(fields[name]) is kind for name, kind in _PLAIN.items())
            and all(map(_is_detail, listing.details.values()))
            and (not listing.host or _is_canonical(listing.host))
            and 0 < listing.port < 65536
        ):
            return listing
    except (LookupError, TypeError, AttributeError):
        pass
    raise ValueError("not a listing")


def _is_canonical(host: str) -> bool:
    return parse_host(host) == host


def _is_detail(value: object) -> bool:
    return isinstance(value, str | int) or (
        isinstance(value, float) and math.isfinite(value)
    )
