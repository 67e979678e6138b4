"""What bans, rules and invitations have in common."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic, Protocol, TypeVar

from gamelobby.tools import Subscribers


class Entry(Protocol):
    """A ban, a rule or an invitation."""

    @property
    def key(self) -> str:
        """What it is about. A later entry with the same key replaces it."""

    @property
    def since(self) -> float:
        """When it was made, in Unix time."""

    @property
    def until(self) -> float | None:
        """When it ends by itself, on the reactor's clock."""

    def to_json(self) -> dict[str, Any]:
        """Return its other fields, as the state file and Redis hold them."""


E = TypeVar("E", bound=Entry)


class Table(Generic[E]):
    """
    The entries of one kind that ``admin`` has made, which are found by iterating.
    They are saved, and shared in a cluster.

    :ivar changed: Told the key of each new entry with the entry, and of each that ends
        with ``None``.
    """

    def __init__(self) -> None:
        self.changed: Subscribers[[str, E | None]] = Subscribers()
        self._entries: dict[str, E] = {}

    def __iter__(self) -> Iterator[E]:
        return iter(list(self._entries.values()))

    def add(self, entry: E) -> None:
        self.update({entry.key: entry})

    def update(self, changes: Mapping[str, E | None]) -> None:
        """
        Make many changes, of which ``None`` ends an entry. They are enforced together,
        in one pass over the listings.
        """
        made = {k: v for k, v in changes.items() if v != self._entries.get(k)}
        for key, entry in made.items():
            if entry is None:
                del self._entries[key]
            else:
                self._entries[key] = entry
            self.changed.tell(key, entry)
        if made:
            self._apply(made)

    def from_json(self, key: str, value: Any, since: float, until: float | None) -> E:
        """Read an entry, or raise ``ValueError``, ``LookupError`` or ``TypeError``."""
        raise NotImplementedError

    def _apply(self, keys: Iterable[str]) -> None:
        """Put into force what has changed under some keys."""
