"""What the nodes of a cluster tell one another, beside their listings."""

from collections.abc import Mapping
from typing import Any

from gamelobby.tools import Subscribers


class Directory:
    """
    The :class:`.IDirectory`. The cluster copies it, and without one it stays empty.

    :ivar own: This node's notices, by kind.
    :ivar changed: Told when :attr:`own` has changed.
    :ivar nodes: The address and the notices of each other node, by the node's id.
    """

    def __init__(self) -> None:
        self.own: dict[str, Mapping[str, Any]] = {}
        self.changed: Subscribers[[]] = Subscribers()
        self.nodes: dict[str, tuple[str, Mapping[str, Any]]] = {}

    def post(self, kind: str, notice: Mapping[str, Any]) -> None:
        if self.own.get(kind) != notice:
            self.own[kind] = notice
            self.changed.tell()

    def others(self, kind: str) -> list[tuple[str, Mapping[str, Any]]]:
        nodes = self.nodes.values()
        return [(host, notices[kind]) for host, notices in nodes if kind in notices]
