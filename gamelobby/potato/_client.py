"""The player's side of Potato."""

import secrets
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from twisted.internet.defer import CancelledError, Deferred, maybeDeferred

from gamelobby._text import printable
from gamelobby.errors import Disconnected, Unreachable
from gamelobby.levels import Level, LevelCache
from gamelobby.levels._archive import check_name, level_url
from gamelobby.net._address import join_host_port
from gamelobby.net._client import ClientSocket
from gamelobby.net._timing import Periodic
from gamelobby.potato import _wire as wire

_RETRY_SECONDS = 0.5
# A READY from someone who is playing draws the roster, which repairs any loss.
_ROSTER_SECONDS = 5
# A player who is missing from two such answers may have left unnoticed. The
# server soon forgets a PART, so it is then asked more often, and at last believed.
_DOUBT_SECONDS = 2 * _ROSTER_SECONDS + 1
_DOUBTFUL_ROSTER_SECONDS = 1
_GONE_SECONDS = 60
_QUIET_SECONDS = 2
_QUIT_COPIES = 3


class Player:
    """A seat in a Potato game. :func:`join` makes one."""

    #: As the server gave them.
    id: int = 0
    nick: str = ""
    #: The level, once it is loaded. ``None`` while another is on its way.
    level: Level | None = None
    #: The latest GAMESTATE on this level, padded with zeros to 253 bytes.
    state: bytes | None = None
    #: Why the game is over for this player, unless by :meth:`quit`.
    error: Exception | None = None

    def __init__(
        self,
        reactor: Any,
        cache: LevelCache,
        levels_url: str | None,
        rate: float,
        timeout: float,
        on_level: Callable[[Level], object],
        on_state: Callable[[bytes], object],
        progress: Callable[[int, int | None], object],
    ) -> None:
        #: The other players' nicks, by id.
        self.roster: dict[int, str] = {}
        self._reactor = reactor
        self._cache = cache
        self._levels_url = levels_url
        self._timeout = timeout
        self._on_level = on_level
        self._on_state = on_state
        self._progress = progress
        self._socket = ClientSocket(reactor, wire.decode, self._heard)
        self._chores = Periodic(reactor, _RETRY_SECONDS, self._do_chores)
        self._steering = Periodic(reactor, 1 / rate, self._send_controls)
        self._server = ("", 0)
        self._controls: bytes | None = None
        self._wanted: wire.Level | None = None
        self._loading: Deferred[None] | None = None
        self._level_repeated = False
        # Ids are never reused, so a JOIN that arrives after its PART is stale.
        self._parted: deque[int] = deque(maxlen=256)
        # Counted in chores, which a step of the clock does not disturb.
        self._quiet = self._since_ready = 0.0
        self._unmentioned: dict[int, float] = {}
        self._over = False
        self._waiters: list[Deferred[None]] = []

    @property
    def playing(self) -> bool:
        """Whether the level is loaded and its state is arriving."""
        return self.state is not None and not self._over

    def control(self, data: bytes, count: int = 1) -> None:
        """
        Set the controls. They are sent at a fixed rate until they are set again.

        :param count: The frame's argument count, which the world is told.
        :raises ValueError: If *data* has more than 253 bytes.
        """
        self._controls = wire.encode(wire.Controller(data, count))

    async def until_playing(self) -> None:
        """Wait for the current level's first state. Raises as :meth:`until_over`."""
        while not self.playing and not self._over:
            await self._change()
        if self._over:
            raise self.error or Disconnected("this player has quit")

    async def until_over(self) -> None:
        """
        Wait for the end. It returns after :meth:`quit`, and otherwise raises.

        :raises Disconnected: With the reason that the server gave.
        :raises Unreachable: If the server, or its web server, went silent.
        :raises LevelError: If a level could not be had.
        """
        while not self._over:
            await self._change()
        await self._closed()
        if self.error:
            raise self.error

    async def quit(self) -> None:
        """Leave the game."""
        self._end(None)
        await self._closed()

    async def _closed(self) -> None:
        while self._socket.transport is not None:
            await self._change()

    def _change(self) -> Deferred[None]:
        self._waiters.append(Deferred())
        return self._waiters[-1]

    def _notify(self, ignored: object = None) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.called:
                waiter.callback(None)

    def _send(self, message: wire.Message) -> None:
        self._socket.send(wire.encode(message))

    def _end(self, error: Exception | None, *, tell_server: bool = True) -> None:
        if self._over:
            return
        self._over, self.error = True, error
        self._chores.stop()
        self._steering.stop()
        self._stop_loading()
        for _ in range(_QUIT_COPIES if tell_server else 0):
            self._send(wire.Quit())
        self._socket.close().addCallback(self._notify)
        self._socket.wake()
        self._notify()

    def _heard(self, message: wire.Message, address: object) -> None:
        # A server that has forgotten us still answers PING, so a PONG is a sign
        # of life only while nothing else is due.
        if not isinstance(message, wire.Pong) or self.level is None:
            self._quiet = 0
        match message:
            case wire.GameState(data) if self.level:
                first, self.state = self.state is None, data
                self._on_state(data)
                if first:
                    self._notify()
            case wire.Ping(data, count):
                self._send(wire.Pong(data, count))
            case wire.Accept(nick, id) if not self.id:
                self.id, self.nick = id, nick
                self._chores.start()
                self._steering.start()
                self._socket.wake()
            case wire.Level():
                self._level_named(message)
            case wire.Join(nick, id) if id != self.id and id not in self._parted:
                self.roster[id], self._unmentioned[id] = nick, 0
            case wire.Part(id):
                self.roster.pop(id, None)
                if id not in self._parted:
                    self._parted.append(id)
            case wire.Quit(reason):
                why = printable(reason) or "the server gave no reason"
                self._end(Disconnected(why), tell_server=False)

    def _level_named(self, wanted: wire.Level) -> None:
        if wanted != self._wanted or self.playing:
            self._stop_loading()
            self._wanted, self.level, self.state = wanted, None, None
            self.roster.clear()
            self._loading = Deferred.fromCoroutine(self._load(wanted))
        elif self.level:
            self._send_ready()
        else:
            self._level_repeated = True

    def _stop_loading(self) -> None:
        loading, self._loading = self._loading, None
        if loading is not None:
            loading.cancel()

    def _url(self, level: wire.Level) -> str:
        check_name(level.name)
        host, port = self._server
        if level.where.isascii() and level.where.isdigit():
            port = int(level.where)
        elif level.where and not self._levels_url:
            return level.where
        usual = f"http://{join_host_port(host, port)}/levels"
        return level_url(self._levels_url or usual, level.name)

    async def _load(self, wanted: wire.Level) -> None:
        try:
            # A LEVEL that looks like a repeat may be a new round on a new
            # version, so the download that it interrupted is checked again.
            previous = None
            while True:
                self._level_repeated = False
                level = await self._cache.fetch(
                    self._url(wanted), progress=self._progress
                )
                if not self._level_repeated or level.sha256 == previous:
                    break
                previous = level.sha256
            await maybeDeferred(self._on_level, level)
        except CancelledError:
            return
        except Exception as error:
            self._loading = None
            self._end(error)
        else:
            self.level, self._quiet = level, 0
            self._send_ready()

    def _send_ready(self) -> None:
        assert self._wanted is not None
        self._since_ready = 0
        self._send(wire.Ready(self.nick[:32], self._wanted.name))

    def _send_controls(self) -> None:
        if self._controls and self.playing:
            self._socket.send(self._controls)

    def _age_roster(self) -> float:
        """Return how often to ask for the roster."""
        ages = {id: self._unmentioned.get(id, 0) + _RETRY_SECONDS for id in self.roster}
        self._unmentioned = ages
        for id, age in ages.items():
            if age > _GONE_SECONDS:
                del self.roster[id]
        in_doubt = any(age > _DOUBT_SECONDS for age in ages.values())
        return _DOUBTFUL_ROSTER_SECONDS if in_doubt else _ROSTER_SECONDS

    def _do_chores(self) -> None:
        self._quiet += _RETRY_SECONDS
        self._since_ready += _RETRY_SECONDS
        interval = self._age_roster() if self.playing else 0
        if self._quiet > self._timeout:
            self._end(Unreachable(f"{join_host_port(*self._server)} went silent"))
        elif self.level and self._since_ready >= interval:
            self._send_ready()
        elif self._quiet >= _QUIET_SECONDS:
            self._send(wire.Ping(secrets.token_bytes(8)))


async def join(
    reactor: Any,
    host: str,
    port: int = wire.DEFAULT_PORT,
    *,
    nick: str,
    cache: LevelCache | None = None,
    levels_url: str | None = None,
    on_level: Callable[[Level], object] = lambda level: None,
    on_state: Callable[[bytes], object] = lambda state: None,
    progress: Callable[[int, int | None], object] = lambda done, total: None,
    rate: float = 60,
    timeout: float = 15,
) -> Player:
    """
    Join a game, and return once it has accepted. Levels then load by themselves.

    :param levels_url: The folder that holds ``NAME.zip``, overriding the server.
    :param on_level: Called with each level before READY is sent. It may be async.
    :param on_state: Called with each GAMESTATE.
    :param progress: As for :meth:`.LevelCache.fetch`.
    :param rate: CONTROLLERs a second.
    :param timeout: Seconds of silence after which to give up, now or later.
    :raises Disconnected: If the server refuses.
    :raises Unreachable: If it does not answer.
    """
    cache = cache or LevelCache(reactor)
    player = Player(
        reactor, cache, levels_url, rate, timeout, on_level, on_state, progress
    )
    player._server = (await player._socket.connect(host, port), port)
    try:
        connect = partial(player._send, wire.Connect(nick[:32]))
        await player._socket.insist(connect, _RETRY_SECONDS, timeout)
        if player.error:
            raise player.error
    except Exception:
        await player.quit()
        raise
    return player
