"""``/levels/NAME.zip`` and ``/api/levels``."""

from typing import IO, Any

from gamelobby._guard import Tally
from gamelobby.levels import Level, LevelLibrary, LevelResource, level_url
from gamelobby.web._handlers import PIECE_BYTES, json_listing, parameters
from gamelobby.web._kernel import can_sendfile, sendfile
from gamelobby.web._request import Body, Request
from gamelobby.web._resources import error_body

# Below this size, a plain write costs less than preparing for sendfile.
_SENDFILE_FROM_BYTES = 64 * 1024


class Downloads(LevelResource):
    """
    The level resource as this site runs it: counted, and in each visitor's turns.

    :ivar ended: The downloads that have ended, well or not, and their bytes.
    :ivar active: The number that are under way.
    """

    def __init__(self, library: LevelLibrary) -> None:
        super().__init__(library)
        self.ended = Tally()
        self.active = 0
        self._levels = library

    def index(self, request: Request) -> Body:
        """Answer ``/api/levels``."""
        parameters(request)
        folder = self._levels.levels_url or "/levels"
        levels = (
            {
                "name": level.name,
                "size": level.size,
                "sha256": level.sha256,
                "url": level_url(folder, level.name),
            }
            for level in self._levels.served()
        )
        return json_listing(request, "levels", levels)

    def refuse(self, request: Any, code: int, message: str) -> bytes:
        return error_body(request, code, message)

    def send(self, request: Any, level: Level, start: int, end: int) -> None:
        file = level.open()

        def count(_: object) -> None:
            file.close()
            self.active -= 1
            self.ended.add(request.sentLength)

        self.active += 1
        request.notifyFinish().addBoth(count)
        request.respond(_contents(request, file, start, end))


def _contents(request: Request, file: IO[bytes], start: int, end: int) -> Body:
    connection = request.channel
    if end - start > _SENDFILE_FROM_BYTES and can_sendfile(connection.transport):
        yield from sendfile(request, file, start, end)
        return
    file.seek(start)
    while start < end:
        size = max(PIECE_BYTES, connection.buffer_size // 2)
        if not (data := file.read(min(size, end - start))):
            raise EOFError("the file is shorter than it was")
        start += len(data)
        yield data
