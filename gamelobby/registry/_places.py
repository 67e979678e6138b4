"""Who holds the list's places, and who gives one up when there is no room."""

from gamelobby._guard import HOSTED, Guard, origin_of
from gamelobby.registry._claims import Slot
from gamelobby.tools import Shares


class Places:
    """
    The registry's slots by origin, which can name the one that must make room.

    The origin that holds most gives way, with its oldest listing. An unverified
    announcement can be forged, so it displaces no verified game. Official servers
    and games in this process never give way, and a trusted origin gives only its
    unverified games, and only to verified ones.
    """

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        # Each origin's oldest slot, and its later ones. Most origins have just one,
        # and so need no list, and no place in the shares below.
        self._first: dict[str, Slot] = {}
        self._later: dict[str, list[Slot]] = {}
        # The unverified slots that may give way, oldest first.
        self._unverified: dict[Slot, None] = {}
        # The later slots that may give way, by whether they are verified.
        self._further = {False: Shares(), True: Shares()}

    def at(self, origin: str) -> list[Slot]:
        """Return an origin's slots, oldest first."""
        first = self._first.get(origin)
        return [first, *self._later.get(origin, ())] if first else []

    def held_by(self, origin: str) -> int:
        """Return how many slots an origin has."""
        return (origin in self._first) + len(self._later.get(origin, ()))

    def add(self, slot: Slot) -> None:
        origin = origin_of(slot.listing.host)
        if self._first.setdefault(origin, slot) is not slot:
            self._later.setdefault(origin, []).append(slot)
        self.recount(slot)

    def remove(self, slot: Slot) -> None:
        origin = origin_of(slot.listing.host)
        self._unverified.pop(slot, None)
        self._count(slot, origin, None)
        if (later := self._later.get(origin)) is None:
            del self._first[origin]
            return
        if self._first[origin] is slot:
            self._first[origin] = later.pop(0)
            self._count(self._first[origin], origin, None)
        else:
            later.remove(slot)
        if not later:
            del self._later[origin]

    def recount(self, slot: Slot) -> None:
        """Note whether a slot may give way, after its listing or the rules changed."""
        listing, origin = slot.listing, origin_of(slot.listing.host)
        safe = self._is_safe(slot)
        if safe or listing.verified:
            self._unverified.pop(slot, None)
        else:
            self._unverified[slot] = None
        first = self._first[origin] is slot
        if safe or first or self._guard.verdict(listing.host).trusted:
            self._count(slot, origin, None)
        else:
            self._count(slot, origin, self._further[bool(listing.verified)])

    def _is_safe(self, slot: Slot) -> bool:
        host, port = slot.listing.host, slot.listing.port
        return host == HOSTED or self._guard.is_official(host, port)

    def _count(self, slot: Slot, origin: str, shares: Shares | None) -> None:
        if slot.counted_in is not shares:
            if slot.counted_in is not None:
                slot.counted_in.add(origin, -1)
            if shares is not None:
                shares.add(origin)
            slot.counted_in = shares

    def rival_at(self, origin: str, verified: bool) -> Slot | None:
        """Return the slot that gives way to a newcomer whose quota is used up."""
        return self._oldest(origin, verified=False) if verified else None

    def rival(self, origin: str, verified: bool) -> Slot | None:
        """Return the slot that gives way to a newcomer when the list is full."""
        if verified and self._unverified:
            if self._further[False].total:
                return self._oldest(self._further[False].greediest(), verified=False)
            return next(iter(self._unverified))
        shares = self._further[verified]
        # The rival must be left with as many as the newcomer's origin will have.
        if shares.total and shares[shares.greediest()] > self.held_by(origin):
            return self._oldest(shares.greediest(), verified)
        return None

    def _oldest(self, origin: str, verified: bool) -> Slot | None:
        for slot in self.at(origin):
            if bool(slot.listing.verified) == verified and not self._is_safe(slot):
                return slot
        return None
