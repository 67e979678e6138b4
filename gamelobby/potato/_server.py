"""The Potato server: the port, the tick and the listing."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from gamelobby import __version__
from gamelobby.interfaces import Health, ILobby
from gamelobby.net import DatagramServer, Network, Peer, within
from gamelobby.potato import _reasons as reasons
from gamelobby.potato import _session_wire as session
from gamelobby.potato import _wire as wire
from gamelobby.potato._author import Room
from gamelobby.potato._client import Client, State
from gamelobby.potato._clients import Clients
from gamelobby.potato._commands import Commands, Drain, describe_room
from gamelobby.potato._door import Door
from gamelobby.potato._room import CHORE_SECONDS, SHUTTING_DOWN
from gamelobby.potato._rooms import Rooms
from gamelobby.potato._session_wire import FROM_CLIENT, HEAD_BYTES, PIECE, TOKEN
from gamelobby.potato._settings import PotatoSettings
from gamelobby.potato._ticker import Ticker, Turns
from gamelobby.potato._world import (
    World,
    checked_world,
    find_world,
    has_sessions,
    settings_class,
)
from gamelobby.registry import HOSTED, Listing
from gamelobby.tools import Periodic

# The listing's life is short, so that other nodes drop it soon after this one dies.
_LISTING_SECONDS = 25
_RENEW_SECONDS = 10
_MAX_LISTED_PLAYERS = 65535
# With this many players, being woken for each input costs more than handling it.
_CROWD = 64
# The longest that the port is read between two turns of rooms.
_CATCH_UP_SECONDS = 0.001

# These are looked up for every datagram, and an enum's members are slow to find.
_PING = wire.Command.PING.value
_CONTROLLER = wire.Command.CONTROLLER.value
_ROUTINE = (_CONTROLLER, _PING)
_PLAYING = State.PLAYING


class PotatoServer(DatagramServer[bytes]):
    """
    The Potato game server.

    It passes each datagram to the room of the client that sent it, steps the rooms
    while any is open, and keeps the game on the lists. Run it with
    ``lobby.listen(server, port)``, or with ``reactor.listenUDP``.

    :param world: The rules. By default, they are those that the settings name.
    :raises ConfigError: If the world cannot be found, or cannot play the levels.
    """

    name = "potato"

    def __init__(
        self,
        lobby: ILobby,
        settings: PotatoSettings | None = None,
        world: World | None = None,
    ) -> None:
        super().__init__(lobby)
        settings = settings or PotatoSettings()
        world = find_world(settings.world) if world is None else checked_world(world)
        self._lobby = lobby
        self._world = world
        self._seconds: Callable[[], float] = lobby.reactor.seconds
        self._ticker = Ticker(lobby.reactor, settings.rate, self._tick)
        self._turns = Turns(lobby.reactor, self._ticker.max_steps, self._catch_up)
        self._clients = Clients(lobby, self.send)
        self._rooms = Rooms(
            lobby,
            self._with_world_settings(settings),
            world,
            self._clients,
            self._ticker,
            self._port,
            self._publish,
        )
        self._door = Door(self, self._rooms)
        self._drain = Drain(self._rooms)
        self._renewal = Periodic(lobby.reactor, _RENEW_SECONDS, self._publish)
        self._listed = False

    @property
    def rooms(self) -> list[Room]:
        """The open rooms, private ones included, oldest first."""
        return [room.face for room in self._rooms]

    def describe_rooms(self) -> Mapping[str, Any]:
        """Return the public rooms, as ``/api/rooms`` gives them."""
        return {"rooms": [describe_room(room) for room in self._rooms.public()]}

    def startProtocol(self) -> None:
        self._listed = True
        self._renewal.start(now=True)
        self._stop_hearing_rules = self._lobby.subscribe_to_rules(
            self._door.enforce_hidden_names
        )

    def stopProtocol(self) -> None:
        # The listing is left to expire, so that a restart keeps its id.
        self._listed = False
        self._renewal.stop()
        self._stop_hearing_rules()
        self._rooms.close_all(SHUTTING_DOWN)
        self._clients.stop()
        self._drain.stop()
        self._rest()

    # Datagrams

    def decode(self, datagram: bytes) -> bytes:
        # Most datagrams are inputs and PINGs, and making messages of those would be a
        # third of their cost. So a datagram is only checked here.
        if datagram and datagram[0] == FROM_CLIENT:
            return session.checked(datagram)
        if self._rooms.settings.no_checksum:
            return wire.seal(wire.checked(datagram, verify=False)[:-1])
        return wire.checked(datagram)

    def handle(self, message: bytes, peer: Peer) -> bool:
        if message[0] != FROM_CLIENT:
            return self._handle_frame(message, peer)
        client = self._clients.by_token.get(message[TOKEN])
        if client is None:
            self.send(peer, session.unknown_token(message))
            return False
        if client.peer is not peer and not self._has_moved(client, peer, message):
            return True
        assert client.channel is not None
        # A datagram that starts with a piece holds nothing else, and the channel needs
        # no time for that. So most datagrams are spared a reading of the clock.
        now = 0.0 if message[HEAD_BYTES] == PIECE else self._seconds()
        data = client.channel.receive(message, now)
        client.heard_at = self._ticker.now
        if client.state is not _PLAYING:
            client.confirmed = True
            if client.state is State.AWAY:
                client.room.welcome_back(client)
        elif data and (round := client.room.round):
            # If the world chokes on this, the datagram fails and the round goes on.
            padded = data[1:].ljust(wire.DATA_BYTES, b"\0")
            round.match.control(client.id, padded, data[0])
        return True

    def _has_moved(self, client: Client, peer: Peer, datagram: bytes) -> bool:
        """Say whether a session is now at *peer*. If not yet, ask it for proof."""
        assert client.channel is not None
        if client.peer == peer:
            client.peer = peer  # The way back to it may have changed.
            return True
        challenge = self._clients.challenge_at(client, peer)
        for chunk in session.decode_chunks(datagram):
            if isinstance(chunk, session.Pong) and chunk.value == challenge:
                self._door.check_move(client, peer)
                return True
        self.send(peer, client.channel.challenge(challenge))
        return False

    def _handle_frame(self, frame: bytes, peer: Peer) -> bool:
        command = frame[0]
        message = None if command in _ROUTINE else wire.decode(frame, verify=False)
        client = self._clients.by_socket.get(peer.socket)
        if client is not None:
            client.heard_at = self._ticker.now
            if not client.proven and not isinstance(message, wire.Connect):
                self._earn(client, command)
        if command == _PING:
            self.send(peer, wire.pong(frame))
            return True
        match message:
            case None if client and client.state is _PLAYING and client.room.round:
                control = client.room.round.match.control
                control(client.id, frame[wire.DATA], frame[wire.COUNT])
            case wire.Connect():
                self._door.hear_connect(peer, message, frame)
            case wire.Pong(data):
                return self._door.hear_pong(peer, data)
            case wire.Ready(_, level) if client:
                client.room.hear_ready(client, level)
            case wire.Quit() if client:
                client.room.drop(client, "quit", silently=True)
            case _:
                return False
        return True

    def _earn(self, client: Client, command: int) -> None:
        """Credit an unproven client for a frame, and PING it again if that is due."""
        # A PING's own PONG is paid for out of what it earns.
        client.earn(self._rooms.settings.unproven_ratio - (command == _PING))
        now = self._ticker.now
        overdue = now - client.pinged_at >= CHORE_SECONDS
        if command == wire.Command.READY or (overdue and command in _ROUTINE):
            client.ping(now, self._seconds())

    def range_banned(self, network: Network) -> None:
        for client in self._clients.in_rooms():
            if client.state is not State.GONE and within(client.peer.host, network):
                client.room.drop(client, "this address is banned")

    # The tick

    def _tick(self, steps: int) -> None:
        if not len(self._rooms):
            self._rest()
            return
        crowded = self._clients.proven >= _CROWD
        self.gather_datagrams(crowded)
        # This gives the game a share of a busy core, beyond its port's own slice.
        self.read_datagrams(self._ticker.step / (2 if crowded else 5))
        self._turns.give(self._rooms, steps)

    def _catch_up(self) -> None:
        """Read the port, so that a PONG need not wait for the rest of a long tick."""
        self.read_datagrams(_CATCH_UP_SECONDS)

    def _rest(self) -> None:
        self._ticker.stop()
        self._turns.stop()
        self.gather_datagrams(False)

    # The lists and the operator

    def _port(self) -> int:
        port: int = self.transport.getHost().port
        return port

    def _publish(self) -> None:
        if not self._listed:
            return
        rooms, world, registry = self._rooms, self._world, self._lobby.registry
        settings, level = rooms.settings, rooms.level_name()
        version = getattr(world, "version", "") if has_sessions(world) else ""
        listing = Listing(
            protocol=self.name,
            host=HOSTED,
            port=self._port(),
            game=(world.game or "Potato").encode(),
            name=settings.name.encode(),
            version=(version or __version__).encode(),
            status=level.encode(),
            players=min(self._clients.proven, _MAX_LISTED_PLAYERS),
            max_players=min(settings.rooms * settings.max_players, _MAX_LISTED_PLAYERS),
            verified=True,
            details={"world": world.name, "level": level},
        )
        if not rooms.draining:
            registry.publish(listing, _LISTING_SECONDS)
        elif (id := registry.find(listing)) is not None:
            registry.withdraw(id, reasons.DRAINED)

    def _with_world_settings(self, settings: PotatoSettings) -> PotatoSettings:
        """Give the world's own settings their defaults, if a program left them out."""
        own = settings_class(self._world)
        if own and settings.world_settings is None:
            return attrs.evolve(settings, world_settings=own())
        return settings

    def reconfigure(self, settings: PotatoSettings) -> None:
        self._rooms.catalogue.set_names(settings.level)
        self._rooms.settings = self._with_world_settings(settings)
        self._publish()

    def health(self) -> Health:
        return self._rooms.health()

    def metrics(self) -> Iterable[Metric]:
        rooms = self._rooms
        seated = [client for room in rooms for client in room.seated.values()]
        for name, help, value in (
            ("players", "Clients with a seat.", len(seated)),
            (
                "away_players",
                "Players whose seat is held.",
                sum(client.state is State.AWAY for client in seated),
            ),
            ("rooms", "Open rooms.", len(rooms)),
        ):
            yield GaugeMetricFamily(f"gamelobby_potato_{name}", help, value)
        yield CounterMetricFamily(
            "gamelobby_potato_aborted_rounds",
            "Rounds that an error in the world ended.",
            rooms.aborted,
        )
        yield from self._ticker.lateness.collect()

    def commands(self) -> Mapping[str, Callable[..., Any]]:
        return Commands(self._rooms, self._drain).by_name()
