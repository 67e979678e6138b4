"""
A listing as the state file and Redis hold it.

Bytes are written as Latin-1, which JSON carries unharmed.
"""

import sys
from typing import Any, TypeVar

from gamelobby._guard import is_canonical
from gamelobby.registry._listing import Listing, capped
from gamelobby.tools import interned

T = TypeVar("T")


def to_json(listing: Listing) -> dict[str, Any]:
    """Return a listing as the state file and Redis hold it."""
    return {
        "protocol": listing.protocol,
        "host": listing.host,
        "port": listing.port,
        "key": listing.key.decode("latin-1"),
        "game": listing.game.decode("latin-1"),
        "name": listing.name.decode("latin-1"),
        "version": listing.version.decode("latin-1"),
        "status": listing.status.decode("latin-1"),
        "players": int(listing.players),
        "max_players": int(listing.max_players),
        "verified": bool(listing.verified),
        "hidden": bool(listing.hidden),
        "details": dict(listing.details.items()),
        "data": listing.data.decode("latin-1"),
    }


def from_json(fields: Any) -> Listing:
    """Read a stored listing, or raise ``ValueError``. Unknown keys are skipped."""
    try:
        listing = Listing(
            protocol=sys.intern(fields["protocol"]),
            host=_exactly(str, fields["host"]),
            port=_exactly(int, fields["port"]),
            key=fields["key"].encode("latin-1"),
            game=interned(fields["game"].encode("latin-1")),
            name=fields["name"].encode("latin-1"),
            version=interned(fields["version"].encode("latin-1")),
            status=interned(fields["status"].encode("latin-1")),
            players=_exactly(int, fields["players"]),
            max_players=_exactly(int, fields["max_players"]),
            verified=_exactly(bool, fields["verified"]),
            hidden=_exactly(bool, fields["hidden"]),
            details={sys.intern(k): v for k, v in fields["details"].items()},
            data=interned(fields["data"].encode("latin-1")),
        )
    except (LookupError, TypeError, AttributeError, OverflowError):
        raise ValueError("not a listing") from None
    host, port = listing.host, listing.port
    if not 0 < port < 65536 or (host and not is_canonical(host)):
        raise ValueError("not a listing's address")
    return capped(listing)


def _exactly(kind: type[T], value: Any) -> T:
    if type(value) is not kind:
        raise TypeError
    return value
