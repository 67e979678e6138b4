"""Who is watching, and when each of them gets a turn."""

import random
from typing import Any

from gamelobby._lobby import Lobby
from gamelobby.net import Peer
from gamelobby.net._address import Network, within
from gamelobby.net._bounded import Bounded
from gamelobby.net._journal import Reason
from gamelobby.net._server import DatagramServer
from gamelobby.net._timing import Deadlines
from gamelobby.net._view import View
from gamelobby.ogc import _wire as wire
from gamelobby.ogc._feed import Feed
from gamelobby.ogc._settings import OGCSettings
from gamelobby.ogc._watcher import CappedWatcher, Watcher
from gamelobby.registry import Listing

# 640 datagrams a second. A default socket buffer holds 256 of them.
_TURN_DATAGRAMS = 32
_TURN_SECONDS = 0.05
# Games looked at in one turn, whether or not they are sent.
_TURN_STEPS = 128
# The wait for an empty budget. It varies so that no watcher is always first.
_STARVED_SECONDS = (0.2, 0.4)
_REMEMBERED_REMOVALS = 16384
_REMEMBERED_EVICTIONS = 4096

TOO_MANY_WATCHERS = Reason(
    "too-many-watchers",
    "updates were stopped, to make room for a newer browser",
    "Close the browsers that you no longer need.",
)

Socket = tuple[str, int]


class Browsers:
    def __init__(
        self, server: DatagramServer[Any], lobby: Lobby, settings: OGCSettings
    ) -> None:
        self.settings = settings
        self._server = server
        self._clock = lobby.reactor
        self._registry = lobby.registry
        self._table = lobby.store.table("ogc-watcher")
        # Both in the order of the latest request.
        self._watchers: dict[Socket, Watcher] = {}
        self._by_origin: dict[str, dict[Socket, None]] = {}
        self._feeds: dict[bytes | None, Feed] = {}
        # The game and host of each id in a feed's log of removals.
        self._removed: Bounded[int, tuple[bytes, str]] = Bounded(_REMEMBERED_REMOVALS)
        # What evicted browsers hold, lest one that asks again be given too many.
        self._evicted: Bounded[Socket, dict[int, None]] = Bounded(_REMEMBERED_EVICTIONS)
        self._removal_table = lobby.store.table("ogc-removals")
        self._expiry: Deadlines[Socket] = Deadlines(self._clock, self.drop)
        self._turns: Deadlines[Socket] = Deadlines(self._clock, self._take_turn)
        self._random = random.Random(0)

    def __len__(self) -> int:
        return len(self._watchers)

    def start(self) -> None:
        self._unsubscribe = self._registry.subscribe(self._changed)
        self._table.restore(self._restore)
        self._removal_table.restore(self._restore_removals)
        self._expiry.start()
        self._turns.start()

    def stop(self) -> None:
        self._unsubscribe()
        self._expiry.stop()
        self._turns.stop()
        heard: dict[Feed, int] = {}
        for watcher in self._watchers.values():
            self._save(watcher, owed=watcher.behind())
            place = watcher.removals_heard
            heard[watcher.feed] = min(place, heard.get(watcher.feed, place))
        unheard = {
            id for feed, place in heard.items() for id in feed.removed.since(place)
        }
        if unheard:
            removals = [(id, *self._removed[id]) for id in unheard]
            self._removal_table.put(
                "unheard", [(i, g.decode("latin-1"), h) for i, g, h in removals]
            )

    def ask(self, peer: Peer, game: bytes | None) -> None:
        watcher = self._enter(peer, game, self._clock.seconds() + self.settings.watch)
        watcher.ask()
        self._save(watcher)
        if (peer.host, peer.port) not in self._turns:
            self._take_turn((peer.host, peer.port))

    def drop(self, socket: Socket) -> None:
        if not (watcher := self._watchers.pop(socket, None)):
            return
        origin = watcher.peer._source.origin
        del self._by_origin[origin][socket]
        if not self._by_origin[origin]:
            del self._by_origin[origin]
        self._expiry.discard(socket)
        self._turns.discard(socket)
        self._table.delete(_key(socket))
        watcher.feed.idle.pop(watcher, None)
        watcher.feed.watchers -= 1
        self._tidy(watcher.feed)

    def evict(self, network: Network) -> None:
        for socket in [each for each in self._watchers if within(each[0], network)]:
            self.drop(socket)

    def _enter(self, peer: Peer, game: bytes | None, deadline: float) -> Watcher:
        socket, origin = (peer.host, peer.port), peer._source.origin
        if socket in self._watchers and self._watchers[socket].feed.game != game:
            self.drop(socket)
        watcher = self._watchers.pop(socket, None) or self._make(peer, game)
        watcher.peer, watcher.deadline = peer, deadline
        watcher.view = self._server._view(peer)
        self._watchers[socket] = watcher
        self._expiry.set(socket, deadline)
        neighbours = self._by_origin.setdefault(origin, {})
        neighbours[socket] = neighbours.pop(socket, None)
        if not peer._source.trusted:
            self._trim(neighbours, self.settings.max_address_watchers)
        self._trim(self._watchers, self.settings.max_watchers)
        return watcher

    def _trim(self, sockets: dict[Socket, Any], limit: int) -> None:
        while len(sockets) > limit:
            oldest = next(iter(sockets))
            watcher = self._watchers[oldest]
            self._server._refuse(watcher.peer, "request for a list", TOO_MANY_WATCHERS)
            if isinstance(watcher, CappedWatcher):
                self._evicted.put(oldest, watcher.held)
            self.drop(oldest)

    def _make(self, peer: Peer, game: bytes | None) -> Watcher:
        if game not in self._feeds:
            self._feeds[game] = Feed(game, self._registry.ids(game))
        feed, view = self._feeds[game], self._server._view(peer)
        feed.watchers += 1
        if not (cap := game and self.settings.cap_for(game)):
            return Watcher(peer, view, feed, self._entry, self._saw)
        watcher = CappedWatcher(peer, view, feed, self._entry, self._saw, cap)
        held = self._evicted.pop((peer.host, peer.port), {})
        # Those that are gone stay in, to be answered with a DELENTRY.
        watcher.held = {
            id: None
            for id in held
            if (x := self._registry.get(id)) is None or x.game.lower() == game
        }
        return watcher

    def _tidy(self, feed: Feed) -> None:
        # A feed outlives its watchers: building one takes a pass over the list,
        # which nobody should be able to demand again and again.
        if not feed.watchers and not feed.listed:
            del self._feeds[feed.game]

    def _entry(self, view: View, id: int) -> wire.Entry | None:
        listing = self._registry.get(id)
        if listing is None or (host := view.show(listing.host)) is None:
            return None
        nettype = listing.details.get("nettype") or ("UDP6" if ":" in host else "UDP4")
        return wire.Entry(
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

    def _saw(self, view: View, id: int) -> bool:
        return view.show(self._removed[id][1]) is not None

    def _changed(self, id: int, before: Listing | None, after: Listing | None) -> None:
        if not self._feeds:
            return
        old, new = (x.game.lower() if x else None for x in (before, after))
        if before and old != new:
            # The feed of all games keeps a listing that merely changes its game.
            self._log_removal(id, before.game.lower(), before.host, with_all=not after)
        for feed in self._feeds_of(new) if after else ():
            feed.removed.discard(id)
            feed.listed.add(id)
            self._wake(feed)

    def _feeds_of(self, game: bytes | None, with_all: bool = True) -> list[Feed]:
        keys = (game, None) if with_all else (game,)
        return [self._feeds[key] for key in keys if key in self._feeds]

    def _log_removal(self, id: int, game: bytes, host: str, with_all: bool) -> None:
        feeds = self._feeds_of(game, with_all)
        if any(feed.watchers for feed in feeds):
            if id in self._removed:
                self._unlog(id, self._removed[id][0])
            if oldest := self._removed.put(id, (game, host)):
                self._unlog(oldest[0], oldest[1][0])
        for feed in feeds:
            feed.listed.discard(id)
            if feed.watchers:
                feed.removed.add(id)
                self._wake(feed)
            self._tidy(feed)

    def _unlog(self, id: int, game: bytes) -> None:
        for feed in self._feeds_of(game):
            feed.removed.discard(id)

    def _wake(self, feed: Feed) -> None:
        if feed.idle:
            now = self._clock.seconds()
            for watcher in feed.idle:
                self._turns.set((watcher.peer.host, watcher.peer.port), now)
            feed.idle.clear()

    def _take_turn(self, socket: Socket) -> None:
        watcher = self._watchers[socket]
        watcher.feed.idle.pop(watcher, None)
        held = isinstance(watcher, CappedWatcher) and list(watcher.held)
        pause = self._send_some(watcher)
        if isinstance(watcher, CappedWatcher) and held != list(watcher.held):
            self._save(watcher)
        if pause is None:
            watcher.feed.idle[watcher] = None
        else:
            self._turns.set(socket, self._clock.seconds() + pause)

    def _send_some(self, watcher: Watcher) -> float | None:
        """Return the pause before the next turn, or ``None`` if none is needed."""
        replies, sent = watcher.replies(), 0
        for _ in range(_TURN_STEPS):
            if watcher.unsent is None:
                try:
                    reply = next(replies)
                except StopIteration:
                    return _TURN_SECONDS if sent else None
                if reply is None:
                    continue
                watcher.unsent = wire.encode(reply)
            if not self._server.send_list(watcher.peer, [watcher.unsent]):
                return self._random.uniform(*_STARVED_SECONDS)
            watcher.unsent = None
            sent += 1
            if sent == _TURN_DATAGRAMS:
                break
        return _TURN_SECONDS * max(sent, 1) / _TURN_DATAGRAMS

    def _save(self, watcher: Watcher, owed: bool = False) -> None:
        peer, game = watcher.peer, watcher.feed.game
        record = {
            "host": peer.host,
            "port": peer.port,
            "local": peer._route.local,
            "game": None if game is None else game.decode("latin-1"),
            "held": list(watcher.held) if isinstance(watcher, CappedWatcher) else [],
            "owed": owed,
        }
        self._table.put(_key((peer.host, peer.port)), record, watcher.deadline)

    def _restore(self, key: str, record: Any, deadline: float) -> None:
        peer = self._server._peer_at(record["host"], record["port"], record["local"])
        if peer is None or peer._source.ban or deadline <= self._clock.seconds():
            self._table.delete(key)
            return
        game = None if record["game"] is None else record["game"].encode("latin-1")
        watcher = self._enter(peer, game, deadline)
        if isinstance(watcher, CappedWatcher):
            watcher.held = dict.fromkeys(record["held"])
        if record["owed"] or not all(map(self._registry.get, record["held"])):
            watcher.ask()
        self._turns.set((peer.host, peer.port), self._clock.seconds())

    def _restore_removals(self, key: str, removals: Any, deadline: None) -> None:
        self._removal_table.delete(key)
        for id, game, host in removals:
            if self._registry.get(id) is None:
                self._log_removal(id, game.encode("latin-1"), host, with_all=True)


def _key(socket: Socket) -> str:
    return f"{socket[0]} {socket[1]}"
