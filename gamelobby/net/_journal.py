"""What went wrong for whom: counted for the log, and kept briefly for ``/why``."""

from collections import Counter
from typing import NamedTuple

import attrs
from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from gamelobby.net._bounded import Bounded

_log = Logger()

# Long enough for a host to notice and come asking.
KEEP_SECONDS = 3600
_ADDRESSES = 4096
_NOTES_EACH = 12

# A protocol, a reason's code, and a port or 0.
_Topic = tuple[str, str, int]


@attrs.frozen
class Reason:
    """
    Why something is not listed, seated or sent.

    *outcome* and *advice* are read by the host concerned, with ``{port}`` and
    ``{detail}`` filled in. What is not a *refusal* is left out of the counts.
    """

    code: str
    outcome: str
    advice: str
    refusal: bool = True


class Note(NamedTuple):
    time: float
    protocol: str
    port: int
    heard: str
    reason: Reason
    detail: str
    # Of the listing concerned, since games may share a port.
    key: bytes = b""


class Journal:
    def __init__(self, clock: IReactorTime) -> None:
        self._clock = clock
        self._notes: Bounded[str, dict[_Topic, Note]] = Bounded(_ADDRESSES)
        self._summarised: Counter[tuple[str, str]] = Counter()
        self.refusals: Counter[tuple[str, str]] = Counter()

    def note(
        self,
        origin: str,
        protocol: str,
        port: int,
        heard: str,
        reason: Reason,
        detail: str = "",
        ago: float = 0,
        key: bytes = b"",
    ) -> None:
        """Record that *heard*, which arrived *ago* seconds back, met *reason*."""
        if reason.refusal:
            self.refusals[protocol, reason.code] += 1
        # One note for each reason, so that noise cannot bury the one that matters.
        # Advice about a port is kept for each port, but is the first to make room.
        topic = (protocol, reason.code, port if "{port}" in reason.advice else 0)
        notes = self._notes.get(origin) or {}
        notes.pop(topic, None)
        time = self._clock.seconds() - ago
        if len(notes) == _NOTES_EACH:
            del notes[min(notes, key=lambda topic: not topic[2])]
        notes[topic] = Note(time, protocol, port, heard, reason, detail, key)
        self._notes.put(origin, notes)

    def notes(self, origin: str) -> list[Note]:
        oldest = self._clock.seconds() - KEEP_SECONDS
        return [n for n in self._notes.get(origin, {}).values() if n.time > oldest]

    def summarise(self) -> None:
        """Log one line for all the refusals since the last."""
        recent = self.refusals - self._summarised
        self._summarised = self.refusals.copy()
        if recent:
            parts = (f"{n} {' '.join(key)}" for key, n in recent.most_common())
            _log.info("Refused in the last minute: {what}", what=", ".join(parts))
