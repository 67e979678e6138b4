"""Which games are news."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

import attrs
from twisted.internet.defer import Deferred, gatherResults

from gamelobby._admin._listings import NAME_SECONDS, describe, is_public
from gamelobby._cluster import Cluster
from gamelobby._guard import UNIDENTIFIED, origin_of
from gamelobby.lobby import Lobby
from gamelobby.registry import Listing
from gamelobby.text import name_key
from gamelobby.tools import FairTable

# A game that comes back this soon after it was announced, or went, is not news.
_QUIET_SECONDS = 15 * 60
# The games that one untrusted origin may have announced within that time.
_GAMES_EACH = 8
_MAX_WAITING = 100
_MAX_REMEMBERED = 4096


@attrs.define
class Opening:
    """
    A game that has opened, and has not been announced yet.

    :ivar key: The game's identity, which is the same on every node.
    :ivar not_before: When it may be announced, on the reactor's clock.
    :ivar is_ours: Whether the cluster has left the announcement to this node.
    """

    id: int
    key: str
    origin: str
    not_before: float
    is_ours: bool = False


class Openings:
    """
    The games that wait to be announced, and those that lately were or went.

    :param name: Tells this webhook from the others, on every node.
    :ivar games: The name keys of the games that matter; if it is empty, all do.
    """

    def __init__(self, lobby: Lobby, cluster: Cluster | None, name: str) -> None:
        self.games: set[str] = set()
        self._lobby = lobby
        self._cluster = cluster
        self._name = name
        self._waiting: FairTable[str, Opening] = FairTable(_MAX_WAITING)
        self._quiet_until: FairTable[str, float] = FairTable(_MAX_REMEMBERED)

    def __len__(self) -> int:
        return len(self._waiting)

    def opened(self, id: int, listing: Listing) -> None:
        """Queue a game that this node has just listed, if it is news."""
        if not self._matters(listing) or self._lobby.registry.is_hosted(id):
            return
        key, verdict = _key(listing), self._lobby.guard.verdict(listing.host)
        origin, now = verdict.origin, self._lobby.reactor.seconds()
        if self._quiet_until.get(key, now) > now:
            return
        if not verdict.trusted:
            for old in self._quiet_until.keys_of(origin):
                if self._quiet_until[old] <= now:
                    self._quiet_until.pop(old)
            held = self._quiet_until.shares[origin] + self._waiting.shares[origin]
            if held >= _GAMES_EACH:
                return
        not_before = now if listing.name else now + NAME_SECONDS
        self._waiting.put(key, Opening(id, key, origin, not_before), origin)

    def went(self, listing: Listing) -> None:
        """Note that a game has gone. If nobody heard of it, its return is news."""
        key = _key(listing)
        if self._waiting.pop(key) is None and self._matters(listing):
            self._keep_quiet(key, origin_of(listing.host))

    async def due(self) -> list[tuple[Opening, dict[str, Any]]]:
        """
        Return what this node is to announce, each with the game as it is now.

        A message names only its first few games, so each origin's first game comes
        before anyone's second.
        """
        now = self._lobby.reactor.seconds()
        openings = [each for each in self._waiting.values() if each.not_before <= now]
        turns: defaultdict[str, Iterator[int]] = defaultdict(count)
        openings.sort(key=lambda each: next(turns[each.origin]))
        claims = [Deferred.fromCoroutine(self._claim(each)) for each in openings]
        await gatherResults(claims, consumeErrors=True)
        due = []
        for opening in openings:
            if not opening.is_ours:
                self.settle([opening])
            elif game := self._as_the_public_sees(opening.id):
                due.append((opening, game))
            elif self._waiting.get(opening.key) is opening:
                self._waiting.pop(opening.key)
        return due

    def settle(self, openings: Iterable[Opening]) -> None:
        """Stop waiting to announce these games, and keep quiet about them."""
        for opening in openings:
            self._waiting.pop(opening.key)
            self._keep_quiet(opening.key, opening.origin)

    async def _claim(self, opening: Opening) -> None:
        task = f"webhook {self._name} {opening.key}"
        opening.is_ours = (
            opening.is_ours
            or self._cluster is None
            or await self._cluster.first_to(task, _QUIET_SECONDS)
        )

    def _as_the_public_sees(self, id: int) -> dict[str, Any] | None:
        lobby = self._lobby
        listing = lobby.registry.get(id)
        if listing is None or not is_public(lobby, listing.host):
            return None
        host = lobby.guard.view(UNIDENTIFIED, "").show(listing.host)
        return describe(lobby, id, listing) | {"host": host}

    def _matters(self, listing: Listing) -> bool:
        games, decode = self.games, self._lobby.guard.decode
        return not games or name_key(decode(listing.game)) in games

    def _keep_quiet(self, key: str, origin: str) -> None:
        until = self._lobby.reactor.seconds() + _QUIET_SECONDS
        self._quiet_until.put(key, until, origin)


def _key(listing: Listing) -> str:
    return f"{listing.protocol} {listing.host} {listing.port} {listing.key.hex()}"
