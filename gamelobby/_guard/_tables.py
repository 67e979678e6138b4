"""The bans, rules and invitations that are in force."""

import hmac
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from twisted.internet.interfaces import IReactorTime
from twisted.logger import Logger

from gamelobby._guard._addresses import Network, Ranges, parse_network
from gamelobby._guard._entries import Ban, Entry, Invitation, Rule
from gamelobby._guard._patterns import Patterns
from gamelobby.text import name_key, printable
from gamelobby.tools import Deadlines, Subscribers

E = TypeVar("E", bound=Entry)

_log = Logger()


def _key(subject: Network | str) -> str:
    return name_key(subject) if isinstance(subject, str) else str(subject)


class Table(Generic[E]):
    """
    The entries of one kind that ``admin`` has made, which are found by iterating.
    They are saved, and shared in a cluster. A *subject* is a range, or else a name or a
    pattern in any spelling that has the same name key.

    :ivar changed: Told the key of each new entry with the entry, and of each that ends
        with ``None``.
    """

    def __init__(self) -> None:
        self.changed: Subscribers[[str, E | None]] = Subscribers()
        self._entries: dict[str, E] = {}

    def __iter__(self) -> Iterator[E]:
        return iter(list(self._entries.values()))

    def get(self, subject: Network | str) -> E | None:
        return self._entries.get(_key(subject))

    def lift(self, subject: Network | str) -> None:
        self.update({_key(subject): None})

    def add(self, entry: E) -> None:
        self.update({entry.key: entry})

    def update(self, changes: Mapping[str, E | None]) -> None:
        """
        Make many changes, of which ``None`` ends an entry. They are enforced together,
        in one pass over the listings.
        """
        made = {k: v for k, v in changes.items() if v != self._entries.get(k)}
        for key, entry in made.items():
            if entry is None:
                del self._entries[key]
            else:
                self._entries[key] = entry
            self.changed.tell(key, entry)
        if made:
            self._apply(made)

    def from_json(self, key: str, value: Any, since: float, until: float | None) -> E:
        """Read an entry, or raise ``ValueError``, ``LookupError`` or ``TypeError``."""
        raise NotImplementedError

    def _apply(self, keys: Iterable[str]) -> None:
        """Put into force what has changed under some keys."""


class Bans(Table[Ban]):
    """
    The bans in force.

    :ivar configured: The bans in the settings. They belong to this node, and end with
        a reload that leaves them out.
    :ivar imposed: Told after each change of either kind, for whoever enforces bans. It
        is given the new bans together, and no bans if some have only ended.
    """

    def __init__(self, clock: IReactorTime) -> None:
        super().__init__()
        self.configured: dict[Network, Ban] = {}
        self.imposed: Subscribers[[Ranges[Ban]]] = Subscribers()
        self.deadlines: Deadlines[Network] = Deadlines(clock, self.lift)
        self._ranges: Ranges[Ban] = Ranges()

    def __len__(self) -> int:
        return len(self._ranges)

    def covering(self, number: int) -> Ban | None:
        """Return the narrowest ban that covers an address, given as a number."""
        return self._ranges.find(number)

    def configure(self, networks: Iterable[Network]) -> None:
        before = self.configured
        self.configured = {n: Ban(n, "in the server's settings", 0) for n in networks}
        self._enforce(before.keys() ^ self.configured.keys())

    def from_json(self, key: str, value: Any, since: float, until: float | None) -> Ban:
        reason, by = str(value["reason"]), str(value.get("by", ""))
        return Ban(parse_network(key), reason, since, until, by)

    def _apply(self, keys: Iterable[str]) -> None:
        self._enforce(map(parse_network, keys))

    def _enforce(self, networks: Iterable[Network]) -> None:
        imposed: Ranges[Ban] = Ranges()
        for network in networks:
            self.deadlines.discard(network)
            self._ranges.discard(network)
            if ban := self.get(network) or self.configured.get(network):
                self._ranges.add(network, ban)
                imposed.add(network, ban)
                if ban.until is not None:
                    self.deadlines.set(network, ban.until)
        self.imposed.tell(imposed)


class Rules(Table[Rule]):
    """
    One kind of rule: the denied games, or the hidden names.

    :ivar configured: The texts in the settings, which belong to this node.
    :ivar in_force: The texts from the settings and from ``admin``, by key.
    :ivar applied: Told the texts that have come into force, and those that have ended.
    """

    def __init__(self) -> None:
        super().__init__()
        self.configured: tuple[str, ...] = ()
        self.in_force: dict[str, str] = {}
        self.applied: Subscribers[[list[str], list[str]]] = Subscribers()
        self._configured: dict[str, str] = {}

    def configure(self, texts: tuple[str, ...]) -> None:
        before = self._configured
        self.configured, self._configured = texts, {name_key(t): t for t in texts}
        self._apply(before | self._configured)

    def from_json(
        self, key: str, value: Any, since: float, until: float | None
    ) -> Rule:
        return Rule(str(value["text"]), since, str(value.get("by", "")))

    def _apply(self, keys: Iterable[str]) -> None:
        added, ended = [], []
        for key in keys:
            before, rule = self.in_force.pop(key, None), self._entries.get(key)
            if after := rule.text if rule else self._configured.get(key):
                self.in_force[key] = after
            if before and before != after:
                ended.append(before)
            if after and before != after:
                added.append(after)
        if added or ended:
            self.applied.tell(added, ended)


class HiddenNames(Rules):
    """The rules that are patterns. Those in force are kept in :attr:`patterns`."""

    def __init__(self) -> None:
        super().__init__()
        self.patterns = Patterns()
        self._warned_of: set[str] = set()
        self.applied.add(self._refile)

    def _refile(self, added: list[str], ended: list[str]) -> None:
        for text in ended:
            self.patterns.remove(text)
        for text in added:
            self.patterns.add(text)

    def from_json(
        self, key: str, value: Any, since: float, until: float | None
    ) -> Rule:
        rule = super().from_json(key, value, since, until)
        if "by" in value:
            return rule
        # In the older records, brackets made a set, and "[[]" was a plain bracket.
        text = rule.text.replace("[[]", "[")
        if "[" in rule.text.replace("[[]", "") and text not in self._warned_of:
            self._warned_of.add(text)
            _log.warn(
                'The brackets in the hidden name "{text}" now match only brackets.'
                " Hide it again if that is right, or else unhide it",
                text=printable(text),
            )
        return Rule(text, since)


class Invitations(Table[Invitation]):
    """The moderators, by their names."""

    def find(self, hash: str) -> Invitation | None:
        """Return the invitation whose secret has this hash."""
        for invitation in self:
            if hmac.compare_digest(invitation.hash.encode(), hash.encode()):
                return invitation
        return None

    def from_json(
        self, key: str, value: Any, since: float, until: float | None
    ) -> Invitation:
        return Invitation(str(value["name"]), str(value["hash"]), since)
