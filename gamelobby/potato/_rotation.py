"""Which levels the world can play, and which one is next."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from twisted.internet.defer import Deferred
from twisted.logger import Logger

from gamelobby.errors import CommandError, ConfigError, LevelError
from gamelobby.levels import Level
from gamelobby.levels._archive import fold, level_url
from gamelobby.levels._library import Library
from gamelobby.net._timing import in_thread
from gamelobby.potato import _wire as wire
from gamelobby.potato._world import IWorld

_log = Logger()

_FIRST = "raceway"


class Course(NamedTuple):
    """A level, and what the world made of it."""

    level: Level
    loaded: Any


class Rotation:
    def __init__(
        self, reactor: Any, library: Library, world: IWorld, names: Sequence[str]
    ) -> None:
        self._reactor = reactor
        self._library = library
        self._world = world
        self._courses: dict[str, Course] = {}
        self._refused: dict[str, str] = {}
        self._tried: dict[str, str] = {}
        for key, level in library.latest().items():
            self._record(key, level, self._load(level))
        self._order: list[str] = []
        self.set_names(names)
        if not self._courses:
            reasons = "; ".join(f"{k}: {why}" for k, why in self._refused.items())
            raise ConfigError(f"world {world.name} can play no level ({reasons})")
        self._position = 0
        # The operator may choose a level that is not in the rotation.
        self._chosen = False
        self._key = self._keys()[0]
        library.subscribers.append(lambda: Deferred.fromCoroutine(self._refresh()))

    @property
    def current(self) -> Course:
        """The newest playable version of the level whose turn it is."""
        if not self._chosen and self._key not in self._keys():
            self.advance()
        return self._courses[self._key]

    def set_names(self, names: Sequence[str]) -> None:
        for name in names:
            if fold(name) not in self._courses:
                raise ConfigError(self._explain(name))
        order = [fold(name) for name in names]
        if order != self._order:
            self._order, self._position = order, -1

    def advance(self) -> None:
        keys = self._keys()
        if not self._order:  # Levels may have come and gone.
            self._position = keys.index(self._key) if self._key in keys else -1
        self._position = (self._position + 1) % len(keys)
        self._key, self._chosen = keys[self._position], False

    def choose(self, name: str) -> None:
        if fold(name) not in self._courses:
            raise CommandError(self._explain(name))
        self._key, self._chosen = fold(name), True
        if self._key in self._order:
            self._position = self._order.index(self._key)

    def level_frame(self, level: Level, udp_port: int) -> bytes:
        folder, port = self._library.settings.levels_url, self._library.http_port
        where = "" if port in (None, udp_port) else str(port)
        return wire.encode(
            wire.Level(level.name, level_url(folder, level.name) if folder else where)
        )

    def _keys(self) -> list[str]:
        present = self._courses.keys() & self._library.latest() or self._courses
        return self._order or sorted(present, key=lambda key: (key != _FIRST, key))

    def _explain(self, name: str) -> str:
        if why := self._refused.get(fold(name)):
            return f"world {self._world.name} cannot play level {name!r}: {why}"
        if problem := self._library.problems().get(fold(name)):
            return f"level {problem}"
        return f"there is no level {name!r}: choose from {', '.join(self._courses)}"

    def _load(self, level: Level) -> Course | str:
        try:
            self.level_frame(level, 0)
        except ValueError:
            return "its name and URL do not fit in a LEVEL message"
        try:
            return Course(level, self._world.load(level))
        except LevelError as error:
            return str(error)
        except Exception as error:
            _log.failure("Error while loading level {name}", name=repr(level.name))
            return f"{type(error).__name__}: {error}"

    def _record(self, key: str, level: Level, result: Course | str) -> None:
        self._tried[key] = level.sha256
        if isinstance(result, Course):
            self._courses[key] = result
            self._refused.pop(key, None)
        else:
            self._refused[key] = result
            _log.info("{why}", why=self._explain(level.name))

    async def _refresh(self) -> None:
        latest = self._library.latest()
        for key, level in latest.items():
            if self._tried.get(key) != level.sha256:
                self._record(
                    key, level, await in_thread(self._reactor, self._load, level)
                )
        # A level that is named, or is having its turn, outlives its file.
        for key in self._courses.keys() - {*latest, *self._order, self._key}:
            del self._courses[key], self._tried[key]
