"""The Potato protocol: the server, the player's side, and what a game's author uses."""

import importlib
from typing import TYPE_CHECKING, Any

from gamelobby.potato._author import (
    Guest,
    Identity,
    IMatch,
    IRoomWorld,
    IWorld,
    Room,
    RoomHandler,
)
from gamelobby.potato._player import Player, join
from gamelobby.potato._settings import PotatoSettings
from gamelobby.potato._wire import DEFAULT_PORT, NEW_PRIVATE_ROOM
from gamelobby.potato._world import find_world

if TYPE_CHECKING:
    from gamelobby.potato._plugin import PotatoPlugin
    from gamelobby.potato._server import PotatoServer

__all__ = [
    "DEFAULT_PORT",
    "NEW_PRIVATE_ROOM",
    "Guest",
    "IMatch",
    "IRoomWorld",
    "IWorld",
    "Identity",
    "Player",
    "PotatoPlugin",
    "PotatoServer",
    "PotatoSettings",
    "Room",
    "RoomHandler",
    "find_world",
    "join",
]

# These bring in the whole server, which a player's program should not wait for.
_ON_DEMAND = {"PotatoPlugin": "_plugin", "PotatoServer": "_server"}


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_ON_DEMAND[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_ON_DEMAND]
