"""One game on the list."""

import math
import sys
from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any, TypeVar

import attrs

from gamelobby.net._address import is_canonical

T = TypeVar("T")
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
        listing = Listing(
            protocol=sys.intern(record["protocol"]),
            host=_exactly(str, record["host"]),
            port=_exactly(int, record["port"]),
            key=record["key"].encode("latin-1"),
            game=shared(record["game"].encode("latin-1")),
            name=record["name"].encode("latin-1"),
            version=shared(record["version"].encode("latin-1")),
            status=shared(record["status"].encode("latin-1")),
            players=_exactly(int, record["players"]),
            max_players=_exactly(int, record["max_players"]),
            verified=_exactly(bool, record["verified"]),
            hidden=_exactly(bool, record["hidden"]),
            details=_shared_details(**record["details"]),
            data=shared(record["data"].encode("latin-1")),
        )
    except (LookupError, TypeError, AttributeError, OverflowError):
        raise ValueError("not a listing") from None
    host, port = listing.host, listing.port
    if not 0 < port < 65536 or (host and not is_canonical(host)):
        raise ValueError("not a listing's address")
    return listing


def _exactly(kind: type[T], value: Any) -> T:
    if type(value) is not kind:
        raise TypeError
    return value


@lru_cache(1024, typed=True)
def _shared_details(**details: Any) -> Mapping[str, Detail]:
    for value in details.values():
        if not (isinstance(value, str) or math.isfinite(value)):
            raise TypeError
    return MappingProxyType(details)
