"""
What watchers have yet to hear, without a queue for each of them.

A feed logs one game's changes, or all games'. A watcher is only a position in
that log: at its start it gets the whole list, and at its end just the news.
"""

import itertools
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator

from gamelobby.net import Socket
from gamelobby.tools import FairTable


class Log:
    """A set of ids in the order of their latest mention, each with a rising stamp."""

    def __init__(self, ids: Iterable[int] = ()) -> None:
        # The arrays also hold earlier mentions, until those are half of them.
        self._ids = array("q", ids)
        self.end = len(self._ids)
        self._stamps = array("q", range(1, self.end + 1))
        self._latest = dict(zip(self._ids, self._stamps, strict=True))

    def __len__(self) -> int:
        return len(self._latest)

    def __contains__(self, id: int) -> bool:
        return id in self._latest

    def add(self, id: int) -> None:
        self.discard(id)
        self._latest[id] = self.end = self.end + 1
        self._ids.append(id)
        self._stamps.append(self.end)

    def discard(self, id: int) -> None:
        self._latest.pop(id, None)
        if len(self._ids) > 2 * len(self._latest) + 64:
            self._ids = array("q", self._latest)
            self._stamps = array("q", self._latest.values())

    def since(self, stamp: int) -> Iterator[tuple[int, int]]:
        """Yield each stamp that follows *stamp*, with its id."""
        for index in range(bisect_right(self._stamps, stamp), len(self._ids)):
            if self._latest.get(self._ids[index]) == self._stamps[index]:
                yield self._stamps[index], self._ids[index]


class Feed:
    """
    The games that some watchers follow, and the news of them.

    :ivar game: The game's name in lower case, or ``None`` for all games.
    :ivar listed: The ids of the games, in the order of their latest changes.
    :ivar removed: The ids of those that have lately gone.
    :ivar watchers: How many watchers follow it.
    :ivar idle: The watchers that have heard everything, and must be woken for more.
    """

    def __init__(self, game: bytes | None, ids: Iterable[int] = ()) -> None:
        self.game = game
        self.listed = Log(ids)
        self.removed = Log()
        self.watchers = 0
        self.idle: dict[Socket, None] = {}

    def mention(self, id: int, origin: str, official: bool) -> int | None:
        """Take in a game that is new or has changed. Return any that it displaced."""
        self.removed.discard(id)
        self.listed.add(id)
        return None

    def drop(self, id: int) -> None:
        self.listed.discard(id)


class CappedFeed(Feed):
    """
    A feed that holds only as many games as a small browser has room for.

    The places are spread over addresses: a newcomer takes one from an address that
    has at least two more than its own. Otherwise a game keeps its place, whatever
    changes in it, and the others wait. Official games go first.
    """

    def __init__(self, game: bytes | None, places: int) -> None:
        super().__init__(game)
        self._places = places
        # The origin of each game. An official game belongs to none.
        self._origins: dict[int, str | None] = {}
        # The games that have a place, other than official ones.
        self._placed: FairTable[int, None] = FairTable(places)
        self._waiting: dict[str | None, dict[int, None]] = {}

    def mention(self, id: int, origin: str, official: bool) -> int | None:
        owner, displaced = None if official else origin, None
        if id not in self._origins or self._origins[id] != owner:
            self._forget(id)
            self._origins[id] = owner
            self._waiting.setdefault(owner, {})[id] = None
            displaced = self._make_room_for(owner)
            self._fill_place()
        elif id in self.listed:
            self.listed.add(id)
        return displaced

    def drop(self, id: int) -> None:
        self._forget(id)
        self._fill_place()

    def _forget(self, id: int) -> None:
        if id in self.listed:
            self.listed.discard(id)
            self._placed.pop(id)
        elif id in self._origins:
            self._stop_waiting(id)
        self._origins.pop(id, None)

    def _stop_waiting(self, id: int) -> None:
        queue = self._waiting[self._origins[id]]
        del queue[id]
        if not queue:
            del self._waiting[self._origins[id]]

    def _make_room_for(self, newcomer: str | None) -> int | None:
        shares, is_full = self._placed.shares, len(self.listed) == self._places
        is_owed = self._placed if newcomer is None else shares.is_owed_room(newcomer)
        if not (is_full and is_owed):
            return None
        greediest = shares.greediest()
        id = self._placed.keys_of(greediest)[-1]
        self.listed.discard(id)
        self._placed.pop(id)
        self._waiting.setdefault(greediest, {})[id] = None
        return id

    def _fill_place(self) -> None:
        """Give a free place to an official game, or to the origin that has fewest."""
        if not self._waiting or len(self.listed) == self._places:
            return
        # Only the first few waiting origins are compared. They outnumber the places, so
        # one of them holds none, and no origin further back could hold fewer.
        first = itertools.islice(self._waiting, self._places + 1)
        shares = self._placed.shares
        owner = None if None in self._waiting else min(first, key=shares.__getitem__)
        id = next(iter(self._waiting[owner]))
        self._stop_waiting(id)
        self.removed.discard(id)
        self.listed.add(id)
        if owner is not None:
            self._placed.put(id, None, owner)
