"""The Open Game Cache protocol: list, watch and announce games."""

from gamelobby.ogc._announce import Announcement, announce
from gamelobby.ogc._client import Watch, list_games, watch
from gamelobby.ogc._wire import Entry, Game

__all__ = ["Announcement", "Entry", "Game", "Watch", "announce", "list_games", "watch"]
