"""A player over each kind of link, so that one test can run over them all."""

import json
import random
import struct

from twisted.internet.defer import succeed
from twisted.internet.endpoints import TCP4ClientEndpoint, connectProtocol
from twisted.internet.protocol import Protocol
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import State as WebSocketState
from websockets.uri import parse_uri

from gamelobby import potato
from gamelobby.errors import Disconnected
from gamelobby.levels import LevelCache
from gamelobby.net import ClientSocket
from gamelobby.potato import Player
from gamelobby.potato import _records as records
from gamelobby.potato import _wire as wire
from gamelobby.potato._player._loading import Loader
from gamelobby.potato._player._news import State
from gamelobby.potato._player._plain import PlainClient
from gamelobby.potato._session import ClientHandshake
from tests.potato.raw import CONNECT, Raw, frame, pong

LINKS = ["plain", "session", "websocket"]
RELIABLE = LINKS[1:]


def join(net, server, nick, link="session", address=None, **options):
    """As ``net.join``. Only the product's own client follows a redirect."""
    if link == "session" and address is None:
        return net.join(server, nick, **options)
    host = net.host(address)
    cache = LevelCache(host, net._folder / f"cache-{next(net._folders)}")
    if link == "session":
        joining = potato.join(host, server.address, nick=nick, cache=cache, **options)
        player = net.run(joining)
    else:
        fields = {
            k: options.pop(k) for k in records.Connect.__struct_fields__ if k in options
        }
        connect = _plain if link == "plain" else _websocket
        socket, client_link, accept = connect(net, host, server, nick, fields)
        nothing = lambda *arguments: None  # noqa: E731
        loader = Loader(cache, socket.server, None, nothing, nothing)
        callbacks = [options.get(name, nothing) for name in ("on_state", "on_message")]
        player = Player(host, socket, client_link, accept, loader, *callbacks, 15)
        client_link.begin() if link == "websocket" else None
    net._exit.callback(lambda: net.run(player.quit()))
    return player


def _plain(net, host, server, nick, fields):
    answers, socket = [], ClientSocket(host, bytes)
    options = tuple(fields.get("options", {}).items())
    connect = wire.encode(wire.Connect(nick, False, fields.get("room", ""), options))

    def hear(datagram, sender):
        if isinstance(message := wire.decode(datagram), wire.Ping):
            socket.send(pong(datagram))
        elif isinstance(message, wire.Accept | wire.Quit):
            answers.append(message)
            socket.wake()

    socket.deliver = hear
    net.run(socket.connect(server.address, server.ports["potato"]))
    net.run(socket.insist(lambda: socket.send(connect), 0.5, 15))
    if isinstance(answer := answers[0], wire.Quit):
        socket.close()
        raise Disconnected(answer.reason)
    accept = records.Accept(answer.id, answer.nick, answer.room)
    return socket, PlainClient(host, socket, accept, 20, None), accept


def _websocket(net, host, server, nick, fields):
    link = WebSocketLink(net, host, server)
    link.queue(records.Connect(nick, **fields))
    net.until(lambda: link.early, 15)
    if not isinstance(answer := link.early.pop(0), records.Accept):
        link.close(lambda: None, tell_server=False)
        raise Disconnected(getattr(answer, "reason", answer))
    link.session = answer.session
    return link.socket, link, answer


class WebSocket(Protocol):
    """A client's connection to /potato. Its ``inbox`` has the messages."""

    def __init__(self, net, server, host=None, headers=()):
        self.net, self.inbox, self.lost, self.status = net, [], False, None
        self.host = host = host or net.host()
        self.on_message = self.inbox.append
        self.waiting = []
        self.core = ClientProtocol(parse_uri("ws://localhost/potato"), max_size=None)
        request = self.core.connect()
        request.headers.update(headers)
        self.core.send_request(request)
        connectProtocol(TCP4ClientEndpoint(host, server.address, 28080), self)

    def connectionMade(self):
        self._write()

    def connectionLost(self, reason):
        self.lost = True

    def dataReceived(self, data):
        self.core.receive_data(data)
        for event in self.core.events_received():
            if not isinstance(event, Frame):
                self.status = event.status_code
                for message in self.waiting:
                    self.send(message)
            elif event.opcode in (Opcode.TEXT, Opcode.BINARY):
                self.on_message(bytes(event.data))
        self._write()

    def send(self, message):
        """Send bytes as they are, and a dict as JSON text."""
        if self.status is None:
            self.waiting.append(message)
        elif self.core.state is WebSocketState.OPEN:
            if isinstance(message, dict):
                self.core.send_text(json.dumps(message).encode())
            else:
                self.core.send_binary(message)
            self._write()

    def take(self, wait=0.2):
        """Let time pass, and return the new messages, with JSON decoded."""
        self.net.advance(wait)
        taken, self.inbox[:] = list(self.inbox), []
        return [json.loads(each) if each[:1] == b"{" else each for each in taken]

    def ask(self, message, wait=0.2):
        self.send(message)
        return self.take(wait)

    def play(self, **fields):
        self.accept, level, *_ = self.ask({"type": "connect", "nick": "raw", **fields})
        self.id = self.accept["id"]
        self.ask({"type": "ready", "round": level["round"]})
        return self

    def _write(self):
        self.transport.write(b"".join(self.core.data_to_send()))


class WebSocketLink:
    """What gamelobby.js does, in the form that the Python ``Player`` can use."""

    def __init__(self, net, host, server):
        self.socket = _NoSocket((server.address, 28080))
        self.early, self.session, self.rtt, self.quiet = [], "", None, 0
        self.tell = self.early.append
        self._arguments = (net, server, host)
        self._unacknowledged, self._sent, self._received = [], 0, 0
        self._round = self._input = None
        self._connect()
        self._resuming = self._playing = self._over = False

    def _connect(self):
        self.connection = WebSocket(*self._arguments)
        self.connection.on_message = self._hear

    def begin(self):
        for news in self.early:
            self.tell(news)

    def queue(self, record):
        self._unacknowledged.append(records.encode(record))
        self._sent += 1
        if not self._resuming:
            self.connection.send(self._unacknowledged[-1])

    def send(self, message):
        self.queue(message)
        return True

    def control(self, data, count):
        self._input = b"\3" + data
        if self._playing and not self._resuming:
            self.connection.send(self._input)

    def loaded(self):
        self.queue(records.Ready(self._round))

    def close(self, closed, *, tell_server):
        if tell_server:
            self.queue(records.Quit())
        self._over = True
        self._arguments[2].callLater(0.3, self._hang_up, closed)

    def _hang_up(self, closed):
        if self.connection.transport:
            self.connection.transport.abortConnection()
        closed()

    def hear(self, *datagram):
        raise AssertionError("a WebSocket gets no datagrams")

    def do_chores(self):
        self.quiet += 0.5
        if self.connection.lost and self.session:
            self._resuming = True
            self._connect()
            self.connection.send(
                records.encode(records.Resume(self.session, self._received))
            )
        elif self._input:
            self.control(self._input[1:], 1)

    def _hear(self, data):
        self.quiet = 0
        if self._over:
            return
        if data[0] in (records.STATE, records.DEFLATED_STATE):
            self._playing = True
            self.tell(State(*records.decode_state(data)))
        elif isinstance(record := records.decode(data), records.Ack):
            self.rtt, pending = record.rtt, self._sent - record.received
            del self._unacknowledged[: len(self._unacknowledged) - pending]
            for each in self._unacknowledged if self._resuming else ():
                self.connection.send(each)
            self._resuming = False
            self.connection.send(records.encode(records.Ack(self._received)))
        else:
            self._received += 1
            if isinstance(record, records.Level):
                self._round, self._playing = record.round, False
            self.tell(record)


class _NoSocket:
    def __init__(self, server):
        self.server = server

    def close(self):
        return succeed(None)


class RawSession(Raw):
    """A session whose chunks are made by hand. It acknowledges nothing."""

    def shake_hands(self):
        handshake = ClientHandshake(random.Random(self.port))
        (self.challenge,) = self.ask(frame(CONNECT, b"raw", b":secure=1"))
        self.answer = handshake.answer(self.challenge)
        (self.welcome,) = self.ask(self.answer)
        self.cipher, self.segments = handshake.cipher(self.welcome), 0
        return self

    def connect(self, **fields):
        self.shake_hands()
        replies = self.ask(self.record({"type": "connect", "nick": "raw", **fields}))
        self.id = int(self.opened(replies).partition(b'"id":')[2].partition(b",")[0])
        return self

    def play(self, **fields):
        self.connect(**fields).ask(self.record({"type": "ready", "round": 1}))
        return self

    def opened(self, datagrams):
        return b"".join(self.cipher.open(each) or b"" for each in datagrams)

    def record(self, record):
        data = json.dumps(record).encode() if isinstance(record, dict) else record
        stream = struct.pack("!H", len(data)) + data
        self.segments += 1
        head = struct.pack("!BIH", 2, self.segments - 1, len(stream))
        return self.cipher.seal(head + stream)

    def input(self, round, number, data):
        return self.cipher.seal(
            struct.pack("!BHIBBB", 5, round, number, 0, 1, 1) + data
        )
