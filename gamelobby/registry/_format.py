"""
A listing as the state file and Redis hold it.

Bytes are written as Latin-1, which JSON carries unharmed.
"""

import sys
from collections.abc import ItemsView, Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from gamelobby._guard import is_canonical
from gamelobby.registry._listing import Detail, Listing, capped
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
            details=_details(fields["details"]),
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


def _details(details: dict[str, Any]) -> Mapping[str, Detail]:
    try:
        return _shared_details(**details)
    except TypeError:  # Lists and dicts cannot be looked up in a cache.
        return dict(details.items())


@lru_cache(1024, typed=True)
def _shared_details(**details: Any) -> Mapping[str, Detail]:
    """Return one copy of details that many listings are likely to have."""
    return _CompactDetails(_positions(*details), tuple(details.values()))


@lru_cache(64)
def _positions(*keys: str) -> dict[str, int]:
    return {key: position for position, key in enumerate(keys)}


class _CompactDetails(Mapping[str, Detail]):
    """
    Details that share their keys with those of other listings. As a dict, a Torque
    server's would take more memory than all the rest of its listing.
    """

    __slots__ = ("_positions", "_values")

    def __init__(self, positions: dict[str, int], values: tuple[Detail, ...]) -> None:
        self._positions = positions
        self._values = values

    def __getitem__(self, key: str) -> Detail:
        return self._values[self._positions[key]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._values)

    def items(self) -> ItemsView[str, Detail]:
        return dict(zip(self._positions, self._values, strict=True)).items()

    def __repr__(self) -> str:
        return repr(dict(self))
