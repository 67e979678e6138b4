"""What the nodes of a cluster tell one another, beside their listings."""

import json
from collections.abc import Mapping
from typing import Any

from gamelobby.tools import Subscribers

# All of one node's notices, as JSON. A thousand room codes take a tenth of this.
_MAX_BYTES = 128 * 1024


def check_notices(notices: Any) -> Mapping[str, Mapping[str, Any]]:
    """Return a node's notices by kind, or raise ``ValueError`` or ``TypeError``."""
    if type(notices) is not dict or any(type(x) is not dict for x in notices.values()):
        raise TypeError("a notice must be a dict")
    if len(json.dumps(notices, allow_nan=False)) > _MAX_BYTES:
        raise ValueError(f"a node's notices may take {_MAX_BYTES} bytes")
    return notices


class Directory:
    """
    The :class:`.IDirectory`. The cluster copies it, and without one it stays empty.

    :ivar own: This node's notices, by kind.
    :ivar changed: Told when :attr:`own` has changed.
    :ivar nodes: The address and the notices of each other node, by its name.
    """

    def __init__(self) -> None:
        self.own: Mapping[str, Mapping[str, Any]] = {}
        self.changed: Subscribers[[]] = Subscribers()
        self.nodes: dict[str, tuple[str, Mapping[str, Any]]] = {}

    def post(self, kind: str, notice: Mapping[str, Any]) -> None:
        if self.own.get(kind) != notice:
            self.own = check_notices({**self.own, kind: dict(notice)})
            self.changed.tell()

    def others(self, kind: str) -> list[tuple[str, Mapping[str, Any]]]:
        nodes = self.nodes.values()
        return [(host, notices[kind]) for host, notices in nodes if kind in notices]
