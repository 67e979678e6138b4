"""Bans, hidden names, denied games and invitations as records."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import attrs

from gamelobby._cluster._record import Outbox, Pending, Record, RedisClock
from gamelobby._guard import Entry, Table
from gamelobby._store import to_text
from gamelobby.lobby import Lobby
from gamelobby.tools import Bounded

# A node that is away for longer than this may bring back what was lifted.
_REMOVAL_SECONDS = 30 * 86400
_MAX_REMOVALS = 16384
# A change is stamped at least this much later than what it replaces.
_STEP_SECONDS = 0.01
# The changes that are enforced in one pass over the listings.
_BATCH = 512


class Rules:
    """
    What ``admin`` has decided on any node. The settings' own rules are not shared.

    A record is named ``ban CIDR``, ``hide KEY``, ``deny KEY`` or ``invite KEY``, where
    the key is in hexadecimal. Its stamp is the entry's ``since``, and the later stamp
    wins. Removals are remembered, across restarts too, so that they can win.
    """

    def __init__(self, lobby: Lobby, clock: RedisClock, outbox: Outbox) -> None:
        guard = lobby.guard
        self._lobby = lobby
        self._clock = clock
        self._outbox = outbox
        self._tables: dict[str, Table[Any]] = {
            "ban": guard.bans,
            "hide": guard.hidden_names,
            "deny": guard.denied_games,
            "invite": guard.invitations,
        }
        # The entries, and the stamps of the removals, by their records' names.
        self._entries: dict[str, Entry] = {}
        self._removals: Bounded[str, float] = Bounded(_MAX_REMOVALS)
        # What has come from the others and is not yet in force, by kind and key.
        self._unenforced: dict[str, set[str]] = {kind: set() for kind in self._tables}
        self._saved = lobby.saved_records("removal")
        self._saved.restore(self._restore)
        for kind, table in self._tables.items():
            for entry in table:
                self._changed(kind, entry.key, entry)
            table.changed.add(partial(self._changed, kind))

    def _restore(self, name: str, value: float, deadline: float | None) -> None:
        if name.partition(" ")[0] not in self._tables:
            self._saved.delete(name)
        elif deadline is None:
            self._removals.put(name, float(value))
        else:  # An older record holds how long the removal lasts.
            self._removals.put(name, self._lobby.unix_time(deadline) - value)

    def _keep(self, name: str, stamp: float, entry: Entry | None) -> None:
        """Note the latest entry under a name, or else its removal."""
        if entry:
            self._entries[name] = entry
            self._forget_removal(name)
        else:
            self._entries.pop(name, None)
            self._saved.put(name, stamp)
            if pushed_out := self._removals.put(name, stamp):
                self._forget_removal(pushed_out[0])

    def _forget_removal(self, name: str) -> None:
        self._removals.pop(name, None)
        self._saved.delete(name)

    # From this node

    def records(self) -> Iterator[Pending]:
        """Yield every entry and removal, and forget the removals that are old."""
        for name in [*self._entries, *self._removals]:
            if self._removals.get(name, 0) + _REMOVAL_SECONDS < self._lobby.wall():
                self._forget_removal(name)
            yield partial(self._record, name)

    def _record(self, name: str) -> Record:
        if entry := self._entries.get(name):
            until = entry.until and self._clock.to_redis(entry.until)
            return Record(name, entry.since, until, entry.to_json())
        stamp = self._removals.get(name, 0)
        return Record(name, stamp, stamp + _REMOVAL_SECONDS, None)

    def _changed(self, kind: str, key: str, entry: Any) -> None:
        name = _name(kind, key)
        before = self._entries.get(name)
        if entry is before:  # It came from another node.
            return
        known = before.since if before else self._removals.get(name, 0)
        if entry is None:
            # A ban that has run out must not undo a later one, made elsewhere.
            ran_out = before and before.until and before.until <= self._clock.now() + 1
            stamp = known if ran_out else max(self._lobby.wall(), known + _STEP_SECONDS)
            self._keep(name, stamp, None)
        elif entry.since > known:
            self._keep(name, entry.since, entry)
        else:  # This node's clock is behind that of the one which spoke last.
            later = attrs.evolve(entry, since=known + _STEP_SECONDS)
            self._keep(name, later.since, later)
            self._tables[kind].add(later)
        self._send(name)

    def _send(self, name: str) -> None:
        self._outbox.put(name, partial(self._record, name), owner=None)

    # From the others

    def merge(self, record: Record) -> None:
        """Take in a record, if it wins. It has no effect until :meth:`enforce`."""
        name, stamp, until, value = record
        kind, subject = name.split(" ")
        table = self._tables[kind]
        if _rank(record) <= _rank(self._record(name)):
            return
        key = subject if kind == "ban" else bytes.fromhex(subject).decode()
        until = until and self._clock.from_redis(until)
        if value is None or (until and until <= self._clock.now()):
            self._keep(name, stamp, None)
        elif (entry := table.from_json(key, value, stamp, until)).key == key:
            self._keep(name, stamp, entry)
        else:  # It is an older record, whose text is now spelt otherwise.
            self._keep(name, stamp, None)
            self._send(name)
            new_name = _name(kind, entry.key)
            self.merge(record._replace(name=new_name, value=entry.to_json()))
            return
        self._unenforced[kind].add(key)

    def enforce(self) -> Iterator[None]:
        """Put into force what was merged, a batch at each step."""
        for kind, keys in self._unenforced.items():
            while batch := [keys.pop() for _ in range(min(len(keys), _BATCH))]:
                changes = {key: self._entries.get(_name(kind, key)) for key in batch}
                self._tables[kind].update(changes)
                yield None


def _name(kind: str, key: str) -> str:
    return f"{kind} {key if kind == 'ban' else key.encode(errors='replace').hex()}"


def _rank(record: Record) -> tuple[float, bool, str]:
    """Order records as every node does. At one stamp, a removal is the later."""
    return record.stamp, record.value is None, to_text(record.value)
