"""The Potato protocol: the player's side, and the interface of a game's rules."""

from gamelobby.potato._client import Player, join
from gamelobby.potato._world import IMatch, IWorld

__all__ = ["IMatch", "IWorld", "Player", "join"]
