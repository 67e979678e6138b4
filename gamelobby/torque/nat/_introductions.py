"""
Introductions, after which an asker and a host punch holes towards each other.

The engine sets the order and the pace:

- An introduction can be neither repeated nor taken back without harm. So the host is
  first asked whether it is still there, and the asker is told once.
- A host does not answer a punch, and repeats its own only every 3 s. So the asker is
  told first, and is ready when the host's first punch arrives.
- A host punches for one asker at a time. So the askers of one host take turns.
- An asker sends its request once, and waits for ever. So it always gets an answer.
"""

from collections import Counter, deque
from collections.abc import Iterable
from typing import Any

import attrs

from gamelobby.interfaces import ILobby
from gamelobby.net import DatagramServer, Peer, Reason, Socket, join_host_port
from gamelobby.tools import Bounded, Deadlines, FairTable
from gamelobby.torque._messages import InfoResponse
from gamelobby.torque._wire import info_request
from gamelobby.torque.nat import _reasons as reasons
from gamelobby.torque.nat import _wire as wire
from gamelobby.torque.nat._hosts import Hosts, seen_by
from gamelobby.torque.nat._limits import RequestLimit
from gamelobby.torque.nat._relays import HEARD, Relays

# The host is asked at these times whether it is there. The last is when it is given up.
_ASK_HOST_AT = (0, 0.3, 0.6, 0.9, 1.2, 1.5, 1.8, 3)
# The host is told at these times in a turn, until it has heard. The last ends the turn.
# The first is a few of the asker's frames later, since its router must be open by then.
_TELL_HOST_AT = (0.05, 0.35, 0.65, 1)
_TURN_SECONDS = _TELL_HOST_AT[-1]
_LONGEST_WAIT_SECONDS = 10
# An asker whose punches fail asks for a relay between 15 and 28 s after its turn.
_RECENT_SECONDS = 30
# An origin's limit on requests keeps it to about 120 of these.
_RECENT_PAIRS = 16384


@attrs.define(eq=False)
class _Queue:
    """
    The askers of one host: the one whose turn it is, and those who wait.

    :ivar asker: It is ``None`` until the host has shown that it is there.
    :ivar message: What the host is sent until it answers.
    :ivar key: What that answer must return.
    :ivar times: When the message is still to be sent, and lastly when to move on.
    :ivar waiting: When each of the other askers came.
    """

    host: Socket
    asker: Peer | None = None
    message: bytes | None = None
    key: int = 0
    times: deque[float] = attrs.Factory(deque)
    waiting: FairTable[Peer, float] = attrs.Factory(
        lambda: FairTable(int(_LONGEST_WAIT_SECONDS / _TURN_SECONDS) + 1)
    )


class Introductions:
    """
    The service that tells an asker and a host of each other.

    The host is given only the socket from which the request came. So a forged request
    costs its victim one short datagram from us, and a few 1-byte punches.

    :param limit: The limit on an asker's requests. It also bounds the queues.
    :ivar counts: The introductions that were ``made``, the requests that named an
        ``unknown`` host, and those that were ``refused``.
    """

    def __init__(
        self,
        server: DatagramServer[Any],
        lobby: ILobby,
        hosts: Hosts,
        relays: Relays,
        limit: RequestLimit,
    ) -> None:
        self.counts = Counter(made=0, unknown=0, refused=0)
        self._server = server
        self._clock = lobby.reactor
        self._random = lobby.random
        self._hosts = hosts
        self._relays = relays
        self._limit = limit
        self._queues: dict[Socket, _Queue] = {}
        self._due: Deadlines[_Queue] = Deadlines(self._clock, self._time_is_up)
        # Until when each asker may ask for a relay to a host.
        self._recent: Bounded[tuple[Peer, Peer], float] = Bounded(_RECENT_PAIRS)

    def start(self) -> None:
        self._due.start()

    def stop(self) -> None:
        self._due.stop()
        for queue in list(self._queues.values()):
            self._end(queue, reasons.MASTER_BUSY)

    def ask_for_relay(self, request: wire.RelayRequest, asker: Peer) -> bool:
        """
        Pass on the request of an asker who has had its turn lately.

        Each introduction is good for one relay, or forged requests could displace
        others' as fast as they came. No refusal is sent, since it would leave the
        engine's attempt half ended.
        """
        host = self._hosts.named(asker, request.host)
        is_recent = host and self._clock.seconds() < self._recent.get((asker, host), 0)
        if not host or not (is_recent or (asker, host) in self._relays):
            # One reason serves for both, or /why would show where private games are.
            self._server.explain(asker, HEARD, reasons.NOT_INTRODUCED)
        elif refusal := self._limit.refusal(asker):
            self._server.explain(asker, HEARD, refusal)
        elif self._relays.request(asker, host):
            self._recent.pop((asker, host), None)
            return True
        return False

    def join(self, request: wire.JoinRequest, asker: Peer) -> bool:
        host = self._hosts.named(asker, request.host)
        queue = self._queues.get(host.socket) if host else None
        if queue and (asker == queue.asker or asker in queue.waiting):
            return False  # A second answer would make the game shake hands twice.
        if refusal := self._limit.refusal(asker):
            self._refuse(asker, refusal)
        elif host is None:
            self._refuse(asker, reasons.UNKNOWN_HOST, join_host_port(*request.host))
        else:
            self._wait(queue or self._ask_host(host), asker)
        return True

    def host_is_there(self, response: InfoResponse, host: Peer) -> bool:
        queue = self._queues.get(host.socket)
        if queue is None or queue.asker or response.key != queue.key:
            return False
        self._next_turn(queue)
        return True

    def accept(self, acceptance: wire.Acceptance, host: Peer) -> bool:
        queue = self._queues.get(host.socket)
        if not (queue and queue.asker and acceptance.ticket == queue.key):
            return False
        queue.message = None
        return True

    def _ask_host(self, host: Peer) -> _Queue:
        key = self._random.getrandbits(32)
        queue = _Queue(host.socket, message=info_request(key), key=key)
        self._queues[host.socket] = queue
        self._schedule(queue, _ASK_HOST_AT)
        return queue

    def _wait(self, queue: _Queue, asker: Peer) -> None:
        waiting = queue.waiting
        is_full = len(waiting) == waiting.capacity
        if is_full and not waiting.shares.is_owed_room(asker.origin):
            self._refuse(asker, reasons.HOST_BUSY)
            return
        for evicted, _ in waiting.put(asker, self._clock.seconds(), asker.origin):
            self._refuse(evicted, reasons.HOST_BUSY)

    def _schedule(self, queue: _Queue, delays: Iterable[float]) -> None:
        now = self._clock.seconds()
        queue.times = deque(now + delay for delay in delays)
        self._due.set(queue, queue.times.popleft())

    def _time_is_up(self, queue: _Queue) -> None:
        if queue.times:
            host = self._hosts.at(queue.host)
            if queue.message and host and not (queue.asker and queue.asker.banned):
                self._server.send(host, queue.message)
            self._due.set(queue, queue.times.popleft())
        elif queue.asker:
            self._next_turn(queue)
        else:
            self._end(queue)

    def _next_turn(self, queue: _Queue) -> None:
        host, now = self._hosts.at(queue.host), self._clock.seconds()
        while host and queue.waiting:
            asker, _ = queue.waiting.pop_next()
            if self._introduce(queue, asker, host):
                break
        else:
            self._end(queue)
        # Refuse those whom even the next turn would not serve in time.
        for asker, came in list(queue.waiting.items()):
            if round(now + _TURN_SECONDS - came) > _LONGEST_WAIT_SECONDS:
                queue.waiting.pop(asker)
                self._refuse(asker, reasons.HOST_BUSY)

    def _introduce(self, queue: _Queue, asker: Peer, host: Peer) -> bool:
        """Begin an asker's turn, unless that has become wrong while it waited."""
        if (name := seen_by(asker, host)) is None or not self._may_tell(asker):
            return False
        # The relay is named twice, so that the asker sends it two punches. One must
        # arrive, or the relay cannot help an asker whose way to the host is lossy.
        relay = self._relays.stand_by(asker, host)
        sockets = (name, relay, relay) if relay else (name,)
        self._server.send(asker, wire.punch_this_host(*sockets))
        self.counts["made"] += 1
        self._recent.put((asker, host), self._clock.seconds() + _RECENT_SECONDS)
        queue.asker, queue.key = asker, self._random.getrandbits(16)
        # A host outside cannot punch towards an asker on our LAN. A relay may serve.
        guest = seen_by(host, asker)
        queue.message = wire.guest_is_coming(queue.key, guest) if guest else None
        self._schedule(queue, _TELL_HOST_AT)
        return True

    def _end(self, queue: _Queue, reason: Reason = reasons.UNKNOWN_HOST) -> None:
        """Close a queue, and refuse whoever is still in it."""
        del self._queues[queue.host]
        self._due.discard(queue)
        while queue.waiting:
            self._refuse(queue.waiting.pop_next()[0], reason, "that address")

    def _refuse(self, asker: Peer, reason: Reason, detail: str = "") -> None:
        unknown = reason is reasons.UNKNOWN_HOST
        self.counts["unknown" if unknown else "refused"] += 1
        self._server.explain(asker, "request to join", reason, detail)
        # This needs no budget, since it is no longer than the request.
        refusal = wire.Refusal.UNKNOWN_HOST if unknown else wire.Refusal.REJECTED
        if self._may_tell(asker):
            self._server.send(asker, wire.join_refused(refusal))

    def _may_tell(self, asker: Peer) -> bool:
        return not (asker.banned or self._hosts.includes(asker))
