"""Tag among friends: a password, a chat, a ready-up, and a winner for each round."""

import hmac
import json
from collections import Counter

import attrs
from tag import Chase
from zope.interface import implementer

from gamelobby.config import setting
from gamelobby.errors import Refused
from gamelobby.potato import IRoomWorld, RoomHandler
from gamelobby.text import readable


@attrs.frozen(kw_only=True)
class PartySettings:
    password: str = setting("", "What a player must know.", metavar="TEXT", live=True)
    seconds: float = setting(60, "How long a round lasts.", metavar="S", live=True)


@implementer(IRoomWorld)
class Party:
    name, game, version = "party", "Tag", "2"
    settings = PartySettings

    def load(self, level):
        return int(level.read("size.txt"))

    def open(self, room):
        return PartyRoom(room)


class PartyRoom(RoomHandler):
    def __init__(self, room):
        super().__init__(room)
        self.nicks, self.ready = {}, set()

    def say(self, line):
        self.room.broadcast(line.encode())

    def admit(self, guest):
        if guest.plain:
            raise Refused("this game needs a newer client")
        password, given = self.room.settings.password, guest.options.get("password", "")
        if password and not hmac.compare_digest(given.encode(), password.encode()):
            raise Refused("wrong password")

    def enter(self, player):
        self.nicks[player] = self.room.guests[player].nick
        self.say(f"* {self.nicks[player]} is here")
        if self.room.private:
            self.room.send(player, f"* Friends need the code {self.room.code}".encode())

    def exit(self, player):
        self.ready.discard(player)
        self.say(f"* {self.nicks.pop(player)} has left")

    def message(self, player, data):
        line = readable(data.decode(errors="replace")[:200])
        if line == "/ready":
            self.ready.add(player)
            self.say(f"* {self.nicks[player]} is ready")
        elif line:
            self.say(f"<{self.nicks[player]}> {line}")

    def start(self, loaded):
        return Round(loaded, self)

    def end(self, match):
        self.ready.clear()
        self.room.locked = False


class Round(Chase):
    """Nobody moves until all are ready. Whoever is then it for the least time wins."""

    def __init__(self, size, party):
        super().__init__(size)
        self.party, self.running = party, False
        self.left, self.time_as_it = party.room.settings.seconds, Counter()

    def step(self, seconds):
        party = self.party
        if self.running:
            super().step(seconds)
            self.time_as_it[self.it] += seconds
            self.left -= seconds
        elif len(self.places) > 1 and party.ready >= party.nicks.keys():
            self.running = party.room.locked = True
            party.say("* Go!")
        if self.left <= 0:
            winner = min(self.places, key=lambda player: self.time_as_it[player])
            party.say(f"* {party.nicks[winner]} wins")
            self.finished = True

    def view(self, player):
        places = [(each, round(place, 2)) for each, place in self.places.items()]
        state = {"places": places, "it": self.it, "left": round(self.left)}
        return json.dumps(state).encode()
