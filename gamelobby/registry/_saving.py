"""What the store keeps of the registry and the guard: listings, ids, bans and rules."""

import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import attrs
from twisted.application.service import Service
from twisted.internet.interfaces import IReactorTime

from gamelobby._guard import HOSTED, Entry, Guard
from gamelobby._guard import Table as GuardTable
from gamelobby._store import SavedRecords, Store, Table, to_text
from gamelobby.registry._claims import HERE, Claim, Event, Slot
from gamelobby.registry._format import from_json, to_json
from gamelobby.registry._ledger import MAX_ID, Ledger
from gamelobby.registry._listing import Listing
from gamelobby.registry._registry import Registry
from gamelobby.tools import interned, randomness

# While running, the saved next id is this far ahead of the real one: more than
# can be handed out between two writes. So a crash skips ids but repeats none.
_ID_RESERVE = 2**20


class Saver(Service):
    """Restores the listings, bans and rules when made, and then saves their changes."""

    def __init__(
        self, clock: IReactorTime, store: Store, registry: Registry, guard: Guard
    ) -> None:
        self._clock = clock
        self._store = store
        self._ledger = registry.ledger
        self._saved_id = 0
        self._ids = store.records("id")
        self._ids.restore(self._restore_id)
        store.before_write.append(self._save_id)
        _save_rules(store.records("ban"), guard.bans)
        _save_rules(store.records("hidden-name"), guard.hidden_names)
        _save_rules(store.records("denied-game"), guard.denied_games)
        _save_rules(store.records("invitation"), guard.invitations)
        self._listings = _SavedListings(clock, store, registry.ledger)

    def startService(self) -> None:
        Service.startService(self)
        # The reserve must be on disk before the first id is handed out. If it
        # cannot be, or the last one is lost, ids start somewhere unlikely.
        if not self._store.write_now() or not self._store.whole:
            self._ledger.next_id = randomness(self._clock).randint(1, MAX_ID)

    def _restore_id(self, key: str, value: int, deadline: None) -> None:
        self._ledger.next_id = (int(value) - 1) % MAX_ID + 1

    def _save_id(self, last: bool) -> None:
        next_id = self._ledger.next_id + (0 if last else _ID_RESERVE)
        if next_id != self._saved_id:
            self._saved_id = next_id
            self._ids.put("next", next_id)


def _save_rules(saved: SavedRecords, table: GuardTable[Any]) -> None:
    restored = {}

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

    saved.restore(restore)
    table.update(restored)
    table.changed.add(save)


class _SavedListings:
    """
    The listings, as two kinds of record under their ids.

    A ``listing`` holds a whole claim. Most announcements change only the deadline,
    the player count and the status. Those go into a ``listing-update``, which is a
    tenth of the size and so much cheaper to write.
    """

    def __init__(self, clock: IReactorTime, store: Store, ledger: Ledger) -> None:
        self._clock = clock
        self._ledger = ledger
        self._listings = Table(self._every_claim, _encode_listing)
        self._updates = Table(tuple, _encode_update)
        store.restore("listing", self._restore_listing)
        store.restore("listing-update", self._restore_update)
        store.follow("listing", self._listings)
        store.follow("listing-update", self._updates)
        ledger.claim_changed.add(self._save)

    def _restore_listing(self, key: str, value: Any, deadline: float) -> None:
        listing = from_json(value["listing"])
        claim = self._claim(value["node"] or HERE, listing, value["lifetime"], deadline)
        self._ledger.restore(int(key), claim)

    def _restore_update(self, key: str, value: Any, deadline: float) -> None:
        slot, (players, status, lifetime) = self._ledger.by_id.get(int(key)), value
        if slot is None:
            self._updates.changes[int(key)] = None
        else:
            status = interned(status.encode("latin-1"))
            listing = attrs.evolve(slot.listing, players=int(players), status=status)
            claim = self._claim(slot.claims[0].node, listing, lifetime, deadline)
            self._ledger.refresh(slot, claim)

    def _claim(
        self, node: str, listing: Listing, lifetime: float, deadline: float
    ) -> Claim:
        heard = deadline - lifetime
        if listing.host == HOSTED:
            # It is kept only for its id, in case the same game starts again.
            deadline = self._clock.seconds()
        return Claim(sys.intern(node), listing, heard, deadline)

    def _save(self, slot: Slot, claim: Claim, event: Event) -> None:
        if event is Event.REFRESHED:
            self._updates.changes[slot.id] = claim
        else:
            self._listings.changes[slot.id] = _claim_to_keep(slot)
            if event is not Event.ADDED:
                self._updates.changes[slot.id] = None

    def _every_claim(self) -> Iterable[tuple[int, Claim]]:
        slots = self._ledger.slots()
        return ((slot.id, claim) for slot in slots if (claim := _claim_to_keep(slot)))


def _claim_to_keep(slot: Slot) -> Claim | None:
    """Return this node's claim, or else another's. Redis has the rest."""
    # This is read once, because it may be the store's thread that asks.
    claims = slot.claims
    for claim in claims:
        if claim.node == HERE:
            return claim
    return claims[0] if claims else None


def _encode_listing(claim: Claim) -> tuple[float, str]:
    value = {
        "node": "" if claim.node == HERE else claim.node,
        "lifetime": claim.deadline - claim.heard,
        "listing": to_json(claim.listing),
    }
    return claim.deadline, to_text(value)


def _encode_update(claim: Claim) -> tuple[float, str]:
    listing, deadline = claim.listing, claim.deadline
    lifetime = deadline - claim.heard
    return deadline, _update_text(listing.players, listing.status, lifetime)


@lru_cache(4096)
def _update_text(players: int, status: bytes, lifetime: float) -> str:
    return to_text([int(players), status.decode("latin-1"), lifetime])
