"""The Open Game Cache server."""

from collections.abc import Iterable
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from gamelobby.interfaces import ILobby
from gamelobby.net import DatagramServer, Peer, Ranges
from gamelobby.ogc import _probe_wire as probe_wire
from gamelobby.ogc import _wire as wire
from gamelobby.ogc._listing import PROTOCOL, describe, is_meant
from gamelobby.ogc._prober import Prober, can_be_asked
from gamelobby.ogc._settings import OGCSettings
from gamelobby.ogc._watcher_table import WatcherTable

_Message = wire.Request | probe_wire.ProbeAnswer


class OGCServer(DatagramServer[_Message]):
    """
    The Open Game Cache server, a ``DatagramProtocol``.

    Hosts announce their games to it, and browsers get every game in the lobby's
    registry, whichever protocol listed it, followed by the changes.
    """

    name = PROTOCOL

    def __init__(self, lobby: ILobby, settings: OGCSettings | None = None) -> None:
        super().__init__(lobby)
        self._settings = settings = settings or OGCSettings()
        self._encoding = lobby.text_encoding
        self._registry = lobby.registry
        self._watchers = WatcherTable(self, lobby, settings)
        self._prober = Prober(self, lobby, settings)

    def startProtocol(self) -> None:
        self._watchers.start()
        self._prober.start()

    def stopProtocol(self) -> None:
        self._prober.stop()
        self._watchers.stop()

    def decode(self, datagram: bytes) -> _Message:
        if datagram.startswith(probe_wire.FIRST_BYTE):
            return probe_wire.decode(datagram)
        return wire.decode_request(datagram, self._encoding)

    def handle(self, message: _Message, peer: Peer) -> bool:
        match message:
            case wire.Game() if can_be_asked(message):
                self._prober.announce(message, peer)
            case wire.Game():
                self._registry.publish(describe(message, peer), self._settings.expiry)
            case wire.Quit():
                self._quit(message, peer)
            case wire.ListGames(game):
                self._watchers.ask(peer, game and game.lower())
            case wire.ListQuit():
                self._watchers.drop(peer.socket)
            case probe_wire.ProbeAnswer():
                return self._prober.hear(message, peer)
        return True

    def _quit(self, quit: wire.Quit, peer: Peer) -> None:
        self._prober.quit(quit, peer)
        for id in self._registry.ids_at(peer.origin):
            listing = self._registry.get(id, hidden=True)
            if listing and is_meant(listing, quit, peer):
                self._registry.remove(id)

    def ranges_banned(self, ranges: Ranges[Any]) -> None:
        self._watchers.drop_all(ranges)

    def reconfigure(self, settings: OGCSettings) -> None:
        self._settings = self._watchers.settings = self._prober.settings = settings

    def metrics(self) -> Iterable[Metric]:
        yield GaugeMetricFamily(
            "gamelobby_ogc_watchers", "Browsers that get updates.", len(self._watchers)
        )
