"""The example protocol of release 0.1, unchanged."""

import attrs
from twisted.plugin import IPlugin
from zope.interface import implementer

from gamelobby.config import PartSettings, setting
from gamelobby.errors import MalformedDatagram
from gamelobby.interfaces import IProtocolPlugin
from gamelobby.net import DatagramServer
from gamelobby.registry import Listing


@attrs.frozen(kw_only=True)
class BeaconSettings(PartSettings):
    port: int = setting(27000, "The UDP port.", low=0, high=65535)
    expiry: float = setting(60, "Drop a game after this long.", metavar="S")


class BeaconServer(DatagramServer):
    name = "beacon"

    def __init__(self, lobby, settings):
        super().__init__(lobby)
        self.registry = lobby.registry
        self.settings = settings

    def decode(self, datagram):
        match datagram[:200].split(maxsplit=2):
            case [b"HERE", _, _] | [b"WHO", _] as words:
                return words
        raise MalformedDatagram("it is neither HERE nor WHO")

    def handle(self, message, peer):
        match message:
            case [b"HERE", game, name]:
                listing = Listing(
                    protocol=self.name,
                    host=peer.host,
                    port=peer.port,
                    game=game,
                    name=name,
                )
                self.registry.publish(listing, self.settings.expiry)
            case [b"WHO", game]:
                lines = []
                for listing in map(self.registry.get, self.registry.ids(game)[:100]):
                    if host := self.address_for(peer, listing.host):
                        lines.append(f"{host} {listing.port}".encode())
                self.send_list(peer, lines)


@implementer(IPlugin, IProtocolPlugin)
class BeaconPlugin:
    name = "beacon"
    title = "Beacon"
    settings = BeaconSettings

    def makeService(self, settings, lobby):
        return lobby.listen(BeaconServer(lobby, settings), settings.port)
