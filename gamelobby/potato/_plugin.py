"""The Potato game as a part of ``twistd gamelobby``."""

from twisted.application.service import IService
from twisted.plugin import IPlugin
from zope.interface import implementer

from gamelobby.interfaces import ILobby, IProtocolPlugin
from gamelobby.potato._author import World
from gamelobby.potato._server import PotatoServer
from gamelobby.potato._settings import PotatoSettings
from gamelobby.potato._world import locate_world, settings_class


@implementer(IPlugin, IProtocolPlugin)
class PotatoPlugin:
    """
    The plugin that runs a :class:`PotatoServer`, and adds its routes to the site.

    :param world: The rules, in place of those that ``--potato-world`` names.
    """

    name = "potato"
    title = "Potato game"
    settings: type = PotatoSettings
    serves_levels = True

    def __init__(self, world: World | None = None) -> None:
        self._world = world

    def subtable_class(self, settings: PotatoSettings) -> type | None:
        given = self._world
        return settings_class(locate_world(settings.world) if given is None else given)

    def makeService(self, settings: PotatoSettings, lobby: ILobby) -> IService:
        server = PotatoServer(lobby, settings, self._world)
        lobby.add_api("rooms", server.describe_rooms)
        for name, resource in server.resources().items():
            lobby.add_route(name, resource)
        service: IService = lobby.listen(server, settings.port)
        return service
