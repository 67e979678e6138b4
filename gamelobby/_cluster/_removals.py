"""The memory of what was removed, which keeps a stale node from bringing it back."""

from collections.abc import Iterator

from twisted.internet.interfaces import IReactorTime

from gamelobby._cluster._record import Record
from gamelobby._store import SavedRecords
from gamelobby.tools import Deadlines, FairTable

#: Strangers can cause the removal of games, so only this many are remembered, and
#: this many for one origin. A node counts one with a long name as several.
MAX_GAME_REMOVALS = 16384
MAX_GAME_REMOVALS_EACH = 128
_MAX_ORDER_REMOVALS = 65536


class Removals:
    """
    The records that are removals, until they expire. They survive restarts.

    Games have a table of their own, so that no number of them pushes out an unban.

    :ivar expiry: Must be started and stopped with the cluster.
    """

    def __init__(self, clock: IReactorTime, saved: SavedRecords) -> None:
        self.expiry: Deadlines[str] = Deadlines(clock, self._forget)
        self._clock = clock
        self._saved = saved
        self._by_name: dict[str, Record] = {}
        # These two decide which names give way when there are too many.
        self._games: FairTable[str, None] = FairTable(MAX_GAME_REMOVALS)
        self._orders: FairTable[str, None] = FairTable(_MAX_ORDER_REMOVALS)
        saved.restore(self._restore)

    def __iter__(self) -> Iterator[Record]:
        """Yield each removal that is still remembered when its turn comes."""
        return filter(None, map(self.get, [*self._orders, *self._games]))

    def get(self, name: str) -> Record | None:
        return self._by_name.get(name)

    def remember(self, removal: Record) -> None:
        name, stamp, until, _ = removal
        if until is None or until <= self._clock.seconds():
            self._forget(name)
            return
        if removal.is_game:
            pushed_out = self._games.put(
                name, None, removal.origin, removal.weight, MAX_GAME_REMOVALS_EACH
            )
        else:
            pushed_out = self._orders.put(name, None, owner=None)
        self._by_name[name] = removal
        self._saved.put(name, until - stamp, until)
        self.expiry.set(name, until)
        for other, _ in pushed_out:
            self._forget(other)

    def _restore(self, name: str, span: float, until: float) -> None:
        self.remember(Record(name, until - span, until, None))

    def _forget(self, name: str) -> None:
        self._by_name.pop(name, None)
        self._games.pop(name)
        self._orders.pop(name)
        self._saved.delete(name)
        self.expiry.discard(name)
