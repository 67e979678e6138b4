"""
Taking a private copy of the operator's file or folder. Everything here blocks.

The operator may overwrite a level at any moment, so what is hashed and served
is a copy that has no name, and that lasts as long as someone refers to it.
"""

import errno
import io
import os
import re
import shutil
import stat
import tempfile
import weakref
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from gamelobby.errors import LevelError
from gamelobby.levels._archive import CHUNK, Level, LevelLimits, inspect, is_clutter


class _Copy:
    def __init__(self, file: IO[bytes]) -> None:
        self.descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor)

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_Reader(self))


class _Reader(io.RawIOBase):
    """Reads at a position of its own, so that many can share one descriptor."""

    def __init__(self, copy: _Copy) -> None:
        self._copy = copy
        self._position = 0

    def fileno(self) -> int:
        return self._copy.descriptor

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        start = (0, self._position, os.fstat(self.fileno()).st_size)[whence]
        if start + offset < 0:
            raise OSError(errno.EINVAL, "seek before the start")
        self._position = start + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self.fileno(), [buffer], self._position)
        self._position += count
        return count


def _files(folder: Path, limits: LevelLimits) -> Iterator[tuple[Path, os.stat_result]]:
    count, pending = 0, [folder]
    while pending:
        for path in sorted(pending.pop().iterdir()):
            if path.name.startswith(".") or is_clutter(path.name):
                continue
            count += 1
            limits._check_contents(count, 0)
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode):
                pending.append(path)
            else:
                yield path, status


def signature(path: Path, limits: LevelLimits) -> int:
    """Return a number that changes with the contents, whatever the size and date."""
    try:
        status = path.lstat()
        is_folder = stat.S_ISDIR(status.st_mode)
        # Unlike the modification time, the change time cannot be set.
        marks = tuple(
            (str(each), s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns)
            for each, s in (_files(path, limits) if is_folder else [(path, status)])
        )
        return hash(marks)
    except (OSError, LevelError) as error:
        return hash(str(error))


def snapshot(name: str, path: Path, limits: LevelLimits, cache: Path | None) -> Level:
    """Make a level of a zip file or a folder, or raise ``LevelError``."""
    try:
        with tempfile.TemporaryFile(dir=cache) as file:
            if path.is_dir() and not path.is_symlink():
                _zip(path, file, limits)
            else:
                _require_plain(path.name, path.lstat())
                limits._check_size(path.stat().st_size)
                with path.open("rb") as source:
                    shutil.copyfileobj(source, file, CHUNK)
            file.flush()
            return inspect(name, _Copy(file).open, limits)
    except OSError as error:
        if cache is not None:  # A full state disk need not stop the game.
            return snapshot(name, path, limits, None)
        raise LevelError(f"it cannot be copied: {error}") from None


def _require_plain(name: str, status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise LevelError(f"{name!r} is a symbolic link or a special file")


def _zip(folder: Path, file: IO[bytes], limits: LevelLimits) -> None:
    """The same files give the same bytes, so players keep their cached copies."""
    files = {p.relative_to(folder).as_posix(): s for p, s in _files(folder, limits)}
    limits._check_contents(0, sum(status.st_size for status in files.values()))
    with zipfile.ZipFile(file, "w") as archive:
        for name, status in sorted(files.items()):
            _require_plain(name, status)
            if re.search("[\ud800-\udfff]", name):
                raise LevelError(f"the name {name!r} is not UTF-8")
            info = zipfile.ZipInfo(name)  # Dated 1980.
            info.compress_type = zipfile.ZIP_DEFLATED
            info.external_attr = (stat.S_IFREG | 0o644) << 16
            info.file_size = status.st_size
            with (
                (folder / name).open("rb") as source,
                archive.open(info, "w") as member,
            ):
                shutil.copyfileobj(source, member, CHUNK)
            limits._check_size(file.tell())
