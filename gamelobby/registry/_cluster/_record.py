"""One record of the shared map, as a line of JSON."""

import json
import math
from typing import Any, NamedTuple

VERSION = 1


class Record(NamedTuple):
    """
    Times are on this node's clock. They travel as times on Redis's, *offset*
    seconds ahead, so the nodes' clocks need not agree.
    """

    name: str
    stamp: float
    until: float | None
    # None for a removal.
    value: Any

    def encode(self, offset: float) -> bytes:
        until = None if self.until is None else self.until + offset
        fields = {
            "v": VERSION,
            "name": self.name,
            "stamp": self.stamp + offset,
            "until": until,
            "value": self.value,
        }
        return json.dumps(fields, separators=(",", ":")).encode()

    @classmethod
    def decode(cls, line: bytes, offset: float) -> "Record":
        """Raise ``ValueError``, ``LookupError`` or ``TypeError`` if it is not one."""
        fields = json.loads(line)
        stamp, until = fields["stamp"] - offset, fields["until"]
        until = None if until is None else until - offset
        if fields["v"] != VERSION or not math.isfinite(stamp + (until or 0)):
            raise ValueError("not a record of this version")
        return cls(str(fields["name"]), stamp, until, fields["value"])
