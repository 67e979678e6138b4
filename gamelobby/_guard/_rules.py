"""The operator's rules about names: which are hidden, and which games are denied."""

from collections.abc import Iterable
from typing import Any

import attrs
from twisted.logger import Logger

from gamelobby._guard._patterns import Patterns
from gamelobby._guard._table import Table
from gamelobby.text import name_key, printable
from gamelobby.tools import Subscribers

_log = Logger()


@attrs.frozen
class Rule:
    """
    A name or a pattern, as it was typed.

    :ivar since: When the rule was made, in Unix time.
    :ivar by: The moderator who made it. It is empty for the operator.
    """

    text: str
    since: float
    by: str = ""
    until = None

    @property
    def key(self) -> str:
        return name_key(self.text)

    def to_json(self) -> dict[str, Any]:
        return {"text": self.text, "by": self.by}


class Rules(Table[Rule]):
    """
    One kind of rule. Two rules are the same if their texts have the same name key.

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

    def get(self, text: str) -> Rule | None:
        return self._entries.get(name_key(text))

    def lift(self, text: str) -> None:
        self.update({name_key(text): None})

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
    """
    The rules that are patterns.

    :ivar patterns: Those in force.
    """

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
        return attrs.evolve(rule, text=text)
