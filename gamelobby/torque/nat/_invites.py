"""Invite codes, by which a player finds a game that may be on no list."""

from array import array
from collections import Counter
from typing import Any

from twisted.internet.interfaces import IReactorTime

from gamelobby.net import DatagramServer, Peer, Socket
from gamelobby.tools import Bounded, Deadlines
from gamelobby.torque._prober import Probe, Prober
from gamelobby.torque.nat import _reasons as reasons
from gamelobby.torque.nat import _wire as wire
from gamelobby.torque.nat._hosts import Hosts, seen_by
from gamelobby.torque.nat._limits import Allowance

_HEARD = "invite code"
# There are only a million codes, so an origin may get few of them wrong.
_GUESSES = 30
_GUESS_SECONDS = 600
_GUESSERS = 32768
# The game also asks its own LAN, and takes the first answer. That one leads straight
# to a host behind the same router, so ours is held back for this long.
_LAN_SECONDS = 0.5


class Invites:
    """
    The hosts' invite codes, and the answers to those who look one up.

    A code is a password. It is kept here alone, in memory, and comes back with the next
    poll after a restart. If several hosts have one code, the first to show it keeps it,
    so that nobody can take over another's guests.

    :param allowance: The limit on an asker's requests.
    :ivar counts: The codes that were ``found``, ``unknown`` and ``refused``.
    """

    def __init__(
        self,
        server: DatagramServer[Any],
        clock: IReactorTime,
        prober: Prober,
        hosts: Hosts,
        allowance: Allowance,
    ) -> None:
        self.counts = Counter(found=0, unknown=0, refused=0)
        self._server = server
        self._clock = clock
        self._prober = prober
        self._hosts = hosts
        self._allowance = allowance
        self._codes: dict[Socket, bytes] = {}
        self._holders: dict[bytes, list[Socket]] = {}
        # A host could try codes by taking each as its own and looking it up, which
        # never counts as wrong. So taking a code is limited too.
        self._changes = Allowance(
            clock, burst=64, rate=_GUESSES / _GUESS_SECONDS, total_rate=100_000
        )
        # When each origin's latest wrong codes came.
        self._misses: Bounded[str, array[float]] = Bounded(_GUESSERS)
        self._held: Deadlines[tuple[Peer, Socket]] = Deadlines(
            clock, lambda held: self._respond(*held)
        )
        prober.described.add(self._take)
        prober.forgotten.add(lambda probe: self._drop(probe.socket))

    def start(self) -> None:
        self._held.start()

    def stop(self) -> None:
        self._held.stop()

    def look_up(self, request: wire.InviteRequest, asker: Peer) -> None:
        now = self._clock.seconds()
        misses = self._misses.get(asker.origin) or array("d")
        spent = len(misses) == _GUESSES and now < misses[0] + _GUESS_SECONDS
        refusal = reasons.TOO_MANY_GUESSES if spent else self._allowance.refusal(asker)
        if refusal:
            self.counts["refused"] += 1
            self._server.explain(asker, _HEARD, refusal)
            self._respond(asker, None)
        elif (host := self._holder(request.code)) and (name := seen_by(asker, host)):
            self.counts["found"] += 1
            if host.host == asker.host:
                self._held.set((asker, name), now + _LAN_SECONDS)
            else:
                self._respond(asker, name)
        else:
            self.counts["unknown"] += 1
            self._server.explain(asker, _HEARD, reasons.UNKNOWN_CODE)
            if not asker.trusted:
                misses.append(now)
                self._misses.put(asker.origin, misses[-_GUESSES:])
            self._respond(asker, None)

    def _respond(self, asker: Peer, host: Socket | None) -> None:
        if not self._hosts.includes(asker):
            self._server.send_list(asker, [wire.invite_response(host)])

    def _holder(self, code: bytes) -> Peer | None:
        first = next(filter(self._prober.find, self._holders.get(code, ())), None)
        return self._hosts.at(first) if first else None

    def _take(self, probe: Probe, code: bytes) -> None:
        if code == self._codes.get(probe.socket, b""):
            return
        self._drop(probe.socket)
        if not code or ":" in probe.socket[0]:
            return
        host = self._server.peer_for(probe.address)
        if self._changes.refusal(host):
            self._hosts.explain(host, "info response", reasons.TOO_MANY_CODES)
            return
        self._codes[probe.socket] = code
        self._holders.setdefault(code, []).append(probe.socket)

    def _drop(self, socket: Socket) -> None:
        if code := self._codes.pop(socket, None):
            self._holders[code].remove(socket)
            if not self._holders[code]:
                del self._holders[code]
