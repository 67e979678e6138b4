"""The registry's Torque servers, kept ready to be sent as pages."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from gamelobby.errors import MalformedDatagram
from gamelobby.net import AddressView, DatagramBatch, Scope, scope_of
from gamelobby.registry import Listing
from gamelobby.tools import FairTable
from gamelobby.torque import _wire as wire
from gamelobby.torque._filter import IPV6, LOCAL, OFFICIAL, BitTable, row_of, select
from gamelobby.torque._listing import PROTOCOL
from gamelobby.torque._messages import Filter, Info, Type

# A community's games send only a few different queries, and its list changes only a
# few times while an engine waits for a lost page.
_CACHED_LISTS = 64

#: A filter, the asker's view, whether it can read IPv6 addresses, and an edition.
Query = tuple[Filter, AddressView, bool, int]
#: A whole list: the type of its datagrams, and their bodies.
Pages = tuple[int, DatagramBatch]


def _info(listing: Listing | None) -> Info | None:
    """Return what a listed server has answered, if it has."""
    try:
        return wire.decode_info(listing.data) if listing and listing.data else None
    except MalformedDatagram:
        return None  # Another node wrote this. It counts as never having answered.


def _oldest_names(names: Iterable[bytes]) -> list[bytes]:
    """Return as many names as an answer could hold, each in its first spelling."""
    spellings: dict[bytes, bytes] = {}
    for name in filter(None, islice(dict.fromkeys(names), 255)):
        spellings.setdefault(name.lower(), name)
    return list(spellings.values())


class Index:
    """
    The Torque servers of the registry, in the form from which lists are made.

    It subscribes to the registry, so that a request never has to walk the listings.

    :param is_official: Says whether the listing with an id is to come first.
    :ivar edition: A number that rises with each change.
    """

    def __init__(self, is_official: Callable[[int], bool]) -> None:
        self.edition = 0
        self._is_official = is_official
        self._table = BitTable()
        # Each id's slot in that table, and each slot's socket, plain and packed.
        self._slots: dict[int, int] = {}
        self._free: list[int] = []
        self._sockets: list[tuple[str, int]] = []
        self._packed: list[bytes] = []
        # Each id's game type and mission type.
        self._games: dict[int, bytes] = {}
        self._missions: dict[int, bytes] = {}
        self._lists: FairTable[Query, Pages] = FairTable(_CACHED_LISTS)

    def changed(self, id: int, before: Listing | None, after: Listing | None) -> None:
        listing = after or before
        if listing is None or listing.protocol != PROTOCOL or not listing.host:
            return
        if not before:
            self._add(id, listing.host, listing.port)
        slot, official = self._slots[id], self._is_official(id)
        was_official = self._table.columns[OFFICIAL] >> slot & 1
        if before and after and before.data == after.data and official == was_official:
            return
        self.edition += 1
        if after:
            info = _info(after)
            self._games[id] = info.game_type if info else b""
            self._missions[id] = info.mission_type if info else b""
            is_local = scope_of(after.host) is not Scope.PUBLIC
            row = row_of(info) | is_local << LOCAL | official << OFFICIAL
            row |= (":" in after.host) << IPV6
            self._table.change(slot, row, info.player_ids if info else ())
        else:
            self._table.change(slot, 0)
            self._free.append(self._slots.pop(id))
            del self._games[id], self._missions[id]

    def _add(self, id: int, host: str, port: int) -> None:
        slot = self._slots[id] = self._free.pop() if self._free else len(self._slots)
        # Assigning to a slice appends if the slot is new.
        self._sockets[slot : slot + 1] = [(host, port)]
        self._packed[slot : slot + 1] = [wire.pack_address(host, port)]

    def types(self) -> bytes:
        """Return the body that names the game types and the mission types."""
        names = self._games.values(), self._missions.values()
        return wire.types_body(*map(_oldest_names, names))

    def pages(self, query: Query, origin: str) -> Pages:
        """
        Return the servers that pass a filter, official ones first.

        An old edition's list is the one that was sent then. If that has left the cache,
        it is the present one, whose pages are as good unless servers have come or gone.

        :param origin: Whose share of the cache a new list takes.
        """
        if (pages := self._lists.get(query)) is None:
            pages = self._build(*query[:3])
            self._lists.put(query, pages, origin)
        return pages

    def _build(self, filter: Filter, view: AddressView, extended: bool) -> Pages:
        found = self._table.match(filter)
        official = found & self._table.columns[OFFICIAL]
        official_4, official_6 = self._addresses(official, view)
        other_4, other_6 = self._addresses(found ^ official, view)
        if extended and (official_6 or other_6):
            bodies = wire.extended_pages(official_4 + official_6 + other_4 + other_6)
            return Type.EXTENDED_LIST_RESPONSE, DatagramBatch(bodies)
        bodies = wire.pages(b"".join(official_4 + other_4))
        return Type.LIST_RESPONSE, DatagramBatch(bodies)

    def _addresses(self, slots: int, view: AddressView) -> Iterator[list[bytes]]:
        """Yield the slots' packed addresses as *view* shows them: IPv4, then IPv6."""
        columns = self._table.columns
        # Only an address that is not public can depend on who asks.
        local = 0 if view.scope is Scope.LOOPBACK else slots & columns[LOCAL]
        shown = [
            wire.pack_address(address, port)
            for host, port in select(self._sockets, local)
            if (address := view.show(host))
        ]
        fixed = slots ^ local
        sixes = fixed & columns[IPV6]
        for mask, size in (fixed ^ sixes, wire.IPV4_BYTES), (sixes, wire.IPV6_BYTES):
            yield [*select(self._packed, mask), *(x for x in shown if len(x) == size)]
