"""``/levels/NAME.zip`` and ``/api/levels``. No request ever names a path on disk."""

import re

from gamelobby._text import display
from gamelobby.levels import Level
from gamelobby.levels._archive import level_url
from gamelobby.levels._library import Library
from gamelobby.net._server import Tally
from gamelobby.web import _kernel as kernel
from gamelobby.web._channel import Body, Request
from gamelobby.web._routing import Refusal, is_fresh, json_listing, matches, parameters

_READ_BYTES = 64 * 1024


def _range(header: bytes, size: int) -> tuple[int, int] | None:
    """Return a start and an end. Several ranges, like nonsense, get the whole."""
    match = re.fullmatch(rb"bytes=\s*(\d{0,30})-(\d{0,30})", header.lower())
    if not match or not any(match.groups()):
        return None
    first, last = match.groups()
    if not first:
        return max(0, size - int(last)), size
    if last and int(last) < int(first):
        return None
    return int(first), min(size, int(last) + 1) if last else size


class Levels:
    def __init__(self, library: Library) -> None:
        self._library = library
        self.sent = Tally()
        self.active = 0

    def url(self, level: Level, usual: str) -> str:
        return level_url(self._library.settings.levels_url or usual, level.name)

    def index(self, request: Request) -> Body:
        parameters(request)
        levels = (
            {
                "name": x.name,
                "size": x.size,
                "sha256": x.sha256,
                "url": self.url(x, "/levels"),
            }
            for x in self._library.served()
        )
        return json_listing(request, "levels", levels)

    def archive(self, request: Request) -> bytes | Body:
        assert request.postpath is not None
        name = display(request.postpath[0])
        level = self._library.get(name[:-4]) if name.lower().endswith(".zip") else None
        if level is None:
            raise Refusal(404, "there is no such level")
        etag = b'"%b"' % level.sha256.encode()
        if request.getHeader(b"if-match") and not matches(request, b"if-match", etag):
            raise Refusal(412, "the level has changed")
        if is_fresh(request, etag):
            return b""
        start, end = 0, level.size
        # A resumed download must never splice two versions.
        unchanged = request.getHeader(b"if-range") in (None, etag)
        part = _range(request.getHeader(b"range") or b"", level.size)
        if part and unchanged:
            start, end = part
            if start >= end:
                request.setHeader(b"content-range", b"bytes */%d" % level.size)
                raise Refusal(416, "that range is outside the archive")
            request.setResponseCode(206)
            span = b"bytes %d-%d/%d" % (start, end - 1, level.size)
            request.setHeader(b"content-range", span)
        request.setHeader(b"accept-ranges", b"bytes")
        request.setHeader(b"content-type", b"application/zip")
        request.setHeader(b"content-length", b"%d" % (end - start))
        return self._send(request, level, start, end)

    def _send(self, request: Request, level: Level, start: int, end: int) -> Body:
        channel = request.channel
        before = channel.written
        self.active += 1
        try:
            with level._open() as file:
                if end - start > _READ_BYTES and kernel.can_sendfile(channel.transport):
                    request.write(b"")
                    yield from kernel.sendfile(channel, file, start, end)
                else:
                    file.seek(start)
                    for at in range(start, end, _READ_BYTES):
                        yield file.read(min(_READ_BYTES, end - at))
        finally:
            self.active -= 1
            self.sent.add(channel.written - before)
