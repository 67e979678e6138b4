"""Which levels the world can play, and which one a room plays next."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
from twisted.logger import Logger

from gamelobby.errors import ConfigError, LevelError
from gamelobby.interfaces import ILobby
from gamelobby.levels import Level, level_key, level_url
from gamelobby.potato import _wire as wire
from gamelobby.potato._world import AdaptedWorld
from gamelobby.text import printable
from gamelobby.tools import Faults, in_thread

_log = Logger()

# Where the operator names no order, this level comes first.
_FIRST = "raceway"
# How many levels one line of the log, or one error, names.
_EXAMPLES = 3
_CHOICES = 20


class LoadedLevel(NamedTuple):
    """A level, and what the world made of it. A game without levels has one blank."""

    name: str = ""
    level: Level | None = None
    loaded: Any = None


def _some(items: Sequence[str], most: int, separator: str) -> str:
    more = [f"and {len(items) - most} more"] if len(items) > most else []
    return separator.join([*items[:most], *more])


class Catalogue:
    """
    The levels that the world can play, kept in step with the library.

    All rooms share it, so each version of a level is loaded once.

    :ivar playable: The newest playable version of each level, by key.
    :ivar named: The keys of the levels that the operator has named, in order.
    :ivar order: The keys of the rotation: those named, or else all.
    """

    def __init__(
        self, lobby: ILobby, world: AdaptedWorld, names: Sequence[str]
    ) -> None:
        self.playable: dict[str, LoadedLevel] = {}
        self.named: list[str] = []
        self.order: list[str] = []
        self._lobby = lobby
        self._library = library = lobby.levels
        self._world = world
        self._faults = Faults(_log)
        # Why the newest version of a level cannot be played, and each one's hash.
        self._refused: dict[str, str] = {}
        self._tried: dict[str, str] = {}
        self._missing: list[str] = []
        if world.load is None:
            self.playable, self.order = {"": LoadedLevel()}, [""]
            self.set_names(names)
            return
        if world.bundled_levels:
            library.bundle(world.bundled_levels)
        latest = library.latest()
        for key, level in latest.items():
            self._record(key, level, self._load(level))
        if not latest:
            raise ConfigError(
                f"world {world.name} has a load method, but no level to play:"
                " name a folder with --levels"
            )
        self.set_names(names)
        if not self.playable:
            why = self._reasons(list(self._refused))
            raise ConfigError(f"world {world.name} can play no level ({why})")
        self._report(list(latest))
        library.subscribe(self._refresh)

    def set_names(self, names: Sequence[str]) -> None:
        """Take on the operator's rotation, or raise ``ConfigError``."""
        for name in names:
            if level_key(name) not in self.playable:
                raise ConfigError(self.explain(name))
        self.named = [level_key(name) for name in names]
        if self._world.load:
            self._arrange()

    def explain(self, name: str) -> str:
        """Say why there is no playable level called *name*."""
        if self._world.load is None:
            return f"world {self._world.name} has no levels"
        if why := self._refused.get(level_key(name)):
            return f"world {self._world.name} cannot play level {name!r}: {why}"
        if problem := self._library.problems().get(level_key(name)):
            return f"level {problem}"
        choices = _some(list(self.playable), _CHOICES, ", ")
        return f"there is no level {name!r}: choose from {choices}"

    def warning(self) -> str:
        """Return a sentence if a named level survives only in this process."""
        if not self._missing:
            return ""
        return (
            f"the rotation names {_some(self._missing, _EXAMPLES, ', ')}, which is"
            " withdrawn or unplayable, so the next start will be refused"
        )

    def _load(self, level: Level) -> LoadedLevel | str:
        """Return the loaded level, or why it is not. This runs in a thread."""
        assert self._world.load is not None
        mirror = self._library.levels_url
        try:
            url = level_url(mirror, level.name, level.sha256) if mirror else ""
            wire.encode(wire.Level(level.name, url))
        except ValueError:
            return "its name and URL do not fit in a LEVEL message"
        try:
            return LoadedLevel(level.name, level, self._world.load(level))
        except LevelError as error:
            return str(error)
        except Exception as error:
            self._faults.report(f"loading level {level.name!r}")
            return f"{type(error).__name__}: {error}"

    def _record(self, key: str, level: Level, result: LoadedLevel | str) -> None:
        self._tried[key] = level.sha256
        if isinstance(result, LoadedLevel):
            self.playable[key] = result
            self._refused.pop(key, None)
        else:
            self._refused[key] = result

    def _reasons(self, keys: list[str]) -> str:
        return _some([f"{key}: {self._refused[key]}" for key in keys], _EXAMPLES, "; ")

    def _report(self, tried: list[str]) -> None:
        """Log one line for the levels among *tried* that cannot be played."""
        refused = [key for key in tried if key in self._refused]
        if len(refused) == 1:
            _log.info("{why}", why=printable(self.explain(refused[0])))
        elif refused:
            _log.info(
                "World {world} cannot play {count} levels ({why})",
                world=self._world.name,
                count=len(refused),
                why=printable(self._reasons(refused)),
            )

    async def _refresh(self) -> None:
        latest = self._library.latest()
        new = [key for key in latest if self._tried.get(key) != latest[key].sha256]
        for key in new:
            result = await in_thread(self._lobby.reactor, self._load, latest[key])
            self._record(key, latest[key], result)
        self._report(new)
        self._arrange()

    def _arrange(self) -> None:
        latest = self._library.latest()
        # A named level outlives its file, and so do the last ones that can be played.
        present = self.playable.keys() & latest or set(self.playable)
        for key in self._tried.keys() - {*latest, *present, *self.named}:
            del self._tried[key]
            self.playable.pop(key, None)
            self._refused.pop(key, None)
        self.order = self.named or sorted(present, key=lambda k: (k != _FIRST, k))
        good = latest.keys() - self._refused.keys() - self._library.problems().keys()
        before, self._missing = self._missing, sorted(set(self.named) - good)
        if set(self._missing) - set(before):
            _log.warn("Potato: {warning}", warning=printable(self.warning()))


@attrs.define
class Rotation:
    """One room's place in the catalogue's order. Only :meth:`advance` moves it."""

    _catalogue: Catalogue
    # The level that is having its turn, and its place, since a name may be repeated.
    _key: str = ""
    _position: int = -1
    # Whether that level was chosen, in which case it need not be in the order.
    _was_chosen: bool = False
    _choice: str = ""

    @property
    def current(self) -> LoadedLevel:
        """The newest version of the level whose turn it is, or else its successor."""
        catalogue = self._catalogue
        allowed = catalogue.playable if self._was_chosen else catalogue.order
        key = self._key if self._key in allowed else catalogue.order[self._following()]
        return catalogue.playable[key]

    def names(self) -> list[str]:
        catalogue = self._catalogue
        keys = dict.fromkeys(catalogue.order)
        return [catalogue.playable[key].name for key in keys if key]

    def choose(self, name: str) -> None:
        """Have a level come next, or raise ``LevelError``."""
        if level_key(name) not in self._catalogue.playable:
            raise LevelError(self._catalogue.explain(name))
        self._choice = level_key(name)

    def begin(self) -> LoadedLevel:
        """Return the level for a room's first round, and make it the current one."""
        if self._choice or level_key(self.current.name) != self._key:
            self.advance()
        return self.current

    def advance(self) -> None:
        order, choice, self._choice = self._catalogue.order, self._choice, ""
        self._was_chosen = choice in self._catalogue.playable
        if self._was_chosen:
            self._key = choice
            self._position = order.index(choice) if choice in order else self._position
        else:
            self._position = self._following()
            self._key = order[self._position]

    def fork(self) -> "Rotation":
        """Return a rotation that goes on from here by itself."""
        return attrs.evolve(self, choice="")

    def _following(self) -> int:
        order, position = self._catalogue.order, self._position
        if order[position : position + 1] != [self._key]:  # The order has changed.
            if self._key in order:
                position = order.index(self._key)
            elif not (self._was_chosen and self._catalogue.named):
                position = -1
        return (position + 1) % len(order)
