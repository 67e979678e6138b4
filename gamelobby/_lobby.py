"""What the protocols share, in one object."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
from zope.interface import implementer

from gamelobby.interfaces import ILobby
from gamelobby.levels._library import Library
from gamelobby.net._guard import Guard
from gamelobby.net._listener import Listener
from gamelobby.net._server import DatagramServer
from gamelobby.registry._memory import Registry
from gamelobby.registry._store import Store


@implementer(ILobby)
@attrs.define
class Lobby:
    """Beyond ``ILobby``, its attributes are for the parts that come with it."""

    reactor: Any
    # Unix time. The reactor's own clock ignores the steps that this one takes.
    wall: Callable[[], float]
    interfaces: Sequence[str]
    guard: Guard
    registry: Registry
    store: Store
    levels: Library
    listeners: dict[str, Listener] = attrs.Factory(dict)

    def listen(self, server: DatagramServer[Any], port: int) -> Listener:
        listener = Listener(self.reactor, server, self.interfaces, port)
        self.listeners[server.name] = listener
        return listener

    def unix_time(self, clock_time: float) -> float:
        now: float = self.reactor.seconds()
        return clock_time + self.wall() - now
