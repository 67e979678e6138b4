"""
The operator's zip files and folders, and what shows that one has changed.

They are polled, since that works on every system and on network disks. Everything
here blocks.
"""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gamelobby.errors import LevelError
from gamelobby.levels._archive import LevelLimits, check_limits
from gamelobby.levels._names import is_left_out, level_key, level_name


def walk(folder: Path, limits: LevelLimits) -> Iterator[tuple[str, os.stat_result]]:
    """Yield the path and status of each file that belongs in a folder's archive."""
    count, pending = 0, [str(folder)]
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                if is_left_out(entry.name):
                    continue
                check_limits(limits, members=(count := count + 1))
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    yield entry.path, os.lstat(entry)


def fingerprint(path: Path, limits: LevelLimits) -> int:
    """Return what changes with a level's contents, even if size and date do not."""
    try:
        status = path.lstat()
        files = walk(path, limits) if stat.S_ISDIR(status.st_mode) else [("", status)]
        # Unlike the modification time, the change time cannot be set.
        marks = ((x, s.st_ino, s.st_size, s.st_ctime_ns, s.st_mtime) for x, s in files)
        return hash(frozenset(marks))
    except (OSError, LevelError) as error:
        return hash(str(error))


class Original(NamedTuple):
    """A zip file or a folder that is meant to be a level, as it was at one moment."""

    name: str
    path: Path
    fingerprint: int
    #: The name of another file in the same folder that would be the same level.
    rival: str | None


class Folder:
    """A folder of levels."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        #: Its levels by key, as of the last time that it could be read.
        self.originals: dict[str, Original] = {}
        #: Why it cannot be read at present.
        self.trouble: str | None = None

    def read(self, limits: LevelLimits, own_files: Sequence[Path]) -> None:
        """Look at every level. What is or holds one of *own_files* is not a level."""
        try:
            paths = sorted(self.path.iterdir())
        except OSError as error:
            self.trouble = error.strerror
            return
        here = self.path.resolve()
        private = {x.relative_to(here).parts[0] for x in own_files if here in x.parents}
        found: dict[str, Original] = {}
        for path in paths:
            # A link to a folder counts, so that its owner is told why it is refused.
            name = level_name(path.name, os.path.isdir(path))
            if name and not is_left_out(name) and path.name not in private:
                other = found.get(key := level_key(name))
                rival = other.path.name if other else None
                found[key] = Original(name, path, fingerprint(path, limits), rival)
        self.originals, self.trouble = found, None
