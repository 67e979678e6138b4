"""A player's link to a server that knows only the published frames."""

import secrets
from collections import deque
from collections.abc import Callable
from typing import Any

from gamelobby.errors import MalformedDatagram
from gamelobby.levels import hash_in
from gamelobby.net import ClientSocket
from gamelobby.potato import _records as records
from gamelobby.potato import _wire as wire
from gamelobby.potato._player._news import (
    CHORE_SECONDS,
    MAX_NEW_INPUTS,
    PING_SECONDS,
    QUIT_COPIES,
    News,
    State,
)
from gamelobby.tools import Periodic

# A JOIN that arrives after its PART is stale. This many PARTs are remembered.
_PARTS = 256


def send_quit(socket: ClientSocket[bytes]) -> None:
    for _ in range(QUIT_COPIES):
        socket.send(wire.encode(wire.Quit()))


class PlainClient:
    """
    The player's end of a link on which everything is repeated until it works.

    It has the attributes of a :class:`SessionClient`.
    """

    def __init__(
        self,
        reactor: Any,
        socket: ClientSocket[bytes],
        accept: records.Accept,
        rate: float,
        tell: Callable[[News], object],
    ) -> None:
        self.quiet = 0.0
        self.rtt: float | None = None
        self._reactor = reactor
        self._socket = socket
        self._accept = accept
        self.tell = tell
        self._controls: bytes | None = None
        self._new_controls: deque[bytes] = deque(maxlen=MAX_NEW_INPUTS)
        self._level: wire.Level | None = None
        self._loaded = self._playing = False
        self._since_ping: float = PING_SECONDS
        self._ping = (b"", 0.0)
        self._parted: deque[int] = deque(maxlen=_PARTS)
        self._steering = Periodic(reactor, 1 / rate, self._steer)
        self._steering.start()

    def control(self, data: bytes, count: int) -> None:
        new = wire.encode(wire.Controller(data, count))
        if self._playing and new != self._controls:
            self._new_controls.append(new)
        self._controls = new

    def loaded(self) -> None:
        self._loaded, self.quiet = True, 0
        self._send_ready()

    def close(self, closed: Callable[[], object], *, tell_server: bool) -> None:
        self._steering.stop()
        if tell_server:
            send_quit(self._socket)
        closed()

    def hear(self, datagram: bytes, sender: object) -> None:
        try:
            message = wire.decode(datagram)
        except MalformedDatagram:
            return
        # A server that has forgotten us still answers PING, so a PONG is a sign
        # of life only while nothing else is due.
        if not (isinstance(message, wire.Pong) and self._loaded):
            self.quiet = 0
        match message:
            case wire.GameState(data) if self._loaded:
                self._playing = True
                self.tell(State(0, data))
            case wire.Ping():
                self._socket.send(wire.pong(datagram))
            case wire.Pong(data) if data == self._ping[0]:
                self.rtt, self._ping = self._reactor.seconds() - self._ping[1], (b"", 0)
            case wire.Level():
                self._hear_level(message)
            case wire.Join(nick, id) if id not in (self._accept.id, *self._parted):
                self.tell(records.Join(id, nick))
            case wire.Part(id):
                self._parted.append(id)
                self.tell(records.Part(id))
            case wire.Quit(reason):
                self.tell(records.Quit(reason))

    def do_chores(self) -> None:
        self.quiet += CHORE_SECONDS
        self._since_ping += CHORE_SECONDS
        if self._loaded and not self._playing:
            self._send_ready()
        if max(self.quiet, self._since_ping) >= PING_SECONDS:
            data = secrets.token_bytes(8).ljust(wire.DATA_BYTES, b"\0")
            self._ping, self._since_ping = (data, self._reactor.seconds()), 0
            self._socket.send(wire.encode(wire.Ping(data)))

    def _hear_level(self, level: wire.Level) -> None:
        if level != self._level or self._playing:
            self._level, self._loaded, self._playing = level, False, False
            is_port = level.where.isascii() and level.where.isdigit()
            url, port = ("", int(level.where)) if is_port else (level.where, 0)
            self.tell(records.Level(0, level.name, hash_in(url) or "", url, port))
        elif self._loaded:
            self._send_ready()

    def _send_ready(self) -> None:
        assert self._level is not None
        nick = wire.shortened(self._accept.nick, wire.NICK_BYTES)
        self._socket.send(wire.encode(wire.Ready(nick, self._level.name)))

    def _steer(self) -> None:
        if self._controls and self._playing:
            for frame in self._new_controls or [self._controls]:
                self._socket.send(frame)
        self._new_controls.clear()
