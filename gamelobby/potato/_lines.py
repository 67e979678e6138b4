"""
A player's line to the server, which hides what the network does to datagrams.

There are two kinds, for plain frames and for a session. Both pass on the same news,
so :class:`Player` need not know which it has.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

import attrs

from gamelobby.errors import MalformedDatagram
from gamelobby.net import ClientSocket
from gamelobby.potato import _session_wire as session
from gamelobby.potato import _wire as wire
from gamelobby.potato._channel import Channel
from gamelobby.tools import Periodic, randomness

CHORE_SECONDS = 0.5
_PING_SECONDS = 2
_QUIT_COPIES = 3

# A READY from someone who is playing draws the roster, which repairs any loss.
_ROSTER_SECONDS = 5
# A player who is missing from two such answers may have left unnoticed. The
# server soon forgets a PART, so it is then asked more often, and at last believed.
_DOUBT_SECONDS = 2 * _ROSTER_SECONDS + 1
_DOUBTFUL_ROSTER_SECONDS = 1
_GONE_SECONDS = 60

# In a session, a new input goes out in this many ticks running, in case of loss.
# After that it is only repeated now and then, which spares the server most of its work.
_INPUT_COPIES = 3
_INPUT_SECONDS = 0.1
# The longest that a player who quits waits for its last messages to arrive.
_LEAVING_SECONDS = 3


@attrs.frozen
class Load:
    """The news that a level is to be loaded."""

    level: wire.Level
    sha256: str | None = None


@attrs.frozen
class Doubt:
    """The news that the level being loaded may have been replaced meanwhile."""


# States, which are most of the news, are passed on as plain bytes.
News = bytes | Load | Doubt | session.Message | wire.Join | wire.Part | wire.Quit


def send_quit(socket: ClientSocket[bytes]) -> None:
    for _ in range(_QUIT_COPIES):
        socket.send(wire.encode(wire.Quit()))


class PlainLine:
    """
    A line of the published frames, in which everything is repeated until it works.

    :ivar quiet: The seconds since the last sign of life. They are counted in chores,
        which a step of the clock or a pause of the process does not disturb.
    """

    def __init__(
        self,
        reactor: Any,
        socket: ClientSocket[bytes],
        accept: wire.Accept,
        rate: float,
        tell: Callable[[News], object],
    ) -> None:
        self.quiet = 0.0
        self.rtt: float | None = None
        self._reactor = reactor
        self._socket = socket
        self._accept = accept
        self._tell = tell
        self._controls: bytes | None = None
        self._level: wire.Level | None = None
        self._loaded = self._playing = False
        self._since_ready = 0.0
        self._since_ping: float = _PING_SECONDS
        self._ping = (b"", 0.0)
        # Ids are never reused, so a JOIN that arrives after its PART is stale.
        self._parted: deque[int] = deque(maxlen=256)
        # The seconds since each other player was last mentioned.
        self._unmentioned: dict[int, float] = {}
        self._steering = Periodic(reactor, 1 / rate, self._steer)
        self._steering.start()

    def control(self, data: bytes, count: int) -> None:
        self._controls = wire.encode(wire.Controller(data, count))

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
                self._tell(data)
            case wire.Ping():
                self._socket.send(wire.pong(datagram))
            case wire.Pong(data) if data == self._ping[0]:
                self.rtt, self._ping = self._reactor.seconds() - self._ping[1], (b"", 0)
            case wire.Level():
                self._hear_level(message)
            case wire.Join(_, id) if id != self._accept.id and id not in self._parted:
                self._unmentioned[id] = 0
                self._tell(message)
            case wire.Part(id):
                if id not in self._parted:
                    self._parted.append(id)
                self._unmentioned.pop(id, None)
                self._tell(message)
            case wire.Quit():
                self._tell(message)

    def do_chores(self) -> None:
        self.quiet += CHORE_SECONDS
        self._since_ready += CHORE_SECONDS
        self._since_ping += CHORE_SECONDS
        interval = self._age_roster() if self._playing else 0
        if self._loaded and self._since_ready >= interval:
            self._send_ready()
        if max(self.quiet, self._since_ping) >= _PING_SECONDS:
            data = randomness(self._reactor).randbytes(8).ljust(wire.DATA_BYTES, b"\0")
            self._ping, self._since_ping = (data, self._reactor.seconds()), 0
            self._socket.send(wire.encode(wire.Ping(data)))

    def _hear_level(self, level: wire.Level) -> None:
        if level != self._level or self._playing:
            self._level, self._loaded, self._playing = level, False, False
            self._unmentioned.clear()
            self._tell(Load(level))
        elif self._loaded:
            self._send_ready()
        else:
            self._tell(Doubt())

    def _send_ready(self) -> None:
        assert self._level is not None
        self._since_ready = 0
        nick = wire.shortened(self._accept.nick, wire.NICK_BYTES)
        self._socket.send(wire.encode(wire.Ready(nick, self._level.name)))

    def _steer(self) -> None:
        if self._controls and self._playing:
            self._socket.send(self._controls)

    def _age_roster(self) -> float:
        """Forget players who are never mentioned. Return how often to ask for all."""
        for id in list(self._unmentioned):
            self._unmentioned[id] += CHORE_SECONDS
            if self._unmentioned[id] > _GONE_SECONDS:
                del self._unmentioned[id]
                self._tell(wire.Part(id))
        in_doubt = any(age > _DOUBT_SECONDS for age in self._unmentioned.values())
        return _DOUBTFUL_ROSTER_SECONDS if in_doubt else _ROSTER_SECONDS


class SessionLine:
    """
    A line through a :class:`Channel`. It hears only datagrams that have the token.

    :ivar quiet: As for :class:`PlainLine`.
    """

    def __init__(
        self,
        reactor: Any,
        socket: ClientSocket[bytes],
        token: bytes,
        rate: float,
        tell: Callable[[News], object],
    ) -> None:
        self.quiet = 0.0
        self._reactor = reactor
        self._socket = socket
        self._tell = tell
        self._channel = Channel(session.FROM_CLIENT, token)
        self._input: bytes | None = None
        self._copies_owed = 0
        self._input_sent_at = self._since_ping = 0.0
        self._loaded = self._playing = False
        # What to call once the line has closed, and when to stop waiting for that.
        self._closing: tuple[Callable[[], object], float] | None = None
        self._ticks = Periodic(reactor, 1 / rate, self._tick)
        self._channel.ping()
        self._ticks.start(now=True)

    @property
    def rtt(self) -> float | None:
        return self._channel.rtt

    def control(self, data: bytes, count: int) -> None:
        if len(data) > wire.DATA_BYTES:
            raise ValueError(f"{len(data)} bytes do not fit in an input's 253")
        if (new := bytes([count]) + data) != self._input:
            self._input, self._copies_owed = new, _INPUT_COPIES

    def send(self, message: session.Message) -> bool:
        """Queue a message. Return false if too many are waiting."""
        self._channel.queue(session.encode_record(message))
        return not self._channel.overflowed

    def loaded(self) -> None:
        self._loaded = True
        self._channel.queue(session.encode_record(session.Loaded(self._channel.round)))

    def close(self, closed: Callable[[], object], *, tell_server: bool) -> None:
        """Stop, and call *closed*: at once, or when the server has had everything."""
        self._playing = False
        self._closing = (closed, self._reactor.seconds() + _LEAVING_SECONDS)
        if tell_server:
            self._channel.close(session.encode_record(wire.Quit()))
        if tell_server and self.quiet < _LEAVING_SECONDS:
            self._tick()
        else:
            self._finish()

    def hear(self, datagram: bytes, sender: object) -> None:
        if datagram[session.TOKEN] != self._channel.token:
            return
        if datagram[0] == session.UNKNOWN_TOKEN:
            if self._closing:
                self._finish()
            else:
                self._tell(wire.Quit("the server no longer knows this player"))
        elif datagram[0] == session.FROM_SERVER:
            self._receive(datagram)

    def do_chores(self) -> None:
        self.quiet += CHORE_SECONDS
        self._since_ping += CHORE_SECONDS
        # Silence may mean that our address has changed, which the server learns only
        # from what we send.
        if self.quiet > CHORE_SECONDS or self._since_ping >= _PING_SECONDS:
            self._since_ping = 0
            self._channel.ping()

    def _receive(self, datagram: bytes) -> None:
        channel, round = self._channel, self._channel.round
        try:
            state = channel.receive(datagram, self._reactor.seconds())
        except MalformedDatagram:
            return
        self.quiet = 0
        if self._closing:
            if channel.delivered:
                self._finish()
            return
        # The records may begin a new round, to which this state would not belong.
        if channel.unread:
            self._read()
        is_current = self._loaded and channel.round == round and not self._closing
        if state is not None and is_current:
            self._playing = True
            self._tell(state)

    def _read(self) -> None:
        while not self._closing:
            try:
                record = self._channel.next_record()
            except MalformedDatagram as error:
                record = wire.Quit(f"the server broke the protocol: {error}")
            match record:
                case None:
                    return
                case session.NewRound(round, sha256, level):
                    self._channel.round = round
                    self._loaded = self._playing = False
                    self._tell(Load(level, sha256))
                case session.Message() | wire.Join() | wire.Part() | wire.Quit():
                    self._tell(record)

    def _tick(self) -> None:
        now, snapshot = self._reactor.seconds(), None
        is_due = not 0 <= now - self._input_sent_at < _INPUT_SECONDS
        if self._playing and (self._copies_owed or is_due):
            snapshot, self._input_sent_at = self._input, now
            self._copies_owed = max(0, self._copies_owed - 1)
        for datagram in self._channel.datagrams(now, snapshot):
            self._socket.send(datagram)
        if self._closing and (now >= self._closing[1] or self._socket.trouble):
            self._finish()

    def _finish(self) -> None:
        assert self._closing is not None
        self._ticks.stop()
        last = self._channel.last_datagrams(self._reactor.seconds())
        for datagram in last * _QUIT_COPIES:
            self._socket.send(datagram)
        self._closing[0]()
