"""The registry's inner workings: every node's claims, and the listings they make."""

from collections.abc import Callable, Iterable

from twisted.internet.interfaces import IReactorTime

from gamelobby._guard import BANNED, Ban, Guard, Patterns, Reason, origin_of, to_number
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
from gamelobby.tools import Deadlines, Subscribers, cooperator

# BomberClone reads an id as a signed 32-bit number.
MAX_ID = 2**31 - 1
# A new rule reaches this many listings at once, and the rest over the next turns.
_AT_ONCE = 512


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

    def __init__(self, clock: IReactorTime, guard: Guard, index: Index) -> None:
        self.by_id: dict[int, Slot] = {}
        self.by_identity: dict[Identity, Slot] = {}
        self.hidden: set[int] = set()
        self.official: set[int] = set()
        self.places = Places(guard)
        self.next_id = 1
        self.claim_changed: Subscribers[[Slot, Claim, Event]] = Subscribers()
        self._clock = clock
        self._guard = guard
        self._index = index
        self._work = cooperator(clock)
        self._running = False
        self._deadlines: Deadlines[int] = Deadlines(clock, self._expire)
        guard.bans.imposed.add(lambda _: self._visit(self._enforce_bans))
        guard.games_changed.add(lambda: self._visit(self._enforce_games))
        guard.hidden_names.applied.add(self._enforce_names)

    def start(self) -> None:
        """Drop what is overdue or against the rules, and expire claims on time."""
        self._visit(self._enforce_games)
        self._visit(self._enforce_bans)
        self._running = True
        self._deadlines.start()

    def stop(self) -> None:
        self._running = False
        self._deadlines.stop()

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
        if refusal := self._refusal_of_game(claim):
            game = self._guard.decode(listing.game)
            self._note(listing, refusal, game)
            # The server may have switched from a game that is allowed.
            if slot and (outdated := slot.claim(claim.node)):
                self._end(slot, [outdated], refusal, game)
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
            self._index.change(slot.id, before, after)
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
        listing = claim.listing
        if ban := self._ban_on(listing):
            self._note(listing, BANNED, ban.reason)
            return False
        match self.places.admit(claim, len(self.by_id)):
            case Reason() as refusal:
                held = len(self.places.at(origin_of(listing.host)))
                self._note(listing, refusal, str(held))
                return False
            case Slot() as rival:
                outranked = listing.verified and not rival.listing.verified
                why = reasons.DISPLACED if outranked else reasons.CROWDED_OUT
                self.remove(rival, why)
        return True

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

    def remove(
        self, slot: Slot, reason: Reason, detail: str = "", everywhere: bool = False
    ) -> None:
        """End every claim on a game. With *everywhere*, the other nodes do so too."""
        self._note(slot.listing, reason, detail)
        event = Event.REMOVED if everywhere else Event.ENDED
        self._end(slot, slot.claims, reason, detail, event=event)

    def withdraw(self, slot: Slot, reason: Reason | None, detail: str = "") -> None:
        """End this node's claim, if it has one. Only a *reason* is told at /why."""
        if claim := slot.claim():
            if reason:
                self._note(slot.listing, reason, detail)
            self._end(slot, [claim], reason or reasons.WITHDRAWN, detail)

    def forget(self, slot: Slot, claim: Claim) -> None:
        """End a claim on another node's word."""
        if len(slot.claims) == 1:
            self._note(slot.listing, reasons.REMOVED_ELSEWHERE)
        self._end(slot, [claim], reasons.REMOVED_ELSEWHERE, local=False)

    def _expire(self, id: int) -> None:
        slot = self.by_id[id]
        first = min(slot.claims, key=lambda claim: claim.deadline)
        if len(slot.claims) == 1:
            ago = self._clock.seconds() - first.heard
            self._note(slot.listing, reasons.EXPIRED, ago=ago)
        self._end(slot, [first], reasons.EXPIRED, local=first.node == HERE)

    def _end(
        self,
        slot: Slot,
        claims: Iterable[Claim],
        reason: Reason,
        detail: str = "",
        local: bool = True,
        event: Event = Event.ENDED,
    ) -> None:
        ended = {claim.node: claim for claim in claims}
        slot.claims = tuple(each for each in slot.claims if each.node not in ended)
        if slot.claims:
            self._settle(slot, local)
        else:
            self._delete(slot, reasons.filled(reason, detail), local)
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
            self._index.change(id, shown, None)
            self._index.fates.tell(id, shown, reason, local)

    def _note(
        self, listing: Listing, reason: Reason, detail: str = "", ago: float = 0
    ) -> None:
        """Record for ``/why`` the fate of a game, last heard *ago* seconds back."""
        protocol, host, port, key = identity(listing)
        source = origin_of(host), protocol, port, "announcement"
        self._guard.refusals.note(*source, reason, detail, ago, key, listing.name)

    # Following the operator's rules

    def _visit(self, enforce: Callable[[Slot], object]) -> None:
        """Apply a rule to every slot. While the server runs, that holds up no tick."""
        slots = list(self.by_id.values())
        at_once = _AT_ONCE if self._running else len(slots)
        for slot in slots[:at_once]:
            enforce(slot)
        if rest := slots[at_once:]:
            steps = (enforce(x) if x.claims and self._running else None for x in rest)
            self._work.coiterate(steps)

    def _refusal_of_game(self, claim: Claim) -> Reason | None:
        guard, game = self._guard, claim.listing.game
        if guard.allows(game) or claim.hosted:
            return None
        return reasons.DENIED if guard.denies(game) else reasons.NOT_ALLOWED

    def _enforce_games(self, slot: Slot) -> None:
        if refusal := self._refusal_of_game(slot.claims[0]):
            self.remove(slot, refusal, self._guard.decode(slot.listing.game))
        elif self._mark(slot):
            self.places.recount(slot)
            self._show(slot, self.shown(slot.id), local=True)

    def _enforce_names(self, added: list[str], ended: list[str]) -> None:
        # One new pattern is tried alone. Many are not worth filing a second time.
        in_force, decode = self._guard.hidden_names.patterns, self._guard.decode
        patterns = in_force if len(added) > 1 else Patterns(added)

        def enforce(slot: Slot) -> None:
            shown = self.shown(slot.id)
            is_caught = shown and added and patterns.find(decode(shown.name))
            if is_caught or (ended and not shown):
                self._show(slot, shown, local=True)

        self._visit(enforce)

    def _mark(self, slot: Slot) -> bool:
        """Note whether a listing is official. Say whether that is a change."""
        official = self._guard.is_official(slot.listing.host, slot.listing.port)
        if official == (slot.id in self.official):
            return False
        self.official ^= {slot.id}
        return True

    def _ban_on(self, listing: Listing) -> Ban | None:
        host = listing.host
        return self._guard.bans.covering(to_number(host)) if host else None

    def _enforce_bans(self, slot: Slot) -> None:
        if ban := self._ban_on(slot.listing):
            is_shared = self._guard.bans.get(ban.network) is ban
            self.remove(slot, BANNED, ban.reason, everywhere=is_shared)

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
        is_private = slot.listing.hidden
        if is_private or self._guard.hides(slot.listing.name):
            self.hidden.add(slot.id)
            if before:
                hiding = reasons.PRIVATE_GAME if is_private else reasons.HIDDEN_NAME
                self._index.change(slot.id, before, None)
                self._index.fates.tell(slot.id, slot.listing, hiding, local)
        else:
            self.hidden.discard(slot.id)
            self._index.change(slot.id, before, slot.listing)
            if news and not before:
                self._index.fates.tell(slot.id, slot.listing, None, local)
