"""
The operator's zip files and folders, and noticing their changes.

They are polled, since that works on every system and on network disks. Everything
here blocks.
"""

import os
import stat
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gamelobby.errors import LevelError
from gamelobby.levels._archive import LevelLimits, check_limits
from gamelobby.levels._names import is_left_out, level_key, level_name

# One poll looks at about this many files, so that its cost does not grow with the
# levels. Larger collections take turns.
_FILES_EACH_POLL = 4000
# Looking at a level at all costs as much as this many of its files.
_LEVEL_COST = 3


def walk(folder: Path, limits: LevelLimits) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the path and status of each file that belongs in a folder's archive."""
    count, pending = 0, [str(folder)]
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                if is_left_out(entry.name):
                    continue
                count += 1
                if count > limits.max_members:
                    check_limits(limits, members=count)
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    yield entry.path, entry.stat(follow_symlinks=False)


class Fingerprint(NamedTuple):
    """What changes with a level's contents, even if their size and date do not."""

    value: int
    files: int

    @classmethod
    def of(cls, path: Path, limits: LevelLimits) -> "Fingerprint":
        marks = set()
        try:
            status = path.lstat()
            is_folder = stat.S_ISDIR(status.st_mode)
            for name, s in walk(path, limits) if is_folder else [("", status)]:
                # Unlike the modification time, the change time cannot be set.
                marks.add((name, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns))
        except (OSError, LevelError) as error:
            return cls(hash(str(error)), len(marks))
        return cls(hash(frozenset(marks)), len(marks))


class Original(NamedTuple):
    """A zip file or a folder that is meant to be a level."""

    name: str
    path: Path
    #: This changes when another file is renamed over it.
    inode: int
    #: The name of another file in the same folder that would be the same level.
    rival: str | None


class Sighting(NamedTuple):
    """An original, as it was at one moment."""

    original: Original
    fingerprint: Fingerprint


class Folder:
    """One of the operator's folders of levels."""

    def __init__(self, path: Path, left_out: Sequence[Path]) -> None:
        self.path = path
        #: Its levels by key, as of the last time that it could be read.
        self.originals: dict[str, Original] = {}
        #: Why it cannot be read at present.
        self.trouble: str | None = None
        self._left_out = left_out
        self._entries: set[tuple[str, int, bool]] = set()

    def read(self) -> bool:
        """List the folder again, and say whether its entries have changed."""
        try:
            with os.scandir(self.path) as listing:
                entries = {(x.name, x.inode(), _is_folder(x)) for x in listing}
        except OSError as error:
            self.trouble = error.strerror
            return False
        self.trouble = None
        if entries == self._entries:
            return False
        self._entries, self.originals = entries, {}
        skipped = self._names_left_out()
        for file_name, inode, is_folder in sorted(entries):
            name = level_name(file_name, is_folder)
            if name and not is_left_out(name) and file_name not in skipped:
                other = self.originals.get(level_key(name))
                rival = other.path.name if other else None
                path = self.path / file_name
                self.originals[level_key(name)] = Original(name, path, inode, rival)
        return True

    def _names_left_out(self) -> set[str]:
        """Return the subfolders that are, or that hold, a folder to be left out."""
        here = self.path.resolve()
        inside = [x.relative_to(here) for x in self._left_out if here in x.parents]
        return {path.parts[0] for path in inside}


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # A link to a folder counts, so that the operator is told that it is not followed.
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


class Originals:
    """
    The levels in some folders, where a later folder's replaces an earlier one's.

    A poll lists every folder, so it sees at once what was added, removed or renamed.
    Finding an edit takes a look at every file, so there the levels take turns.

    :param left_out: Resolved folders that are never in a level, such as the server's.
    """

    def __init__(
        self, paths: Sequence[Path], limits: LevelLimits, left_out: Sequence[Path]
    ) -> None:
        self.folders = [Folder(path, left_out) for path in paths]
        self._limits = limits
        self._left_out = left_out
        self._originals: dict[str, Original] = {}
        self._reported: dict[str, Sighting] = {}
        # What has changed, but has yet to look the same twice. None is a removal.
        self._unsettled: dict[str, Sighting | None] = {}
        self._turns: deque[str] = deque()
        self._allowance = 0

    def add_beneath(self, path: Path) -> None:
        """Add a folder whose levels give way to those of all the others."""
        self.folders.insert(0, Folder(path, self._left_out))

    def poll(
        self, is_wanted_again: Callable[[str], bool], *, at_once: bool
    ) -> dict[str, Sighting | None]:
        """
        Return what has changed since the last poll, by key. ``None`` is a removal.

        :param is_wanted_again: Says whether to report a level that has not changed.
        :param at_once: Look at every level, and do not wait for changes to settle.
        """
        due = self._read_folders() | self._unsettled.keys()
        due.update(self._originals if at_once else self._take_turns())
        out_of_reach = [folder.path for folder in self.folders if folder.trouble]
        changes: dict[str, Sighting | None] = {}
        for key in sorted(due):
            original, seen = self._originals.get(key), None
            if original and out_of_reach and original.path.parent in out_of_reach:
                continue
            if original:
                seen = Sighting(original, Fingerprint.of(original.path, self._limits))
            settled = key in self._unsettled and self._unsettled.pop(key) == seen
            if seen == self._reported.get(key):
                if seen and is_wanted_again(key):
                    changes[key] = seen
            elif not (settled or at_once):
                self._unsettled[key] = seen
            elif seen:
                changes[key] = self._reported[key] = seen
            else:
                changes[key] = None
                del self._reported[key]
        return changes

    def _read_folders(self) -> set[str]:
        """Return the keys of the levels that have come, gone or been replaced."""
        changed = [folder for folder in self.folders if folder.read()]
        if not changed:
            return set()
        before, self._originals = self._originals, {}
        for folder in self.folders:
            self._originals |= folder.originals
        self._turns = deque(key for key in self._turns if key in self._originals)
        self._turns.extend(key for key in self._originals if key not in before)
        return {key for key, _ in before.items() ^ self._originals.items()}

    def _take_turns(self) -> Iterator[str]:
        # A level that is larger than the allowance is paid for by the next polls.
        self._allowance = min(self._allowance, 0) + _FILES_EACH_POLL
        for _ in range(len(self._turns)):
            if self._allowance <= 0:
                return
            yield (key := self._turns[0])
            self._turns.rotate(-1)
            known = self._reported.get(key)
            self._allowance -= _LEVEL_COST + (known.fingerprint.files if known else 0)
