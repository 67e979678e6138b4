"""What went wrong for whom: counted for the log, and kept briefly for ``/why``."""

from collections import Counter, OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

import attrs
from twisted.internet.interfaces import IReactorTime

# A note is kept long enough for a host to notice the trouble and come asking.
_KEEP_SECONDS = 3600
_ADDRESSES = 4096
_NOTES_EACH = 12
# A note may hold a long name twice over, so this keeps them all under 20 MB.
_NOTES = 16384

# A protocol, a reason's code, a port or 0, and a listing's key.
_Topic = tuple[str, str, int, bytes]


@attrs.frozen
class Reason:
    """
    Why something is not listed, seated or sent, in the words that ``/why`` uses.

    In *outcome* and *advice*, ``{port}`` and ``{detail}`` are filled in.
    """

    #: A short name, for the JSON, the metrics and the log.
    code: str
    #: What happened, such as "not listed, because the list is full".
    outcome: str
    #: What the reader can do about it.
    advice: str
    #: Whether it counts as a refusal in the metrics and the log.
    refusal: bool = True
    #: For how many seconds ``/why`` shows it. A passing state should be short.
    lasts: float = _KEEP_SECONDS


BANNED = Reason(
    "banned",
    "dropped, because this address is banned ({detail})",
    "Ask the operator of this list to lift the ban.",
)


class Note(NamedTuple):
    """
    One thing that was heard from an address, and what came of it.

    :ivar heard: What arrived, such as "heartbeat".
    :ivar key: The key of the listing concerned, since games may share a port.
    :ivar name: That listing's name, as it arrived.
    """

    time: float
    protocol: str
    port: int
    heard: str
    reason: Reason
    detail: str
    key: bytes = b""
    name: bytes = b""


class RefusalLog:
    """
    The latest notes about each address, and a count of all refusals.

    Each address has its own few notes, so its noise buries nobody else's.

    :ivar counts: The refusals since start-up, by protocol and reason.
    :ivar since: The time from which no address's notes have been dropped for room.
    """

    def __init__(self, clock: IReactorTime) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()
        self.since = clock.seconds()
        self._clock = clock
        self._notes: OrderedDict[str, dict[_Topic, Note]] = OrderedDict()
        self._total = 0
        self._summarised: Counter[tuple[str, str]] = Counter()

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
        name: bytes = b"",
    ) -> None:
        """Record that *heard*, which arrived *ago* seconds back, met *reason*."""
        if reason.refusal:
            self.counts[protocol, reason.code] += 1
        # There is one note for each reason, or for each game or port that it is about.
        # The reason with most notes makes room, so that it cannot bury another.
        is_particular = key or name or "{port}" in reason.advice
        topic = (protocol, reason.code, port if is_particular else 0, key)
        notes = self._notes.pop(origin, None) or {}
        self._total -= len(notes)
        notes.pop(topic, None)
        time = self._clock.seconds() - ago
        if len(notes) == _NOTES_EACH:
            codes = [each[1] for each in notes]
            del notes[max(notes, key=lambda each: codes.count(each[1]))]
        notes[topic] = Note(time, protocol, port, heard, reason, detail, key, name)
        self._notes[origin] = notes
        self._total += len(notes)
        while self._total > _NOTES or len(self._notes) > _ADDRESSES:
            _, dropped = self._notes.popitem(last=False)
            self._total -= len(dropped)
            self.since = max(self.since, next(reversed(dropped.values())).time)

    def origins(self) -> Iterator[str]:
        """Yield the origins that have notes, the one with the latest first."""
        return reversed(self._notes)

    def notes(self, origin: str) -> list[Note]:
        """Return the notes about an address that still hold, oldest first."""
        now, notes = self._clock.seconds(), self._notes.get(origin, {}).values()
        return [note for note in notes if now - note.time < note.reason.lasts]

    def summary(self) -> str:
        """Describe the refusals since the last summary. It is empty if none."""
        recent = self.counts - self._summarised
        self._summarised = self.counts.copy()
        return ", ".join(f"{n} {' '.join(key)}" for key, n in recent.most_common())
