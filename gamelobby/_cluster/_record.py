"""One record of the shared map: its line of JSON, and which of two is the later."""

import json
import math
from enum import Enum, auto
from typing import Any, NamedTuple

from gamelobby._guard import origin_of
from gamelobby._store import to_text

VERSION = 1

#: Stamps this close may be one stamp, converted between clocks.
BLUR = 0.002
#: A stamp further ahead than this was made before Redis's clock was set back.
IMPOSSIBLE_LEAD = 2
# Stamps this close cannot be put in order, since floating point rounds them.
_TIE = 0.00001
# However quickly words follow one another, their stamps run no further ahead.
_MAX_LEAD = 0.25

_from_text = json.JSONDecoder().raw_decode


class Standing(Enum):
    """How a record that arrives compares with the one known under its name."""

    NEWER = auto()
    SAME = auto()
    OLDER = auto()


class Record(NamedTuple):
    """
    The latest word on one thing.

    Times are on this node's clock. They travel as times on Redis's, *offset*
    seconds ahead, so the nodes' clocks need not agree.

    :ivar name: A kind, such as ``game`` or ``ban``, and then words that say which.
    :ivar stamp: When the word was given.
    :ivar until: When the record expires, if ever.
    :ivar value: Data for JSON, or ``None`` for a removal.
    """

    name: str
    stamp: float
    until: float | None
    value: Any

    @property
    def is_game(self) -> bool:
        return self.name.startswith("game ")

    @property
    def origin(self) -> str:
        """The origin of a game's host, by which room is shared."""
        return origin_of(self.name.split(" ")[3])

    @property
    def weight(self) -> int:
        """About how many kilobytes the record takes in memory."""
        return 1 + len(self.name) // 512

    def standing(self, known: "Record | None", now: float) -> Standing:
        """Compare this record with *known*. Every node would decide alike."""
        if known is None:
            return Standing.NEWER
        if self.stamp > now + IMPOSSIBLE_LEAD:
            return Standing.OLDER
        lead = self.stamp - known.stamp
        if abs(lead) <= BLUR and self.value == known.value:
            return Standing.SAME
        wins = lead > 0 if abs(lead) > _TIE else _rank(self) > _rank(known)
        return Standing.NEWER if wins else Standing.OLDER

    def answer_to(self, other: "Record", now: float) -> "Record":
        """Return this record with a stamp that is sure to win against *other*."""
        if other.stamp > now + IMPOSSIBLE_LEAD:
            return self
        return self._replace(stamp=max(self.stamp, other.stamp + 10 * _TIE))

    def made_possible(self, now: float) -> "Record":
        """Return this record, with the present for a stamp that is in the future."""
        return self._replace(stamp=now) if self.stamp > now + IMPOSSIBLE_LEAD else self

    def encode(self, offset: float) -> bytes:
        """Return the line that Redis holds. Its scripts rely on the fields' order."""
        fields = {
            "v": VERSION,
            "name": self.name,
            "stamp": self.stamp + offset,
            "until": None if self.until is None else self.until + offset,
            "value": self.value,
        }
        if self.value is None and self.is_game:
            fields["origin"] = self.origin
        return to_text(fields).encode()

    @classmethod
    def decode(cls, line: bytes, offset: float) -> "Record":
        """Raise ``ValueError``, ``LookupError`` or ``TypeError`` if it is not one."""
        fields, _ = _from_text(line.decode())
        stamp, until = fields["stamp"] - offset, fields["until"]
        until = None if until is None else until - offset
        if fields["v"] != VERSION or not math.isfinite(stamp + (until or 0)):
            raise ValueError("not a record of this version")
        return cls(str(fields["name"]), stamp, until, fields["value"])


def _rank(record: Record) -> tuple[bool, str]:
    """Order the records of one moment. A removal comes last."""
    return record.value is None, to_text(record.value)


def stamp_after(now: float, *earlier: Record | None) -> float:
    """Return the stamp for a word given *now*, which replaces *earlier* ones."""
    stamp = now
    for record in earlier:
        if record is not None:
            stamp = max(stamp, min(record.stamp + 2 * BLUR, now + _MAX_LEAD))
    return stamp
