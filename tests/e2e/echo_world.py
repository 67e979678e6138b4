"""A world for the tests of gamelobby.js, which copy it to where a server runs."""

from gamelobby.errors import Refused
from gamelobby.potato import RoomHandler

SPEED = 100


class Echo:
    name, encoding, web = "echo", "json", "web"

    def load(self, level):
        return None

    def open(self, room):
        return EchoRoom(room)


class EchoRoom(RoomHandler):
    def admit(self, guest):
        if "refuse" in guest.options:
            raise Refused(guest.options["refuse"])

    def start(self, loaded):
        return Glide()

    def message(self, player, data):
        self.room.send(player, data)


class Glide:
    """Two dots, which swap places in their list. The view must be deflated to fit."""

    finished, x, held = False, 0, None

    def __init__(self):
        self.dots = [{"id": "moving"}, {"id": "still"}]

    def join(self, player, nick):
        pass

    def leave(self, player):
        pass

    def control(self, player, data):
        self.held = data

    def step(self, seconds):
        self.x += SPEED * seconds
        self.dots.reverse()

    def view(self, player):
        dots = [
            dot | {"x": self.x if dot["id"] == "moving" else -1} for dot in self.dots
        ]
        return {"dots": dots, "exact": self.x, "held": self.held, "bulk": "é" * 20_000}
