"""
Private copies of the operator's levels. Everything here blocks.

The operator may overwrite a level at any moment, so what is hashed and served is a
copy. It is a file that is open only while it is read, and that is kept for as long as
a ``Level`` refers to it.
"""

import os
import re
import shutil
import stat
import tempfile
import uuid
import weakref
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

import attrs

from gamelobby.errors import LevelError
from gamelobby.levels._archive import CHUNK, Level, LevelLimits, check_limits, inspect
from gamelobby.levels._members import UNIX
from gamelobby.levels._names import check_level_name, level_name
from gamelobby.levels._originals import walk

# The dot keeps a copy from ever becoming part of a level.
_PREFIX = ".gamelobby-level-"

_Opener = Callable[[], IO[bytes]]


class CannotCopy(LevelError):
    """A disk failed us. Nothing need be wrong with the level, so try again later."""


def load_level(
    path: str | os.PathLike[str], limits: LevelLimits | None = None
) -> Level:
    """
    Return the level that a server would make of a folder or ``NAME.zip``. This blocks.

    :raises LevelError: If it cannot be read, or fails a check.
    """
    whole = Path(os.path.abspath(path))
    name = level_name(whole.name, os.path.isdir(whole))
    if name is None:
        raise LevelError("it is neither a folder nor a file named NAME.zip")
    return Copies(None, limits or LevelLimits()).make(name, whole)


class Copies:
    """
    Makes copies in *folder*, or in the system's temporary folder if that fails.

    The folder must be this server's alone: a killed server's copies are deleted.
    """

    def __init__(self, folder: Path | None, limits: LevelLimits) -> None:
        self._folder = folder
        self._limits = limits
        self._paths: dict[str, Path] = {}
        # The function that opens each copy, by hash. Its levels and its open files
        # refer to it, so it vanishes from here when the copy is no longer in use.
        self._openers = weakref.WeakValueDictionary[str, _Opener]()
        self._open_files = weakref.WeakKeyDictionary[IO[bytes], _Opener]()
        _delete(folder.glob(f"{_PREFIX}*") if folder else ())
        weakref.finalize(self, _delete, self._paths.values())

    def has(self, level: Level) -> bool:
        """Say whether a level's copy is still there to be read."""
        path = self._paths.get(level.sha256)
        return path is not None and os.access(path, os.R_OK)

    def sweep(self) -> None:
        """Delete the copies that nothing uses. That is slow, so use a thread."""
        unused = [sha256 for sha256 in self._paths if sha256 not in self._openers]
        _delete(map(self._paths.pop, unused))

    def clear(self) -> None:
        """Delete every copy, in use or not."""
        _delete(self._paths.values())

    def make(self, name: str, original: Path) -> Level:
        """Make a level of a zip file or a folder, or raise ``LevelError``."""
        check_level_name(name)
        if self._folder:
            with suppress(OSError):  # A full state disk need not stop the game.
                return self._make_in(self._folder, name, original)
        try:
            return self._make_in(Path(tempfile.gettempdir()), name, original)
        except OSError as error:
            culprit = Path(error.filename or "")
            if culprit.is_relative_to(original):
                raise CannotCopy(
                    f"cannot read {culprit.name!r}: {error.strerror}"
                ) from None
            raise CannotCopy(f"it cannot be copied: {error.strerror}") from None

    def _make_in(self, folder: Path, name: str, original: Path) -> Level:
        path = folder / f"{_PREFIX}{uuid.uuid4().hex}"
        try:
            with path.open("xb") as file:
                _write_archive(original, file, self._limits)
            level = inspect(name, lambda: path.open("rb"), self._limits)
        except BaseException:
            _delete([path])
            raise
        if self.has(level):
            _delete([path])
        else:
            # If a copy was lost, this also mends the levels that matches still hold.
            self._paths[level.sha256] = path
        opener = partial(self._open, level.sha256)
        return attrs.evolve(
            level, opener=self._openers.setdefault(level.sha256, opener)
        )

    def _open(self, sha256: str) -> IO[bytes]:
        file = self._paths[sha256].open("rb")
        self._open_files[file] = self._openers[sha256]
        return file


def _delete(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):  # The next start clears what is left.
            path.unlink()


def _write_archive(original: Path, file: IO[bytes], limits: LevelLimits) -> None:
    status = original.lstat()
    if stat.S_ISDIR(status.st_mode):
        _zip(original, file, limits)
        return
    _require_plain(original.name, status)
    check_limits(limits, size=status.st_size)
    with original.open("rb") as source:
        shutil.copyfileobj(source, file, CHUNK)


def _require_plain(name: str, status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise LevelError(f"{name!r} is a symbolic link or a special file")


def _zip(folder: Path, file: IO[bytes], limits: LevelLimits) -> None:
    """Zip a folder so that the same files give the same bytes, and caches hold."""
    files = {Path(p).relative_to(folder).as_posix(): s for p, s in walk(folder, limits)}
    check_limits(limits, unpacked=sum(status.st_size for status in files.values()))
    with zipfile.ZipFile(file, "w") as archive:
        for name, status in sorted(files.items()):
            _require_plain(name, status)
            if re.search("[\ud800-\udfff]", name):
                raise LevelError(f"the name {name!r} is not UTF-8")
            info = zipfile.ZipInfo(name)  # It is dated 1980.
            info.compress_type = zipfile.ZIP_DEFLATED
            info.create_system = UNIX
            info.external_attr = (stat.S_IFREG | 0o644) << 16
            info.file_size = status.st_size
            with (
                (folder / name).open("rb") as source,
                archive.open(info, "w") as member,
            ):
                shutil.copyfileobj(source, member, CHUNK)
            check_limits(limits, size=file.tell())
