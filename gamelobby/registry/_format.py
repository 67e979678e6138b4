"""
A listing as the state file and Redis hold it.

Bytes are written as Latin-1, which JSON carries unharmed.
"""

import sys
from typing import Any

from gamelobby._guard import is_canonical
from gamelobby.registry._listing import Listing, capped
from gamelobby.tools import interned

_NUMBERS, _FLAGS = ("port", "players", "max_players"), ("verified", "hidden")
_TYPES = {"host": str} | dict.fromkeys(_NUMBERS, int) | dict.fromkeys(_FLAGS, bool)
# These are the same in many listings, which then share one copy.
_COMMON = ("game", "version", "status", "data")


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
    """Read a stored listing. Raise ``ValueError``, ``LookupError`` or ``TypeError``."""
    plain = {name: fields[name] for name in _TYPES}
    if any(type(plain[name]) is not kind for name, kind in _TYPES.items()):
        raise TypeError("not a listing")
    plain |= {name: interned(bytes(fields[name], "latin-1")) for name in _COMMON}
    listing = Listing(
        protocol=sys.intern(fields["protocol"]),
        key=bytes(fields["key"], "latin-1"),
        name=bytes(fields["name"], "latin-1"),
        details={sys.intern(k): v for k, v in dict(fields["details"]).items()},
        **plain,
    )
    host, port = listing.host, listing.port
    if not 0 < port < 65536 or (host and not is_canonical(host)):
        raise ValueError("not a listing's address")
    return capped(listing)
