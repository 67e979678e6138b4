"""What every route has in common."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from twisted.web import resource, server

from gamelobby._text import display
from gamelobby.net._guard import BANNED
from gamelobby.web._channel import Body, Request

Handler = Callable[[Request], bytes | Body]

_SAFETY = {
    b"content-security-policy": (
        b"default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self';"
        b" connect-src 'self'; form-action 'self'; base-uri 'none';"
        b" frame-ancestors 'none'"
    ),
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"no-referrer",
    b"cache-control": b"no-cache",
    b"server": b"gamelobby",
}
_SHARING = {
    b"access-control-allow-origin": b"*",
    b"access-control-allow-headers": b"If-None-Match, If-Range, Range, Last-Event-ID",
    b"access-control-allow-methods": b"GET, HEAD",
    b"access-control-expose-headers": b"ETag, Content-Range",
}
# Items encoded between two chances for the reactor to run.
_JSON_BATCH = 32


class Refusal(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Route(resource.Resource):
    """
    :param shared: Whether other sites' scripts may read it.
    :param for_all: Whether even a banned address may, to learn of its ban.
    :param depth: Path segments that it takes after its own.
    """

    isLeaf = True

    def __init__(
        self,
        handler: Handler,
        *,
        shared: bool = False,
        for_all: bool = False,
        depth: int = 0,
    ) -> None:
        resource.Resource.__init__(self)
        self._handler = handler
        self._headers = _SAFETY | _SHARING if shared else _SAFETY
        self._for_all = for_all
        self._depth = depth

    def render(self, request: Any) -> Any:
        for name, value in self._headers.items():
            request.setHeader(name, value)
        body: bytes | Body
        try:
            body = self._answer(request)
        except Refusal as refusal:
            request.setResponseCode(refusal.code)
            body = to_json(request, {"error": str(refusal)})
        except Exception:
            request.channel.site.faults.report("answering a request")
            request.setResponseCode(500)
            body = to_json(request, {"error": "internal error"})
        if not isinstance(body, bytes) and request.method == b"GET":
            request.stream(body)
            return server.NOT_DONE_YET
        # Twisted would give an empty 304 a length of 0, which caches may believe.
        if isinstance(body, bytes) and request.code not in (204, 304):
            request.setHeader(b"content-length", b"%d" % len(body))
            request.write(body)
        request.finish()
        return server.NOT_DONE_YET

    def _answer(self, request: Request) -> bytes | Body:
        site, asker = request.channel.site, request.asker
        if asker.ban and not self._for_all:
            site.refuse(asker, BANNED, asker.ban.reason)
            raise Refusal(403, "this address is banned; see /why")
        if site.overloads(asker):
            site.refuse(asker)
            raise Refusal(429, "too many requests at once")
        if request.method not in (b"GET", b"HEAD"):
            request.setHeader(b"allow", b"GET, HEAD, OPTIONS")
            if request.method != b"OPTIONS":
                raise Refusal(405, "this site can only be read")
            request.setResponseCode(204)
            return b""
        if len(request.postpath or ()) != self._depth:
            not_found(request)
        return self._handler(request)


def not_found(request: Request) -> bytes:
    raise Refusal(404, "not found")


class Folder(resource.Resource):
    def __init__(self, children: Mapping[str, resource.Resource]) -> None:
        resource.Resource.__init__(self)
        self._missing = Route(not_found)
        for name, child in children.items():
            self.putChild(name.encode(), child)

    def getChild(self, path: bytes, request: Any) -> Any:
        return self._missing

    def render(self, request: Any) -> Any:
        return self._missing.render(request)


def parameters(request: Request, *names: str) -> list[bytes]:
    """Return an API request's parameters; one that is absent is empty."""
    given: dict[bytes, list[bytes]] = request.args or {}
    for name, values in given.items():
        # Scripts add "_" to get past caches.
        if display(name) not in (*names, "_"):
            raise Refusal(400, f"unknown parameter {display(name)!r}")
        if len(values) > 1:
            raise Refusal(400, f"parameter {display(name)} is given twice")
    return [given.get(name.encode(), [b""])[0].strip() for name in names]


def is_fresh(request: Request, etag: bytes) -> bool:
    """Set the ETag, and answer 304 if the client has that version."""
    request.setHeader(b"etag", etag)
    if not matches(request, b"if-none-match", etag):
        return False
    request.setResponseCode(304)
    return True


def matches(request: Request, header: bytes, etag: bytes) -> bool:
    tags = b",".join(request.requestHeaders.getRawHeaders(header, [])).split(b",")
    wanted = (b"*", etag.removeprefix(b"W/"))
    return any(tag.strip().removeprefix(b"W/") in wanted for tag in tags)


def to_json(request: Request, value: object) -> bytes:
    request.setHeader(b"content-type", b"application/json")
    return json.dumps(value).encode() + b"\n"


def json_array(items: Iterable[object | None]) -> Body:
    """Encode a long array a little at a time. ``None`` is skipped, but is work."""
    opening, batch = b"[", []
    for count, item in enumerate(items, 1):
        if item is not None:
            batch.append(item)
        if len(batch) == _JSON_BATCH:
            yield opening + json.dumps(batch).encode()[1:-1]
            opening, batch = b", ", []
        elif count % (8 * _JSON_BATCH) == 0:
            yield None
    rest = json.dumps(batch).encode()[1:]
    yield (opening if batch or opening == b"[" else b"") + rest


def json_listing(request: Request, name: str, items: Iterable[object | None]) -> Body:
    """Answer with ``{name: [items]}``."""
    request.setHeader(b"content-type", b"application/json")

    def body() -> Body:
        yield b'{"%b": ' % name.encode()
        yield from json_array(items)
        yield b"}\n"

    return body()
