"""The levels that a server offers, kept in step with the operator's folders."""

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from twisted.application.service import Service
from twisted.internet.defer import Deferred, DeferredLock
from twisted.logger import Logger

from gamelobby.errors import ConfigError, LevelError
from gamelobby.levels._archive import Level
from gamelobby.levels._copies import CannotCopy, Copies
from gamelobby.levels._names import level_key
from gamelobby.levels._originals import Folder, Original, fingerprint
from gamelobby.levels._settings import LevelSettings, limits_in
from gamelobby.text import printable
from gamelobby.tools import Answer, BasePart, Faults, Health, Periodic, in_thread

_log = Logger()

# A change is taken up once it has looked the same in two polls.
POLL_SECONDS = 2
# Polls that find nothing new, or fail again to copy it, get this share of the time.
_POLLING_SHARE = 0.1
# The log names only so many troubles at once, lest they bury its other warnings.
_LOGGED_TROUBLES = 10


class LevelLibrary(BasePart, Service):
    """
    The :class:`.ILevelLibrary`: a checked copy of each level in the operator's folders.

    Making it reads every level. While it runs as a service, it follows their changes,
    and stopping it deletes the copies. Trouble with one level or folder shows in its
    health, and spares the others.

    :param state_dir: The folder for the copies, which no other library may be using.
        By default they go in the system's temporary folder.
    :param own_files: Keys, settings and the like. No folder that holds one is a level.
    :raises ConfigError: If a folder cannot be read, or two of its levels share a name.
    """

    def __init__(
        self,
        reactor: Any,
        settings: LevelSettings,
        state_dir: str | os.PathLike[str] | None = None,
        own_files: Iterable[Path] = (),
    ) -> None:
        self.levels_url = settings.levels_url
        self._reactor = reactor
        self._limits = limits_in(settings)
        self._wants_bundled = settings.bundled_levels
        own_folder = None if state_dir is None else Path(state_dir).absolute()
        self._own_files = [path.resolve() for path in (*own_files, own_folder) if path]
        self._copies = Copies(own_folder, self._limits, self._own_files)
        # A later folder's level replaces an earlier one's.
        self._folders = [Folder(path) for path in settings.levels]
        # The originals by key: as the last poll saw them, and as they were last copied.
        self._seen: dict[str, Original] = {}
        self._copied: dict[str, Original] = {}
        self._levels: dict[str, Level] = {}
        # The versions that rounds are using, each with its key, and the oldest first.
        self._held: dict[object, tuple[str, Level]] = {}
        # Why a level, or its newest version, is not published.
        self._problems: dict[str, LevelError] = {}
        # What the log has been told, and is still true.
        self._warnings: set[str] = set()
        self._subscribers: dict[object, Callable[[], Awaitable[None]]] = {}
        self._next_poll = 0.0
        self._stopped = False
        self._lock = DeferredLock()
        self._timer = Periodic(reactor, POLL_SECONDS, self._poll)
        self._faults = Faults(_log)
        self._load()

    def bundle(self, folder: str | os.PathLike[str]) -> None:
        if self._wants_bundled:
            self._folders.insert(0, Folder(folder))
            self._load()

    def get(self, name: str, sha256: str | None = None) -> Level | None:
        key = level_key(name)
        held = (level for each, level in self._held.values() if each == key)
        # Of two copies of one version the later wins, since the first may be lost.
        versions = {x.sha256: x for x in (*held, self._levels.get(key)) if x}
        return versions.get(sha256) if sha256 else next(iter(versions.values()), None)

    def hold(self, level: Level) -> Callable[[], Any]:
        self._held[token := object()] = level_key(level.name), level
        return partial(self._held.pop, token, None)

    def subscribe(self, subscriber: Callable[[], Awaitable[None]]) -> Callable[[], Any]:
        self._subscribers[token := object()] = subscriber
        return partial(self._subscribers.pop, token, None)

    def latest(self) -> dict[str, Level]:
        return dict(sorted(self._levels.items()))

    def problems(self) -> dict[str, str]:
        return {key: str(error) for key, error in sorted(self._problems.items())}

    def troubles(self) -> list[str]:
        """Return a sentence for each folder or level that makes health ``degraded``."""
        return [
            printable(f"cannot read levels from {folder.path}: {folder.trouble}")
            for folder in self._folders
            if folder.trouble
        ] + [f"level {problem}" for problem in self.problems().values()]

    def served(self) -> list[Level]:
        """Return the version of each level that :meth:`get` gives, in order of name."""
        held = dict(reversed(self._held.values()))
        return [level for _, level in sorted((self._levels | held).items())]

    def refresh(self) -> Deferred[None]:
        """Take up every change now, on the operator's word that it is complete."""
        return self._lock.run(self._scan, at_once=True)

    def health(self) -> Health:
        # Anyone can read this, so the paths are left to the log and to admin status.
        folders = self._folders
        causes = {f"a folder cannot be read: {x.trouble}" for x in folders if x.trouble}
        if count := len(self._problems):
            subject = "1 level is" if count == 1 else f"{count} levels are"
            causes.add(f"{subject} not published, such as {min(self._problems)!r}")
        return Health("degraded", "; ".join(sorted(causes))) if causes else Health()

    def commands(self) -> Mapping[str, Callable[..., Any]]:
        return {"status": self._status}

    def _status(self) -> Answer:
        count, troubles = len(self._levels), self.troubles()
        text = "\n".join([f"{count} levels published", *troubles])
        return Answer({"published": count, "problems": troubles}, lambda data: text)

    def startService(self) -> None:
        Service.startService(self)
        self._stopped = False
        self._timer.start()

    def stopService(self) -> Deferred[None]:
        Service.stopService(self)
        self._stopped = True
        self._timer.stop()
        # twistd ends itself with the signal that stopped it, so nothing runs at exit.
        return self._lock.run(self._copies.clear)

    def _load(self) -> None:
        """Take up the levels at start-up, when blocking does no harm."""
        changes = self._find_changes(at_once=True)
        if any(folder.trouble for folder in self._folders):
            raise ConfigError(self.troubles()[0])
        for key, original in changes.items():
            if original:
                self._record(key, original, self._copy(original))
                if original.rival:
                    raise ConfigError(f"level {self._problems[key]}")
        self._warn()

    def _poll(self) -> None:
        if not self._lock.locked and self._reactor.seconds() >= self._next_poll:
            self._lock.run(self._scan, at_once=False)

    async def _scan(self, at_once: bool) -> None:
        began, before = self._reactor.seconds(), (self.latest(), self.problems())
        try:
            changes = await in_thread(self._reactor, self._find_changes, at_once)
            for key, original in changes.items():
                if self._stopped:
                    return
                await self._take_up(key, original)
            self._warn()
            if (self.latest(), self.problems()) == before:
                spent = self._reactor.seconds() - began
                self._next_poll = began + spent / _POLLING_SHARE
            else:
                for subscriber in list(self._subscribers.values()):
                    await subscriber()
        except Exception:
            self._faults.report("scanning the levels")

    def _find_changes(self, at_once: bool) -> dict[str, Original | None]:
        """Return what is to be copied, and ``None`` for what has gone. This blocks."""
        lost = self._copies.sweep()
        before, seen = self._seen, dict[str, Original]()
        for folder in self._folders:
            folder.read(self._limits, self._own_files)
            seen |= folder.originals
        self._seen = seen
        return {
            key: seen.get(key)
            for key in sorted(seen | self._copied)
            if at_once or seen.get(key) == before.get(key)
            if seen.get(key) != self._copied.get(key)
            or self._levels.get(key) in lost
            or isinstance(self._problems.get(key), CannotCopy)
        }

    async def _take_up(self, key: str, original: Original | None) -> None:
        """Publish or withdraw one level."""
        if original is None:
            _log.info("Level {name} is gone", name=repr(self._copied.pop(key).name))
            self._levels.pop(key, None)
            self._problems.pop(key, None)
            return
        result = await in_thread(self._reactor, self._copy, original)
        self._record(key, original, result)
        if isinstance(result, Level):
            _log.info("Level {name} is published", name=repr(original.name))

    def _copy(self, original: Original) -> Level | LevelError:
        """Return a checked copy, or why there is none. This blocks."""
        try:
            if original.rival:
                raise LevelError(f"it has the same name as {original.rival}")
            level = self._copies.make(original.name, original.path)
            if fingerprint(original.path, self._limits) != original.fingerprint:
                raise CannotCopy("it changed while it was being read")
            return level
        except LevelError as error:
            kind, why = type(error), str(error)  # Its traceback would keep the copy.
        except Exception as error:
            self._faults.report("copying a level")
            kind, why = LevelError, f"it caused {type(error).__name__}"
        return kind(printable(f"'{original.path}' is not published: {why}"))

    def _record(self, key: str, original: Original, result: Level | LevelError) -> None:
        self._copied[key] = original
        if isinstance(result, Level):
            self._levels[key] = result
            self._problems.pop(key, None)
        else:
            self._problems[key] = result

    def _warn(self) -> None:
        """Log each trouble that is new, and each folder that has become empty."""
        warnings = {text[0].upper() + text[1:] for text in self.troubles()} | {
            printable(f"No levels in {folder.path}: it holds no NAME.zip and no folder")
            for folder in self._folders
            if not (folder.trouble or folder.originals)
        }
        new, self._warnings = sorted(warnings - self._warnings), warnings
        for warning in new[:_LOGGED_TROUBLES]:
            _log.warn("{warning}", warning=warning)
        if count := len(new[_LOGGED_TROUBLES:]):
            _log.warn("{count} more levels are not published", count=count)
