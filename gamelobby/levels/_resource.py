"""Serving the archives over HTTP. No request ever names a path on disk."""

import base64
import math
import os
import re
from pathlib import Path
from typing import IO, Any, Self

from twisted.internet.interfaces import IPushProducer, IReactorCore
from twisted.web import http
from twisted.web.resource import Resource
from twisted.web.server import NOT_DONE_YET
from zope.interface import implementer

from gamelobby.errors import LevelError
from gamelobby.interfaces import ILevelLibrary
from gamelobby.levels._archive import Level
from gamelobby.levels._library import POLL_SECONDS, LevelLibrary
from gamelobby.levels._settings import LevelSettings
from gamelobby.text import display

_READ_BYTES = 64 * 1024


class LevelResource(Resource):
    """
    A twisted.web resource that serves each of a library's levels as ``NAME.zip``.

    It answers conditional and range requests as RFC 9110 says. ``?sha256=HEX`` asks
    for one version. A subclass may override :meth:`send` and :meth:`refuse`.
    """

    isLeaf = True

    def __init__(self, library: ILevelLibrary) -> None:
        Resource.__init__(self)
        self._library = library
        self._rescans: _Rescans | None = None

    @classmethod
    def for_folder(cls, reactor: Any, path: str | os.PathLike[str]) -> Self:
        """
        Serve the zip files and subfolders of *path*, without the bundled levels.

        There is nothing to start or stop: a request has the folder read again, if
        that was last done over two seconds ago. The checked copies are kept in the
        system's temporary folder until the reactor stops.

        :raises ConfigError: If the folder cannot be read.
        """
        settings = LevelSettings(levels=(Path(path),), bundled_levels=False)
        library = LevelLibrary(reactor, settings)
        if IReactorCore.providedBy(reactor):
            reactor.addSystemEventTrigger("before", "shutdown", library.stopService)
        resource = cls(library)
        resource._rescans = _Rescans(reactor, library)
        return resource

    def send(self, request: Any, level: Level, start: int, end: int) -> None:
        """
        Write the archive's bytes from *start* up to *end*, and finish the request.

        :raises LevelError: Before writing, if the archive cannot be opened.
        """
        _Sender(request, level, start, end).start()

    def refuse(self, request: Any, code: int, message: str) -> bytes:
        """Return the body of an error. The status is already set to *code*."""
        request.setHeader(b"content-type", b"text/plain; charset=utf-8")
        return f"{message}\n".encode()

    def render_GET(self, request: Any) -> Any:
        if self._rescans and self._rescans.delay(request, self):
            return NOT_DONE_YET
        request.setHeader(b"cache-control", b"no-cache")
        # A game's page may be hosted anywhere, and a level is public.
        request.setHeader(b"access-control-allow-origin", b"*")
        request.setHeader(b"access-control-expose-headers", b"*")
        if (level := self._find(request)) is None:
            return self._error(request, http.NOT_FOUND, "there is no such level")
        etag = b'"%b"' % level.sha256.encode()
        required = _tags(request, b"if-match")
        if required and required.isdisjoint([b"*", etag]):
            code = http.PRECONDITION_FAILED
            return self._error(request, code, "the level has changed")
        if _tags(request, b"if-none-match") & {b"*", etag, b"W/" + etag}:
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
        digest = base64.b64encode(bytes.fromhex(level.sha256))
        headers = {
            b"accept-ranges": b"bytes",
            b"content-type": b"application/zip",
            b"etag": etag,
            b"repr-digest": b"sha-256=:%b:" % digest,
        }
        start, end = 0, level.size
        if part := _range(request, etag, level.size):
            start, end = part
            if start >= end:
                request.setHeader(b"content-range", b"bytes */%d" % level.size)
                code = http.REQUESTED_RANGE_NOT_SATISFIABLE
                return self._error(request, code, "that range is outside the archive")
            request.setResponseCode(http.PARTIAL_CONTENT)
            headers[b"content-range"] = b"bytes %d-%d/%d" % (start, end - 1, level.size)
        headers[b"content-length"] = b"%d" % (end - start)
        for name, value in headers.items():
            request.setHeader(name, value)
        try:
            if request.method == b"HEAD":
                request.finish()
            else:
                self.send(request, level, start, end)
        except LevelError:
            for name in headers:
                request.responseHeaders.removeHeader(name)
            request.setHeader(b"retry-after", b"%d" % POLL_SECONDS)
            code = http.SERVICE_UNAVAILABLE
            return self._error(request, code, "the level cannot be read at present")
        return NOT_DONE_YET

    def _error(self, request: Any, code: int, message: str) -> Any:
        request.setResponseCode(code)
        body = self.refuse(request, code, message)
        request.setHeader(b"content-length", b"%d" % len(body))
        request.write(body)  # Twisted leaves it out for HEAD.
        request.finish()
        return NOT_DONE_YET


def _tags(request: Any, header: bytes) -> set[bytes]:
    values = request.requestHeaders.getRawHeaders(header, [])
    return {tag.strip() for value in values for tag in value.split(b",")}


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


@implementer(IPushProducer)
class _Sender:
    """Writes part of an archive to a request, no faster than the visitor reads it."""

    def __init__(self, request: Any, level: Level, start: int, end: int) -> None:
        self._request = request
        self._file: IO[bytes] = level.open()
        self._file.seek(start)
        self._left = end - start
        self._paused = False

    def start(self) -> None:
        self._request.notifyFinish().addBoth(lambda _: self.stopProducing())
        self._request.registerProducer(self, True)
        self.resumeProducing()

    def pauseProducing(self) -> None:
        self._paused = True

    def resumeProducing(self) -> None:
        self._paused = False
        while not (self._paused or self._file.closed):
            if data := self._file.read(min(_READ_BYTES, self._left)):
                self._left -= len(data)
                self._request.write(data)
                continue
            self.stopProducing()
            self._request.unregisterProducer()
            if self._left:
                self._request.loseConnection()  # Someone has truncated the copy.
            else:
                self._request.finish()

    def stopProducing(self) -> None:
        self._file.close()


class _Rescans:
    """Refreshes a library that is not running, when requests come and not too often."""

    def __init__(self, reactor: Any, library: LevelLibrary) -> None:
        self._reactor = reactor
        self._library = library
        self._due = reactor.seconds() + POLL_SECONDS

    def delay(self, request: Any, resource: Resource) -> bool:
        """Say whether a refresh was due. If so, *resource* renders when it is done."""
        if self._reactor.seconds() < self._due:
            return False
        self._due = math.inf
        ended = request.notifyFinish().addErrback(lambda _: None)

        def resume(_: None) -> None:
            self._due = self._reactor.seconds() + POLL_SECONDS
            if not ended.called:
                request.render(resource)

        self._library.refresh().addCallback(resume).addErrback(request.processingFailed)
        return True
