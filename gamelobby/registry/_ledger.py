"""The registry's inner workings: every node's claims, and the listings they make."""

from collections.abc import Iterable

from twisted.internet.interfaces import IReactorTime

from gamelobby._guard import (
    BANNED,
    Ban,
    Guard,
    Patterns,
    Ranges,
    Reason,
    to_number,
)
from gamelobby.registry import _reasons as reasons
from gamelobby.registry._claims import HERE, Claim, Event, Slot
from gamelobby.registry._index import Index
from gamelobby.registry._listing import (
    Identity,
    Listing,
    description,
    identity,
    with_plain_details,
)
from gamelobby.registry._places import Places
from gamelobby.registry._policy import Policy
from gamelobby.registry._reasons import filled
from gamelobby.tools import Deadlines, Subscribers

# BomberClone reads an id as a signed 32-bit number.
MAX_ID = 2**31 - 1


class Ledger:
    """
    The record of who claims to hear from which game, and until when.

    :class:`.Registry` is its face for the protocols, which deal in listings. The
    saver and the cluster deal in claims, and so use it directly. Only its own
    methods change its attributes, but for :attr:`next_id`.

    :ivar hidden: The ids that are on no list.
    :ivar official: The ids that ``--official`` names.
    :ivar claim_changed: Told of each claim that is made or ended, with its slot.
    """

    def __init__(self, clock: IReactorTime, guard: Guard) -> None:
        self.by_id: dict[int, Slot] = {}
        self.by_identity: dict[Identity, Slot] = {}
        self.hidden: set[int] = set()
        self.official: set[int] = set()
        self.index = Index()
        self.places = Places(guard)
        self.next_id = 1
        self.claim_changed: Subscribers[[Slot, Claim, Event]] = Subscribers()
        self._clock = clock
        self._guard = guard
        self._policy = Policy(guard, self.places)
        self._deadlines: Deadlines[int] = Deadlines(clock, self._expire)
        guard.bans.imposed.add(self._enforce_bans)
        guard.games_changed.add(self._enforce_games)
        guard.hidden_names.applied.add(self._enforce_names)

    def start(self) -> None:
        """Drop what is overdue or against the settings, and expire claims on time."""
        self._enforce_games()
        self._enforce_bans(Ranges(self._guard.bans.configured.items()))
        self._deadlines.start()

    def stop(self) -> None:
        self._deadlines.stop()

    def slots(self, origin: str | None = None) -> list[Slot]:
        """Return every slot, or one origin's."""
        return list(self.by_id.values()) if origin is None else self.places.at(origin)

    def shown(self, id: int) -> Listing | None:
        """Return a listing, unless it is hidden or gone."""
        slot = self.by_id.get(id)
        return slot.listing if slot and id not in self.hidden else None

    # Making claims

    def take(self, claim: Claim) -> int | None:
        """Take in any node's claim. Return its id, or ``None`` if it is refused."""
        listing = claim.listing
        slot = self.by_identity.get(identity(listing))
        if (
            slot
            and len(slot.claims) == 1
            and slot.claims[0].node == claim.node
            and description(slot.listing) == description(listing)
        ):
            self.refresh(slot, claim)
            return slot.id
        if refusal := self._policy.refusal_of_game(claim):
            game = self._guard.decode(listing.game)
            self._policy.note(listing, refusal, game)
            # The server may have switched from a game that is allowed.
            if slot and (outdated := slot.claim(claim.node)):
                self._end(slot, [outdated], Event.ENDED, filled(refusal, game))
            return None
        if slot is None and not self._make_room(claim):
            return None
        claim.listing = with_plain_details(listing, self._guard.decode)
        if slot is None:
            self._add(id := self._new_id(), claim)
            return id
        slot.claims = (claim, *(c for c in slot.claims if c.node != claim.node))
        self._settle(slot, claim.node == HERE)
        self.claim_changed.tell(slot, claim, Event.MADE)
        return slot.id

    def refresh(self, slot: Slot, claim: Claim) -> None:
        """
        Replace a slot's only claim with one of the same description. Nearly every
        heartbeat ends here, where no rule needs another look.
        """
        before, after = slot.listing, claim.listing
        slot.listing, slot.claims = after, (claim,)
        self._deadlines.set(slot.id, claim.deadline)
        changed = before.players != after.players or before.status != after.status
        if changed and slot.id not in self.hidden:
            self.index.change(slot.id, before, after)
        self.claim_changed.tell(slot, claim, Event.MADE)

    def restore(self, id: int, claim: Claim) -> None:
        """
        Put back a claim from before a restart, whatever the limits and rules now say.
        If it must go, it goes at start-up, when its watchers can be told.

        :raises ValueError: If the id is impossible, or the game is listed already.
        """
        listed = id in self.by_id or identity(claim.listing) in self.by_identity
        if listed or not 0 < id <= MAX_ID:
            raise ValueError("not a new listing")
        claim.listing = with_plain_details(claim.listing, self._guard.decode)
        self._add(id, claim, restored=True)

    def _make_room(self, claim: Claim) -> bool:
        """Say whether a new listing may enter, having displaced another if need be."""
        admitted, rival = self._policy.admit(claim, len(self.by_id))
        if rival:
            outranked = claim.listing.verified and not rival.listing.verified
            self._evict(rival, reasons.DISPLACED if outranked else reasons.CROWDED_OUT)
        return admitted

    def _new_id(self) -> int:
        while True:
            id, self.next_id = self.next_id, self.next_id % MAX_ID + 1
            if id not in self.by_id:
                return id

    def _add(self, id: int, claim: Claim, restored: bool = False) -> None:
        slot = Slot(id, claim.listing, (claim,))
        self.by_id[id] = self.by_identity[identity(claim.listing)] = slot
        self.places.add(slot)
        self._mark(slot)
        self._deadlines.set(id, claim.deadline)
        self._show(slot, None, claim.node == HERE, news=not restored)
        self.claim_changed.tell(slot, claim, Event.MADE)

    # Ending claims

    def remove(self, slot: Slot, reason: Reason, detail: str = "") -> None:
        """End every node's claim on a game."""
        self._policy.note(slot.listing, reason, detail)
        self._end(slot, slot.claims, Event.REMOVED, filled(reason, detail))

    def withdraw(self, slot: Slot, reason: Reason | None, detail: str = "") -> None:
        """End this node's claim, if it has one. Only a *reason* is told at /why."""
        if claim := slot.claim():
            if reason:
                self._policy.note(slot.listing, reason, detail)
            reason = filled(reason or reasons.WITHDRAWN, detail)
            self._end(slot, [claim], Event.ENDED, reason)

    def forget(self, slot: Slot, claim: Claim) -> None:
        """End a claim on another node's word."""
        if len(slot.claims) == 1:
            self._policy.note(slot.listing, reasons.REMOVED_ELSEWHERE)
        self._end(slot, [claim], Event.ENDED, reasons.REMOVED_ELSEWHERE, local=False)

    def _evict(self, slot: Slot, reason: Reason, detail: str = "") -> None:
        """Remove a listing for a reason that need not hold on other nodes."""
        self._policy.note(slot.listing, reason, detail)
        self._end(slot, slot.claims, Event.ENDED, filled(reason, detail))

    def _expire(self, id: int) -> None:
        slot = self.by_id[id]
        first = min(slot.claims, key=lambda claim: claim.deadline)
        if len(slot.claims) == 1:
            ago = self._clock.seconds() - first.heard
            self._policy.note(slot.listing, reasons.EXPIRED, ago=ago)
        self._end(slot, [first], Event.ENDED, reasons.EXPIRED, first.node == HERE)

    def _end(
        self,
        slot: Slot,
        claims: Iterable[Claim],
        event: Event,
        reason: Reason,
        local: bool = True,
    ) -> None:
        ended = {claim.node: claim for claim in claims}
        slot.claims = tuple(each for each in slot.claims if each.node not in ended)
        if slot.claims:
            self._settle(slot, local)
        else:
            self._delete(slot, reason, local)
        for claim in ended.values():
            self.claim_changed.tell(slot, claim, event)

    def _delete(self, slot: Slot, reason: Reason, local: bool) -> None:
        id, shown = slot.id, self.shown(slot.id)
        del self.by_id[id], self.by_identity[identity(slot.listing)]
        self.places.remove(slot)
        self._deadlines.discard(id)
        self.hidden.discard(id)
        self.official.discard(id)
        if shown:
            self.index.change(id, shown, None)
            self.index.fates.tell(id, shown, reason, local)

    # Following the operator's rules

    def _enforce_games(self) -> None:
        for slot in self.slots():
            if refusal := self._policy.refusal_of_game(slot.claims[0]):
                self._evict(slot, refusal, self._guard.decode(slot.listing.game))
            elif self._mark(slot):
                self.places.recount(slot)
                self._show(slot, self.shown(slot.id), local=True)

    def _enforce_names(self, added: list[str], ended: list[str]) -> None:
        """Try only the new patterns on what is shown."""
        if ended:
            for slot in [self.by_id[id] for id in sorted(self.hidden)]:
                self._show(slot, None, local=True)
        if added:
            patterns, decode = Patterns(added), self._guard.decode
            for slot in self.slots():
                if patterns.find(decode(slot.listing.name)):
                    self._show(slot, self.shown(slot.id), local=True)

    def _mark(self, slot: Slot) -> bool:
        """Note whether a listing is official. Say whether that is a change."""
        official = self._guard.is_official(slot.listing.host, slot.listing.port)
        if official == (slot.id in self.official):
            return False
        self.official ^= {slot.id}
        return True

    def _enforce_bans(self, bans: Ranges[Ban]) -> None:
        for slot in self.slots() if bans else ():
            host = slot.listing.host
            if ban := host and bans.find(to_number(host)):
                is_shared = self._guard.bans.get(ban.network) is ban
                (self.remove if is_shared else self._evict)(slot, BANNED, ban.reason)

    # Deciding what the lists show

    def _settle(self, slot: Slot, local: bool) -> None:
        """Give a slot the listing of its best claim, and its next deadline."""
        best = max(slot.claims, key=lambda claim: (claim.listing.verified, claim.heard))
        self._deadlines.set(slot.id, min(claim.deadline for claim in slot.claims))
        shown, before, slot.listing = self.shown(slot.id), slot.listing, best.listing
        if before != best.listing:
            self.places.recount(slot)
            self._show(slot, shown, local)

    def _show(
        self, slot: Slot, before: Listing | None, local: bool, news: bool = True
    ) -> None:
        """Show or hide a slot's listing, where the lists have shown *before*."""
        if hiding := self._policy.hiding(slot.listing):
            self.hidden.add(slot.id)
            if before:
                self.index.change(slot.id, before, None)
                self.index.fates.tell(slot.id, slot.listing, hiding, local)
        else:
            self.hidden.discard(slot.id)
            self.index.change(slot.id, before, slot.listing)
            if news and not before:
                self.index.fates.tell(slot.id, slot.listing, None, local)
