"""What the operator is told of the world's errors and delays."""

import sys

from twisted.logger import Logger

from gamelobby.interfaces import ILobby
from gamelobby.tools import Faults

_log = Logger()

# A call that takes this long costs every room two ticks or more.
_SLOW_SECONDS = 0.04


class WorldHealth:
    """
    The record of how the world has been doing.

    :ivar cannot_start: Whether the last attempt to start a round failed.
    :ivar failing: Whether an error ended a round, and none has run since.
    :ivar aborted: How many rounds an error has ended.
    """

    def __init__(self, lobby: ILobby, world_name: str) -> None:
        self.cannot_start = self.failing = False
        self.aborted = 0
        self._activity = lobby.activity
        self._name = world_name
        self._faults = Faults(_log)
        self._slow: set[str] = set()

    def report_error(self) -> None:
        """Log the world's exception that is being handled, unless it is a repeat."""
        self._faults.report(f"running the world {self._name}")

    def round_aborted(self, level: str, room: str) -> None:
        """Note that the exception which is being handled has ended a round."""
        self.aborted += 1
        self.failing = True
        error = sys.exception()
        self._activity.info(
            "potato",
            "A round{on} in {room} was aborted by {error}",
            on=level and f" on {level}",
            room=room,
            error=f"{type(error).__name__}: {error}"[:200],
        )

    def note_time(self, hook: str, seconds: float) -> None:
        """Name a hook in the log, the first time that it is slow."""
        if seconds >= _SLOW_SECONDS and hook not in self._slow:
            self._slow.add(hook)
            _log.warn(
                "World {world} took {ms:.0f} ms in {hook}, while all else waited",
                world=self._name,
                ms=seconds * 1000,
                hook=hook,
            )
