"""The operator's limits and rules, as they apply to one listing."""

from gamelobby._guard import BANNED, HOSTED, Guard, Reason, origin_of, to_number
from gamelobby.registry import _reasons as reasons
from gamelobby.registry._claims import HERE, Claim, Slot
from gamelobby.registry._listing import Listing, identity
from gamelobby.registry._places import Places

# The listings that one official port may have in spite of the limits. There is a
# bound because OGC can be forged, and each name would be another listing.
_OFFICIAL_PLACES = 8


class Policy:
    """Judges what may be listed and shown, and notes the reasons for ``/why``."""

    def __init__(self, guard: Guard, places: Places) -> None:
        self._guard = guard
        self._places = places

    def refusal_of_game(self, claim: Claim) -> Reason | None:
        """Return why a claim's game may not be listed, if it may not."""
        guard, game = self._guard, claim.listing.game
        if guard.allows(game) or claim.hosted:
            return None
        return reasons.DENIED if guard.denies(game) else reasons.NOT_ALLOWED

    def hiding(self, listing: Listing) -> Reason | None:
        """Return why a listing is to be on no list, if it is."""
        if listing.hidden:
            return reasons.PRIVATE_GAME
        return reasons.HIDDEN_NAME if self._guard.hides(listing.name) else None

    def admit(self, claim: Claim, listed: int) -> tuple[bool, Slot | None]:
        """
        Say whether a new listing may join the *listed* others, and which of them
        must go to make room, if any. A refusal is noted.
        """
        listing, limits = claim.listing, self._guard.settings
        if listing.host == HOSTED:
            return True, None
        if ban := self._guard.bans.covering(to_number(listing.host)):
            self.note(listing, BANNED, ban.reason)
            return False, None
        origin = origin_of(listing.host)
        held = self._places.held_by(origin)
        # Another node's claim has met its quota there.
        over_quota = claim.node == HERE and held >= limits.max_address_listings
        if over_quota and not self._guard.verdict(listing.host).trusted:
            refusal, choose = reasons.QUOTA, self._places.rival_at
        elif listed >= limits.max_listings:
            refusal, choose = reasons.FULL, self._places.rival
        else:
            return True, None
        if self._has_official_place(listing):
            return True, None
        if (rival := choose(origin, bool(listing.verified))) is None:
            self.note(listing, refusal, str(held))
        return rival is not None, rival

    def _has_official_place(self, listing: Listing) -> bool:
        if not self._guard.is_official(listing.host, listing.port):
            return False
        port = identity(listing)[:3]
        neighbours = self._places.at(origin_of(listing.host))
        held = sum(identity(slot.listing)[:3] == port for slot in neighbours)
        return held < _OFFICIAL_PLACES

    def note(
        self, listing: Listing, reason: Reason, detail: str = "", ago: float = 0
    ) -> None:
        """Record for ``/why`` the fate of a game, last heard *ago* seconds back."""
        protocol, host, port, key = identity(listing)
        self._guard.refusals.note(
            origin_of(host),
            protocol,
            port,
            "announcement",
            reason,
            detail,
            ago,
            key,
            listing.name,
        )
