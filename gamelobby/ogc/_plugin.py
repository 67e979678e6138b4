"""OGC as a part of ``twistd gamelobby``."""

from typing import Any

from twisted.application.service import IService, MultiService
from twisted.plugin import IPlugin
from zope.interface import implementer

from gamelobby.interfaces import IProtocolPlugin
from gamelobby.ogc._announcer import Announcer
from gamelobby.ogc._server import OGCServer
from gamelobby.ogc._settings import OGCSettings


@implementer(IPlugin, IProtocolPlugin)
class OGCPlugin:
    name = "ogc"
    title = "Open Game Cache"
    settings: type = OGCSettings

    def makeService(self, settings: OGCSettings, lobby: Any) -> IService:
        service = MultiService()
        if settings.enabled:
            service = lobby.listen(OGCServer(lobby, settings), settings.port)
        for host, port in settings.announce:
            Announcer(lobby, host, port).setServiceParent(service)
        return service
