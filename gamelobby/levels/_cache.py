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
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import attrs
import filelock
from twisted.internet.task import deferLater

from gamelobby.errors import LevelError, Unreachable
from gamelobby.levels import _download as download
from gamelobby.levels._archive import Level, LevelLimits, check_name
from gamelobby.levels._shelf import Shelf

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
            shelf = Shelf(self._reactor, self.folder, self._limits)
            return await _Fetch(shelf, name, url, stem, sha256, progress).run()
        except LevelError as error:
            raise LevelError(f"level {name}: {error}") from None
        except OSError as error:
            why = f"cannot write in {self.folder}: {error.strerror}"
            raise LevelError(why) from None
        finally:
            lock.release()


@attrs.frozen
class _Fetch:
    """The attempts at one URL, whose files are named *stem* and are locked."""

    shelf: Shelf
    name: str
    url: str
    stem: Path
    sha256: str | None
    progress: download.Progress

    @property
    def _part(self) -> Path:
        return self.stem.with_suffix(".part")

    @property
    def _notes(self) -> Path:
        return self.stem.with_suffix(".json")

    async def run(self) -> Level:
        furthest, failures = _size(self._part), 0
        while True:
            try:
                known = await self.shelf.find(self.name, self.sha256)
                return known or await self._ask()
            except download.Interrupted as why:
                failures = 0 if _size(self._part) > furthest else failures + 1
                furthest = max(furthest, _size(self._part))
                if failures == _ATTEMPTS:
                    raise Unreachable(f"cannot fetch {self.url}: {why}") from None
                await deferLater(self.shelf.reactor, 0.25 * 2**failures)
            except LevelError:
                self._part.unlink(missing_ok=True)
                raise

    async def _ask(self) -> Level:
        record, headers = _Record.load(self._notes), {}
        current = await self.shelf.find(self.name, "" if self.sha256 else record.sha256)
        if current and record.validator:
            is_tag = record.validator.endswith('"')
            condition = "If-None-Match" if is_tag else "If-Modified-Since"
            headers[condition] = record.validator
        if offset := record.partial_validator and _size(self._part):
            headers["Range"] = f"bytes={offset}-"
            headers["If-Range"] = record.partial_validator

        response = await download.get(self.shelf.reactor, self.url, headers)
        validator = download.validator(response)
        if response.code == 200:
            record.partial_validator = validator
            return await self._receive(response, record, "wb")
        unchanged = validator in ("", record.partial_validator)
        if (
            response.code == 206
            and unchanged
            and download.range_start(response) == offset
        ):
            return await self._receive(response, record, "ab")

        download.discard(response)
        if response.code == 304 and current:
            return current
        if response.code in (206, 416):
            self._part.unlink(missing_ok=True)
        if response.code in (206, 416, 429, 502, 503, 504):
            raise download.Interrupted(f"the server answered {response.code}")
        raise LevelError(f"{self.url} answered {response.code}")

    async def _receive(self, response: Any, record: _Record, mode: str) -> Level:
        shelf = self.shelf
        expected = self.sha256 or _hash_in(record.partial_validator)
        if expected and shelf.path(expected).exists():
            # Known from another URL. If that copy is bad, it is gone next time.
            download.discard(response)
            if not (level := await shelf.find(self.name, expected)):
                raise download.Interrupted("the cached copy was damaged")
        else:
            with self._part.open(mode) as file:
                record.save(self._notes)
                certain = await download.append_body(
                    shelf.reactor, response, file, shelf.limits, self.progress
                )
            if not certain and _is_cut_short(self._part):
                raise download.Interrupted("the transfer was cut short")
            level = await shelf.install(self.name, self._part, expected)
        _Record(level.sha256, record.partial_validator).save(self._notes)
        return level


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


def _acquire(lock: filelock.BaseFileLock) -> bool:
    try:
        lock.acquire()
    except filelock.Timeout:
        return False
    return True


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
