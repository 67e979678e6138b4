"""The open rooms: which one a client gets, and whether the world is in good health."""

import itertools
import sys
from collections.abc import Callable, Iterator

from twisted.logger import Logger

from gamelobby.interfaces import Health, ILobby
from gamelobby.potato._clients import Clients
from gamelobby.potato._room import LiveRoom
from gamelobby.potato._rotation import Catalogue, Rotation
from gamelobby.potato._settings import PotatoSettings
from gamelobby.potato._ticker import Ticker
from gamelobby.potato._world import World
from gamelobby.tools import Faults, Periodic, randomness

_log = Logger()

# There is no 0, O, 1, I or L, which are easily mistaken. Six give 887 million codes.
_CODE_LETTERS = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"
_CODE_LENGTH = 6
# How often a world that could not start is tried again.
_RETRY_SECONDS = 2
# Multiples of this fraction spread evenly between 0 and 1, however many are taken.
_GOLDEN = 0.618034


class Rooms:
    """
    The table of open rooms, and what they share.

    :ivar changed: Called when a room opens or closes, or its players or level change.
    :ivar rotation: Where a new room starts: the place of the last public one to close.
    :ivar draining: Whether rooms close at the end of their rounds.
    :ivar cannot_start: Whether the last attempt to start a round failed.
    :ivar aborted: How many rounds an error in the world has ended.
    """

    def __init__(
        self,
        lobby: ILobby,
        settings: PotatoSettings,
        world: World,
        clients: Clients,
        ticker: Ticker,
        port: Callable[[], int],
        changed: Callable[[], None],
    ) -> None:
        self.lobby = lobby
        self.settings = settings
        self.world = world
        self.clients = clients
        self.ticker = ticker
        self.port = port
        self.changed = changed
        self.catalogue = Catalogue(lobby, world, settings.level)
        self.rotation = Rotation(self.catalogue)
        self.draining = self.cannot_start = False
        self.aborted = 0
        self._rooms: dict[str, LiveRoom] = {}
        self._random = randomness(lobby.reactor)
        self._serials = itertools.count()
        self._faults = Faults(_log)
        self._failing = self._trying = False
        self._retry = Periodic(lobby.reactor, _RETRY_SECONDS, self._try_again)

    def __iter__(self) -> Iterator[LiveRoom]:
        return iter(list(self._rooms.values()))

    def __len__(self) -> int:
        return len(self._rooms)

    def public(self) -> list[LiveRoom]:
        return [room for room in self._rooms.values() if not room.private]

    def level_name(self) -> str:
        """Return the level of the oldest public room, or of the next to open."""
        oldest = next((r for r in self._rooms.values() if not r.private), None)
        return oldest.level_name if oldest else self.rotation.current.level.name

    def find(self, code: str) -> LiveRoom | None:
        return self._rooms.get(code.strip().upper())

    def fullest(self) -> LiveRoom | None:
        """Return the fullest public room that has a place and is not locked."""
        rooms = (r for r in self.public() if r.has_place and not r.face.locked)
        return max(rooms, key=lambda room: room.proven, default=None)

    def open(self, private: bool) -> LiveRoom:
        """Open a room. The caller must put someone in it, or have it settle."""
        room = self._make(private)
        self._rooms[room.code] = room
        self.ticker.start()
        return room

    def _make(self, private: bool) -> LiveRoom:
        code = ""
        while not code or code in self._rooms:
            code = "".join(self._random.choices(_CODE_LETTERS, k=_CODE_LENGTH))
        phase = next(self._serials) * _GOLDEN % 1
        room = LiveRoom(self, code, private, self.rotation.fork(), phase)
        self.cannot_start |= room.failed
        return room

    def forget(self, room: LiveRoom) -> None:
        """Take a room that has closed out of the table."""
        self._rooms.pop(room.code, None)
        if not room.private:
            self.rotation = room.rotation.fork()
            if room.failed:  # The next round gets another level.
                self.rotation.advance()
        if self.cannot_start:
            self._retry.start()
        self.changed()

    def close_all(self, reason: str) -> None:
        for room in self:
            room.close(reason)
        self._retry.stop()

    # The world's health

    def report_error(self, room: LiveRoom | None = None) -> None:
        """Log the world's exception that is being handled. It may end a *room*."""
        self._faults.report(f"running the world {self.world.name}")
        if room is None or self._trying:
            return
        self.aborted += 1
        self._failing = True
        error = sys.exception()
        self.lobby.activity.info(
            "potato",
            "A round on {name} in {room} was aborted by {error}",
            name=room.level_name,
            room=room.label,
            error=f"{type(error).__name__}: {error}"[:200],
        )

    def round_runs(self) -> None:
        """Note that a match has been stepped and shown to its players."""
        self._failing = False

    def health(self) -> Health:
        if self.cannot_start:
            return Health(
                "degraded" if self._rooms else "down", "the world cannot start"
            )
        if self._failing:
            return Health("degraded", "an error in the world ended the last round")
        if warning := self.catalogue.warning():
            return Health("degraded", warning)
        return Health("degraded", "draining") if self.draining else Health()

    def _try_again(self) -> None:
        """See whether a round can start now, since a down server gets no players."""
        if self.cannot_start and not self.draining:
            self._trying = True
            self._make(private=False).try_round()
            self._trying = False
            self._failing &= self.cannot_start
        if not self.cannot_start or self.draining:
            self._retry.stop()
