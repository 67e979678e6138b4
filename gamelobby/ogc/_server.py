"""The Open Game Cache server."""

from collections.abc import Iterable
from types import MappingProxyType

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from gamelobby._lobby import Lobby
from gamelobby.net import DatagramServer, Peer
from gamelobby.net._address import Network
from gamelobby.ogc import _wire as wire
from gamelobby.ogc._browsers import Browsers
from gamelobby.ogc._settings import OGCSettings
from gamelobby.registry import Listing
from gamelobby.registry._listing import shared

_DETAILS = {each: MappingProxyType({"nettype": each}) for each in wire.NETTYPES}


def _key(transport: bytes, game: bytes, netname: bytes) -> bytes:
    return b"%b\t%b\t%b" % (transport, game.lower(), netname)


class OGCServer(DatagramServer[wire.Request]):
    """A listing's ``data`` is the port of the socket that last announced it."""

    name = "ogc"
    decode = staticmethod(wire.decode_request)

    def __init__(self, lobby: Lobby, settings: OGCSettings) -> None:
        super().__init__(lobby)
        self._settings = settings
        self._registry = lobby.registry
        self._browsers = Browsers(self, lobby, settings)

    def startProtocol(self) -> None:
        self._browsers.start()

    def stopProtocol(self) -> None:
        self._browsers.stop()

    def handle(self, message: wire.Request, peer: Peer) -> None:
        match message:
            case wire.Game():
                self._game(message, peer)
            case wire.Quit():
                self._quit(message, peer)
            case wire.ListGames(game):
                self._browsers.ask(peer, game and game.lower())
            case wire.ListQuit():
                self._browsers.drop(peer._socket)

    def _game(self, game: wire.Game, peer: Peer) -> None:
        transport = b"tcp" if game.nettype.startswith("TCP") else b"udp"
        listing = Listing(
            protocol=self.name,
            host=peer.host,
            port=game.port or peer.port,
            key=_key(transport, game.game, game.netname),
            game=shared(game.game),
            name=game.netname,
            version=shared(game.version),
            status=shared(game.status),
            players=game.players,
            max_players=game.max_players,
            details=_DETAILS[game.nettype],
            data=shared(b"%d" % peer.port),
        )
        self._registry.publish(listing, self._settings.expiry)

    def _quit(self, quit: wire.Quit, peer: Peer) -> None:
        # Every BomberClone sends a bare QUIT when it leaves, hosting or not. If
        # that spoke for its whole address, it would delist its neighbours.
        owner = b"%d" % peer.port
        named = [_key(each, quit.game, quit.netname) for each in (b"udp", b"tcp")]
        for entry in self._registry.entries(peer._source.origin):
            listing = entry.listing
            meant = listing.key in named if quit.game else listing.data == owner
            if meant and listing.protocol == self.name and listing.host == peer.host:
                self._registry.remove(entry.id)

    def _evict(self, network: Network) -> None:
        self._browsers.evict(network)

    def reconfigure(self, settings: OGCSettings) -> None:
        self._settings = self._browsers.settings = settings

    def metrics(self) -> Iterable[Metric]:
        yield GaugeMetricFamily(
            "gamelobby_ogc_watchers", "Browsers that get updates.", len(self._browsers)
        )
