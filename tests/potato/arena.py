"""A world with rooms that notes every call, and a session client made of bytes."""

import struct
from collections import defaultdict

import attrs

from gamelobby import potato
from gamelobby.config import setting
from gamelobby.errors import Refused
from tests.potato.raw import ACCEPT, CONNECT, Raw, frame, only
from tests.support import get


@attrs.frozen(kw_only=True)
class ArenaSettings:
    goals: int = setting(3, "Goals to win.", live=True)


class Match:
    """Each player sees the level's name and the step count, or else ``state``."""

    def __init__(self, level):
        self.level = level
        self.finished = False
        self.steps = 0
        self.state = None
        self.players = {}

    def join(self, player, nick):
        assert player not in self.players
        self.players[player] = []

    def leave(self, player):
        del self.players[player]

    def control(self, player, data, count):
        self.players[player].append((data, count))

    def step(self, seconds):
        self.steps += 1

    def view(self, player):
        usual = b"%b %d" % (self.level.encode(), self.steps)
        return usual if self.state is None else self.state


class Handler(potato.RoomHandler):
    """It echoes messages, and raises in the methods that its world says."""

    def __init__(self, room, world):
        super().__init__(room)
        self.world = world
        self.calls = []
        self.messages = defaultdict(list)

    def note(self, name, *arguments):
        self.calls.append(" ".join([name, *map(str, arguments)]))
        if name in self.world.broken:
            raise RuntimeError(f"broken {name}")

    def enter(self, player):
        self.note("enter", self.room.guests[player].nick)

    def exit(self, player):
        self.note("exit", self.room.guests[player].nick)

    def away(self, player):
        self.note("away", self.room.guests[player].nick)

    def back(self, player):
        self.note("back", self.room.guests[player].nick)

    def message(self, player, data):
        if data == b"choke":
            raise RuntimeError("choked")
        self.messages[player].append(data)
        self.room.send(player, data)

    def start(self, loaded):
        self.note("start", loaded)
        return Match(loaded)

    def end(self, match):
        self.room.broadcast(b"result")
        self.note("end", match.level)

    def close(self):
        self.note("close")


class Doorman(Handler):
    def admit(self, guest):
        self.note("admit", guest.nick)
        if guest.options.get("password") != "sesame":
            raise Refused("wrong password")


class Arena:
    name, game, version = "arena", "Arena", "2.0"
    settings = ArenaSettings

    def __init__(self, handler=Handler):
        self.handler = handler
        self.handlers = []
        self.broken = set()

    def load(self, level):
        return level.name

    def open(self, room):
        self.handlers.append(self.handler(room, self))
        return self.handlers[-1]


def play(net, server, nick="ada", **options):
    """Join and wait for the first state. The player's ``inbox`` has its messages."""
    inbox = []
    player = net.join(server, nick, on_message=inbox.append, **options)
    player.inbox = inbox
    net.run(player.until_playing())
    return player


def health(net, server):
    return get(net, server, "/healthz", "127.0.0.1").json()["parts"]["potato"]


class RawSession(Raw):
    """A client written from docs/sessions.rst alone. It acknowledges nothing."""

    def connect(self, *arguments):
        replies = self.ask(frame(CONNECT, b"raw", b":session=1", *arguments))
        words = only(replies, ACCEPT)[0][2:255].split(b"\0")
        self.id = int(words[1])
        self.token = bytes.fromhex(words[2].removeprefix(b":session=").decode())
        self.segments = 0
        return self

    def datagram(self, chunks):
        return b"\x80" + self.token + chunks

    def record(self, kind, body):
        record = struct.pack("!BH", kind, len(body)) + body
        self.segments += 1
        head = struct.pack("!BIH", 2, self.segments - 1, len(record))
        return self.datagram(head + record)

    def input(self, round, number, data):
        return self.datagram(struct.pack("!BHIBBB", 5, round, number, 0, 1, 1) + data)

    def play(self):
        self.connect().ask(self.record(0x11, b"\0\1"))
        return self
