"""The root of the site, and what it does before any route answers."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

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


class Route(NamedTuple):
    """
    What answers at one path.

    :ivar answer: A function for a path that can only be read, or else a twisted.web
        resource, which also gets the paths below.
    :ivar shared: Whether other sites' scripts may read it. That makes it read-only.
    :ivar for_all: Whether even a banned address may, to learn of its ban.
    """

    answer: Callable[[Request], bytes | Body] | IResource
    shared: bool = False
    for_all: bool = False


def _not_found(request: Request) -> bytes:
    raise HTTPError(404, "not found")


class Root(Resource):
    """
    The resource that sets safe headers, applies bans and limits, and reports errors.

    Every request passes through it, so no route can forget any of these.

    :param routes: By path, without the first slash.
    """

    isLeaf = True

    def __init__(self, routes: Mapping[str, Route]) -> None:
        Resource.__init__(self)
        self._routes = {path.encode(): route for path, route in routes.items()}

    def render(self, request: Any) -> Any:
        connections, holder = request.site.connections, request.holder
        route = self._routes.get(request.postpath[0])
        if not (route and IResource.providedBy(route.answer)):
            route = self._routes.get(b"/".join(request.postpath))
        route = route or Route(_not_found)
        for name, value in (_SAFETY | _SHARING if route.shared else _SAFETY).items():
            request.setHeader(name, value)
        try:
            if not request.within_quota:
                raise HTTPError(429, "too many requests at once")
            if holder.ban and not route.for_all:
                connections.note(holder, BANNED, holder.ban.reason)
                raise HTTPError(403, "this address is banned; see /why")
            _answer(request, route.answer, route.shared)
        except HTTPError as error:
            request.respond(error_body(request, error.code, str(error)))
        except Exception:
            connections.faults.report("answering a request")
            if not request.startedWriting:
                request.respond(error_body(request, 500, "internal error"))
            elif not request.finished:
                request.channel.abort()
        return NOT_DONE_YET


def _answer(request: Any, answer: Any, read_only: bool) -> None:
    if IResource.providedBy(answer):
        if not read_only or _is_reading(request):
            request.prepath.append(request.postpath.pop(0))
            request.render(getChildForRequest(answer, request))
    elif answer is _not_found or _is_reading(request):
        body = answer(request)
        # Preconditions apply to an answer that has no ETag, too.
        if request.code == 200 and not request.responseHeaders.hasHeader(b"etag"):
            body = b"" if is_fresh(request) else body
        request.respond(body)


def _is_reading(request: Request) -> bool:
    """Say whether the method is GET or HEAD. Answer OPTIONS, and refuse the rest."""
    if request.method in (b"GET", b"HEAD"):
        return True
    request.setHeader(b"allow", b"GET, HEAD, OPTIONS")
    if request.method != b"OPTIONS":
        raise HTTPError(405, "this can only be read")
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
