"""An OGC host's side: keeping a game listed."""

from typing import Any

from gamelobby.errors import MalformedDatagram, Unreachable
from gamelobby.net._client import ClientSocket
from gamelobby.net._timing import Periodic, cancel
from gamelobby.ogc import _wire as wire
from gamelobby.ogc._wire import DEFAULT_PORT, Game

# Nothing is acknowledged, so a message that matters is sent more than once.
_QUIT_COPIES = 3
_REPEAT_SECONDS = 2


class Announcement:
    """A game that keeps itself listed. :func:`announce` makes one."""

    def __init__(self, reactor: Any, game: Game, interval: float) -> None:
        self._reactor = reactor
        self._game = _checked(game)
        self._socket = ClientSocket(reactor, wire.decode_reply, lambda *_: None)
        self._timer = Periodic(reactor, interval, self._send)
        self._repeat: Any = None

    def update(self, game: Game) -> None:
        """Tell the server of a change."""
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
        # A named QUIT would take this machine's other games of that name too. A
        # bare one speaks for this socket, whose port a NAT may have changed since.
        self._socket.send(wire.encode(game))
        for _ in range(_QUIT_COPIES):
            self._socket.send(wire.encode(wire.Quit()))

    def _trouble(self) -> Unreachable | None:
        return self._socket.silence() if self._socket.refused else None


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

    :param interface: The address to send from, and so to be listed under.
    :raises ValueError: If a server would drop *game* as malformed.
    """
    announcement = Announcement(reactor, game, interval)
    await announcement._socket.connect(host, port, interface)
    announcement.update(game)
    announcement._timer.start()
    return announcement
