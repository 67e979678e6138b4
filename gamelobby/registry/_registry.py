"""The registry, as the protocols and the pages use it."""

from collections.abc import Callable
from itertools import filterfalse

from twisted.application.service import Service
from twisted.internet.interfaces import IReactorTime

from gamelobby._guard import Guard, GuardSettings, Reason
from gamelobby.registry._claims import HERE, Claim
from gamelobby.registry._index import Index
from gamelobby.registry._ledger import Ledger
from gamelobby.registry._listing import Listing, capped
from gamelobby.registry._reasons import SIGNED_OFF


class Registry(Index, Service):
    """
    The list of games that all protocols share. :class:`.IRegistry` describes most of
    its methods.

    It is synchronous and in memory, and knows none of its subscribers, so that no
    protocol waits for another, for the disk or for Redis. It applies the operator's
    limits and rules to whatever is published. Listings expire while it is running.

    ``Registry(clock)`` works alone, with the default limits. A ``Lobby`` makes one
    that follows its settings and survives restarts.
    """

    def __init__(self, clock: IReactorTime, guard: Guard | None = None) -> None:
        Index.__init__(self)
        self._clock = clock
        self._guard = guard or Guard(clock, GuardSettings())
        # The saver and the cluster work on the ledger. It is not public.
        self.ledger = Ledger(clock, self._guard, self)
        self._by_id = self.ledger.by_id

    def startService(self) -> None:
        Service.startService(self)
        self.ledger.start()

    def stopService(self) -> None:
        Service.stopService(self)
        self.ledger.stop()

    # Reading

    def __len__(self) -> int:
        """Return how many listings there are, hidden ones included."""
        return len(self._by_id)

    def get(self, id: int, hidden: bool = False) -> Listing | None:
        slot = self._by_id.get(id)
        if slot and (hidden or id not in self.ledger.hidden):
            return slot.listing
        return None

    def own(self, id: int) -> Listing | None:
        slot = self._by_id.get(id)
        return claim.listing if slot and (claim := slot.claim()) else None

    def deadline(self, id: int) -> float | None:
        slot = self._by_id.get(id)
        return claim.deadline if slot and (claim := slot.claim()) else None

    def lookup(
        self, protocol: str, host: str, port: int, key: bytes = b""
    ) -> int | None:
        slot = self.ledger.by_identity.get((protocol, host, port, key))
        return slot.id if slot else None

    def ids(self, game: bytes | None = None) -> list[int]:
        if game is None:
            return list(filterfalse(self.ledger.hidden.__contains__, self._by_id))
        return list(self._by_game.get(game.lower(), ()))

    def all_ids(self) -> list[int]:
        """Return every id, hidden ones included."""
        return list(self._by_id)

    def ids_at(self, origin: str) -> list[int]:
        return [slot.id for slot in self.ledger.places.at(origin)]

    def own_ids(self, protocol: str) -> list[int]:
        slots = self._by_id.values()
        return [s.id for s in slots if s.listing.protocol == protocol and s.claim()]

    def is_official(self, id: int) -> bool:
        return id in self.ledger.official

    def is_hosted(self, id: int) -> bool:
        """Say whether a game runs in this process, or in that of another node."""
        slot = self._by_id.get(id)
        return slot is not None and any(claim.hosted for claim in slot.claims)

    def hidden_by(self, id: int) -> str | None:
        """Return the operator's pattern that hides a listing's name, if one does."""
        if id not in self.ledger.hidden:
            return None
        return self._guard.hides(self._by_id[id].listing.name)

    def last_heard(self, id: int) -> float | None:
        """Return when any node last heard from a game, on the reactor's clock."""
        slot = self._by_id.get(id)
        return max(claim.heard for claim in slot.claims) if slot else None

    def subscribe(
        self, subscriber: Callable[[int, Listing | None, Listing | None], object]
    ) -> Callable[[], None]:
        return self.changed.add(subscriber)

    def subscribe_to_fates(
        self, subscriber: Callable[[int, Listing, Reason | None, bool], object]
    ) -> Callable[[], None]:
        """
        Call ``subscriber(id, listing, reason, local)`` when a game comes onto the
        lists or leaves them. A listing that is restored at start-up is not news.

        *reason* is ``None`` for a game that comes, and otherwise says why it left.
        Its outcome is still a template, but needs no ``detail``.
        *local* is false if it happened on the word of another node.

        Return a function that ends the subscription.
        """
        return self.fates.add(subscriber)

    # Writing

    def publish(self, listing: Listing, lifetime: float) -> int | None:
        now = self._clock.seconds()
        return self.ledger.take(Claim(HERE, capped(listing), now, now + lifetime))

    def renew(self, id: int, lifetime: float) -> bool:
        slot = self._by_id.get(id)
        if slot is None or (old := slot.claim()) is None:
            return False
        now = self._clock.seconds()
        claim = Claim(HERE, old.listing, now, now + lifetime)
        if len(slot.claims) > 1:
            return self.ledger.take(claim) is not None
        self.ledger.refresh(slot, claim)
        return True

    def remove(self, id: int, reason: Reason | None = None, detail: str = "") -> None:
        if slot := self._by_id.get(id):
            self.ledger.remove(slot, reason or SIGNED_OFF, detail, everywhere=True)

    def withdraw(self, id: int, reason: Reason | None = None, detail: str = "") -> None:
        if slot := self._by_id.get(id):
            self.ledger.withdraw(slot, reason, detail)
