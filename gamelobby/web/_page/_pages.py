"""The handlers of ``/``, ``/embed``, ``/why`` and the history, and the error page."""

import zlib
from collections.abc import Generator
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from gamelobby._admin import describe, diagnose
from gamelobby._guard import HOSTED, AddressView
from gamelobby.levels import level_url
from gamelobby.lobby import Lobby
from gamelobby.text import display
from gamelobby.web._errors import HTTPError
from gamelobby.web._handlers import (
    ListVersion,
    is_fresh,
    json_listing,
    parameters,
    to_json,
)
from gamelobby.web._page._chart import Chart, chart
from gamelobby.web._page._history import SPANS, History
from gamelobby.web._page._lists import Lists
from gamelobby.web._page._query import Query, text_key
from gamelobby.web._page._rows import Rows
from gamelobby.web._page._settings import SiteSettings
from gamelobby.web._page._templates import start_html, templates
from gamelobby.web._request import Body, Request

_LEVELS_SHOWN = 24
_ROOMS_SHOWN = 32
_RECENT_SHOWN = 12
_CHARTS_KEPT = 32
# The charts, the levels and the recent games may be this old on an open page.
_SLOW_SECONDS = 30


class WebPages:
    """The pages that people read, as request handlers for the site to mount."""

    def __init__(
        self, lobby: Lobby, settings: SiteSettings, version: ListVersion
    ) -> None:
        self._lobby = lobby
        self._settings = settings
        self._version = version
        rows = Rows(lobby)
        self.history = History(lobby, rows)
        self._lists = Lists(lobby, rows, version)
        self._templates = templates()
        self._chart = lru_cache(_CHARTS_KEPT)(self._make_chart)

    def reconfigure(self, settings: SiteSettings) -> None:
        self._settings = settings
        # A reload may also change who is trusted, and so vouched for.
        self._version.advance()

    # The handlers

    def index(self, request: Request) -> bytes | Body:
        """Answer ``/``: the list, with the rooms, the charts and the levels."""
        start_html(request)
        return self._list_page(request, "index.html")

    def embed(self, request: Request) -> bytes | Body:
        """Answer ``/embed``: the list alone, which chosen sites may put in a frame."""
        start_html(request, self._settings.embed)
        return self._list_page(request, "embed.html")

    def why(self, request: Request) -> Body:
        """Answer ``/why``: what became of the games at the visitor's address."""
        start_html(request)
        diagnosis = diagnose(self._lobby, request.visitor)
        return self._stream("why.html", **diagnosis)

    def why_json(self, request: Request) -> bytes:
        """Answer ``/api/why``."""
        parameters(request)
        request.setHeader(b"cache-control", b"no-store")
        diagnosis = diagnose(self._lobby, request.visitor)
        return to_json(request, {**diagnosis, "contact": self._settings.contact})

    def history_json(self, request: Request) -> Body:
        """Answer ``/api/history``."""
        span, game = parameters(request, "range", "game")
        if (seconds := SPANS.get(display(span) or "day")) is None:
            raise HTTPError(400, f"range must be one of {', '.join(SPANS)}")
        points = self.history.points(seconds, text_key(display(game)))
        return json_listing(request, "samples", (each._asdict() for each in points))

    def error(self, request: Request, message: str) -> bytes:
        """Return a page that explains the status which *request* has been given."""
        embedded = request.path == b"/embed"
        start_html(request, self._settings.embed if embedded else ())
        page = self._templates["error.html"].render(
            site=self._settings,
            # Links are relative, since a proxy may serve the site under a prefix.
            root="../" * (request.path.count(b"/") - 1),
            embedded=embedded,
            code=request.code,
            message=message,
        )
        return page.encode()

    # What goes into the pages

    def _stream(self, template: str, **context: Any) -> Body:
        """Render a page no sooner than it is sent."""
        stream = self._templates[template].stream(context, site=self._settings)
        stream.enable_buffering(50)  # A row of the list has about this many pieces.
        return (text.encode() for text in stream)

    def _list_page(self, request: Request, template: str) -> bytes | Body:
        """Answer with a page of the list, unless the visitor has it as it is."""
        rooms = self._api("rooms")
        if "rooms" in rooms:
            rooms["rooms"] = rooms["rooms"][:_ROOMS_SHOWN]
        state = self._version(), rooms, self._lobby.wall() // _SLOW_SECONDS
        if is_fresh(request, b'W/"%x"' % zlib.crc32(repr(state).encode())):
            return b""
        query = Query.parse(request.args or {})
        return self._render(template, query, request.view, rooms)

    def _render(
        self, template: str, query: Query, view: AddressView, rooms: dict[str, Any]
    ) -> Body:
        lobby = self._lobby
        page = yield from self._lists.page(query, view)
        own_id = min(lobby.registry.ids_at(HOSTED), default=0)
        # A visitor stays with whichever node or name they came by. Only links that
        # leave another site's frame go to the site's own URL.
        is_framed = template == "embed.html"
        home = f"{lobby.site_url}/" if is_framed and lobby.site_url else "./"
        context = {
            "query": query,
            "page": page,
            # Each is described only when its turn comes, and so as it is then.
            "games": filter(None, (self._describe(id, view) for id in page.ids)),
            "home": home,
            "own_id": own_id,
            "play": f"{home}play/" if "play" in lobby.routes else None,
            "is_open": rooms.get("open", True),
        }
        if not is_framed:
            context |= yield from self._below_the_list(query)
            site_host = urlsplit(lobby.site_url).hostname if lobby.site_url else None
            own = lobby.registry.get(own_id)
            context |= {
                "own": own and describe(lobby, own_id, own),
                "this_host": site_host or view.show(HOSTED),
                "ports": {name: each.port for name, each in lobby.listeners.items()},
                "rooms": rooms.get("rooms"),
                "draining": rooms.get("draining", False),
            }
        yield from self._stream(template, **context)

    def _describe(self, id: int, view: AddressView) -> dict[str, Any] | None:
        listing = self._lobby.registry.get(id)
        if listing and (host := view.show(listing.host)):
            return describe(self._lobby, id, listing) | {"host": host}
        return None

    def _api(self, name: str) -> dict[str, Any]:
        """Return what a part offers under ``/api/``, if one does."""
        return dict(self._lobby.apis.get(name, dict)())

    def _below_the_list(self, query: Query) -> Generator[None, None, dict[str, Any]]:
        charts, game, zone = [], query.game_key, query.zone or 0
        for span in ("day", "week"):
            charts.append(self._chart(self.history.version, span, game, zone))
            yield None
        # A game that is still listed was last seen now.
        now = int(self._lobby.wall())
        recent = [
            each
            for each in self._api("recent").get("games", ())
            if each["last_seen"] < now and (not game or text_key(each["game"]) == game)
        ][:_RECENT_SHOWN]
        library, words = self._lobby.levels, query.words
        levels = library.served()
        level_total = len(levels)
        # If the levels do not all fit, the search applies to them too.
        if words and level_total > _LEVELS_SHOWN:
            matches = []
            for level in levels:
                name = text_key(level.name)
                if all(word in name for word in words):
                    matches.append(level)
                yield None
            levels = matches
        folder = library.levels_url or "./levels"
        return {
            "charts": charts,
            "recent": recent,
            "now": now,
            "levels": [(x, level_url(folder, x.name)) for x in levels[:_LEVELS_SHOWN]],
            "level_total": level_total,
        }

    def _make_chart(self, version: int, span: str, game: bytes, zone: int) -> Chart:
        """Draw the history. Its *version* makes the cache miss after each sample."""
        points = self.history.points(SPANS[span], game)
        return chart(f"Last {span}", points, self._lobby.wall(), SPANS[span], zone * 60)
