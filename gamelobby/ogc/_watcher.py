"""What one browser is told next."""

from collections import deque
from collections.abc import Iterator

from gamelobby.interfaces import IRegistry
from gamelobby.net import Peer
from gamelobby.ogc._feed import CappedFeed, Feed
from gamelobby.ogc._listing import entry_for
from gamelobby.ogc._news import News
from gamelobby.ogc._wire import DelEntry, Reply

# A DELENTRY is repeated for this many later requests, since only that removes
# a game from a browser's screen.
_REPEATS = 3


class Watcher:
    """
    A browser that is sent a list, and then its changes.

    :ivar peer: Where its latest request came from.
    :ivar deadline: When the watch ends, unless it asks again.
    :ivar held: The ids on its screen, if its feed is capped.
    :ivar removals_heard: Its position in the feed's log of removals.
    """

    def __init__(self, feed: Feed, peer: Peer) -> None:
        self.feed = feed
        self.peer = peer
        self.deadline = self.last_turn = 0.0
        self.held: set[int] = set()
        self.removals_heard = feed.removed.end
        self._changes_heard = feed.listed.end
        self._removals_at_requests = deque([feed.removed.end], maxlen=_REPEATS)
        self._wants_list = False

    def ask(self) -> None:
        """Note that it has asked, and so is owed the list and the recent removals."""
        oldest = self._removals_at_requests[0]
        self._removals_at_requests.append(self.removals_heard)
        self.removals_heard = min(oldest, self.removals_heard)
        self._wants_list = True

    def is_behind(self) -> bool:
        """Say whether it is still owed anything but removals."""
        return self._wants_list or any(self.feed.listed.since(self._changes_heard))

    def replies(self, registry: IRegistry, news: News) -> Iterator[Reply | None]:
        """
        Yield what is owed, with ``None`` for a game that this browser cannot reach.

        A reply counts as sent once the next is asked for. Removals come first, so a
        browser never holds more games than a capped feed has places.
        """
        for stamp, id in self.feed.removed.since(self.removals_heard):
            _, host = news.removals[id]
            yield DelEntry(id) if self.peer.view.show(host) else None
            self.held.discard(id)
            self.removals_heard = stamp
        # These left the feed while the watch was interrupted.
        for id in [id for id in self.held if id not in self.feed.listed]:
            yield DelEntry(id)
            self.held.remove(id)
        # A list in progress is finished before it starts again. Otherwise one
        # that the budget slows down would never reach its end.
        yield from self._changes(registry)
        if self._wants_list:
            self._wants_list, self._changes_heard = False, 0
            yield from self._changes(registry)

    def _changes(self, registry: IRegistry) -> Iterator[Reply | None]:
        for stamp, id in self.feed.listed.since(self._changes_heard):
            listing = registry.get(id)
            entry = entry_for(id, listing, self.peer.view) if listing else None
            yield entry
            if entry and isinstance(self.feed, CappedFeed):
                self.held.add(id)
            self._changes_heard = stamp
