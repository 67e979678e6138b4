"""What the functions that answer requests have in common."""

import json
from collections.abc import Iterable, Sequence

from gamelobby.levels import failed_precondition
from gamelobby.lobby import Lobby
from gamelobby.text import display
from gamelobby.web._errors import HTTPError
from gamelobby.web._request import Body, Request

# This holds any game's name. A longer text could take milliseconds to normalise.
_MAX_PARAMETER_BYTES = 1024


class ListVersion:
    """A number that rises whenever the list, or the way it is shown, changes."""

    def __init__(self, lobby: Lobby) -> None:
        self._registry = lobby.registry
        # The registry's own version starts again with each run, and does not follow
        # the rules that blank a text.
        self._offset = lobby.random.getrandbits(60)
        lobby.subscribe_to_rules(self.advance)

    def advance(self) -> None:
        self._offset += 1

    def __call__(self) -> int:
        return self._offset + self._registry.version


def content_policy(embedders: Sequence[str] = ()) -> str:
    """Return the site's Content-Security-Policy. Only *embedders* may frame a page."""
    return (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self';"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors "
    ) + (" ".join(embedders) or "'none'")


def parameters(request: Request, *names: str) -> list[bytes]:
    """Return an API request's parameters; one that is absent is empty."""
    given: dict[bytes, list[bytes]] = request.args or {}
    for name, values in given.items():
        # Scripts add "_" to get past caches.
        if display(name) not in (*names, "_"):
            raise HTTPError(400, f"unknown parameter {display(name)!r}")
        if len(values) > 1:
            raise HTTPError(400, f"parameter {display(name)} is given twice")
        if name != b"_" and len(values[0]) > _MAX_PARAMETER_BYTES:
            limit = _MAX_PARAMETER_BYTES
            raise HTTPError(400, f"parameter {display(name)} is over {limit} bytes")
    return [given.get(name.encode(), [b""])[0].strip() for name in names]


def is_fresh(request: Request, etag: bytes = b"") -> bool:
    """
    Set the ETag, if there is one, and the status 304 if the visitor has that version.

    :raises HTTPError: If the visitor's If-Match asks for another version.
    """
    if etag:
        request.setHeader(b"etag", etag)
    if (code := failed_precondition(request, etag)) == 412:
        raise HTTPError(412, "If-Match names another version")
    if code:
        request.setResponseCode(code)
    return bool(code)


def to_json(request: Request, value: object) -> bytes:
    """Answer with *value*, which must be small, as JSON."""
    request.setHeader(b"content-type", b"application/json")
    return json.dumps(value).encode() + b"\n"


def json_array(items: Iterable[bytes]) -> Body:
    """Join encoded items into an array. Empty ones are left out."""
    yield b"["
    separator = b""
    for item in items:
        if item:
            item, separator = separator + item, b", "
        yield item
    yield b"]"


def json_listing(request: Request, name: str, items: Iterable[object]) -> Body:
    """Answer with ``{name: [items]}``."""
    request.setHeader(b"content-type", b"application/json")
    return json_document(name, (json.dumps(item).encode() for item in items))


def json_document(name: str, items: Iterable[bytes]) -> Body:
    """Yield one line, ``{name: [items]}``, of items that are encoded already."""
    yield b'{"%b": ' % name.encode()
    yield from json_array(items)
    yield b"}\n"
