"""
What a listing rests on.

A game is listed while some node claims to hear from it. Alone, a server makes every
claim itself. In a cluster, one listing may rest on a claim from each node.
"""

from enum import Enum, auto

import attrs

from gamelobby._guard import HOSTED
from gamelobby.registry._listing import Listing
from gamelobby.tools import Shares

#: This node, as the maker of a claim. Other nodes have hexadecimal names.
HERE = "here"


@attrs.define(weakref_slot=False)
class Claim:
    """
    One node's word on a listing.

    A claim is not changed after the turn in which it is made, since the store's
    thread reads it. It is not frozen, because that would slow each heartbeat.

    :ivar node: Who made it. If that node knows the game by another address than the
        listing's, a slash and that address follow.
    :ivar heard: When the node last heard from the game, on the reactor's clock.
    :ivar deadline: When the claim runs out, on the same clock.
    """

    node: str
    listing: Listing
    heard: float
    deadline: float

    @property
    def maker(self) -> str:
        """The name of the node that made the claim."""
        return self.node.partition("/")[0]

    @property
    def hosted(self) -> bool:
        """Whether the game runs in the process of the node that made the claim."""
        _, translated, address = self.node.partition("/")
        return (address if translated else self.listing.host) == HOSTED


@attrs.define(eq=False, weakref_slot=False)
class Slot:
    """
    One game's place in the registry.

    :ivar listing: What the lists show, which is the best claim's listing.
    :ivar claims: One for each node, the latest to arrive first. There are none once
        the game has gone.
    :ivar counted_in: Where :class:`.Places` has counted the slot, if anywhere.
    """

    id: int
    listing: Listing
    claims: tuple[Claim, ...]
    counted_in: Shares | None = None

    def claim(self, node: str = HERE) -> Claim | None:
        """Return the claim that *node* has made, if any."""
        for claim in self.claims:
            if claim.node == node:
                return claim
        return None


class Event(Enum):
    """What has happened to a claim."""

    #: It was made or replaced.
    MADE = auto()
    #: It ran out, was taken back, or was put out by a limit or a rule of this node.
    ENDED = auto()
    #: This node decided that the game is gone, whoever claims it.
    REMOVED = auto()
