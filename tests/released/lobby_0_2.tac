"""The three servers and the levels, beside a site of your own."""

from twisted.application import internet, service
from twisted.internet import reactor
from twisted.web import resource, server

from gamelobby.levels import LevelResource
from gamelobby.lobby import Lobby
from gamelobby.ogc import OGCServer, OGCSettings
from gamelobby.potato import PotatoServer, PotatoSettings
from gamelobby.potato.racer import Racer
from gamelobby.torque import TorqueServer, TorqueSettings

INTERFACE = "127.0.0.1"
OGC, TORQUE, POTATO = 11111, 28002, 28080

application = service.Application("community")
lobby = Lobby(reactor, "state", interfaces=[INTERFACE])
lobby.setServiceParent(application)

for protocol, port in [
    (OGCServer(lobby, OGCSettings()), OGC),
    (TorqueServer(lobby, TorqueSettings()), TORQUE),
    (PotatoServer(lobby, PotatoSettings(name="Friday race"), Racer()), POTATO),
]:
    lobby.listen(protocol, port).setServiceParent(lobby)


class Count(resource.Resource):
    def render_GET(self, request):
        return b"Games listed: %d\n" % len(lobby.registry.ids())


root = resource.Resource()
root.putChild(b"", Count())
root.putChild(b"levels", LevelResource(lobby.levels))

# Players look for levels on the TCP port that has the game's number.
lobby.http_port = POTATO
web = internet.TCPServer(POTATO, server.Site(root), interface=INTERFACE)
web.setServiceParent(application)
