"""
Tables that strangers can write to, and that must therefore be bounded.

There is one rule for sharing: when room is needed, whoever holds the most gives it
up. :class:`Shares` finds that owner, and :class:`FairTable` applies the rule.
"""

import math
from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")


@lru_cache(1024)
def interned(text: bytes) -> bytes:
    """Return one shared copy of a short text that many listings are likely to hold."""
    return text


class Bounded(OrderedDict[K, V]):
    """
    A mapping that makes room by dropping what was put longest ago.

    It suits caches, and tables with one entry for each address. Where an address
    can have several entries, use :class:`FairTable`.
    """

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity

    def put(self, key: K, value: V) -> tuple[K, V] | None:
        """Store *value* as the newest. Return the item that made room, if any."""
        self[key] = value
        self.move_to_end(key)
        return self.popitem(last=False) if len(self) > self.capacity else None


class Shares:
    """
    A count of how much each owner holds, which can name the one who holds most.

    An owner is usually a peer's ``origin``. ``shares[owner]`` is its amount.
    """

    def __init__(self) -> None:
        #: The sum of all amounts.
        self.total = 0
        self._amounts: dict[Hashable, int] = {}
        # For each amount, its holders in the order in which they reached it. This is
        # kept only once room has been short, which for most tables is never.
        self._holders: defaultdict[int, OrderedDict[Hashable, None]] | None = None

    def __getitem__(self, owner: Hashable) -> int:
        return self._amounts.get(owner, 0)

    def add(self, owner: Hashable, amount: int = 1) -> None:
        """Add to what *owner* holds. A negative *amount* takes away."""
        self.total += amount
        before = self._amounts.pop(owner, 0)
        if after := before + amount:
            self._amounts[owner] = after
        if (holders := self._holders) is not None:
            if before:
                del holders[before][owner]
                if not holders[before]:
                    del holders[before]
            if after:
                holders[after][owner] = None

    def _ranking(self) -> Mapping[int, Mapping[Hashable, None]]:
        if self._holders is None:
            self._holders = defaultdict(OrderedDict)
            for owner, amount in self._amounts.items():
                self._holders[amount][owner] = None
        return self._holders

    def greediest(self, newcomer: Hashable = None) -> Any:
        """
        Return the owner who must make room for *newcomer*: the one who holds most.

        Among equals that is *newcomer* itself, or else the one who has held so much
        for longest. There must be at least one owner.
        """
        holders = self._ranking()[max(self._ranking())]
        return newcomer if newcomer in holders else next(iter(holders))

    def is_owed_room(self, newcomer: Hashable) -> bool:
        """
        Say whether *newcomer* may take a place from the owner who holds most.

        That owner must hold at least two more. If it could be left with fewer than
        *newcomer*, the two would displace each other for ever.
        """
        return max(self._ranking(), default=0) >= self[newcomer] + 2


class FairTable(Mapping[K, V]):
    """
    A bounded mapping whose entries have owners, and which is shared fairly.

    When it is full, the owner who holds most loses its oldest entry. So an address
    that floods the table pushes out its own entries, and nobody else's. With
    :meth:`pop_next` it is also a queue in which the owners take turns.

    :param capacity: The most that the entries may weigh together. It is an
        attribute, and a lower value applies from the next :meth:`put`.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        #: What each owner's entries weigh.
        self.shares = Shares()
        self._entries: dict[K, tuple[V, Hashable, int]] = {}
        # The owners in the order of their turns, each with its keys, oldest first.
        self._keys: OrderedDict[Hashable, dict[K, None]] = OrderedDict()

    def __getitem__(self, key: K) -> V:
        return self._entries[key][0]

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[K]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: K, default: Any = None) -> V | None:  # type: ignore[override]
        """Return the value for *key*, or *default*."""
        entry = self._entries.get(key)
        return default if entry is None else entry[0]

    def keys_of(self, owner: Hashable) -> list[K]:
        """Return one owner's keys, oldest first."""
        return list(self._keys.get(owner, ()))

    def put(
        self,
        key: K,
        value: V,
        owner: Hashable,
        weight: int = 1,
        quota: float = math.inf,
    ) -> list[tuple[K, V]]:
        """
        Store *value* as its owner's newest entry. Return the items that made room.

        :param quota: The most that this owner may hold, even while there is room.
        """
        self.pop(key)
        shares, evicted = self.shares, []
        while owner in self._keys and shares[owner] + weight > quota:
            evicted.append(self._pop_oldest(owner))
        while shares.total + weight > self.capacity and self._entries:
            evicted.append(self._pop_oldest(shares.greediest(owner)))
        self._entries[key] = (value, owner, weight)
        self._keys.setdefault(owner, {})[key] = None
        shares.add(owner, weight)
        return evicted

    def pop(self, key: K) -> V | None:
        """Remove *key*, and return its value if it had one."""
        if (entry := self._entries.pop(key, None)) is None:
            return None
        value, owner, weight = entry
        keys = self._keys[owner]
        del keys[key]
        if not keys:
            del self._keys[owner]
        self.shares.add(owner, -weight)
        return value

    def pop_next(self) -> tuple[K, V]:
        """Remove and return the oldest item of the owner whose turn it is."""
        if not self._keys:
            raise KeyError("the table is empty")
        owner = next(iter(self._keys))
        self._keys.move_to_end(owner)
        return self._pop_oldest(owner)

    def _pop_oldest(self, owner: Hashable) -> tuple[K, V]:
        key = next(iter(self._keys[owner]))
        item = key, self[key]
        self.pop(key)
        return item
