"""The resources of the site's tree, and what each does before it answers."""

from collections.abc import Callable, Mapping
from typing import Any, cast

from twisted.web.resource import IResource, Resource, getChildForRequest
from twisted.web.server import NOT_DONE_YET

from gamelobby._guard import BANNED
from gamelobby.web._errors import HTTPError
from gamelobby.web._handlers import content_policy, is_fresh, to_json
from gamelobby.web._request import Body, Request

_SAFETY = {
    b"content-security-policy": content_policy().encode(),
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"no-referrer",
    b"cache-control": b"no-cache",
    b"server": b"gamelobby",
}
_SHARING = {
    b"access-control-allow-origin": b"*",
    b"access-control-allow-headers": (
        b"If-Match, If-None-Match, If-Range, Range, Last-Event-ID"
    ),
    b"access-control-allow-methods": b"GET, HEAD",
    b"access-control-expose-headers": b"ETag, Content-Range, Repr-Digest",
}


class _Guarded(Resource):
    """
    A resource that sets safe headers, applies bans and limits, and reports errors.

    Every leaf of the tree is one, so no route can forget any of these.

    :param shared: Whether other sites' scripts may read it.
    :param for_all: Whether even a banned address may, to learn of its ban.
    """

    isLeaf = True

    def __init__(self, shared: bool, for_all: bool = False) -> None:
        Resource.__init__(self)
        self._headers = _SAFETY | _SHARING if shared else _SAFETY
        self._for_all = for_all

    def render(self, request: Any) -> Any:
        connections, holder = request.site.connections, request.holder
        for name, value in self._headers.items():
            request.setHeader(name, value)
        try:
            if not request.within_quota:
                raise HTTPError(429, "too many requests at once")
            if holder.ban and not self._for_all:
                connections.note(holder, BANNED, holder.ban.reason)
                raise HTTPError(403, "this address is banned; see /why")
            self._answer(request)
        except HTTPError as error:
            request.respond(error_body(request, error.code, str(error)))
        except Exception:
            connections.faults.report("answering a request")
            if not request.startedWriting:
                request.respond(error_body(request, 500, "internal error"))
            elif not request.finished:
                request.channel.abort()
        return NOT_DONE_YET

    def _answer(self, request: Request) -> None:
        raise NotImplementedError


class HandlerResource(_Guarded):
    """
    A read-only resource whose answers come from a function.

    :param depth: The number of path segments that it takes after its own.
    """

    def __init__(
        self,
        handler: Callable[[Request], bytes | Body],
        *,
        shared: bool = False,
        for_all: bool = False,
        depth: int = 0,
    ) -> None:
        super().__init__(shared, for_all)
        self._handler = handler
        self._depth = depth

    def _answer(self, request: Request) -> None:
        if len(request.postpath or ()) != self._depth:
            raise HTTPError(404, "not found")
        if not _is_reading(request):
            return
        body = self._handler(request)
        # Preconditions apply to an answer that has no ETag, too.
        if request.code == 200 and not request.responseHeaders.hasHeader(b"etag"):
            body = b"" if is_fresh(request) else body
        request.respond(body)


class MountedResource(_Guarded):
    """
    An ordinary twisted.web resource, with its children, as a part of this site.

    :param shared: This also makes it read-only.
    """

    def __init__(self, resource: IResource, *, shared: bool = False) -> None:
        super().__init__(shared)
        self._resource = resource
        self._read_only = shared

    def _answer(self, request: Request) -> None:
        if not self._read_only or _is_reading(request):
            request.render(getChildForRequest(self._resource, request))


class _Missing(_Guarded):
    """What stands at every path that the site does not have."""

    def _answer(self, request: Request) -> None:
        raise HTTPError(404, "not found")


class Folder(Resource):
    """A resource that only holds others."""

    def __init__(self, children: Mapping[str, Resource]) -> None:
        Resource.__init__(self)
        self._missing = _Missing(shared=False)
        for name, child in children.items():
            self.putChild(name.encode(), child)

    def getChild(self, path: bytes, request: Any) -> Any:
        return self._missing

    def render(self, request: Any) -> Any:
        return self._missing.render(request)


def _is_reading(request: Request) -> bool:
    """Say whether the method is GET or HEAD. Answer OPTIONS, and refuse the rest."""
    if request.method in (b"GET", b"HEAD"):
        return True
    request.setHeader(b"allow", b"GET, HEAD, OPTIONS")
    if request.method != b"OPTIONS":
        raise HTTPError(405, "this site can only be read")
    request.setResponseCode(204)
    request.respond(b"")
    return False


def error_body(request: Request, code: int, message: str) -> bytes:
    """Set an error's status. Return a page for a browser, or else JSON."""
    request.setResponseCode(code)
    if code == 429:
        request.setHeader(b"retry-after", b"5")
    if not request.path.startswith(b"/api/"):
        request.setHeader(b"vary", b"Accept")
        if b"text/html" in (request.getHeader(b"accept") or b"").lower():
            return cast(bytes, request.site.error_page(request, message))
    return to_json(request, {"error": message})
