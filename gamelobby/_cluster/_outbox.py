"""The records that wait to be written to Redis."""

from gamelobby._cluster._record import Record
from gamelobby.tools import FairTable

# The games that may wait, by their weight: in all, and for one origin.
_MAX_GAMES = 32768
_MAX_GAMES_EACH = 4096


class Outbox:
    """
    A queue with the latest record under each name.

    The operator's orders go first. Then the origins take turns, so that one that
    floods this node delays only its own games.
    """

    def __init__(self) -> None:
        self._orders: dict[str, Record] = {}
        self._games: FairTable[str, Record] = FairTable(_MAX_GAMES)

    def __len__(self) -> int:
        return len(self._orders) + len(self._games)

    def put(self, record: Record) -> bool:
        """Queue a record. Return false if another had to be dropped for it."""
        if not record.is_game:
            self._orders[record.name] = record
            return True
        return not self._games.put(
            record.name, record, record.origin, record.weight, _MAX_GAMES_EACH
        )

    def take(self, most: int) -> list[Record]:
        """Remove and return the next records."""
        records: list[Record] = []
        while self._orders and len(records) < most:
            records.append(self._orders.popitem()[1])
        while self._games and len(records) < most:
            records.append(self._games.pop_next()[1])
        return records
