"""This node's copy of the shared map."""

from collections.abc import Container, Iterator
from typing import TYPE_CHECKING

from gamelobby._cluster._games import Games
from gamelobby._cluster._node import Node
from gamelobby._cluster._orders import Orders
from gamelobby._cluster._record import Record
from gamelobby._cluster._removals import Removals
from gamelobby.tools import Subscribers

if TYPE_CHECKING:
    from gamelobby.lobby import Lobby


class Replica:
    """
    The registry and the operator's orders, seen as one map of records. It does no
    I/O, and follows their changes whether or not Redis can be reached.

    :ivar changed: Told of each record that this node originates.
    :ivar relaxed: Told when a ban ends or the rules change, since claims that were
        kept out may now be let in.
    """

    def __init__(self, lobby: "Lobby", node: Node) -> None:
        self.changed: Subscribers[[Record]] = Subscribers()
        self.relaxed: Subscribers[[]] = Subscribers()
        now, guard, send = lobby.reactor.seconds, lobby.guard, self.changed.tell
        self._removals = Removals(lobby.reactor, lobby.store.records("removal"))
        self._orders = Orders(now, lobby.wall, guard, self._removals, send)
        self.games = Games(now, lobby.registry.ledger, node, self._removals, send)
        guard.rules_changed.add(self.relaxed.tell)
        guard.bans.imposed.add(lambda bans: None if bans else self.relaxed.tell())

    def start(self) -> None:
        self._removals.expiry.start()

    def stop(self) -> None:
        """Stop the timer, and withdraw the games that run in this process."""
        self.games.retire()
        self._removals.expiry.stop()

    def records(self, unwanted: Container[str] = ()) -> Iterator[Record | None]:
        """
        Yield all that this node knows, the most important first. A removal may come
        after the record that has replaced it.

        :param unwanted: Names for which to yield ``None``, so that no step is long.
        """
        for record in self._orders.records():
            yield None if record.name in unwanted else record
        yield from self.games.records(unwanted)
        for record in self._removals:
            yield None if record.name in unwanted else record

    def merge(self, record: Record) -> Record | None:
        """
        Take in a record, or return the one that should replace it in Redis.

        :raises ValueError, LookupError, TypeError: If it makes no sense.
        """
        return (self.games if record.is_game else self._orders).merge(record)
