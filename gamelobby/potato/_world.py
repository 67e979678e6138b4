"""What a game's author implements, and how the server finds it."""

import inspect
import os
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

import attrs
from twisted.plugin import getPlugins
from zope.interface import Attribute, Interface, Invalid
from zope.interface.verify import verifyObject

from gamelobby.errors import ConfigError
from gamelobby.levels import Level

if TYPE_CHECKING:
    from gamelobby.potato._author import Guest, Room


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
        """Return this player's state: at most 253 bytes, or 4,096 in a session."""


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


class IRoomWorld(Interface):
    """
    A game's rules, with a say in each room. Its players get sessions.

    It may also have these:

    ``version``
        The text that the lists show as the game's version.
    ``settings``
        An attrs class of :func:`~gamelobby.config.setting` fields, as an attribute of
        the world's class. They become the table ``[world]``, the flags
        ``--world-KEY`` and :attr:`Room.settings`.
    """

    name: str = Attribute("As for :class:`IWorld`.")
    game: str | None = Attribute("As for :class:`IWorld`.")

    def load(level: Level) -> Any:
        """As for :class:`IWorld`."""

    def open(room: "Room") -> "RoomHandler":
        """Return the handler for a new room."""


World = IWorld | IRoomWorld


class RoomHandler:
    """
    The rules of one room, which outlast its matches. Only :meth:`start` is required.

    An exception in :meth:`admit` or :meth:`message` costs only that attempt or that
    message. One in any other method closes the room. No method may be async.
    """

    def __init__(self, room: "Room") -> None:
        #: The room that it looks after.
        self.room = room

    def admit(self, guest: "Guest") -> None:
        """Raise ``Refused`` to keep *guest* out. Its address has been proved."""

    def enter(self, player: int) -> None:
        """A player has got a seat, and is now in ``room.guests``."""

    def exit(self, player: int) -> None:
        """A player is leaving. It is in ``room.guests`` until this returns."""

    def away(self, player: int) -> None:
        """A player has gone quiet, and its seat is held."""

    def back(self, player: int) -> None:
        """A player who was away has been heard from."""

    def message(self, player: int, data: bytes) -> None:
        """A player has sent a message. It may be nonsense."""

    def start(self, loaded: Any) -> IMatch:
        """Begin a round on what the world's ``load`` returned."""
        raise NotImplementedError(f"{type(self).__name__} must have a start method")

    def end(self, match: IMatch) -> None:
        """A round is over, for whatever reason."""

    def close(self) -> None:
        """The room has closed. This is the last call."""


class _Starter(RoomHandler):
    """The handler for a world without ``open``, which is told only to start."""

    def __init__(self, room: "Room", world: IWorld) -> None:
        super().__init__(room)
        self._world = world

    def start(self, loaded: Any) -> IMatch:
        return checked_match(self._world, self._world.start(loaded))


def has_sessions(world: object) -> bool:
    """Say whether *world* is an :class:`IRoomWorld`, whether or not it declares so."""
    return callable(getattr(world, "open", None))


def open_handler(world: Any, room: "Room") -> RoomHandler:
    """Return the handler that *world* wants for *room*."""
    if not has_sessions(world):
        return _Starter(room, world)
    if not isinstance(handler := world.open(room), RoomHandler):
        raise wrong_result(world, "open", "a RoomHandler", handler)
    for hook in vars(RoomHandler):
        if inspect.iscoroutinefunction(getattr(handler, hook, None)):
            raise TypeError(f"{type(handler).__name__}.{hook} must not be async")
    return handler


def has_own_admit(handler: RoomHandler) -> bool:
    return getattr(handler.admit, "__func__", None) is not RoomHandler.admit


def checked_match(maker: object, match: IMatch) -> IMatch:
    """Return what *maker*'s ``start`` returned, if that is a match."""
    if isinstance(match, type) or not hasattr(match, "step"):
        raise wrong_result(maker, "start", "an IMatch", match)
    return match


def wrong_result(owner: object, method: str, wanted: str, got: object) -> TypeError:
    """Return the error for an author's method that returned the wrong thing."""
    kind = "None" if got is None else type(got).__name__
    return TypeError(
        f"{type(owner).__name__}.{method} must return {wanted}, not {kind}"
    )


def settings_class(world: object) -> type | None:
    """Return the class of a world's own settings. *world* may itself be a class."""
    declared = getattr(world, "settings", None) if has_sessions(world) else None
    if declared is None or (isinstance(declared, type) and attrs.has(declared)):
        return declared
    raise ConfigError("a world's settings must be an attrs class of config.setting")


def find_world(name: str) -> World:
    """
    Return the plugin called *name*, or the world at ``module:attribute``.

    The module may be installed, beside the file that names it, or in the current
    folder. If the attribute is a class, the result is an instance of it.

    :raises ConfigError: If there is no such world, or it is not a whole one.
    """
    return checked_world(locate_world(name), name)


def locate_world(name: str) -> Any:
    """Return what *name* refers to, without making an instance of a class."""
    if ":" not in name:
        plugins: tuple[Any, ...] = (*getPlugins(IWorld), *getPlugins(IRoomWorld))
        worlds = {world.name.lower(): world for world in plugins}
        if name.lower() not in worlds:
            raise ConfigError(
                f"there is no world {name!r}: choose from {', '.join(sorted(worlds))},"
                " or give module:attribute"
            )
        return worlds[name.lower()]
    # These come last, so that a stray file cannot shadow what is installed.
    for folder in map(os.path.abspath, (getattr(name, "folder", "."), ".")):
        if folder not in sys.path:
            sys.path.append(folder)
    with _blaming(name):
        return pkgutil.resolve_name(name)


def checked_world(world: Any, name: str = "") -> World:
    """Return *world*, or an instance if it is a class. Raise what it lacks."""
    name = name or getattr(world, "name", type(world).__name__)
    with _blaming(name):
        world = world() if isinstance(world, type) else world
        interface = IRoomWorld if has_sessions(world) else IWorld
        verifyObject(interface, world, tentative=True)
    if not isinstance(world.game, str | None):
        raise ConfigError(f"world {name}: its game must be a str or None")
    if has_sessions(world) and not isinstance(getattr(world, "version", ""), str):
        raise ConfigError(f"world {name}: its version must be a str")
    return cast(World, world)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Turn an error in an author's module into one line that says where it is."""
    try:
        yield
    except Invalid as error:
        raise ConfigError(f"world {name}: {' '.join(str(error).split())}") from None
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        theirs = not place.filename.startswith("<") and "pkgutil" not in place.filename
        where = f" ({place.filename}, line {place.lineno})" if theirs else ""
        why = f"{type(error).__name__}: {error}{where}"
        raise ConfigError(f"world {name}: {why}") from None
