"""Coins among friends: accounts, modes, a chat and a ready-up."""

import re

import accounts
from coins import Coins, Hunt

from gamelobby.errors import Refused
from gamelobby.potato import Identity, RoomHandler
from gamelobby.text import readable
from gamelobby.tools import in_thread

GOALS = {"sprint": 1, "marathon": 10}


def mode_of(options):
    return options["mode"] if options.get("mode") in GOALS else "sprint"


class Club:
    name, game = "club", "Coins"
    encoding = "json"
    web = "club-web"
    defaults = Coins.defaults

    def prepare(self, reactor):
        self.reactor = reactor
        accounts.create_table()

    async def identify(self, guest):
        password = guest.options.get("password")
        if not (password and re.fullmatch(r"[A-Za-z0-9]{1,16}", guest.nick)):
            raise Refused("give a password, and a name of up to 16 letters or digits")
        account = await in_thread(self.reactor, accounts.log_in, guest.nick, password)
        if account is None:
            raise Refused("that name has another password")
        name, score = account
        return Identity(key=name, nick=name, data=score)

    def open(self, room):
        return ClubRoom(room, self.reactor)


class ClubRoom(RoomHandler):
    def __init__(self, room, reactor):
        super().__init__(room)
        self.reactor = reactor
        self.mode = room.label = mode_of(room.options)

    def fits(self, guest):
        return mode_of(guest.options) == self.mode

    def start(self, loaded):
        self.room.broadcast("* A new round begins when all are ready")
        return ReadyHunt(GOALS[self.mode], self.room)

    def enter(self, player):
        guest = self.room.guests[player]
        self.room.broadcast(f"* {guest.nick} is here (score: {guest.identity.data})")

    def message(self, player, data):
        nick, ready = self.room.guests[player].nick, self.room.match.ready
        match data:
            case {"say": str(text)}:
                self.room.broadcast(f"<{nick}> {readable(text[:200])}")
            case {"ready": True} if player not in ready:
                ready.add(player)
                self.room.broadcast(f"* {nick} is ready")

    def end(self, match):
        for player, runner in match.runners.items():
            if coins := runner["coins"]:
                name = self.room.guests[player].identity.key
                in_thread(self.reactor, accounts.add_to_score, name, coins)
                self.room.broadcast(f"* {name} banks {coins}")

    def draining(self):
        if not self.room.match.running:
            self.room.match.finished = True


class ReadyHunt(Hunt):
    """Nobody moves until all who are present are ready."""

    def __init__(self, goal, room):
        super().__init__(goal)
        self.room = room
        self.ready, self.running = set(), False

    def step(self, seconds):
        if self.running:
            super().step(seconds)
            return
        present = {id for id, guest in self.room.guests.items() if guest.playing}
        if present and present <= self.ready:
            self.running = True
            self.room.broadcast("* Go!")
