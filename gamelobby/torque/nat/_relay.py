"""One relay: two ports that copy datagrams between an asker and a host."""

from collections import Counter
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

import attrs

from gamelobby.interfaces import ILobby
from gamelobby.net import DatagramServer, Peer, Reason, Socket
from gamelobby.torque._listing import PROTOCOL
from gamelobby.torque._settings import TorqueSettings
from gamelobby.torque.nat import _reasons as reasons
from gamelobby.torque.nat import _wire as wire
from gamelobby.torque.nat._limits import Bucket, SharedRate

# IP and UDP headers load a link as much as the payload does, so they are charged.
_HEADER_BYTES = 28
# The engine reads no more of a datagram than this.
_LONGEST_DATAGRAM = 1500
# A side pays the budgets for this much at a time, which keeps them off the path of
# most datagrams.
_INSTALMENT_BYTES = 4096
# For each byte that a side sends, it may be sent this many. A file transfer needs
# about a hundred, and the victim of a forged hello sends none.
_RETURN_RATIO = 256


@attrs.define
class Meter:
    """
    What all relays share: their limits, and their counts.

    :ivar dropped: The datagrams that were not carried, by cause.
    """

    settings: TorqueSettings
    total: SharedRate
    datagrams: int = 0
    bytes: int = 0
    dropped: Counter[str] = attrs.Factory(
        lambda: Counter(stranger=0, malformed=0, limit=0, unsent=0)
    )


class Side(DatagramServer[bytes]):
    """
    The port through which one party uses a relay.

    Behind a symmetric NAT, a party greets it from a port that the master has never
    seen, so only the IP address can be checked. But its number is random and told to
    that party alone, so a hello is some proof that the party receives what it is sent.

    :ivar party: The party, as the master's own port knows it.
    :ivar peer: The party as this port knows it, once it has said hello.
    :ivar heard: The bytes that it has sent through the relay, headers included.
    """

    name = PROTOCOL
    other: "Side"

    def __init__(
        self,
        lobby: ILobby,
        meter: Meter,
        role: wire.Role,
        party: Peer,
        greeted: Callable[[], object],
    ) -> None:
        super().__init__(lobby)
        self.role = role
        self.party = party
        self.peer: Peer | None = None
        self.heard = 0
        self._clock = lobby.reactor
        self._meter = meter
        self._greeted = greeted
        # While the relay is open, these are the two parties' addresses.
        self._source: Any = None
        self._destination: Any = None
        # The bytes that have been paid for and not yet carried.
        self._paid = 0
        self._rate = Bucket()
        # What the other side has earned by sending, in bytes that it may be sent.
        self._earned = Bucket()

    def open(self) -> None:
        """Start to carry what this side's peer sends, and nobody else's."""
        assert self.peer and self.other.peer
        self._source, self._destination = self.peer.address, self.other.peer.address

    def forget_peer(self) -> None:
        """Carry nothing until there has been a new hello."""
        self.peer = self._source = self._destination = None

    def datagramReceived(self, datagram: bytes, addr: Any) -> None:
        # This does not go through the guard, which would double the cost. Both peers
        # passed it with their hellos, and a ban closes the relay.
        meter, size = self._meter, len(datagram)
        if addr != self._source:
            self._hear_stranger(datagram, addr)
        elif not 1 < size <= _LONGEST_DATAGRAM:
            meter.dropped["malformed"] += 1  # A single byte is a repeated hello.
        else:
            cost = size + _HEADER_BYTES
            self.heard += cost
            if cost > self._paid and not self._pay():
                meter.dropped["limit"] += 1
                return
            self._paid -= cost
            try:
                self.other.transport.write(datagram, self._destination)
            except OSError:
                meter.dropped["unsent"] += 1
            else:
                meter.datagrams += 1
                meter.bytes += size

    def _hear_stranger(self, datagram: bytes, addr: Socket) -> None:
        expected = self.peer is None and addr[0] == self.party.host
        if expected and datagram == wire.hello(self.role):
            super().datagramReceived(datagram, addr)
        else:
            self._meter.dropped["stranger"] += 1

    def decode(self, datagram: bytes) -> bytes:
        return datagram

    def handle(self, message: bytes, peer: Peer) -> None:
        self.peer = peer
        self._greeted()

    def _pay(self) -> bool:
        """Pay for one more instalment, if the budgets allow."""
        if refusal := self._refusal():
            self.explain(self.party, "datagrams for a relay", refusal)
            return False
        self._rate.level -= _INSTALMENT_BYTES
        self._earned.level -= _INSTALMENT_BYTES
        self._paid += _INSTALMENT_BYTES
        return True

    def _refusal(self) -> Reason | None:
        now, settings = self._clock.seconds(), self._meter.settings
        burst = settings.relay_burst
        if self._rate.fill(now, settings.relay_rate, burst) < _INSTALMENT_BYTES:
            return reasons.RELAY_OVER_RATE
        # This bucket fills with the other side's bytes, as the others do with time.
        if (
            self._earned.fill(self.other.heard, _RETURN_RATIO, burst)
            < _INSTALMENT_BYTES
        ):
            return reasons.RELAY_ONE_SIDED
        if not self._meter.total.take(self.party.origin, _INSTALMENT_BYTES, now):
            return reasons.RELAY_BUSY
        return None


class State(Enum):
    """Where a relay stands."""

    #: Both parties have been told their ports, and a hello is still to come.
    GREETING = auto()
    #: Both have said hello, and the asker has been told to connect.
    OPEN = auto()


class Relay:
    """
    The two sides that join one asker to one host.

    :param may_connect: Says whether a peer may be told to connect.
    :ivar began: When it was granted.
    :ivar round_began: When the parties were last told their ports.
    :ivar heard_at: For each side, about when it last sent anything.
    """

    def __init__(
        self,
        lobby: ILobby,
        meter: Meter,
        asker: Peer,
        host: Peer,
        may_connect: Callable[[Peer], bool],
    ) -> None:
        self.state = State.GREETING
        self.began = self.round_began = lobby.reactor.seconds()
        self.asker = Side(lobby, meter, wire.Role.ASKER, asker, self._greeted)
        self.host = Side(lobby, meter, wire.Role.HOST, host, self._greeted)
        self.asker.other, self.host.other = self.host, self.asker
        self.sides = (self.asker, self.host)
        self.heard_at = dict.fromkeys(self.sides, self.began)
        self._heard = dict.fromkeys(self.sides, 0)
        self._may_connect = may_connect

    def begin_round(self, now: float) -> None:
        """Wait for both hellos afresh."""
        self.state, self.round_began = State.GREETING, now
        for side in self.sides:
            side.forget_peer()
            self.heard_at[side] = now

    def notice_traffic(self, now: float) -> None:
        """Bring ``heard_at`` up to date. The sides are too busy to read the clock."""
        for side in self.sides:
            if side.heard != self._heard[side]:
                self._heard[side], self.heard_at[side] = side.heard, now

    def _greeted(self) -> None:
        if self.asker.peer and not self._may_connect(self.asker.peer):
            self.asker.forget_peer()
        if self.asker.peer and self.host.peer:
            self.state = State.OPEN
            for side in self.sides:
                side.open()
            # The asker connects to whoever sends this, once for each that it gets.
            self.asker.send(self.asker.peer, wire.relay_ready())
