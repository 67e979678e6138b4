"""The player's side of a game."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from twisted.internet.defer import CancelledError, Deferred
from twisted.logger import Logger

from gamelobby.errors import (
    Disconnected,
    GamelobbyError,
    MalformedDatagram,
    Unreachable,
)
from gamelobby.levels import Level
from gamelobby.net import ClientSocket, join_host_port
from gamelobby.potato import _records as records
from gamelobby.potato._encodings import BYTES, ENCODINGS
from gamelobby.potato._player._loading import Loader
from gamelobby.potato._player._news import (
    CHORE_SECONDS,
    News,
    State,
)
from gamelobby.potato._player._plain import PlainClient
from gamelobby.potato._player._session import SessionClient
from gamelobby.potato._player._smooth import History
from gamelobby.text import printable
from gamelobby.tools import Faults, Periodic

_log = Logger()

# What a server may have us keep or wait for. Ours stays within these.
_MAX_ROSTER = 65535
_MAX_NICK_CHARACTERS = 253
_MAX_RESUME_SECONDS = 86400


class Player:
    """A seat in a Potato game. :func:`join` makes one."""

    def __init__(
        self,
        reactor: Any,
        socket: ClientSocket[bytes],
        link: PlainClient | SessionClient,
        accept: records.Accept,
        loader: Loader,
        on_state: Callable[[Any], object],
        on_message: Callable[[Any], object],
        timeout: float,
    ) -> None:
        self._reactor = reactor
        self._socket = socket
        self._link = link
        self._accept = accept
        self._loader = loader
        self._on_state, self._on_message = on_state, on_message
        self._timeout = timeout
        self._encoding = ENCODINGS.get(accept.encoding, BYTES)
        self._roster: dict[int, str] = {}
        self._level: Level | None = None
        self._state: Any = None
        self._history = History()
        self._error: Exception | None = None
        self._loading: Deferred[None] | None = None
        self._has_state = self._over = self._closed = False
        self._waiters: list[Deferred[None]] = []
        self._faults = Faults(_log)
        self._chores = Periodic(reactor, CHORE_SECONDS, self._do_chores)
        self._chores.start()
        # A program that is interrupted leaves, rather than going silent.
        self._trigger = reactor.addSystemEventTrigger("before", "shutdown", self._leave)
        link.tell, socket.deliver = self._heard, link.hear

    @property
    def reactor(self) -> Any:
        """The reactor that it runs on."""
        return self._reactor

    @property
    def id(self) -> int:
        """Its id, which the world knows it by."""
        return self._accept.id

    @property
    def nick(self) -> str:
        """Its nick, as the server gave it."""
        return self._accept.nick

    @property
    def room(self) -> str | None:
        """Its room's code. It is ``None`` without a session."""
        return self._accept.room or None

    @property
    def ticket(self) -> str | None:
        """A secret with which :func:`join` takes this seat over, as after a crash."""
        return self._accept.ticket or None

    @property
    def roster(self) -> dict[int, str]:
        """The other players' nicks, by id."""
        return self._roster

    @property
    def level(self) -> Level | None:
        """The level, once it is loaded. ``None`` while another is on its way."""
        return self._level

    @property
    def state(self) -> Any:
        """The latest state of this round. Without a session, zeros pad it."""
        return self._state

    @property
    def error(self) -> Exception | None:
        """Why the game is over for this player, unless by :meth:`quit`."""
        return self._error

    @property
    def playing(self) -> bool:
        """Whether the level is loaded and its state is arriving."""
        return self._has_state and not self._over and not self.away

    @property
    def away(self) -> bool:
        """Whether the server has gone silent, and the time to ``resume`` is running."""
        return not self._over and self._link.quiet > self._timeout

    @property
    def has_session(self) -> bool:
        """Whether the server gave it a session, which :meth:`send` needs."""
        return not isinstance(self._link, PlainClient)

    @property
    def rtt(self) -> float | None:
        """The round trip to the server in seconds, once it has been measured."""
        return self._link.rtt

    def smooth(self, *keys: str) -> Any:
        """
        Return the state as it was a moment ago, for drawing. It never runs backwards.

        The numbers under *keys*, at any depth, are blended between two states. The
        items of a list are paired by their ``id``, or else by their places.

        :raises GamelobbyError: If the game's encoding is not JSON.
        """
        if self._encoding is BYTES:
            raise GamelobbyError("only a JSON game's states can be smoothed")
        return self._history.smooth(self._reactor.seconds(), keys)

    def control(self, data: Any, count: int = 1) -> None:
        """
        Set the controls. They are sent again and again until they are set anew.

        :param count: The frame's argument count, which a world of bytes is told.
        :raises ValueError: If *data* has more than 253 bytes, or as JSON 1,024.
        """
        self._link.control(self._encoding.input(data), count)

    def send(self, data: Any) -> None:
        """
        Send a message to the room's handler. It arrives once, and in order.

        The game ends if 1 MiB of messages is waiting. After its end, this does nothing.

        :raises ValueError: If *data* has more than 16 KiB.
        :raises GamelobbyError: If there is no session.
        """
        if isinstance(self._link, PlainClient):
            raise GamelobbyError("this game has no sessions, so it takes no messages")
        message = self._encoding.message(data)
        if not self._over and not self._link.send(message):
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

    def _leave(self) -> Deferred[None]:
        self._trigger = None
        return Deferred.fromCoroutine(self.quit())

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
        self._over, self._error = True, error
        self._chores.stop()
        self._stop_loading()
        self._link.close(self._close_socket, tell_server=tell_server)
        self._notify()

    def _close_socket(self) -> None:
        def closed(_: None) -> None:
            self._closed = True
            if self._trigger is not None:
                self._reactor.removeSystemEventTrigger(self._trigger)
            self._notify()

        self._socket.close().addCallback(closed)

    def _do_chores(self) -> None:
        self._link.do_chores()
        resume = min(self._accept.resume, _MAX_RESUME_SECONDS)
        if self._link.quiet > self._timeout + resume:
            server = join_host_port(*self._socket.server)
            self._end(Unreachable(f"{server} went silent"))

    def _heard(self, news: News) -> None:
        match news:
            case State(time, view):
                with suppress(MalformedDatagram):
                    self._hear_state(time, self._encoding.decode(view))
            case records.Message(data):
                try:
                    self._on_message(self._encoding.decode(data))
                except MalformedDatagram as error:
                    self._end(Disconnected(f"the server broke the protocol: {error}"))
                except Exception:
                    self._faults.report("handling a message")
            case records.Level():
                self._stop_loading()
                self._level = self._state = None
                self._has_state, self._history = False, History()
                self._roster.clear()
                self._loading = Deferred.fromCoroutine(self._load(news))
            case records.Join(id, nick) if len(self._roster) < _MAX_ROSTER:
                self._roster[id] = nick[:_MAX_NICK_CHARACTERS]
            case records.Part(id):
                self._roster.pop(id, None)
            case records.Quit(reason):
                self._end(disconnected(reason), tell_server=False)

    def _hear_state(self, time: float, state: Any) -> None:
        self._state, self._has_state = state, True
        if self._encoding is not BYTES:
            self._history.add(time, self._reactor.seconds(), state)
        self._on_state(state)
        if self._waiters:
            self._notify()

    def _stop_loading(self) -> None:
        loading, self._loading = self._loading, None
        if loading is not None:
            loading.cancel()

    async def _load(self, wanted: records.Level) -> None:
        try:
            # A round with no level is named only by a server that gives sessions.
            if wanted.name or not self.has_session:
                self._level = await self._loader.load(wanted)
        except CancelledError:
            return
        except Exception as error:
            self._loading = None
            self._end(error)
        else:
            self._link.loaded()


def disconnected(reason: str) -> Disconnected:
    """Return the error for a server's QUIT."""
    return Disconnected(printable(reason) or "the server gave no reason")
