"""
A stand-in for a Torque engine, built on captured datagrams.

The captures are from Torque3D 3.9 (t3d39) and 4.0.3 (t3d4), and OpenMBU (mbu).
"""

import json
import socket
import struct
from pathlib import Path

from twisted.internet.protocol import DatagramProtocol

from tests.support import Socket

CAPTURES = json.loads(Path(__file__).with_name("captures.json").read_text())
BYTES = {name: bytes.fromhex(capture["hex"]) for name, capture in CAPTURES.items()}
HEARTBEAT = BYTES["t3d4.heartbeat"]
LIST_ALL = bytes.fromhex("060007000100")


def info(game=b"Potato", mission=b"CTF", players=0, regions=2, status=1, ids=()):
    strings = bytes([len(game)]) + game + bytes([len(mission)]) + mission
    numbers = struct.pack("<BIIBBIB", 64, regions, 4003, status, 0, 0, players)
    return b"\x0c" + bytes(5) + strings + numbers + struct.pack(f"<{len(ids)}I", *ids)


def answer(request, response):
    return response[:1] + request[1:6] + response[6:]


def addresses(pages):
    return [
        (socket.inet_ntoa(packed), port)
        for page in pages
        for packed, port in struct.iter_unpack("<4sH", page[10:])
    ]


class Engine(Socket):
    """A game server that answers the request types that are in ``answers``."""

    def __init__(self, net, server, address=None, port=0, response=None):
        super().__init__(net, server, "torque", address, port)
        self.answers = {10: response or BYTES["t3d4.info_response"]}

    def datagramReceived(self, datagram, addr):
        if addr == self.to:  # The port check stays out of the inbox.
            super().datagramReceived(datagram, addr)
        if datagram[0] in self.answers:
            self.transport.write(answer(datagram, self.answers[datagram[0]]), addr)

    def beat(self, wait=0.1):
        self.send(HEARTBEAT)
        self.net.advance(wait)
        return self


def page(servers, number=0, pages=1):
    """Return an extended list response, which has room for any numbers."""
    entries = (b"\0" + socket.inet_aton(h) + struct.pack("<H", p) for h, p in servers)
    counts = struct.pack("<HHH", number, pages, len(servers))
    return b"\x28" + bytes(5) + counts + b"".join(entries)


class ScriptedMaster(DatagramProtocol):
    """A master that answers its first request with *pages*, *gap* seconds apart."""

    noisy = False

    def __init__(self, net, pages, gap=0):
        self._host, self._pages, self._gap = net.host(), pages, gap
        self._calls = []
        self.address = self._host.address
        self._host.listenUDP(28002, self)

    def datagramReceived(self, datagram, addr):
        self._calls = self._calls or [
            self._host.callLater(
                n * self._gap, self.transport.write, answer(datagram, each), addr
            )
            for n, each in enumerate(self._pages)
        ]

    def close(self):
        for call in self._calls:
            if call.active():
                call.cancel()
