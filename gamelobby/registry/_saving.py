"""What the store keeps of the registry and the guard: listings, ids, bans and rules."""

import sys
from random import Random
from typing import Any

import msgspec
from twisted.application.service import Service
from twisted.internet.interfaces import IReactorTime

from gamelobby._guard import HOSTED, Entry, Guard, Table
from gamelobby._store import Store, Stored
from gamelobby.registry._claims import HERE, Claim, Event, Slot
from gamelobby.registry._format import from_json, to_json
from gamelobby.registry._ledger import MAX_ID, Ledger

# While running, the saved next id is this far ahead of the real one: more than
# can be handed out between two writes. So a crash skips ids but repeats none.
_ID_RESERVE = 2**20


class Saver(Service):
    """Restores the listings, bans and rules when made, and then saves their changes."""

    def __init__(
        self,
        clock: IReactorTime,
        random: Random,
        store: Store,
        ledger: Ledger,
        guard: Guard,
    ) -> None:
        self._clock = clock
        self._random = random
        self._store = store
        self._ledger = ledger
        _save_table(store, "ban", guard.bans)
        _save_table(store, "hidden-name", guard.hidden_names)
        _save_table(store, "denied-game", guard.denied_games)
        _save_table(store, "invitation", guard.invitations)
        self._saved_id = 0
        self._ids = store.records("id")
        self._ids.restore(self._restore_id)
        # An older file may hold a listing's later deadline, players and status apart.
        self._updates: dict[str, Any] = {}
        updates = store.records("listing-update")
        updates.restore(lambda key, *update: self._updates.update({key: update}))
        for key in self._updates:
            updates.delete(key)
        self._listings = store.records("listing", _encode)
        ledger.claim_changed.add(self._save)
        for key in self._listings.restore(self._restore):
            self._listings.delete(key)

    def startService(self) -> None:
        Service.startService(self)
        # The reserve must be on disk before the first id is handed out. If it
        # cannot be, or the last one is lost, ids start somewhere unlikely.
        self._save_id(_ID_RESERVE)
        if not self._store.write_now() or self._store.loss():
            self._ledger.next_id = self._random.randint(1, MAX_ID)

    def stopService(self) -> None:
        Service.stopService(self)
        self._save_id(0)

    def _restore_id(self, key: str, value: int, deadline: None) -> None:
        self._ledger.next_id = (int(value) - 1) % MAX_ID + 1

    def _save_id(self, reserve: int) -> None:
        self._saved_id = self._ledger.next_id
        self._ids.put("next", self._saved_id + reserve)

    def _restore(self, key: str, value: Any, deadline: float) -> None:
        fields, lifetime = value["listing"], value["lifetime"]
        if key in self._updates:
            update, deadline = self._updates.pop(key)
            fields["players"], fields["status"], lifetime = update
        listing, heard = from_json(fields), deadline - lifetime
        if listing.host == HOSTED:
            # It is kept only for its id, in case the same game starts again.
            deadline = self._clock.seconds()
        node = sys.intern(value["node"] or HERE)
        self._ledger.restore(int(key), Claim(node, listing, heard, deadline))

    def _save(self, slot: Slot, changed: Claim, event: Event) -> None:
        # This node's claim is kept, or else another's. Redis has the rest.
        if claim := slot.claim() or next(iter(slot.claims), None):
            self._listings.put(slot.id, claim, claim.deadline)
        else:
            self._listings.delete(slot.id)
        if self._ledger.next_id != self._saved_id:
            self._save_id(_ID_RESERVE)


def _encode(claim: Claim) -> Stored:
    # Nearly all that is saved is listings, and msgspec takes an eighth of json's time.
    fields = {
        "node": "" if claim.node == HERE else claim.node,
        "lifetime": claim.deadline - claim.heard,
        "listing": to_json(claim.listing),
    }
    return Stored(msgspec.json.encode(fields).decode())


def _save_table(store: Store, kind: str, table: Table[Any]) -> None:
    saved, restored = store.records(kind), {}

    # A ban that has run out is restored too. The guard lifts it on starting, and
    # so tells the cluster.
    def restore(key: str, value: Any, until: float | None) -> None:
        entry = table.from_json(key, value, float(value["since"]), until)
        restored[entry.key] = entry
        if entry.key != key:
            save(key, None)
            save(entry.key, entry)

    def save(key: str, entry: Entry | None) -> None:
        if entry is None:
            saved.delete(key)
        else:
            saved.put(key, entry.to_json() | {"since": entry.since}, entry.until)

    for unreadable in saved.restore(restore):
        store.keep_damaged_copy()
        saved.delete(unreadable)
    table.update(restored)
    table.changed.add(save)
