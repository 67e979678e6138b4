"""``/levels/NAME.zip`` and ``/api/levels``."""

from typing import Any

from gamelobby._guard import Tally
from gamelobby.levels import Level, LevelResource, level_url
from gamelobby.lobby import Lobby
from gamelobby.web._handlers import json_listing, parameters
from gamelobby.web._request import Body, Request
from gamelobby.web._routes import error_body


class Downloads(LevelResource):
    """
    The level resource, with counts and with the site's error pages.

    :ivar ended: The downloads that have ended, well or not, and their bytes.
    :ivar active: The number that are under way.
    """

    def __init__(self, lobby: Lobby) -> None:
        super().__init__(lobby.levels)
        self.ended = Tally()
        self.active = 0
        self._lobby = lobby

    def index(self, request: Request) -> Body:
        """Answer ``/api/levels``."""
        parameters(request)
        library = self._lobby.levels
        # A proxy may serve the site under a path that we have not been told.
        root = self._lobby.site_url or ("" if request.is_direct else "..")
        folder = library.levels_url or f"{root}/levels"
        levels = (
            {
                "name": level.name,
                "size": level.size,
                "sha256": level.sha256,
                "url": level_url(folder, level.name),
            }
            for level in library.served()
        )
        return json_listing(request, "levels", levels)

    def refuse(self, request: Any, code: int, message: str) -> bytes:
        return error_body(request, code, message)

    def send(self, request: Any, level: Level, start: int, end: int) -> None:
        def count(_: object) -> None:
            self.active -= 1
            self.ended.add(request.sentLength)

        super().send(request, level, start, end)
        request.drop_head()
        self.active += 1
        request.notifyFinish().addBoth(count)
