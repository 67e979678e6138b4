"""The table of open rooms, and the tick that steps them."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from gamelobby.errors import Refused
from gamelobby.interfaces import Health
from gamelobby.potato._author import RoomHandler
from gamelobby.potato._rooms._game import Game
from gamelobby.potato._rooms._reasons import SHUTTING_DOWN
from gamelobby.potato._rooms._room import LiveRoom
from gamelobby.potato._rooms._rotation import Rotation
from gamelobby.potato._rooms._seat import Seat
from gamelobby.potato._rooms._ticker import Turns
from gamelobby.tools import Periodic

# There is no 0, O, 1, I or L, which are easily mistaken. Six give 887 million codes.
_CODE_LETTERS = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"
_CODE_LENGTH = 6
# How often a world that could not start is tried again.
_RETRY_SECONDS = 2


def clean_code(typed: str) -> str:
    """Return a room's code in its one spelling, however it was spaced or cased."""
    return "".join(typed.replace("-", " ").split()).upper()


class Rooms:
    """
    The open rooms, oldest first.

    :param between: Called while a long tick pauses between rooms.
    :ivar rotation: Where a new room starts: the place of the last public one to close.
    """

    def __init__(self, game: Game, between: Callable[[], object]) -> None:
        self.game = game
        self.rotation = Rotation(game.catalogue)
        self._rooms: dict[str, LiveRoom] = {}
        self._ids = itertools.count(1)
        self._turns = Turns(game.lobby.reactor, game.ticker.max_steps, between)
        self._retry = Periodic(game.lobby.reactor, _RETRY_SECONDS, self._try_again)
        # The options of the last room that began, which trials are made with.
        self._good_options: Mapping[str, str] = {}

    def __iter__(self) -> Iterator[LiveRoom]:
        return iter(list(self._rooms.values()))

    def __len__(self) -> int:
        return len(self._rooms)

    def seats(self) -> list[tuple[LiveRoom, Seat]]:
        return [(room, seat) for room in self for seat in room.seats.values()]

    def count_players(self) -> int:
        return sum(len(room.seats) for room in self._rooms.values())

    def public(self) -> list[LiveRoom]:
        return [room for room in self._rooms.values() if not room.private]

    def with_free_seats(self) -> list[LiveRoom]:
        """Return the public rooms that a newcomer could enter, the fullest first."""
        rooms = [room for room in self.public() if room.free_seats and not room.locked]
        return sorted(rooms, key=lambda room: room.free_seats)

    def count_unopened(self, private: bool = False) -> int:
        """Return how many more rooms may open. One place is kept for a public room."""
        kept = 1 if private and not self.public() else 0
        return max(0, self.game.settings.rooms - len(self._rooms) - kept)

    def count_free_seats(self) -> int:
        """Return the seats that players without a code could have."""
        unopened = self.count_unopened() * self.game.settings.max_players
        return unopened + sum(room.free_seats for room in self.with_free_seats())

    def level_name(self) -> str:
        """Return the level of the oldest public room, or of the next to open."""
        oldest = next(iter(self.public()), None)
        return oldest.level_name if oldest else self.rotation.current.name

    def find(self, code: str) -> LiveRoom | None:
        return self._rooms.get(clean_code(code))

    def open(self, private: bool, options: Mapping[str, str]) -> LiveRoom:
        """Open a room, or raise ``Refused``. Seat someone in it, or else close it."""
        room = self._make(private, options, trial=False)
        self._rooms[room.code] = room
        self.game.ticker.start()
        return room

    def tick(self, steps: int) -> None:
        self._turns.give(self, steps)

    def stop(self) -> None:
        for room in self:
            room.close(SHUTTING_DOWN)
        self._retry.stop()
        self._turns.stop()

    def _make(self, private: bool, options: Mapping[str, str], trial: bool) -> LiveRoom:
        code, random = "", self.game.lobby.random
        while not code or code in self._rooms:
            code = "".join(random.choices(_CODE_LETTERS, k=_CODE_LENGTH))
        id, rotation = next(self._ids), self.rotation.fork()
        room = LiveRoom(self.game, id, code, private, options, rotation, trial)
        room.on_close = self._forget
        return room

    def _forget(self, room: LiveRoom) -> None:
        self._rooms.pop(room.code, None)
        if not room.private:
            self.rotation = room.rotation.fork()
            if room.failed:  # The next round gets another level.
                self.rotation.advance()
        if not (room.failed or room.trial):
            self._good_options = room.options
        if self.game.health.cannot_start:
            self._retry.start()
        self.game.changed.tell()

    # Trials

    @cached_property
    def world_decides(self) -> bool:
        """Whether the world has ``identify``, or its handlers have an ``admit``."""
        if self.game.world.identify:
            return True
        try:
            room = next(iter(self), None) or self._make(False, {}, trial=True)
        except Refused:
            return True
        room.close_if_done()
        admit = getattr(room.handler.admit, "__func__", None)
        return room.failed or admit is not RoomHandler.admit

    def _try_again(self) -> None:
        """See whether a round can start now, since a down server gets no players."""
        health = self.game.health
        if health.cannot_start and not self.game.draining:
            try:
                room = self._make(False, self._good_options, trial=True)
            except Refused:  # The world works, but wants a guest with options.
                health.cannot_start = False
            else:
                room.begin()
                room.close_if_done()
            if not health.cannot_start:
                health.failing = False
        if not health.cannot_start or self.game.draining:
            self._retry.stop()

    def health(self) -> Health:
        game = self.game
        if game.health.cannot_start:
            return Health(
                "degraded" if self._rooms else "down", "the world cannot start"
            )
        if game.health.failing:
            return Health("degraded", "an error in the world ended the last round")
        if warning := game.catalogue.warning():
            return Health("degraded", warning)
        return Health("degraded", "draining") if game.draining else Health()
