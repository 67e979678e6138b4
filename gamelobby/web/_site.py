"""The factory of HTTP connections."""

from collections.abc import Callable
from typing import Any

from twisted.internet.interfaces import IAddress
from twisted.web import server
from twisted.web.resource import Resource

from gamelobby.web._connection import Connection, Connections
from gamelobby.web._request import Request


class Site(server.Site):
    """
    A twisted.web site that speaks only HTTP/1, and keeps no access log.

    :ivar error_page: Returns the page that explains a request's error to a person.
    """

    noisy = False

    def __init__(
        self,
        root: Resource,
        connections: Connections,
        error_page: Callable[[Request, str], bytes],
    ) -> None:
        server.Site.__init__(
            self, root, reactor=connections.clock, parsePOSTFormSubmission=False
        )
        self.connections = connections
        self.error_page = error_page

    def buildProtocol(self, addr: IAddress | None) -> Any:
        remote = self.connections.visitors.judge(getattr(addr, "host", None))
        connection: Any = Connection(self.connections, remote)
        connection.site, connection.requestFactory = self, Request
        return connection

    def acceptableProtocols(self) -> list[bytes]:
        return [b"http/1.1"]

    # These two would open the access log, and run a timer for its date.

    def startFactory(self) -> None:
        pass

    def stopFactory(self) -> None:
        pass
