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
import weakref
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from gamelobby.errors import LevelError
from gamelobby.levels._archive import Level, LevelLimits, check_limits, inspect
from gamelobby.levels._members import CHUNK_BYTES, UNIX
from gamelobby.levels._names import check_level_name, level_name
from gamelobby.levels._originals import walk

# The dot keeps a copy from ever becoming part of a level.
_PREFIX = ".gamelobby-level-"
# What no level is meant to hold, whether or not the server is using that very file.
_SECRETS = {
    "a private key": re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----\r?\n"),
    "a server's saved state": re.compile(
        rb"(?s)\ASQLite format 3\0.*CREATE TABLE records \(\s+kind TEXT"
    ),
}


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

    A *folder* must be this server's alone: a killed server's copies are deleted.
    """

    def __init__(
        self, folder: Path | None, limits: LevelLimits, own_files: Sequence[Path] = ()
    ) -> None:
        self._folder = folder
        self._limits = limits
        self._own_files = own_files
        # The level that uses each copy, for as long as anything refers to that level.
        self._users: dict[Path, weakref.ref[Level]] = {}
        _delete(folder.glob(f"{_PREFIX}*") if folder else ())
        weakref.finalize(self, _delete, self._users.keys())

    def sweep(self) -> set[Level]:
        """Delete the copies that are out of use. Return the levels that lost theirs."""
        lost = set()
        for path, user in list(self._users.items()):
            if (level := user()) is None:
                with suppress(OSError):  # Windows refuses until its downloads end.
                    path.unlink(missing_ok=True)
                    del self._users[path]
            elif not os.access(path, os.R_OK):
                lost.add(level)
        return lost

    def clear(self) -> None:
        """Delete every copy, in use or not."""
        _delete(self._users)

    def make(self, name: str, original: Path) -> Level:
        """Make a level of a zip file or a folder, or raise ``LevelError``."""
        check_level_name(name)
        if self._folder:
            with suppress(OSError):  # A full state disk must not stop the server.
                return self._copy_into(self._folder, name, original)
        try:
            return self._copy_into(None, name, original)
        except OSError as error:
            # The name of a temporary file would make each try seem a new trouble.
            culprit = Path(error.filename or "")
            what = repr(culprit.name) if culprit.is_relative_to(original) else "it"
            raise CannotCopy(f"{what} cannot be copied: {error.strerror}") from None

    def _copy_into(self, folder: Path | None, name: str, original: Path) -> Level:
        descriptor, made = tempfile.mkstemp(prefix=_PREFIX, dir=folder)
        path = Path(made)
        try:
            with open(descriptor, "wb") as file:
                if stat.S_ISDIR((status := original.lstat()).st_mode):
                    self._zip(original, file)
                else:
                    check_limits(self._limits, size=status.st_size)
                    self._transfer(original, original.name, status, file)
            level = inspect(name, lambda: self._open(path), self._limits)
            _refuse_secrets(path)
        except BaseException:
            _delete([path])
            raise
        self._users[path] = weakref.ref(level)
        return level

    def _open(self, path: Path) -> IO[bytes]:
        """Open a copy. By calling this, a level keeps us from deleting them all."""
        return path.open("rb")

    def _zip(self, folder: Path, file: IO[bytes]) -> None:
        """Zip a folder so that the same files give the same bytes, and caches hold."""
        found = walk(folder, self._limits)
        files = {Path(path).relative_to(folder).as_posix(): s for path, s in found}
        check_limits(self._limits, unpacked=sum(s.st_size for s in files.values()))
        with zipfile.ZipFile(file, "w") as archive:
            for name, status in sorted(files.items()):
                if re.search("[\ud800-\udfff]", name):
                    raise LevelError(f"the name {name!r} is not UTF-8")
                info = zipfile.ZipInfo(name)  # It is dated 1980.
                info.compress_type = zipfile.ZIP_DEFLATED
                info.create_system = UNIX
                info.external_attr = (stat.S_IFREG | 0o644) << 16
                info.file_size = status.st_size
                with archive.open(info, "w") as member:
                    self._transfer(folder / name, name, status, member)
                check_limits(self._limits, size=file.tell())

    def _transfer(
        self, path: Path, name: str, status: os.stat_result, target: IO[bytes]
    ) -> None:
        """Copy one of the operator's files, which was found with that *status*."""
        if not stat.S_ISREG(status.st_mode):
            raise LevelError(f"{name!r} is a symbolic link or a special file")
        # A hard link or a second mount gives a file another path.
        for own in self._own_files:
            with suppress(OSError):
                if os.path.samestat(status, own.stat()):
                    raise LevelError(f"{name!r} is one of the server's own files")
        with path.open("rb") as source:
            # Whoever may upload levels could have put a link in its place since.
            if not os.path.samestat(status, os.fstat(source.fileno())):
                raise CannotCopy("it changed while it was being read")
            shutil.copyfileobj(source, target, CHUNK_BYTES)


def _refuse_secrets(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            with archive.open(info) as member:
                start = member.read(CHUNK_BYTES)
            for kind, pattern in _SECRETS.items():
                if pattern.search(start):
                    raise LevelError(f"member {info.filename!r} holds {kind}")


def _delete(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):  # The next start clears what is left.
            path.unlink()
