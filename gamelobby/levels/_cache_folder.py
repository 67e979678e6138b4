"""The folder in which a player's checked archives are kept."""

import hashlib
import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from gamelobby.errors import LevelError
from gamelobby.levels._archive import Level, LevelLimits, inspect
from gamelobby.tools import in_thread

MAX_CACHE_BYTES = 2**30
# A smaller file counts as this much, which keeps their number to 4,096.
_LEAST_FILE_BYTES = 256 * 1024
# The folder may be one in which a player has other things.
_OUR_FILES = re.compile(r"[0-9a-f]{64}\.zip|urls/[0-9a-f]{32}\.(json|lock|part)")


@attrs.frozen
class CacheFolder:
    """
    Archives named ``SHA256.zip``, which other programs may be reading.

    Windows cannot replace or delete a file that is open, so a whole one is never
    written again. Its date says when it was last used.
    """

    reactor: Any
    path: Path
    limits: LevelLimits

    def path_of(self, sha256: str) -> Path:
        if not re.fullmatch("[0-9a-fA-F]{64}", sha256):
            raise LevelError("a SHA-256 has 64 hexadecimal digits")
        return self.path / f"{sha256.lower()}.zip"

    async def find(self, name: str, sha256: str | None) -> Level | None:
        """Return the archive with that hash, if it is here. A damaged one goes."""
        if not sha256 or not (path := self.path_of(sha256)).exists():
            return None
        try:
            level = await self._inspect(name, path, unpack=False)
            if level.sha256 == sha256.lower():
                with suppress(OSError):  # The folder may be another user's.
                    os.utime(path)
                return level
        except LevelError:
            # A whole copy may only be over our limits, and in use by others.
            if await in_thread(self.reactor, _digest, path) == path.stem:
                raise
        with suppress(OSError):
            path.unlink()
        return None

    async def install(self, name: str, download: Path, expected: str | None) -> Level:
        """Check a finished download, and only then give it its name."""
        level = await self._inspect(name, download, unpack=True)
        check_hash(level.sha256, expected)
        if known := await self.find(name, level.sha256):
            download.unlink()
            return known
        path = download.replace(self.path_of(level.sha256))
        return attrs.evolve(level, path=path, opener=lambda: path.open("rb"))

    async def make_room(self, size: int, keep: str) -> None:
        """Fit *size* more bytes, by deleting the least used files not named *keep*."""
        await in_thread(self.reactor, self._shrink, MAX_CACHE_BYTES - size, keep)

    def _shrink(self, allowed: int, keep: str) -> None:
        files = []
        for path in (*self.path.glob("*.zip"), *self.path.glob("urls/*")):
            if _OUR_FILES.fullmatch(path.relative_to(self.path).as_posix()):
                with suppress(OSError):  # Another program may be doing the same.
                    status = path.stat()
                    size = max(status.st_size, _LEAST_FILE_BYTES)
                    files.append((status.st_mtime_ns, size, path))
        excess = sum(size for _, size, _ in files) - allowed
        for _, size, path in sorted(files):
            if excess > 0 and path.stem != keep:
                with suppress(OSError):
                    path.unlink(missing_ok=True)
                    excess -= size

    async def _inspect(self, name: str, path: Path, unpack: bool) -> Level:
        check = partial(
            inspect, name, lambda: path.open("rb"), self.limits, path, unpack=unpack
        )
        return await in_thread(self.reactor, check)


def check_hash(actual: str | None, expected: str | None) -> None:
    """Raise ``LevelError`` if both hashes are known and they differ."""
    if actual and expected and actual != expected.lower():
        raise LevelError(
            f"its SHA-256 is {actual}, not {expected}; the host has another version"
        )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
