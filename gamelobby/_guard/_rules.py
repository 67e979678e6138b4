"""The operator's rules about names: which are hidden, and which games are denied."""

from collections.abc import Iterator

import attrs

from gamelobby.text import name_key
from gamelobby.tools import Subscribers


@attrs.frozen
class Rule:
    """A name or a pattern as the operator typed it, and when, in Unix time."""

    text: str
    since: float


class Rules:
    """
    One kind of rule. Two rules are the same if their texts have the same name key.

    As with bans, the rules that ``admin`` makes are state, and are found by
    iterating. Those in the settings belong to this node.

    :ivar configured: The texts in the settings.
    :ivar changed: Told the key of each rule that is state, with the rule, or with
        ``None`` at its end.
    """

    def __init__(self) -> None:
        self.configured: tuple[str, ...] = ()
        self.changed: Subscribers[[str, Rule | None]] = Subscribers()
        self._rules: dict[str, Rule] = {}

    def __iter__(self) -> Iterator[Rule]:
        return iter(list(self._rules.values()))

    def get(self, text: str) -> Rule | None:
        return self._rules.get(name_key(text))

    def add(self, rule: Rule) -> None:
        self._rules[name_key(rule.text)] = rule
        self.changed.tell(name_key(rule.text), rule)

    def lift(self, text: str) -> None:
        if self._rules.pop(name_key(text), None):
            self.changed.tell(name_key(text), None)

    def in_force(self) -> dict[str, str]:
        """Return the texts of both kinds, by key."""
        texts = (*self.configured, *(rule.text for rule in self))
        return {name_key(text): text for text in texts}
