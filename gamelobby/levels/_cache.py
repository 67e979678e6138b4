"""
A player's copies of levels, named by their content.

For each URL the folder ``urls`` holds a lock, a record of the last complete
download, and perhaps a partial one with the validator that it began under.
"""

import hashlib
import json
import os
import re
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

import attrs
import filelock
from twisted.internet.task import deferLater

from gamelobby.errors import LevelError, Unreachable
from gamelobby.levels import _download as download
from gamelobby.levels._archive import Level, LevelLimits, check_name, inspect
from gamelobby.net._timing import in_thread

# Attempts in a row that bring nothing new, after which a download is given up.
_ATTEMPTS = 5
_LOCK_POLL_SECONDS = 0.05


def _hash_in(validator: str) -> str | None:
    """A gamelobby server's ETag is the archive's SHA-256."""
    match = re.fullmatch(r'(?:W/)?"([0-9a-f]{64})"', validator)
    return match[1] if match else None


@attrs.define
class _Record:
    """What is remembered about one URL."""

    sha256: str = ""
    validator: str = ""
    partial_validator: str = ""

    @classmethod
    def load(cls, path: Path) -> "_Record":
        try:
            return cls(**json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return cls()

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(attrs.asdict(self)))


class LevelCache:
    """
    Fetches levels into *folder*, which several programs may share.

    :param folder: By default, ``gamelobby`` in the user's cache folder.
    """

    def __init__(
        self,
        reactor: Any,
        folder: str | os.PathLike[str] | None = None,
        limits: LevelLimits | None = None,
    ) -> None:
        usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "gamelobby")
        self.folder = Path(folder or usual).expanduser().absolute()
        self._reactor = reactor
        self._limits = limits or LevelLimits()

    async def fetch(
        self,
        url: str,
        *,
        sha256: str | None = None,
        progress: download.Progress = lambda done, total: None,
    ) -> Level:
        """
        Return the level at *url*, which ends in ``NAME.zip``. It is downloaded
        only if the copy here is not current.

        :param sha256: The hash that it must have, if that is known.
        :param progress: Called with the bytes so far and, if known, in all.
        :raises LevelError: If it is missing, or fails a check.
        :raises Unreachable: If the server cannot be reached or keeps failing.
        """
        name = _name_in(url)
        stem = self.folder / "urls" / hashlib.sha256(url.encode()).hexdigest()[:32]
        lock = filelock.FileLock(stem.with_suffix(".lock"), blocking=False)
        try:
            stem.parent.mkdir(parents=True, exist_ok=True)
            while not _acquire(lock):
                await deferLater(self._reactor, _LOCK_POLL_SECONDS)
            return await self._persist(name, url, stem, sha256, progress)
        except LevelError as error:
            raise LevelError(f"level {name}: {error}") from None
        except OSError as error:
            raise LevelError(
                f"cannot write in {self.folder}: {error.strerror}"
            ) from None
        finally:
            lock.release()

    async def _persist(
        self,
        name: str,
        url: str,
        stem: Path,
        sha256: str | None,
        progress: download.Progress,
    ) -> Level:
        part = stem.with_suffix(".part")
        furthest, failures = _size(part), 0
        while True:
            try:
                return await self._attempt(name, url, stem, sha256, progress)
            except download.Interrupted as interruption:
                failures = 0 if _size(part) > furthest else failures + 1
                furthest = max(furthest, _size(part))
                if failures == _ATTEMPTS:
                    raise Unreachable(f"cannot fetch {url}: {interruption}") from None
                await deferLater(self._reactor, 0.25 * 2**failures)
            except LevelError:
                part.unlink(missing_ok=True)
                raise

    async def _attempt(
        self,
        name: str,
        url: str,
        stem: Path,
        sha256: str | None,
        progress: download.Progress,
    ) -> Level:
        if known := await self._cached(name, sha256):
            return known
        part, notes = stem.with_suffix(".part"), stem.with_suffix(".json")
        record = _Record.load(notes)
        current = None if sha256 else await self._cached(name, record.sha256)
        headers = {}
        if current and record.validator:
            is_tag = record.validator.endswith('"')
            headers["If-None-Match" if is_tag else "If-Modified-Since"] = (
                record.validator
            )
        if offset := record.partial_validator and _size(part):
            headers["Range"] = f"bytes={offset}-"
            headers["If-Range"] = record.partial_validator

        response = await download.get(self._reactor, url, headers)
        validator = download.header(response, b"etag") or download.header(
            response, b"last-modified"
        )
        resumed = (
            response.code == 206
            and download.range_start(response) == offset
            and validator in ("", record.partial_validator)
        )
        if response.code != 200 and not resumed:
            download.discard(response)
            if response.code == 304 and current:
                return current
            if response.code in (206, 416):
                part.unlink(missing_ok=True)
            if response.code in (206, 416, 429, 502, 503, 504):
                raise download.Interrupted(f"the server answered {response.code}")
            raise LevelError(f"{url} answered {response.code}")

        validator = record.partial_validator if resumed else validator
        expected = sha256 or _hash_in(validator)
        if expected and self._path(expected).exists():
            # Known from another URL. If that copy is bad, it is gone next time.
            download.discard(response)
            if not (level := await self._cached(name, expected)):
                raise download.Interrupted("the cached copy was damaged")
        else:
            with part.open("ab" if resumed else "wb") as file:
                attrs.evolve(record, partial_validator=validator).save(notes)
                certain = await download.append_body(
                    self._reactor, response, file, self._limits, progress
                )
            if not certain and _is_cut_short(part):
                raise download.Interrupted("the transfer was cut short")
            level = await self._install(name, part, expected)
        _Record(level.sha256, validator).save(notes)
        return level

    def _path(self, sha256: str) -> Path:
        if not re.fullmatch("[0-9a-fA-F]{64}", sha256):
            raise LevelError("a SHA-256 has 64 hexadecimal digits")
        return self.folder / f"{sha256.lower()}.zip"

    async def _inspect(self, name: str, path: Path, unpack: bool) -> Level:
        opener = _opener(path)
        check = partial(inspect, name, opener, self._limits, path, unpack=unpack)
        return await in_thread(self._reactor, check)

    async def _cached(self, name: str, sha256: str | None) -> Level | None:
        if not sha256 or not (path := self._path(sha256)).exists():
            return None
        try:
            level = await self._inspect(name, path, unpack=False)
            if level.sha256 == sha256.lower():
                return level
        except LevelError:
            # A whole copy may only be over our limits, and in use by others.
            if await in_thread(self._reactor, _digest, path) == sha256.lower():
                raise
        path.unlink(missing_ok=True)
        return None

    async def _install(self, name: str, part: Path, expected: str | None) -> Level:
        level = await self._inspect(name, part, unpack=True)
        if expected and level.sha256 != expected.lower():
            raise LevelError(f"its SHA-256 is {level.sha256}, not {expected}")
        path = part.replace(self._path(level.sha256))
        return attrs.evolve(level, path=path, open=_opener(path))


def _name_in(url: str) -> str:
    try:
        parts = urlsplit(url)
        if not url.isprintable() or parts.port == 0:  # Reading it checks its range.
            raise ValueError
    except ValueError:
        raise LevelError(f"{url!r} is not a valid URL") from None
    name = unquote(parts.path.rpartition("/")[2])
    if parts.scheme not in ("http", "https") or not name.lower().endswith(".zip"):
        raise LevelError(f"{url!r} is not the http or https URL of a zip file")
    check_name(name[:-4])
    return name[:-4]


def _is_cut_short(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK" and not zipfile.is_zipfile(file)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _opener(path: Path) -> Callable[[], IO[bytes]]:
    return lambda: path.open("rb")


def _acquire(lock: filelock.BaseFileLock) -> bool:
    try:
        lock.acquire()
    except filelock.Timeout:
        return False
    return True


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
