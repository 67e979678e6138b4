"""Logging our own mistakes, once each."""

import sys
import traceback

from twisted.logger import Logger


class Faults:
    """
    A bug that strangers can trigger at will must not fill the disk, so only
    the first exception from each line of code is logged.
    """

    def __init__(self, log: Logger) -> None:
        self._log = log
        self._seen: set[tuple[object, ...]] = set()

    def report(self, doing: str) -> None:
        """Call this while handling an exception."""
        kind, _, trace = sys.exc_info()
        *_, (frame, line) = traceback.walk_tb(trace)
        place = (kind, frame.f_code.co_filename, line)
        if place not in self._seen:
            self._seen.add(place)
            self._log.failure("Error while {doing}", doing=doing)
