"""The levels that a server offers, kept in step with the operator's folders."""

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from twisted.application.service import Service
from twisted.internet.defer import Deferred, DeferredLock
from twisted.logger import Logger

from gamelobby.errors import ConfigError, LevelError
from gamelobby.levels._archive import Level
from gamelobby.levels._copies import CannotCopy, Copies
from gamelobby.levels._names import level_key
from gamelobby.levels._originals import Fingerprint, Folder, Original
from gamelobby.levels._settings import LevelSettings, limits_in
from gamelobby.text import printable
from gamelobby.tools import Answer, BasePart, Faults, Health, Periodic, in_thread

_log = Logger()

# A change is taken up once it has looked the same in two polls.
POLL_SECONDS = 2
# A poll looks at every file. To bound the cost, one is skipped for each so many files.
_FILES_EACH_POLL = 4000
# A level that a disk would not let us copy is tried again after this long, or later
# if its tries would otherwise take more than this share of the time.
_RETRY_SECONDS = 5
_RETRY_SHARE = 0.1
# Start-up names only so many bad levels, lest they bury its other warnings.
_PROBLEMS_AT_START = 10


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
        self._polls_to_skip = 0

        self._levels: dict[str, Level] = {}
        # The versions that rounds are using, by key, with the oldest first.
        self._held: dict[str, list[Level]] = {}
        # Why a level, or its newest version, is not published.
        self._problems: dict[str, LevelError] = {}
        self._retry_at = reactor.seconds() + _RETRY_SECONDS
        # What the log has said of the folders, and is still true.
        self._warnings: set[str] = set()
        self._subscribers: dict[object, Callable[[], Awaitable[None]]] = {}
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
        versions = (*self._held.get(key, ()), self._levels.get(key))
        return next((x for x in versions if x and sha256 in (None, x.sha256)), None)

    def hold(self, level: Level) -> Callable[[], None]:
        key = level_key(level.name)
        self._held.setdefault(key, []).append(level)
        holding = [level]

        def release() -> None:
            if holding:
                self._held[key].remove(holding.pop())
                if not self._held[key]:
                    del self._held[key]

        return release

    def subscribe(
        self, subscriber: Callable[[], Awaitable[None]]
    ) -> Callable[[], None]:
        token = object()
        self._subscribers[token] = subscriber

        def unsubscribe() -> None:
            self._subscribers.pop(token, None)

        return unsubscribe

    def latest(self) -> dict[str, Level]:
        return dict(sorted(self._levels.items()))

    def problems(self) -> dict[str, str]:
        return {key: str(error) for key, error in sorted(self._problems.items())}

    def served(self) -> list[Level]:
        """Return the version of each level that :meth:`get` gives, in order of name."""
        held = {key: versions[0] for key, versions in self._held.items()}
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
        problems = [f"level {each}" for each in self.problems().values()]
        problems += [_unreadable(x) for x in self._folders if x.trouble]
        return Answer({"published": len(self._levels), "problems": problems}, _render)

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
        for folder in self._folders:
            if folder.trouble:
                raise ConfigError(_unreadable(folder))
        self._warn_of_folders()
        for key, original in changes.items():
            if original:
                self._record(key, original, self._copy(original))
                if original.rival:
                    raise ConfigError(f"level {self._problems[key]}")
        problems = [text for key, text in self.problems().items() if key in changes]
        for problem in problems[:_PROBLEMS_AT_START]:
            _log.warn("Level {problem}", problem=problem)
        if count := len(problems[_PROBLEMS_AT_START:]):
            _log.warn("{count} more levels are not published", count=count)

    def _poll(self) -> None:
        if self._polls_to_skip:
            self._polls_to_skip -= 1
        elif not self._lock.locked:
            self._lock.run(self._scan, at_once=False)

    async def _scan(self, at_once: bool) -> None:
        try:
            began = self._reactor.seconds()
            retry = at_once or began >= self._retry_at
            changes = await in_thread(self._reactor, self._find_changes, at_once, retry)
            self._warn_of_folders()
            changed = False
            for key, original in changes.items():
                if self._stopped:
                    return
                changed |= await self._take_up(key, original)
            if changes:
                now = self._reactor.seconds()
                self._retry_at = now + max(_RETRY_SECONDS, (now - began) / _RETRY_SHARE)
            for subscriber in list(self._subscribers.values()) if changed else ():
                await subscriber()
        except Exception:
            self._faults.report("scanning the levels")

    def _find_changes(
        self, at_once: bool, retry: bool = False
    ) -> dict[str, Original | None]:
        """Return what is to be copied, and ``None`` for what has gone. This blocks."""
        self._copies.sweep()
        before = self._seen
        seen: dict[str, Original] = {}
        for folder in self._folders:
            folder.read(self._limits, self._own_files)
            seen |= folder.originals
        self._seen = seen
        files = sum(original.fingerprint.files for original in seen.values())
        self._polls_to_skip = files // _FILES_EACH_POLL
        return {
            key: seen.get(key)
            for key in sorted(seen | self._copied)
            if at_once or seen.get(key) == before.get(key)
            if seen.get(key) != self._copied.get(key) or self._is_due_again(key, retry)
        }

    def _is_due_again(self, key: str, retry: bool) -> bool:
        """Say whether an unchanged level is due another try, or has lost its copy."""
        if isinstance(self._problems.get(key), CannotCopy):
            return retry
        level = self._levels.get(key)
        return level is not None and not self._copies.has(level)

    async def _take_up(self, key: str, original: Original | None) -> bool:
        """Publish or withdraw one level, and say whether that changed anything."""
        level, problem = self._levels.get(key), self._problems.get(key)
        if original is None:
            _log.info("Level {name} is gone", name=repr(self._copied.pop(key).name))
            self._levels.pop(key, None)
            self._problems.pop(key, None)
            return True
        self._record(
            key, original, await in_thread(self._reactor, self._copy, original)
        )
        if (new := self._problems.get(key)) is None:
            _log.info("Level {name} is published", name=repr(original.name))
            return True
        if level and not self._copies.has(level):
            del self._levels[key]
        elif str(problem) == str(new):
            return False
        _log.warn("Level {problem}", problem=str(new))
        return True

    def _copy(self, original: Original) -> Level | LevelError:
        """Return a checked copy, or why there is none. This blocks."""
        try:
            if original.rival:
                raise LevelError(f"it has the same name as {original.rival}")
            level = self._copies.make(original.name, original.path)
            if Fingerprint.of(original.path, self._limits) != original.fingerprint:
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

    def _warn_of_folders(self) -> None:
        """Log each folder that has become unreadable or empty."""
        warnings = {
            f"Cannot read the levels in {folder.path}: {folder.trouble}."
            " They are still served, but a restart would be refused"
            if folder.trouble
            else f"No levels in {folder.path}: it holds no NAME.zip and no folder"
            for folder in self._folders
            if folder.trouble or not folder.originals
        }
        for warning in sorted(warnings - self._warnings):
            _log.warn("{warning}", warning=printable(warning))
        self._warnings = warnings


def _unreadable(folder: Folder) -> str:
    return printable(f"cannot read levels from {folder.path}: {folder.trouble}")


def _render(status: Mapping[str, Any]) -> str:
    return "\n".join([f"{status['published']} levels published", *status["problems"]])
