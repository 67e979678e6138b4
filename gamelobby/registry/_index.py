"""What the lists show, and the telling of its changes."""

from collections import Counter

from gamelobby._guard import Reason
from gamelobby.registry._listing import Listing
from gamelobby.tools import Subscribers


class Index:
    """
    The listings that are shown, counted and filed by game. Hidden ones are not here.

    :ivar version: A number that rises with each change.
    :ivar counts: How many listings there are, by protocol.
    :ivar players: The players in all of them.
    :ivar changed: The subscribers of ``subscribe``.
    :ivar fates: The subscribers of ``subscribe_to_fates``.
    """

    def __init__(self) -> None:
        self.version = 0
        self.counts: Counter[str] = Counter()
        self.players = 0
        self.changed: Subscribers[[int, Listing | None, Listing | None]] = Subscribers()
        self.fates: Subscribers[[int, Listing, Reason | None, bool]] = Subscribers()
        # Games are in lower case. The inner dicts are sets that remember their order.
        self._by_game: dict[bytes, dict[int, None]] = {}

    def change(self, id: int, before: Listing | None, after: Listing | None) -> None:
        """Add, replace or remove a listing, and tell the subscribers."""
        if not (before and after and before.game == after.game):
            self._refile(id, before, after)
        self.version += 1
        self.players += after.players if after else 0
        self.players -= before.players if before else 0
        self.changed.tell(id, before, after)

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
