"""What one browser is told next."""

from collections import deque
from collections.abc import Iterator

from gamelobby.net import Peer
from gamelobby.net._view import View
from gamelobby.ogc._feed import Feeds
from gamelobby.ogc._wire import DelEntry, Entry, Reply

# A DELENTRY is repeated for this many later requests, since only that removes
# a game from a browser's screen.
_REPEATS = 3


class Watcher:
    """A browser with room for any number of games."""

    # Of its latest request.
    peer: Peer
    view: View
    deadline: float

    def __init__(self, feeds: Feeds, game: bytes | None) -> None:
        self.feed = feed = feeds.join(game)
        # A reply that has been chosen, and waits for the budget.
        self.unsent: bytes | None = None
        # The ids on its screen, which only a CappedWatcher keeps count of.
        self.held: dict[int, None] = {}
        self._feeds = feeds
        self._listed = feed.listed.end
        self._removed = feed.removed.end
        self._asked_at: deque[int] = deque([self._removed], maxlen=_REPEATS)
        self._wants_list = False

    def ask(self) -> None:
        """Owe the whole list, and the recent removals."""
        oldest = self._asked_at[0]
        self._asked_at.append(self._removed)
        self._removed = min(oldest, self._removed)
        self._wants_list = True

    def behind(self) -> bool:
        return bool(
            self._wants_list or self.unsent or self.feed.listed.after(self._listed)
        )

    @property
    def removals_heard(self) -> int:
        """Its place in the feed's log of removals."""
        return self._removed - bool(self.unsent and self.unsent.startswith(b"DEL"))

    def replies(self) -> Iterator[Reply | None]:
        """Yield what is owed, removals first. ``None`` is a step that found nothing."""
        while found := self.feed.removed.after(self._removed):
            self._removed, id = found
            yield DelEntry(id) if self._forget(id) else None
        self._removed = self.feed.removed.end
        yield from self._entries()

    def _entry(self, id: int) -> Entry | None:
        return self._feeds.entry(self.view, id)

    def _forget(self, id: int) -> bool:
        return self._feeds.was_in_view(self.view, id)

    def _changes(self) -> Iterator[int]:
        while found := self.feed.listed.after(self._listed):
            self._listed, id = found
            yield id

    def _entries(self) -> Iterator[Reply | None]:
        # A list in progress is finished before it starts again. Otherwise one
        # that the budget slows down would never reach its end.
        yield from map(self._entry, self._changes())
        if self._wants_list:
            self._wants_list, self._listed = False, 0
            yield from map(self._entry, self._changes())


class CappedWatcher(Watcher):
    """A browser with room for *cap* games. A removal makes room for another."""

    def __init__(self, feeds: Feeds, game: bytes, cap: int) -> None:
        super().__init__(feeds, game)
        self._cap = cap
        self._dropped: deque[int] = deque(maxlen=2 * cap)
        self._restate: list[int] = []
        # Games up to here in the log are held, or cannot be shown.
        self._considered = 0

    def _forget(self, id: int) -> bool:
        if id in self.held:
            del self.held[id]
            self._dropped.append(id)
        return id in self._dropped

    def _state(self, id: int) -> Reply | None:
        if id not in self.held:
            return None
        if entry := self._entry(id):
            return entry
        self._forget(id)
        return DelEntry(id)

    def _entries(self) -> Iterator[Reply | None]:
        if self._wants_list and not self._restate:
            self._wants_list, self._restate = False, list(reversed(self.held))
        while self._restate:
            yield self._state(self._restate.pop())
        yield from map(self._state, self._changes())
        log = self.feed.listed
        while len(self.held) < self._cap and (found := log.after(self._considered)):
            self._considered, id = found
            entry = None if id in self.held else self._entry(id)
            if entry:
                self.held[id] = None
            yield entry
