"""This node as the others know it: its name, and the addresses of its games."""

import socket

from gamelobby._guard import (
    HOSTED,
    WILDCARDS,
    is_canonical,
    is_loopback,
    unmapped,
)
from gamelobby.lobby import Lobby


class Node:
    """
    One server's identity in a cluster.

    :param redis_host: Where Redis is.
    :ivar id: Its hexadecimal name, which it keeps across restarts.
    :ivar addresses: Where other nodes reach this machine, the best first.
    """

    def __init__(self, lobby: Lobby, redis_host: str) -> None:
        self._guard = lobby.guard
        bound = [unmapped(each) for each in lobby.interfaces if each not in WILDCARDS]
        self.addresses = sorted(
            lobby.guard.settings.public_address or bound,
            key=lambda address: (is_loopback(address), ":" in address),
        )
        # Whether the other nodes may be on this machine too.
        self._one_machine = (
            redis_host == "localhost"
            or is_loopback(redis_host)
            or (bool(bound) and all(map(is_loopback, bound)))
        )
        self.id = self._lasting_id(lobby)

    def _lasting_id(self, lobby: Lobby) -> str:
        """Return the last run's id, unless the state is a copy that runs elsewhere."""
        place = [socket.gethostname(), str(lobby.store.path), *self.addresses]
        table = lobby.saved_records("node")
        saved: dict[str, object] = {}
        table.restore(lambda key, value, _: saved.update({key: value}))
        id = saved.get("id") if saved.get("place") == place else None
        id = id or lobby.random.randbytes(8).hex()
        table.put("id", id)
        table.put("place", place)
        return str(id)

    def shared_host(self, host: str) -> str | None:
        """Return the address under which to share a game at *host*, if any will do."""
        if host == HOSTED:
            return next(iter(self.addresses), None)
        if outer := self._guard.outer(host):
            return outer
        if not is_loopback(host):
            return host
        if self._one_machine and all(map(is_loopback, self.addresses)):
            return host
        return next((a for a in self.addresses if (":" in a) == (":" in host)), None)

    def reaches(self, host: str) -> bool:
        """Say whether an address that another node has shared is of any use here."""
        return self._one_machine or not is_loopback(host)

    def maps(self, inner: str, outer: str) -> bool:
        """Say whether ``--map-address`` turns *inner* into *outer* here too."""
        return is_canonical(inner) and self._guard.outer(inner) == outer
