"""Who is watching, and when each of them gets a turn."""

import random
from typing import Any

from gamelobby._lobby import Lobby
from gamelobby.net import Peer
from gamelobby.net._address import Network, Socket, within
from gamelobby.net._bounded import Bounded
from gamelobby.net._deadlines import Deadlines
from gamelobby.net._journal import Reason
from gamelobby.net._server import DatagramServer
from gamelobby.ogc import _wire as wire
from gamelobby.ogc._feed import Feed, Feeds
from gamelobby.ogc._settings import OGCSettings
from gamelobby.ogc._watcher import CappedWatcher, Watcher

# 640 datagrams a second. A default socket buffer holds 256 of them.
_TURN_DATAGRAMS = 32
_TURN_SECONDS = 0.05
# Games looked at in one turn, whether or not they are sent.
_TURN_STEPS = 128
# The wait for an empty budget. It varies so that no watcher is always first.
_STARVED_SECONDS = (0.2, 0.4)
_REMEMBERED_EVICTIONS = 4096

TOO_MANY_WATCHERS = Reason(
    "too-many-watchers",
    "updates were stopped, to make room for a newer browser",
    "Close the browsers that you no longer need.",
)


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
        self._feeds = Feeds(lobby.registry, self._wake)
        # What evicted browsers hold, lest one that asks again be given too many.
        self._evicted: Bounded[Socket, dict[int, None]] = Bounded(_REMEMBERED_EVICTIONS)
        self._removal_table = lobby.store.table("ogc-removals")
        self._expiry: Deadlines[Socket] = Deadlines(self._clock, self.drop)
        self._turns: Deadlines[Socket] = Deadlines(self._clock, self._take_turn)
        self._random = random.Random(0)

    def __len__(self) -> int:
        return len(self._watchers)

    def start(self) -> None:
        self._unsubscribe = self._registry.subscribe(self._feeds.changed)
        self._table.restore(self._restore)
        self._removal_table.restore(self._restore_removals)
        self._expiry.start()
        self._turns.start()

    def stop(self) -> None:
        self._unsubscribe()
        self._expiry.stop()
        self._turns.stop()
        for watcher in self._watchers.values():
            self._save(watcher, owed=watcher.behind())
        self._save_removals()

    def ask(self, peer: Peer, game: bytes | None) -> None:
        watcher = self._enter(peer, game, self._clock.seconds() + self.settings.watch)
        watcher.ask()
        self._save(watcher)
        if peer._socket not in self._turns:
            self._take_turn(peer._socket)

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
        watcher.feed.idle.pop(socket, None)
        self._feeds.leave(watcher.feed)

    def evict(self, network: Network) -> None:
        for socket in [each for each in self._watchers if within(each[0], network)]:
            self.drop(socket)

    def _enter(self, peer: Peer, game: bytes | None, deadline: float) -> Watcher:
        socket, origin = peer._socket, peer._source.origin
        if socket in self._watchers and self._watchers[socket].feed.game != game:
            self.drop(socket)
        watcher = self._watchers.pop(socket, None) or self._make(socket, game)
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
            if watcher.held:
                self._evicted.put(oldest, watcher.held)
            self.drop(oldest)

    def _make(self, socket: Socket, game: bytes | None) -> Watcher:
        if not (game and (cap := self.settings.cap_for(game))):
            return Watcher(self._feeds, game)
        watcher = CappedWatcher(self._feeds, game, cap)
        for id in self._evicted.pop(socket, ()):
            # Those that are gone stay in, to be answered with a DELENTRY.
            listing = self._registry.get(id)
            if listing is None or listing.game.lower() == game:
                watcher.held[id] = None
        return watcher

    def _wake(self, socket: Socket) -> None:
        self._turns.set(socket, self._clock.seconds())

    def _take_turn(self, socket: Socket) -> None:
        watcher = self._watchers[socket]
        watcher.feed.idle.pop(socket, None)
        held = list(watcher.held)
        pause = self._send_some(watcher)
        if held != list(watcher.held):
            self._save(watcher)
        if pause is None:
            watcher.feed.idle[socket] = None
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

    # Across restarts

    def _save(self, watcher: Watcher, owed: bool = False) -> None:
        peer, game = watcher.peer, watcher.feed.game
        record = {
            "host": peer.host,
            "port": peer.port,
            "local": peer._route.local,
            "game": None if game is None else game.decode("latin-1"),
            "held": list(watcher.held),
            "owed": owed,
        }
        self._table.put(_key(peer._socket), record, watcher.deadline)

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
        self._wake(peer._socket)

    def _save_removals(self) -> None:
        """Keep the removals that some watcher has yet to hear."""
        heard: dict[Feed, int] = {}
        for watcher in self._watchers.values():
            place = watcher.removals_heard
            heard[watcher.feed] = min(place, heard.get(watcher.feed, place))
        unheard = {}
        for feed, place in heard.items():
            for id in feed.removed.since(place):
                game, host = self._feeds.removals[id]
                unheard[id] = (id, game.decode("latin-1"), host)
        if unheard:
            self._removal_table.put("unheard", list(unheard.values()))

    def _restore_removals(self, key: str, removals: Any, deadline: None) -> None:
        self._removal_table.delete(key)
        for id, game, host in removals:
            if self._registry.get(id) is None:
                self._feeds.log_removal(id, game.encode("latin-1"), host, with_all=True)


def _key(socket: Socket) -> str:
    return f"{socket[0]} {socket[1]}"
