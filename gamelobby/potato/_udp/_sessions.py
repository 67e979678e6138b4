"""Links over encrypted sessions."""

from collections.abc import Callable
from typing import Any

from gamelobby.net import DatagramServer, Peer
from gamelobby.potato._link import Link
from gamelobby.potato._records import Level, Record, Redirect
from gamelobby.potato._rooms import Door, Game
from gamelobby.potato._session import Channel, Cipher, ServerHandshake
from gamelobby.tools import FairTable

# The welcomes that are kept for an answer which is repeated.
_MAX_WELCOMES = 4096
# How often the last datagrams are sent, when there is no waiting for an ACK.
_LAST_COPIES = 3


class SessionLink(Link):
    """A client that is known by its token, and may move from address to address."""

    kind = "session"

    def __init__(
        self,
        server: DatagramServer[Any],
        game: Game,
        table: dict[bytes, "SessionLink"],
        peer: Peer,
        cipher: Cipher,
    ) -> None:
        super().__init__(peer, game.new_outbox())
        self._channel = Channel(cipher, self.outbox, game.lobby.reactor.seconds)
        self.unread = self._channel.unread
        self._send: Callable[[Peer, bytes], object] = server.send
        self._random = game.lobby.random
        self._table = table
        table[cipher.token] = self
        # The address to which it may be moving, and what must be echoed from there.
        self._move: tuple[Peer, int] | None = None
        self._closing = False

    @property
    def rtt(self) -> float | None:
        return self._channel.rtt

    def next_record(self) -> Record | None:
        return self._channel.next_record()

    def send_record(self, record: Record) -> None:
        if isinstance(record, Level):
            self._channel.round = record.round
        self._channel.queue(record)

    def send_state(self, state: bytes) -> None:
        for datagram in self._channel.datagrams(state):
            self._send(self.peer, datagram)

    def ping(self) -> None:
        self._channel.ping()

    def flush(self) -> None:
        if self._channel.busy and not self.ended:
            for datagram in self._channel.datagrams():
                self._send(self.peer, datagram)

    def close(self, last: Record) -> None:
        if self.ended:
            return
        self._closing = True
        self._channel.close(last)
        if self.peer.banned:  # Its ACKs would never get through.
            self.end()
        self.flush()

    def end(self) -> None:
        if not self.ended:
            for _ in range(_LAST_COPIES):
                for datagram in self._channel.last_datagrams():
                    self._send(self.peer, datagram)
            self._forget()

    def _forget(self) -> None:
        self.ended = True
        self.outbox.discard()
        del self._table[self._channel.token]

    def can_follow(self, redirect: Redirect) -> bool:
        return bool(redirect.host)

    def hear(self, datagram: bytes, peer: Peer) -> bool:
        """Act on a datagram that has its token. Return false if it is a repeat."""
        channel = self._channel
        if (payload := channel.open(datagram)) is None:
            return False
        input = channel.receive(payload)
        self.heard = True
        if peer is not self.peer:
            self._consider_move(peer)
        if input:
            # If the world chokes on this, the datagram fails and the round goes on.
            self.on_input(input[1:], input[0])
        elif self._closing and channel.delivered:
            self._forget()
        if self.unread:
            self.on_record()
        return True

    def _consider_move(self, peer: Peer) -> None:
        """Move to *peer* if it has proved that it receives, or else ask it to."""
        if peer == self.peer:
            self.peer = peer  # The way back to it may have changed.
        elif self._move == (peer, self._channel.last_pong):
            self.peer, self._move = peer, None
            self.on_move()
        else:
            if self._move is None or self._move[0] != peer:
                self._move = (peer, self._random.getrandbits(64))
            self._send(peer, self._channel.challenge(self._move[1]))


class SessionLinks:
    """
    The handshakes that begin sessions.

    :ivar by_token: The sessions.
    """

    def __init__(self, server: DatagramServer[Any], door: Door) -> None:
        self._server = server
        self._door = door
        self._seconds: Callable[[], float] = door.game.lobby.reactor.seconds
        self._handshake = ServerHandshake(door.game.lobby.random)
        self.by_token: dict[bytes, SessionLink] = {}
        self._welcomes: FairTable[bytes, bytes] = FairTable(_MAX_WELCOMES)

    def hear_connect(self, peer: Peer) -> None:
        self._server.send(peer, self._handshake.challenge(peer.socket, self._seconds()))

    def hear_answer(self, answer: bytes, peer: Peer) -> bool:
        """Begin a session, if *answer* proves its address. Say whether it does."""
        if not self._handshake.is_proof(answer, peer.socket, self._seconds()):
            return False
        if (welcome := self._welcomes.get(answer)) is None:
            if not self._door.allows_attempt(peer):
                return False
            cipher, welcome = self._handshake.welcome(answer)
            self._welcomes.put(answer, welcome, peer.origin)
            game = self._door.game
            self._door.expect(
                SessionLink(self._server, game, self.by_token, peer, cipher)
            )
        self._server.send(peer, welcome)
        return True
