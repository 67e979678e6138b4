"""A site that serves the folder ``maps`` as /levels/NAME.zip."""

from twisted.application import internet, service
from twisted.internet import reactor
from twisted.web import resource, server

from gamelobby.levels import LevelResource

root = resource.Resource()
root.putChild(b"levels", LevelResource.for_folder(reactor, "maps"))

application = service.Application("maps")
web = internet.TCPServer(8080, server.Site(root), interface="127.0.0.1")
web.setServiceParent(application)
