"""An OGC host's side: keeping a game listed."""

from typing import Any

from gamelobby.errors import MalformedDatagram, Unreachable
from gamelobby.net import ClientSocket
from gamelobby.ogc import _wire as wire
from gamelobby.ogc._wire import DEFAULT_PORT, Game
from gamelobby.tools import Periodic, cancel

# Nothing is acknowledged, so a message that matters is sent more than once.
_QUIT_COPIES = 3
_REPEAT_SECONDS = 2
# The list's name is looked up again after this many intervals, in case it has moved.
_LOOK_UP_INTERVALS = 5


class Announcement:
    """A game that keeps itself listed. :func:`announce` makes one."""

    def __init__(
        self, reactor: Any, socket: ClientSocket[Any], game: Game, interval: float
    ) -> None:
        self._reactor = reactor
        self._socket = socket
        self._game = game
        self._repeat: Any = None
        self._timer = Periodic(reactor, interval, self._send)
        self._timer.start()
        socket.follow(_LOOK_UP_INTERVALS * interval)
        self.update(game)

    @property
    def trouble(self) -> Unreachable | None:
        """
        Why the list is probably not hearing of the game, or ``None``.

        OGC acknowledges nothing, so only what the network reports is known.
        """
        return self._socket.trouble

    def update(self, game: Game) -> None:
        """Tell the list of a change. It raises ``ValueError`` as announce() does."""
        old, self._game = self._game, _checked(game)
        if _identity(old) != _identity(game):
            self._quit(old)
        self._send()
        cancel(self._repeat)
        self._repeat = self._reactor.callLater(_REPEAT_SECONDS, self._send)

    async def close(self) -> None:
        """Take the game off the list."""
        self._timer.stop()
        cancel(self._repeat)
        self._quit(self._game)
        await self._socket.close()

    def _send(self) -> None:
        self._socket.send(wire.encode(self._game))

    def _quit(self, game: Game) -> None:
        # A QUIT with a name would remove this machine's other games of that name too.
        # A bare QUIT removes the game last announced from its port. A NAT may have
        # changed that port, so the game is announced once more first.
        self._socket.send(wire.encode(game))
        for _ in range(_QUIT_COPIES):
            self._socket.send(wire.encode(wire.Quit()))


def _identity(game: Game) -> object:
    return game.game, game.netname, game.nettype, game.port


def _checked(game: Game) -> Game:
    try:
        wire.decode_request(wire.encode(game))
    except MalformedDatagram as error:
        raise ValueError(str(error)) from None
    return game


async def announce(
    reactor: Any,
    host: str,
    port: int = DEFAULT_PORT,
    *,
    game: Game,
    interval: float = 60,
    interface: str = "",
) -> Announcement:
    """
    List *game*, and say so again every *interval* seconds until closed.

    If *host* is a name, the announcement follows it to a new address.

    :param interface: The address to send from, and so to be listed under.
    :raises ValueError: If a server would drop *game* as malformed.
    """
    _checked(game)
    socket = ClientSocket(reactor, wire.decode_reply)
    await socket.connect(host, port, interface)
    return Announcement(reactor, socket, game, interval)
