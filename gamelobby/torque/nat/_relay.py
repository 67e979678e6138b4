"""
One relay, and how a player's game is brought to use it.

A game that waits until its punches have failed asks for a relay only after 15 s. So a
relay *stands by* from the start: the introduction names it after the host, the game
punches towards both, and it takes whichever punches back first. The relay lets the
host go first.

Until then a relay sends only what a connected game ignores. The order to connect,
which would make such a game shake hands again, is kept for one that has asked.
"""

import math
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

from gamelobby.interfaces import ILobby
from gamelobby.net import DatagramServer, Peer, Socket
from gamelobby.registry import HOSTED
from gamelobby.torque.nat import _wire as wire
from gamelobby.torque.nat._side import Meter, Side

# By this time the host's punch has arrived, if it can.
_HEAD_START_SECONDS = 1.5
# A game whose answer to the host's punch was lost would wait until it timed out. Most
# handshakes are over by this time, and then such a game is told to use the relay.
_RESCUE_SECONDS = 8
# The engine repeats its request every 3 s. One that comes much sooner is a duplicate.
_ROUND_SECONDS = 2


class State(Enum):
    """Where a relay stands."""

    #: It was named in an introduction, and may well not be needed.
    STANDING_BY = auto()
    #: The asker has answered its punch.
    CHOSEN = auto()
    #: The asker's punches have failed, and it has asked for a relay.
    REQUESTED = auto()
    #: The asker has begun to shake hands through it, and it carries datagrams.
    OPEN = auto()


def our_address(party: Peer) -> str:
    """Return the IPv4 address at which a party reaches this machine, if it has one."""
    address = party.view.show(HOSTED) or ""
    return "" if ":" in address else address


class Relay:
    """
    The two sides that join one asker to one host.

    :param master: The master's own port, which both parties' routers let through.
    :param is_host: Says whether a peer is a listed host, and so no asker.
    :param opened: Is called with the relay when it has opened.
    :ivar began: When it was made.
    :ivar heard_at: For each side, about when it last sent anything.
    """

    def __init__(
        self,
        master: DatagramServer[Any],
        lobby: ILobby,
        meter: Meter,
        parties: tuple[Peer, Peer],
        is_host: Callable[[Peer], bool],
        opened: Callable[["Relay"], object],
    ) -> None:
        self.state = State.STANDING_BY
        self.began: float = lobby.reactor.seconds()
        self.asker = Side(lobby, meter, wire.Role.ASKER, parties[0], self._hear)
        self.host = Side(lobby, meter, wire.Role.HOST, parties[1], self._hear)
        self.asker.other, self.host.other = self.host, self.asker
        self.sides = (self.asker, self.host)
        self.heard_at: dict[Side, float] = {}
        self._heard = dict.fromkeys(self.sides, 0)
        self._master = master
        self._clock = lobby.reactor
        self._is_host = is_host
        self._opened = opened
        self._requested_at = self._ready_at = -math.inf

    def socket(self, side: Side) -> Socket:
        """Return a side's port as its party reaches it."""
        return our_address(side.party), side.port

    def request(self) -> bool:
        """Act on the asker's request for a relay, unless that is a duplicate."""
        now = self._clock.seconds()
        if now < self._requested_at + _ROUND_SECONDS:
            return False
        self.state, self._requested_at = State.REQUESTED, now
        self._ask_for_hellos(*self.sides)
        self._say_ready()
        return True

    def repeat(self) -> None:
        """Send what is due before the relay opens. Call this twice a second."""
        age = round(self._clock.seconds() - self.began, 1)
        if not self.asker.peer:
            return  # The request may have been forged.
        if not self.host.peer:
            self._ask_for_hellos(self.host)
        elif self.state is State.REQUESTED:
            return
        elif self.state is State.CHOSEN or age >= _RESCUE_SECONDS:
            self.asker.send(self.asker.peer, wire.PUNCH_ANSWER)
        elif age >= _HEAD_START_SECONDS:
            self.asker.send(self.asker.peer, wire.PUNCH)

    def open(self) -> None:
        """Start to carry datagrams between the two sides' peers."""
        self.state = State.OPEN
        for side in self.sides:
            side.open()
            self.heard_at[side] = self._clock.seconds()
        self._opened(self)

    def notice_traffic(self) -> None:
        """Bring ``heard_at`` up to date. The sides are too busy to read the clock."""
        for side in self.sides:
            if side.heard != self._heard[side]:
                self._heard[side] = side.heard
                self.heard_at[side] = self._clock.seconds()

    def _hear(self, side: Side, datagram: bytes, peer: Peer) -> bool:
        if side.peer is None:
            return self._take_hello(side, datagram, peer)
        if peer != self.asker.peer or not self.host.peer or len(datagram) < 2:
            return False
        if datagram[0] == wire.Type.CHALLENGE_REQUEST:
            self.open()
            side.datagramReceived(datagram, peer.address)
        elif self.state is not State.REQUESTED:
            # This is its answer to our punch, or what it sends when that was lost.
            self.state = State.CHOSEN
            side.send(peer, wire.PUNCH_ANSWER)
        return True

    def _take_hello(self, side: Side, datagram: bytes, peer: Peer) -> bool:
        is_hello = datagram == bytes([side.role])
        if side is self.asker:
            is_hello = (is_hello or datagram == wire.PUNCH) and not self._is_host(peer)
        if is_hello:
            side.peer = peer
            self._say_ready()
        return is_hello

    def _ask_for_hellos(self, *sides: Side) -> None:
        for side in sides:
            if not side.peer:
                notice = wire.greet_this_relay(side.role, self.socket(side))
                self._master.send(side.party, notice)

    def _say_ready(self) -> None:
        """Have an asker who has asked connect. It does so each time that it is told."""
        now = self._clock.seconds()
        is_due = self.state is State.REQUESTED and now > self._ready_at + _ROUND_SECONDS
        if is_due and self.asker.peer and self.host.peer:
            self._ready_at = now
            self.asker.send(self.asker.peer, wire.relay_ready())
