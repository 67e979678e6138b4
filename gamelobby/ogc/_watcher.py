"""What one browser is told next."""

from collections import deque
from collections.abc import Iterator

from gamelobby.interfaces import IRegistry
from gamelobby.net import Peer
from gamelobby.ogc._feed import Feed
from gamelobby.ogc._news import News
from gamelobby.ogc._wire import DelEntry, Entry, Reply

# A DELENTRY is repeated for this many later requests, since only that removes
# a game from a browser's screen.
_REPEATS = 3


class Watcher:
    """
    A browser that is sent a list and then its changes, with room for any number.

    :ivar peer: Where its latest request came from.
    :ivar deadline: When the watch ends, unless it asks again.
    :ivar unsent: A reply that has been chosen, and waits for the budget.
    :ivar held: The ids on its screen. Only a :class:`CappedWatcher` keeps them.
    """

    def __init__(self, registry: IRegistry, news: News, feed: Feed, peer: Peer) -> None:
        self.feed = feed
        self.peer = peer
        self.deadline = self.last_turn = 0.0
        self.unsent: bytes | None = None
        self.held: dict[int, None] = {}
        self._registry = registry
        self._news = news
        # Its positions in the feed's two logs.
        self._listed, self._removed = feed.listed.end, feed.removed.end
        self._removed_at_requests = deque([self._removed], maxlen=_REPEATS)
        self._wants_list = False

    def ask(self) -> None:
        """Note that it has asked, and so is owed the list and the recent removals."""
        oldest = self._removed_at_requests[0]
        self._removed_at_requests.append(self._removed)
        self._removed = min(oldest, self._removed)
        self._wants_list = True

    def is_behind(self) -> bool:
        """Say whether it is still owed anything but removals."""
        return bool(
            self._wants_list or self.unsent or self.feed.listed.after(self._listed)
        )

    @property
    def removals_heard(self) -> int:
        """Its place in the feed's log of removals, not counting one that is unsent."""
        return self._removed - bool(self.unsent and self.unsent.startswith(b"DEL"))

    def replies(self) -> Iterator[Reply | None]:
        """Yield what is owed, removals first. ``None`` is a step that found nothing."""
        yield from self._removals()
        # A list in progress is finished before it starts again. Otherwise one
        # that the budget slows down would never reach its end.
        yield from self._changes()
        if self._wants_list:
            self._wants_list, self._listed = False, 0
            yield from self._changes()

    def _removals(self) -> Iterator[Reply | None]:
        while found := self.feed.removed.after(self._removed):
            self._removed, id = found
            _, host = self._news.removals[id]
            yield DelEntry(id) if self.peer.view.show(host) else None
        self._removed = self.feed.removed.end

    def _changes(self) -> Iterator[Reply | None]:
        while found := self.feed.listed.after(self._listed):
            self._listed, id = found
            yield self._entry(id)
        self._listed = self.feed.listed.end

    def _entry(self, id: int) -> Entry | None:
        """Make the ENTRY for an id, if this browser can reach that game."""
        listing = self._registry.get(id)
        if listing is None or (host := self.peer.view.show(listing.host)) is None:
            return None
        nettype = listing.details.get("nettype") or ("UDP6" if ":" in host else "UDP4")
        return Entry(
            id,
            host,
            listing.port,
            listing.game or b"unknown",
            listing.version,
            str(nettype),
            listing.name or b"Unnamed game",  # BomberClone cannot join one without.
            listing.status,
            listing.players,
            listing.max_players,
        )


class CappedWatcher(Watcher):
    """
    A browser with room for only so many games, which follows a capped feed.

    It is sent a DELENTRY for each game that it holds and that has left the capped feed,
    before any ENTRY. So it never holds more than the capped feed has places.
    """

    def __init__(self, registry: IRegistry, news: News, feed: Feed, peer: Peer) -> None:
        super().__init__(registry, news, feed, peer)
        # The games taken from it, each with how often that is still to be repeated.
        self._dropped: dict[int, int] = {}
        self._to_repeat: list[int] = []

    def ask(self) -> None:
        self._wants_list = True
        self._to_repeat = list(reversed(self._dropped))
        self._dropped = {id: n - 1 for id, n in self._dropped.items() if n > 1}

    def _removals(self) -> Iterator[Reply | None]:
        for id in [id for id in self.held if id not in self.feed.listed]:
            if len(self._dropped) > 2 * max(len(self.held), len(self.feed.listed), 64):
                del self._dropped[next(iter(self._dropped))]
            del self.held[id]
            self._dropped[id] = _REPEATS
            yield DelEntry(id)
        while self._to_repeat:
            id = self._to_repeat.pop()
            yield None if id in self.held else DelEntry(id)

    def _entry(self, id: int) -> Entry | None:
        if entry := super()._entry(id):
            self.held[id] = None
        return entry
