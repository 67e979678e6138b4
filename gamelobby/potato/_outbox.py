"""The records that wait to be sent on a link, and the bounds on them."""

from collections import deque

from gamelobby.tools import Shares

# The bytes that may wait for one player, and for all of a server's together.
MAX_BACKLOG = 2**20
MAX_TOTAL_BACKLOG = 32 * 2**20
# Each record counts for more than its length, so that tiny ones are bounded too.
RECORD_OVERHEAD = 64


class Outbox:
    """
    A queue of encoded records. One that grows too long is thrown away.

    :param backlogs: The size of each outbox that shares the total bound with this one.
    :ivar records: The queue, for its user to look at.
    :ivar moved: Set whenever a record is taken from it.
    :ivar overflowed: Whether it was thrown away. Only a last record may then be added.
    """

    def __init__(self, backlogs: Shares) -> None:
        self.records: deque[bytes] = deque()
        self.moved = self.overflowed = False
        self._backlogs = backlogs
        self._closed = False

    @property
    def size(self) -> int:
        return self._backlogs[self]

    def add(self, record: bytes) -> None:
        """Queue a record, unless the outbox has closed or overflowed."""
        if self._closed or self.overflowed:
            return
        self._append(record)
        if self.size > MAX_BACKLOG:
            self.discard()
        while self._backlogs.total > MAX_TOTAL_BACKLOG:
            self._backlogs.greediest(self).discard()

    def close(self, last_record: bytes) -> None:
        """Queue the last record, for which there is always room."""
        if not self._closed:
            self._append(last_record)
            self._closed = True

    def pop(self) -> bytes:
        record, self.moved = self.records.popleft(), True
        self._backlogs.add(self, -len(record) - RECORD_OVERHEAD)
        return record

    def discard(self) -> None:
        """Throw away all that waits."""
        self.records.clear()
        self._backlogs.add(self, -self.size)
        self.overflowed = True

    def _append(self, record: bytes) -> None:
        self.records.append(record)
        self._backlogs.add(self, len(record) + RECORD_OVERHEAD)
