"""The Torque master server."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from prometheus_client import Metric
from twisted.logger import Logger

from gamelobby.interfaces import Health, ILobby
from gamelobby.net import DatagramServer, Peer, Ranges, Socket
from gamelobby.tools import Bounded
from gamelobby.torque import _messages as messages
from gamelobby.torque import _reasons as reasons
from gamelobby.torque import _wire as wire
from gamelobby.torque import nat
from gamelobby.torque._index import Index, Query
from gamelobby.torque._listing import PROTOCOL
from gamelobby.torque._messages import Message, Type
from gamelobby.torque._prober import Prober
from gamelobby.torque._settings import TorqueSettings

_log = Logger()

# An engine gives up on a missing page after 5 s.
_SESSION_SECONDS = 6
# Only a session that was sent a full page is kept, so the list budget shares these out.
# They are nearly 5 s of the total budget. An address's own pays for about a hundred.
_SESSIONS = 8192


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
        self._clock = lobby.reactor
        self._prober = Prober(self, lobby, settings)
        self._port_check = nat.PortCheck(lobby, self._prober)
        self._traversal = nat.Traversal(self, lobby, self._prober, settings)
        # A request for a lost page has no filter. So what each socket has asked in each
        # session is kept, with the time.
        self._sessions: Bounded[tuple[Socket, int], tuple[Query, float]]
        self._sessions = Bounded(_SESSIONS)
        self._index = Index(lobby.registry.is_official)
        self._handlers: dict[type, Callable[[Any, Peer], bool | None]] = {
            messages.Bare: self._bare,
            messages.InfoResponse: self._info,
            messages.Description: self._prober.names,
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
        self._prober.settings = settings
        self._traversal.reconfigure(settings)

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
        query = (request.filter, peer.view, extended, self._index.edition)
        kind, bodies = self._index.pages(query, peer.origin)
        is_long = self._reply(request, peer, kind, bodies) and len(bodies) > 1
        # A search for buddies can be too large to keep, and finds few servers.
        if is_long and not request.filter.buddies:
            session = (peer.socket, request.session)
            self._sessions.put(session, (query, self._clock.seconds()))

    def _page(self, request: messages.PageRequest, peer: Peer) -> bool:
        query, asked_at = self._sessions.get((peer.socket, request.session), (None, 0))
        if query is None or self._clock.seconds() > asked_at + _SESSION_SECONDS:
            self.explain(peer, "request for a lost page", reasons.PAGE_GONE)
            return False
        kind, bodies = self._index.pages(query, peer.origin)
        if request.page < len(bodies):
            self._reply(request, peer, kind, (bodies[request.page],))
        return request.page < len(bodies)

    def _reply(
        self, request: Message, peer: Peer, kind: int, bodies: tuple[bytes, ...]
    ) -> int:
        header = wire.HEADER.pack(kind, request.flags, request.key)
        return self.send_list(peer, bodies, header)
