"""Carrying the registry's changes into the feeds, at a fair pace for each address."""

from collections.abc import Callable

from gamelobby.interfaces import ILobby
from gamelobby.net import AddressView, Socket, origin_of
from gamelobby.ogc._feed import CappedFeed, Feed
from gamelobby.registry import Listing
from gamelobby.tools import Bounded, Deadlines, RateLimit

_REMEMBERED_REMOVALS = 16384
# Capped feeds that are kept without watchers. There is one for each kind of asker.
_SPARE_CAPPED_FEEDS = 16
# The pieces of news that one address may cause, at once and in a second. Each
# costs every watcher a part of its budget, so the rest wait, and merge.
_BURST = 64
_RATE = 2


class News:
    """
    The feeds that have been asked for, kept in step with the registry.

    :param wake: What to call for each idle watcher of a feed that has news.
    :param is_trusted: Says whether a host's news may come at any pace.
    :ivar removals: The game and host of each id in a log of removals.
    """

    def __init__(
        self,
        lobby: ILobby,
        wake: Callable[[Socket], object],
        is_trusted: Callable[[str], bool],
    ) -> None:
        self.removals: Bounded[int, tuple[bytes, str]] = Bounded(_REMEMBERED_REMOVALS)
        self._clock = lobby.reactor
        self._registry = lobby.registry
        self._wake = wake
        self._is_trusted = is_trusted
        # For each game, its plain feed under None, or a capped feed for each view.
        self._feeds: dict[bytes | None, dict[AddressView | None, Feed]] = {}
        self._pace = RateLimit(self._clock, _RATE, _BURST)
        # The news that each origin has had to hold back.
        self._held_back: dict[str, dict[int, None]] = {}
        self._releases: Deadlines[str] = Deadlines(self._clock, self._release)

    def start(self) -> None:
        self._unsubscribe = self._registry.subscribe(self._changed)
        self._releases.start()

    def stop(self) -> None:
        """Stop, with all that was held back now in the feeds."""
        self._unsubscribe()
        self._releases.stop()
        for ids in self._held_back.values():
            for id in ids:
                self._mention(id)
        self._held_back.clear()

    def join(self, game: bytes | None, view: AddressView, places: int | None) -> Feed:
        """Return the feed for a new watcher, who has room for *places* games."""
        feeds, key = self._feeds.setdefault(game, {}), view if places else None
        if key not in feeds and game and places:
            feeds[key] = CappedFeed(game, places)
            for id in self._registry.ids(game):
                self._mention_in(feeds[key], key, id)
        elif key not in feeds:
            feeds[key] = Feed(game, self._registry.ids(game))
        feeds[key].watchers += 1
        return feeds[key]

    def leave(self, feed: Feed) -> None:
        feed.watchers -= 1
        self._tidy(feed.game)

    def log_removal(self, id: int, game: bytes, host: str, feeds: list[Feed]) -> None:
        """Have the watchers of *feeds* told that a game is gone."""
        if id in self.removals:
            self._unlog(id, self.removals[id][0])
        if oldest := self.removals.put(id, (game, host)):
            self._unlog(oldest[0], oldest[1][0])
        for feed in feeds:
            if not isinstance(feed, CappedFeed):
                feed.removed.add(id)
            self._wake_idle(feed)

    def plain_feeds(self, *games: bytes | None) -> list[Feed]:
        """Return the feeds of these games that exist and are not capped."""
        return [feed for g in games if (feed := self._feeds.get(g, {}).get(None))]

    def _changed(self, id: int, before: Listing | None, after: Listing | None) -> None:
        if not self._feeds:
            return
        game = after.game.lower() if after else None
        if before and before.game.lower() != game:
            self._remove(id, before, from_all=after is None)
        if after and (game in self._feeds or None in self._feeds):
            origin = origin_of(after.host)
            if origin in self._held_back or not self._pay(after.host):
                self._held_back.setdefault(origin, {})[id] = None
                if origin not in self._releases:
                    self._releases.set(origin, self._clock.seconds() + 1 / _RATE)
            else:
                self._mention(id)

    def _pay(self, host: str) -> bool:
        """Charge an address for a piece of news, unless it has had its share."""
        return self._pace.take(origin_of(host)) or self._is_trusted(host)

    def _release(self, origin: str) -> None:
        """Pass on the oldest piece of an address's news that was held back."""
        ids = self._held_back.get(origin, {})
        if ids:
            id = next(iter(ids))
            del ids[id]
            self._pace.spend(origin)
            self._mention(id)
        if ids:
            self._releases.set(origin, self._clock.seconds() + 1 / _RATE)
        else:
            self._held_back.pop(origin, None)

    def _mention(self, id: int) -> None:
        listing = self._registry.get(id)
        for game in (listing.game.lower(), None) if listing else ():
            for view, feed in self._feeds.get(game, {}).items():
                self._mention_in(feed, view, id)

    def _mention_in(self, feed: Feed, view: AddressView | None, id: int) -> None:
        listing, end = self._registry.get(id), feed.listed.end
        if listing and (view is None or view.show(listing.host)):
            feed.mention(id, origin_of(listing.host), self._registry.is_official(id))
        if feed.listed.end != end:
            self._wake_idle(feed)

    def _remove(self, id: int, listing: Listing, from_all: bool) -> None:
        """Take a listing from its game's feeds, and perhaps from that of all games."""
        game, shown_in = listing.game.lower(), []
        self._held_back.get(origin_of(listing.host), {}).pop(id, None)
        for key in (game, None) if from_all else (game,):
            for feed in self._feeds.get(key, {}).values():
                if id in feed.listed and feed.watchers:
                    shown_in.append(feed)
                feed.drop(id)
            self._tidy(key)
        if shown_in:
            self._pay(listing.host)
            self.log_removal(id, game, listing.host, shown_in)

    def _unlog(self, id: int, game: bytes) -> None:
        for feed in self.plain_feeds(game, None):
            feed.removed.discard(id)

    def _wake_idle(self, feed: Feed) -> None:
        for socket in feed.idle:
            self._wake(socket)
        feed.idle.clear()

    def _tidy(self, game: bytes | None) -> None:
        """
        Delete those of a game's feeds that have no watchers and are not worth keeping.

        Building a feed takes a pass over the list, which nobody should be able to
        demand again and again. A capped one may be empty though its game has hosts.
        """
        feeds = self._feeds.get(game, {})
        for view, feed in list(feeds.items()):
            is_spare = len(feeds) > _SPARE_CAPPED_FEEDS if view else not feed.listed
            if is_spare and not feed.watchers:
                del feeds[view]
        if not feeds:
            self._feeds.pop(game, None)
