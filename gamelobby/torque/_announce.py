"""A Torque game server's side: heartbeats, and answers about itself."""

from typing import Any

from gamelobby.errors import Unreachable
from gamelobby.net import ClientSocket, Socket
from gamelobby.tools import Periodic
from gamelobby.torque import _messages as messages
from gamelobby.torque import _wire as wire
from gamelobby.torque._messages import Bare, Message, Server, Type

# Until the master has asked about us, the heartbeat may have been lost.
_RETRY_SECONDS = 5
# The master's name is looked up again after this many intervals, in case it has moved.
_LOOK_UP_INTERVALS = 5


def _checked(server: Server) -> Server:
    for kind in (Type.INFO_REQUEST, Type.PING_REQUEST):
        wire.answer(server, Bare(0, 0, kind))
    return server


class Announcement:
    """A server that keeps itself listed. :func:`announce` makes one."""

    def __init__(
        self, reactor: Any, socket: ClientSocket[Any], server: Server, interval: float
    ) -> None:
        self._server = server
        self._socket = socket
        self._beats = Periodic(reactor, interval, self._beat)
        self._retries = Periodic(reactor, _RETRY_SECONDS, self._retry)
        self._ignored = False
        socket.deliver = self._heard
        socket.follow(_LOOK_UP_INTERVALS * interval)
        self._beats.start(now=True)
        self._retries.start()

    @property
    def port(self) -> int:
        """The UDP port that is announced."""
        return self._socket.local_port

    @property
    def trouble(self) -> Unreachable | None:
        """Why the master probably does not list the server, or ``None``."""
        return self._socket.silence() if self._ignored else self._socket.trouble

    def update(self, server: Server) -> None:
        """Change the answers. A master sees a new name or mission at its next poll."""
        self._server = _checked(server)
        self._beat()

    async def close(self) -> None:
        """Fall silent. Torque has no goodbye, so the master's polls will notice."""
        self._beats.stop()
        self._retries.stop()
        await self._socket.close()

    def _beat(self) -> None:
        self._socket.send(wire.HEADER.pack(Type.HEARTBEAT, 0, 0))

    def _retry(self) -> None:
        self._ignored = True
        self._beat()

    def _heard(self, request: Message | None, address: Socket) -> None:
        if isinstance(request, Bare) and (answer := wire.answer(self._server, request)):
            self._socket.send(answer, address)
            is_master = address[0] == self._socket.server[0]
            if is_master and request.type == Type.INFO_REQUEST:
                self._ignored = False
                self._retries.stop()


async def announce(
    reactor: Any,
    host: str,
    port: int = messages.DEFAULT_PORT,
    *,
    server: Server,
    game_port: int = 0,
    interval: float = 120,
    interface: str = "",
) -> Announcement:
    """
    Keep *server* listed on a master, and answer browsers, until closed.

    If *host* is a name, the announcement follows it to a new address.

    :param game_port: The UDP port to listen on and be listed under; 0 for any.
    :raises ValueError: If a number in *server* does not fit the protocol.
    :raises ConfigError: If the port cannot be had.
    """
    _checked(server)
    socket = ClientSocket(reactor, wire.decode)
    await socket.connect(host, port, interface, local_port=game_port, hear_anyone=True)
    return Announcement(reactor, socket, server, interval)
