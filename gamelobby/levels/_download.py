"""
Bringing the archive at one URL into the cache, over as many attempts as it takes.

For each URL the cache's folder ``urls`` holds a lock, a memo of the last complete
download, and perhaps a partial download.
"""

import base64
import hashlib
import json
import re
import zipfile
from collections.abc import Callable
from pathlib import Path

import attrs
import filelock
from twisted.internet.task import deferLater

from gamelobby._http import (
    BadURL,
    Interrupted,
    NotConnected,
    RequestFailed,
    Response,
    request,
)
from gamelobby.errors import LevelError, Unreachable
from gamelobby.levels._archive import Level, check_limits
from gamelobby.levels._cache_folder import CacheFolder, check_hash
from gamelobby.net import Scope
from gamelobby.tools import randomness

Progress = Callable[[int, int | None], object]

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


class Download:
    """
    One call of ``LevelCache.fetch``. Other programs that want the URL wait for it.

    :param sha256: The hash that the archive must have, if that is known.
    """

    def __init__(
        self,
        folder: CacheFolder,
        name: str,
        url: str,
        sha256: str | None,
        scope: Scope,
        progress: Progress,
    ) -> None:
        self._reactor = folder.reactor
        self._folder = folder
        self._name = name
        self._url = url
        self._sha256 = sha256
        self._scope = scope
        self._progress = progress
        stem = folder.path / "urls" / hashlib.sha256(url.encode()).hexdigest()[:32]
        self._lock_path = stem.with_suffix(".lock")
        self._memo_path = stem.with_suffix(".json")
        self._part = stem.with_suffix(".part")

    async def run(self) -> Level:
        self._lock_path.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self._lock_path, blocking=False)
        try:
            while not _acquire(lock):
                await deferLater(self._reactor, _LOCK_POLL_SECONDS)
            known = await self._folder.find(self._name, self._sha256)
            return known or await self._persist()
        except BadURL:
            raise LevelError(f"{self._url!r} is not a valid URL") from None
        except RequestFailed as why:
            raise Unreachable(f"cannot fetch {self._url}: {why}") from None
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
            spread = randomness(self._reactor).uniform(0.5, 1)
            pause = spread * min(_FIRST_PAUSE * 2**failures, _LONGEST_PAUSE)
            await deferLater(self._reactor, max(asked, pause))

    async def _attempt(self) -> Level:
        """Make one request, for the whole archive or for what is missing of it."""
        memo, current = _Memo.load(self._memo_path), None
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
            self._reactor, "GET", self._url, headers, scope=self._scope
        )
        with response:
            validator = _validator(response)
            if response.code == 200:
                # A weak validator does not promise the same bytes, and a range of a
                # compressed body is not a range of the archive.
                can_resume = not (validator.startswith("W/") or response.is_compressed)
                memo.partial_validator = validator if can_resume else ""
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
        _Memo(level.sha256, validator).save(self._memo_path)
        return level

    async def _append(
        self, response: Response, memo: _Memo, offset: int, total: int | None
    ) -> None:
        """Write the body to the partial file. Raise ``Interrupted`` unless it ends."""

        def take(data: bytes) -> None:
            size = max(total or 0, file.tell() + len(data))
            check_limits(self._folder.limits, size=size)
            file.write(data)
            self._progress(file.tell(), total)

        with self._part.open("ab" if offset else "wb") as file:
            memo.save(self._memo_path)
            is_certain = await response.stream(take)
        # A CDN may send less of a range than was asked for.
        if _size(self._part) < (total or 0) or (not is_certain and _is_cut(self._part)):
            raise Interrupted("the transfer was cut short")


def _validator(response: Response) -> str:
    return response.header("etag") or response.header("last-modified")


def _content_range(response: Response) -> tuple[int | None, int | None]:
    """Return where a partial response starts, and the size of the whole if known."""
    pattern = r"bytes ([0-9]{1,18})-[0-9]+/([0-9]{1,18})?"
    match = re.match(pattern, response.header("content-range"))
    if not match or response.is_compressed:
        return None, None
    return int(match[1]), int(match[2]) if match[2] else None


def _named_hash(response: Response) -> str | None:
    """Return the archive's SHA-256, if the server gives one and says what it is."""
    # Of a compressed body, a digest may describe either form.
    digests = f"{response.header('repr-digest')},{response.header('digest')}"
    named = re.search(
        r"(?:^|,)\s*(?i:sha-256)=:?([A-Za-z0-9+/]{43})(?![\w+/])", digests
    )
    if named and not response.is_compressed:
        return base64.b64decode(f"{named[1]}=").hex()
    # Release 0.1 of the server gives the hash only as its ETag.
    tag = re.fullmatch(r'(?:W/)?"([0-9a-f]{64})"', response.header("etag"))
    return tag[1] if tag and response.header("server") == "gamelobby" else None


def _is_cut(path: Path) -> bool:
    """Say whether a file begins as a zip does, but lacks a zip's end."""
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
