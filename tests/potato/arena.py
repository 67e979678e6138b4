"""A world with rooms that notes every call."""

from collections import defaultdict

import attrs

from gamelobby import potato
from gamelobby.config import setting
from gamelobby.errors import Refused
from tests.potato.links import join
from tests.potato.raw import RACER_LEVELS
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

    def draining(self):
        self.note("draining")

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
    bundled_levels = RACER_LEVELS

    def __init__(self, handler=Handler):
        self.handler = handler
        self.handlers = []
        self.broken = set()

    def load(self, level):
        return level.name

    def open(self, room):
        self.handlers.append(self.handler(room, self))
        return self.handlers[-1]


def play(net, server, nick="ada", link="session", **options):
    """Join and wait for the first state. The player's ``inbox`` has its messages."""
    inbox = []
    player = join(net, server, nick, link, on_message=inbox.append, **options)
    player.inbox = inbox
    net.run(player.until_playing())
    return player


def health(net, server):
    return get(net, server, "/healthz", "127.0.0.1").json()["parts"]["potato"]
