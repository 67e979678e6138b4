"""Finding out whether strangers can reach a host."""

from typing import Any

import attrs

from gamelobby.interfaces import ILobby
from gamelobby.net import DatagramServer, Listener, Peer, Scope, Socket, scope_of
from gamelobby.tools import Deadlines, FairTable, randomness
from gamelobby.torque import _wire as wire
from gamelobby.torque._listing import PROTOCOL
from gamelobby.torque._messages import PLAIN_STRINGS, InfoResponse, Message, Type
from gamelobby.torque._prober import RETRY_SECONDS, TRIES, Probe, Prober
from gamelobby.torque._settings import TorqueSettings
from gamelobby.torque.nat import _reasons as reasons

_INTERVAL_SECONDS = 600
# A check waits this long, so that the host has first given its name and mission.
_PAUSE_SECONDS = 1
# A host that finds this many checks running is checked after a later poll. An origin
# can have no more of them than it has listings.
_MAX_CHECKS = 1024
_MAX_DEPARTED = 4096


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

    def __init__(
        self,
        master: DatagramServer[Any],
        lobby: ILobby,
        prober: Prober,
        settings: TorqueSettings,
    ) -> None:
        super().__init__(lobby)
        self._master = master
        self._lobby = lobby
        self._clock = lobby.reactor
        self._prober = prober
        self._settings = settings
        self._random = randomness(lobby.reactor)
        self._listener: Listener | None = None
        self._checks: dict[Socket, _Check] = {}
        self._due: Deadlines[_Check] = Deadlines(self._clock, self._try)
        # The last probes of hosts that have gone. One that is soon back keeps its mark.
        self._departed: FairTable[Socket, Probe] = FairTable(_MAX_DEPARTED)
        # An answer from some scope shows that our own firewall lets the others' in.
        self._scopes_heard: set[Scope] = set()
        prober.answering.add(self._consider)
        prober.forgotten.add(self._remember)

    def start(self) -> None:
        self._listener = self._lobby.open_port(self, 0)
        self._due.start()

    def stop(self) -> None:
        self._due.stop()
        if self._listener:
            self._listener.stopService()

    def reconfigure(self, settings: TorqueSettings) -> None:
        self._settings = settings

    def handle(self, message: Message | None, peer: Peer) -> bool:
        check = self._checks.get(peer.socket)
        if not (
            check and isinstance(message, InfoResponse) and message.key == check.key
        ):
            return False
        self._end(check)
        self._scopes_heard.add(scope_of(peer.host))
        self._prober.mark(check.probe, True)
        return True

    def _consider(self, probe: Probe) -> None:
        now = self._clock.seconds()
        if self._settings.no_port_check:
            self._prober.mark(probe, None)
            return
        if earlier := self._departed.pop(probe.socket):
            probe.check_due = earlier.check_due
            self._prober.mark(probe, earlier.reachable)
        if now < probe.check_due or len(self._checks) >= _MAX_CHECKS:
            return
        contacted = self._master.peer_for(probe.address).local
        if host := self.peer_at(*probe.socket, contacted):
            probe.check_due = now + _INTERVAL_SECONDS
            check = _Check(probe, host, self._random.getrandbits(32))
            self._checks[probe.socket] = check
            self._due.set(check, now + _PAUSE_SECONDS)

    def _remember(self, probe: Probe) -> None:
        if check := self._checks.get(probe.socket):
            self._end(check)
        if self._clock.seconds() < probe.check_due:
            origin = self._master.peer_for(probe.address).origin
            self._departed.put(probe.socket, probe, origin)

    def _try(self, check: _Check) -> None:
        if not self._prober.find(check.probe.socket):
            self._end(check)
        elif check.tries < TRIES:
            check.tries += 1
            # The flag changes nothing in the answer. It tells a check from a poll.
            request = wire.HEADER.pack(Type.INFO_REQUEST, PLAIN_STRINGS, check.key)
            self.send(check.host, request)
            self._due.set(check, self._clock.seconds() + RETRY_SECONDS)
        else:
            self._end(check)
            self._prober.mark(check.probe, False)
            self._advise(check.host)

    def _end(self, check: _Check) -> None:
        del self._checks[check.probe.socket]
        self._due.discard(check)

    def _advise(self, host: Peer) -> None:
        is_sure = scope_of(host.host) in self._scopes_heard
        reason = reasons.UNREACHABLE if is_sure else reasons.PERHAPS_UNREACHABLE
        who = "Torque3D players will not see this server, while OpenMBU players will"
        if self._settings.no_nat or ":" in host.host:
            who = "players will not see this server"
        self.explain(host, "heartbeat", reason, who)
