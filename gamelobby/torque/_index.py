"""The registry's Torque servers, kept ready to be sent as pages."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from gamelobby.errors import MalformedDatagram
from gamelobby.net._address import Scope, scope_of, to_number
from gamelobby.net._bounded import Bounded
from gamelobby.net._routes import Run
from gamelobby.net._view import View
from gamelobby.registry import Listing
from gamelobby.torque import _wire as wire
from gamelobby.torque._filter import (
    BLOCK_SIZE,
    IPV6,
    LOOPBACK,
    PRIVATE,
    Block,
    row_of,
    select,
)
from gamelobby.torque._listing import PROTOCOL
from gamelobby.torque._messages import Filter, Info, Type

# Few games send more than a few different queries.
_CACHED_LISTS = 64
_SCOPE_BITS = {
    Scope.LOOPBACK: 1 << LOOPBACK,
    Scope.PRIVATE: 1 << PRIVATE,
    Scope.PUBLIC: 0,
}


class Pages(NamedTuple):
    type: int
    bodies: Run


class _Shelf(Block):
    def __init__(self) -> None:
        super().__init__()
        self.addresses = [b""] * BLOCK_SIZE
        self.listings: list[Listing | None] = [None] * BLOCK_SIZE


def _info(listing: Listing | None) -> Info | None:
    """A Torque listing's ``data`` is its info response, once it has given one."""
    try:
        return wire.decode_info(listing.data) if listing and listing.data else None
    except MalformedDatagram:
        return None  # Another node's record; it lists as one that never answered.


class Index:
    def __init__(self) -> None:
        self._shelves: list[_Shelf] = []
        self._slots: dict[int, int] = {}
        self._free: list[int] = []
        self._lists: Bounded[tuple[Filter, View, bool], Pages] = Bounded(_CACHED_LISTS)

    def changed(self, id: int, before: Listing | None, after: Listing | None) -> None:
        listing = after or before
        if listing is None or listing.protocol != PROTOCOL or not listing.host:
            return
        if before and after and before.data == after.data:
            return
        if not before:
            self._slots[id] = self._free.pop() if self._free else len(self._slots)
        number, slot = divmod(self._slots[id], BLOCK_SIZE)
        if number == len(self._shelves):
            self._shelves.append(_Shelf())
        shelf, info = self._shelves[number], _info(after)
        if not before:
            shelf.addresses[slot] = wire.pack_address(listing.host, listing.port)
        if not after:
            self._free.append(self._slots.pop(id))
        shelf.listings[slot] = after
        shelf.change(slot, row_of(info) | _place(after.host) if after else 0, info)
        self._lists.clear()

    def types(self) -> bytes:
        return wire.types_body(
            _distinct(shelf.games.spellings for shelf in self._shelves),
            _distinct(shelf.missions.spellings for shelf in self._shelves),
        )

    def pages(self, filter: Filter, view: View, extended: bool) -> Pages:
        key = (filter, view, extended)
        if (pages := self._lists.get(key)) is None:
            pages = self._build(filter, view, extended)
            self._lists.put(key, pages)
        return pages

    def _build(self, filter: Filter, view: View, extended: bool) -> Pages:
        ipv4: list[bytes] = []
        ipv6: list[bytes] = []
        for shelf in self._shelves:
            found, columns = shelf.match(filter), shelf.columns
            if view.scope is not Scope.LOOPBACK:
                # Only an address that is not public can depend on who asks.
                special = found & (columns[LOOPBACK] | columns[PRIVATE])
                found ^= special
                for listing in select(shelf.listings, special):
                    if listing and (host := view.show(listing.host)):
                        packed = wire.pack_address(host, listing.port)
                        (ipv6 if ":" in host else ipv4).append(packed)
            sixes = found & columns[IPV6]
            ipv4 += select(shelf.addresses, found ^ sixes)
            if extended:
                ipv6 += select(shelf.addresses, sixes)
        if extended and ipv6:
            bodies = wire.extended_pages(ipv4, ipv6)
            return Pages(Type.EXTENDED_LIST_RESPONSE, Run(bodies))
        return Pages(Type.LIST_RESPONSE, Run(wire.pages(ipv4)))


def _place(host: str) -> int:
    return _SCOPE_BITS[scope_of(to_number(host))] | (":" in host) << IPV6


def _distinct(shelves: Iterable[dict[bytes, bytes]]) -> list[bytes]:
    """Return the first few names of each shelf, each in one spelling."""
    spellings: dict[bytes, bytes] = {}
    for names in shelves:
        spellings = dict(itertools.islice(names.items(), 255)) | spellings
    return [name for name in spellings.values() if name]
