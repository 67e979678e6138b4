"""
Matching a filter against thousands of servers at once.

Each server is a row of bits, and a Block keeps its rows column by column, each
column one big integer. A test on every server is then a few integer operations.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress
from typing import TypeVar

from gamelobby.torque._messages import DEDICATED, PASSWORD, Filter, Info

T = TypeVar("T")

# Changing a column costs in proportion to its length, so no block is long.
BLOCK_SIZE = 4096

# These are the columns. A number takes a run of them, lowest bit first.
_PLAYERS = range(8)
_BOTS = range(8, 16)
_CPU = range(16, 32)
_REGIONS = range(32, 62)  # Bits 30 and 31 of a mask name address families.
_DEDICATED, _PASSWORD, _ANSWERED, _SILENT = range(62, 66)
IPV6, LOOPBACK, PRIVATE, OFFICIAL = range(66, 70)
_WIDTH = 70

_ALL_REGIONS = (1 << len(_REGIONS)) - 1
_WILDCARDS = (b"", b"any")
_BIT_VALUES = bytes.maketrans(b"01", b"\0\1")
# With fewer bits set than one in this many, it is quicker to pick them one by one.
_SPARSE = 64


def row_of(info: Info | None) -> int:
    """Return the bits for a server's answer, or for one that has given none."""
    if info is None:
        return 1 << _SILENT
    # Linux builds report 0 MHz, which says nothing against them.
    cpu = min(info.cpu or 0xFFFF, 0xFFFF)
    return (
        info.players << _PLAYERS.start
        | info.bots << _BOTS.start
        | cpu << _CPU.start
        | (info.regions & _ALL_REGIONS or _ALL_REGIONS) << _REGIONS.start
        | bool(info.status & DEDICATED) << _DEDICATED
        | bool(info.status & PASSWORD) << _PASSWORD
        | 1 << _ANSWERED
    )


def bits(number: int) -> Iterator[int]:
    """Yield the places of the bits that are set in *number*, highest first."""
    while number:
        bit = number.bit_length() - 1
        yield bit
        number ^= 1 << bit


def select(items: Sequence[T], mask: int) -> Iterable[T]:
    """Return the items whose bits are set in *mask*, lowest first."""
    if mask.bit_count() * _SPARSE <= len(items):
        return [items[slot] for slot in bits(mask)][::-1]
    return compress(items, bin(mask).encode().translate(_BIT_VALUES)[:1:-1])


# The cache lets thousands of slots share one copy of a name.
_folded = lru_cache(256)(bytes.lower)


class _Names:
    """A column of text: for each name in lower case, the slots that have it."""

    def __init__(self) -> None:
        self.masks: dict[bytes, int] = {}
        self.spellings: dict[bytes, bytes] = {}
        self._names: list[bytes | None] = [None] * BLOCK_SIZE

    def file(self, slot: int, name: bytes | None) -> None:
        old, new = self._names[slot], name and _folded(name)
        if old == new:
            return
        if old is not None:
            self.masks[old] ^= 1 << slot
            if not self.masks[old]:
                del self.masks[old], self.spellings[old]
        if name is not None and new is not None:
            self.masks[new] = self.masks.get(new, 0) | 1 << slot
            self.spellings.setdefault(new, name)
        self._names[slot] = new


class Block:
    """A fixed number of slots for servers. An empty slot has a row of zeros."""

    def __init__(self) -> None:
        self.columns = [0] * _WIDTH
        self._rows = [0] * BLOCK_SIZE
        self.games, self.missions, self.versions = _Names(), _Names(), _Names()
        self.player_ids: dict[int, tuple[int, ...]] = {}

    def change(self, slot: int, row: int, info: Info | None) -> None:
        """Put a server's row and names in a slot."""
        mask, columns = 1 << slot, self.columns
        for column in bits(self._rows[slot] ^ row):
            columns[column] ^= mask
        self._rows[slot] = row
        self.games.file(slot, info.game_type if info else None)
        self.missions.file(slot, info.mission_type if info else None)
        self.versions.file(slot, b"%d" % info.version if info else None)
        self.player_ids.pop(slot, None)
        if info and any(info.player_ids):
            self.player_ids[slot] = info.player_ids

    def match(self, filter: Filter) -> int:
        """Return a mask of the slots that pass. One that never answered always does."""
        found = self._buddies(filter) if filter.buddies else self._fields(filter)
        return found | self.columns[_SILENT]

    def _buddies(self, filter: Filter) -> int:
        # A buddy search's other fields are left over from the query before.
        wanted = set(filter.buddies) - {0}
        slots = (s for s, ids in self.player_ids.items() if not wanted.isdisjoint(ids))
        return sum(1 << slot for slot in slots)

    def _fields(self, filter: Filter) -> int:
        columns = self.columns
        found = columns[_ANSWERED]
        if (game := filter.game_type.lower()) not in _WILDCARDS:
            found &= self.games.masks.get(game, 0)
        if (mission := filter.mission_type.lower()) not in _WILDCARDS:
            found &= self.missions.masks.get(mission, 0)
        if not found:
            return 0
        if filter.dedicated:
            found &= columns[_DEDICATED]
        if filter.no_password:
            found ^= found & columns[_PASSWORD]
        if regions := filter.regions & _ALL_REGIONS:
            anywhere = 0
            for bit in bits(regions):
                anywhere |= columns[_REGIONS.start + bit]
            found &= anywhere
        if filter.version:
            found &= self.versions.masks.get(b"%d" % filter.version, 0)
        found = self._at_least(found, _PLAYERS, filter.min_players)
        found = self._at_least(found, _CPU, filter.min_cpu)
        found ^= self._at_least(found, _PLAYERS, filter.max_players + 1)
        return found ^ self._at_least(found, _BOTS, filter.max_bots + 1)

    def _at_least(self, among: int, field: range, value: int) -> int:
        """Return those of the slots in *among* whose *field* is *value* or more."""
        if not value or value >> len(field):
            return 0 if value else among
        # The comparison goes from the lowest bit up, each overruling those below.
        passing = among
        for column in self.columns[field.start : field.stop]:
            passing = passing & column if value & 1 else passing | column
            value >>= 1
        return passing & among
