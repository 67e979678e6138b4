"""The racer as a world: its levels, and its rooms."""

import itertools
from typing import Any, ClassVar

from twisted.plugin import IPlugin
from zope.interface import implementer

from gamelobby.levels import Level
from gamelobby.potato import IMatch, IRoomWorld, Room, RoomHandler
from gamelobby.potato.racer._race import Race
from gamelobby.potato.racer._settings import RacerSettings
from gamelobby.potato.racer._track import Track


@implementer(IPlugin, IRoomWorld)
class Racer:
    """The default world. A level needs only a ``track.toml``."""

    name = "racer"
    web = "web"
    bundled_levels = "levels"
    settings = RacerSettings
    defaults: ClassVar[dict[str, Any]] = {"rooms": 8}

    def load(self, level: Level) -> Track:
        """Read a level's track, or raise ``LevelError``."""
        return Track.load(level)

    def open(self, room: Room) -> RoomHandler:
        """Return the handler that starts a room's races."""
        return _RaceRoom(room)


class _RaceRoom(RoomHandler):
    """One room's races."""

    def __init__(self, room: Room) -> None:
        super().__init__(room)
        # A room's states are numbered across its rounds, so that a client without a
        # session never takes a late state for a new one.
        self._numbers = itertools.count(1)

    def start(self, loaded: Track) -> IMatch:
        room = self.room
        self._race = Race(
            loaded, self._numbers, room.settings, room.send, self._anyone_loading
        )
        return self._race

    def back(self, player: int) -> None:
        self._race.brief(player)

    def _anyone_loading(self) -> bool:
        return any(guest.loading for guest in self.room.guests.values())
