"""The cluster as a part of the server. Nothing else ever waits for it."""

import importlib.util
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from twisted.application.service import Service
from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.task import deferLater
from twisted.logger import Logger

from gamelobby._cluster._exchange import Exchange
from gamelobby._cluster._node import Node
from gamelobby._cluster._settings import ClusterSettings
from gamelobby.errors import ConfigError, Unreachable
from gamelobby.interfaces import Health
from gamelobby.lobby import Lobby
from gamelobby.text import printable
from gamelobby.tools import BasePart, Bounded, Faults, cancel

if TYPE_CHECKING:
    from gamelobby._cluster._link import Link

_log = Logger()

_RETRY_SECONDS = 1
# On a clean stop, the last changes get this long to go out.
_GOODBYE_SECONDS = 1
_REMEMBERED_CAUSES = 16


class Cluster(BasePart, Service):
    """
    The service that shares this node's list with others, through Redis.

    It holds one link at a time, opens another whenever one fails, and tells the
    operator how things stand.
    """

    def __init__(self, lobby: Lobby, settings: ClusterSettings) -> None:
        if importlib.util.find_spec("txredisapi") is None:
            raise ConfigError(
                "--redis needs the package txredisapi: install the redis extra"
            )
        self._reactor = lobby.reactor
        self._prefix = settings.redis_prefix
        self._address = settings.read_address()
        self._trust_root = settings.read_trust_root()
        node = Node(lobby, self._address.host)
        if not node.addresses:
            _log.warn(
                "The other nodes will not know this one's games, rooms or codes:"
                " give --public-address or --interface"
            )
        self._exchange = Exchange(lobby, node, self._report)
        self._faults = Faults(_log)
        self._task: Deferred[None] | None = None
        self._link: Link | None = None
        self._problem: str | None = "connecting"
        # The causes of the present outage that have been logged.
        self._causes: Bounded[str, None] = Bounded(_REMEMBERED_CAUSES)

    def startService(self) -> None:
        Service.startService(self)
        self._exchange.start()
        self._task = Deferred.fromCoroutine(self._run())

    def stopService(self) -> Deferred[None]:
        Service.stopService(self)
        self._exchange.stop()
        assert self._task is not None
        patience = _GOODBYE_SECONDS if self._link else 0
        timer = self._reactor.callLater(patience, self._task.cancel)
        return self._task.addBoth(lambda _: cancel(timer))

    async def first_to(self, deed: str, seconds: float) -> bool:
        """
        Say whether this node is the first to ask about *deed* within *seconds*.

        Without Redis the answer is yes, since twice is better than not at all.
        """
        try:
            return self._link is None or await self._link.first_to(deed, seconds)
        except Unreachable:
            return True

    async def _run(self) -> None:
        while self.running:
            await self._use_one_link()
            if self.running:
                await deferLater(self._reactor, _RETRY_SECONDS)

    async def _use_one_link(self) -> None:
        # Importing txredisapi installs the reactor, so it waits until now.
        from gamelobby._cluster._link import Link

        self._link = Link(self._reactor, self._address, self._trust_root, self._prefix)
        try:
            await self._exchange.run(self._link)
        except CancelledError:
            pass
        except Unreachable as error:
            self._report(printable(str(error)))
        except Exception:
            self._faults.report("talking to Redis")
            self._report("an error here")
        self._link.close()
        self._link = None

    def _report(self, problem: str | None) -> None:
        if not self.running:
            return
        if problem is None and self._problem is not None:
            _log.info("Sharing the list through Redis")
            self._causes.clear()
        elif problem and problem not in self._causes:
            self._causes.put(problem, None)
            _log.warn(
                "Redis is unavailable ({why}); serving what is known", why=problem
            )
        self._problem = problem

    def health(self) -> Health:
        if self._problem is None:
            return Health()
        # /healthz is public, so the particulars are for the log and for admin.
        return Health("degraded", "not in step with Redis")

    def commands(self) -> Mapping[str, Callable[..., Any]]:
        return {"status": lambda: self._problem or ""}

    def metrics(self) -> Iterable[Metric]:
        yield GaugeMetricFamily(
            "gamelobby_redis_up", "Whether this node is in step.", self._problem is None
        )
        yield CounterMetricFamily(
            "gamelobby_redis_unreadable_records",
            "Records skipped.",
            self._exchange.unreadable,
        )
