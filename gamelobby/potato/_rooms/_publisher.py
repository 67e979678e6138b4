"""What others are told of this game: the lists, the site, and a cluster's nodes."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from gamelobby.potato._link import Link
from gamelobby.potato._records import Redirect
from gamelobby.potato._rooms import _reasons as reasons
from gamelobby.potato._rooms._room import LiveRoom
from gamelobby.potato._rooms._rooms import Rooms
from gamelobby.registry import HOSTED, Listing
from gamelobby.tools import Periodic

_PROTOCOL = "potato"
# The listing's life is short, so that other nodes drop it soon after this one dies.
_LISTING_SECONDS = 25
_RENEW_SECONDS = 10
_MAX_LISTED_PLAYERS = 65535
# A notice must stay within the directory's limit.
_MAX_TICKETS = 4096
TICKET_START = slice(8)


class Notice(msgspec.Struct, frozen=True):
    """What a node tells the others, so that they can send players to it."""

    # Nodes share players only if this is the same: the world, its game and its version.
    game: list[str]
    port: int
    url: str
    codes: list[str]
    # The start of each seat's ticket, which is too little to use.
    tickets: list[str]
    free_seats: int
    unopened_private_rooms: int


class Publisher:
    """The game's listing, its ``/api/rooms``, and its place in the directory."""

    def __init__(self, rooms: Rooms) -> None:
        self._rooms = rooms
        self._game = game = rooms.game
        self._lobby = game.lobby
        self._kind = [game.world.name, game.world.game, game.world.version]
        self._port = 0
        self._renewal = Periodic(game.lobby.reactor, _RENEW_SECONDS, self._publish)
        game.changed.add(self._publish)

    def start(self, port: int) -> None:
        self._port = port
        self._renewal.start(now=True)

    def stop(self) -> None:
        """Stop. The listing is left to expire, so that a restart keeps its id."""
        self._port = 0
        self._renewal.stop()

    def describe(self, room: LiveRoom) -> dict[str, Any]:
        """Return a room's entry in ``/api/rooms``."""
        return {
            "id": room.id,
            "code": room.code,
            "label": "" if self._lobby.hides_name(room.label) else room.label,
            "level": room.level_name or None,
            "players": len(room.seats),
            "max_players": room.settings.max_players,
            "locked": room.locked,
            "open": bool(room.free_seats) and not (room.locked or self._game.draining),
        }

    def describe_public(self) -> Mapping[str, Any]:
        """Return the whole of ``/api/rooms``."""
        draining = self._game.draining
        return {
            "rooms": [self.describe(room) for room in self._rooms.public()],
            "draining": draining,
            "open": self._rooms.count_free_seats() > 0 and not draining,
        }

    def other_nodes(self, link: Link) -> Iterator[tuple[Notice, Redirect]]:
        """Yield the nodes that run this game, and to which *link* could be sent."""
        for host, data in self._lobby.directory.others(_PROTOCOL):
            try:
                notice = msgspec.convert(data, Notice)
            except msgspec.ValidationError:
                continue
            shown = link.peer.view.show(host) if host else None
            url = "" if notice.url == self._url() else notice.url
            redirect = Redirect(shown or "", notice.port, url)
            if notice.game == self._kind and link.can_follow(redirect):
                yield notice, redirect

    def _url(self) -> str:
        site = self._lobby.site_url
        return f"ws{site.removeprefix('http')}/potato" if site else ""

    def _publish(self) -> None:
        if not self._port:
            return
        rooms, game, registry = self._rooms, self._game, self._lobby.registry
        players, free = rooms.count_players(), rooms.count_free_seats()
        codes = [room.code for room in rooms]
        tickets = [
            seat.ticket[TICKET_START] for _, seat in rooms.seats()[:_MAX_TICKETS]
        ]
        left = (0, 0) if game.draining else (free, rooms.count_unopened(private=True))
        notice = Notice(self._kind, self._port, self._url(), codes, tickets, *left)
        self._lobby.directory.post(_PROTOCOL, msgspec.structs.asdict(notice))
        if game.draining:
            if (id := registry.lookup(_PROTOCOL, HOSTED, self._port)) is not None:
                registry.withdraw(id, reasons.DRAINED)
            return
        level = rooms.level_name()
        listing = Listing(
            protocol=_PROTOCOL,
            host=HOSTED,
            port=self._port,
            game=game.world.game.encode(),
            name=game.settings.name.encode(),
            version=game.world.version.encode(),
            status=level.encode(),
            players=min(players, _MAX_LISTED_PLAYERS),
            max_players=min(players + free, _MAX_LISTED_PLAYERS),
            verified=True,
            details={"world": game.world.name, "level": level},
        )
        registry.publish(listing, _LISTING_SECONDS)
