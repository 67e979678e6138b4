"""
What watchers have yet to hear, without a queue for each of them.

A feed logs one game's changes, or all games'. A watcher is only a position in
that log: at its start it gets the whole list, and at its end just the news.
"""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gamelobby.ogc._watcher import Watcher


class Log:
    """Ids in the order of their latest mention, each with a rising stamp."""

    def __init__(self, ids: Iterable[int] = ()) -> None:
        self._ids = array("q", ids)
        self.end = len(self._ids)
        self._stamps = array("q", range(1, self.end + 1))
        self._latest = dict(zip(self._ids, self._stamps, strict=True))

    def __len__(self) -> int:
        return len(self._latest)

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

    def after(self, stamp: int) -> tuple[int, int] | None:
        """Return the first stamp and id that follow *stamp*."""
        for index in range(bisect_right(self._stamps, stamp), len(self._ids)):
            if self._latest.get(self._ids[index]) == self._stamps[index]:
                return self._stamps[index], self._ids[index]
        return None

    def since(self, stamp: int) -> Iterator[int]:
        while found := self.after(stamp):
            stamp, id = found
            yield id


class Feed:
    def __init__(self, game: bytes | None, ids: Iterable[int]) -> None:
        self.game = game
        self.listed = Log(ids)
        self.removed = Log()
        self.watchers = 0
        # Those who have heard everything, and must be woken for more.
        self.idle: dict[Watcher, None] = {}
