"""
Matching a filter against thousands of servers at once.

Each server is a row of bits, and a Block keeps its rows column by column, each
column one big integer. A test on every server is then a few integer operations.
"""

from collections.abc import Iterator
from itertools import compress
from typing import TypeVar

from gamelobby.torque._messages import DEDICATED, PASSWORD, Filter, Info

T = TypeVar("T")

# Changing a column costs in proportion to its length, so no block is long.
BLOCK_SIZE = 4096

# The columns. A number takes a run of them, lowest bit first.
_PLAYERS = range(8)
_BOTS = range(8, 16)
_CPU = range(16, 32)
_REGIONS = range(32, 62)  # Bits 30 and 31 of a mask name address families.
_VERSION = range(62, 94)
_DEDICATED, _PASSWORD, _ANSWERED, _SILENT = range(94, 98)
IPV6, LOOPBACK, PRIVATE = range(98, 101)
_WIDTH = 101

_ALL_REGIONS = (1 << len(_REGIONS)) - 1
_WILDCARDS = (b"", b"any")
_DIGITS = bytes.maketrans(b"01", b"\0\1")


def row_of(info: Info | None) -> int:
    if info is None:
        return 1 << _SILENT
    # Linux builds report 0 MHz, which says nothing against them.
    cpu = min(info.cpu or 0xFFFF, 0xFFFF)
    return (
        info.players << _PLAYERS.start
        | info.bots << _BOTS.start
        | cpu << _CPU.start
        | (info.regions & _ALL_REGIONS or _ALL_REGIONS) << _REGIONS.start
        | info.version << _VERSION.start
        | bool(info.status & DEDICATED) << _DEDICATED
        | bool(info.status & PASSWORD) << _PASSWORD
        | 1 << _ANSWERED
    )


def bits(number: int) -> Iterator[int]:
    while number:
        bit = number.bit_length() - 1
        yield bit
        number ^= 1 << bit


def select(items: list[T], mask: int) -> list[T]:
    """Return the items whose bits are set."""
    if mask.bit_count() < 64:
        return [items[bit] for bit in bits(mask)][::-1]
    return list(compress(items, bin(mask)[:1:-1].encode().translate(_DIGITS)))


class Block:
    """Slots for servers. An empty slot has a row of zeros."""

    def __init__(self) -> None:
        self.columns = [0] * _WIDTH
        self.games: dict[bytes, int] = {}
        self.missions: dict[bytes, int] = {}
        self.player_ids: dict[int, tuple[int, ...]] = {}

    def change(
        self, slot: int, flipped: int, before: Info | None, after: Info | None
    ) -> None:
        """Flip some bits of a row, and file it under its new names."""
        mask, columns = 1 << slot, self.columns
        for column in bits(flipped):
            columns[column] ^= mask
        for info in (before, after):
            if info:
                _flip(self.games, info.game_type.lower(), mask)
                _flip(self.missions, info.mission_type.lower(), mask)
        self.player_ids.pop(slot, None)
        if after and any(after.player_ids):
            self.player_ids[slot] = after.player_ids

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
            found &= self.games.get(game, 0)
        if (mission := filter.mission_type.lower()) not in _WILDCARDS:
            found &= self.missions.get(mission, 0)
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
            found = self._at_least(found, _VERSION, filter.version)
            found ^= self._at_least(found, _VERSION, filter.version + 1)
        found = self._at_least(found, _PLAYERS, filter.min_players)
        found = self._at_least(found, _CPU, filter.min_cpu)
        found ^= self._at_least(found, _PLAYERS, filter.max_players + 1)
        return found ^ self._at_least(found, _BOTS, filter.max_bots + 1)

    def _at_least(self, among: int, field: range, value: int) -> int:
        if not value or value >> len(field):
            return 0 if value else among
        # From the lowest bit up: each bit overrules those below it.
        passing = among
        for column in self.columns[field.start : field.stop]:
            passing = passing & column if value & 1 else passing | column
            value >>= 1
        return passing & among


def _flip(masks: dict[bytes, int], name: bytes, mask: int) -> None:
    if flipped := masks.get(name, 0) ^ mask:
        masks[name] = flipped
    else:
        del masks[name]
