"""
Bringing the archive at one URL into the cache, over as many attempts as it takes.

For each URL the cache's folder ``urls`` holds a lock, a memo of the last complete
download, and perhaps a partial download.
"""

import base64
import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path
from random import Random

import attrs
import filelock
from twisted.internet import defer
from twisted.internet.task import deferLater

from gamelobby._guard import Scope
from gamelobby._http import Interrupted, NotConnected, RequestFailed, Response, request
from gamelobby.errors import LevelError, Unreachable
from gamelobby.levels._archive import Level, check_limits
from gamelobby.levels._cache_folder import CacheFolder, check_hash

# However a host draws a download out, it ends. Another fetch can then resume it.
_MAX_SECONDS = 3600
# Attempts in a row that bring nothing new, after which a download is given up.
_ATTEMPTS = 8
# Seconds between attempts, which double with each that brings nothing new.
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 4
# The longest Retry-After that is waited out. A player is better told of a longer one.
_MAX_WAIT = 60
_LOCK_POLL_SECONDS = 0.05
# Statuses that mean "not now". From 520 on they are a CDN's, about the server behind.
_BUSY = (408, 429, 502, 503, 504, 520, 521, 522, 523, 524)


class _Busy(Interrupted):
    """The server turned a request down for now, perhaps saying for how long."""

    def __init__(self, response: Response) -> None:
        self.wait = response.retry_after or 0
        advice = f", and to try again in {self.wait:.0f} s" if self.wait else ""
        super().__init__(f"the server answered {response.code}{advice}")


@attrs.define
class _Memo:
    """What is remembered about one URL. A validator is an ETag or a date."""

    #: The last complete download's hash and validator.
    sha256: str = ""
    validator: str = ""
    #: The validator under which the partial download began, if it can be resumed.
    partial_validator: str = ""

    @classmethod
    def load(cls, path: Path) -> "_Memo":
        try:
            return cls(**json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return cls()

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(attrs.asdict(self)))


@attrs.define
class Download:
    """
    One call of ``LevelCache.fetch``. Other programs that want the URL wait for it.

    :param sha256: The hash that the archive must have, if that is known.
    """

    _folder: CacheFolder
    _name: str
    _url: str
    _sha256: str | None
    _scope: Scope
    _progress: Callable[[int, int | None], object]
    _random: Random

    def _file(self, suffix: str) -> Path:
        stem = hashlib.sha256(self._url.encode()).hexdigest()[:32]
        return self._folder.path / "urls" / f"{stem}.{suffix}"

    @property
    def _part(self) -> Path:
        return self._file("part")

    async def run(self) -> Level:
        fetching = defer.Deferred.fromCoroutine(self._when_unlocked())
        try:
            return await fetching.addTimeout(_MAX_SECONDS, self._folder.reactor)
        except RequestFailed as why:
            raise Unreachable(f"cannot fetch {self._url}: {why}") from None
        except defer.TimeoutError:
            raise Unreachable(f"cannot fetch {self._url} within an hour") from None

    async def _when_unlocked(self) -> Level:
        self._part.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self._file("lock"), blocking=False)
        try:
            while not lock.is_locked:
                try:
                    lock.acquire()
                except filelock.Timeout:
                    await deferLater(self._folder.reactor, _LOCK_POLL_SECONDS)
            # Whoever had the lock may have fetched it.
            known = await self._folder.find(self._name, self._sha256)
            return known or await self._persist()
        except LevelError:
            self._part.unlink(missing_ok=True)
            raise
        finally:
            lock.release()

    async def _persist(self) -> Level:
        """Make attempts, with growing pauses, for as long as they bring new bytes."""
        furthest, failures, has_connected = _size(self._part), 0, False
        while True:
            try:
                return await self._attempt()
            except (Interrupted, NotConnected) as why:
                # A server that vanishes after answering is probably restarting.
                has_connected |= isinstance(why, Interrupted)
                failures = 0 if _size(self._part) > furthest else failures + 1
                furthest = max(furthest, _size(self._part))
                asked = why.wait if isinstance(why, _Busy) else 0
                if failures == _ATTEMPTS or asked > _MAX_WAIT or not has_connected:
                    raise
            # Players whom a crowded host turned away must not all return together.
            spread = self._random.uniform(0.5, 1)
            pause = spread * min(_FIRST_PAUSE * 2**failures, _LONGEST_PAUSE)
            await deferLater(self._folder.reactor, max(asked, pause))

    async def _attempt(self) -> Level:
        """Make one request, for the whole archive or for what is missing of it."""
        memo, current = _Memo.load(self._file("json")), None
        if not self._sha256:
            current = await self._folder.find(self._name, memo.sha256)
        offset = _size(self._part) if memo.partial_validator else 0
        headers = {}
        if current and memo.validator.endswith("GMT"):
            headers["If-Modified-Since"] = memo.validator
        elif current and memo.validator:
            headers["If-None-Match"] = memo.validator
        if offset:
            headers |= {"Range": f"bytes={offset}-", "If-Range": memo.partial_validator}

        response = await request(
            self._folder.reactor, "GET", self._url, headers, scope=self._scope
        )
        with response:
            validator = _validator(response)
            if response.code == 200:
                # A weak validator does not promise the same bytes.
                memo.partial_validator = "" if validator.startswith("W/") else validator
                return await self._receive(response, memo, 0, response.length)
            start, total = _content_range(response)
            is_unchanged = validator in ("", memo.partial_validator)
            if response.code == 206 and is_unchanged and start == offset:
                return await self._receive(response, memo, offset, total)

        if response.code == 304 and current:
            return current
        if response.code in (206, 416):
            self._part.unlink(missing_ok=True)
            raise Interrupted(f"the server answered {response.code}")
        if response.code in _BUSY:
            raise _Busy(response)
        raise LevelError(f"{self._url} answered {response.code}")

    async def _receive(
        self, response: Response, memo: _Memo, offset: int, total: int | None
    ) -> Level:
        """Return the level that a response carries, from *offset* of *total* bytes."""
        named = _named_hash(response)
        check_hash(named, self._sha256)
        level = await self._folder.find(self._name, named)
        if level is None:
            await self._append(response, memo, offset, total)
            expected = self._sha256 or named
            try:
                level = await self._folder.install(self._name, self._part, expected)
            except LevelError as error:
                if not offset:
                    raise
                self._part.unlink()  # The fault may lie in the earlier bytes.
                raise Interrupted(str(error)) from None
        validator = _validator(response) or memo.partial_validator
        _Memo(level.sha256, validator).save(self._file("json"))
        return level

    async def _append(
        self, response: Response, memo: _Memo, offset: int, total: int | None
    ) -> None:
        """Write the body to the partial file. Raise ``Interrupted`` unless it ends."""

        def take(data: bytes) -> None:
            size = file.tell() + len(data)
            check_limits(limits, size=size)
            if total is not None and size > total:
                raise RequestFailed("the answer is longer than it says")
            file.write(data)
            self._progress(file.tell(), total)

        limits = self._folder.limits
        check_limits(limits, size=total or 0)
        with self._part.open("ab" if offset else "wb") as file:
            memo.save(self._file("json"))
            to_come = (total or limits.max_size) - offset
            await self._folder.make_room(to_come, keep=self._part.stem)
            await response.stream(take)
        # A CDN may send less of a range than was asked for.
        if _size(self._part) < (total or 0):
            raise Interrupted("the transfer was cut short")


def _validator(response: Response) -> str:
    return response.header("etag") or response.header("last-modified")


def _content_range(response: Response) -> tuple[int | None, int | None]:
    """Return where a partial response starts, and the size of the whole if known."""
    pattern = r"bytes ([0-9]{1,18})-[0-9]+/([0-9]{1,18})?"
    match = re.match(pattern, response.header("content-range"))
    if not match:
        return None, None
    return int(match[1]), int(match[2]) if match[2] else None


def _named_hash(response: Response) -> str | None:
    """Return the archive's SHA-256, if the server gives it as RFC 9530 says."""
    pattern = r"(?:^|,)\s*sha-256=:([A-Za-z0-9+/]{43}=):"
    named = re.search(pattern, response.header("repr-digest"))
    return base64.b64decode(named[1]).hex() if named else None


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
