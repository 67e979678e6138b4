"""Carrying the registry's changes into the feeds, at a fair pace for each address."""

from collections.abc import Callable

from gamelobby.interfaces import ILobby
from gamelobby.net import Socket, origin_of
from gamelobby.ogc._feed import CappedFeed, Feed
from gamelobby.registry import Listing
from gamelobby.tools import Bounded, Deadlines, RateLimit

_REMEMBERED_REMOVALS = 16384
# The changes that one address may cause, at once and in a second. Each costs every
# watcher a part of its budget, so the rest wait, and only a game's latest is sent.
_BURST = 64
_RATE = 2


class News:
    """
    The feeds that have been asked for, kept in step with the registry.

    :param wake: What to call for each idle watcher of a feed that has news.
    :param is_trusted: Says whether a host's changes may come at any pace.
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
        self._feeds: dict[bytes | None, Feed] = {}
        self._pace = RateLimit(self._clock, _RATE, _BURST)
        self._held_back: Deadlines[int] = Deadlines(self._clock, self._offer)

    def start(self) -> None:
        self._unsubscribe = self._registry.subscribe(self._changed)
        self._held_back.start()

    def stop(self) -> None:
        """Stop, with all that was held back now in the feeds."""
        self._unsubscribe()
        self._held_back.stop()
        for id in self._registry.ids():
            if id in self._held_back and (listing := self._registry.get(id)):
                self._mention(id, listing, self.feeds_of(listing.game.lower()))

    def join(self, game: bytes | None, places: int | None) -> Feed:
        """Return the feed for a new watcher, who has room for *places* games."""
        if game not in self._feeds and not places:
            self._feeds[game] = Feed(game, self._registry.ids(game))
        elif game not in self._feeds and places:
            feed = self._feeds[game] = CappedFeed(game, places)
            for id in self._registry.ids(game):
                if listing := self._registry.get(id):
                    self._mention(id, listing, [feed])
        self._feeds[game].watchers += 1
        return self._feeds[game]

    def leave(self, feed: Feed) -> None:
        feed.watchers -= 1
        self._tidy(feed)

    def feeds_of(self, game: bytes) -> list[Feed]:
        """Return a game's own feed and the feed of all games, where they exist."""
        return [self._feeds[each] for each in (game, None) if each in self._feeds]

    def log_removal(self, id: int, game: bytes, host: str, feeds: list[Feed]) -> None:
        """Have the watchers of *feeds* told that a game is gone."""
        if not any(feed.watchers for feed in feeds):
            return
        if id in self.removals:
            self._unlog(id, self.removals[id][0])
        if oldest := self.removals.put(id, (game, host)):
            self._unlog(oldest[0], oldest[1][0])
        for feed in feeds:
            feed.removed.add(id)
            self._wake_idle(feed)

    def _changed(self, id: int, before: Listing | None, after: Listing | None) -> None:
        game = after.game.lower() if after else None
        if before and before.game.lower() != game:
            self._remove(id, before, from_all=after is None)
        if game is not None and self.feeds_of(game) and id not in self._held_back:
            self._offer(id)

    def _offer(self, id: int) -> None:
        """Pass on a game's change, or hold it back if its address has had its share."""
        if (listing := self._registry.get(id)) is None:
            return
        if self._pace.take(origin_of(listing.host)) or self._is_trusted(listing.host):
            self._mention(id, listing, self.feeds_of(listing.game.lower()))
        else:
            self._held_back.set(id, self._clock.seconds() + 1 / _RATE)

    def _mention(self, id: int, listing: Listing, feeds: list[Feed]) -> None:
        origin, official = origin_of(listing.host), self._registry.is_official(id)
        for feed in feeds:
            end = feed.listed.end
            displaced = feed.mention(id, origin, official)
            if displaced and (other := self._registry.get(displaced)):
                self.log_removal(displaced, other.game.lower(), other.host, [feed])
            if feed.listed.end != end:
                self._wake_idle(feed)

    def _remove(self, id: int, listing: Listing, from_all: bool) -> None:
        """Take a listing from its game's feed, and perhaps from that of all games."""
        game, shown_in = listing.game.lower(), []
        self._held_back.discard(id)
        for feed in self.feeds_of(game):
            if from_all or feed.game is not None:
                if id in feed.listed:
                    shown_in.append(feed)
                feed.drop(id)
                self._tidy(feed)
        if shown_in:
            self._pace.take(origin_of(listing.host))
            self.log_removal(id, game, listing.host, shown_in)

    def _unlog(self, id: int, game: bytes) -> None:
        for feed in self.feeds_of(game):
            feed.removed.discard(id)

    def _wake_idle(self, feed: Feed) -> None:
        for socket in feed.idle:
            self._wake(socket)
        feed.idle.clear()

    def _tidy(self, feed: Feed) -> None:
        # A feed that has games is kept without watchers too. Building it takes a pass
        # over the list, which nobody should be able to demand again and again.
        if not (feed.watchers or feed.listed):
            del self._feeds[feed.game]
