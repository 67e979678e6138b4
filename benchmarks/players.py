"""Players in the rooms of a real server, over sessions or over WebSockets."""

import json
import random
import time

from benchmarks.browsers import Browsers, frame, record
from gamelobby.potato import _records as records
from gamelobby.potato import _session as session
from gamelobby.potato import _wire as wire
from gamelobby.potato._outbox import Outbox
from gamelobby.tools import Shares

_RESUME_SECONDS = 30


def serve(run, count, *options):
    """Start a server with rooms of 8 for *count* players."""
    return run.twistd(
        f"--potato-rooms={count // 8}", "--potato-max-players=8", *options
    )


class SessionPlayers:
    """
    *count* players, each with an encrypted session.

    :ivar sent: How many datagrams they have sent since joining.
    """

    def __init__(self, run, server, count):
        self.server, self.pid, self.count = server, server.process.pid, count
        self._crowd = run.crowd(server.ports["potato"])
        self._channels = []
        for player in range(count):
            self._join(player)
        self.sent = 0

    def _join(self, player):
        handshake = session.ClientHandshake(random.Random(player))
        challenge = self._ask(player, wire.encode(wire.Connect("p", secure=True)))
        cipher = handshake.cipher(self._ask(player, handshake.answer(challenge)))
        channel = session.Channel(cipher, Outbox(Shares()), time.monotonic)
        self._channels.append(channel)
        channel.queue(records.Connect(f"p{player}", resume=_RESUME_SECONDS))
        self._take(player, self._ask(player, *channel.datagrams()))

    def _ask(self, player, datagram):
        self._crowd.say(player, datagram)
        while (heard := self._crowd.hear())[0] != player:
            self._take(*heard)
        return heard[1]

    def send(self, player, controls):
        for datagram in self._channels[player].datagrams(b"\1" + controls):
            self._crowd.say(player, datagram)
            self.sent += 1

    def receive(self):
        """Read all that has come, and return the number of states in it."""
        return sum(self._take(*heard) for heard in self._crowd.pending())

    def _take(self, player, datagram):
        channel = self._channels[player]
        state = channel.receive(channel.open(datagram))
        while channel.unread and (news := channel.next_record()):
            if isinstance(news, records.Level):
                channel.round = news.round
                channel.queue(records.Ready(news.round))
        return state is not None


class WebSocketPlayers:
    """*count* players, who behave as gamelobby.js does."""

    def __init__(self, run, server, count, first_peer=0):
        self.server, self.pid, self.count = server, server.process.pid, count
        self.browsers = Browsers(run, server.ports["http"])
        self._received = {}
        for player in range(count):
            sock = self.browsers.connect("/potato", first_peer + player)
            sock.send(record("connect", nick=f"w{player}", resume=_RESUME_SECONDS))
            self._received[sock] = 0
            self.receive()

    def send(self, player, controls):
        self.browsers.sockets[player].send(frame(b"\3" + controls))

    def receive(self, wait=0):
        """Read all that has come, and return the number of states in it."""
        states = 0
        for sock, data in self.browsers.messages(wait):
            if data[0] in (records.STATE, records.DEFLATED_STATE):
                states += 1
                continue
            news = json.loads(data) if data[:1] == b"{" else {"type": "message"}
            if news["type"] == "ack":
                sock.send(record("ack", received=self._received[sock]))
                continue
            self._received[sock] += 1
            if news["type"] == "level":
                sock.send(record("ready", round=news["round"]))
        return states
