"""The Potato server: every message and every tick is decided here."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from gamelobby import __version__
from gamelobby._lobby import Lobby
from gamelobby.errors import CommandError
from gamelobby.interfaces import Health
from gamelobby.levels._archive import fold
from gamelobby.net import DatagramServer, Peer
from gamelobby.net._address import Network, join_host_port, within
from gamelobby.net._journal import Reason
from gamelobby.net._timing import Periodic
from gamelobby.net._view import HOSTED
from gamelobby.potato import _wire as wire
from gamelobby.potato._roster import Roster
from gamelobby.potato._rotation import Rotation
from gamelobby.potato._round import Round
from gamelobby.potato._seats import MAX_WAITING, Client, Seats
from gamelobby.potato._settings import PotatoSettings
from gamelobby.potato._ticker import Ticker
from gamelobby.potato._world import IWorld
from gamelobby.registry import Listing

# Frames that an unproven peer may save up.
_MAX_CREDIT = 60
_CHORE_SECONDS = 0.25
# Short, so that other nodes drop the game soon after this one dies.
_LISTING_SECONDS = 25
_RENEW_SECONDS = 10
# With this many playing, ticks take so much of the time that the port's usual
# slices would not keep up with their input.
_CROWD = 64

_PING = wire.Command.PING.value
# Nearly all traffic. Making messages of these frames would be a third of their cost.
_ROUTINE = (wire.Command.CONTROLLER.value, _PING)

FULL = Reason("server-full", "not seated: the server is full", "Try again later.")
CROWDED = Reason(
    "too-many-players",
    "not seated: too many players from this address",
    "Ask the operator to trust this address, or to raise --potato-max-address-players.",
)


class PotatoServer(DatagramServer[bytes]):
    """It ticks only while it has clients, and has a round only then."""

    name = "potato"

    def __init__(self, lobby: Lobby, settings: PotatoSettings, world: IWorld) -> None:
        super().__init__(lobby)
        self._settings = settings
        self._world = world
        self._registry = lobby.registry
        self._library = lobby.levels
        self._rotation = Rotation(lobby.reactor, lobby.levels, world, settings.level)
        self._seats = Seats()
        self._roster = Roster(self._tell)
        self._ticker = Ticker(lobby.reactor, settings.rate, self._tick)
        self._renewal = Periodic(lobby.reactor, _RENEW_SECONDS, self._publish)
        self._round: Round | None = None
        self._chores_due = 0.0
        self._broken = False

    def startProtocol(self) -> None:
        self._renewal.start(now=True)

    def stopProtocol(self) -> None:
        # The listing is left to expire, so that a restart keeps its id.
        self._renewal.stop()
        self._close("the server is shutting down")

    # Messages

    def decode(self, datagram: bytes) -> bytes:
        if self._settings.no_checksum:
            return wire.seal(wire.checked(datagram, verify=False)[:-1])
        return wire.checked(datagram)

    def handle(self, message: bytes, peer: Peer) -> bool:
        command = message[0]
        said = None if command in _ROUTINE else wire.decode(message, verify=False)
        client = self._seats.by_socket.get(peer._socket)
        if client is not None:
            client.heard_at = self._ticker.now
            if not client.proven:
                self._earn(client, command)
        if said is not None:
            return self._converse(client, said, peer)
        if command == _PING:
            self.send(peer, wire.pong(message))
            return True
        round = self._round
        if client is None or round is None or client.id not in round.playing:
            return False
        # If the world chokes on this, the datagram fails and the round goes on.
        round.match.control(client.id, message[wire.DATA], message[wire.COUNT])
        return True

    def _converse(
        self, client: Client | None, message: wire.Message, peer: Peer
    ) -> bool:
        with self._world_at_work():
            match message:
                case wire.Connect(nick):
                    self._connect(client, peer, nick)
                case wire.Pong(data) if client:
                    if not client.proven and data == client.challenge:
                        self._prove(client)
                case wire.Ready(_, level) if client:
                    self._ready(client, level)
                case wire.Quit() if client:
                    self._drop(client)
                case _:
                    return False
        return True

    def _earn(self, client: Client, command: int) -> None:
        # A PING's own PONG is paid for out of what it earns.
        earned = self._settings.unproven_ratio - (command == _PING)
        client.credit = min(client.credit + earned, _MAX_CREDIT)
        overdue = self._ticker.now - client.pinged_at >= _CHORE_SECONDS
        if command == wire.Command.READY or (overdue and command in _ROUTINE):
            self._ping(client)

    def _connect(self, client: Client | None, peer: Peer, nick: str) -> None:
        if client is None:
            if goodbye := self._refusal(peer):
                self.send(peer, wire.encode(wire.Quit(goodbye)))
                return
            client = self._seats.enter(peer, nick, self._ticker.now)
            client.credit = self._settings.unproven_ratio
            client.begin_loading(self._ticker.now)
            if self._round is None:
                self._start_round()
            if peer._source.trusted:
                self._prove(client)
            elif len(self._seats.waiting) > MAX_WAITING:
                self._drop(next(iter(self._seats.waiting.values())))
        client.peer = peer
        self._tell(client, wire.encode(wire.Accept(client.nick, client.id)))
        self._send_level(client)
        self._ping(client)

    def _refusal(self, peer: Peer) -> str | None:
        source, settings = peer._source, self._settings
        neighbours = 0 if source.trusted else self._seats.proven_at[source.origin]
        if self._seats.proven >= settings.max_players:
            reason = FULL
        elif neighbours >= settings.max_address_players:
            reason = CROWDED
        else:
            return None
        self._refuse(peer, "CONNECT", reason)
        return reason.outcome.removeprefix("not seated: ")

    def _prove(self, client: Client) -> None:
        if goodbye := self._refusal(client.peer):
            self._drop(client, goodbye)
            return
        self._seats.prove(client)
        overfull = len(self._seats.seated) > self._settings.max_players
        if overfull and (borrower := self._seats.borrower()):
            self._drop(borrower, "the seat went to a player who answered PING")
        self._play(client)
        self._publish()

    def _ready(self, client: Client, level: str) -> None:
        assert self._round is not None
        if level and fold(level) != fold(self._round.level.name):
            self._send_level(client)
        elif level and client.outdated:
            client.outdated = False
            self._send_level(client)
        elif client.id in self._round.playing:
            self._roster.restate(client, self._round.playing.values(), self._ticker.now)
        else:
            client.ready = True
            free = len(self._seats.seated) < self._settings.max_players
            if free and not client.proven:
                self._seats.seat(client)
            self._play(client)

    def _play(self, client: Client) -> None:
        assert self._round is not None
        playing, seated = self._round.playing, self._seats.seated
        if client.ready and client.id in seated and client.id not in playing:
            self._roster.joined(client, playing.values())
            self._round.join(client)

    def _drop(self, client: Client, reason: str | None = None) -> None:
        assert self._round is not None
        if reason:
            self._tell(client, wire.encode(wire.Quit(reason)))
        self._seats.remove(client)
        self._roster.left(client, self._ticker.now)
        self._round.leave(client)
        if not self._seats:
            self._close()
        if client.proven:
            self._publish()

    def _evict(self, network: Network) -> None:
        with self._world_at_work():
            for client in self._seats:
                if within(client.peer.host, network):
                    self._drop(client, "this address is banned")

    def _tell(self, client: Client, frame: bytes) -> bool:
        if not client.proven:
            if not client.credit:
                return False
            client.credit -= 1
        self.send(client.peer, frame)
        return True

    def _ping(self, client: Client) -> None:
        if self._tell(client, wire.encode(wire.Ping(client.challenge))):
            client.pinged_at = self._ticker.now

    def _send_level(self, client: Client) -> None:
        assert self._round is not None
        self._tell(client, self._round.level_frame)

    # Rounds

    @contextmanager
    def _world_at_work(self) -> Iterator[None]:
        """After an error the match cannot be trusted, so it ends for everyone."""
        try:
            yield
        except Exception:
            self._faults.report(f"running the world {self._world.name}")
            self._close("the game failed")
            self._rotation.advance()
            self._publish()

    def _start_round(self) -> None:
        level, loaded = self._rotation.current
        self._broken = True
        match = self._world.start(loaded)
        self._broken = False
        frame = self._rotation.level_frame(level, self._port_number())
        self._round = Round(self._world.name, level, frame, match)
        self._library.pinned = level
        self._ticker.start()

    def _change_level(self) -> None:
        if self._round is not None:
            old, new = self._round.level, self._rotation.current.level
            replaced = fold(old.name) == fold(new.name) and old.sha256 != new.sha256
            self._start_round()
            self._roster.new_round()
            for client in self._seats:
                client.outdated = replaced
                client.begin_loading(self._ticker.now)
                self._send_level(client)
        self._publish()

    def _close(self, reason: str = "") -> None:
        """Send everyone away, without calling the world."""
        for client in self._seats:
            self._tell(client, wire.encode(wire.Quit(reason)))
            self._seats.remove(client)
        self._roster = Roster(self._tell)
        self._round = self._library.pinned = None
        self._ticker.stop()
        for port in self._ports:
            port.busy = False

    def _tick(self, steps: int) -> None:
        crowded = len(self._seats.seated) >= _CROWD
        for port in self._ports:
            port.busy = crowded
            if crowded:
                port.read(self._ticker.step / 2)
        with self._world_at_work():
            if self._ticker.now >= self._chores_due:
                self._chores_due = self._ticker.now + _CHORE_SECONDS
                for client in self._seats:
                    self._look_after(client, self._ticker.now)
            if (round := self._round) is None:
                return
            round.step(steps, self._ticker.step)
            self._roster.flush()
            for client, frame in round.states():
                self._tell(client, frame)
            if round.is_over(self._settings.round):
                self._rotation.advance()
                self._change_level()

    def _look_after(self, client: Client, now: float) -> None:
        if lapse := client.lapse(now, self._settings):
            self._drop(client, lapse)
            return
        if client.is_owed_ping(now, self._settings):
            self._ping(client)
        if client.is_owed_level(now):
            self._send_level(client)

    # For the list and the operator

    def _level_name(self) -> str:
        return (self._round or self._rotation.current).level.name

    def _publish(self) -> None:
        listing = Listing(
            protocol=self.name,
            host=HOSTED,
            port=self._port_number(),
            game=(self._world.game or "Potato").encode(),
            name=self._settings.name.encode(),
            version=__version__.encode(),
            status=self._level_name().encode(),
            players=self._seats.proven,
            max_players=self._settings.max_players,
            verified=True,
            details={"world": self._world.name, "level": self._level_name()},
        )
        self._registry.publish(listing, _LISTING_SECONDS)

    def health(self) -> Health:
        return Health("down", "the world cannot start") if self._broken else Health()

    def metrics(self) -> Iterable[Metric]:
        yield GaugeMetricFamily(
            "gamelobby_potato_players", "Clients with a seat.", len(self._seats.seated)
        )
        yield from self._ticker.lateness.collect()

    def reconfigure(self, settings: PotatoSettings) -> None:
        self._rotation.set_names(settings.level)
        self._settings = settings
        self._publish()

    def commands(self) -> Mapping[str, Callable[..., str]]:
        return {"status": self._status, "kick": self._kick, "level": self._level}

    def _status(self) -> str:
        players = [
            f"player {c.id}: {c.nick} at {join_host_port(c.peer.host, c.peer.port)}"
            + ("" if c.ready else ", loading")
            for c in self._seats.seated.values()
        ]
        return "\n".join([f"level {self._level_name()}", *players])

    def _kick(self, id: str) -> str:
        client = next((each for each in self._seats if str(each.id) == id), None)
        if client is None:
            raise CommandError(f"there is no player {id}")
        with self._world_at_work():
            self._drop(client, "kicked by the operator")
        return f"kicked {client.nick}"

    def _level(self, name: str) -> str:
        self._rotation.choose(name)
        with self._world_at_work():
            self._change_level()
        return f"the level is now {self._level_name()}"
