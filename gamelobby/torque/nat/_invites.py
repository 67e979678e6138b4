"""Invite codes, by which a player finds a game that may be on no list."""

from collections import Counter
from typing import Any

from twisted.internet.interfaces import IReactorTime

from gamelobby.net import DatagramServer, Peer, Socket
from gamelobby.tools import Deadlines, RateLimit
from gamelobby.torque._prober import Probe, Prober
from gamelobby.torque.nat import _reasons as reasons
from gamelobby.torque.nat import _wire as wire
from gamelobby.torque.nat._hosts import Hosts, seen_by
from gamelobby.torque.nat._limits import RequestLimit

_HEARD = "invite code"
# There are only a million codes, so an origin may get few of them wrong: this many at
# once, and as many again in ten minutes.
_GUESSES = 30
_GUESS_RATE = _GUESSES / 600
_GUESSERS = 32768
# The hosts at one origin may take this many codes at once.
_CODES = 64
# The game also asks its own LAN, and takes the first answer. That one leads straight
# to a host behind the same router, so ours is held back for this long.
_LAN_SECONDS = 0.5
# The game never asks twice, so a game's address is sent again after these times. The
# game closes its socket on the first that arrives, and so never sees a second.
_REPEAT_AFTER = (0.5, 1)


class Invites:
    """
    The hosts' invite codes, and the answers to those who look one up.

    A code is a password. It is kept here alone, in memory, and comes back with the next
    poll after a restart. If several hosts have one code, the first to show it keeps it,
    so that nobody can take over another's guests.

    :param limit: The limit on an asker's requests.
    :ivar counts: The codes that were ``found``, ``unknown`` and ``refused``.
    :ivar due: The answers to come, for its owner to start and stop. Each is an asker,
        a host's socket and the answer's delay.
    """

    def __init__(
        self,
        server: DatagramServer[Any],
        clock: IReactorTime,
        prober: Prober,
        hosts: Hosts,
        limit: RequestLimit,
    ) -> None:
        self.counts = Counter(found=0, unknown=0, refused=0)
        self._server = server
        self._clock = clock
        self._prober = prober
        self._hosts = hosts
        self._limit = limit
        self._codes: dict[Socket, bytes] = {}
        self._holders: dict[bytes, list[Socket]] = {}
        # A host could try codes by taking each as its own and looking it up, which
        # never counts as wrong. So taking a code is limited too.
        self._changes = RateLimit(clock, _GUESS_RATE, _CODES)
        self._guesses = RateLimit(clock, _GUESS_RATE, _GUESSES, _GUESSERS)
        self.due: Deadlines[tuple[Peer, Socket, float]] = Deadlines(
            clock, lambda answer: self._respond(*answer[:2])
        )
        prober.described.add(self._take)
        prober.forgotten.add(lambda probe: self._drop(probe.peer.socket))

    def look_up(self, request: wire.InviteRequest, asker: Peer) -> None:
        spent = self._guesses.available(asker.origin) < 1
        refusal = reasons.TOO_MANY_GUESSES if spent else self._limit.refusal(asker)
        if refusal:
            self.counts["refused"] += 1
            self._server.explain(asker, _HEARD, refusal)
            self._respond(asker, None)
        elif (host := self._holder(request.code)) and (name := seen_by(asker, host)):
            self.counts["found"] += 1
            start = self._clock.seconds() + _LAN_SECONDS * (host.host == asker.host)
            for delay in (0, *_REPEAT_AFTER):
                self.due.set((asker, name, delay), start + delay)
        else:
            self.counts["unknown"] += 1
            self._server.explain(asker, _HEARD, reasons.UNKNOWN_CODE)
            if not asker.trusted:
                self._guesses.spend(asker.origin)
            self._respond(asker, None)

    def _respond(self, asker: Peer, host: Socket | None) -> None:
        if not self._hosts.includes(asker):
            self._server.send_list(asker, [wire.invite_response(host)])

    def _holder(self, code: bytes) -> Peer | None:
        first = next(filter(self._prober.find, self._holders.get(code, ())), None)
        return self._hosts.at(first) if first else None

    def _take(self, probe: Probe, code: bytes) -> None:
        host = probe.peer
        if code == self._codes.get(host.socket, b""):
            return
        self._drop(host.socket)
        if not code or ":" in host.host:
            return
        if not (host.trusted or self._changes.take(host.origin)):
            self._hosts.explain(host, "info response", reasons.TOO_MANY_CODES)
            return
        self._codes[host.socket] = code
        self._holders.setdefault(code, []).append(host.socket)

    def _drop(self, socket: Socket) -> None:
        if code := self._codes.pop(socket, None):
            self._holders[code].remove(socket)
            if not self._holders[code]:
                del self._holders[code]
