"""The Torque master server."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from gamelobby._lobby import Lobby
from gamelobby.net import DatagramServer, Peer
from gamelobby.net._address import Network
from gamelobby.net._routes import Run
from gamelobby.torque import _messages as messages
from gamelobby.torque import _wire as wire
from gamelobby.torque._index import Index, Pages
from gamelobby.torque._listing import PROTOCOL
from gamelobby.torque._messages import Message, Type
from gamelobby.torque._prober import Prober
from gamelobby.torque._settings import TorqueSettings

_HEARTBEAT = Type.HEARTBEAT.value
# An engine gives up on a missing page after 5 s.
_SNAPSHOT_SECONDS = 15
# Pages kept for re-requests: 20 MB at worst, which is 10 s of the total budget.
_SNAPSHOT_PAGES = 16384


class _Snapshots:
    """Recent answers. A re-request carries no filter, only the query's session."""

    def __init__(self) -> None:
        self._kept: OrderedDict[object, tuple[float, Pages]] = OrderedDict()
        self._pages = 0

    def keep(self, query: object, pages: Pages, now: float) -> None:
        if replaced := self._kept.pop(query, None):
            self._pages -= len(replaced[1].bodies)
        self._kept[query] = (now, pages)
        self._pages += len(pages.bodies)
        while self._pages > _SNAPSHOT_PAGES:
            self._pages -= len(self._kept.popitem(last=False)[1][1].bodies)

    def find(self, query: object, now: float) -> Pages | None:
        kept = self._kept.get(query)
        return kept[1] if kept and now - kept[0] <= _SNAPSHOT_SECONDS else None


class TorqueServer(DatagramServer[Message | None]):
    name = PROTOCOL
    decode = staticmethod(wire.decode)

    def __init__(self, lobby: Lobby, settings: TorqueSettings) -> None:
        super().__init__(lobby)
        self._prober = Prober(self, lobby, settings)
        self._snapshots = _Snapshots()
        self._index = Index()
        self._handlers: dict[type, Callable[[Any, Peer], bool | None]] = {
            messages.Bare: self._bare,
            messages.InfoResponse: self._prober.info,
            messages.PingResponse: self._name,
            messages.GameInfoResponse: self._mission,
            messages.ListRequest: self._list,
            messages.PageRequest: self._page,
        }
        for id in lobby.registry.ids():
            self._index.changed(id, None, lobby.registry.get(id))
        lobby.registry.subscribe(self._index.changed)

    def startProtocol(self) -> None:
        self._prober.start()

    def stopProtocol(self) -> None:
        self._prober.stop()

    def handle(self, message: Message | None, peer: Peer) -> bool | None:
        handler = self._handlers.get(type(message))
        return handler(message, peer) if handler else False

    def _bare(self, message: messages.Bare, peer: Peer) -> bool:
        if message.type == _HEARTBEAT:
            self._prober.heartbeat(peer)
        elif message.type == Type.TYPES_REQUEST:
            self._reply(
                message, peer, Pages(Type.TYPES_RESPONSE, Run([self._index.types()]))
            )
        else:
            return False
        return True

    def _name(self, response: messages.PingResponse, peer: Peer) -> bool:
        return self._prober.names(response.key, peer, name=response.name)

    def _mission(self, response: messages.GameInfoResponse, peer: Peer) -> bool:
        return self._prober.names(response.key, peer, status=response.mission)

    def _list(self, request: messages.ListRequest, peer: Peer) -> None:
        extended = bool(request.flags & messages.EXTENDED)
        pages = self._index.pages(request.filter, self._view(peer), extended)
        # An asker that got nothing has nothing to ask for again.
        if self._reply(request, peer, pages):
            query = (peer._socket, request.key >> 16)
            self._snapshots.keep(query, pages, self._clock.seconds())

    def _page(self, request: messages.PageRequest, peer: Peer) -> bool:
        query = (peer._socket, request.key >> 16)
        pages = self._snapshots.find(query, self._clock.seconds())
        if pages is None or request.page >= len(pages.bodies):
            return False
        self._reply(request, peer, Pages(pages.type, Run([pages.bodies[request.page]])))
        return True

    def _reply(self, request: Message, peer: Peer, pages: Pages) -> int:
        header = wire.HEADER.pack(pages.type, request.flags, request.key)
        return self.send_list(peer, pages.bodies, header)

    def _evict(self, network: Network) -> None:
        self._prober.evict(network)

    def reconfigure(self, settings: TorqueSettings) -> None:
        self._prober.reconfigure(settings)
