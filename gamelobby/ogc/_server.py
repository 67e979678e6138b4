"""The Open Game Cache server."""

from collections.abc import Iterable
from types import MappingProxyType

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from gamelobby.interfaces import ILobby
from gamelobby.net import DatagramServer, Network, Peer
from gamelobby.ogc import _wire as wire
from gamelobby.ogc._settings import OGCSettings
from gamelobby.ogc._watcher_table import WatcherTable
from gamelobby.registry import Listing
from gamelobby.tools import interned

_DETAILS = {each: MappingProxyType({"nettype": each}) for each in wire.NETTYPES}


def _key(transport: bytes, game: bytes, netname: bytes) -> bytes:
    return b"%b\t%b\t%b" % (transport, game.lower(), netname)


class OGCServer(DatagramServer[wire.Request]):
    """
    The Open Game Cache server, a ``DatagramProtocol``.

    Hosts announce their games to it, and browsers get every game in the lobby's
    registry, whichever protocol listed it, followed by the changes.
    """

    name = "ogc"

    def __init__(self, lobby: ILobby, settings: OGCSettings | None = None) -> None:
        super().__init__(lobby)
        self._settings = settings = settings or OGCSettings()
        self._encoding = lobby.text_encoding
        self._registry = lobby.registry
        self._watchers = WatcherTable(self, lobby, settings)

    def startProtocol(self) -> None:
        self._watchers.start()

    def stopProtocol(self) -> None:
        self._watchers.stop()

    def decode(self, datagram: bytes) -> wire.Request:
        return wire.decode_request(datagram, self._encoding)

    def handle(self, message: wire.Request, peer: Peer) -> None:
        match message:
            case wire.Game():
                self._game(message, peer)
            case wire.Quit():
                self._quit(message, peer)
            case wire.ListGames(game):
                self._watchers.ask(peer, game and game.lower())
            case wire.ListQuit():
                self._watchers.drop(peer.socket)

    def _game(self, game: wire.Game, peer: Peer) -> None:
        transport = b"tcp" if game.nettype.startswith("TCP") else b"udp"
        listing = Listing(
            protocol=self.name,
            host=peer.host,
            port=game.port or peer.port,
            key=_key(transport, game.game, game.netname),
            game=interned(game.game),
            name=game.netname,
            version=interned(game.version),
            status=interned(game.status),
            players=game.players,
            max_players=game.max_players,
            details=_DETAILS[game.nettype],
            # A bare QUIT removes only what was last announced from its own port.
            data=interned(b"%d" % peer.port),
        )
        self._registry.publish(listing, self._settings.expiry)

    def _quit(self, quit: wire.Quit, peer: Peer) -> None:
        # Every BomberClone sends a bare QUIT when it leaves, hosting or not. If
        # that spoke for its whole address, it would delist its neighbours.
        owner = b"%d" % peer.port
        named = [_key(each, quit.game, quit.netname) for each in (b"udp", b"tcp")]
        for id in self._registry.ids_at(peer.origin):
            listing = self._registry.get(id, hidden=True)
            assert listing is not None
            meant = listing.key in named if quit.game else listing.data == owner
            if meant and listing.protocol == self.name and listing.host == peer.host:
                self._registry.remove(id)

    def range_banned(self, network: Network) -> None:
        self._watchers.drop_range(network)

    def reconfigure(self, settings: OGCSettings) -> None:
        self._settings = self._watchers.settings = settings

    def metrics(self) -> Iterable[Metric]:
        yield GaugeMetricFamily(
            "gamelobby_ogc_watchers", "Browsers that get updates.", len(self._watchers)
        )
