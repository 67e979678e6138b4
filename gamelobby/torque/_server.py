"""The Torque master server."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from prometheus_client import Metric
from twisted.logger import Logger

from gamelobby.interfaces import Health, ILobby
from gamelobby.net import DatagramServer, Peer, Ranges, Socket
from gamelobby.torque import _messages as messages
from gamelobby.torque import _reasons as reasons
from gamelobby.torque import _wire as wire
from gamelobby.torque import nat
from gamelobby.torque._expiring import ExpiringTable
from gamelobby.torque._index import Index, Pages
from gamelobby.torque._listing import PROTOCOL
from gamelobby.torque._messages import Message, Type
from gamelobby.torque._prober import Prober
from gamelobby.torque._settings import TorqueSettings

_log = Logger()

# An engine gives up on a missing page after 5 s.
_SNAPSHOT_SECONDS = 6
# This many pages take 10 MB at worst, and are nearly 5 s of the total budget.
_SNAPSHOT_PAGES = 8192


class TorqueServer(DatagramServer[object]):
    """
    The master server of the Torque engines, as a ``DatagramProtocol``.

    It lists the game servers that send it heartbeats, answers requests for lists, and
    helps OpenMBU's players to reach their hosts. It opens further ports by itself:
    one for checking hosts, and those of its relays.
    """

    name = PROTOCOL

    def __init__(self, lobby: ILobby, settings: TorqueSettings) -> None:
        super().__init__(lobby)
        self._prober = Prober(self, lobby, settings)
        self._port_check = nat.PortCheck(lobby, self._prober, settings)
        self._traversal = nat.Traversal(self, lobby, self._prober, settings)
        # A request for a lost page has no filter, so each answer is kept for a while
        # under the asker's socket and session.
        self._snapshots: ExpiringTable[tuple[Socket, int], Pages] = ExpiringTable(
            lobby.reactor, _SNAPSHOT_PAGES, _SNAPSHOT_SECONDS
        )
        self._index = Index(lobby.registry.is_official)
        self._handlers: dict[type, Callable[[Any, Peer], bool | None]] = {
            messages.Bare: self._bare,
            messages.InfoResponse: self._info,
            messages.PingResponse: self._prober.name,
            messages.GameInfoResponse: self._prober.mission,
            messages.ListRequest: self._list,
            messages.PageRequest: self._page,
        }
        for id in lobby.registry.ids():
            self._index.changed(id, None, lobby.registry.get(id))
        lobby.registry.subscribe(self._index.changed)
        self.reconfigure(settings)

    def startProtocol(self) -> None:
        for each in (self._traversal, self._port_check, self._prober):
            each.start()

    def stopProtocol(self) -> None:
        for each in (self._prober, self._port_check, self._traversal):
            each.stop()

    def decode(self, datagram: bytes) -> object:
        if datagram[:1] in nat.FIRST_BYTES and (message := nat.decode(datagram)):
            return message
        return wire.decode(datagram)

    def handle(self, message: object, peer: Peer) -> bool | None:
        handler = self._handlers.get(type(message)) or self._traversal.handle
        return handler(message, peer)

    def ranges_banned(self, ranges: Ranges[Any]) -> None:
        self._prober.evict(ranges)
        self._traversal.evict(ranges)

    def reconfigure(self, settings: TorqueSettings) -> None:
        for doubt in settings.doubts():
            _log.warn("{doubt}", doubt=doubt)
        for each in (self._prober, self._port_check, self._traversal):
            each.reconfigure(settings)

    def health(self) -> Health:
        return self._traversal.health()

    def metrics(self) -> Iterable[Metric]:
        return self._traversal.metrics()

    def commands(self) -> Mapping[str, Callable[..., Any]]:
        return {"status": self._traversal.status}

    def _bare(self, message: messages.Bare, peer: Peer) -> bool:
        if message.type == Type.HEARTBEAT:
            self._prober.heartbeat(peer)
        elif message.type == Type.TYPES_REQUEST:
            self._reply(message, peer, Type.TYPES_RESPONSE, (self._index.types(),))
        else:
            return False
        return True

    def _info(self, response: messages.InfoResponse, peer: Peer) -> bool | None:
        """Pass an answer to whichever asked: a poll, or a player's request to join."""
        was_polled = self._prober.info(response, peer)
        return was_polled or self._traversal.handle(response, peer)

    def _list(self, request: messages.ListRequest, peer: Peer) -> None:
        extended = bool(request.flags & messages.EXTENDED)
        pages = self._index.pages(request.filter, peer.view, extended, peer.origin)
        # An asker that got nothing has nothing to ask for again.
        if self._reply(request, peer, pages.type, pages.bodies):
            query = (peer.socket, request.session)
            self._snapshots.put(query, pages, peer.origin, len(pages.bodies))

    def _page(self, request: messages.PageRequest, peer: Peer) -> bool:
        pages = self._snapshots.get((peer.socket, request.session))
        if pages is None:
            self.explain(peer, "request for a lost page", reasons.PAGE_GONE)
        if pages is None or request.page >= len(pages.bodies):
            return False
        self._reply(request, peer, pages.type, (pages.bodies[request.page],))
        return True

    def _reply(
        self, request: Message, peer: Peer, kind: int, bodies: tuple[bytes, ...]
    ) -> int:
        header = wire.HEADER.pack(kind, request.flags, request.key)
        return self.send_list(peer, bodies, header)
