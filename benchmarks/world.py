"""Worlds for the benchmarks."""

import random


class Trivial:
    """It costs next to nothing, yet shows each player a state of their own."""

    name = game = "trivial"
    finished = False

    def __init__(self):
        self._inputs = {}

    def start(self, loaded):
        return Trivial()

    def join(self, player, nick):
        self._inputs[player] = b""

    def leave(self, player):
        del self._inputs[player]

    def control(self, player, data, count):
        self._inputs[player] = data

    def step(self, seconds):
        pass

    def view(self, player):
        return self._inputs[player]


class Swarm:
    """Sixty things that all move, as plain data. colyseus/swarm.mjs is the same."""

    name, encoding, finished = "swarm", "json", False

    def __init__(self):
        dice = random.Random(0)
        self._things = [
            {"id": n, "x": dice.randrange(8000), "y": dice.randrange(8000), "hp": 100}
            for n in range(60)
        ]
        self._speeds = [
            (dice.randrange(1, 40), dice.randrange(1, 40)) for _ in range(60)
        ]
        self._inputs = {}

    def start(self, loaded):
        return Swarm()

    def join(self, player, nick):
        self._inputs[player] = None

    def leave(self, player):
        del self._inputs[player]

    def control(self, player, data):
        self._inputs[player] = data

    def step(self, seconds):
        for thing, (dx, dy) in zip(self._things, self._speeds, strict=True):
            thing["x"] = (thing["x"] + dx) % 8000
            thing["y"] = (thing["y"] + dy) % 8000

    def view(self, player):
        return {"things": self._things}
