"""The Open Game Cache protocol: list, watch and announce games."""

from gamelobby.ogc._announce import Announcement, announce
from gamelobby.ogc._client import Watch, list_games, watch
from gamelobby.ogc._plugin import OGCPlugin
from gamelobby.ogc._server import OGCServer
from gamelobby.ogc._settings import OGCSettings
from gamelobby.ogc._wire import DEFAULT_PORT, Entry, Game

__all__ = [
    "DEFAULT_PORT",
    "Announcement",
    "Entry",
    "Game",
    "OGCPlugin",
    "OGCServer",
    "OGCSettings",
    "Watch",
    "announce",
    "list_games",
    "watch",
]
