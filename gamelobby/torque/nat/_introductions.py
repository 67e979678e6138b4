"""
Introductions, after which an asker and a host punch holes towards each other.

The engine sets the order and the pace:

- A host does not answer a punch, and repeats its own only every 3 s. So the asker is
  told first, and is ready when the host's first punch arrives.
- A host punches for one asker at a time. So the askers of one host take turns.
- An asker sends its request once, and waits for ever. So it always gets an answer.
"""

from collections import Counter
from typing import Any

import attrs
from twisted.internet.interfaces import IReactorTime

from gamelobby.net import DatagramServer, Peer, Reason, Socket, join_host_port
from gamelobby.tools import Deadlines, FairTable, randomness
from gamelobby.torque._expiring import ExpiringTable
from gamelobby.torque.nat import _reasons as reasons
from gamelobby.torque.nat import _wire as wire
from gamelobby.torque.nat._hosts import Hosts, seen_by
from gamelobby.torque.nat._limits import Allowance

_TURN_SECONDS = 1
# The host is told at these times in a turn, until it says that it has heard.
_TELL_HOST_AT = (0.1, 0.4, 0.7)
_LONGEST_WAIT_SECONDS = 10
# An asker whose punches fail asks for a relay between 15 and 28 s after its turn.
_RECENT_SECONDS = 45
_RECENT_PAIRS = 16384


@attrs.define(eq=False)
class _Line:
    """
    The askers of one host: the one whose turn it is, and those who wait.

    :ivar notice: What the host is told of the current asker, until it has heard.
    :ivar times_told: How many of the times for telling it have passed.
    :ivar waiting: When each of the other askers came.
    """

    host: Socket
    asker: Peer | None = None
    began: float = 0
    ticket: int = 0
    notice: bytes | None = None
    times_told: int = 0
    waiting: FairTable[Peer, float] = attrs.Factory(
        lambda: FairTable(_LONGEST_WAIT_SECONDS // _TURN_SECONDS)
    )


class Introductions:
    """
    The service that tells an asker and a host of each other.

    The host is given only the socket from which the request came. So a forged request
    costs its victim one short datagram from us, and five 1-byte punches.

    :param allowance: The limit on an asker's requests. It also bounds the lines.
    :ivar counts: The introductions that were ``made``, the requests that named an
        ``unknown`` host, and those that were ``refused``.
    """

    def __init__(
        self,
        server: DatagramServer[Any],
        clock: IReactorTime,
        hosts: Hosts,
        allowance: Allowance,
    ) -> None:
        self.counts = Counter(made=0, unknown=0, refused=0)
        self._server = server
        self._clock = clock
        self._hosts = hosts
        self._allowance = allowance
        self._random = randomness(clock)
        self._lines: dict[Socket, _Line] = {}
        self._due: Deadlines[_Line] = Deadlines(clock, self._time_is_up)
        self._recent: ExpiringTable[tuple[Socket, Socket], bool] = ExpiringTable(
            clock, _RECENT_PAIRS, _RECENT_SECONDS
        )

    def start(self) -> None:
        self._due.start()

    def stop(self) -> None:
        self._due.stop()
        for line in self._lines.values():
            for asker in line.waiting:
                self._refuse(asker, reasons.MASTER_BUSY)
        self._lines.clear()

    def were_introduced(self, asker: Peer, host: Peer) -> bool:
        """Say whether these two have had their turn lately."""
        return bool(self._recent.get((asker.socket, host.socket)))

    def join(self, request: wire.JoinRequest, asker: Peer) -> bool:
        host = self._hosts.named(asker, request.host)
        line = self._lines.get(host.socket) if host else None
        if line and (asker == line.asker or asker in line.waiting):
            return False  # A second answer would make the game shake hands twice.
        if refusal := self._allowance.refusal(asker):
            self._refuse(asker, refusal)
        elif host is None:
            self._refuse(asker, reasons.UNKNOWN_HOST, join_host_port(*request.host))
        elif line:
            self._wait(line, asker)
        else:
            line = self._lines[host.socket] = _Line(host.socket)
            self._wait(line, asker)
            self._next_turn(line)
        return True

    def accept(self, acceptance: wire.Acceptance, host: Peer) -> bool:
        line = self._lines.get(host.socket)
        if line is None or line.notice is None or acceptance.ticket != line.ticket:
            return False
        line.notice = None
        return True

    def _wait(self, line: _Line, asker: Peer) -> None:
        waiting = line.waiting
        is_full = len(waiting) == waiting.capacity
        if is_full and not waiting.shares.is_owed_room(asker.origin):
            self._refuse(asker, reasons.HOST_BUSY)
            return
        for evicted, _ in waiting.put(asker, self._clock.seconds(), asker.origin):
            self._refuse(evicted, reasons.HOST_BUSY)

    def _time_is_up(self, line: _Line) -> None:
        if line.times_told == len(_TELL_HOST_AT):
            self._next_turn(line)
            return
        host = self._hosts.at(line.host)
        if line.notice and host and line.asker and not line.asker.banned:
            self._server.send(host, line.notice)
        line.times_told += 1
        self._schedule(line)

    def _schedule(self, line: _Line) -> None:
        after = (*_TELL_HOST_AT, _TURN_SECONDS)[line.times_told]
        self._due.set(line, line.began + after)

    def _next_turn(self, line: _Line) -> None:
        while line.waiting:
            asker, _ = line.waiting.pop_next()
            if self._introduce(line, asker):
                self._refuse_the_late(line)
                return
        del self._lines[line.host]

    def _introduce(self, line: _Line, asker: Peer) -> bool:
        """Begin an asker's turn, unless it or the host has gone while it waited."""
        host = self._hosts.at(line.host)
        if host is None or (name := seen_by(asker, host)) is None:
            self._refuse(asker, reasons.UNKNOWN_HOST, "that address")
            return False
        if not self._send(asker, wire.punch_this_host(name)):
            return False
        self.counts["made"] += 1
        self._recent.put((asker.socket, host.socket), True, asker.origin)
        line.asker, line.began, line.times_told = asker, self._clock.seconds(), 0
        line.ticket = self._random.getrandbits(16)
        # A host outside cannot punch towards an asker on our LAN. A relay may serve.
        guest = seen_by(host, asker)
        line.notice = wire.guest_is_coming(line.ticket, guest) if guest else None
        self._schedule(line)
        return True

    def _refuse_the_late(self, line: _Line) -> None:
        """Refuse those whom even the next turn would not serve in time."""
        next_turn = line.began + _TURN_SECONDS
        for asker, came in list(line.waiting.items()):
            if round(next_turn - came, 1) > _LONGEST_WAIT_SECONDS:
                line.waiting.pop(asker)
                self._refuse(asker, reasons.HOST_BUSY)

    def _refuse(self, asker: Peer, reason: Reason, detail: str = "") -> None:
        unknown = reason is reasons.UNKNOWN_HOST
        self.counts["unknown" if unknown else "refused"] += 1
        self._server.explain(asker, "request to join", reason, detail)
        # This needs no budget, since it is no longer than the request.
        refusal = wire.Refusal.UNKNOWN_HOST if unknown else wire.Refusal.REJECTED
        self._send(asker, wire.join_refused(refusal))

    def _send(self, asker: Peer, datagram: bytes) -> bool:
        if asker.banned or self._hosts.includes(asker):
            return False
        self._server.send(asker, datagram)
        return True
