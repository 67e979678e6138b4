"""``/static/NAME``: the style sheet, the script and the icon."""

import hashlib
from collections.abc import Callable
from importlib.resources import files

from gamelobby.web._handlers import is_fresh
from gamelobby.web._request import Request

STATIC_FILES = {
    "style.css": b"text/css; charset=utf-8",
    "live.js": b"text/javascript; charset=utf-8",
    "icon.svg": b"image/svg+xml",
}


def static(name: str) -> Callable[[Request], bytes]:
    """Read a file, and return the function that answers with it."""
    content = (files("gamelobby.web._page") / "static" / name).read_bytes()
    etag = b'"%b"' % hashlib.sha256(content).hexdigest()[:16].encode()

    def answer(request: Request) -> bytes:
        request.setHeader(b"content-type", STATIC_FILES[name])
        return b"" if is_fresh(request, etag) else content

    return answer
