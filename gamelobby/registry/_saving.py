"""What the store keeps of the registry: listings, the next id, and bans."""

import secrets
from typing import Any

from twisted.application.service import Service
from twisted.internet.interfaces import IReactorTime

from gamelobby.net._address import Network, parse_network
from gamelobby.net._bans import Ban, Bans
from gamelobby.net._view import HOSTED
from gamelobby.registry._listing import from_record, to_record
from gamelobby.registry._memory import MAX_ID, Claim, Entry, Event, Registry
from gamelobby.registry._store import Store

# While running, the saved next id is this far ahead of the real one: more than
# can be handed out between two writes. So a crash skips ids but repeats none.
_ID_RESERVE = 2**20


def _encode_claim(claim: Claim) -> object:
    return {
        "node": claim.node,
        "lifetime": claim.deadline - claim.heard,
        "listing": to_record(claim.listing),
    }


class Saver(Service):
    """Restores the registry and the bans when made, then follows their changes."""

    def __init__(
        self, clock: IReactorTime, store: Store, registry: Registry, bans: Bans
    ) -> None:
        self._clock = clock
        self._store = store
        self._registry = registry
        self._bans = bans
        self._saved_id = 0
        self._id_table = store.table("id")
        self._ban_table = store.table("ban")
        self._listing_table = store.table("listing", _encode_claim)
        self._id_table.restore(self._restore_id)
        self._ban_table.restore(self._restore_ban)
        self._listing_table.restore(self._restore_listing)
        bans.subscribe(self._save_ban)
        registry.mirror(self._save_listing)
        store.before_write.append(self._save_id)

    def startService(self) -> None:
        Service.startService(self)
        # The reserve must be on disk before the first id is handed out. If it
        # cannot be, or the last one is lost, ids start somewhere unlikely.
        if not self._store.write_now() or not self._store.whole:
            self._registry.next_id = secrets.randbelow(MAX_ID) + 1

    def _restore_id(self, key: str, value: int, deadline: None) -> None:
        self._registry.next_id = (int(value) - 1) % MAX_ID + 1

    def _save_id(self, last: bool) -> None:
        next_id = self._registry.next_id + (0 if last else _ID_RESERVE)
        if next_id != self._saved_id:
            self._saved_id = next_id
            self._id_table.put("next", next_id)

    def _restore_ban(self, key: str, value: Any, until: float | None) -> None:
        now = self._clock.seconds()
        if until is not None and until <= now:
            self._ban_table.delete(key)
        else:
            ban = Ban(parse_network(key), value["reason"], float(value["since"]), until)
            self._bans.add(ban)

    def _save_ban(self, network: Network, ban: Ban | None) -> None:
        if ban is None:
            self._ban_table.delete(str(network))
        else:
            value = {"reason": ban.reason, "since": ban.since}
            self._ban_table.put(str(network), value, ban.until)

    def _restore_listing(self, key: str, value: Any, deadline: float) -> None:
        listing = from_record(value["listing"])
        heard = deadline - value["lifetime"]
        if listing.host == HOSTED:
            # Kept only for its id, in case the same game starts again.
            deadline = self._clock.seconds()
        claim = Claim(value["node"], listing, heard, deadline)
        if self._registry.learn(claim, int(key)) != int(key):
            self._listing_table.delete(int(key))

    def _save_listing(self, entry: Entry, claim: Claim, event: Event) -> None:
        if event is Event.RENEWED:
            self._listing_table.extend(entry.id, claim.deadline)
        elif entry.claims:
            kept = entry.claim() or entry.claims[0]
            self._listing_table.put(entry.id, kept, kept.deadline)
        else:
            self._listing_table.delete(entry.id)
