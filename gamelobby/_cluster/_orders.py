"""The operator's orders as records: bans, hidden names and denied games."""

from collections.abc import Callable, Iterator
from functools import partial

from gamelobby._cluster._record import BLUR, Record, Standing, stamp_after
from gamelobby._cluster._removals import Removals
from gamelobby._guard import Ban, Guard, Rule, parse_network
from gamelobby.text import name_key

# A node that is away for longer than this may bring back what was lifted.
_REMOVAL_SECONDS = 30 * 86400


class Orders:
    """
    What ``admin`` has ordered on any node. The settings' own bans and rules are not
    shared. A record is named ``ban CIDR``, ``hide KEY`` or ``deny KEY``, where the
    key is the name key in hexadecimal.

    :param now: Returns the time on the reactor's clock.
    :param wall: Returns Unix time.
    :param send: Is given each record that this node originates.
    """

    def __init__(
        self,
        now: Callable[[], float],
        wall: Callable[[], float],
        guard: Guard,
        removals: Removals,
        send: Callable[[Record], object],
    ) -> None:
        self._now = now
        self._wall = wall
        self._bans = guard.bans
        self._rules = {"hide": guard.hidden_names, "deny": guard.denied_games}
        self._removals = removals
        self._send = send
        self._in_force: dict[str, Record] = {}
        self._merging = False
        for ban in guard.bans:
            self._ban_changed(ban.key, ban)
        guard.bans.changed.add(self._ban_changed)
        for kind, rules in self._rules.items():
            for rule in rules:
                self._rule_changed(kind, name_key(rule.text), rule)
            rules.changed.add(partial(self._rule_changed, kind))

    # From this node

    def records(self) -> Iterator[Record]:
        """Yield each order that is still in force when its turn comes."""
        return filter(None, map(self._in_force.get, list(self._in_force)))

    def _ban_changed(self, network: str, ban: Ban | None) -> None:
        if ban is None:
            self._lifted(f"ban {network}")
        else:
            self._given(f"ban {network}", ban.since, ban.until, {"reason": ban.reason})

    def _rule_changed(self, kind: str, key: str, rule: Rule | None) -> None:
        name = f"{kind} {key.encode(errors='replace').hex()}"
        if rule is None:
            self._lifted(name)
        else:
            self._given(name, rule.since, None, {"text": rule.text})

    def _given(
        self, name: str, since: float, until: float | None, value: object
    ) -> None:
        if not self._merging:
            now = self._now()
            stamp = stamp_after(min(now, since - self._wall() + now), self._known(name))
            self._in_force[name] = Record(name, stamp, until, value)
            self._send(self._in_force[name])

    def _lifted(self, name: str) -> None:
        if not self._merging and (order := self._in_force.pop(name, None)):
            removal = self._removal_of(order)
            self._removals.remember(removal)
            self._send(removal)

    def _removal_of(self, order: Record) -> Record:
        # A ban that ran out undoes those that it replaced, but no newer one.
        now = self._now()
        ran_out = order.until is not None and order.until <= now + BLUR
        stamp = stamp_after(order.stamp if ran_out else now, order)
        return Record(order.name, stamp, now + _REMOVAL_SECONDS, None)

    def _known(self, name: str) -> Record | None:
        return self._in_force.get(name) or self._removals.get(name)

    # From the others

    def merge(self, record: Record) -> Record | None:
        """Take in a record, or return the one that should replace it in Redis."""
        now, known = self._now(), self._known(record.name)
        if record.value is not None and record.until and record.until <= now:
            record = self._removal_of(record)
        match record.standing(known, now):
            case Standing.OLDER if known:
                return known.answer_to(record, now)
            case Standing.NEWER:
                self._adopt(record.made_possible(now))
        return None

    def _adopt(self, record: Record) -> None:
        self._merging = True
        try:
            self._obey(record)
        finally:
            self._merging = False
        if record.value is None:
            self._in_force.pop(record.name, None)
            self._removals.remember(record)
        else:
            self._in_force[record.name] = record

    def _obey(self, record: Record) -> None:
        kind, subject = record.name.split(" ")
        since, value = record.stamp - self._now() + self._wall(), record.value
        if kind == "ban":
            if str(network := parse_network(subject)) != subject:
                raise ValueError("not a range in its one spelling")
            if value is None:
                self._bans.lift(network)
            else:
                self._bans.add(Ban(network, str(value["reason"]), since, record.until))
            return
        rules = self._rules[kind]
        if value is not None:
            rules.add(Rule(str(value["text"]), since))
        elif order := self._in_force.get(record.name):
            rules.lift(str(order.value["text"]))
