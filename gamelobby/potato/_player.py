"""The player's side of Potato."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import attrs
from twisted.internet.defer import CancelledError, Deferred, maybeDeferred
from twisted.logger import Logger

from gamelobby.errors import (
    Disconnected,
    GamelobbyError,
    MalformedDatagram,
    Unreachable,
)
from gamelobby.levels import Level, LevelCache, check_level_name, level_url
from gamelobby.net import ClientSocket, join_host_port
from gamelobby.potato import _session_wire as session
from gamelobby.potato import _wire as wire
from gamelobby.potato._lines import (
    CHORE_SECONDS,
    Doubt,
    Load,
    News,
    PlainLine,
    SessionLine,
    send_quit,
)
from gamelobby.text import printable
from gamelobby.tools import Faults, Periodic, randomness

_log = Logger()

_CONNECT_SECONDS = 0.5
_ATTEMPT_BYTES = 4


@attrs.frozen
class _Wishes:
    """The arguments of :func:`join` that matter after the joining."""

    cache: LevelCache
    levels_url: str | None
    on_level: Callable[[Level], object]
    on_state: Callable[[bytes], object]
    on_message: Callable[[bytes], object]
    progress: Callable[[int, int | None], object]
    rate: float
    timeout: float


class Player:
    """A seat in a Potato game. :func:`join` makes one."""

    #: Its id and its nick, as the server gave them.
    id: int = 0
    nick: str = ""
    #: Its room's code. It is ``None`` on a server of release 0.1.
    room: str | None = None
    #: The level, once it is loaded. ``None`` while another is on its way.
    level: Level | None = None
    #: The latest state on this level. Without a session, zeros pad it to 253 bytes.
    state: bytes | None = None
    #: Why the game is over for this player, unless by :meth:`quit`.
    error: Exception | None = None

    def __init__(
        self,
        reactor: Any,
        socket: ClientSocket[bytes],
        accept: wire.Accept,
        wishes: _Wishes,
    ) -> None:
        self.id, self.nick, self.room = accept.id, accept.nick, accept.room or None
        #: The other players' nicks, by id.
        self.roster: dict[int, str] = {}
        self._socket = socket
        self._wishes = wishes
        self._line: PlainLine | SessionLine
        if token := _token(accept):
            self._line = SessionLine(reactor, socket, token, wishes.rate, self._heard)
        else:
            self._line = PlainLine(reactor, socket, accept, wishes.rate, self._heard)
        self._resume = accept.resume if token else 0
        self._loading: Deferred[None] | None = None
        self._in_doubt = self._over = self._closed = False
        self._waiters: list[Deferred[None]] = []
        self._faults = Faults(_log)
        self._chores = Periodic(reactor, CHORE_SECONDS, self._do_chores)
        self._chores.start()
        socket.deliver = self._line.hear

    @property
    def playing(self) -> bool:
        """Whether the level is loaded and its state is arriving."""
        return self.state is not None and not self._over and not self.away

    @property
    def away(self) -> bool:
        """Whether the server has gone silent, and the time to ``resume`` is running."""
        return not self._over and self._line.quiet > self._wishes.timeout

    @property
    def has_session(self) -> bool:
        """Whether the server gave it a session, which :meth:`send` needs."""
        return isinstance(self._line, SessionLine)

    @property
    def rtt(self) -> float | None:
        """The round trip to the server in seconds, once it has been measured."""
        return self._line.rtt

    def control(self, data: bytes, count: int = 1) -> None:
        """
        Set the controls. They are sent again and again until they are set anew.

        :param count: The frame's argument count, which the world is told.
        :raises ValueError: If *data* has more than 253 bytes.
        """
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"controls must be bytes, not {type(data).__name__}")
        self._line.control(bytes(data), count)

    def send(self, data: bytes) -> None:
        """
        Send a message to the room's handler. It arrives once, and in order.

        The game ends if 1 MiB of messages is waiting. After its end, this does nothing.

        :raises ValueError: If *data* has more than 16 KiB.
        :raises GamelobbyError: If there is no session.
        """
        if not isinstance(self._line, SessionLine):
            raise GamelobbyError("this game has no sessions, so it takes no messages")
        message = session.message(data)
        if not self._over and not self._line.send(message):
            self._end(Disconnected("too many messages were waiting to be sent"))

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
        await self._until_closed()
        if self.error:
            raise self.error

    async def quit(self) -> None:
        """Leave the game. Messages that were sent get up to 3 s to arrive."""
        self._end(None)
        await self._until_closed()

    async def _until_closed(self) -> None:
        while not self._closed:
            await self._change()

    def _change(self) -> Deferred[None]:
        self._waiters.append(Deferred())
        return self._waiters[-1]

    def _notify(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.called:
                waiter.callback(None)

    def _end(self, error: Exception | None, *, tell_server: bool = True) -> None:
        if self._over:
            return
        self._over, self.error = True, error
        self._chores.stop()
        self._stop_loading()
        self._line.close(self._close_socket, tell_server=tell_server)
        self._notify()

    def _close_socket(self) -> None:
        def closed(_: None) -> None:
            self._closed = True
            self._notify()

        self._socket.close().addCallback(closed)

    def _do_chores(self) -> None:
        self._line.do_chores()
        if self._line.quiet > self._wishes.timeout + self._resume:
            server = join_host_port(*self._socket.server)
            self._end(Unreachable(f"{server} went silent"))

    def _heard(self, news: News) -> None:
        match news:
            case bytes():
                self.state = news
                self._wishes.on_state(news)
                if self._waiters:
                    self._notify()
            case session.Message(data):
                try:
                    self._wishes.on_message(data)
                except Exception:
                    self._faults.report("handling a message")
            case Load():
                self._stop_loading()
                self.level = self.state = None
                self.roster.clear()
                self._loading = Deferred.fromCoroutine(self._load(news))
            case Doubt():
                self._in_doubt = True
            case wire.Join(nick, id):
                self.roster[id] = nick
            case wire.Part(id):
                self.roster.pop(id, None)
            case wire.Quit(reason):
                self._end(_disconnected(reason), tell_server=False)

    def _stop_loading(self) -> None:
        loading, self._loading = self._loading, None
        if loading is not None:
            loading.cancel()

    def _url(self, wanted: Load) -> str:
        name, where = wanted.level.name, wanted.level.where
        check_level_name(name)
        if self._wishes.levels_url:
            return level_url(self._wishes.levels_url, name)
        host, port = self._socket.server
        if where.isascii() and where.isdigit():
            port = int(where)
        elif where:
            return where
        folder = f"http://{join_host_port(host, port)}/levels"
        return level_url(folder, name, wanted.sha256)

    async def _load(self, wanted: Load) -> None:
        wishes, previous = self._wishes, None
        try:
            # A plain LEVEL that looks like a repeat may be a new round on a new
            # version, so the download that it interrupted is checked again.
            while True:
                self._in_doubt = False
                level = await wishes.cache.fetch(
                    self._url(wanted), sha256=wanted.sha256, progress=wishes.progress
                )
                if not self._in_doubt or level.sha256 == previous:
                    break
                previous = level.sha256
            await maybeDeferred(wishes.on_level, level)
        except CancelledError:
            return
        except Exception as error:
            self._loading = None
            self._end(error)
        else:
            self.level = level
            self._line.loaded()


def _disconnected(reason: str) -> Disconnected:
    return Disconnected(printable(reason) or "the server gave no reason")


def _token(accept: wire.Accept) -> bytes | None:
    try:
        token = bytes.fromhex(accept.session)
    except ValueError:
        return None
    return token if len(token) == session.TOKEN_BYTES else None


def _connect_frame(
    reactor: Any, nick: str, room: str, resume: float, options: Mapping[str, str]
) -> bytes:
    for key, value in options.items():
        if not (isinstance(key, str) and isinstance(value, str)):
            raise ValueError(f"the option {key!r} and its value must be text")
        if not key or key[0] == ":" or "=" in key or "\0" in key + value:
            raise ValueError(
                f"the option {key!r} cannot be sent: a key must not be empty, start"
                " with ':' or hold '=', and there must be no NUL"
            )
    if not 0 <= resume < math.inf:
        raise ValueError(f"resume must be a number of seconds, not {resume}")
    request = wire.Connect(
        wire.shortened(nick.strip(), wire.NICK_BYTES),
        randomness(reactor).randbytes(_ATTEMPT_BYTES).hex(),
        room.strip(),
        math.ceil(resume),
        tuple(options.items()),
    )
    if (excess := len(wire.arguments_of(request)[1]) - wire.DATA_BYTES) > 0:
        raise ValueError(f"the options are {excess} bytes too long for CONNECT")
    return wire.encode(request)


async def _knock(
    socket: ClientSocket[bytes], connect: bytes, timeout: float
) -> wire.Accept:
    """Repeat CONNECT, and answer PING, until the server accepts or refuses."""
    answers: list[wire.Accept | wire.Quit] = []

    def hear(datagram: bytes, sender: object) -> None:
        try:
            message = wire.decode(datagram)
        except MalformedDatagram:
            return
        if isinstance(message, wire.Ping):
            socket.send(wire.pong(datagram))
        elif isinstance(message, wire.Accept | wire.Quit):
            answers.append(message)
            socket.wake()

    socket.deliver = hear
    await socket.insist(lambda: socket.send(connect), _CONNECT_SECONDS, timeout)
    if isinstance(answers[0], wire.Quit):
        raise _disconnected(answers[0].reason)
    return answers[0]


async def join(
    reactor: Any,
    host: str,
    port: int = wire.DEFAULT_PORT,
    *,
    nick: str,
    room: str | None = None,
    options: Mapping[str, str] | None = None,
    resume: float = 0,
    cache: LevelCache | None = None,
    levels_url: str | None = None,
    on_level: Callable[[Level], object] = lambda level: None,
    on_state: Callable[[bytes], object] = lambda state: None,
    on_message: Callable[[bytes], object] = lambda data: None,
    progress: Callable[[int, int | None], object] = lambda done, total: None,
    rate: float = 60,
    timeout: float = 15,
) -> Player:
    """
    Join a game, and return once it has admitted us. Levels then load by themselves.

    :param room: A room's code, or :data:`NEW_PRIVATE_ROOM`. By default, any public one.
    :param options: Text for the handler's ``admit``, such as a password. It travels
        unencrypted, and has about 180 bytes of room.
    :param resume: Seconds for which the seat should be held after *timeout*.
    :param levels_url: The folder that holds ``NAME.zip``, overriding the server.
    :param on_level: Called with each level before READY is sent. It may be async.
    :param on_state: Called with each state.
    :param on_message: Called with each message from the room.
    :param progress: As for :meth:`.LevelCache.fetch`.
    :param rate: How often a second the controls and the messages may go out.
    :param timeout: Seconds of silence after which to give up, now or later.
    :raises ValueError: If the options cannot be put into CONNECT.
    :raises Disconnected: If the server refuses, or has no rooms to ask for.
    :raises Unreachable: If it does not answer.
    """
    connect = _connect_frame(reactor, nick, room or "", resume, options or {})
    wishes = _Wishes(
        cache or LevelCache(reactor),
        levels_url,
        on_level,
        on_state,
        on_message,
        progress,
        rate,
        timeout,
    )
    socket = ClientSocket(reactor, bytes)
    await socket.connect(host, port)
    try:
        accept = await _knock(socket, connect, timeout)
        if room and not accept.room:
            raise Disconnected("this server has no rooms and no sessions")
        return Player(reactor, socket, accept, wishes)
    except Exception:
        send_quit(socket)
        await socket.close()
        raise
