"""Tag along a line: whoever is it passes that on by catching someone."""

import json

from zope.interface import implementer

from gamelobby.potato import IMatch, IWorld


@implementer(IWorld)
class Tag:
    name = "tag"
    game = "Tag"

    def load(self, level):
        return int(level.read("size.txt"))

    def start(self, loaded):
        return Chase(size=loaded)


@implementer(IMatch)
class Chase:
    def __init__(self, size):
        self.finished = False
        self.size = size
        self.places, self.speeds = {}, {}
        self.it = None

    def join(self, player, nick):
        self.places[player] = self.size if self.places else 0
        self.speeds[player] = 0
        self.it = self.it or player

    def leave(self, player):
        del self.places[player], self.speeds[player]
        if self.it == player:
            self.it = next(iter(self.places), None)

    def control(self, player, data, count):
        self.speeds[player] = {b"<": -5, b">": 5}.get(data[:1], 0)

    def step(self, seconds):
        for player, speed in self.speeds.items():
            self.places[player] = min(
                max(self.places[player] + speed * seconds, 0), self.size
            )
        for player, place in self.places.items():
            if player != self.it and abs(place - self.places[self.it]) < 0.5:
                self.places[self.it] = (place + self.size / 2) % self.size
                self.it = player
                break

    def view(self, player):
        return json.dumps({"you": round(self.places[player]), "it": self.it}).encode()
