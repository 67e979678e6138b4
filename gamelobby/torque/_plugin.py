"""The Torque master as a part of ``twistd gamelobby``."""

from twisted.application.service import IService
from twisted.plugin import IPlugin
from zope.interface import implementer

from gamelobby.interfaces import ILobby, IProtocolPlugin
from gamelobby.torque._server import TorqueServer
from gamelobby.torque._settings import TorqueSettings


@implementer(IPlugin, IProtocolPlugin)
class TorquePlugin:
    """The plugin that runs a :class:`TorqueServer`."""

    name = "torque"
    title = "Torque master"
    settings: type = TorqueSettings

    def makeService(self, settings: TorqueSettings, lobby: ILobby) -> IService:
        service: IService = lobby.listen(TorqueServer(lobby, settings), settings.port)
        return service
