"""A Torque game server's side: heartbeats, and answers about itself."""

import struct
from typing import Any

from gamelobby.errors import Unreachable
from gamelobby.net._address import join_host_port
from gamelobby.net._client import ClientSocket, resolve
from gamelobby.net._timing import Periodic
from gamelobby.torque import _messages as messages
from gamelobby.torque import _wire as wire
from gamelobby.torque._messages import Bare, Message, Server, Type

# Until the master has asked about us, the heartbeat may have been lost.
_RETRY_SECONDS = 5


def _answer(server: Server, request: Bare) -> Message | None:
    flags, key = request.flags, request.key
    status = server.dedicated * messages.DEDICATED | server.password * messages.PASSWORD
    if request.type == Type.INFO_REQUEST:
        # One id for each player, as strict masters expect.
        ids = (server.player_ids + (0,) * server.players)[: server.players]
        info = messages.Info(
            game_type=server.game_type,
            mission_type=server.mission_type,
            max_players=server.max_players,
            regions=server.regions,
            version=server.version,
            status=status,
            bots=server.bots,
            cpu=server.cpu,
            players=server.players,
            player_ids=ids,
        )
        return messages.InfoResponse(flags, key, wire.encode_info(info))
    if flags & messages.OFFLINE:
        return None
    if request.type == Type.PING_REQUEST:
        return messages.PingResponse(
            flags,
            key,
            server.protocol,
            server.min_protocol,
            server.version,
            server.name,
        )
    if request.type == Type.GAME_INFO_REQUEST:
        return messages.GameInfoResponse(
            flags,
            key,
            game_type=server.game_type,
            mission_type=server.mission_type,
            mission=server.mission,
            status=status,
            players=server.players,
            max_players=server.max_players,
            bots=server.bots,
            cpu=min(server.cpu, 0xFFFF),
            info=server.info,
            status_text=server.status_text,
        )
    return None


def _checked(server: Server) -> Server:
    try:
        for kind in (Type.INFO_REQUEST, Type.PING_REQUEST):
            if answer := _answer(server, Bare(0, 0, kind)):
                wire.encode(answer)
    except struct.error as error:
        raise ValueError(str(error)) from None
    return server


class Announcement:
    """A server that keeps itself listed. :func:`announce` makes one."""

    def __init__(
        self, reactor: Any, master: tuple[str, int], server: Server, interval: float
    ) -> None:
        self._master = master
        self._server = _checked(server)
        self._socket = ClientSocket(reactor, wire.decode, self._heard)
        self._beats = Periodic(reactor, interval, self._beat)
        self._retries = Periodic(reactor, _RETRY_SECONDS, self._retry)
        self._ignored = False

    @property
    def port(self) -> int:
        """The UDP port that is announced."""
        transport: Any = self._socket.transport
        return int(transport.getHost().port)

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
        self._socket.send(wire.encode(Bare(0, 0, Type.HEARTBEAT)), self._master)

    def _retry(self) -> None:
        self._ignored = True
        self._beat()

    def _trouble(self) -> Unreachable | None:
        if not self._ignored:
            return None
        return Unreachable(f"no answer from {join_host_port(*self._master)}")

    def _heard(self, request: Message | None, address: Any) -> None:
        if isinstance(request, Bare) and (answer := _answer(self._server, request)):
            self._socket.send(wire.encode(answer), address)
            if request.type == Type.INFO_REQUEST:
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

    :param game_port: The UDP port to listen on and be listed under; 0 for any.
    :raises ValueError: If a number in *server* does not fit the protocol.
    :raises ConfigError: If the port cannot be had.
    """
    master = await resolve(reactor, host)
    announcement = Announcement(reactor, (master, port), server, interval)
    announcement._socket.bind(master, game_port, interface)
    announcement._beats.start(now=True)
    announcement._retries.start()
    return announcement
