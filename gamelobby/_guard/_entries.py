"""
What ``admin`` can decide: a ban, a rule about names, or an invitation.

Each has a ``key`` that says what it is about, and a later one with that key replaces
it. ``since`` is when it was made, in Unix time. ``until`` is when it ends by itself,
if ever, on the reactor's clock. ``by`` is the moderator who made it, and is empty for
the operator. ``to_json`` gives the other fields, as the state file and Redis hold them.
"""

from typing import Any

import attrs

from gamelobby._guard._addresses import Network
from gamelobby.text import name_key


@attrs.frozen
class Ban:
    """One banned range."""

    network: Network
    reason: str
    since: float
    until: float | None = None
    by: str = ""

    @property
    def key(self) -> str:
        return str(self.network)

    def to_json(self) -> dict[str, Any]:
        return {"reason": self.reason, "by": self.by}


@attrs.frozen
class Rule:
    """A game's name or a pattern, as it was typed."""

    text: str
    since: float
    by: str = ""
    until = None

    @property
    def key(self) -> str:
        return name_key(self.text)

    def to_json(self) -> dict[str, Any]:
        return {"text": self.text, "by": self.by}


@attrs.frozen
class Invitation:
    """One moderator's right to act. Of the secret, only a hash is kept."""

    name: str
    hash: str = attrs.field(repr=False)
    since: float
    until = None

    @property
    def key(self) -> str:
        return name_key(self.name)

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "hash": self.hash}


Entry = Ban | Rule | Invitation
