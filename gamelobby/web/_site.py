"""The factory of HTTP connections."""

from collections.abc import Callable
from typing import Any

from twisted.internet.interfaces import IAddress
from twisted.logger import Logger
from twisted.web import server
from twisted.web.resource import Resource

from gamelobby._guard import Guard
from gamelobby.tools import Faults
from gamelobby.web._connection import Connection
from gamelobby.web._limits import ConnectionLimits
from gamelobby.web._request import Request
from gamelobby.web._settings import HTTPSettings
from gamelobby.web._sharing import Turns
from gamelobby.web._visitors import judge

_log = Logger()


class LimitedSite(server.Site):
    """
    A twisted.web site whose connections share limited places and limited time.

    It speaks only HTTP/1, and keeps no access log.

    :ivar error_page: Returns the page that explains a request's error to a person.
    """

    noisy = False

    def __init__(
        self,
        root: Resource,
        reactor: Any,
        guard: Guard,
        settings: HTTPSettings,
        error_page: Callable[[Request, str], bytes],
    ) -> None:
        server.Site.__init__(self, root, reactor=reactor, parsePOSTFormSubmission=False)
        self.guard = guard
        self.error_page = error_page
        self.limits = ConnectionLimits(reactor, guard, settings)
        self.turns = Turns(reactor)
        self.faults = Faults(_log)

    def start(self) -> None:
        self.limits.start()

    def stop(self) -> None:
        self.limits.stop()
        self.turns.clear()

    def buildProtocol(self, addr: IAddress | None) -> Any:
        return Connection(self, judge(self.guard, addr))

    def acceptableProtocols(self) -> list[bytes]:
        return [b"http/1.1"]

    # These three would write the access log, and run a timer for its date.

    def startFactory(self) -> None:
        pass

    def stopFactory(self) -> None:
        pass

    def log(self, request: Any) -> None:
        pass
