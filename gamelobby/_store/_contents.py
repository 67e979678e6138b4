"""The records that were read from the file, until their owners ask for them."""

import marshal
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator

from gamelobby._store._database import Row

_ROWS_IN_A_PIECE = 256


class Contents:
    """
    The rows of a state file, held in compressed pieces.

    As Python objects, the rows of a long list would take as much memory again as
    the list itself, and a restart would need twice what running does.
    """

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        # Rows are grouped by the length of the key too, which puts numbers in order.
        self._pieces: dict[tuple[str, int], list[bytes]] = defaultdict(list)
        unpacked: dict[tuple[str, int], list[Row]] = defaultdict(list)
        for row in rows:
            group = str(row[0]), len(row[1])
            unpacked[group].append(row)
            if len(unpacked[group]) == _ROWS_IN_A_PIECE:
                self._pieces[group].append(_pack(unpacked.pop(group)))
        for group, rest in unpacked.items():
            self._pieces[group].append(_pack(rest))

    def take(self, kind: str) -> Iterator[Row]:
        """Remove and return the rows of one kind."""
        groups = sorted(group for group in self._pieces if group[0] == kind)
        return _unpack([self._pieces.pop(group) for group in groups])

    def rest(self) -> Iterator[Row]:
        """Return the rows that nobody has taken. Another thread may read them."""
        return _unpack(list(self._pieces.values()))


def _pack(rows: list[Row]) -> bytes:
    return zlib.compress(marshal.dumps(rows), 1)


def _unpack(groups: list[list[bytes]]) -> Iterator[Row]:
    for pieces in groups:
        for piece in pieces:
            yield from marshal.loads(zlib.decompress(piece))
