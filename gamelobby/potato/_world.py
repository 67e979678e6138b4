"""Finding an author's world, and giving every kind of world the same form."""

import inspect
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import attrs
from twisted.plugin import getPlugins
from zope.interface import Invalid
from zope.interface.verify import verifyObject

from gamelobby import __version__
from gamelobby.errors import ConfigError
from gamelobby.potato._author import (
    Guest,
    IMatch,
    IRoomWorld,
    IWorld,
    Room,
    RoomHandler,
    World,
)
from gamelobby.potato._encodings import ENCODINGS, Encoding
from gamelobby.potato._link import ignore
from gamelobby.potato._settings import check_defaults


@attrs.frozen(kw_only=True)
class AdaptedWorld:
    """A world with all that is optional filled in. :class:`IWorld` explains it."""

    name: str
    game: str
    version: str
    encoding: Encoding
    defaults: Mapping[str, float]
    settings: type | None
    web: Path | None
    bundled_levels: Path | None
    load: Callable[[Any], Any] | None
    configure: Callable[[Any], object]
    prepare: Callable[[Any], object]
    identify: Callable[[Guest], Any] | None
    open: Callable[[Room], RoomHandler]


def adapt(world: Any) -> AdaptedWorld:
    """
    Return the one form in which the rooms see a world, or a world's class.

    :raises ConfigError: If the world lacks something, or has it wrong.
    """
    name = getattr(world, "name", type(world).__name__)
    with _blaming(name):
        world = world() if isinstance(world, type) else world
        verifyObject(IRoomWorld if _has_open(world) else IWorld, world, tentative=True)
    try:
        return _adapted(world)
    except ValueError as error:
        raise ConfigError(f"world {name}: {error}") from None


def _adapted(world: Any) -> AdaptedWorld:
    game, encoding = getattr(world, "game", None), getattr(world, "encoding", "bytes")
    if not isinstance(game, str | None):
        raise ValueError("its game must be a str or None")
    if encoding not in list(ENCODINGS):
        raise ValueError('its encoding must be "bytes" or "json"')
    for method in ("load", "prepare", "open", "start"):
        if inspect.iscoroutinefunction(getattr(world, method, None)):
            raise ValueError(f"its {method} must not be async")
    return AdaptedWorld(
        name=world.name,
        game=game or "Potato",
        version=str(getattr(world, "version", "") or __version__),
        encoding=ENCODINGS[encoding],
        defaults=check_defaults(getattr(world, "defaults", {})),
        settings=settings_class(world),
        web=_folder(world, "web"),
        bundled_levels=_folder(world, "bundled_levels"),
        load=getattr(world, "load", None),
        configure=getattr(world, "configure", ignore),
        prepare=getattr(world, "prepare", ignore),
        identify=getattr(world, "identify", None),
        open=lambda room: _open(world, room),
    )


def _folder(world: Any, attribute: str) -> Path | None:
    """Return a folder, which is relative to the module of the class that names it."""
    if (name := getattr(world, attribute, None)) is None:
        return None
    if not isinstance(name, str | os.PathLike):
        raise ValueError(f"its {attribute} must be the name of a folder")
    classes = type(world).__mro__
    owner = next((each for each in classes if attribute in vars(each)), classes[0])
    folder = Path(inspect.getfile(owner)).parent / name
    if not folder.is_dir():
        raise ValueError(f"its {attribute} is {folder}, which is not a folder")
    return folder.resolve()


def _has_open(world: object) -> bool:
    return callable(getattr(world, "open", None))


def _open(world: Any, room: Room) -> RoomHandler:
    if not _has_open(world):
        return _Starter(room, world)
    if not isinstance(handler := world.open(room), RoomHandler):
        raise wrong_result(world, "open", "a RoomHandler", handler)
    for hook in vars(RoomHandler):
        if inspect.iscoroutinefunction(getattr(handler, hook, None)):
            raise TypeError(f"{type(handler).__name__}.{hook} must not be async")
    return handler


class _Starter(RoomHandler):
    """The handler for a world without ``open``, which is told only to start."""

    def __init__(self, room: Room, world: IWorld) -> None:
        super().__init__(room)
        self._world = world

    def start(self, loaded: Any) -> IMatch:
        return checked_match(self._world, self._world.start(loaded))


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
    declared = getattr(world, "settings", None) if _has_open(world) else None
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
    world = locate_world(name)
    with _blaming(name):
        world = world() if isinstance(world, type) else world
    adapt(world)
    return cast(World, world)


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
