"""
Colyseus, and players for it that speak its protocol by hand.

To install it, with Node 22 or later, run ``npm install`` in this folder.
"""

import json
import subprocess
import tomllib
import urllib.request
from pathlib import Path

from benchmarks.browsers import Browsers, frame
from benchmarks.harness import ROOT, installed
from tests.e2e.process import Process, free_port

_HERE = Path(__file__).parent
_TRACK = ROOT / "gamelobby/potato/racer/levels/raceway/track.toml"
# The first byte of a Colyseus message.
_JOIN_ROOM, _ROOM_STATE_PATCH, _ROOM_DATA_BYTES = 10, 15, 17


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


class ColyseusPlayers:
    """A Colyseus server for *game*, and *count* players in its rooms."""

    def __init__(self, run, game, count, send_rate):
        self.count, self._port = count, free_port()
        track = json.dumps(tomllib.loads(_TRACK.read_text()))
        script = _HERE / f"{game}.mjs"
        server = run.start(
            Process, [installed("node"), script, self._port, send_rate, track]
        )
        server.expect("ready")
        self.pid = server.process.pid
        self.browsers = Browsers(run, self._port)
        for player in range(count):
            self._join(player)

    def _join(self, player):
        request = urllib.request.Request(
            f"http://127.0.0.1:{self._port}/matchmake/joinOrCreate/game",
            b"{}",
            {"Content-Type": "application/json"},
        )
        with urllib.request.urlopen(request, timeout=30) as response:
            seat = json.load(response)
        path = "/{processId}/{roomId}?sessionId={sessionId}".format(**seat)
        sock = self.browsers.connect(path, player)
        # The first message is JOIN_ROOM, which must be acknowledged.
        while sock not in dict(self.browsers.messages(30)):
            pass
        sock.send(frame(bytes([_JOIN_ROOM])))

    def send(self, player, controls):
        self.browsers.sockets[player].send(
            frame(bytes([_ROOM_DATA_BYTES, 0]) + controls)
        )

    def receive(self):
        """Read all that has come, and return the number of states in it."""
        messages = self.browsers.messages()
        return sum(data[0] & 0x1F == _ROOM_STATE_PATCH for _, data in messages)
