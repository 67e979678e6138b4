"""The Potato protocol: the server, the player's side, and what a game's author uses."""

from gamelobby.potato._author import Guest, Room
from gamelobby.potato._player import Player, join
from gamelobby.potato._plugin import PotatoPlugin
from gamelobby.potato._server import PotatoServer
from gamelobby.potato._settings import PotatoSettings
from gamelobby.potato._wire import DEFAULT_PORT, NEW_PRIVATE_ROOM
from gamelobby.potato._world import IMatch, IRoomWorld, IWorld, RoomHandler, find_world

__all__ = [
    "DEFAULT_PORT",
    "NEW_PRIVATE_ROOM",
    "Guest",
    "IMatch",
    "IRoomWorld",
    "IWorld",
    "Player",
    "PotatoPlugin",
    "PotatoServer",
    "PotatoSettings",
    "Room",
    "RoomHandler",
    "find_world",
    "join",
]
