"""The table of every client on the server, whatever its room."""

import hashlib
import itertools
from collections.abc import Callable

from gamelobby.interfaces import ILobby
from gamelobby.net import Peer, Socket, join_host_port
from gamelobby.potato import _session_wire as session
from gamelobby.potato import _wire as wire
from gamelobby.potato._channel import Channel
from gamelobby.potato._client import Client, State
from gamelobby.tools import FairTable, Periodic, randomness

# Unproven clients without a seat. A real one leaves that table within a round trip.
_MAX_WAITING = 1024
_CHALLENGE_BYTES = 16
# A session that has been sent away gets its last records for this long at most.
_LEAVING_SECONDS = 10
_LEAVING_TICK_SECONDS = 0.05
# What all such sessions may hold, and the least that one of them counts for.
_MAX_LEAVING_BYTES = 16 * 2**20
_MIN_LEAVING_BYTES = 16 * 2**10
# How often the last datagrams are sent, when there is no waiting for an ACK.
_LAST_COPIES = 3


class Clients:
    """
    The clients, with the indexes by which datagrams and limits find them.

    It also logs their coming and going, and sees to it that a session which has been
    sent away hears why.

    :ivar by_socket: The plain clients.
    :ivar by_token: The sessions, including those that are leaving.
    :ivar waiting: The unproven clients that have no seat, by id.
    :ivar proven: How many proven clients have a seat.
    """

    def __init__(self, lobby: ILobby, send: Callable[[Peer, bytes], object]) -> None:
        self.by_socket: dict[Socket, Client] = {}
        self.by_token: dict[bytes, Client] = {}
        self.waiting: FairTable[int, Client] = FairTable(_MAX_WAITING)
        self.proven = 0
        self._clock = lobby.reactor
        self._activity = lobby.activity
        self._random = randomness(lobby.reactor)
        self._send = send
        self._ids = itertools.count(1)
        self._at_origin: dict[str, dict[Client, None]] = {}
        # Each session that is leaving, with the time at which to give up on it.
        self._leaving: FairTable[Client, float] = FairTable(_MAX_LEAVING_BYTES)
        self._repeater = Periodic(lobby.reactor, _LEAVING_TICK_SECONDS, self._repeat)

    @property
    def all_told(self) -> bool:
        """Whether no session still waits for its last records."""
        return not self._leaving

    def in_rooms(self) -> list[Client]:
        """Return the clients that are in a room, oldest first."""
        everyone = (*self.by_socket.values(), *self.by_token.values())
        present = (each for each in everyone if each.state is not State.GONE)
        return sorted(present, key=lambda client: client.id)

    def proven_at(self, origin: str) -> list[Client]:
        return list(self._at_origin.get(origin, ()))

    def new_challenge(self) -> bytes:
        """Return the data for a PING, padded as its PONG will be."""
        return self._random.randbytes(_CHALLENGE_BYTES).ljust(wire.DATA_BYTES, b"\0")

    # Coming

    def make(self, peer: Peer, request: wire.Connect, now: float) -> Client:
        """Return a client with a new id. It is in no table until :meth:`add`."""
        challenge = self.new_challenge()
        return Client(next(self._ids), peer, request, self._send, challenge, now)

    def give_session(self, client: Client, resume: int) -> None:
        token = self._random.randbytes(session.TOKEN_BYTES)
        client.channel = Channel(session.FROM_SERVER, token, client.rtt)
        client.resume = resume

    def add(self, client: Client) -> None:
        if client.channel:
            self.by_token[client.channel.token] = client
        else:
            self.by_socket[client.peer.socket] = client

    def prove(self, client: Client) -> None:
        """Count a client whose address is real, and which is getting a seat."""
        client.proven = True
        self._count(client)
        self._log(client, "Player {id}, {nick}, joined {room} from {address}")

    # Moving

    def challenge_at(self, client: Client, peer: Peer) -> int:
        """Return what a session must echo to move to *peer*. Nothing need be kept."""
        secret = client.challenge[:_CHALLENGE_BYTES]
        place = join_host_port(*peer.socket).encode()
        return int.from_bytes(hashlib.blake2s(place, key=secret).digest()[:8])

    def move(self, client: Client, peer: Peer) -> None:
        # The new secret keeps a late copy of an old PONG from moving it back.
        client.challenge = self.new_challenge()
        if client.state is State.GONE:
            client.peer = peer
        else:
            self._uncount(client)
            client.peer = peer
            self._count(client)

    # Going

    def dismiss(self, client: Client, reason: str, *, silently: bool = False) -> None:
        """
        Forget a client that is out of its room, and tell it *reason*.

        :param silently: Whether it needs no telling, as when it has quit.
        """
        client.state = State.GONE
        self.waiting.pop(client.id)
        if client.proven:
            self._uncount(client)
            self._log(client, "Player {id}, {nick}, left {room}: {reason}", reason)
        goodbye = wire.Quit(wire.shortened(reason, wire.DATA_BYTES))
        if client.channel is None:
            del self.by_socket[client.peer.socket]
            if not silently:
                client.write(wire.encode(goodbye))
        elif silently:
            self._give_up(client)
        else:
            client.channel.close(session.encode_record(goodbye))
            self._see_off(client, client.channel)

    def stop(self) -> None:
        """Send each leaving session its last datagrams, since the port is closing."""
        for client in list(self._leaving):
            self._give_up(client)
        self._repeater.stop()

    def _see_off(self, client: Client, channel: Channel) -> None:
        if client.peer.banned:  # Its ACKs would never get through.
            self._give_up(client)
            return
        now, weight = self._clock.seconds(), max(channel.backlog, _MIN_LEAVING_BYTES)
        client.flush(now)
        for evicted, _ in self._leaving.put(
            client, now + _LEAVING_SECONDS, client.peer.origin, weight
        ):
            self._give_up(evicted)
        self._repeater.start()

    def _repeat(self) -> None:
        now = self._clock.seconds()
        for client, deadline in list(self._leaving.items()):
            assert client.channel is not None
            if client.channel.delivered or now >= deadline:
                self._leaving.pop(client)
                del self.by_token[client.channel.token]
            else:
                client.flush(now)
        if not self._leaving:
            self._repeater.stop()

    def _give_up(self, client: Client) -> None:
        assert client.channel is not None
        self._leaving.pop(client)
        del self.by_token[client.channel.token]
        last = client.channel.last_datagrams(self._clock.seconds())
        for datagram in last * _LAST_COPIES:
            self._send(client.peer, datagram)

    def _count(self, client: Client) -> None:
        self.proven += 1
        self._at_origin.setdefault(client.peer.origin, {})[client] = None

    def _uncount(self, client: Client) -> None:
        self.proven -= 1
        del self._at_origin[client.peer.origin][client]
        if not self._at_origin[client.peer.origin]:
            del self._at_origin[client.peer.origin]

    def _log(self, client: Client, format: str, reason: str = "") -> None:
        self._activity.info(
            client.peer.origin,
            format,
            id=client.id,
            nick=client.nick,
            room=client.room.label,
            address=join_host_port(*client.peer.socket),
            reason=wire.shortened(reason, wire.DATA_BYTES),
        )
