"""The records of one kind, as they are in memory."""

import json
from collections.abc import Callable
from typing import Any

from twisted.logger import Logger

_log = Logger()

#: Returns plain data as the JSON that the file and Redis hold.
to_text = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode

#: A value, and its deadline on the reactor's clock.
Item = tuple[Any, float | None]


class Stored(str):
    """A value that is JSON already, such as one from the last run."""

    __slots__ = ()


class SavedRecords:
    """
    The :class:`.ISavedRecords`. It keeps every record, so as to write it again.

    :ivar encode: Turns a value into plain data.
    :ivar changes: What is not yet written, with ``None`` for a deletion.
    """

    def __init__(self) -> None:
        self.encode: Callable[[Any], object] | None = None
        self.items: dict[str, Item] = {}
        self.changes: dict[str, Item | None] = {}

    def restore(self, take: Callable[[str, Any, Any], object]) -> list[str]:
        skipped = []
        for key in list(self.items):
            value, deadline = self.items.get(key, (None, None))
            try:
                if isinstance(value, Stored):
                    take(key, json.loads(value), deadline)
            except (ValueError, LookupError, TypeError, AttributeError, OSError):
                skipped.append(key)
        if skipped:
            _log.warn("Skipped {count} unreadable saved records", count=len(skipped))
        return skipped

    def put(self, key: object, value: object, deadline: float | None = None) -> None:
        name = str(key)
        self.items[name] = self.changes[name] = (value, deadline)

    def delete(self, key: object) -> None:
        if self.items.pop(name := str(key), None):
            self.changes[name] = None

    def text_of(self, value: Any) -> str:
        """Return a value as JSON. This is called on the writing thread."""
        if self.encode and type(value) is not Stored:
            value = self.encode(value)
        return value if type(value) is Stored else to_text(value)
