"""
Asking BomberClone's hosts whether they are still there.

The game announces itself only when its state changes. By OGC's rule alone, a host who
waits half an hour for players would drop off the list, and a crashed one would stay on
it as long.
"""

from typing import Any

import attrs

from gamelobby.interfaces import ILobby
from gamelobby.net import DatagramServer, Peer, Reason, Socket
from gamelobby.ogc import _probe_wire as probe_wire
from gamelobby.ogc._listing import PROTOCOL, describe, is_meant
from gamelobby.ogc._settings import OGCSettings
from gamelobby.ogc._wire import Game, Quit
from gamelobby.tools import Deadlines, FairTable, RateLimit

# A GAME may be forged, so a host that has never answered is asked only this often.
_TRIES = 3
_RETRY_SECONDS = 2
# One origin gets this many of those probes at once, and then this many a second.
_TRIES_BURST = 24
_TRIES_RATE = 0.2
# One that has answered is asked this often, which also keeps its router open to us.
_ASK_SECONDS = 15
# After this many probes without an answer it is withheld, and asked half as often.
_MISSES = 6
_MAX_HOSTS = 4096

UNANSWERED = Reason(
    "probes-unanswered",
    "not verified, because the game did not answer three probes",
    "If it is running, let UDP {port} reach it. Until it answers, it stays listed only"
    " for {detail} minutes after each change in the game.",
    refusal=False,
    lasts=1800,
)
WITHHELD = Reason(
    "withheld",
    "taken off the lists, because the game has stopped answering",
    "It comes back by itself if UDP {port} answers within {detail} minutes. After that,"
    " host the game again.",
    refusal=False,
)

# A host's socket, and its game's name as an answer gives it.
_Key = tuple[Socket, bytes]


@attrs.define(eq=False)
class _Host:
    """
    One BomberClone game, as it was last announced.

    :ivar id: Its listing's id, or 0 while it is withheld.
    :ivar challenge: The number that its next answer must return.
    :ivar unanswered: The probes that it has been sent since it last answered.
    """

    peer: Peer
    game: Game
    id: int
    challenge: int
    answered_at: float
    unanswered: int = 0


class Prober:
    """
    The part of the OGC server that keeps BomberClone's listings true.

    A host that answers is verified, and stays listed. One that then falls silent is
    *withheld*: it leaves the registry, but is kept here and asked until its listing
    would have expired, because the game will not announce itself again.
    """

    def __init__(
        self, server: DatagramServer[Any], lobby: ILobby, settings: OGCSettings
    ) -> None:
        self.settings = settings
        self._server = server
        self._clock = lobby.reactor
        self._random = lobby.random
        self._registry = lobby.registry
        self._saved = lobby.saved_records("ogc-host")
        # There are two tables, so that no flood of forged games displaces a true one.
        self._unproven: FairTable[_Key, _Host] = FairTable(_MAX_HOSTS)
        self._proven: FairTable[_Key, _Host] = FairTable(_MAX_HOSTS)
        self._tries = RateLimit(self._clock, _TRIES_RATE, _TRIES_BURST)
        self._due: Deadlines[_Key] = Deadlines(self._clock, self._ask)

    def start(self) -> None:
        self._saved.restore(self._restore)
        self._due.start()

    def stop(self) -> None:
        self._due.stop()

    def announce(self, game: Game, peer: Peer) -> None:
        """List a game that was announced from its own port, and begin to ask it."""
        key = _key(game, peer)
        host = self._proven.get(key)
        is_verified = bool(host and self._registry.own(host.id))
        listing = describe(game, peer, is_verified)
        if (id := self._registry.publish(listing, self.settings.expiry)) is None:
            self._forget(key)
        elif known := host if is_verified else self._unproven.get(key):
            known.peer, known.game, known.id = peer, game, id
            self._save(key)
        else:
            self._forget(key)
            self._keep(self._unproven, key, self._new_host(peer, game, id))
            self._ask(key)

    def quit(self, quit: Quit, peer: Peer) -> None:
        """Stop asking the games that have signed off, the withheld ones included."""
        for key in self._proven.keys_of(peer.origin):
            host = self._proven[key]
            if is_meant(describe(host.game, host.peer), quit, peer):
                self._forget(key)

    def hear(self, answer: probe_wire.ProbeAnswer, peer: Peer) -> bool:
        key = (peer.socket, answer.name)
        host = self._unproven.get(key) or self._proven.get(key)
        if host is None or answer.key != host.challenge:
            return False
        listing = describe(host.game, peer, verified=True)
        id = self._is_wanted(host) and self._registry.publish(
            listing, self.settings.expiry
        )
        if not id:
            self._forget(key)
            return True
        is_new = self._unproven.pop(key)
        self._keep(self._proven, key, self._new_host(peer, host.game, id))
        self._due.set(key, self._clock.seconds() + self._interval)
        if is_new:
            self._save(key)
        return True

    @property
    def _interval(self) -> float:
        # With a short expiry, silence must still be noticed well before it.
        return min(_ASK_SECONDS, self.settings.expiry / 16)

    def _is_wanted(self, host: _Host) -> bool:
        """Say whether a game is still to be asked. It may have been removed."""
        if host.id:
            return self._registry.own(host.id) is not None
        ends = host.answered_at + self.settings.expiry
        return self._clock.seconds() < ends and not host.peer.banned

    def _ask(self, key: _Key) -> None:
        host = self._unproven.get(key) or self._proven[key]
        probe = probe_wire.request(host.challenge, host.game.nettype == "IPv6")
        host.unanswered += 1
        if not self._is_wanted(host):
            self._forget(key)
        elif key in self._proven:
            if host.id and host.unanswered > _MISSES:
                self._registry.withdraw(host.id, WITHHELD, self._minutes)
                host.id = 0
            self._server.send(host.peer, probe)
            wait = self._interval if host.id else 2 * self._interval
            self._due.set(key, self._clock.seconds() + wait)
        elif host.unanswered > _TRIES:
            self._server.explain(host.peer, "announcement", UNANSWERED, self._minutes)
            self._forget(key)
        elif self._tries.take(host.peer.origin):
            self._server.send_list(host.peer, [probe])
            self._due.set(key, self._clock.seconds() + _RETRY_SECONDS)
        else:
            self._forget(key)

    @property
    def _minutes(self) -> str:
        return f"{self.settings.expiry / 60:.3g}"

    def _new_host(self, peer: Peer, game: Game, id: int) -> _Host:
        challenge = self._random.getrandbits(32)
        return _Host(peer, game, id, challenge, self._clock.seconds())

    def _keep(self, table: FairTable[_Key, _Host], key: _Key, host: _Host) -> None:
        for evicted, _ in table.put(key, host, host.peer.origin):
            self._forget(evicted)

    def _forget(self, key: _Key) -> None:
        self._unproven.pop(key)
        self._proven.pop(key)
        self._due.discard(key)
        self._saved.delete(key)

    # Across restarts

    def _save(self, key: _Key) -> None:
        if host := self._proven.get(key):
            game = {
                name: value.decode("latin-1") if isinstance(value, bytes) else value
                for name, value in attrs.asdict(host.game).items()
            }
            where = [*host.peer.socket, host.peer.local]
            self._saved.put(key, {"peer": where, "game": game})

    def _restore(self, name: str, record: Any, deadline: None) -> None:
        """Go on asking a host. If its listing is gone or going, it is withheld."""
        fields = record["game"]
        for each in ("game", "netname", "version", "status"):
            fields[each] = fields[each].encode("latin-1")
        if (peer := self._server.peer_at(*record["peer"])) is None:
            self._saved.delete(name)
            return
        game = Game(**fields)
        id = self._registry.lookup(PROTOCOL, *peer.socket, describe(game, peer).key)
        judged_by = self._clock.seconds() + (_MISSES + 1) * self._interval
        if not id or (self._registry.deadline(id) or 0) <= judged_by:
            id = 0
            self._server.explain(peer, "announcement", WITHHELD, self._minutes)
        key = _key(game, peer)
        self._keep(self._proven, key, self._new_host(peer, game, id))
        delay = self._random.uniform(0, self._interval)
        self._due.set(key, self._clock.seconds() + delay)


def can_be_asked(game: Game) -> bool:
    """Say whether a game is BomberClone, announced from the port that it plays on."""
    return game.port is None and game.game.lower() == b"bomberclone"


def _key(game: Game, peer: Peer) -> _Key:
    return peer.socket, game.netname[: probe_wire.NAME_BYTES]
