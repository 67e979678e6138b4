"""The Potato game as a part of ``twistd gamelobby``."""

from typing import Any

from twisted.application.service import IService
from twisted.plugin import IPlugin
from zope.interface import implementer

from gamelobby.interfaces import IProtocolPlugin
from gamelobby.potato._server import PotatoServer
from gamelobby.potato._settings import PotatoSettings
from gamelobby.potato._world import find_world


@implementer(IPlugin, IProtocolPlugin)
class PotatoPlugin:
    name = "potato"
    title = "Potato game"
    settings: type = PotatoSettings

    def makeService(self, settings: PotatoSettings, lobby: Any) -> IService:
        server = PotatoServer(lobby, settings, find_world(settings.world))
        service: IService = lobby.listen(server, settings.port)
        return service
