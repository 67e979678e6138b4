"""The registry's claims as records."""

import sys
from collections.abc import Callable, Container, Iterator

import attrs
from twisted.logger import Logger

from gamelobby._cluster._node import Node
from gamelobby._cluster._record import Record, Standing, stamp_after
from gamelobby._cluster._removals import Removals
from gamelobby._guard import HOSTED, is_canonical, is_loopback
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
from gamelobby.tools import Faults

_log = Logger()

# A removal must outlive every stale copy of what it removed.
_REMOVAL_SECONDS = 3600
# A removal with this in place of a node's name ends every node's older claim.
_EVERY_NODE = "*"


class Games:
    """
    Every node's claims, each as a record named ``game NODE PROTOCOL HOST PORT KEY``.

    If a node shares a game under another address than it hears it from, NODE ends
    in a slash and that first address. When a game quits, each claim that is known
    gets a removal, and one more under the node ``*`` covers those that are not.

    :param now: Returns the time on the reactor's clock.
    :param send: Is given each record that this node originates.
    :ivar incomplete: Set when a limit or a rule here has kept a claim out.
    """

    def __init__(
        self,
        now: Callable[[], float],
        ledger: Ledger,
        node: Node,
        removals: Removals,
        send: Callable[[Record], object],
    ) -> None:
        self.incomplete = False
        self._now = now
        self._ledger = ledger
        self._node = node
        self._removals = removals
        self._send = send
        self._faults = Faults(_log)
        self._started = now()
        self._retired = False
        self._adopted: Claim | None = None
        ledger.claim_changed.add(self._claim_changed)

    # From this node

    def records(self, unwanted: Container[str]) -> Iterator[Record | None]:
        """Yield each claim as it stands in its turn, or ``None`` if it is unwanted."""
        for slot in self._ledger.slots():
            try:
                for claim in slot.claims:
                    yield self._record(claim, unwanted)
            except Exception:
                self._faults.report("sharing a listing")

    def retire(self) -> None:
        """Tell the others that the games in this process are ending."""
        for slot in self._ledger.slots(HOSTED):
            self._claim_changed(slot, slot.claims[0], Event.WITHDRAWN)
        self._retired = True

    def _claim_changed(self, slot: Slot, claim: Claim, event: Event) -> None:
        if claim is self._adopted or event is Event.ENDED:
            return
        if event is Event.SHUT_OUT and claim.node != HERE:
            self.incomplete = True
        elif (record := self._record(claim)) is None:
            return
        elif event in (Event.REFRESHED, Event.MADE, Event.ADDED):
            removals = map(self._removals.get, (record.name, _any_node(record.name)))
            claim.heard = stamp_after(claim.heard, *removals)
            self._send(record._replace(stamp=claim.heard))
        else:
            removal = self._removal_of(record, stamp_after(self._now(), record))
            self._send(removal)
            if event is Event.REMOVED and not claim.hosted:
                name = _any_node(record.name)
                self._send(self._removal_of(record._replace(name=name), removal.stamp))

    def _removal_of(self, record: Record, stamp: float) -> Record:
        """Make and remember a removal that outlasts *record*."""
        until = max(record.until or 0, self._now() + _REMOVAL_SECONDS)
        if known := self._removals.get(record.name):
            stamp = max(stamp, known.stamp)
        removal = Record(record.name, stamp, until, None)
        self._removals.remember(removal)
        return removal

    def _record(self, claim: Claim, unwanted: Container[str] = ()) -> Record | None:
        """Return a claim as the others know it, or ``None`` if it is not shared."""
        listing, node = claim.listing, claim.node
        protocol, heard_at, port, key = identity(listing)
        host: str | None = heard_at
        if node == HERE:
            node, host = self._node.id, self._node.shared_host(heard_at)
        elif node.endswith(f"/{heard_at}"):
            host = self._node.shared_host(heard_at)
        if host is None or (self._retired and heard_at == HOSTED):
            return None
        if host != heard_at:
            node = f"{node.partition('/')[0]}/{heard_at}"
        name = f"game {node} {protocol} {host} {port} {key.hex()}"
        if name in unwanted:
            return None
        value = to_json(listing)
        value["host"] = host
        return Record(name, claim.heard, claim.deadline, value)

    # From the others

    def merge(self, record: Record) -> Record | None:
        """Take in a record, or return the one that should replace it in Redis."""
        node, game = self._locate(record)
        if node is None:
            return None
        now = self._now()
        if not record.until or record.until <= now:
            record = record._replace(value=None)
        slot = self._ledger.by_identity.get(game)
        claim = slot.claim(node) if slot else None
        known = self._record(claim) if claim else self._removals.get(record.name)
        standing = record.standing(known, now)

        # This node knows best what it has itself said since it started.
        is_echo = node == HERE and (record.stamp > self._started or game[1] == HOSTED)
        if is_echo and record.value is not None:
            known = known or self._removal_of(record, now)
            if known.value != record.value:
                standing = Standing.OLDER
            elif standing is Standing.NEWER:
                standing = Standing.SAME

        if known and standing is Standing.OLDER:
            return known.answer_to(record, now)
        if standing is Standing.SAME:
            return None
        record = record.made_possible(now)
        if record.value is not None:
            return self._adopt(record, node, game)
        self._removals.remember(record)
        if slot and claim:
            self._ledger.forget(slot, claim)
        elif slot and node == _EVERY_NODE:
            self._end_claims_before(record, slot)
        return None

    def _locate(self, record: Record) -> tuple[str | None, Identity]:
        """
        Return a record's node and game as the ledger would know them. The node is
        ``None`` if the game is on another machine's loopback, and so of no use here.
        """
        _, node, protocol, host, port, key = record.name.split(" ")
        # A claim's host is checked with the rest of its listing.
        has_host = host and (record.value or is_canonical(host))
        if not (node and has_host and record.until):
            raise ValueError("not a game's record")
        rest = int(port), bytes.fromhex(key)
        maker, translated, heard_at = node.partition("/")
        if maker == self._node.id:
            return HERE, (protocol, heard_at if translated else host, *rest)
        if translated and self._node.maps(heard_at, host):
            return node, (protocol, heard_at, *rest)
        usable = self._node.one_machine or not is_loopback(host)
        return node if usable else None, (protocol, host, *rest)

    def _adopt(self, record: Record, node: str, game: Identity) -> Record | None:
        """Take in a claim, unless the game has quit since. Then return its removal."""
        listing, (protocol, host, port, key) = from_json(record.value), game
        if identity(listing) != (protocol, record.name.split(" ")[3], port, key):
            raise ValueError("the record does not match its name")
        quit = self._removals.get(_any_node(record.name))
        if quit and quit.stamp > record.stamp:
            return self._removal_of(record, quit.stamp)
        if listing.host != host:
            listing = attrs.evolve(listing, host=host)
        assert record.until is not None
        self._adopted = Claim(sys.intern(node), listing, record.stamp, record.until)
        if not self._ledger.take(self._adopted):
            self.incomplete = True
        self._adopted = None
        return None

    def _end_claims_before(self, quit: Record, slot: Slot) -> None:
        for claim in slot.claims:
            if claim.heard < quit.stamp and (record := self._record(claim)):
                self._ledger.forget(slot, claim)
                self._send(self._removal_of(record, quit.stamp))


def _any_node(name: str) -> str:
    """Return the name of the removal that covers every claim on a record's game."""
    return f"game {_EVERY_NODE} {name.split(' ', 2)[2]}"
