"""The registry's claims as records."""

import sys
from collections.abc import Iterator
from functools import partial

import attrs

from gamelobby._cluster._node import Node
from gamelobby._cluster._record import LONG_AGO, Outbox, Pending, Record, RedisClock
from gamelobby._guard import HOSTED, is_canonical, origin_of
from gamelobby.registry import (
    HERE,
    Claim,
    Event,
    Identity,
    Ledger,
    Slot,
    from_json,
    identity,
    to_json,
)

# Times this close are one time, converted between clocks.
_SAME_SECONDS = 0.0001


class Games:
    """
    Each node's claims, as records named ``game NODE PROTOCOL HOST PORT KEY``.

    If a node shares a game under another address than it hears it from, NODE ends in a
    slash and that first address. Only the node that made a claim writes it, but any
    node can write its removal, as when the game quits there.

    A record named ``round NODE`` comes before and after a node's round. Whoever hears
    both drops the claims of that node which did not come between them.
    """

    def __init__(
        self, ledger: Ledger, node: Node, clock: RedisClock, outbox: Outbox
    ) -> None:
        self._ledger = ledger
        self._node = node
        self._clock = clock
        self._outbox = outbox
        # For each node that is in a round, the claims so far, with their listings' ids.
        self._rounds: dict[str, set[tuple[str, int | None]]] = {}
        self._unsubscribe = ledger.claim_changed.add(self._claim_changed)

    # From this node

    def records(self) -> Iterator[Pending]:
        """Yield a round of this node's claims."""
        mark = partial(Record, f"round {self._node.id}", 0, LONG_AGO)
        yield partial(mark, "begin")
        for slot in list(self._ledger.by_id.values()):
            yield partial(self._own_record, slot)
        yield partial(mark, "end")

    def _own_record(self, slot: Slot) -> Record | None:
        if (claim := slot.claim()) and (name := self._name(claim)):
            return self._record(name, claim)
        return None

    def stop(self) -> None:
        """Tell the others that the games in this process are ending."""
        self._unsubscribe()
        for slot in self._ledger.places.at(HOSTED):
            self._claim_changed(slot, slot.claims[0], Event.ENDED)

    def _claim_changed(self, slot: Slot, claim: Claim, event: Event) -> None:
        now, is_own = self._clock.now(), claim.node == HERE
        is_news = is_own or (event is Event.REMOVED and not claim.hosted)
        if not (is_news and claim.deadline > now and (name := self._name(claim))):
            return
        if event is Event.MADE:
            make = partial(self._record, name, claim)
        else:
            # The removal of another node's claim stays in Redis, in case that node is
            # away. Once it has heard, it sends one of its own, which clears the key.
            make = partial(self._removal, name, now, None if is_own else claim.deadline)
        self._outbox.put(name, make, origin_of(claim.listing.host))

    def _name(self, claim: Claim) -> str | None:
        """Return the name of a claim's record, or ``None`` if it is not shared."""
        protocol, heard_at, port, key = identity(claim.listing)
        node, host = claim.node, self._node.shared_host(heard_at)
        if node == HERE:
            node = self._node.id + ("" if host == heard_at else f"/{heard_at}")
        elif not node.endswith(f"/{heard_at}"):
            host = heard_at
        return host and f"game {node} {protocol} {host} {port} {key.hex()}"

    def _record(self, name: str, claim: Claim) -> Record:
        heard, deadline = map(self._clock.to_redis, (claim.heard, claim.deadline))
        value = to_json(claim.listing) | {"host": name.split(" ")[3]}
        return Record(name, heard, deadline, value)

    def _removal(self, name: str, when: float, until: float | None) -> Record:
        expiry = self._clock.to_redis(until) if until else LONG_AGO
        return Record(name, self._clock.to_redis(when), expiry, None)

    # From the others

    def forget_rounds(self) -> None:
        """Forget the rounds in progress, since records of theirs may be lost."""
        self._rounds.clear()

    def merge_round(self, record: Record) -> Iterator[None]:
        """Take in the mark at either end of a round, a listing at each step."""
        _, node = record.name.split(" ")
        if record.value == "begin":
            self._rounds[node] = set()
        elif (written := self._rounds.pop(node, None)) is not None:
            for slot in list(self._ledger.by_id.values()):
                for claim in slot.claims:
                    if claim.maker == node and (claim.node, slot.id) not in written:
                        self._ledger.forget(slot, claim)
                yield None

    def merge(self, record: Record) -> None:
        node, game = self._locate(record.name)
        slot = self._ledger.by_identity.get(game)
        claim = slot.claim(node) if slot and node else None
        when = self._clock.from_redis(record.stamp)
        if record.value is None:
            if slot and claim and claim.heard <= when + _SAME_SECONDS:
                self._ledger.forget(slot, claim)
        elif node == HERE:
            if not claim:  # It ended while this node could not say so.
                make = partial(self._removal, record.name, self._clock.now(), None)
                self._outbox.put(record.name, make, origin_of(game[1]))
        elif node:
            new = self._claim(record, node, game)
            is_known = claim and abs(claim.heard - when) < _SAME_SECONDS
            id = slot.id if slot else None
            if not (claim and is_known and claim.listing == new.listing):
                is_live = new.deadline > self._clock.now()
                id = self._ledger.take(new) if is_live else None
            self._rounds.get(new.maker, set()).add((node, id))

    def _locate(self, name: str) -> tuple[str | None, Identity]:
        """
        Return a record's node and game as the ledger would know them. The node is
        ``None`` if the game is on another machine's loopback, and so of no use here.
        """
        _, node, protocol, host, port, key = name.split(" ")
        if not (node and is_canonical(host)):
            raise ValueError("not a game's record")
        rest = int(port), bytes.fromhex(key)
        maker, translated, heard_at = node.partition("/")
        if maker == self._node.id:
            return HERE, (protocol, heard_at if translated else host, *rest)
        if translated and self._node.maps(heard_at, host):
            return node, (protocol, heard_at, *rest)
        return node if self._node.reaches(host) else None, (protocol, host, *rest)

    def _claim(self, record: Record, node: str, game: Identity) -> Claim:
        listing, (protocol, host, port, key) = from_json(record.value), game
        named = (protocol, record.name.split(" ")[3], port, key)
        if identity(listing) != named or record.until is None:
            raise ValueError("the record does not match its name")
        if listing.host != host:
            listing = attrs.evolve(listing, host=host)
        heard, deadline = map(self._clock.from_redis, (record.stamp, record.until))
        return Claim(sys.intern(node), listing, heard, deadline)
