"""What a game's author implements: the rules."""

import os
import pkgutil
import sys
import traceback
from typing import Any

from twisted.plugin import getPlugins
from zope.interface import Attribute, Interface, Invalid
from zope.interface.verify import verifyObject

from gamelobby.errors import ConfigError
from gamelobby.levels import Level


class IMatch(Interface):
    """One round on one level. Its methods run within the tick: keep them quick."""

    finished: bool = Attribute("Set this to have the server move to the next level.")

    def join(player: int, nick: str) -> None:
        """A player has loaded the level."""

    def leave(player: int) -> None:
        """A player who had joined is gone."""

    def control(player: int, data: bytes, count: int) -> None:
        """
        A player sent a CONTROLLER: 253 bytes of *data*, padded with zeros, and
        the frame's argument *count*. It may be late, repeated or nonsense.
        """

    def step(seconds: float) -> None:
        """Move on by one step, which is always the same length."""

    def view(player: int) -> bytes:
        """Return this player's GAMESTATE, of at most 253 bytes."""


class IWorld(Interface):
    """A game's rules. To be found by name it must provide ``IPlugin`` as well."""

    name: str = Attribute("Its name for ``--potato-world``.")
    game: str | None = Attribute("The game's name on lists; ``None`` for Potato.")

    def load(level: Level) -> Any:
        """
        Read what a match needs from *level*, or raise ``LevelError`` if this
        world cannot play it. It is called once for each version of a level,
        away from the reactor's thread.
        """

    def start(loaded: Any) -> IMatch:
        """Begin a round on what :meth:`load` returned."""


def find_world(name: str) -> IWorld:
    """Return the plugin called *name*, or the object at ``module:attribute``."""
    if ":" not in name:
        worlds = {world.name.lower(): world for world in getPlugins(IWorld)}
        if name.lower() not in worlds:
            raise ConfigError(
                f"there is no world {name!r}: choose from {', '.join(sorted(worlds))},"
                " or give module:attribute"
            )
        return worlds[name.lower()]
    # Last, so that the current folder cannot shadow what is installed.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found = pkgutil.resolve_name(name)
        world: IWorld = found() if isinstance(found, type) else found
        verifyObject(IWorld, world, tentative=True)
    except Invalid as error:
        raise ConfigError(f"world {name}: {' '.join(str(error).split())}") from None
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        theirs = not place.filename.startswith("<") and "pkgutil" not in place.filename
        where = f" ({place.filename}, line {place.lineno})" if theirs else ""
        why = f"{type(error).__name__}: {error}{where}"
        raise ConfigError(f"world {name}: {why}") from None
    if not isinstance(world.game, str | None):
        raise ConfigError(f"world {name}: its game must be a str or None")
    return world
