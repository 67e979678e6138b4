"""A client that knows only the published frame, and worlds to test against."""

import inspect
from pathlib import Path

from zope.interface import implementer

from gamelobby.potato import IMatch, IWorld
from gamelobby.potato.racer import Racer
from tests.support import Socket

RACER_LEVELS = Path(inspect.getfile(Racer)).with_name("levels")
PING, PONG, CONNECT, READY, QUIT = 0x01, 0x02, 0x10, 0x11, 0x12
LEVEL, ACCEPT, JOIN, PART, CONTROLLER, GAMESTATE = 0x20, 0x21, 0x22, 0x23, 0x30, 0x40


def frame(command, *arguments):
    start = bytes([command, len(arguments)]) + b"\0".join(arguments).ljust(253, b"\0")
    return start + bytes([sum(start) % 256])


def pong(ping):
    return frame(PONG, ping[2:255])


def only(frames, *commands):
    return [each for each in frames if each[0] in commands]


class Raw(Socket):
    def __init__(self, net, server, address=None, answers=True):
        super().__init__(net, server, "potato", address)
        self.answers = answers

    def datagramReceived(self, datagram, addr):
        super().datagramReceived(datagram, addr)
        if datagram[0] == PING and self.answers:
            self.send(pong(datagram))

    def play(self, nick=b"bob"):
        self.ask(frame(CONNECT, nick))
        self.send(frame(READY, nick))
        self.net.advance(0.1)
        return self


@implementer(IWorld, IMatch)
class Echo:
    """Shows each player the step count and their input, which can sabotage it."""

    name, game = "echo", "Echo"
    bundled_levels = RACER_LEVELS

    def __init__(self):
        self.finished = False
        self.steps = 0
        self.inputs = {}

    def load(self, level):
        return level.name

    def start(self, loaded):
        return type(self)()

    def join(self, player, nick):
        self.inputs[player] = b""

    def leave(self, player):
        del self.inputs[player]

    def control(self, player, data, count):
        if data.startswith(b"choke"):
            raise RuntimeError("choked")
        self.finished = data.startswith(b"finish")
        self.inputs[player] = bytes(300) if data.startswith(b"grow") else data[:20]

    def step(self, seconds):
        self.steps += 1

    def view(self, player):
        return b"%d %b" % (self.steps, self.inputs[player])


class FailsOnTick10(Echo):
    def step(self, seconds):
        super().step(seconds)
        if self.steps == 10:
            raise RuntimeError("tick 10")


class CannotStart(Echo):
    def start(self, loaded):
        raise RuntimeError("cannot start")


class NamedInBytes(Echo):
    game = b"Echo"


def serve(net, *options, world="Echo"):
    return net.serve("--potato-world", f"tests.potato.raw:{world}", *options)
