"""The other end of a datagram."""

from collections.abc import Callable
from typing import Any

from gamelobby._guard import (
    UNIDENTIFIED,
    AddressView,
    Guard,
    Socket,
    Verdict,
    origin_of,
    unmapped,
)
from gamelobby.net._paths import source_for


class Peer:
    """
    A remote UDP socket, with the way back to it.

    Two peers are equal if their host and port are, so a peer can be a key. It may be
    kept: :attr:`trusted` and :attr:`banned` follow reloads and bans.
    """

    __slots__ = (
        "_guard",
        "_judge",
        "_view",
        "address",
        "host",
        "local",
        "origin",
        "port",
        "socket",
    )

    def __init__(self, guard: Guard, address: Any, local: str) -> None:
        #: Its IP address, in the spelling that listings use.
        self.host: str = unmapped(address[0])
        #: Its port.
        self.port: int = address[1]
        #: The host and the port, as a tuple.
        self.socket: Socket = (self.host, self.port)
        #: What limits count it as: its IPv4 address, or its IPv6 /64.
        self.origin: str = origin_of(self.host)
        #: What to give to ``transport.write``, or to keep for ``peer_for``.
        self.address: Any = address
        #: The address of ours that it contacted. It is empty if that is not known.
        self.local: str = local
        self._guard = guard
        self._judge: Callable[[str], Verdict] = guard.verdict
        self._view: AddressView | None = None

    def __eq__(self, other: object) -> bool:
        return (
            self.socket == other.socket if isinstance(other, Peer) else NotImplemented
        )

    def __hash__(self) -> int:
        return hash(self.socket)

    def __repr__(self) -> str:
        return f"<Peer {self.host} port {self.port}>"

    @property
    def trusted(self) -> bool:
        """Whether ``--trust`` covers it."""
        return self._judge(self.host).trusted

    @property
    def banned(self) -> bool:
        """Whether a ban covers it."""
        return self._judge(self.host).ban is not None

    @property
    def view(self) -> AddressView:
        """How addresses look from where it is."""
        if self._view is None:
            contacted = self.local or source_for(self.host)
            self._view = self._guard.view(self._judge(self.host), contacted)
        return self._view


class Visitor(Peer):
    """A peer that came through the site. It stands for one connection, and no other."""

    __slots__ = ()
    __hash__ = object.__hash__

    def __init__(self, guard: Guard, host: str | None, port: int, local: str) -> None:
        super().__init__(guard, (host or "", port), local)
        self.origin = self.origin or UNIDENTIFIED.origin
        self._judge = guard.visitor
        self._view = guard.view(guard.visitor(self.host), local)

    def __eq__(self, other: object) -> bool:
        return self is other
