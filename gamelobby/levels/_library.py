"""The levels that a server offers, kept in step with the operator's folders."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
from twisted.application.service import Service
from twisted.internet.defer import Deferred, DeferredLock
from twisted.logger import Logger

from gamelobby.errors import ConfigError, LevelError
from gamelobby.levels._archive import Level, check_name, fold, is_clutter
from gamelobby.levels._settings import LevelSettings
from gamelobby.levels._snapshot import signature, snapshot
from gamelobby.net._faults import Faults
from gamelobby.net._part import Part
from gamelobby.net._timing import Periodic, in_thread

_log = Logger()

BUNDLED = Path(__file__).parent / "bundled"
# A change is taken up once it has looked the same in two scans.
_SCAN_SECONDS = 2


@attrs.frozen
class _Source:
    name: str
    path: Path
    signature: int
    # Another file in the same folder that would have the same level name.
    rival: Path | None = None


class Library(Part, Service):
    """
    :ivar pinned: The version that a match is using, which is served until then.
    :ivar http_port: The TCP port on which the archives are served, if any.
    """

    def __init__(
        self, reactor: Any, settings: LevelSettings, cache: Path | None
    ) -> None:
        self.settings = settings
        self.pinned: Level | None = None
        self.http_port: int | None = None
        self.subscribers: list[Callable[[], Deferred[None]]] = []
        self._reactor = reactor
        self._cache = cache
        self._levels: dict[str, Level] = {}
        self._problems: dict[str, str] = {}
        self._lock = DeferredLock()
        self._timer = Periodic(reactor, _SCAN_SECONDS, self._poll)
        self._faults = Faults(_log)
        self._unreadable = False
        try:
            self._seen = self._survey()
        except OSError as error:
            raise ConfigError(
                f"cannot read levels from {error.filename}: {error.strerror}"
            ) from None
        self._taken = dict(self._seen)
        for key, source in self._seen.items():
            result = self._build(source)
            if source.rival:
                raise ConfigError(f"level {source.path}: {result}")
            self._publish(key, source, result)

    def get(self, name: str) -> Level | None:
        """Return the version that is being served."""
        key = fold(name)
        if self.pinned and fold(self.pinned.name) == key:
            return self.pinned
        return self._levels.get(key)

    def latest(self) -> dict[str, Level]:
        """Return the newest good version of each level, by folded name."""
        return dict(sorted(self._levels.items()))

    def served(self) -> list[Level]:
        pinned = {fold(self.pinned.name): self.pinned} if self.pinned else {}
        return [level for _, level in sorted((self._levels | pinned).items())]

    def problems(self) -> dict[str, str]:
        return dict(self._problems)

    def startService(self) -> None:
        Service.startService(self)
        self._timer.start()

    def stopService(self) -> Deferred[None]:
        Service.stopService(self)
        self._timer.stop()
        return self._lock.run(lambda: None)

    def refresh(self) -> Deferred[None]:
        """Take up every change now, on the operator's word that it is complete."""
        return self._lock.run(self._scan, settled=True)

    def _poll(self) -> None:
        if not self._lock.locked:
            self._lock.run(self._scan, settled=False)

    async def _scan(self, settled: bool) -> None:
        try:
            found = await in_thread(self._reactor, self._survey)
            before = found if settled else self._seen
            self._seen = found
            self._unreadable = False
            await self._take_up(found, before)
        except OSError as error:
            if not self._unreadable:
                _log.warn("Cannot read the levels: {why}", why=str(error))
            self._unreadable = True
        except Exception:
            self._faults.report("scanning the levels")

    async def _take_up(
        self, found: dict[str, _Source], before: dict[str, _Source]
    ) -> None:
        changed = [
            key
            for key in sorted(found.keys() | self._taken.keys())
            if before.get(key) == found.get(key) != self._taken.get(key)
        ]
        for key in changed:
            if not self.running:
                return
            if source := found.get(key):
                result = await in_thread(self._reactor, self._build, source)
                self._taken[key] = source
                self._publish(key, source, result)
            else:
                _log.info("Level {name} is gone", name=repr(self._taken.pop(key).name))
                self._levels.pop(key, None)
                self._problems.pop(key, None)
        for subscriber in self.subscribers if changed else ():
            await subscriber()

    def _survey(self) -> dict[str, _Source]:
        found: dict[str, _Source] = {}
        for folder in (BUNDLED, *self.settings.levels):
            here: dict[str, _Source] = {}
            for path in sorted(folder.iterdir()):
                name = name_of(path)
                if name and not name.startswith(".") and not is_clutter(name):
                    rival = here[fold(name)].path if fold(name) in here else None
                    mark = signature(path, self.settings.limits)
                    here[fold(name)] = _Source(name, path, mark, rival)
            found |= here
        return found

    def _build(self, source: _Source) -> Level | LevelError:
        try:
            if source.rival:
                raise LevelError(f"it has the same name as {source.rival.name}")
            check_name(source.name)
            limits = self.settings.limits
            level = snapshot(source.name, source.path, limits, self._cache)
            if signature(source.path, limits) != source.signature:
                raise LevelError("it changed while it was being read")
            return level
        except LevelError as error:
            return error.with_traceback(None)

    def _publish(self, key: str, source: _Source, result: Level | LevelError) -> None:
        if isinstance(result, LevelError):
            self._problems[key] = f"{str(source.path)!r} is not published: {result}"
            _log.warn("Level {problem}", problem=self._problems[key])
            return
        self._problems.pop(key, None)
        self._levels[key] = result
        if self.running:
            _log.info("Level {name} is published", name=repr(source.name))


def name_of(path: Path) -> str | None:
    """Return the name of the level at *path*, if it looks like one."""
    name = path.name.strip()
    if path.is_dir():
        return name
    return name[:-4].strip() if fold(name).endswith(".zip") else None
