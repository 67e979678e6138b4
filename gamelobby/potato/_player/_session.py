"""A player's end of a session."""

from collections import deque
from collections.abc import Callable
from typing import Any

from gamelobby.errors import MalformedDatagram
from gamelobby.net import ClientSocket
from gamelobby.potato import _records as records
from gamelobby.potato import _session as session
from gamelobby.potato._outbox import Outbox
from gamelobby.potato._player._news import (
    CHORE_SECONDS,
    MAX_NEW_INPUTS,
    PING_SECONDS,
    QUIT_COPIES,
    News,
    State,
)
from gamelobby.tools import Periodic, Shares

# A new input goes out in this many ticks running, in case of loss. After that it is
# only repeated now and then, which spares the server most of its work.
_INPUT_COPIES = 3
_INPUT_SECONDS = 0.1
# The longest that a player who quits waits for its last messages to arrive.
_LEAVING_SECONDS = 3
# Anyone can forge the news that the server does not know us. So it is believed only
# after this much silence.
_DOUBT_SECONDS = 3


class SessionClient:
    """
    The player's end of a link, through a :class:`Channel`.

    :ivar tell: Is given the news.
    :ivar quiet: The seconds since the last sign of life. They are counted in chores,
        which a step of the clock or a pause of the process does not disturb.
    """

    def __init__(
        self,
        reactor: Any,
        socket: ClientSocket[bytes],
        cipher: session.Cipher,
        rate: float,
        tell: Callable[[News], object],
    ) -> None:
        self.tell = tell
        self.quiet = 0.0
        self._reactor = reactor
        self._socket = socket
        self._outbox = Outbox(Shares())
        self._channel = session.Channel(cipher, self._outbox, reactor.seconds)
        self._input: bytes | None = None
        self._new_inputs: deque[bytes] = deque(maxlen=MAX_NEW_INPUTS)
        self._copies_owed = 0
        self._input_sent_at = self._since_ping = 0.0
        self._loaded = self._playing = False
        # What to call once the link has closed, and when to stop waiting for that.
        self._closing: tuple[Callable[[], object], float] | None = None
        self._ticks = Periodic(reactor, 1 / rate, self._tick)

    @property
    def rtt(self) -> float | None:
        return self._channel.rtt

    def start(self, request: records.Connect) -> None:
        self._channel.queue(request)
        self._channel.ping()
        self._ticks.start(now=True)

    def control(self, data: bytes, count: int) -> None:
        if (new := bytes([count]) + data) != self._input:
            self._input, self._copies_owed = new, _INPUT_COPIES
            if self._playing:
                self._new_inputs.append(new)

    def send(self, message: records.Message) -> bool:
        """Queue a message. Return false if too many are waiting."""
        self._channel.queue(message)
        return not self._outbox.overflowed

    def loaded(self) -> None:
        self._loaded = True
        self._channel.queue(records.Ready(self._channel.round))

    def close(self, closed: Callable[[], object], *, tell_server: bool) -> None:
        """Stop, and call *closed*: at once, or when the server has had everything."""
        self._playing = False
        self._closing = (closed, self._reactor.seconds() + _LEAVING_SECONDS)
        if tell_server:
            self._channel.close(records.Quit())
        if tell_server and self.quiet < _LEAVING_SECONDS:
            self._tick()
        else:
            self._finish()

    def abandon(self) -> None:
        """Quit, and stop without waiting to be heard."""
        self._channel.close(records.Quit())
        self.close(lambda: None, tell_server=False)

    def hear(self, datagram: bytes, sender: object) -> None:
        if datagram[session.TOKEN] != self._channel.token:
            return
        if datagram[0] == session.FROM_SERVER:
            self._receive(datagram)
        elif self.quiet >= _DOUBT_SECONDS and datagram[0] == session.UNKNOWN_TOKEN:
            self.tell(records.Quit("the server no longer knows this player"))

    def do_chores(self) -> None:
        self.quiet += CHORE_SECONDS
        self._since_ping += CHORE_SECONDS
        # Silence may mean that our address has changed, which the server learns only
        # from what we send.
        if self.quiet > CHORE_SECONDS or self._since_ping >= PING_SECONDS:
            self._since_ping = 0
            self._channel.ping()

    def _receive(self, datagram: bytes) -> None:
        channel, round = self._channel, self._channel.round
        try:
            if (payload := channel.open(session.checked(datagram))) is None:
                return
            encoded = channel.receive(payload)
            state = State(*records.decode_state(encoded)) if encoded else None
        except MalformedDatagram:
            return
        self.quiet = 0
        if self._closing:
            if channel.delivered:
                self._finish()
            return
        # The records may begin a new round, to which this state would not belong.
        self._read()
        if state and self._loaded and channel.round == round and not self._closing:
            self._playing = True
            self.tell(state)

    def _read(self) -> None:
        while self._channel.unread and not self._closing:
            try:
                record = self._channel.next_record()
            except MalformedDatagram as error:
                record = records.Quit(f"the server broke the protocol: {error}")
            if record is None:
                return
            if isinstance(record, records.Level):
                self._channel.round = record.round
                self._loaded = self._playing = False
            self.tell(record)
            if isinstance(record, records.Accept):
                return  # The rest waits, so that join returns before any callback.

    def _tick(self) -> None:
        now, inputs = self._reactor.seconds(), list(self._new_inputs)
        self._new_inputs.clear()
        is_due = (
            self._copies_owed or not 0 <= now - self._input_sent_at < _INPUT_SECONDS
        )
        if self._playing and self._input and is_due:
            self._input_sent_at = now
            self._copies_owed = max(0, self._copies_owed - 1)
            for input in inputs or [self._input]:
                self._send(self._channel.datagrams(input))
        self._send(self._channel.datagrams())
        if self._closing and (now >= self._closing[1] or self._socket.trouble):
            self._finish()
        self._read()

    def _send(self, datagrams: list[bytes]) -> None:
        for datagram in datagrams:
            self._socket.send(datagram)

    def _finish(self) -> None:
        assert self._closing is not None
        self._ticks.stop()
        for _ in range(QUIT_COPIES):
            self._send(self._channel.last_datagrams())
        self._closing[0]()
