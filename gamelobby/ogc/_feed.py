"""
What watchers have yet to hear, without a queue for each of them.

A feed logs one game's changes, or all games'. A watcher is only a position in
that log: at its start it gets the whole list, and at its end just the news.
"""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator

from gamelobby.interfaces import IRegistry
from gamelobby.net._address import Socket
from gamelobby.net._bounded import Bounded
from gamelobby.net._view import View
from gamelobby.ogc._wire import Entry
from gamelobby.registry import Listing

_REMEMBERED_REMOVALS = 16384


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
        self.idle: dict[Socket, None] = {}


class Feeds:
    """
    Logs the registry's changes in each feed that has been asked for.

    :param wake: Called for each idle watcher of a feed that has news.
    :ivar removals: The game and host of each id in a log of removals.
    """

    def __init__(self, registry: IRegistry, wake: Callable[[Socket], object]) -> None:
        self.removals: Bounded[int, tuple[bytes, str]] = Bounded(_REMEMBERED_REMOVALS)
        self._registry = registry
        self._wake = wake
        self._feeds: dict[bytes | None, Feed] = {}

    def join(self, game: bytes | None) -> Feed:
        if game not in self._feeds:
            self._feeds[game] = Feed(game, self._registry.ids(game))
        self._feeds[game].watchers += 1
        return self._feeds[game]

    def leave(self, feed: Feed) -> None:
        feed.watchers -= 1
        self._tidy(feed)

    def entry(self, view: View, id: int) -> Entry | None:
        """Make the ENTRY for an id, if that game is in view."""
        listing = self._registry.get(id)
        if listing is None or (host := view.show(listing.host)) is None:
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

    def was_in_view(self, view: View, removed: int) -> bool:
        return view.show(self.removals[removed][1]) is not None

    def changed(self, id: int, before: Listing | None, after: Listing | None) -> None:
        if not self._feeds:
            return
        game = after.game.lower() if after else None
        if before and before.game.lower() != game:
            # The feed of all games keeps a listing that merely changes its game.
            self.log_removal(id, before.game.lower(), before.host, with_all=not after)
        if after and (game in self._feeds or None in self._feeds):
            for feed in self._of(game):
                feed.removed.discard(id)
                feed.listed.add(id)
                self._wake_idle(feed)

    def log_removal(self, id: int, game: bytes, host: str, with_all: bool) -> None:
        feeds = self._of(game, with_all)
        if any(feed.watchers for feed in feeds):
            if id in self.removals:
                self._unlog(id, self.removals[id][0])
            if oldest := self.removals.put(id, (game, host)):
                self._unlog(oldest[0], oldest[1][0])
        for feed in feeds:
            feed.listed.discard(id)
            if feed.watchers:
                feed.removed.add(id)
                self._wake_idle(feed)
            self._tidy(feed)

    def _of(self, game: bytes | None, with_all: bool = True) -> list[Feed]:
        keys = (game, None) if with_all else (game,)
        return [self._feeds[key] for key in keys if key in self._feeds]

    def _unlog(self, id: int, game: bytes) -> None:
        for feed in self._of(game):
            feed.removed.discard(id)

    def _wake_idle(self, feed: Feed) -> None:
        for socket in feed.idle:
            self._wake(socket)
        feed.idle.clear()

    def _tidy(self, feed: Feed) -> None:
        # A feed outlives its watchers: building one takes a pass over the list,
        # which nobody should be able to demand again and again.
        if not feed.watchers and not feed.listed:
            del self._feeds[feed.game]
