"""The registry's Torque servers, kept ready to be sent as pages."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from gamelobby.errors import MalformedDatagram
from gamelobby.net import AddressView, DatagramBatch, Scope, scope_of
from gamelobby.registry import Listing
from gamelobby.tools import FairTable
from gamelobby.torque import _wire as wire
from gamelobby.torque._filter import (
    BLOCK_SIZE,
    IPV6,
    LOOPBACK,
    OFFICIAL,
    PRIVATE,
    Block,
    row_of,
    select,
)
from gamelobby.torque._listing import PROTOCOL
from gamelobby.torque._messages import Filter, Info, Type
from gamelobby.torque._packed import PackedAddresses

# Few games send more than a few different queries.
_CACHED_LISTS = 64
_SCOPE_BITS = {
    Scope.LOOPBACK: 1 << LOOPBACK,
    Scope.PRIVATE: 1 << PRIVATE,
    Scope.PUBLIC: 0,
}


class Pages(NamedTuple):
    """A whole list: the type of its datagrams, and their bodies."""

    type: int
    bodies: DatagramBatch


class _Shelf(Block):
    """A block that also holds each slot's listing, and its address in two forms."""

    def __init__(self) -> None:
        super().__init__()
        self.addresses = PackedAddresses()
        self.places = [0] * BLOCK_SIZE
        self.listings: list[Listing | None] = [None] * BLOCK_SIZE


def _info(listing: Listing | None) -> Info | None:
    """Return what a listed server has answered, if it has."""
    try:
        return wire.decode_info(listing.data) if listing and listing.data else None
    except MalformedDatagram:
        return None  # Another node wrote this. It counts as never having answered.


class Index:
    """
    The Torque servers of the registry, in the form from which lists are made.

    It subscribes to the registry, so that a request never has to walk the listings.
    Recent lists are kept until the next change.

    :param is_official: Says whether the listing with an id is to come first.
    """

    def __init__(self, is_official: Callable[[int], bool]) -> None:
        self._is_official = is_official
        self._shelves: list[_Shelf] = []
        self._slots: dict[int, int] = {}
        self._free: list[int] = []
        self._lists: FairTable[tuple[Filter, AddressView, bool], Pages]
        self._lists = FairTable(_CACHED_LISTS)

    def changed(self, id: int, before: Listing | None, after: Listing | None) -> None:
        listing = after or before
        if listing is None or listing.protocol != PROTOCOL or not listing.host:
            return
        if not before:
            self._slots[id] = self._free.pop() if self._free else len(self._slots)
        number, slot = divmod(self._slots[id], BLOCK_SIZE)
        if number == len(self._shelves):
            self._shelves.append(_Shelf())
        shelf, official = self._shelves[number], self._is_official(id)
        shelf.listings[slot] = after
        was_official = shelf.columns[OFFICIAL] >> slot & 1
        if before and after and before.data == after.data and official == was_official:
            return
        if not before:
            shelf.addresses.put(slot, wire.pack_address(listing.host, listing.port))
            shelf.places[slot] = _place(listing.host)
        if not after:
            self._free.append(self._slots.pop(id))
        info = _info(after)
        row = row_of(info) | shelf.places[slot] | official << OFFICIAL
        shelf.change(slot, row if after else 0, info)
        if self._lists:
            self._lists = FairTable(_CACHED_LISTS)

    def types(self) -> bytes:
        """Return the body that names the game types and the mission types."""
        return wire.types_body(
            _distinct(shelf.games.spellings for shelf in self._shelves),
            _distinct(shelf.missions.spellings for shelf in self._shelves),
        )

    def pages(
        self, filter: Filter, view: AddressView, extended: bool, origin: str
    ) -> Pages:
        """
        Return the servers that pass *filter*, official ones first.

        :param extended: Whether the asker can read IPv6 addresses.
        :param origin: Whose share of the cache a new list takes.
        """
        key = (filter, view, extended)
        if (pages := self._lists.get(key)) is None:
            pages = self._build(filter, view, extended)
            self._lists.put(key, pages, origin)
        return pages

    def _build(self, filter: Filter, view: AddressView, extended: bool) -> Pages:
        first, rest = _Addresses(view, extended), _Addresses(view, extended)
        for shelf in self._shelves:
            found = shelf.match(filter)
            if official := found & shelf.columns[OFFICIAL]:
                first.add(shelf, official)
            rest.add(shelf, found ^ official)
        if first.ipv6 or rest.ipv6:
            bodies = wire.extended_pages(*first.one_by_one(), *rest.one_by_one())
            return Pages(Type.EXTENDED_LIST_RESPONSE, DatagramBatch(bodies))
        bodies = wire.pages(first.ipv4 + rest.ipv4)
        return Pages(Type.LIST_RESPONSE, DatagramBatch(bodies))


class _Addresses:
    """The packed addresses that one asker is to be given, joined for each family."""

    def __init__(self, view: AddressView, wants_ipv6: bool) -> None:
        self.ipv4, self.ipv6 = bytearray(), bytearray()
        self._view = view
        self._wants_ipv6 = wants_ipv6

    def add(self, shelf: _Shelf, slots: int) -> None:
        columns = shelf.columns
        if self._view.scope is not Scope.LOOPBACK:
            # Only an address that is not public can depend on who asks.
            local = slots & (columns[LOOPBACK] | columns[PRIVATE])
            slots ^= local
            for listing in filter(None, select(shelf.listings, local)):
                host = self._view.show(listing.host)
                if host and (self._wants_ipv6 or ":" not in host):
                    family = self.ipv6 if ":" in host else self.ipv4
                    family += wire.pack_address(host, listing.port)
        sixes = slots & columns[IPV6]
        self.ipv4 += shelf.addresses.joined(slots ^ sixes)
        if self._wants_ipv6:
            self.ipv6 += shelf.addresses.joined(sixes)

    def one_by_one(self) -> Iterator[list[bytes]]:
        """Yield the IPv4 addresses as a list, and then the IPv6 ones."""
        for joined, size in (self.ipv4, wire.IPV4_BYTES), (self.ipv6, wire.IPV6_BYTES):
            yield [bytes(joined[at : at + size]) for at in range(0, len(joined), size)]


def _place(host: str) -> int:
    """Return the bits that say what kind of address *host* is."""
    bits = _SCOPE_BITS[scope_of(host)]
    return bits | 1 << IPV6 if ":" in host else bits


def _distinct(shelves: Iterable[dict[bytes, bytes]]) -> list[bytes]:
    """Return the first few names of each shelf, each in one spelling."""
    spellings: dict[bytes, bytes] = {}
    for names in shelves:
        spellings = dict(itertools.islice(names.items(), 255)) | spellings
    return [name for name in spellings.values() if name]
