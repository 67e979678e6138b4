"""
The registry itself: synchronous, in memory, and ignorant of who listens.

A game is listed while some node claims to hear from it. Alone, a server makes
every claim itself; in a cluster, one entry may rest on a claim from each node.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from enum import Enum, auto
from itertools import filterfalse

import attrs
from twisted.application.service import Service
from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger
from zope.interface import implementer

from gamelobby._text import display
from gamelobby.interfaces import IRegistry
from gamelobby.net._address import Network, origin_of, within
from gamelobby.net._bans import Ban
from gamelobby.net._deadlines import Deadlines
from gamelobby.net._faults import Faults
from gamelobby.net._guard import BANNED, Guard
from gamelobby.net._journal import Reason
from gamelobby.net._view import HOSTED
from gamelobby.registry import _reasons as reasons
from gamelobby.registry._listing import Identity, Listing, identity

_log = Logger()

# BomberClone reads an id as a signed 32-bit number.
MAX_ID = 2**31 - 1
# This node, as the maker of a claim.
HERE = ""


@attrs.define(weakref_slot=False)
class Claim:
    """Never changed once made. It is not frozen, as that would slow each heartbeat."""

    node: str
    listing: Listing
    heard: float
    deadline: float

    @property
    def hosted(self) -> bool:
        """Whether some node's own process runs the game."""
        return self.listing.host == HOSTED or self.node.endswith("/" + HOSTED)


@attrs.define(eq=False, weakref_slot=False)
class Entry:
    id: int
    listing: Listing
    claims: tuple[Claim, ...] = ()

    def claim(self, node: str = HERE) -> Claim | None:
        for claim in self.claims:
            if claim.node == node:
                return claim
        return None


class Event(Enum):
    """What happened to a claim."""

    MADE = auto()  # by this node
    RENEWED = auto()  # by this node: just the same, but later
    LEARNT = auto()  # from another node, or from disk
    REVOKED = auto()  # by a decision of this node, which others should follow
    DROPPED = auto()  # by its deadline, or on another node's word


Subscriber = Callable[[int, Listing | None, Listing | None], object]
Mirror = Callable[[Entry, Claim, Event], object]


@implementer(IRegistry)
class Registry(Service):
    def __init__(self, clock: IReactorTime, guard: Guard) -> None:
        self._clock = clock
        self._guard = guard
        self._entries: dict[int, Entry] = {}
        self._by_identity: dict[Identity, Entry] = {}
        self._by_origin: dict[str, list[Entry]] = {}
        # Dicts serve as sets that remember their order.
        self._by_game: dict[bytes, dict[int, None]] = {}
        self._hidden: set[int] = set()
        self._unverified: dict[int, None] = {}
        self._deadlines: Deadlines[int] = Deadlines(clock, self._expire)
        self._subscribers: tuple[Subscriber, ...] = ()
        self._mirrors: list[Mirror] = []
        self._faults = Faults(_log)
        self.next_id = 1
        # Rises with each change that an asker could see.
        self.version = 0
        self.counts: Counter[str] = Counter()
        self.players = 0
        guard.bans.subscribe(self._banned)

    def startService(self) -> None:
        Service.startService(self)
        self.enforce_allowed_games()
        self._deadlines.start()

    def stopService(self) -> None:
        Service.stopService(self)
        self._deadlines.stop()

    # Reading

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, id: int) -> Listing | None:
        entry = self._entries.get(id)
        return None if entry is None or entry.listing.hidden else entry.listing

    def find(self, listing: Listing) -> int | None:
        entry = self.entry(identity(listing))
        return entry.id if entry else None

    def ids(self, game: bytes | None = None) -> list[int]:
        if game is None:
            return list(filterfalse(self._hidden.__contains__, self._entries))
        return list(self._by_game.get(game.lower(), ()))

    def entry(self, which: Identity) -> Entry | None:
        return self._by_identity.get(which)

    def entries(self, origin: str | None = None) -> list[Entry]:
        """Return every entry, or one address's, hidden ones included."""
        if origin is None:
            return list(self._entries.values())
        return list(self._by_origin.get(origin, ()))

    def subscribe(self, subscriber: Subscriber) -> Callable[[], None]:
        self._subscribers += (subscriber,)

        def unsubscribe() -> None:
            self._subscribers = tuple(
                each for each in self._subscribers if each is not subscriber
            )

        return unsubscribe

    def mirror(self, mirror: Mirror) -> None:
        """Be told of every claim, renewals and hidden listings included."""
        self._mirrors.append(mirror)

    # Writing

    def publish(self, listing: Listing, lifetime: float) -> int | None:
        now = self._clock.seconds()
        return self._take(Claim(HERE, listing, now, now + lifetime), Event.MADE)

    def renew(self, entry: Entry, claim: Claim, lifetime: float, now: float) -> None:
        """Publish this node's *claim* again. It is the commonest write by far."""
        if len(entry.claims) > 1 or abs(claim.deadline - claim.heard - lifetime) > 1e-3:
            self.publish(claim.listing, lifetime)
            return
        entry.claims = (claim := Claim(HERE, claim.listing, now, now + lifetime),)
        self._deadlines.set(entry.id, claim.deadline)
        self._reflect(entry, claim, Event.RENEWED)

    def learn(self, claim: Claim, id: int | None = None) -> int | None:
        """
        Take in a claim that has met its quota on another node. With an *id* it is
        from before a restart, and goes in regardless: if it must go, watchers
        are to hear of that.
        """
        return self._take(claim, Event.LEARNT, id)

    def remove(
        self, id: int, reason: Reason = reasons.SIGNED_OFF, detail: str = ""
    ) -> None:
        if entry := self._entries.get(id):
            self._note(entry.listing, reason, detail)
            self._end(entry, entry.claims, Event.REVOKED)

    def withdraw(self, entry: Entry) -> None:
        """End this node's claim. The game stays if another node hears it."""
        if claim := entry.claim():
            self._end(entry, [claim], Event.REVOKED)

    def forget(self, entry: Entry, claim: Claim) -> None:
        """End a claim that another node has revoked."""
        self._end(entry, [claim], Event.DROPPED)

    def enforce_allowed_games(self) -> None:
        for entry in self.entries():
            listing = entry.listing
            if not self._guard.allows(listing.game) and not entry.claims[0].hosted:
                self._evict(entry, reasons.NOT_ALLOWED, display(listing.game))

    def _take(self, claim: Claim, event: Event, id: int | None = None) -> int | None:
        listing = claim.listing
        entry = self._by_identity.get(identity(listing))
        if not (self._guard.allows(listing.game) or claim.hosted or id):
            self._note(listing, reasons.NOT_ALLOWED, display(listing.game))
            if entry:
                self.withdraw(entry)
            return None
        if entry is None:
            if not (id or self._admit(listing, quota=event is Event.MADE)):
                return None
            entry = Entry(id or self._new_id(), listing, (claim,))
            self._add(entry)
        elif len(entry.claims) == 1 and entry.claims[0].node == claim.node:
            entry.claims = (claim,)
        else:
            entry.claims = (claim, *(c for c in entry.claims if c.node != claim.node))
        self._settle(entry)
        self._reflect(entry, claim, event)
        return entry.id

    def _admit(self, listing: Listing, quota: bool) -> bool:
        if listing.host == HOSTED:
            return True
        source, limits = self._guard.source(listing.host), self._guard.settings
        if source.ban:
            self._note(listing, BANNED, source.ban.reason)
            return False
        neighbours = self._by_origin.get(source.origin, [])
        rivals: Iterable[Entry]
        crowded = len(neighbours) >= limits.max_address_listings
        if crowded and quota and not source.trusted:
            refusal = reasons.QUOTA
            rivals = (entry for entry in neighbours if not entry.listing.verified)
        elif len(self._entries) >= limits.max_listings:
            refusal = reasons.FULL
            rivals = (self._entries[id] for id in self._unverified)
        else:
            return True
        if listing.verified and (rival := next(iter(rivals), None)):
            self._evict(rival, reasons.DISPLACED)
            return True
        self._note(listing, refusal, str(len(neighbours)))
        return False

    def _new_id(self) -> int:
        while True:
            id, self.next_id = self.next_id, self.next_id % MAX_ID + 1
            if id not in self._entries:
                return id

    def _evict(self, entry: Entry, reason: Reason, detail: str = "") -> None:
        """Remove an entry for a reason that need not hold on other nodes."""
        self._note(entry.listing, reason, detail)
        self.withdraw(entry)
        if entry.claims:
            self._end(entry, entry.claims, Event.DROPPED)

    def _expire(self, id: int) -> None:
        entry = self._entries[id]
        first = min(entry.claims, key=lambda claim: claim.deadline)
        if len(entry.claims) == 1:
            ago = self._clock.seconds() - first.heard
            self._note(entry.listing, reasons.EXPIRED, ago=ago)
        self._end(entry, [first], Event.DROPPED)

    def _banned(self, network: Network, ban: Ban | None) -> None:
        if ban is None:
            return
        one_origin = network.prefixlen >= (32 if network.version == 4 else 64)
        origin = origin_of(str(network.network_address)) if one_origin else None
        for entry in self.entries(origin):
            if within(entry.listing.host, network):
                self.remove(entry.id, BANNED, ban.reason)

    def _end(self, entry: Entry, claims: Iterable[Claim], event: Event) -> None:
        ended = {claim.node: claim for claim in claims}
        entry.claims = tuple(c for c in entry.claims if c.node not in ended)
        if entry.claims:
            self._settle(entry)
        else:
            self._delete(entry)
        for claim in ended.values():
            self._reflect(entry, claim, event)

    def _note(
        self, listing: Listing, reason: Reason, detail: str = "", ago: float = 0
    ) -> None:
        protocol, host, port, key = identity(listing)
        self._guard.journal.note(
            origin_of(host), protocol, port, "announcement", reason, detail, ago, key
        )

    # Keeping the indexes, and everyone else, in step

    def _add(self, entry: Entry) -> None:
        self._entries[entry.id] = self._by_identity[identity(entry.listing)] = entry
        self._by_origin.setdefault(origin_of(entry.listing.host), []).append(entry)
        self._change(entry.id, None, entry.listing)

    def _settle(self, entry: Entry) -> None:
        best = entry.claims[0]
        deadline = best.deadline
        if len(entry.claims) > 1:
            best = max(entry.claims, key=lambda c: (c.listing.verified, c.heard))
            deadline = min(claim.deadline for claim in entry.claims)
        self._deadlines.set(entry.id, deadline)
        before, entry.listing = entry.listing, best.listing
        if before is not best.listing and before != best.listing:
            self._change(entry.id, before, best.listing)

    def _delete(self, entry: Entry) -> None:
        del self._entries[entry.id], self._by_identity[identity(entry.listing)]
        origin = origin_of(entry.listing.host)
        self._by_origin[origin].remove(entry)
        if not self._by_origin[origin]:
            del self._by_origin[origin]
        self._deadlines.discard(entry.id)
        self._change(entry.id, entry.listing, None)

    def _change(self, id: int, before: Listing | None, after: Listing | None) -> None:
        if after and not after.verified and after.host != HOSTED:
            self._unverified[id] = None
        else:
            self._unverified.pop(id, None)
        if before and before.hidden:
            self._hidden.remove(id)
            before = None
        if after and after.hidden:
            self._hidden.add(id)
            after = None
        if before is after:
            return
        if not (before and after and before.game == after.game):
            self._refile(id, before, after)
        self.version += 1
        self.players += after.players if after else 0
        self.players -= before.players if before else 0
        for subscriber in self._subscribers:
            try:
                subscriber(id, before, after)
            except Exception:
                self._faults.report("telling a subscriber of a change")

    def _refile(self, id: int, before: Listing | None, after: Listing | None) -> None:
        if before:
            game = before.game.lower()
            del self._by_game[game][id]
            if not self._by_game[game]:
                del self._by_game[game]
            self.counts[before.protocol] -= 1
        if after:
            self._by_game.setdefault(after.game.lower(), {})[id] = None
            self.counts[after.protocol] += 1

    def _reflect(self, entry: Entry, claim: Claim, event: Event) -> None:
        for mirror in self._mirrors:
            try:
                mirror(entry, claim, event)
            except Exception:
                self._faults.report("mirroring a change")
