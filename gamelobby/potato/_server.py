"""The Potato server: its port, its links, and the rooms behind them."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from twisted.web.resource import IResource

from gamelobby.interfaces import Health, ILobby
from gamelobby.net import DatagramServer, Peer, Ranges
from gamelobby.potato import _session as session
from gamelobby.potato import _wire as wire
from gamelobby.potato._author import Room, World
from gamelobby.potato._rooms import Commands, Door, Drain, Game, Publisher, Rooms
from gamelobby.potato._session import ANSWER, FROM_CLIENT, TOKEN
from gamelobby.potato._settings import PotatoSettings
from gamelobby.potato._udp import PlainLinks, SessionLinks
from gamelobby.potato._websocket import (
    ClientScript,
    GamePages,
    UpgradeResource,
    WebSocketLinks,
)
from gamelobby.potato._world import adapt, find_world

# With this many players, being woken for each input costs more than handling it.
_CROWD = 64
# The longest that the port is read between two turns of rooms.
_CATCH_UP_SECONDS = 0.001
_SESSION = (FROM_CLIENT, ANSWER)
_ROUTINE = (wire.Command.CONTROLLER.value, wire.Command.PING.value)


class PotatoServer(DatagramServer[bytes]):
    """
    The Potato game server.

    It passes each datagram to its link, steps the rooms while any is open, and keeps
    the game on the lists. Run it with ``lobby.listen(server, port)``, or with
    ``reactor.listenUDP``. For browsers, also mount its :meth:`resources`.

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
        adapted = adapt(find_world(settings.world) if world is None else world)
        self._game = game = Game(lobby, adapted, settings, self._tick)
        self._rooms = Rooms(game, self._catch_up)
        self._publisher = Publisher(self._rooms)
        self._drain = Drain(self._rooms)
        self._door = Door(self._rooms, self._publisher, self.explain)
        self._plain = PlainLinks(self, self._door)
        self._sessions = SessionLinks(self, self._door)
        self._websockets = WebSocketLinks(self, self._door)

    @property
    def rooms(self) -> list[Room]:
        """The open rooms, private ones included, oldest first."""
        return [room.face for room in self._rooms]

    def describe_rooms(self) -> Mapping[str, Any]:
        """Return the public rooms, as ``/api/rooms`` gives them."""
        return self._publisher.describe_public()

    def resources(self) -> dict[str, IResource]:
        """
        Return what browsers need, by the names under which to put it beside ``levels``.

        These are ``potato``, ``gamelobby.js``, and ``play`` if the world has pages.
        """
        resources: dict[str, IResource] = {
            "potato": UpgradeResource(self._websockets.connect),
            "gamelobby.js": ClientScript(self._game.lobby),
        }
        if folder := self._game.world.web:
            resources["play"] = GamePages(self._game.lobby, folder)
        return resources

    def startProtocol(self) -> None:
        lobby = self._game.lobby
        self._stop_hearing_rules = lobby.subscribe_to_rules(
            self._door.enforce_hidden_names
        )
        self._game.world.configure(self._game.settings.world_settings)
        self._game.world.prepare(lobby.reactor)
        self._publisher.start(self.transport.getHost().port)

    def stopProtocol(self) -> None:
        self._publisher.stop()
        self._stop_hearing_rules()
        self._door.stop()
        self._rooms.stop()
        self._plain.stop()
        self._game.unseated.stop()
        self._drain.stop()
        self._rest()

    # Datagrams

    def decode(self, datagram: bytes) -> bytes:
        # Most datagrams are inputs and PINGs, and making messages of those would be a
        # third of their cost. So a datagram is only checked here.
        if datagram and datagram[0] in _SESSION:
            return session.checked(datagram)
        if self._game.settings.no_checksum:
            return wire.seal(wire.checked(datagram, verify=False)[:-1])
        return wire.checked(datagram)

    def handle(self, message: bytes, peer: Peer) -> bool:
        if (kind := message[0]) == FROM_CLIENT:
            if link := self._sessions.by_token.get(message[TOKEN]):
                return link.hear(message, peer)
            self.send(peer, session.unknown_token(message))
            return False
        if kind in _ROUTINE:
            return self._plain.hear_routine(message, peer)
        if kind == ANSWER:
            return self._sessions.hear_answer(message, peer)
        frame = wire.decode(message, verify=False)
        if isinstance(frame, wire.Connect) and frame.secure:
            self._sessions.hear_connect(peer)
            return True
        return self._plain.hear(frame, peer)

    def ranges_banned(self, ranges: Ranges[Any]) -> None:
        self._door.enforce_bans(ranges)

    # The tick

    def _tick(self, steps: int) -> None:
        if not len(self._rooms):
            self._rest()
            return
        self._game.crowded = crowded = self._rooms.count_players() >= _CROWD
        self.gather_datagrams(crowded)
        # This gives the game a share of a busy core, beyond its port's own slice.
        self.read_datagrams(self._game.ticker.step / (2 if crowded else 5))
        self._rooms.tick(steps)

    def _catch_up(self) -> None:
        """Read the port, so that a PONG need not wait for the rest of a long tick."""
        self.read_datagrams(_CATCH_UP_SECONDS)

    def _rest(self) -> None:
        self._game.ticker.stop()
        self.gather_datagrams(False)

    # The operator

    def reconfigure(self, settings: PotatoSettings) -> None:
        self._game.reconfigure(settings)

    def health(self) -> Health:
        return self._rooms.health()

    def metrics(self) -> Iterable[Metric]:
        seats = [seat for _, seat in self._rooms.seats()]
        away = sum(seat.away for seat in seats)
        for name, help, value in (
            ("players", "Players with a seat.", len(seats)),
            ("away_players", "Players whose seat is held.", away),
            ("rooms", "Open rooms.", len(self._rooms)),
        ):
            yield GaugeMetricFamily(f"gamelobby_potato_{name}", help, value)
        links = GaugeMetricFamily(
            "gamelobby_potato_links", "Players with a seat, by link.", labels=["link"]
        )
        kinds = Counter(seat.link.kind for seat in seats)
        for kind in ("plain", "session", "websocket"):
            links.add_metric([kind], kinds[kind])
        yield links
        websockets = CounterMetricFamily(
            "gamelobby_potato_websockets", "WebSocket connections.", labels=["outcome"]
        )
        for outcome in ("opened", "refused", "resumed", "malformed"):
            websockets.add_metric([outcome], self._websockets.counts[outcome])
        yield websockets
        yield CounterMetricFamily(
            "gamelobby_potato_aborted_rounds",
            "Rounds that an error in the world ended.",
            self._game.health.aborted,
        )
        yield from self._game.ticker.lateness.collect()

    def commands(self) -> Mapping[str, Callable[..., Any]]:
        return Commands(self._rooms, self._publisher, self._drain).by_name()
