"""Logging that strangers can cause, and that must therefore not fill the disk."""

import sys
import traceback
from collections import Counter
from collections.abc import Hashable

from twisted.internet.interfaces import IDelayedCall, IReactorTime
from twisted.logger import Logger

from gamelobby.text import printable

_WINDOW_SECONDS = 60


class Faults:
    """
    A reporter of our own mistakes.

    Strangers may be able to trigger a bug at will, so only the first exception from
    each line of code is logged.
    """

    def __init__(self, log: Logger) -> None:
        self._log = log
        self._seen: set[tuple[object, ...]] = set()

    def report(self, doing: str) -> None:
        """Log the exception that is being handled, as "Error while *doing*"."""
        kind, _, trace = sys.exc_info()
        *_, (frame, line) = traceback.walk_tb(trace)
        place = (kind, frame.f_code.co_filename, line)
        if place not in self._seen:
            self._seen.add(place)
            self._log.failure("Error while {doing}", doing=doing)


class BoundedLog:
    """
    A log that takes only so many lines a minute, and says how many it left out.

    :param lines: The lines in a minute, for all owners together.
    :param lines_each: The same for one owner, so that it cannot drown the others.
    """

    def __init__(
        self, clock: IReactorTime, log: Logger, lines: int = 300, lines_each: int = 30
    ) -> None:
        self._clock = clock
        self._log = log
        self._lines = lines
        self._lines_each = lines_each
        self._written: Counter[Hashable] = Counter()
        self._room = self._left_out = 0
        self._window_ends = -float("inf")
        self._timer: IDelayedCall | None = None

    def admits(self, owner: Hashable) -> bool:
        """
        Say whether there is room for a line of *owner*'s. If not, it is counted as
        left out. Ask this first where preparing the fields is costly.
        """
        now = self._clock.seconds()
        if now >= self._window_ends:
            self.flush()
            self._written.clear()
            self._room, self._window_ends = self._lines, now + _WINDOW_SECONDS
        if self._room and self._written[owner] < self._lines_each:
            return True
        if not self._left_out:
            self._timer = self._clock.callLater(self._window_ends - now, self.flush)
        self._left_out += 1
        return False

    def info(self, owner: Hashable, format: str, /, **fields: object) -> None:
        """Log as ``Logger.info`` does, with each text field made printable."""
        if self.admits(owner):
            self._room -= 1
            self._written[owner] += 1
            safe = {k: printable(v) if type(v) is str else v for k, v in fields.items()}
            self._log.info(format, **safe)

    def flush(self) -> None:
        """Log the count of what was left out. Call this when stopping."""
        if self._timer is not None and self._timer.active():
            self._timer.cancel()
        if self._left_out:
            self._log.info("Left {count} lines out of the log", count=self._left_out)
            self._left_out = 0
