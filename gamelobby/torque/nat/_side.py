"""One of a relay's two ports, and the path of every relayed datagram."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import attrs

from gamelobby.interfaces import ILobby
from gamelobby.net import DatagramServer, Peer, Reason
from gamelobby.tools import RateLimit, SharedRate
from gamelobby.torque._listing import PROTOCOL
from gamelobby.torque._settings import TorqueSettings
from gamelobby.torque._wire import LONGEST_DATAGRAM
from gamelobby.torque.nat import _reasons as reasons
from gamelobby.torque.nat import _wire as wire

# IP and UDP headers load a link as much as the payload does, so they are charged.
_HEADER_BYTES = 28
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

    :ivar each: The rate of each side, by its port.
    :ivar dropped: The datagrams that were not carried, by cause.
    """

    settings: TorqueSettings
    each: RateLimit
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

    :param hear: Is given what comes from the party's address before the relay opens.
    :ivar party: The party, as the master's own port knows it.
    :ivar peer: The party as this port knows it, once it has said hello.
    :ivar port: This port's number, once it has one.
    :ivar heard: The bytes that the party has sent through it, headers included.
    """

    name = PROTOCOL
    other: "Side"

    def __init__(
        self,
        lobby: ILobby,
        meter: Meter,
        role: wire.Role,
        party: Peer,
        hear: Callable[["Side", bytes, Peer], bool],
    ) -> None:
        super().__init__(lobby)
        self.role = role
        self.party = party
        self.peer: Peer | None = None
        self.port = self.heard = 0
        self._meter = meter
        self._hear = hear
        # While the relay is open, these are the two parties' addresses.
        self._source: Any = None
        self._destination: Any = None
        # The bytes that have been paid for and not yet carried.
        self._paid = 0
        # What the other party has been sent and has not earned by sending, and how
        # much it had sent when that was worked out.
        self._unearned = self._other_heard = 0

    def open(self) -> None:
        """Start to carry what this side's peer sends, and nobody else's."""
        assert self.peer and self.other.peer
        self._source, self._destination = self.peer.address, self.other.peer.address

    def stopProtocol(self) -> None:
        self._source = None

    def datagramReceived(self, datagram: bytes, addr: Any) -> None:
        # What is carried does not go through the guard, which would double the cost.
        # Both peers passed it with their hellos, and a ban closes the relay.
        if addr != self._source:
            if self._source is None and addr[0] == self.party.host:
                super().datagramReceived(datagram, addr)
            else:
                self._meter.dropped["stranger"] += 1
        elif not 1 < len(datagram) <= LONGEST_DATAGRAM:
            self._meter.dropped["malformed"] += 1  # A single byte is a repeated hello.
        else:
            self.heard += len(datagram) + _HEADER_BYTES
            self._carry(datagram)
            # The engine tries each step of a handshake only a few times, and the way
            # through a relay has twice the chances to lose it.
            if datagram[0] in wire.HANDSHAKE:
                self._carry(datagram)

    def decode(self, datagram: bytes) -> bytes:
        return datagram

    def handle(self, message: bytes, peer: Peer) -> bool:
        return self._hear(self, message, peer)

    def _carry(self, datagram: bytes) -> None:
        meter, cost = self._meter, len(datagram) + _HEADER_BYTES
        if cost > self._paid and (refusal := self._pay()):
            self.explain(self.party, "datagrams for a relay", refusal)
            meter.dropped["limit"] += 1
            return
        self._paid -= cost
        try:
            self.other.transport.write(datagram, self._destination)
        except OSError:
            meter.dropped["unsent"] += 1
        else:
            meter.datagrams += 1
            meter.bytes += len(datagram)

    def _pay(self) -> Reason | None:
        """Pay for one more instalment, or return why the budgets do not allow it."""
        meter, heard = self._meter, self.other.heard
        earned, self._other_heard = _RETURN_RATIO * (heard - self._other_heard), heard
        self._unearned = max(0, self._unearned - earned)
        if meter.each.available(self.port) < _INSTALMENT_BYTES:
            return reasons.RELAY_OVER_RATE
        if self._unearned + _INSTALMENT_BYTES > meter.settings.relay_burst:
            return reasons.RELAY_ONE_SIDED
        if not meter.total.take(self.party.origin, _INSTALMENT_BYTES):
            return reasons.RELAY_BUSY
        meter.each.spend(self.port, _INSTALMENT_BYTES)
        self._unearned += _INSTALMENT_BYTES
        self._paid += _INSTALMENT_BYTES
        return None
