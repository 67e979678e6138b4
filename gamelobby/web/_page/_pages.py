"""The handlers of ``/``, ``/embed``, ``/why`` and the history, and the error page."""

import hashlib
from collections.abc import Generator
from importlib.resources import files
from typing import Any

from twisted.application.service import MultiService
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from gamelobby._admin import diagnose
from gamelobby._guard import HOSTED
from gamelobby.levels import level_url
from gamelobby.lobby import Lobby
from gamelobby.text import display
from gamelobby.tools import Bounded
from gamelobby.web._errors import HTTPError
from gamelobby.web._handlers import is_fresh, json_listing, parameters, to_json
from gamelobby.web._page._chart import Chart, chart
from gamelobby.web._page._history import SPANS, History
from gamelobby.web._page._query import Query, text_key
from gamelobby.web._page._search import ResultPage
from gamelobby.web._page._searcher import Searcher
from gamelobby.web._page._settings import SiteSettings
from gamelobby.web._page._templates import shared_templates, start_html
from gamelobby.web._request import Body, Request

_STATIC = {
    b"style.css": b"text/css; charset=utf-8",
    b"live.js": b"text/javascript; charset=utf-8",
    b"icon.svg": b"image/svg+xml",
}
_LEVELS_SHOWN = 24
_ROOMS_SHOWN = 24
_CHARTS_KEPT = 32
# An error page climbs at most this many folders to find the site's root.
_DEEPEST_PATH = 16


class WebPages(MultiService):
    """
    The pages that people read, as request handlers for the site to mount.

    Its children keep the history and search the list.
    """

    def __init__(self, lobby: Lobby, settings: SiteSettings) -> None:
        MultiService.__init__(self)
        self._lobby = lobby
        self._settings = settings
        self._history, self._searcher = History(lobby), Searcher(lobby)
        self._history.setServiceParent(self)
        self._searcher.setServiceParent(self)
        self._templates = shared_templates(lobby.text_encoding)
        self._charts: Bounded[object, Chart] = Bounded(_CHARTS_KEPT)
        folder = files("gamelobby.web._page") / "static"
        self._files = {name: (folder / name.decode()).read_bytes() for name in _STATIC}
        self._etags = {
            name: b'"%b"' % hashlib.sha256(content).hexdigest()[:16].encode()
            for name, content in self._files.items()
        }

    def reconfigure(self, settings: SiteSettings) -> None:
        self._settings = settings
        self._searcher.forget_results()

    # The handlers

    def index(self, request: Request) -> Body:
        """Answer ``/``: the list, with the rooms, the charts and the levels."""
        start_html(request)
        return self._index(request, Query.parse(request.args or {}))

    def embed(self, request: Request) -> Body:
        """Answer ``/embed``: the list alone, which chosen sites may put in a frame."""
        start_html(request, self._settings.embed)
        return self._embed(request, Query.parse(request.args or {}))

    def why(self, request: Request) -> Body:
        """Answer ``/why``: what became of the games at the visitor's address."""
        start_html(request)
        diagnosis = diagnose(self._lobby, request.visitor)
        return self._templates.stream("why.html", site=self._settings, **diagnosis)

    def why_json(self, request: Request) -> bytes:
        """Answer ``/api/why``."""
        parameters(request)
        request.setHeader(b"cache-control", b"no-store")
        diagnosis = diagnose(self._lobby, request.visitor)
        return to_json(request, {**diagnosis, "contact": self._settings.contact})

    def history(self, request: Request) -> Body:
        """Answer ``/api/history``."""
        span, game = parameters(request, "range", "game")
        if (seconds := SPANS.get(display(span) or "day")) is None:
            raise HTTPError(400, f"range must be one of {', '.join(SPANS)}")
        points = self._history.points(seconds, text_key(game))
        return json_listing(request, "samples", (each._asdict() for each in points))

    def static(self, request: Request) -> bytes:
        """Answer ``/static/NAME``: the style sheet, the script or the icon."""
        assert request.postpath is not None
        if (name := request.postpath[0]) not in _STATIC:
            raise HTTPError(404, "not found")
        request.setHeader(b"content-type", _STATIC[name])
        return b"" if is_fresh(request, self._etags[name]) else self._files[name]

    def error(self, request: Request, message: str) -> bytes:
        """Return a page that explains the status which *request* has been given."""
        start_html(request)
        # Links are relative, since a proxy may serve the site under a prefix.
        depth = request.path.count(b"/") - 1
        return self._templates.render(
            "error.html",
            site=self._settings,
            root="../" * depth if depth <= _DEEPEST_PATH else "/",
            code=request.code,
            message=message,
        )

    # What goes into the pages

    def _embed(self, request: Request, query: Query) -> Body:
        context = yield from self._list(request, query)
        yield from self._templates.stream("embed.html", **context)

    def _index(self, request: Request, query: Query) -> Body:
        context = yield from self._list(request, query)
        charts = []
        for span in ("day", "week"):
            charts.append(self._chart(span, query.game_key))
            yield None
        levels = yield from self._levels(query)
        yield from self._templates.stream(
            "index.html",
            charts=charts,
            ports={name: each.port for name, each in self._lobby.listeners.items()},
            this_host=request.view.show(HOSTED) or "this-server",
            **context,
            **levels,
            **self._rooms(),
        )

    def _list(
        self, request: Request, query: Query
    ) -> Generator[Deferred[None], None, dict[str, Any]]:
        """Wait for the search, and return what the template ``list.html`` needs."""
        view = request.view
        found: list[ResultPage | Failure] = []
        searching = (
            self._searcher.find(query, view, request.channel.holder.origin)
            .addCallback(lambda result: result.page(query.page))
            .addBoth(found.append)
        )
        if not found:
            request.notifyFinish().addErrback(lambda _: searching.cancel())
            yield searching
        if isinstance(page := found.pop(), Failure):
            page.raiseException()
        registry = self._lobby.registry
        rows = [
            (id, listing, host, registry.is_official(id))
            for id in page.ids
            if (listing := registry.get(id)) and (host := view.show(listing.host))
        ]
        return {"site": self._settings, "query": query, "page": page, "rows": rows}

    def _chart(self, span: str, game_key: bytes) -> Chart:
        key = (self._history.version, span, game_key)
        if key not in self._charts:
            points = self._history.points(SPANS[span], game_key)
            now = self._lobby.wall()
            self._charts.put(key, chart(f"Last {span}", points, now, SPANS[span]))
        return self._charts[key]

    def _levels(self, query: Query) -> Generator[None, None, dict[str, Any]]:
        """Choose the levels to show. If they do not all fit, the search applies."""
        library, words = self._lobby.levels, query.words
        levels = library.served()
        total = len(levels)
        if words and total > _LEVELS_SHOWN:
            matches = []
            for level in levels:
                name = text_key(level.name.encode())
                if all(word in name for word in words):
                    matches.append(level)
                yield None
            levels = matches
        base = library.levels_url or "levels"
        shown = [(x, level_url(base, x.name)) for x in levels[:_LEVELS_SHOWN]]
        return {"levels": shown, "level_total": total}

    def _rooms(self) -> dict[str, Any]:
        lobby = self._lobby
        rooms = lobby.apis["rooms"]()["rooms"] if "potato" in lobby.listeners else []
        return {"rooms": rooms[:_ROOMS_SHOWN], "room_total": len(rooms)}
