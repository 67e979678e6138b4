"""This node's copy of the shared map: the registry and the bans, as records."""

import secrets
import socket
from collections.abc import Callable, Iterator, Sequence

import attrs

from gamelobby.net._address import Network, is_canonical, is_loopback, parse_network
from gamelobby.net._bans import Ban
from gamelobby.net._bounded import Bounded
from gamelobby.net._guard import Guard
from gamelobby.net._view import HOSTED
from gamelobby.registry._cluster._record import Record
from gamelobby.registry._listing import from_record, identity, to_record
from gamelobby.registry._memory import HERE, Claim, Entry, Event, Registry
from gamelobby.registry._store import Store

# Strangers can cause removals, so only this many are remembered.
MAX_REMOVALS = 65536
# A removal must outlive every stale copy of what it removed.
_GAME_REMOVAL_SECONDS = 3600
_BAN_REMOVAL_SECONDS = 30 * 86400
# Stamps this close may be one stamp, converted between clocks.
_BLUR = 0.002


def _node_id(store: Store, addresses: Sequence[str]) -> str:
    """Stay the same node across restarts, unless the state is a copy run elsewhere."""
    place = [socket.gethostname(), str(store.path), *addresses]
    table = store.table("node")
    saved: dict[str, object] = {}
    table.restore(lambda key, value, _: saved.update({key: value}))
    node = str(saved["id"]) if saved.get("place") == place else secrets.token_hex(8)
    table.put("id", node)
    table.put("place", place)
    return node


class Replica:
    """
    :param addresses: Where other nodes reach this machine.
    :param one_machine: Whether the other nodes may be on this machine too.
    :ivar changed: Called with each record that this node originates.
    :ivar incomplete: Set when a limit here has kept a record out.
    """

    def __init__(
        self,
        now: Callable[[], float],
        wall: Callable[[], float],
        registry: Registry,
        guard: Guard,
        store: Store,
        addresses: Sequence[str],
        one_machine: bool,
    ) -> None:
        self.changed: Callable[[Record], object] | None = None
        self._now = now
        self._wall = wall
        self._registry = registry
        self._guard = guard
        self._bans = bans = guard.bans
        self._addresses = addresses
        self._one_machine = one_machine
        self.incomplete = self._applying = False
        self._known_bans = {ban.network: ban for ban in bans}
        # Apart, so that no amount of games can push out an unban.
        self._removals: dict[str, Bounded[str, Record]] = {
            kind: Bounded(MAX_REMOVALS) for kind in ("game", "ban")
        }
        self._node = _node_id(store, addresses)
        self._removal_table = store.table("removal")
        self._removal_table.restore(
            lambda name, span, until: self._remember(
                Record(name, until - span, until, None)
            )
        )
        registry.mirror(self._claim_changed)
        bans.subscribe(self._ban_changed)

    # Outward

    def records(self) -> Iterator[Record | None]:
        """Yield all that this node knows, as it stands when each is reached."""
        for removals in self._removals.values():
            yield from (removals.get(name) for name in list(removals))
        for network in list(self._known_bans):
            ban = self._bans.get(network)
            yield self._ban_record(ban) if ban else None
        for entry in self._registry.entries():
            yield from (self._claim_record(claim) for claim in entry.claims)

    def retire(self) -> None:
        """Tell the others that the games in this process are ending."""
        for entry in self._registry.entries(HOSTED):
            self._claim_changed(entry, entry.claims[0], Event.REVOKED)

    def _claim_changed(self, entry: Entry, claim: Claim, event: Event) -> None:
        if event in (Event.MADE, Event.RENEWED):
            if self.changed and (record := self._claim_record(claim)):
                self.changed(record)
        elif event is Event.REVOKED and (record := self._claim_record(claim)):
            left = claim.deadline - self._now()
            self._originate_removal(
                record, self._now(), max(left, _GAME_REMOVAL_SECONDS)
            )

    def _ban_changed(self, network: Network, ban: Ban | None) -> None:
        old = self._known_bans.pop(network, None)
        if ban:
            self._known_bans[network] = ban
        if self._applying:
            return
        if ban and self.changed:
            self.changed(self._ban_record(ban))
        elif old and not ban:
            # One that ran out undoes those that it replaced, but no newer ban.
            record = self._ban_record(old)
            ran_out = old.until is not None and old.until <= self._now() + _BLUR
            self._originate_removal(
                record, record.stamp if ran_out else self._now(), _BAN_REMOVAL_SECONDS
            )

    def _originate_removal(self, of: Record, when: float, lifetime: float) -> None:
        stamp = max(when, of.stamp + 2 * _BLUR)
        removal = Record(of.name, stamp, self._now() + lifetime, None)
        self._remember(removal)
        if self.changed:
            self.changed(removal)

    def _after_removal(self, name: str, stamp: float) -> float:
        """What exists here in spite of a known removal came after that removal."""
        removal = self._removal(name)
        return max(stamp, removal.stamp + 2 * _BLUR) if removal else stamp

    def _ban_record(self, ban: Ban) -> Record:
        name = f"ban {ban.network}"
        stamp = self._after_removal(name, ban.since - self._wall() + self._now())
        return Record(name, stamp, ban.until, {"reason": ban.reason})

    def _claim_record(self, claim: Claim) -> Record | None:
        listing, node = claim.listing, claim.node or self._node
        translate = claim.node == HERE or node.endswith(f"/{listing.host}")
        host = self._shared_host(listing.host) if translate else listing.host
        if host is None:
            return None
        if host != listing.host:
            # The suffix lets this node recognise the record when it comes back.
            node = f"{node.partition('/')[0]}/{listing.host}"
            listing = attrs.evolve(listing, host=host)
        protocol, host, port, key = identity(listing)
        name = f"game {node} {protocol} {host} {port} {key.hex()}"
        stamp = self._after_removal(name, claim.heard)
        return Record(name, stamp, claim.deadline, to_record(listing))

    def _shared_host(self, host: str) -> str | None:
        if host != HOSTED and (outer := self._guard.outer(host)):
            return outer
        if host != HOSTED and not is_loopback(host):
            return host
        usable = [a for a in self._addresses if not host or (":" in a) == (":" in host)]
        if host and self._one_machine and all(map(is_loopback, self._addresses)):
            return host
        return usable[0] if usable else None

    # Inward

    def apply(self, record: Record) -> bool:
        """Take in a record. Say whether it is as new as anything known here."""
        removal = self._removal(record.name)
        if removal and removal.stamp >= record.stamp - _BLUR:
            return record.value is None and record.stamp >= removal.stamp - _BLUR
        if record.until is not None and record.until <= self._now():
            return False
        kind, *words = record.name.split(" ")
        appliers: dict[str, Callable[..., bool]]
        appliers = {"game": self._apply_game, "ban": self._apply_ban}
        self._applying = True
        try:
            fresh = appliers[kind](record, *words)
        finally:
            self._applying = False
        if fresh and record.value is None:
            self._remember(record)
        return fresh

    def _apply_game(
        self, record: Record, node: str, protocol: str, host: str, port: str, key: str
    ) -> bool:
        listing = None if record.value is None else from_record(record.value)
        named = (protocol, host, int(port), bytes.fromhex(key))
        matches = listing is None or identity(listing) == named
        if not (node and host and record.until and matches):
            raise ValueError("the record does not match its name")
        maker, translated, original = node.partition("/")
        if maker == self._node:
            node, host = HERE, original if translated else host
        elif is_canonical(original) and self._guard.outer(original) == host:
            host = original  # Both nodes know it by that address, and may hear it.
        elif is_loopback(host) and not self._one_machine:
            return True
        entry = self._registry.entry((protocol, host, *named[2:]))
        claim = entry and entry.claim(node)
        if claim and claim.heard > record.stamp:
            return listing is not None and claim.heard < record.stamp + _BLUR
        if listing and host != HOSTED:
            if listing.host != host:
                listing = attrs.evolve(listing, host=host)
            news = Claim(node, listing, record.stamp, record.until)
            if not self._registry.learn(news):
                self.incomplete = True
        elif entry and claim and not listing:
            self._registry.forget(entry, claim)
        return True

    def _apply_ban(self, record: Record, cidr: str) -> bool:
        network = parse_network(cidr)
        since = record.stamp - self._now() + self._wall()
        known = self._bans.get(network)
        if known and known.since > since + _BLUR:
            return False
        if record.value is None:
            self._bans.lift(network)
        elif not known or known.since < since - _BLUR:
            reason = str(record.value["reason"])
            self._bans.add(Ban(network, reason, since, record.until))
        return True

    def _removal(self, name: str) -> Record | None:
        return self._removals[name.partition(" ")[0]].get(name)

    def _remember(self, removal: Record) -> None:
        removals = self._removals[removal.name.partition(" ")[0]]
        if removal.until is None or removal.until <= self._now():
            self._removal_table.delete(removal.name)
            return
        self._removal_table.put(
            removal.name, removal.until - removal.stamp, removal.until
        )
        if oldest := removals.put(removal.name, removal):
            self._removal_table.delete(oldest[0])
