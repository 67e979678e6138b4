"""
Colyseus, and players for it that speak its WebSocket protocol by hand.

To install it, with Node 22 or later, run ``npm install`` in this folder.
"""

import json
import select
import socket
import subprocess
import tomllib
import urllib.request
from pathlib import Path

from benchmarks.harness import ROOT, installed
from tests.e2e.process import Process, free_port

_HERE = Path(__file__).parent
_TRACK = ROOT / "gamelobby/potato/racer/levels/raceway/track.toml"
# The first byte of a Colyseus message.
_JOIN_ROOM, _ROOM_STATE_PATCH, _ROOM_DATA_BYTES = 10, 15, 17
_UPGRADE = (
    "GET /{processId}/{roomId}?sessionId={sessionId} HTTP/1.1\r\nHost: bench\r\n"
    "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)


def missing():
    """Say what keeps Colyseus from running, if anything does."""
    if not installed("node"):
        return "Node is not installed"
    version = subprocess.check_output([installed("node"), "--version"], text=True)
    if int(version[1:].split(".")[0]) < 22:
        return "Colyseus needs Node 22"
    if not (_HERE / "node_modules").exists():
        return "Colyseus is not installed"
    return None


def _frame(payload):
    """Make a short binary WebSocket frame, as a client masks it."""
    return bytes([0x82, 0x80 | len(payload), 0, 0, 0, 0]) + payload


class ColyseusRacers:
    """A Colyseus server, and *count* players in its rooms."""

    def __init__(self, run, count, send_rate):
        self.count, self._port = count, free_port()
        track = json.dumps(tomllib.loads(_TRACK.read_text()))
        command = [
            installed("node"),
            _HERE / "server.mjs",
            self._port,
            send_rate,
            track,
        ]
        (server := run.start(Process, command)).expect("ready")
        self.pid = server.process.pid
        self._sockets = [run.enter_context(self._join()) for _ in range(count)]
        self._poll = run.enter_context(select.epoll())
        self._by_number = {sock.fileno(): sock for sock in self._sockets}
        self._unread = dict.fromkeys(self._by_number, b"")
        for sock in self._sockets:
            self._poll.register(sock, select.EPOLLIN)

    def _join(self):
        request = urllib.request.Request(
            f"http://127.0.0.1:{self._port}/matchmake/joinOrCreate/race",
            b"{}",
            {"Content-Type": "application/json"},
        )
        with urllib.request.urlopen(request, timeout=30) as response:
            seat = json.load(response)
        sock = socket.create_connection(("127.0.0.1", self._port), 30)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.sendall(_UPGRADE.format(**seat).encode())
        # The head of the answer is followed by JOIN_ROOM, which must be acknowledged.
        received = b""
        while not _messages(received.partition(b"\r\n\r\n")[2])[0]:
            received += (more := sock.recv(65536))
            assert more, "Colyseus turned a player away"
        sock.sendall(_frame(bytes([_JOIN_ROOM])))
        return sock

    def send(self, player, controls):
        self._sockets[player].send(_frame(bytes([_ROOM_DATA_BYTES, 0]) + controls))

    def receive(self):
        """Read all that has come, and return the number of states in it."""
        states = 0
        for number, _ in self._poll.poll(0):
            data = self._unread[number] + self._by_number[number].recv(65536)
            kinds, self._unread[number] = _messages(data)
            states += kinds.count(_ROOM_STATE_PATCH)
        return states


def _messages(data):
    """Return the kinds of the whole WebSocket frames in *data*, and the rest of it."""
    kinds = []
    while len(data) >= 2:
        start, size = (4, int.from_bytes(data[2:4])) if data[1] == 126 else (2, data[1])
        if len(data) < start + size:
            break
        kinds.append(data[start] & 0x1F)
        data = data[start + size :]
    return kinds, data
