"""The folder in which a player's checked archives are kept."""

import hashlib
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from gamelobby.errors import LevelError
from gamelobby.levels._archive import Level, LevelLimits, inspect
from gamelobby.tools import in_thread


class HashMismatch(LevelError):
    """A host has another version of a level than the one that was asked for."""


@attrs.frozen
class CacheFolder:
    """
    Archives named ``SHA256.zip``, which other programs may be reading.

    Windows cannot replace or delete a file that is open, so a whole one is never
    touched again.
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
                return level
        except LevelError:
            # A whole copy may only be over our limits, and in use by others.
            if await self._is_whole(path):
                raise
        with suppress(OSError):
            path.unlink()
        return None

    async def install(self, name: str, download: Path, expected: str | None) -> Level:
        """Check a finished download, and only then give it its name."""
        level = await self._inspect(name, download, unpack=True)
        check_hash(level.sha256, expected)
        path = self.path_of(level.sha256)
        if path.exists() and await self._is_whole(path):
            download.unlink()
        else:
            download.replace(path)
        return attrs.evolve(level, path=path, opener=lambda: path.open("rb"))

    async def _inspect(self, name: str, path: Path, unpack: bool) -> Level:
        check = partial(
            inspect, name, lambda: path.open("rb"), self.limits, path, unpack=unpack
        )
        return await in_thread(self.reactor, check)

    async def _is_whole(self, path: Path) -> bool:
        return await in_thread(self.reactor, _digest, path) == path.stem


def check_hash(actual: str | None, expected: str | None) -> None:
    """Raise ``LevelError`` if both hashes are known and they differ."""
    if actual and expected and actual != expected.lower():
        raise HashMismatch(
            f"its SHA-256 is {actual}, not {expected}; the host has another version"
        )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
