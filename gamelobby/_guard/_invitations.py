"""Who may moderate from a browser."""

import hmac
from typing import Any

import attrs

from gamelobby._guard._table import Table
from gamelobby.text import name_key


@attrs.frozen
class Invitation:
    """
    One moderator's right to act.

    :ivar hash: The hash of the moderator's secret, which is itself kept nowhere.
    :ivar since: When the invitation was made, in Unix time.
    """

    name: str
    hash: str = attrs.field(repr=False)
    since: float
    until = None

    @property
    def key(self) -> str:
        return name_key(self.name)

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "hash": self.hash}


class Invitations(Table[Invitation]):
    """The invitations. A new one replaces any whose name has the same name key."""

    def get(self, name: str) -> Invitation | None:
        return self._entries.get(name_key(name))

    def withdraw(self, name: str) -> None:
        self.update({name_key(name): None})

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
