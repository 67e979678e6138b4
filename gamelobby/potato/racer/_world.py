"""The racer as a world: its levels, and its rooms."""

import itertools

from twisted.plugin import IPlugin
from zope.interface import implementer

from gamelobby.levels import Level
from gamelobby.potato import IMatch, IRoomWorld, IWorld, Room, RoomHandler
from gamelobby.potato.racer._race import Race
from gamelobby.potato.racer._settings import RacerSettings
from gamelobby.potato.racer._track import Track


@implementer(IPlugin, IWorld, IRoomWorld)
class Racer:
    """The default world. A level needs only a ``track.toml``."""

    name = "racer"
    game: str | None = None
    settings = RacerSettings

    def __init__(self) -> None:
        # These are for the states of races that start() begins.
        self._numbers = itertools.count(1)

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        # The server prefers open() to start(), so it would ignore a subclass's own
        # start(). Such a subclass is made a world without sessions instead.
        if cls.start is not Racer.start and cls.open is Racer.open:
            cls.open = None  # type: ignore[assignment]

    def load(self, level: Level) -> Track:
        """Read a level's track, or raise ``LevelError``."""
        return Track.load(level)

    def open(self, room: Room) -> RoomHandler:
        """Return the handler that starts a room's races."""
        return _RaceRoom(room)

    def start(self, loaded: Track) -> IMatch:
        """Begin a race outside any room. It waits for nobody, and sends no messages."""
        return Race(loaded, self._numbers, RacerSettings(wait=0, pause=3))


class _RaceRoom(RoomHandler):
    """One room's races."""

    def __init__(self, room: Room) -> None:
        super().__init__(room)
        # A room's states are numbered across its rounds, so that a client without a
        # session never takes a late state for a new one.
        self._numbers = itertools.count(1)

    def start(self, loaded: Track) -> IMatch:
        room = self.room
        return Race(
            loaded, self._numbers, room.settings, room.send, self._anyone_loading
        )

    def _anyone_loading(self) -> bool:
        return any(guest.loading for guest in self.room.guests.values())
