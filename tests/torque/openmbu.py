"""
A model of OpenMBU's network code, with its real timers and its real weaknesses.

It runs on a host of the testing kit, or on a real reactor. It shares no code with the
master: its datagrams are written out by hand, after captures of the engine.
"""

import socket
import struct
from dataclasses import dataclass

from twisted.internet.protocol import DatagramProtocol

LIST_REQUEST = bytes.fromhex(
    "060000000100ff074f70656e4d425503616e7900ff020000008b0300008064000000"
)
PING_BODY = bytes.fromhex("08ac8aa4621c0000001c000000160700001238d506")
GAME_INFO_BODY = bytes.fromhex(
    "0f56ac9f5c1172ace0fc09334ac07383696d590c020103000080094c9bde607a0400a2b734b733"
)
KEEP_ALIVE, KEEP_ALIVE_ANSWER = b"\1\0\x10\0", b"\1\0\x20\0"

# Attempts are looked at this often, resent when this old, and sent this many times.
LOOK_SECONDS, RESEND_SECONDS, SENDS = 1.5, 2.5, 5


def packed(where):
    return socket.inet_aton(where[0]) + struct.pack("<H", where[1])


def unpacked(data):
    return socket.inet_ntoa(data[:4]), int.from_bytes(data[4:6], "little")


def info_body(code=b"123456", private=False, players=1):
    numbers = struct.pack("<BIIBBIB", 6, 2, 907, 4 | 8 * private, 0, 0, players)
    return b"\7OpenMBU\12Deathmatch%c%b%b" % (len(code), code, numbers)


@dataclass
class Connection:
    """
    The engine's one ``ServerConnection``, while it is being set up.

    :ivar candidates: The sockets that an introduction named.
    :ivar pending: How often it is on the engine's list of pending connections. Each
        order to connect adds it again, and a removal takes only every other entry.
    :ivar sends: One counter serves every state, and not every state resets it.
    """

    state: str = ""
    peer: tuple = ()
    candidates: tuple = ()
    initiator: bool = True
    pending: int = 0
    sends: int = 0
    sent_at: float = 0


class Game(DatagramProtocol):
    """
    One running copy of the game, which may host, browse and join.

    :ivar outcome: How its latest join ended: "connected", "timed out", "unknown",
        "refused" or "not found".
    :ivar accepted: How many times its script was told of a connection to a host.
    :ivar guests: When each player who joined it was last heard.
    :ivar joins: How many players its script was told of.
    """

    noisy = False

    def __init__(self, reactor, master, port=0, random=lambda: 0):
        self.reactor, self.master = reactor, master
        self.code = self.outcome = self.target = self.server = None
        self.connection = Connection()
        self.private = self.full = self.crashed = self.closed = False
        self.accepted = self.joins = self.key = 0
        self.guests, self.asking, self.shown, self.files = {}, {}, [], []
        self.heard_server = self.took = 0
        self._timers = []
        self._port = reactor.listenUDP(port, self)
        self._later(random() * LOOK_SECONDS, self._every, LOOK_SECONDS, self._look)
        self._every(4.5, self._keep_alive)

    def close(self):
        self.closed = True
        for timer in self._timers:
            if timer.active():
                timer.cancel()
        self._port.stopListening()

    def send(self, datagram, to=None):
        self.transport.write(datagram, to or self.master)

    def _later(self, seconds, function, *arguments):
        self._timers = [timer for timer in self._timers if timer.active()]
        self._timers.append(self.reactor.callLater(seconds, function, *arguments))

    def _every(self, seconds, function):
        function()
        self._later(seconds, self._every, seconds, function)

    # What the menus do

    def host(self, code=b"123456", private=False):
        self.code, self.private = code, private
        self._every(10, lambda: self.send(b"\x16" + bytes(5)))
        return self

    def browse(self):
        self.shown = []
        self.send(LIST_REQUEST)

    def click(self, host):
        self.target, self.outcome, self.connection = host, None, Connection()
        self._clicked_at = self.reactor.seconds()
        self.send(b"\x2e" + packed(host))

    def enter_code(self, code):
        self.outcome = None
        self.send(b"\x4a%c%b" % (len(code), code))

    def send_file(self, to, chunks):
        for chunk in chunks:
            self.send(b"\x52" + bytes(5) + chunk, to)

    # Browsing

    def _ask(self, host, kind, tries):
        if tries == 4 or (tries and self.asking.get(host, (0,))[0] != kind):
            return
        self.key += 1
        self.asking[host] = (kind, key := struct.pack("<HH", self.key, 1))
        self.send(bytes([kind, 0]) + key, host)
        self.send((b"\x3a" if kind == 14 else b"\x3e") + packed(host) + b"\0" + key)
        self._later(0.8, self._ask, host, kind, tries + 1)

    def _answered(self, host, answer):
        kind, key = self.asking.get(host, (0, b""))
        if (kind, answer) == (14, b"\x10\0" + key + PING_BODY):
            self._ask(host, 18, 0)
        elif (kind, answer[:2], answer[6:]) == (18, b"\x14\0", GAME_INFO_BODY):
            del self.asking[host]
            self.shown.append(host)

    # Connecting

    def _enter(self, state, sends=None):
        connection = self.connection
        connection.state = state
        connection.sends = connection.sends if sends is None else sends
        self._resend()

    def _connect(self, peer):
        self.connection.pending = self.connection.pending // 2 + 1
        self.connection.peer = peer
        self._enter("challenge")

    def _punch(self, body, initiator):
        connection = self.connection
        connection.candidates = [unpacked(body[1 + 6 * n :]) for n in range(body[0])]
        connection.initiator = initiator
        connection.pending += 1
        self._enter("punching", 0)

    def _resend(self):
        connection = self.connection
        connection.sends += 1
        connection.sent_at = self.reactor.seconds()
        if connection.state == "relay":
            self.send(b"\x42" + packed(self.target))
        elif connection.state == "punching":
            for candidate in connection.candidates:
                self.send(b"\x28", candidate)
        elif connection.state == "challenge":
            self.send(b"\x1a\0\0\0\0", connection.peer)
        elif connection.state == "punched" and connection.sends == 1:
            self.send(b"\x2a" + bytes(5), connection.peer)
        else:
            # From "punched" it goes on with connect requests that no host accepts.
            digest = b"digest" * (connection.state == "request")
            self.send(b"\x20\0\0\0\0" + digest, connection.peer)

    def _look(self):
        connection = self.connection
        is_due = self.reactor.seconds() > connection.sent_at + RESEND_SECONDS
        if not (connection.pending and connection.state and is_due):
            return
        if connection.sends < SENDS:
            self._resend()
        elif connection.state == "punching" and connection.initiator:
            self._enter("relay", 0)
        else:
            self.connection = Connection()
            self.outcome = "timed out" if connection.initiator else self.outcome

    def _keep_alive(self):
        now = self.reactor.seconds()
        self.guests = {g: at for g, at in self.guests.items() if now < at + 73}
        for peer in filter(None, (self.server, *self.guests)):
            self.send(KEEP_ALIVE, peer)

    def datagramReceived(self, datagram, source):
        kind, body = datagram[0], datagram[6:]
        if kind & 1:
            self._in_game(datagram, source)
        elif kind in (10, 14, 18):
            self._describe_itself(datagram, source)
        elif 26 <= kind <= 42:
            self._shake_hands(datagram, source)
        elif kind == 8:
            for at in range(4, len(body), 6):
                self._ask(unpacked(body[at:]), 14, 0)
        elif kind in (16, 20):
            self._answered(source, datagram)
        elif kind in (60, 64):
            self._answered(unpacked(body), body[6:])
        elif kind == 82 and source in (self.server, *self.guests):
            self.files.append(body)
        else:
            self._obey(kind, body, source)

    def _in_game(self, datagram, source):
        if source == self.server:
            self.heard_server = self.reactor.seconds()
        elif source in self.guests:
            self.guests[source] = self.reactor.seconds()
        else:
            return
        if datagram == KEEP_ALIVE:
            self.send(KEEP_ALIVE_ANSWER, source)

    def _describe_itself(self, request, source):
        if self.code is None or (request[0] == 14 and self.full):
            return
        plain = request[1] & 2
        body = {
            10: info_body(self.code, self.private, 1 + len(self.guests)),
            14: b"\4VER1" + struct.pack("<III", 14, 14, 907) + b"\5Alice"
            if plain
            else PING_BODY,
            18: b"\7OpenMBU\12Deathmatch\6Sprawl\4\1\6\0\0\0\0\0\0"
            if plain
            else GAME_INFO_BODY,
        }[request[0]]
        self.send(bytes([request[0] + 2]) + request[1:6] + body, source)

    def _shake_hands(self, datagram, source):
        connection = self.connection
        is_candidate = connection.pending and source in connection.candidates
        state = connection.pending and source == connection.peer and connection.state
        match datagram[0]:
            case 40 if is_candidate and connection.initiator:
                if connection.state == "punching":
                    connection.peer = source
                    self._enter("punched", 0)
            case 42 if is_candidate and connection.initiator:
                self._connect(source)
            case 42 if is_candidate:
                connection.state, connection.pending = "", connection.pending // 2
                self.send(b"\x2a" + bytes(4), source)
            case 26 if self.code is not None:
                self.send(b"\x1e\0\0\0\0digest", source)
            case 30 if state == "challenge":
                self._enter("request", 0)
            case 32 if datagram.endswith(b"digest"):
                self.joins += source not in self.guests
                self.guests[source] = self.reactor.seconds()
                self.send(b"\x24\0\0\0\0\x0e\0\0\0", source)
            case 36 if state in ("request", "punched"):
                connection.pending //= 2
                self.server, self.outcome = source, "connected"
                self.took = self.reactor.seconds() - self._clicked_at
                self.accepted += 1

    def _obey(self, kind, body, source):
        """The engine checks neither the sender nor the key of these."""
        if kind in (52, 56, 72) and self.target is None:
            self.crashed = True
        elif kind == 48:
            self.send(b"\x32" + body[:2], source)
            self._punch(body[2:], initiator=False)
        elif kind == 52:
            self._punch(body, initiator=True)
        elif kind == 56:
            self.outcome = ("unknown", "refused")[body[0]]
        elif kind == 68:
            self.send(body[:1], unpacked(body[1:]))
        elif kind == 72:
            self._connect(source)
        elif kind == 76 and not body[0]:
            self.outcome = "not found"
        elif kind == 76:
            self._later(0, self._reopen, unpacked(body[1:]))

    def _reopen(self, host):
        """The script joins by code from a new port."""

        def click(_=None):
            self._port = self.reactor.listenUDP(0, self)
            self.click(host)

        closing = self._port.stopListening()
        click() if closing is None else closing.addCallback(click)
