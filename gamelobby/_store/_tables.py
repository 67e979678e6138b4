"""The records of one kind, as they are in memory."""

import json
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

from twisted.logger import Logger

T = TypeVar("T")

_log = Logger()

#: Returns plain data as the JSON that the file and Redis hold. The cluster's scripts
#: rely on its having no spaces between fields.
to_text = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode

#: A function that is given a saved key, value and deadline.
Take = Callable[[str, Any, Any], object]


class Table(Generic[T]):
    """
    What the store needs to save one kind of record: what changed, and what there is.

    It keeps no copy of the records, so it suits an owner with very many. Others
    will find :class:`SavedRecords` easier. Items are read on the store's thread,
    and so must not change.

    :param everything: Returns every key with its item. It is called on the reactor's
        thread and must be quick, but its result is read on the store's.
    :param encode: Returns an item's deadline, and its value as JSON.
    :ivar changes: The owner puts each changed item here under its key, and ``None``
        for a deletion. The store replaces this dict whenever it writes.
    """

    def __init__(
        self,
        everything: Callable[[], Iterable[tuple[Any, T]]],
        encode: Callable[[T], tuple[float | None, str]],
    ) -> None:
        self.everything = everything
        self.encode = encode
        self.changes: dict[Any, T | None] = {}


class _Stored(NamedTuple):
    """A value from the last run, which is JSON already."""

    text: str


# Many records of a kind may have the same value, and can then share one object.
_stored = lru_cache(64)(_Stored)


class SavedRecords:
    """
    The records of one kind, with a copy of each, from which to write them again.

    :param read: Calls its argument with each record of the last run.
    :param encode: Turns a value into plain data.
    """

    def __init__(
        self, read: Callable[[Take], object], encode: Callable[[Any], object] | None
    ) -> None:
        self.table = Table(self._everything, self._encode_item)
        self._encode = encode
        self._values: dict[str, Any] = {}
        self._deadlines: dict[str, float] = {}
        self._unrestored: list[str] = []
        read(self._load)

    def _load(self, key: str, value: Any, deadline: float | None) -> None:
        self._values[key] = _stored(to_text(value))
        if deadline is not None:
            self._deadlines[key] = deadline
        self._unrestored.append(key)

    def restore(self, take: Take) -> None:
        keys, self._unrestored = self._unrestored, []
        offer(
            (
                (key, json.loads(value.text), self._deadlines.get(key))
                for key in keys
                if isinstance(value := self._values.get(key), _Stored)
            ),
            take,
        )

    def put(self, key: object, value: object, deadline: float | None = None) -> None:
        name = str(key)
        self._values[name] = value
        if deadline is None:
            self._deadlines.pop(name, None)
        else:
            self._deadlines[name] = deadline
        self.table.changes[name] = (value, deadline)

    def delete(self, key: object) -> None:
        if (name := str(key)) in self._values:
            del self._values[name]
            self._deadlines.pop(name, None)
            self.table.changes[name] = None

    def _everything(self) -> Iterable[tuple[str, tuple[Any, float | None]]]:
        values, deadlines = self._values.copy(), self._deadlines.copy()
        return ((key, (value, deadlines.get(key))) for key, value in values.items())

    def _encode_item(self, item: tuple[Any, float | None]) -> tuple[float | None, str]:
        value, deadline = item
        if isinstance(value, _Stored):
            return deadline, value.text
        return deadline, to_text(self._encode(value) if self._encode else value)


def offer(records: Iterable[tuple[str, Any, float | None]], take: Take) -> int:
    """Call *take* with each record, and return how many it could not use."""
    skipped = 0
    for record in records:
        try:
            take(*record)
        except (ValueError, LookupError, TypeError, AttributeError, OSError):
            skipped += 1
    if skipped:
        _log.warn("Skipped {count} unreadable saved records", count=skipped)
    return skipped
