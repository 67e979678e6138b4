"""``HERE game name`` lists the sender. ``WHO game`` gets the list, then the news."""

import attrs
from twisted.plugin import IPlugin
from zope.interface import implementer

from gamelobby.config import PartSettings, setting
from gamelobby.errors import MalformedDatagram
from gamelobby.interfaces import IProtocolPlugin
from gamelobby.net import DatagramServer, Reason, within
from gamelobby.registry import Listing
from gamelobby.tools import Deadlines, FairTable

LONG_NAME = Reason(
    "long-name",
    "not listed, because its name has {detail} bytes",
    "Choose a name of at most 32 bytes.",
)


@attrs.frozen(kw_only=True)
class BeaconSettings(PartSettings):
    port: int = setting(27000, "The UDP port.", low=0, high=65535)
    expiry: float = setting(60, "Drop a game or a watcher after this.", metavar="S")


class BeaconServer(DatagramServer):
    name = "beacon"

    def __init__(self, lobby, settings):
        super().__init__(lobby)
        self.clock, self.registry = lobby.reactor, lobby.registry
        self.settings = settings
        self.watchers = FairTable(1000)  # The game that each peer watches.
        self.deadlines = Deadlines(lobby.reactor, self.forget)
        self.saved = lobby.saved_records("beacon-watcher")

    def startProtocol(self):
        self.saved.restore(self.restore)
        self.deadlines.start()
        self.unsubscribe = self.registry.subscribe(self.changed)

    def stopProtocol(self):
        self.deadlines.stop()
        self.unsubscribe()

    def decode(self, datagram):
        match datagram[:200].split(maxsplit=2):
            case [b"HERE", _, _] | [b"WHO", _] as words:
                return words
        raise MalformedDatagram("it is neither HERE nor WHO")

    def handle(self, message, peer):
        match message:
            case [b"HERE", _, name] if len(name) > 32:
                self.explain(peer, "HERE", LONG_NAME, str(len(name)))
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
                self.watch(peer, game, self.clock.seconds() + self.settings.expiry)
                self.tell(peer, map(self.registry.get, self.registry.ids(game)[:100]))

    def tell(self, peer, listings):
        lines = []
        for listing in listings:
            if host := self.address_for(peer, listing.host):
                lines.append(f"{host} {listing.port}".encode())
        self.send_list(peer, lines)

    def changed(self, id, before, after):
        if before is None:
            for peer, game in self.watchers.items():
                if game.lower() == after.game.lower():
                    self.tell(peer, [after])

    def watch(self, peer, game, deadline):
        for evicted, _ in self.watchers.put(peer, game, peer.origin):
            self.forget(evicted)
        self.deadlines.set(peer, deadline)
        record = [peer.host, peer.port, peer.local, game.hex()]
        self.saved.put(peer.socket, record, deadline)

    def restore(self, key, record, deadline):
        host, port, local, game = record
        if peer := self.peer_at(host, port, local):
            self.watch(peer, bytes.fromhex(game), deadline)
        else:
            self.saved.delete(key)

    def forget(self, peer):
        self.watchers.pop(peer)
        self.deadlines.discard(peer)
        self.saved.delete(peer.socket)

    def range_banned(self, network):
        for peer in list(self.watchers):
            if within(peer.host, network):
                self.forget(peer)


@implementer(IPlugin, IProtocolPlugin)
class BeaconPlugin:
    name = "beacon"
    title = "Beacon"
    settings = BeaconSettings

    def makeService(self, settings, lobby):
        return lobby.listen(BeaconServer(lobby, settings), settings.port)
