"""The pages for people: ``/`` and ``/why``, and the files that they load."""

import hashlib
import itertools
from importlib.resources import files
from typing import Any

import jinja2

from gamelobby._lobby import Lobby
from gamelobby._text import display, printable
from gamelobby.net._address import join_host_port
from gamelobby.net._view import HOSTED
from gamelobby.web import _chart
from gamelobby.web._channel import Body, Request
from gamelobby.web._history import SPANS, History
from gamelobby.web._levels import Levels
from gamelobby.web._routing import Refusal, is_fresh, parameters, to_json
from gamelobby.web._table import Query, tabulate
from gamelobby.web._why import diagnose

_STATIC = {
    b"style.css": b"text/css; charset=utf-8",
    b"live.js": b"text/javascript; charset=utf-8",
    b"icon.svg": b"image/svg+xml",
}
# Pieces of a template that are rendered between two chances for the reactor.
_PIECES = 200


def _shown(value: object) -> object:
    """Jinja2 escapes markup; this deals with bytes and control characters."""
    if isinstance(value, bytes):
        value = display(value)
    return printable(value) if type(value) is str else value


class Pages:
    def __init__(self, lobby: Lobby, levels: Levels, history: History) -> None:
        self._lobby = lobby
        self._history = history
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("gamelobby.web"),
            autoescape=True,
            finalize=_shown,
            undefined=jinja2.StrictUndefined,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.globals.update(
            address=join_host_port, plot=_chart, level_url=levels.url
        )
        # All read now: the reactor's thread has no time for the disk.
        self._templates = {
            n: templates.get_template(n) for n in templates.list_templates()
        }
        folder = files("gamelobby.web") / "static"
        self._files = {name: (folder / name.decode()).read_bytes() for name in _STATIC}

    def static(self, request: Request) -> bytes:
        assert request.postpath is not None
        if (content := self._files.get(request.postpath[0])) is None:
            raise Refusal(404, "not found")
        request.setHeader(b"content-type", _STATIC[request.postpath[0]])
        etag = b'"%b"' % hashlib.sha256(content).hexdigest()[:16].encode()
        return b"" if is_fresh(request, etag) else content

    def why_json(self, request: Request) -> bytes:
        parameters(request)
        request.setHeader(b"cache-control", b"no-store")
        return to_json(request, diagnose(self._lobby, request.asker))

    def why(self, request: Request) -> Body:
        _is_personal_html(request)
        return self._render("why.html", **diagnose(self._lobby, request.asker))

    def index(self, request: Request) -> Body:
        _is_personal_html(request)
        return self._index(request)

    def _index(self, request: Request) -> Body:
        lobby, query = self._lobby, Query.parse(request.args or {})
        table = yield from tabulate(lobby.registry, request.view, query)
        charts = []
        for name in ("day", "week"):
            points = list(self._history.points(SPANS[name], query.game.encode()))
            yield None
            charts.append(
                _chart.chart(f"Last {name}", points, lobby.wall(), SPANS[name])
            )
            yield None
        yield from self._render(
            "index.html",
            query=query,
            table=table,
            charts=charts,
            levels=lobby.levels.served(),
            ports={name: listener.port for name, listener in lobby.listeners.items()},
            host=request.view.show(HOSTED) or "this-server",
        )

    def _render(self, name: str, **context: Any) -> Body:
        pieces = self._templates[name].generate(context)
        while some := list(itertools.islice(pieces, _PIECES)):
            yield "".join(some).encode()


def _is_personal_html(request: Request) -> None:
    request.setHeader(b"content-type", b"text/html; charset=utf-8")
    request.setHeader(b"cache-control", b"no-store")
