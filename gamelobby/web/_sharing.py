"""Sharing the site's time and its places between origins."""

import itertools
import sys
from collections.abc import Callable, Hashable, Iterator
from typing import Generic, TypeVar

from twisted.internet.interfaces import IDelayedCall, IReactorTime
from twisted.logger import Logger

from gamelobby._guard import Verdict
from gamelobby.tools import FairTable, Faults, cancel, time_slice

T = TypeVar("T", bound=Hashable)

_log = Logger()

# The limit on connections already bounds the tables below.
_UNLIMITED = sys.maxsize


class Turns:
    """
    A queue of short jobs, which together get one slice of each reactor turn.

    The slice keeps the game's tick on time however busy the site is. Within it the
    owners take turns, so an origin gains no time by opening more connections.
    """

    def __init__(self, clock: IReactorTime) -> None:
        self._clock = clock
        self._jobs: FairTable[Callable[[], None], None] = FairTable(_UNLIMITED)
        self._timer: IDelayedCall | None = None
        self._faults = Faults(_log)

    def add(self, job: Callable[[], None], owner: Hashable) -> None:
        """Call *job* once, in a turn of *owner*'s."""
        self._jobs.put(job, None, owner)
        if self._timer is None:
            self._timer = self._clock.callLater(0, self._run)

    def clear(self) -> None:
        """Drop the jobs that are waiting."""
        cancel(self._timer)
        self._timer = None
        self._jobs = FairTable(_UNLIMITED)

    def _run(self) -> None:
        is_over = time_slice(self._clock)
        while self._jobs:
            job, _ = self._jobs.pop_next()
            try:
                job()
            except Exception:
                self._faults.report("serving a connection")
            if is_over():
                break
        self._timer = self._clock.callLater(0, self._run) if self._jobs else None


class Places(Generic[T]):
    """
    The occupants of a limited number of places, such as connections or streams.

    It says who must give way when all are taken. The trusted never have to.
    """

    def __init__(self) -> None:
        self._trusted: dict[T, None] = {}
        self._others: FairTable[T, None] = FairTable(_UNLIMITED)

    def __len__(self) -> int:
        return len(self._trusted) + len(self._others)

    def __iter__(self) -> Iterator[T]:
        """Iterate over a copy, so that occupants may leave meanwhile."""
        return iter(list(itertools.chain(self._trusted, self._others)))

    def __contains__(self, occupant: T) -> bool:
        return occupant in self._trusted or occupant in self._others

    def put(self, occupant: T, holder: Verdict) -> None:
        """Count *occupant* against *holder*, and no longer against anyone else."""
        self.discard(occupant)
        if holder.trusted:
            self._trusted[occupant] = None
        else:
            self._others.put(occupant, None, holder.origin)

    def discard(self, occupant: T) -> None:
        self._trusted.pop(occupant, None)
        self._others.pop(occupant)

    def held_by(self, holder: Verdict) -> list[T]:
        """Return the occupants that count against an origin, oldest first."""
        return self._others.keys_of(holder.origin)

    def displaced_by(self, newcomer: Verdict) -> T | None:
        """
        Return the occupant that gives way to *newcomer*, if one must.

        It is the oldest of the origin that holds most, if the newcomer is trusted
        or is owed room.
        """
        if not self._others:
            return None
        shares = self._others.shares
        if newcomer.trusted or shares.is_owed_room(newcomer.origin):
            return self._others.keys_of(shares.greediest())[0]
        return None
