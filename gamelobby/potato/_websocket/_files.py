"""The files that a browser needs: ``/gamelobby.js``, and a world's ``/play/``."""

import mimetypes
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from twisted.web.resource import Resource
from twisted.web.server import NOT_DONE_YET

from gamelobby.interfaces import ILobby
from gamelobby.levels import Sender, failed_precondition
from gamelobby.tools import cooperator

_SCRIPT = Path(__file__).with_name("gamelobby.js")
_PYTHON = (".py", ".pyc", ".pyi", ".pyd", ".so")
# The moderators' page has the same origin, so only that origin's own scripts may run.
# All else is open, since a game may be sent on to another node.
_POLICY = (
    "script-src 'self' 'wasm-unsafe-eval'; object-src 'none'; base-uri 'none';"
    " frame-ancestors 'self'"
)
# Python's own table, which is the same on every machine.
_TYPES = mimetypes.MimeTypes().types_map[True] | {".html": "text/html; charset=utf-8"}


class _Files(Resource):
    """The base of the two resources, which sends a file."""

    isLeaf = True

    def __init__(self, lobby: ILobby) -> None:
        Resource.__init__(self)
        self._work = cooperator(lobby.reactor)

    def _send(self, request: Any, path: Path | None) -> bytes | int:
        try:
            if path is None or not path.is_file():
                raise FileNotFoundError
            file, status = path.open("rb"), path.stat()
        except OSError:
            request.setResponseCode(404)
            request.setHeader("content-type", "text/plain")
            return b"there is no such file\n"
        etag = b'"%x-%x"' % (status.st_mtime_ns, status.st_size)
        kind = _TYPES.get(path.suffix.lower(), "application/octet-stream")
        for name, value in (
            ("etag", etag),
            ("content-type", kind),
            ("cache-control", "no-cache"),
            ("content-security-policy", _POLICY),
            ("access-control-allow-origin", "*"),
        ):
            request.setHeader(name, value)
        if code := failed_precondition(request, etag):
            request.setResponseCode(code)
        else:
            request.setHeader("content-length", str(status.st_size))
        if code or request.method == b"HEAD":
            file.close()
            request.finish()
        else:
            Sender(request, file, 0, status.st_size, self._work)
        return NOT_DONE_YET


class ClientScript(_Files):
    """The JavaScript client, which a page of any origin may import."""

    def render_GET(self, request: Any) -> bytes | int:
        return self._send(request, None if request.postpath else _SCRIPT)


class GamePages(_Files):
    """A world's ``web`` folder, less what is not for the public, and the client."""

    def __init__(self, lobby: ILobby, folder: Path) -> None:
        super().__init__(lobby)
        self._folder = folder
        self._own_files = lobby.own_files

    def render_GET(self, request: Any) -> bytes | int:
        if not request.postpath:
            # Relative links need the slash. This works under any sub-path.
            request.redirect(quote(request.prepath[-1]) + "/")
            return b""
        if request.postpath == [b"gamelobby.js"]:
            return self._send(request, _SCRIPT)
        *folders, name = map(os.fsdecode, request.postpath)
        return self._send(request, self._find([*folders, name or "index.html"]))

    def _find(self, names: list[str]) -> Path | None:
        if any(name[:1] in ("", ".") or "/" in name or "\0" in name for name in names):
            return None
        path = self._folder.joinpath(*names)
        has_link = os.path.realpath(path) != str(path)
        is_ours = any(map(path.is_relative_to, self._own_files))
        return None if has_link or is_ours or path.suffix.lower() in _PYTHON else path
