"""Links over WebSocket, which can go on from one connection to the next."""

from collections import Counter, deque
from functools import partial
from typing import Any

import msgspec
from twisted.logger import Logger

from gamelobby.errors import MalformedDatagram, Refused
from gamelobby.net import DatagramServer, Peer
from gamelobby.potato import _records as records
from gamelobby.potato._link import Link, ignore
from gamelobby.potato._outbox import RECORD_OVERHEAD
from gamelobby.potato._records import INPUT, Record
from gamelobby.potato._rooms import Door, Game
from gamelobby.potato._websocket._connection import Connection
from gamelobby.tools import Faults

_log = Logger()

_SECRET_BYTES = 16
# While this much is unread, the connection is not read, which slows its sender.
_MAX_UNREAD = 2 * records.MAX_RECORD
# For a player who may resume: the bytes that may be unacknowledged, and after how many
# an acknowledgement is asked for.
_WINDOW, _ACK_EVERY = 64 * 1024, 16 * 1024


class WebSocketLink(Link):
    """
    A client on a WebSocket.

    If it may resume, each end counts the other's records, and keeps its own until they
    are acknowledged. A new connection then begins where the last one stopped.

    :ivar received: How many records have arrived.
    """

    kind = "websocket"

    def __init__(
        self, game: Game, table: dict[str, "WebSocketLink"], peer: Peer
    ) -> None:
        super().__init__(peer, game.new_outbox())
        # Each record with its weight. An error stands for all that came after it.
        self.unread: deque[tuple[Record | MalformedDatagram, int]] = deque()
        self.connection: Connection | None = None
        self._unread_bytes = self.received = 0
        self._unacknowledged: deque[bytes] = deque()
        self._sent = self._bytes_in_window = self._bytes_since_ack = 0
        self._lobby = game.lobby
        self._table = table
        self._secret = ""
        self._rtt: float | None = None
        # The data of the ping that has not been answered, and when it left.
        self._ping: tuple[bytes, float] | None = None
        self._closing = False

    @property
    def rtt(self) -> float | None:
        return self._rtt

    # Connections

    def attach(self, connection: Connection) -> None:
        self._detach()
        self.connection, self.cut, self.heard = connection, False, True
        connection.on_pong, connection.on_end = self._hear_pong, self._connection_ended

    def resume(self, connection: Connection, peer: Peer, received: int) -> None:
        """Go on over a new connection, whose client has had *received* records."""
        self.acknowledge(received)
        self.attach(connection)
        connection.send([self._ack(), *self._unacknowledged])
        connection.hold(self._unread_bytes > _MAX_UNREAD)
        self.peer = peer
        self.on_move()

    def _detach(self) -> None:
        connection, self.connection = self.connection, None
        self.cut, self.heard, self._ping = True, False, None
        if connection is not None:
            connection.on_end = ignore
            connection.close()

    def _connection_ended(self, fault: str) -> None:
        self._detach()
        if fault:
            self.add_unread(MalformedDatagram(fault), 0)

    # Receiving

    def gather(self, crowded: bool) -> None:
        if self.connection:
            # A pong is read as it comes, so that the round trip is true.
            self.connection.stream.gather(crowded and not self._ping)

    def add_unread(self, record: Record | MalformedDatagram, size: int) -> None:
        self.unread.append((record, size + RECORD_OVERHEAD))
        self._unread_bytes += size + RECORD_OVERHEAD
        self.received += 1
        if self.connection and self._unread_bytes > _MAX_UNREAD:
            self.connection.hold(True)
        self.on_record()

    def next_record(self) -> Record | None:
        if not self.unread:
            return None
        # Its pongs wait behind its records while the connection is not being read.
        self.heard |= self._unread_bytes > _MAX_UNREAD and not self.cut
        record, weight = self.unread.popleft()
        self._unread_bytes -= weight
        if self.connection and self._unread_bytes <= _MAX_UNREAD:
            self.connection.hold(False)
        if isinstance(record, MalformedDatagram):
            raise record
        return record

    def acknowledge(self, received: int) -> None:
        """Forget the records that the client has had."""
        if not self._secret:
            return
        if not 0 <= self._sent - received <= len(self._unacknowledged):
            raise MalformedDatagram("its count of records is impossible")
        while len(self._unacknowledged) > self._sent - received:
            size = len(self._unacknowledged.popleft())
            self._bytes_in_window -= size + RECORD_OVERHEAD

    def _hear_pong(self, data: bytes) -> None:
        # Only this is a sign of life, so a client that never reads times out.
        if self._ping and data == self._ping[0]:
            self._rtt = self._lobby.reactor.seconds() - self._ping[1]
            self.heard, self._ping = True, None

    # Sending

    def send_record(self, record: Record) -> None:
        if isinstance(record, records.Accept) and record.resume:
            self._secret = self._lobby.random.randbytes(_SECRET_BYTES).hex()
            self._table[self._secret] = self
            record = msgspec.structs.replace(record, session=self._secret)
        self.outbox.add(records.encode(record))

    def send_state(self, state: bytes) -> None:
        if (connection := self.connection) and not connection.stream.backed_up:
            connection.send([*self._due(), state] if self.outbox.records else [state])

    def ping(self) -> None:
        if self.connection and not self.connection.stream.backed_up:
            # A script sees no pings, so this is how it knows that we are there.
            self.connection.send([self._ack()])
        if self.connection and not self._ping:
            data = self._lobby.random.randbytes(8)
            self._ping = (data, self._lobby.reactor.seconds())
            self.connection.ping(data)
            self.gather(False)

    def flush(self) -> None:
        if not (self.outbox.records or self._closing):
            return
        while (
            self.outbox.records
            and self.connection
            and not self.connection.stream.backed_up
        ):
            if not (due := self._due()):
                return
            self.connection.send(due)
        if self._closing and self.connection and not self.outbox.records:
            self._detach()
        if self._closing and not (self.connection or self._unacknowledged):
            self.end()

    def _due(self) -> list[bytes]:
        """Take from the outbox a write's worth of records."""
        due, size = [], 0
        while self.outbox.records and size < _ACK_EVERY:
            if self._bytes_in_window >= _WINDOW:
                break
            due.append(record := self.outbox.pop())
            size += (weight := len(record) + RECORD_OVERHEAD)
            if self._secret:
                self._unacknowledged.append(record)
                self._sent += 1
                self._bytes_in_window += weight
                self._bytes_since_ack += weight
        if self._bytes_since_ack >= _ACK_EVERY:
            due.append(self._ack())
        return due

    def _ack(self) -> bytes:
        """Return our count of the client's records, which it answers with its own."""
        self._bytes_since_ack = 0
        return records.encode(records.Ack(self.received, self._rtt))

    def close(self, last: Record) -> None:
        if not self.ended:
            self._closing = True
            self.outbox.close(records.encode(last))
            self.flush()

    def end(self) -> None:
        self.ended = True
        self._detach()
        self.outbox.discard()
        self._table.pop(self._secret, None)

    def can_follow(self, redirect: records.Redirect) -> bool:
        return bool(redirect.url)


class WebSocketLinks:
    """
    The links over WebSocket, and what is done with each message.

    :ivar counts: How many connections were opened, refused, resumed or malformed.
    """

    def __init__(self, server: DatagramServer[Any], door: Door) -> None:
        self.counts: Counter[str] = Counter()
        self._server = server
        self._door = door
        self._game = door.game
        # Those that may resume, by their secrets.
        self._resumable: dict[str, WebSocketLink] = {}
        self._faults = Faults(_log)

    def connect(self, host: str | None, port: int, local: str) -> Connection:
        """Return the protocol for a visitor's new connection, or raise ``Refused``."""
        if self._server.transport is None:
            raise Refused("the game is not running")
        peer = self._server.peer_for_visitor(host, port, local)
        if peer.banned or not self._door.allows_attempt(peer):
            self.counts["refused"] += 1
            raise Refused("this address is banned, or has connected too often")
        self.counts["opened"] += 1
        connection = Connection(self._game.lobby.reactor)
        link = WebSocketLink(self._game, self._resumable, peer)
        link.attach(connection)
        connection.on_message = partial(self._hear, link, connection)
        self._door.expect(link)
        return connection

    def _hear(self, link: WebSocketLink, connection: Connection, data: bytes) -> None:
        try:
            if data and data[0] == INPUT and link.received:
                link.on_input(data[1:], 1)
                return
            self._server.count_message(link.peer)
            match records.decode(data):
                case records.Ack(received) if link.received:
                    link.acknowledge(received)
                case records.Resume() as request if not link.received:
                    self._resume(link, connection, request)
                case record:
                    link.add_unread(record, len(data))
        except MalformedDatagram as error:
            self.counts["malformed"] += 1
            connection.on_message = ignore
            link.add_unread(error, 0)
        except Exception:
            # If the world chokes on an input, the round goes on.
            self._faults.report("handling a WebSocket's message")

    def _resume(
        self, new: WebSocketLink, connection: Connection, request: records.Resume
    ) -> None:
        if (link := self._resumable.get(request.session)) is None:
            if not self._door.send_to_room(new, records.Connect(ticket=request.ticket)):
                self._game.send_away(new, "the server no longer knows this player")
            return
        link.resume(connection, new.peer, request.received)
        connection.on_message = partial(self._hear, link, connection)
        new.connection = None
        new.end()
        self.counts["resumed"] += 1
