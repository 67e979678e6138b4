"""OGC as a part of ``twistd gamelobby``."""

from twisted.application.service import IService, MultiService
from twisted.plugin import IPlugin
from zope.interface import implementer

from gamelobby.interfaces import ILobby, IProtocolPlugin
from gamelobby.ogc._server import OGCServer
from gamelobby.ogc._settings import OGCSettings
from gamelobby.ogc._upstream import Announcer


@implementer(IPlugin, IProtocolPlugin)
class OGCPlugin:
    """The plugin that runs an :class:`OGCServer`, and ``--ogc-announce``."""

    name = "ogc"
    title = "Open Game Cache"
    settings: type = OGCSettings

    def makeService(self, settings: OGCSettings, lobby: ILobby) -> IService:
        service = MultiService()
        if settings.enabled:
            service = lobby.listen(OGCServer(lobby, settings), settings.port)
        for host, port in settings.announce:
            Announcer(lobby, host, port).setServiceParent(service)
        return service
