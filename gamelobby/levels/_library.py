"""The levels that a server offers, kept in step with the operator's folders."""

import math
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from twisted.application.service import Service
from twisted.internet.defer import Deferred, DeferredLock
from twisted.logger import Logger
from zope.interface import implementer

from gamelobby.errors import ConfigError, LevelError
from gamelobby.interfaces import Answer, Health, ILevelLibrary
from gamelobby.levels._archive import Level
from gamelobby.levels._copies import CannotCopy, Copies
from gamelobby.levels._names import level_key
from gamelobby.levels._originals import Fingerprint, Folder, Originals, Sighting
from gamelobby.levels._settings import LevelSettings, limits_in
from gamelobby.text import printable
from gamelobby.tools import BasePart, Faults, Periodic, in_thread

_log = Logger()

_BUNDLED = Path(__file__).parent / "bundled"
# A change is taken up once it has looked the same in two polls.
POLL_SECONDS = 2
# A level that a disk would not let us copy is tried again after this long, or later
# if its tries would otherwise take more than this share of the time.
_RETRY_SECONDS = 5
_RETRY_SHARE = 0.1
# Start-up names only so many bad levels, lest they bury its other warnings.
_PROBLEMS_AT_START = 10


class _Problem(NamedTuple):
    """Why a level, or its newest version, is not published."""

    sentence: str
    #: When to try again even though the level has not changed.
    retry_at: float


@implementer(ILevelLibrary)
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
        own_folder = None if state_dir is None else Path(state_dir).absolute()
        self._wants_bundled = settings.bundled_levels
        folders = [Path(each).absolute() for each in settings.levels]
        private = (*settings.left_out, *own_files, own_folder)
        left_out = [Path(x).resolve() for x in private if x]
        self._originals = Originals(folders, self._limits, left_out)
        self._copies = Copies(own_folder, self._limits)

        self._levels: dict[str, Level] = {}
        # The versions that matches are using, by key, with the oldest first.
        self._held: dict[str, list[Level]] = {}
        self._problems: dict[str, _Problem] = {}
        # What the log last said of each folder.
        self._remarks: dict[Folder, str | None] = {}
        self._subscribers: dict[object, Callable[[], Awaitable[None]]] = {}
        self._stopped = False
        self._lock = DeferredLock()
        self._timer = Periodic(reactor, POLL_SECONDS, self._poll)
        self._faults = Faults(_log)
        self._load()
        self.bundle(_BUNDLED)

    def bundle(self, folder: str | os.PathLike[str]) -> None:
        if self._wants_bundled:
            self._originals.add_beneath(Path(folder).absolute())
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
        return {key: each.sentence for key, each in sorted(self._problems.items())}

    def served(self) -> list[Level]:
        """Return the version of each level that :meth:`get` gives, in order of name."""
        held = {key: versions[0] for key, versions in self._held.items()}
        return [level for _, level in sorted((self._levels | held).items())]

    def refresh(self) -> Deferred[None]:
        """Take up every change now, on the operator's word that it is complete."""
        return self._lock.run(self._scan, at_once=True)

    def health(self) -> Health:
        # Anyone can read this, so the paths are left to the log and to admin status.
        folders = self._originals.folders
        causes = {f"a folder cannot be read: {x.trouble}" for x in folders if x.trouble}
        if count := len(self._problems):
            subject = "1 level is" if count == 1 else f"{count} levels are"
            causes.add(f"{subject} not published, such as {min(self._problems)!r}")
        return Health("degraded", "; ".join(sorted(causes))) if causes else Health()

    def commands(self) -> Mapping[str, Callable[..., Any]]:
        return {"status": self._status}

    def _status(self) -> Answer:
        problems = [f"level {each}" for each in self.problems().values()]
        problems += [_unreadable(x) for x in self._originals.folders if x.trouble]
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
        found = self._originals.poll(lambda key: False, at_once=True)
        for folder in self._originals.folders:
            if folder.trouble:
                raise ConfigError(_unreadable(folder))
        self._remark_on_folders()
        for key, seen in found.items():
            assert seen is not None
            began, result = self._reactor.seconds(), self._copy(seen)
            if seen.original.rival:
                raise ConfigError(f"level {seen.original.path}: {result}")
            self._record(key, seen, result, began)
        problems = [text for key, text in self.problems().items() if key in found]
        for problem in problems[:_PROBLEMS_AT_START]:
            _log.warn("Level {problem}", problem=problem)
        if count := len(problems[_PROBLEMS_AT_START:]):
            _log.warn("{count} more levels are not published", count=count)

    def _poll(self) -> None:
        if not self._lock.locked:
            self._lock.run(self._scan, at_once=False)

    async def _scan(self, at_once: bool) -> None:
        now = math.inf if at_once else self._reactor.seconds()

        def poll() -> dict[str, Sighting | None]:
            self._copies.sweep()
            wanted = partial(self._is_wanted_again, now)
            return self._originals.poll(wanted, at_once=at_once)

        try:
            changes = await in_thread(self._reactor, poll)
            self._remark_on_folders()
            changed = False
            for key, seen in changes.items():
                if self._stopped:
                    return
                changed |= await self._take_up(key, seen)
            for subscriber in list(self._subscribers.values()) if changed else ():
                await subscriber()
        except Exception:
            self._faults.report("scanning the levels")

    def _is_wanted_again(self, now: float, key: str) -> bool:
        """Say whether an unchanged level is due another try, or has lost its copy."""
        problem, level = self._problems.get(key), self._levels.get(key)
        if problem and problem.retry_at < math.inf:
            return problem.retry_at <= now
        return level is not None and not self._copies.has(level)

    async def _take_up(self, key: str, seen: Sighting | None) -> bool:
        """Publish or withdraw one level, and say whether that changed anything."""
        level, problem = self._levels.get(key), self._problems.get(key)
        if seen is None:
            _log.info("Level {name} is gone", name=repr(level.name if level else key))
            self._levels.pop(key, None)
            self._problems.pop(key, None)
            return True
        began = self._reactor.seconds()
        self._record(key, seen, await in_thread(self._reactor, self._copy, seen), began)
        if (new := self._problems.get(key)) is None:
            _log.info("Level {name} is published", name=repr(seen.original.name))
            return True
        if level and not self._copies.has(level):
            del self._levels[key]
        elif problem and problem.sentence == new.sentence:
            return False
        _log.warn("Level {problem}", problem=new.sentence)
        return True

    def _copy(self, seen: Sighting) -> Level | LevelError:
        """Return a checked copy, or why there is none. This blocks."""
        name, path, _, rival = seen.original
        try:
            if rival:
                raise LevelError(f"it has the same name as {rival}")
            level = self._copies.make(name, path)
            if Fingerprint.of(path, self._limits) != seen.fingerprint:
                raise CannotCopy("it changed while it was being read")
            return level
        except LevelError as error:
            return type(error)(str(error))  # Its traceback would keep the copy alive.
        except Exception as error:
            self._faults.report("copying a level")
            return LevelError(f"it caused {type(error).__name__}")

    def _record(
        self, key: str, seen: Sighting, result: Level | LevelError, began: float
    ) -> None:
        if isinstance(result, Level):
            self._levels[key] = result
            self._problems.pop(key, None)
            return
        now, pause = self._reactor.seconds(), math.inf
        if isinstance(result, CannotCopy):
            pause = max(_RETRY_SECONDS, (now - began) / _RETRY_SHARE)
        sentence = printable(f"'{seen.original.path}' is not published: {result}")
        self._problems[key] = _Problem(sentence, now + pause)

    def _remark_on_folders(self) -> None:
        """Log each folder that has become unreadable or empty, or has recovered."""
        for folder in self._originals.folders:
            path, remark = printable(str(folder.path)), None
            if folder.trouble:
                remark = (
                    f"Cannot read the levels in {path}: {folder.trouble}."
                    " They are still served, but a restart would be refused"
                )
            elif not folder.originals:
                remark = f"No levels in {path}: it holds no NAME.zip and no folder"
            if remark != self._remarks.get(folder):
                self._remarks[folder] = remark
                if remark:
                    _log.warn("{remark}", remark=remark)
                else:
                    _log.info("Found levels in {path}", path=path)


def _unreadable(folder: Folder) -> str:
    return printable(f"cannot read levels from {folder.path}: {folder.trouble}")


def _render(status: Mapping[str, Any]) -> str:
    return "\n".join([f"{status['published']} levels published", *status["problems"]])
