"""The directory as records."""

from gamelobby._cluster._node import Node
from gamelobby._cluster._record import LONG_AGO, Outbox, Record, RedisClock
from gamelobby._guard import HOSTED, is_canonical
from gamelobby.lobby import Lobby
from gamelobby.registry import check_notices
from gamelobby.tools import Deadlines, Periodic

# Between rounds, this is also what shows that Redis still answers.
_REPEAT_SECONDS = 2
_LIFETIME_SECONDS = 10


class Notices:
    """Each node's host and notices, as one short-lived record named ``node NODE``."""

    def __init__(
        self, lobby: Lobby, node: Node, clock: RedisClock, outbox: Outbox
    ) -> None:
        self._directory = lobby.directory
        self._node = node
        self._clock = clock
        self._outbox = outbox
        self._name = f"node {node.id}"
        self._repeat = Periodic(lobby.reactor, _REPEAT_SECONDS, self._send)
        self._lapses: Deadlines[str] = Deadlines(lobby.reactor, self._forget)
        self._stopped = False
        self._directory.changed.add(self._send)

    def start(self) -> None:
        self._repeat.start(now=True)
        self._lapses.start()

    def stop(self) -> None:
        self._stopped = True
        self._repeat.stop()
        self._lapses.stop()
        self._send()

    def _send(self) -> None:
        self._outbox.put(self._name, self._record, owner=self._name)

    def _record(self) -> Record:
        now = self._clock.to_redis(self._clock.now())
        host = self._node.shared_host(HOSTED)
        if self._stopped or host is None:
            return Record(self._name, now, LONG_AGO, None)
        value = {"host": host, "notices": self._directory.own}
        return Record(self._name, now, now + _LIFETIME_SECONDS, value)

    def merge(self, record: Record) -> None:
        name, _, until, value = record
        if value is None or until is None:
            self._forget(name)
        elif not is_canonical(host := value["host"]):
            raise ValueError("not a node's address")
        elif name != self._name and self._node.reaches(host):
            self._directory.nodes[name] = host, check_notices(value["notices"])
            self._lapses.set(name, self._clock.from_redis(until))

    def _forget(self, name: str) -> None:
        self._directory.nodes.pop(name, None)
