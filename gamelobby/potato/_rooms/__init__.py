"""
The door, the rooms and the tick. They know their players only as links.

From the outside in: ``_door`` gives a link a seat in one of ``_rooms``. Each ``_room``
calls its handler, and plays one ``_round`` after another. ``_game`` is what they share.
"""

from gamelobby.potato._rooms._commands import Commands
from gamelobby.potato._rooms._door import Door
from gamelobby.potato._rooms._drain import Drain
from gamelobby.potato._rooms._game import Game
from gamelobby.potato._rooms._publisher import Publisher
from gamelobby.potato._rooms._reasons import NO_PONG
from gamelobby.potato._rooms._rooms import Rooms
from gamelobby.potato._rooms._unseated import Unseated

__all__ = [
    "NO_PONG",
    "Commands",
    "Door",
    "Drain",
    "Game",
    "Publisher",
    "Rooms",
    "Unseated",
]
