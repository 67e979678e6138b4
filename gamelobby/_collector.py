"""Garbage collection on our own schedule, so that it seldom delays the game's tick."""

import gc
import mmap
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from twisted.application.service import Service
from twisted.internet.interfaces import IReactorTime

from gamelobby.tools import Periodic

# This is often enough that no flood piles up much for one collection to visit.
_YOUNG_SECONDS = 0.2
# A collection waits until the process has used this much CPU time since the last one.
# Less work leaves little garbage, and collecting would double an idle server's load.
_LITTLE_WORK_SECONDS = 0.005
# A full collection is due after this much growth, in resident bytes or in Python's
# own blocks. Freed bytes often stay resident, but blocks are counted exactly.
_SPARE_BYTES = 16 * 2**20
_SPARE_BLOCKS = 100_000
# Growth of up to this much for each new listing is no sign of garbage.
_LISTING_BYTES = 2048
_LISTING_BLOCKS = 24
# Full collections take at most this part of the time.
_MAX_DUTY = 0.05
# Even without growth there is one after ten minutes, or later if they are slow.
_ROUTINE_SECONDS = 600
_ROUTINE_DUTY = 0.00002

_STATM = Path("/proc/self/statm")


class _Memory(NamedTuple):
    resident_bytes: int
    blocks: int
    listings: int


class Collector(Service):
    """
    Collects young objects often, and old ones only when memory has grown.

    Python would decide by counting objects, and then visit every listing in one
    long pause, mostly to find nothing. Waiting for growth keeps those pauses rare,
    yet no reference cycle, ours or a world's, outlives a bounded amount of it.

    :param listings: Returns how many listings there are.
    """

    def __init__(self, clock: IReactorTime, listings: Callable[[], int]) -> None:
        self._clock = clock
        self._listings = listings
        # The process's CPU time at the last collection.
        self._worked = 0.0
        self._timer = Periodic(clock, _YOUNG_SECONDS, self._collect)

    def startService(self) -> None:
        Service.startService(self)
        gc.disable()
        # What exists now is mostly code, which later collections need not visit.
        gc.collect()
        gc.freeze()
        self._settle(pause=0)
        self._timer.start()

    def stopService(self) -> None:
        Service.stopService(self)
        self._timer.stop()
        gc.unfreeze()
        gc.enable()

    def _collect(self) -> None:
        now, worked = self._clock.seconds(), time.process_time()
        if worked < self._worked + _LITTLE_WORK_SECONDS and now < self._latest:
            return
        self._worked = worked
        gc.collect(1)
        if now >= self._latest or (now >= self._earliest and self._has_grown()):
            began = time.thread_time()
            gc.collect()
            self._settle(pause=time.thread_time() - began)

    def _settle(self, pause: float) -> None:
        """Measure from here, after a full collection that took *pause* seconds."""
        self._earliest = self._clock.seconds() + pause / _MAX_DUTY
        self._latest = self._clock.seconds() + max(
            _ROUTINE_SECONDS, pause / _ROUTINE_DUTY
        )
        self._before = self._measure()
        self._most_listings = self._before.listings

    def _has_grown(self) -> bool:
        before, now = self._before, self._measure()
        self._most_listings = max(self._most_listings, now.listings)
        new_listings = self._most_listings - before.listings
        return (
            now.resident_bytes - before.resident_bytes
            > _SPARE_BYTES + new_listings * _LISTING_BYTES
            or now.blocks - before.blocks
            > _SPARE_BLOCKS + new_listings * _LISTING_BLOCKS
        )

    def _measure(self) -> _Memory:
        try:
            pages = int(_STATM.read_bytes().split()[1])
        except OSError:  # Only Linux has the file, and not in a chroot.
            pages = 0
        return _Memory(
            pages * mmap.PAGESIZE, sys.getallocatedblocks(), self._listings()
        )
