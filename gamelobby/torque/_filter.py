"""
Matching a filter against thousands of servers at once.

Each server is a row of bits, and a BitTable keeps its rows column by column, each
column one big integer. A test on every server is then a few integer operations.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import TypeVar
from zlib import crc32

from gamelobby.torque._messages import DEDICATED, PASSWORD, Filter, Info

T = TypeVar("T")

# These are the columns. A number takes a run of them, lowest bit first.
_PLAYERS = range(8)
_BOTS = range(8, 16)
_CPU = range(16, 32)
_REGIONS = range(32, 62)  # Bits 30 and 31 of a mask name address families.
_VERSION = range(62, 94)
# A name is held as the checksum of its lower case. A host that made one collide would
# gain nothing, since it could as well claim the name itself.
_GAME = range(94, 126)
_MISSION = range(126, 158)
_DEDICATED, _PASSWORD, _ANSWERED, _SILENT = range(158, 162)
IPV6, LOCAL, OFFICIAL = range(162, 165)
_WIDTH = 165

_ALL_REGIONS = (1 << len(_REGIONS)) - 1
# A search for buddies looks at each id, so only this many of a server's are kept.
_PLAYER_IDS = 32
_WILDCARDS = (b"", b"any")
_BIT_VALUES = bytes.maketrans(b"01", b"\0\1")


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
        | info.version << _VERSION.start
        | crc32(info.game_type.lower()) << _GAME.start
        | crc32(info.mission_type.lower()) << _MISSION.start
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
    return compress(items, bin(mask).encode().translate(_BIT_VALUES)[:1:-1])


class BitTable:
    """Numbered slots for servers. An empty slot has a row of zeros."""

    def __init__(self) -> None:
        self.columns = [0] * _WIDTH
        self._rows: dict[int, int] = {}
        self._player_ids: dict[int, tuple[int, ...]] = {}

    def change(self, slot: int, row: int, player_ids: tuple[int, ...] = ()) -> None:
        """Put a server's row in a slot."""
        mask, columns = 1 << slot, self.columns
        for column in bits(self._rows.get(slot, 0) ^ row):
            columns[column] ^= mask
        self._rows[slot] = row
        self._player_ids.pop(slot, None)
        if any(player_ids):
            self._player_ids[slot] = player_ids[:_PLAYER_IDS]

    def match(self, filter: Filter) -> int:
        """Return a mask of the slots that pass. One that never answered always does."""
        found = self._buddies(filter) if filter.buddies else self._fields(filter)
        return found | self.columns[_SILENT]

    def _buddies(self, filter: Filter) -> int:
        # A buddy search's other fields are left over from the query before.
        wanted = set(filter.buddies) - {0}
        slots = (s for s, x in self._player_ids.items() if not wanted.isdisjoint(x))
        return sum(1 << slot for slot in slots)

    def _fields(self, filter: Filter) -> int:
        columns = self.columns
        found = columns[_ANSWERED]
        if (game := filter.game_type.lower()) not in _WILDCARDS:
            found = self._equal(found, _GAME, crc32(game))
        if (mission := filter.mission_type.lower()) not in _WILDCARDS:
            found = self._equal(found, _MISSION, crc32(mission))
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
            found = self._equal(found, _VERSION, filter.version)
        found = self._at_least(found, _PLAYERS, filter.min_players)
        found = self._at_least(found, _CPU, filter.min_cpu)
        found ^= self._at_least(found, _PLAYERS, filter.max_players + 1)
        return found ^ self._at_least(found, _BOTS, filter.max_bots + 1)

    def _equal(self, among: int, field: range, value: int) -> int:
        """Return those of the slots in *among* whose *field* is *value*."""
        for column in self.columns[field.start : field.stop]:
            among &= column if value & 1 else ~column
            value >>= 1
        return among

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
