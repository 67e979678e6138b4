"""Serving the archives over HTTP. No request ever names a path on disk."""

import base64
import os
import re
from pathlib import Path
from typing import Any, Self

from twisted.internet.task import Cooperator
from twisted.web import http
from twisted.web.resource import Resource
from twisted.web.server import NOT_DONE_YET

from gamelobby.errors import LevelError
from gamelobby.levels._archive import Level
from gamelobby.levels._library import POLL_SECONDS, LevelLibrary
from gamelobby.levels._sender import Sender
from gamelobby.levels._settings import LevelSettings
from gamelobby.text import display
from gamelobby.tools import cooperator


class LevelResource(Resource):
    """
    A twisted.web resource that serves each of a library's levels as ``NAME.zip``.

    It answers conditional and range requests as RFC 9110 says. ``?sha256=HEX`` asks
    for one version. A subclass may override :meth:`send` and :meth:`refuse`.
    """

    isLeaf = True

    def __init__(self, library: LevelLibrary) -> None:
        Resource.__init__(self)
        self._library = library
        self._work: Cooperator | None = None

    @classmethod
    def for_folder(cls, reactor: Any, path: str | os.PathLike[str]) -> Self:
        """
        Serve the zip files and subfolders of *path*, without the bundled levels.

        There is nothing to start or stop. Until the reactor stops, it follows the
        folder's changes, and keeps checked copies in the system's temporary folder.

        :raises ConfigError: If the folder cannot be read.
        """
        settings = LevelSettings(levels=(Path(path),), bundled_levels=False)
        library = LevelLibrary(reactor, settings)
        reactor.addSystemEventTrigger("before", "shutdown", library.stopService)
        library.startService()
        return cls(library)

    def send(self, request: Any, level: Level, start: int, end: int) -> None:
        """
        From the reactor's next turn, write the archive's bytes from *start* up to
        *end*, and then finish the request.

        :raises LevelError: If the archive cannot be opened.
        """
        # However many downloads there are, together they take one slice of a turn.
        self._work = self._work or cooperator(request.site.reactor)
        Sender(request, level.open(), start, end, self._work)

    def refuse(self, request: Any, code: int, message: str) -> bytes:
        """Return the body of an error. The status is already set to *code*."""
        request.setHeader(b"content-type", b"text/plain; charset=utf-8")
        return f"{message}\n".encode()

    def render_GET(self, request: Any) -> Any:
        request.setHeader(b"cache-control", b"no-cache")
        # A game's page may be hosted anywhere, and a level is public.
        request.setHeader(b"access-control-allow-origin", b"*")
        request.setHeader(b"access-control-expose-headers", b"*")
        if (level := self._find(request)) is None:
            return self._error(request, http.NOT_FOUND, "there is no such level")
        etag = b'"%b"' % level.sha256.encode()
        failed = failed_precondition(request, etag)
        if failed == http.PRECONDITION_FAILED:
            return self._error(request, failed, "the level has changed")
        if failed:
            request.setResponseCode(http.NOT_MODIFIED)
            request.setHeader(b"etag", etag)
            # Twisted would give an empty body a length of 0, which caches may believe.
            request.finish()
            return NOT_DONE_YET
        return self._deliver(request, level, etag)

    def _find(self, request: Any) -> Level | None:
        match [display(segment) for segment in request.postpath]:
            case [name] if name.lower().endswith(".zip"):
                hashes = [display(x).lower() for x in request.args.get(b"sha256", ())]
                return self._library.get(name[:-4], hashes[0] if hashes else None)
        return None

    def _deliver(self, request: Any, level: Level, etag: bytes) -> Any:
        part = _range(request, etag, level.size)
        start, end = part or (0, level.size)
        if start >= end:
            request.setHeader(b"content-range", b"bytes */%d" % level.size)
            return self._error(request, 416, "that range is outside the archive")
        is_head = request.method == b"HEAD"
        try:
            if not is_head:
                self.send(request, level, start, end)
        except LevelError:
            request.setHeader(b"retry-after", b"%d" % POLL_SECONDS)
            return self._error(request, 503, "the level cannot be read at present")
        if part:
            request.setResponseCode(http.PARTIAL_CONTENT)
            request.setHeader(b"content-range", f"bytes {start}-{end - 1}/{level.size}")
        digest = base64.b64encode(bytes.fromhex(level.sha256))
        request.setHeader(b"accept-ranges", b"bytes")
        request.setHeader(b"content-length", b"%d" % (end - start))
        request.setHeader(b"content-type", b"application/zip")
        request.setHeader(b"etag", etag)
        request.setHeader(b"repr-digest", b"sha-256=:%b:" % digest)
        if is_head:
            request.finish()
        return NOT_DONE_YET

    def _error(self, request: Any, code: int, message: str) -> Any:
        request.setResponseCode(code)
        body = self.refuse(request, code, message)
        request.setHeader(b"content-length", b"%d" % len(body))
        request.write(body)  # Twisted leaves it out for HEAD.
        request.finish()
        return NOT_DONE_YET


def failed_precondition(request: Any, etag: bytes) -> int | None:
    """Return 412 or 304 if a GET's If-Match or If-None-Match calls for that status."""
    required = _tags(request, b"if-match")
    # If-Match compares strongly, so a weak tag never satisfies it.
    satisfying = {b"*"} if etag.startswith(b"W/") else {b"*", etag}
    if required and required.isdisjoint(satisfying):
        return http.PRECONDITION_FAILED
    held = {tag.removeprefix(b"W/") for tag in _tags(request, b"if-none-match")}
    return http.NOT_MODIFIED if held & {b"*", etag.removeprefix(b"W/")} else None


def _tags(request: Any, header: bytes) -> set[bytes]:
    values = request.requestHeaders.getRawHeaders(header, [])
    return {tag.strip() for value in values for tag in value.split(b",")} - {b""}


def _range(request: Any, etag: bytes, size: int) -> tuple[int, int] | None:
    """
    Return the start and end that the request asks for, or ``None`` for the whole.

    Several ranges, like nonsense, get the whole. So does a download that began on
    another version, which must never be spliced with this one.
    """
    if request.method != b"GET" or request.getHeader(b"if-range") not in (None, etag):
        return None
    header = (request.getHeader(b"range") or b"").lower()
    match = re.fullmatch(rb"bytes=\s*(\d{0,30})-(\d{0,30})", header)
    if not match or not any(match.groups()):
        return None
    first, last = match.groups()
    if not first:
        return max(0, size - int(last)), size
    if last and int(last) < int(first):
        return None
    return int(first), min(size, int(last) + 1) if last else size
