"""Picking thousands of addresses for a list, without visiting each of them."""

import struct
from operator import getitem

from gamelobby.torque._filter import BLOCK_SIZE, select

# A group has 64 slots, so that a block's mask unpacks into one integer for each group.
_GROUP_SIZE = 64
_GROUP_MASKS = struct.Struct(f"<{BLOCK_SIZE // _GROUP_SIZE}Q")
_REMEMBERED_MASKS = 16


class _Group(dict[int, bytes]):
    """Some neighbouring slots. It maps a mask to those slots' addresses, joined."""

    def __init__(self) -> None:
        self.addresses = [b""] * _GROUP_SIZE

    def __missing__(self, mask: int) -> bytes:
        if len(self) == _REMEMBERED_MASKS:
            self.clear()
        self[mask] = joined = b"".join(select(self.addresses, mask))
        return joined


class PackedAddresses:
    """
    The packed address in each slot of a block.

    Gathering addresses one by one would be most of a new list's cost. But a new list
    mostly picks the same servers as some recent one. So each small group of slots
    remembers what it gave lately, and only the groups that differ are gathered again.
    """

    def __init__(self) -> None:
        self._groups = [_Group() for _ in range(BLOCK_SIZE // _GROUP_SIZE)]

    def put(self, slot: int, address: bytes) -> None:
        group = self._groups[slot // _GROUP_SIZE]
        group.addresses[slot % _GROUP_SIZE] = address
        group.clear()

    def joined(self, slots: int) -> bytes:
        """Return the addresses of the slots in a mask, lowest first."""
        if not slots:
            return b""
        masks = _GROUP_MASKS.unpack(slots.to_bytes(_GROUP_MASKS.size, "little"))
        return b"".join(map(getitem, self._groups, masks))
