"""A folder of checked archives, each named by its SHA-256."""

import hashlib
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

import attrs

from gamelobby.errors import LevelError
from gamelobby.levels._archive import Level, LevelLimits, inspect
from gamelobby.net._timing import in_thread


@attrs.frozen
class Shelf:
    reactor: Any
    folder: Path
    limits: LevelLimits

    def path(self, sha256: str) -> Path:
        if not re.fullmatch("[0-9a-fA-F]{64}", sha256):
            raise LevelError("a SHA-256 has 64 hexadecimal digits")
        return self.folder / f"{sha256.lower()}.zip"

    async def find(self, name: str, sha256: str | None) -> Level | None:
        """Return the archive with that hash, if it is here. A damaged one goes."""
        if not sha256 or not (path := self.path(sha256)).exists():
            return None
        try:
            level = await self._inspect(name, path, unpack=False)
            if level.sha256 == sha256.lower():
                return level
        except LevelError:
            # A whole copy may only be over our limits, and in use by others.
            if await in_thread(self.reactor, _digest, path) == sha256.lower():
                raise
        path.unlink(missing_ok=True)
        return None

    async def install(self, name: str, download: Path, expected: str | None) -> Level:
        level = await self._inspect(name, download, unpack=True)
        if expected and level.sha256 != expected.lower():
            raise LevelError(f"its SHA-256 is {level.sha256}, not {expected}")
        path = download.replace(self.path(level.sha256))
        return attrs.evolve(level, path=path, open=_opener(path))

    async def _inspect(self, name: str, path: Path, unpack: bool) -> Level:
        check = partial(inspect, name, _opener(path), self.limits, path, unpack=unpack)
        return await in_thread(self.reactor, check)


def _opener(path: Path) -> Callable[[], IO[bytes]]:
    return lambda: path.open("rb")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
