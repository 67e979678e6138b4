"""What all the rooms of one server share."""

from collections.abc import Callable

from gamelobby.interfaces import ILobby
from gamelobby.net import join_host_port
from gamelobby.potato import _wire as wire
from gamelobby.potato._link import Link, ignore
from gamelobby.potato._outbox import Outbox
from gamelobby.potato._records import Quit, Record
from gamelobby.potato._rooms._health import WorldHealth
from gamelobby.potato._rooms._reading import Reader
from gamelobby.potato._rooms._rotation import Catalogue
from gamelobby.potato._rooms._seat import Seat
from gamelobby.potato._rooms._ticker import Ticker
from gamelobby.potato._rooms._unseated import Unseated
from gamelobby.potato._settings import PotatoSettings, with_defaults
from gamelobby.potato._world import AdaptedWorld
from gamelobby.tools import Shares, Subscribers

# Links that have proved their address and have no seat. Each may hold about 64 KiB.
_MAX_UNSEATED = 512
# A link that has been sent away gets its last records for this long at most.
_LEAVING_SECONDS = 10


class Game:
    """
    The world, with its settings, its levels and its clock.

    :param tick: Called at each tick, with the number of steps that are due.
    :ivar changed: Told when a room opens or closes, or its players or level change.
    :ivar draining: Whether rooms close at the end of their rounds.
    :ivar crowded: Whether there are so many players that inputs should gather.
    """

    def __init__(
        self,
        lobby: ILobby,
        world: AdaptedWorld,
        settings: PotatoSettings,
        tick: Callable[[int], object],
    ) -> None:
        self.lobby = lobby
        self.world = world
        self.settings = with_defaults(settings, world.defaults, world.settings)
        self.catalogue = Catalogue(lobby, world, settings.level)
        self.ticker = Ticker(lobby.reactor, self.settings.rate, tick)
        self.health = WorldHealth(lobby, world.name)
        self.reader = Reader(lobby.reactor, world.encoding, self.health)
        self.unseated = Unseated(lobby.reactor, _MAX_UNSEATED)
        self.changed: Subscribers[[]] = Subscribers()
        self.draining = self.crowded = False
        self._backlogs = Shares()

    def reconfigure(self, settings: PotatoSettings) -> None:
        self.catalogue.set_names(settings.level)
        world = self.world
        self.settings = with_defaults(settings, world.defaults, world.settings)
        world.configure(self.settings.world_settings)
        self.changed.tell()

    def new_outbox(self) -> Outbox:
        """Return the outbox for a new link."""
        return Outbox(self._backlogs)

    def send_away(self, link: Link, last: Record | str) -> None:
        """Close a link that has no seat, with a record or with a reason."""
        link.on_input = link.on_record = link.on_move = ignore
        if isinstance(last, str):
            last = Quit(wire.shortened(last, wire.DATA_BYTES))
        link.close(last)
        if not link.ended:
            self.unseated.add(link, _LEAVING_SECONDS)

    def log(self, seat: Seat, format: str, room: str, reason: str = "") -> None:
        """Log a player's coming or going."""
        peer = seat.link.peer
        self.lobby.activity.info(
            peer.origin,
            "Player {id}, {nick}, " + format,
            id=seat.id,
            nick=seat.nick,
            room=room,
            address=join_host_port(*peer.socket),
            reason=wire.shortened(reason, wire.DATA_BYTES),
        )
