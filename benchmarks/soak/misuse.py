"""
Kinds of misuse. Each is a generator that takes the server's ports by name.

A generator does a little between its yields, and is resumed every 10 ms. That keeps
a flood below what would merely overflow the socket, which no server can help.
"""

import itertools
import random
import socket
from collections import deque
from contextlib import suppress

from benchmarks.browsers import frame as websocket_frame
from benchmarks.browsers import opening, record
from benchmarks.harness import Crowd, address_of
from benchmarks.masters import Torque
from gamelobby.potato._session import CHALLENGE, ClientHandshake
from tests.ogc.captures import SENT
from tests.potato.raw import CONNECT, CONTROLLER, PING, READY, frame
from tests.torque.engine import BYTES

SAMPLES = {
    "ogc": [each.replace(b"BomberClone", b"Noise") for each in SENT.values()],
    "torque": list(BYTES.values()),
    "potato": [frame(command, b"x") for command in (PING, CONNECT, READY, CONTROLLER)],
}
# Peers below this number are honest. The next 64 are banned.
_BANNED = 0x20000 - 1
BANNED_RANGE = f"{address_of(_BANNED)}/26"
_FIRST = _BANNED + 64
_MILLION = range(_FIRST, _FIRST + 10**6)
_CONNECTIONS = 1024


def _mutated(dice, datagram):
    data = bytearray(datagram)
    for _ in range(dice.choice([0, 0, 1, 4])):
        at = dice.randrange(len(data) + 1)
        data[at : at + dice.randrange(3)] = dice.randbytes(dice.randrange(3))
    return bytes(data)


def send_noise(crowds, dice):
    """Send valid and mutated datagrams to each port. Return how many."""
    for name, crowd in crowds.items():
        for _ in range(30):
            crowd.say(dice.choice(_MILLION), _mutated(dice, dice.choice(SAMPLES[name])))
        list(crowd.pending())
    return 30 * len(crowds)


def _noise(ports):
    crowds, dice = {name: Crowd(ports[name]) for name in SAMPLES}, random.Random(0)
    while True:
        yield send_noise(crowds, dice)


def _repeat(port, messages, pace):
    """Send (peer, datagram) pairs round and round, *pace* at a time."""
    crowd, messages = Crowd(port), itertools.cycle(messages)
    while True:
        for peer, datagram in itertools.islice(messages, pace):
            crowd.say(peer, datagram)
        yield list(crowd.pending())


def _crowding_bomberclone(ports):
    game = b"GAME:BomberClone\t0.11.9\tfake %d\tUDP4:%d\t%d\t8\twait"
    games = [
        (_FIRST + n % 2, game % (n, 2000 + n, players))
        for players in range(8)
        for n in range(64)
    ]
    return _repeat(ports["ogc"], games, 16)


def _long_lists(ports):
    return _repeat(ports["ogc"], [(_FIRST + n, b"LISTALL:") for n in range(1000)], 4)


def _watchers(ports):
    asking = [(_FIRST + n, b"LISTGAMES:Other %d" % n) for n in range(4096)]
    return _repeat(ports["ogc"], asking, 20)


def _heartbeats(ports):
    while True:
        # Each new socket has a new port, and so counts as another server.
        for _ in range(50):
            with Crowd(ports["torque"]) as crowd:
                crowd.say(_FIRST, Torque.HEARTBEAT)
        yield


def _connects(ports):
    joining = [(_FIRST + n, frame(CONNECT, b"%d" % n)) for n in range(5000)]
    return _repeat(ports["potato"], joining, 30)


def _http(request, first=_FIRST):
    """Keep 1,024 connections from 64 addresses, which send *request* and never read."""

    def misuse(ports):
        held = deque()
        for n in itertools.count():
            held.append(sock := socket.socket())
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            sock.settimeout(1)
            with suppress(OSError):
                sock.bind((address_of(first + n % 64), 0))
                sock.connect(("127.0.0.1", ports["http"]))
                sock.sendall(request)
            if len(held) > _CONNECTIONS:
                held.popleft().close()
            if n % 4 == 0:
                yield

    return misuse


def _websockets(then):
    """Keep 64 players from 8 addresses, who never read, and send *then* without end."""

    def misuse(ports):
        held = deque()
        joining = record("connect", resume=60) + record("ready", round=1)
        for n in itertools.count():
            if n % 10 == 0:
                held.append(sock := socket.socket())
                sock.settimeout(1)
                with suppress(OSError):
                    sock.bind((address_of(_FIRST + 64 + n // 10 % 8), 0))
                    sock.connect(("127.0.0.1", ports["http"]))
                    sock.sendall(opening("/potato"))
                    sock.recv(4096)
                    sock.sendall(joining)
                sock.setblocking(False)
            if len(held) > 64:
                held.popleft().close()
            for sock in held:
                with suppress(OSError):
                    sock.send(then)
            yield

    return misuse


def _handshakes(ports):
    crowd, handshake = Crowd(ports["potato"]), ClientHandshake(random.Random(0))
    for n in itertools.count(step=10):
        for peer in range(n, n + 10):
            crowd.say(_FIRST + peer % 5000, frame(CONNECT, b"x", b":secure=1"))
        for peer, datagram in crowd.pending():
            if datagram[0] == CHALLENGE:
                crowd.say(peer, handshake.answer(datagram))
        yield


def _get(path):
    return b"GET %b HTTP/1.1\r\nHost: x\r\n\r\n" % path


_POST = b"POST / HTTP/1.1\r\nHost: x\r\nX: %b\r\nContent-Length: 9\r\n\r\n" % (
    b"x" * 15000
)

KINDS = {
    "Noise from a million addresses": _noise,
    "Two addresses list 64 BomberClone games": _crowding_bomberclone,
    "1,000 addresses ask for the whole list": _long_lists,
    "4,096 watchers": _watchers,
    "5,000 heartbeats a second from one address": _heartbeats,
    "CONNECT from 5,000 addresses": _connects,
    "Handshakes from 5,000 addresses": _handshakes,
    "WebSockets that never join": _http(opening("/potato")),
    "WebSocket players who flood inputs": _websockets(websocket_frame(b"\3") * 100),
    "WebSocket players who flood messages": _websockets(websocket_frame(b"\4" * 999)),
    "Connections from banned addresses": _http(b"", _BANNED),
    "Connections that never finish a request": _http(b"GET / HT"),
    "POSTs with 15 KB of headers": _http(_POST),
    "The sorted page, never read": _http(_get(b"/?sort=name")),
    "/api/games, never read": _http(_get(b"/api/games")),
    "Event streams, never read": _http(_get(b"/api/events")),
    "Downloads, never read": _http(_get(b"/levels/big.zip")),
}
