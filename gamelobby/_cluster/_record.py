"""The records that nodes exchange, and the clock by which they expire."""

import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from gamelobby._store import to_text
from gamelobby.tools import FairTable

_VERSION = 1
# A node's idea of Redis's clock stays put unless it is wrong by this much. Each move
# stamps its games anew, and may change which of two close announcements is the later.
_TOLERANCE_SECONDS = 0.01
#: The ``until`` of a record that is only published. It replaces what Redis held.
LONG_AGO = 1.0


class Record(NamedTuple):
    """
    What one node says of one thing.

    :ivar name: A kind, such as ``game`` or ``ban``, and then words that say which.
    :ivar stamp: When it was so.
    :ivar until: When the record expires, if ever, on Redis's clock.
    :ivar value: Data for JSON, or ``None`` for a removal.
    """

    name: str
    stamp: float
    until: float | None
    value: Any

    def encode(self) -> bytes:
        """Return the line that Redis holds."""
        return to_text({"v": _VERSION, **self._asdict()}).encode()

    @classmethod
    def decode(cls, line: bytes) -> "Record":
        """Raise ``ValueError``, ``LookupError`` or ``TypeError`` if it is not one."""
        fields = json.loads(line)
        stamp, until = fields["stamp"], fields["until"]
        if fields["v"] != _VERSION or not math.isfinite(stamp + (until or 0)):
            raise ValueError("not a record of this version")
        return cls(str(fields["name"]), stamp, until, fields["value"])


#: A record that is made only as it is written, when Redis's clock is known.
Pending = Callable[[], Record | None]
#: The changes that wait to be written, by name. A game's owner is its origin, so an
#: address that floods this node delays only its own games.
Outbox = FairTable[str, Pending]


class RedisClock:
    """
    Converts between the reactor's clock and Redis's, so that the nodes' need not agree.

    :ivar now: Returns the time on the reactor's clock.
    """

    def __init__(self, now: Callable[[], float], wall: Callable[[], float]) -> None:
        self.now = now
        self._offset = wall() - now()

    def correct(self, time: float, asked: float) -> None:
        """Compare with Redis's *time*, which was asked for and has just come."""
        least, most = time - self.now(), time - asked
        if not least - _TOLERANCE_SECONDS <= self._offset <= most + _TOLERANCE_SECONDS:
            self._offset = (least + most) / 2

    def to_redis(self, time: float) -> float:
        return time + self._offset

    def from_redis(self, time: float) -> float:
        return time - self._offset
