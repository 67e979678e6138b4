"""Finding out whether strangers can reach a host."""

import attrs

from gamelobby.interfaces import ILobby
from gamelobby.net import DatagramServer, Peer, Scope, Socket, scope_of
from gamelobby.tools import Deadlines
from gamelobby.torque import _wire as wire
from gamelobby.torque._listing import PROTOCOL
from gamelobby.torque._messages import PLAIN_STRINGS, InfoResponse, Message, Type
from gamelobby.torque._prober import RETRY_SECONDS, TRIES, Probe, Prober
from gamelobby.torque.nat import _reasons as reasons

_INTERVAL_SECONDS = 600
# A check waits this long, so that the host has first given its name and mission.
_PAUSE_SECONDS = 1
# A host that finds this many checks running is checked after a later poll. An origin
# can have no more of them than it has listings.
_MAX_CHECKS = 1024


@attrs.define(eq=False)
class _Check:
    """One host's check, while its answer is awaited."""

    probe: Probe
    host: Peer
    key: int
    tries: int = 0


class PortCheck(DatagramServer[Message | None]):
    """
    A second port of the master's, from which each verified host is polled again.

    A host's heartbeat opens its NAT for the master's main port alone, so being verified
    does not show that players can reach it. This port is a stranger to the NAT, as they
    are. A host that does not answer here stays listed, and is marked.
    """

    name = PROTOCOL
    decode = staticmethod(wire.decode)

    def __init__(self, lobby: ILobby, prober: Prober) -> None:
        super().__init__(lobby)
        self._lobby = lobby
        self._clock = lobby.reactor
        self._prober = prober
        self._checks: dict[Socket, _Check] = {}
        self._due: Deadlines[_Check] = Deadlines(self._clock, self._try)
        # An answer from some scope shows that our own firewall lets the others' in.
        self._scopes_heard: set[Scope] = set()
        prober.answering.add(self._consider)
        prober.forgotten.add(lambda probe: self._end(probe.peer))

    def start(self) -> None:
        self._listener = self._lobby.open_port(self, 0)
        self._due.start()

    def stop(self) -> None:
        self._due.stop()
        self._listener.stopService()

    def handle(self, message: Message | None, peer: Peer) -> bool:
        check = self._checks.get(peer.socket)
        if not (
            check and isinstance(message, InfoResponse) and message.key == check.key
        ):
            return False
        self._end(peer)
        self._scopes_heard.add(scope_of(peer.host))
        self._prober.mark(check.probe, True)
        return True

    def _consider(self, probe: Probe) -> None:
        now = self._clock.seconds()
        if self._prober.settings.no_port_check:
            self._prober.mark(probe, None)
            return
        if now < probe.check_due or len(self._checks) >= _MAX_CHECKS:
            return
        if host := self.peer_at(*probe.peer.socket, probe.peer.local):
            probe.check_due = now + _INTERVAL_SECONDS
            check = _Check(probe, host, self._lobby.random.getrandbits(32))
            self._checks[host.socket] = check
            self._due.set(check, now + _PAUSE_SECONDS)

    def _try(self, check: _Check) -> None:
        if not self._prober.find(check.host.socket):
            self._end(check.host)
        elif check.tries < TRIES:
            check.tries += 1
            # The flag changes nothing in the answer. It tells a check from a poll.
            request = wire.HEADER.pack(Type.INFO_REQUEST, PLAIN_STRINGS, check.key)
            self.send(check.host, request)
            self._due.set(check, self._clock.seconds() + RETRY_SECONDS)
        else:
            self._end(check.host)
            self._prober.mark(check.probe, False)
            self._advise(check.host)

    def _end(self, host: Peer) -> None:
        if check := self._checks.pop(host.socket, None):
            self._due.discard(check)

    def _advise(self, host: Peer) -> None:
        is_sure = scope_of(host.host) in self._scopes_heard
        reason = reasons.UNREACHABLE if is_sure else reasons.PERHAPS_UNREACHABLE
        who = "Torque3D players will not see this server, while OpenMBU players will"
        if self._prober.settings.no_nat or ":" in host.host:
            who = "players will not see this server"
        self.explain(host, "heartbeat", reason, who)
