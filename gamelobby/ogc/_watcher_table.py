"""Who is watching, and when each of them gets a turn."""

import math
from typing import Any

from gamelobby.interfaces import ILobby
from gamelobby.net import DatagramServer, Peer, Ranges, Reason, Socket
from gamelobby.ogc import _wire as wire
from gamelobby.ogc._feed import CappedFeed, Feed
from gamelobby.ogc._news import News
from gamelobby.ogc._settings import OGCSettings
from gamelobby.ogc._watcher import Watcher
from gamelobby.registry import HOSTED
from gamelobby.tools import Deadlines, FairTable

# These make 640 datagrams a second. A default socket buffer holds 256 of them.
_TURN_DATAGRAMS = 32
_TURN_SECONDS = 0.05
# The games that one turn looks at, whether or not it sends them.
_TURN_STEPS = 128
# Between two bits of news a watcher rests this long for each watcher of its feed, so
# that a crowd of them cannot fill the core.
_REST_SECONDS_EACH = 0.0002
# The wait for an empty budget. It varies so that no watcher is always first.
_STARVED_SECONDS = (0.2, 0.4)
_REMEMBERED_EVICTIONS = 4096

TOO_MANY_WATCHERS = Reason(
    "too-many-watchers",
    "updates were stopped, to make room for a newer browser",
    "Close the browsers that you no longer need.",
)
WATCHERS_FULL = Reason(
    "watchers-full",
    "updates were stopped, because the server has as many browsers as it may",
    "Refresh the list to get updates again, or ask the operator to raise"
    " --ogc-max-watchers.",
)


class WatcherTable:
    """
    The browsers that get updates, and the pacing of what they are sent.

    OGC has no acknowledgements, so a list goes out in short turns that a browser's
    socket can hold. The watchers are saved, so that a restart does not leave games
    on their screens that are gone.
    """

    def __init__(
        self, server: DatagramServer[Any], lobby: ILobby, settings: OGCSettings
    ) -> None:
        self.settings = settings
        self._server = server
        self._clock = lobby.reactor
        self._registry = lobby.registry
        self._encoding = lobby.text_encoding
        self._random = lobby.random
        self._saved_watchers = lobby.saved_records("ogc-watcher")
        self._saved_removals = lobby.saved_records("ogc-removals")
        self._watchers: FairTable[Socket, Watcher] = FairTable(settings.max_watchers)
        # What evicted browsers hold, lest one that asks again be given too many.
        self._evicted: FairTable[Socket, set[int]] = FairTable(_REMEMBERED_EVICTIONS)
        self._news = News(lobby, self._wake, self._is_trusted)
        self._expiry: Deadlines[Socket] = Deadlines(self._clock, self.drop)
        self._turns: Deadlines[Socket] = Deadlines(self._clock, self._take_turn)

    def __len__(self) -> int:
        return len(self._watchers)

    def start(self) -> None:
        self._news.start()
        self._saved_watchers.restore(self._restore)
        self._saved_removals.restore(self._restore_removals)
        self._expiry.start()
        self._turns.start()

    def stop(self) -> None:
        self._news.stop()
        self._expiry.stop()
        self._turns.stop()
        for watcher in self._watchers.values():
            self._save(watcher, owed=watcher.is_behind())
        self._save_removals()

    def ask(self, peer: Peer, game: bytes | None) -> None:
        """Send *peer* a game's list, or every game's, and then its changes."""
        watcher = self._enter(peer, game, self._clock.seconds() + self.settings.watch)
        watcher.ask()
        self._save(watcher)
        if peer.socket not in self._turns:
            self._take_turn(peer.socket)

    def drop(self, socket: Socket) -> None:
        if watcher := self._watchers.pop(socket):
            self._forget(watcher)

    def drop_all(self, ranges: Ranges[Any]) -> None:
        for socket in [each for each in self._watchers if each[0] in ranges]:
            self.drop(socket)

    def _forget(self, watcher: Watcher) -> None:
        socket = watcher.peer.socket
        self._expiry.discard(socket)
        self._turns.discard(socket)
        self._saved_watchers.delete(_key(socket))
        watcher.feed.idle.pop(socket, None)
        self._news.leave(watcher.feed)

    def _enter(self, peer: Peer, game: bytes | None, deadline: float) -> Watcher:
        """Start or prolong a watch, evicting others if there is no room for it."""
        socket, settings = peer.socket, self.settings
        if socket in self._watchers and self._watchers[socket].feed.game != game:
            self.drop(socket)
        watcher = self._watchers.get(socket) or self._make(peer, game)
        watcher.peer, watcher.deadline = peer, deadline
        self._expiry.set(socket, deadline)
        self._watchers.capacity = settings.max_watchers
        quota = math.inf if peer.trusted else settings.max_address_watchers
        for _, evicted in self._watchers.put(socket, watcher, peer.origin, quota=quota):
            self._evict(evicted)
        return watcher

    def _evict(self, watcher: Watcher) -> None:
        peer = watcher.peer
        reason = (
            TOO_MANY_WATCHERS if self._watchers.shares[peer.origin] else WATCHERS_FULL
        )
        self._server.explain(peer, "request for a list", reason)
        if watcher.held:
            self._evicted.put(peer.socket, watcher.held, peer.origin)
        self._forget(watcher)

    def _make(self, peer: Peer, game: bytes | None) -> Watcher:
        places = self.settings.cap_for(game) if game else None
        watcher = Watcher(self._news.join(game, places), peer)
        watcher.held = self._evicted.pop(peer.socket) or set()
        return watcher

    def _is_trusted(self, host: str) -> bool:
        if host == HOSTED:
            return True
        peer = self._server.peer_at(host, 1)  # Trust does not depend on the port.
        return peer is not None and peer.trusted

    def _wake(self, socket: Socket) -> None:
        watcher = self._watchers[socket]
        rested = watcher.last_turn + _REST_SECONDS_EACH * (watcher.feed.watchers - 1)
        self._turns.set(socket, max(rested, self._clock.seconds()))

    def _take_turn(self, socket: Socket) -> None:
        watcher = self._watchers[socket]
        watcher.feed.idle.pop(socket, None)
        watcher.last_turn = self._clock.seconds()
        held = set(watcher.held)
        pause = self._send_some(watcher)
        if held != watcher.held:
            self._save(watcher)
        if pause is None:
            watcher.feed.idle[socket] = None
        else:
            self._turns.set(socket, watcher.last_turn + pause)

    def _send_some(self, watcher: Watcher) -> float | None:
        """Return the pause before the next turn, or ``None`` if none is needed."""
        sent = 0
        for step, reply in enumerate(watcher.replies(self._registry, self._news)):
            if sent == _TURN_DATAGRAMS or step == _TURN_STEPS:
                return _TURN_SECONDS * max(sent, 1) / _TURN_DATAGRAMS
            if reply:
                datagram = wire.encode(reply, self._encoding)
                if not self._server.send_list(watcher.peer, [datagram]):
                    return self._random.uniform(*_STARVED_SECONDS)
                sent += 1
        return _TURN_SECONDS if sent else None

    # Across restarts

    def _save(self, watcher: Watcher, owed: bool = False) -> None:
        peer, game = watcher.peer, watcher.feed.game
        record = {
            "host": peer.host,
            "port": peer.port,
            "local": peer.local,
            "game": None if game is None else game.decode("latin-1"),
            "held": list(watcher.held),
            "owed": owed,
        }
        self._saved_watchers.put(_key(peer.socket), record, watcher.deadline)

    def _restore(self, key: str, record: Any, deadline: float) -> None:
        peer = self._server.peer_at(record["host"], record["port"], record["local"])
        if peer is None or peer.banned or deadline <= self._clock.seconds():
            self._saved_watchers.delete(key)
            return
        game = None if record["game"] is None else record["game"].encode("latin-1")
        watcher = self._enter(peer, game, deadline)
        is_owed = record["owed"]
        if isinstance(watcher.feed, CappedFeed):
            watcher.held = set(record["held"])
            is_owed |= watcher.held != {id for _, id in watcher.feed.listed.since(0)}
        if is_owed:
            watcher.ask()
        self._wake(peer.socket)

    def _save_removals(self) -> None:
        """Keep the removals that some watcher has yet to hear."""
        heard: dict[Feed, int] = {}
        for watcher in self._watchers.values():
            place = watcher.removals_heard
            heard[watcher.feed] = min(place, heard.get(watcher.feed, place))
        unheard = {}
        for feed, place in heard.items():
            for _, id in feed.removed.since(place):
                game, host = self._news.removals[id]
                unheard[id] = (id, game.decode("latin-1"), host)
        if unheard:
            self._saved_removals.put("unheard", list(unheard.values()))

    def _restore_removals(self, key: str, removals: Any, deadline: None) -> None:
        self._saved_removals.delete(key)
        for id, text, host in removals:
            if self._registry.get(id) is None:
                game = text.encode("latin-1")
                self._news.log_removal(id, game, host, self._news.feeds_of(game))


def _key(socket: Socket) -> str:
    return f"{socket[0]} {socket[1]}"
