"""The limits on listings: who gets a place, and who gives one up for it."""

from gamelobby._guard import HOSTED, Guard, Reason, origin_of
from gamelobby.registry._claims import HERE, Claim, Slot
from gamelobby.registry._listing import Listing, identity
from gamelobby.registry._reasons import FULL, QUOTA
from gamelobby.tools import Shares

# The listings that one official port may have in spite of the limits. There is a
# bound because OGC can be forged, and each name would be another listing.
_OFFICIAL_PLACES = 8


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
        self._by_origin: dict[str, list[Slot]] = {}
        # The unverified slots that may give way, oldest first.
        self._unverified: dict[Slot, None] = {}
        # What untrusted origins hold that may give way, by whether it is verified.
        self._shares = {False: Shares(), True: Shares()}

    def at(self, origin: str) -> list[Slot]:
        """Return an origin's slots, oldest first."""
        return list(self._by_origin.get(origin, ()))

    def add(self, slot: Slot) -> None:
        self._by_origin.setdefault(origin_of(slot.listing.host), []).append(slot)
        self.recount(slot)

    def remove(self, slot: Slot) -> None:
        origin = origin_of(slot.listing.host)
        self._unverified.pop(slot, None)
        self._count(slot, None)
        self._by_origin[origin].remove(slot)
        if not self._by_origin[origin]:
            del self._by_origin[origin]

    def recount(self, slot: Slot) -> None:
        """Note whether a slot may give way, after its listing or the rules changed."""
        listing, safe = slot.listing, self._is_safe(slot.listing)
        if safe or listing.verified:
            self._unverified.pop(slot, None)
        else:
            self._unverified[slot] = None
        exempt = safe or self._guard.verdict(listing.host).trusted
        self._count(slot, None if exempt else self._shares[bool(listing.verified)])

    def _is_safe(self, listing: Listing) -> bool:
        host, port = listing.host, listing.port
        return host == HOSTED or self._guard.is_official(host, port)

    def _count(self, slot: Slot, shares: Shares | None) -> None:
        if slot.counted_in is not shares:
            origin = origin_of(slot.listing.host)
            if slot.counted_in is not None:
                slot.counted_in.add(origin, -1)
            if shares is not None:
                shares.add(origin)
            slot.counted_in = shares

    def admit(self, claim: Claim, listed: int) -> Reason | Slot | None:
        """
        Judge a new listing, while there are *listed* others. Return why it is refused,
        or the slot that must make room for it, or ``None`` if there is room.
        """
        listing, limits = claim.listing, self._guard.settings
        origin, verified = origin_of(listing.host), bool(listing.verified)
        held = self._by_origin.get(origin, ())
        if self._is_safe(listing):
            port = identity(listing)[:3]
            on_port = sum(identity(slot.listing)[:3] == port for slot in held)
            if listing.host == HOSTED or on_port < _OFFICIAL_PLACES:
                return None
        # Another node's claim has met its quota there.
        is_over = claim.node == HERE and len(held) >= limits.max_address_listings
        if is_over and not self._guard.verdict(listing.host).trusted:
            return (verified and self._oldest(origin, verified=False)) or QUOTA
        if listed >= limits.max_listings:
            return self._rival(len(held), verified) or FULL
        return None

    def _rival(self, held: int, verified: bool) -> Slot | None:
        """Return the slot that gives way to a newcomer whose origin has *held*."""
        if verified and self._unverified:
            if self._shares[False].total:
                return self._oldest(self._shares[False].greediest(), verified=False)
            return next(iter(self._unverified))
        shares = self._shares[verified]
        # The rival must be left with as many as the newcomer's origin will have.
        if shares.total and shares[shares.greediest()] >= held + 2:
            return self._oldest(shares.greediest(), verified)
        return None

    def _oldest(self, origin: str, verified: bool) -> Slot | None:
        for slot in self._by_origin.get(origin, ()):
            if bool(slot.listing.verified) == verified and not self._is_safe(
                slot.listing
            ):
                return slot
        return None
