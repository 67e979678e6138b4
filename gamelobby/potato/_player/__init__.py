"""The Python client. It imports nothing of the server."""

from gamelobby.potato._player._join import join
from gamelobby.potato._player._player import Player

__all__ = ["Player", "join"]
