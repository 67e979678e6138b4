"""
``/moderate``: a few of the admin commands, in the browser of an invited friend.

The page is the same for everyone, and holds nothing. Its script takes the secret from
the URL's fragment, and POSTs with it in a header. Another site can neither know that
header nor set it, and nothing else makes a request count.
"""

import json
import math
from collections.abc import Mapping
from importlib.resources import files
from typing import Annotated, Any, Literal

import msgspec
from twisted.internet.defer import Deferred
from twisted.logger import Logger
from twisted.web.pages import errorPage, notFound
from twisted.web.resource import Resource
from twisted.web.server import NOT_DONE_YET

from gamelobby._admin._commands import Commands, text_of
from gamelobby._admin._invitations import holder_of
from gamelobby._admin._moderation import parse_range
from gamelobby._admin._parts import players_in
from gamelobby._guard import within
from gamelobby.errors import CommandError
from gamelobby.interfaces import IPart
from gamelobby.lobby import Lobby
from gamelobby.tools import Faults, RateLimit

_log = Logger()

# Each file's name and type, by the path under /moderate.
_FILES = {
    (): ("page.html", "text/html"),
    (b"page.css",): ("page.css", "text/css"),
    (b"page.js",): ("page.js", "text/javascript"),
}
_POLICY = (
    b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# The wrong secrets that one origin may try at once, and the seconds for each more.
_GUESSES = 10
_GUESS_SECONDS = 60
# The page is given this many games, newest first.
_MAX_GAMES = 1000

_Text = Annotated[str, msgspec.Meta(max_length=300)]


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    """What the page asks for. ``view`` is all that it shows."""

    command: Literal["view", "preview", "hide", "unhide", "ban", "unban", "kick"]
    arguments: Annotated[list[_Text], msgspec.Meta(max_length=2)] = []
    options: dict[Literal["reason", "duration"], _Text] = {}


class ModerationPage(Resource):
    """The page, its script and its style, and the answers to its POSTs."""

    isLeaf = True

    def __init__(
        self, lobby: Lobby, parts: Mapping[str, IPart], commands: Commands
    ) -> None:
        Resource.__init__(self)
        self._lobby = lobby
        self._parts = parts
        self._commands = commands
        self._guesses = RateLimit(lobby.reactor, 1 / _GUESS_SECONDS, _GUESSES)
        self._faults = Faults(_log)

    def render(self, request: Any) -> Any:
        if request.method == b"POST":
            Deferred.fromCoroutine(self._respond(request))
            return NOT_DONE_YET
        if request.method not in (b"GET", b"HEAD"):
            request.setHeader(b"allow", b"GET, HEAD, POST")
            return errorPage(405, "Method Not Allowed", "").render(request)
        if (file := _FILES.get(tuple(request.postpath))) is None:
            return notFound().render(request)
        name, kind = file
        request.setHeader(b"content-security-policy", _POLICY)
        request.setHeader(b"content-type", f"{kind}; charset=utf-8")
        return files(__name__).joinpath(name).read_bytes()

    async def _respond(self, request: Any) -> None:
        hung_up = request.notifyFinish().addErrback(lambda _: None)
        try:
            code, reply = await self._answer(request)
        except (CommandError, msgspec.DecodeError, UnicodeDecodeError) as error:
            code, reply = 400, {"error": str(error)}
        except Exception:
            self._faults.report("answering a moderator")
            code, reply = 500, {"error": "that failed; the server's log has the cause"}
        if not hung_up.called:
            request.setResponseCode(code)
            request.setHeader(b"content-type", b"application/json")
            request.setHeader(b"cache-control", b"no-store")
            request.write(json.dumps(reply).encode())
            request.finish()

    async def _answer(self, request: Any) -> tuple[int, dict[str, Any]]:
        visitor, header = request.holder, request.getHeader(b"authorization") or b""
        if wait := math.ceil(self._guesses.wait(visitor.origin)):
            request.setHeader(b"retry-after", b"%d" % wait)
            return 429, {"error": f"too many wrong links; try again in {wait} s"}
        scheme, _, secret = header.partition(b" ")
        # Another site can cause a POST with no such header, which must lock nobody out.
        is_attempt = scheme.lower() == b"bearer"
        if not (by := is_attempt and holder_of(self._lobby, secret)):
            if is_attempt:
                self._guesses.spend(visitor.origin)
            return 403, {"error": "this link is not valid; ask the operator for one"}
        asked = msgspec.json.decode(request.content.read(), type=_Request)
        match [asked.command, *asked.arguments]:
            case ["view"]:
                return 200, {"moderator": by, **await self._view()}
            case ["ban", address, *_] | ["preview", "ban", address]:
                if within(visitor.host, parse_range(address)):
                    raise CommandError("that is your own address")
        options: Any = asked.options
        answer = await self._commands.answer(
            asked.command, *asked.arguments, by=by, **options
        )
        return 200, {"answer": text_of(answer)}

    async def _view(self) -> dict[str, Any]:
        status, listed, recent, refusals = [
            (await self._commands.answer(name)).data
            for name in ("status", "list", "recent", "refusals")
        ]
        seated = await players_in(self._parts)
        return {
            "games": [
                # The operator's patterns are not a moderator's to see.
                game | {"hidden_by": bool(game["hidden_by"])}
                for game in listed["games"][::-1][:_MAX_GAMES]
            ],
            "listings": status["listings"],
            # A player's other keys include the code that opens a private room.
            "players": [
                {key: each[key] for key in ("id", "nick", "address")} for each in seated
            ],
            "recent": [game for game in recent["games"] if not game["listed"]],
            "refusals": refusals["addresses"],
            "bans": [ban for ban in status["bans"] if ban["by"]],
            "hidden_names": [rule for rule in status["hidden_names"] if rule["by"]],
        }
