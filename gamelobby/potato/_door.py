"""The way in: from CONNECT, through the proof of an address, to a seat in a room."""

from collections.abc import Callable
from typing import Any

import attrs

from gamelobby.net import DatagramServer, Peer, Reason, Socket
from gamelobby.potato import _reasons as reasons
from gamelobby.potato import _wire as wire
from gamelobby.potato._client import Client, State
from gamelobby.potato._reasons import NotSeated
from gamelobby.potato._room import LiveRoom, plain_nick
from gamelobby.potato._rooms import Rooms
from gamelobby.potato._world import has_own_admit, has_sessions
from gamelobby.tools import Bounded, FairTable

# CONNECTs that wait for their PONG, and answers that are kept for a repeated CONNECT.
_MAX_KNOCKS = 4096
_MAX_ANSWERS = 4096
_KEEP_SECONDS = 30
# An address may give this many wrong codes at once, and then one in each interval.
_GUESSES = 10
_GUESS_SECONDS = 6
_MAX_GUESSERS = 16384


@attrs.define
class _Knock:
    """A CONNECT that has drawn only a PING."""

    peer: Peer
    # Its frame, which is smaller than the options in it would be.
    frame: bytes
    challenge: bytes
    pinged_at: float


class Door:
    """
    The part of the server that decides who gets in, and to which room.

    A CONNECT can be forged. Where it could do harm, by trying a password or a code or
    by starting a session, it is only a *knock* until its sender has answered a PING.
    Any other CONNECT is accepted at once, as the published protocol says. That client
    may borrow a free seat, but loses it to anyone who is proven.
    """

    def __init__(self, server: DatagramServer[Any], rooms: Rooms) -> None:
        self._server = server
        self._rooms = rooms
        self._clients = rooms.clients
        self._ticker = rooms.ticker
        self._seconds: Callable[[], float] = rooms.lobby.reactor.seconds
        self._has_sessions = has_sessions(rooms.world)
        # Whether a handler has been seen to override admit.
        self._world_admits = False
        self._knocks: FairTable[Socket, _Knock] = FairTable(_MAX_KNOCKS)
        # The ACCEPT or QUIT for each attempt at a session, with its time.
        self._answers: FairTable[tuple[Socket, str], tuple[bytes, float]]
        self._answers = FairTable(_MAX_ANSWERS)
        # For each address, when all its wrong codes will have been forgiven.
        self._guessers: Bounded[str, float] = Bounded(_MAX_GUESSERS)

    def hear_connect(self, peer: Peer, request: wire.Connect, frame: bytes) -> None:
        client = self._clients.by_socket.get(peer.socket)
        if client and not self._gets_session(request):
            client.peer = peer
            self._answer_at_once(client)
        elif self._must_knock(request):
            self._knock(peer, request, frame)
        else:
            try:
                self._check_newcomer(peer, request)
                if self._wants_proof(room := self._public_room()):
                    self._knock(peer, request, frame)
                else:
                    self._accept_at_once(peer, request, room)
            except NotSeated as refusal:
                self._refuse(peer, refusal)

    def hear_pong(self, peer: Peer, data: bytes) -> bool:
        """Act on a PONG frame. Return false if it is nobody's."""
        client = self._clients.by_socket.get(peer.socket)
        if client and data == client.challenge:
            client.rtt = self._seconds() - client.ping_left_at
            if not client.proven:
                self._prove(client)
        elif (knock := self._knocks.get(peer.socket)) and data == knock.challenge:
            self._knocks.pop(peer.socket)
            self._answer_knock(peer, knock)
        else:
            return client is not None
        return True

    def check_move(self, client: Client, peer: Peer) -> None:
        """Move a session to an address that it has proved, where limits apply anew."""
        crowded = peer.origin != client.peer.origin and self._is_crowded(peer)
        self._clients.move(client, peer)
        if crowded and client.state is not State.GONE:
            self._drop(client, reasons.CROWDED)

    def enforce_hidden_names(self) -> None:
        for client in self._clients.in_rooms():
            if client.state is not State.GONE and self._is_hidden(client.request):
                self._drop(client, reasons.HIDDEN_NICK)

    # With proof first

    def _gets_session(self, request: wire.Connect) -> bool:
        return self._has_sessions and bool(request.session)

    def _must_knock(self, request: wire.Connect) -> bool:
        # A client that will be told its room's code must not be moved afterwards.
        wants_code = request.session and self._rooms.settings.rooms > 1
        return bool(
            self._world_admits
            or request.room
            or wants_code
            or self._gets_session(request)
        )

    def _knock(self, peer: Peer, request: wire.Connect, frame: bytes) -> None:
        now = self._seconds()
        answer = self._answers.get((peer.socket, request.session))
        if answer and now - answer[1] < _KEEP_SECONDS:
            self._server.send(peer, answer[0])
            return
        knock = self._knocks.get(peer.socket)
        if knock is None or knock.frame != frame:
            knock = _Knock(peer, frame, self._clients.new_challenge(), now)
        knock.pinged_at = now
        for _, old in self._knocks.put(peer.socket, knock, peer.origin):
            if now - old.pinged_at < _KEEP_SECONDS:
                self._server.explain(old.peer, "CONNECT", reasons.PUSHED_OUT)
        self._server.send(peer, wire.encode(wire.Ping(knock.challenge)))

    def _answer_knock(self, peer: Peer, knock: _Knock) -> None:
        now, request = self._seconds(), wire.decode(knock.frame)
        assert isinstance(request, wire.Connect)
        if now - knock.pinged_at >= _KEEP_SECONDS:
            return
        if old := self._clients.by_socket.get(peer.socket):
            old.room.drop(old, "joined again", silently=True)
        try:
            self._check_newcomer(peer, request)
            room = self._room_for(peer, request.room)
            client = self._clients.make(peer, request, self._ticker.now)
            client.rtt = now - knock.pinged_at
            if self._gets_session(request):
                resume = min(request.resume, self._rooms.settings.resume)
                self._clients.give_session(client, resume)
            room.admit(client)
        except NotSeated as refusal:
            answer = self._refuse(peer, refusal)
        else:
            answer = client.acceptance()
            client.proven = True
            self._clients.add(client)
            self._greet(client)
            self._seat(client)
        if request.session:
            attempt = (peer.socket, request.session)
            self._answers.put(attempt, (answer, now), peer.origin)

    # With proof afterwards

    def _wants_proof(self, room: LiveRoom) -> bool:
        """
        Say whether a room's handler has an ``admit``, which needs a proven address.

        If so, the newcomer cannot enter yet, and a room that was opened for it closes.
        """
        if not has_own_admit(room.handler):
            return False
        # Only an open room shows this, so it is remembered for the next CONNECT.
        self._world_admits = True
        room.settle()
        return True

    def _accept_at_once(
        self, peer: Peer, request: wire.Connect, room: LiveRoom
    ) -> None:
        client = self._clients.make(peer, request, self._ticker.now)
        room.admit(client)
        self._clients.add(client)
        self._answer_at_once(client)
        if peer.trusted:
            self._prove(client)
        else:
            self._wait(client)

    def _answer_at_once(self, client: Client) -> None:
        client.earn(self._rooms.settings.unproven_ratio)
        self._greet(client)
        client.ping(self._ticker.now, self._seconds())

    def _wait(self, client: Client) -> None:
        waiting = self._clients.waiting
        for _, other in waiting.put(client.id, client, client.peer.origin):
            self._server.explain(other.peer, "CONNECT", reasons.PUSHED_OUT)
            other.room.drop(other, "", silently=True)

    def _prove(self, client: Client) -> None:
        """Give a seat of its own to a client that was accepted without proof."""
        room = client.room
        has_borrowed = client.id in room.seated
        if self._rooms.draining and not has_borrowed:
            self._drop(client, reasons.DRAINING)
        elif self._is_crowded(client.peer):
            self._drop(client, reasons.CROWDED)
        elif room.has_place and (has_borrowed or not room.face.locked):
            self._seat(client)
        else:
            # Others who were accepted at the same time have filled its room.
            room.release(client)
            if self._rehouse(client, proven=True):
                self._seat(client)
            room.settle()

    def _rehouse(self, client: Client, *, proven: bool) -> bool:
        """Put a plain client that has no room into a public one, or send it away."""
        try:
            if not proven and self._rooms.settings.rooms == 1:
                raise NotSeated(reasons.DISPLACED)
            room = self._public_room()
            if not proven and self._wants_proof(room):
                raise NotSeated(reasons.DISPLACED)
            room.admit(client)
        except NotSeated as refusal:
            self._explain(client.peer, refusal)
            self._clients.dismiss(client, str(refusal))
            return False
        client.proven = proven
        self._greet(client)
        return True

    # Both ways

    def _greet(self, client: Client) -> None:
        client.write(client.acceptance())
        client.room.send_level(client)
        client.flush(self._seconds())

    def _seat(self, client: Client) -> None:
        """Seat a client whose address is real, in a borrower's place if need be."""
        room = client.room
        if borrower := None if client.id in room.seated else room.borrower():
            room.release(borrower)
        self._clients.prove(client)
        room.seat_proven(client)
        if borrower and self._rehouse(borrower, proven=False):
            self._wait(borrower)
        self._rooms.changed()

    def _explain(self, peer: Peer, refusal: NotSeated) -> None:
        self._server.explain(peer, "CONNECT", refusal.reason, refusal.detail)

    def _refuse(self, peer: Peer, refusal: NotSeated) -> bytes:
        self._explain(peer, refusal)
        answer = wire.encode(wire.Quit(str(refusal)))
        self._server.send(peer, answer)
        return answer

    def _drop(self, client: Client, reason: Reason) -> None:
        self._server.explain(client.peer, "CONNECT", reason)
        client.room.drop(client, reasons.goodbye(reason))

    # The limits

    def _check_newcomer(self, peer: Peer, request: wire.Connect) -> None:
        if self._rooms.draining:
            raise NotSeated(reasons.DRAINING)
        if self._is_hidden(request):
            raise NotSeated(reasons.HIDDEN_NICK)
        if self._is_crowded(peer):
            raise NotSeated(reasons.CROWDED)

    def _is_hidden(self, request: wire.Connect) -> bool:
        # The name is judged as it was given too, since cutting may hide a match.
        hides = self._rooms.lobby.hides_name
        return hides(request.nick) or hides(plain_nick(request.nick))

    def _is_crowded(self, peer: Peer) -> bool:
        most = self._rooms.settings.max_address_players
        return not peer.trusted and len(self._clients.proven_at(peer.origin)) >= most

    def _room_for(self, peer: Peer, code: str) -> LiveRoom:
        if code == wire.NEW_PRIVATE_ROOM:
            return self._private_room(peer)
        return self._room_by_code(peer, code) if code else self._public_room()

    def _public_room(self) -> LiveRoom:
        if room := self._rooms.fullest():
            return room
        if self._make_place():
            return self._rooms.open(private=False)
        shut = any(room.has_place for room in self._rooms)
        raise NotSeated(reasons.LOCKED if shut else reasons.FULL)

    def _private_room(self, peer: Peer) -> LiveRoom:
        rooms, settings = self._rooms, self._rooms.settings
        if settings.rooms == 1 or not (settings.max_address_rooms or peer.trusted):
            raise NotSeated(reasons.NO_PRIVATE_ROOMS)
        held = {c.room for c in self._clients.proven_at(peer.origin) if c.room.private}
        if len(held) >= settings.max_address_rooms and not peer.trusted:
            raise NotSeated(reasons.TOO_MANY_ROOMS)
        # One place is always left for a public room.
        private = len(rooms) - len(rooms.public())
        if private + 1 >= settings.rooms or not self._make_place():
            raise NotSeated(reasons.NO_PRIVATE_PLACE)
        return rooms.open(private=True)

    def _make_place(self) -> bool:
        """Say whether another room may open, after closing one with nobody proven."""
        rooms = self._rooms
        idle = next((room for room in rooms if not room.proven), None)
        if idle and len(rooms) == rooms.settings.rooms:
            idle.close(reasons.goodbye(reasons.DISPLACED))
        return len(rooms) < rooms.settings.rooms

    def _room_by_code(self, peer: Peer, code: str) -> LiveRoom:
        now = self._seconds()
        forgiven_at = max(now, self._guessers.get(peer.origin, now))
        # A right code is refused too, or the limit would not slow a guesser.
        if forgiven_at - now > (_GUESSES - 1) * _GUESS_SECONDS and not peer.trusted:
            raise NotSeated(reasons.GUESSING)
        if (room := self._rooms.find(code)) is None:
            self._guessers.put(peer.origin, forgiven_at + _GUESS_SECONDS)
            raise NotSeated(reasons.NO_SUCH_ROOM)
        if not room.has_place:
            raise NotSeated(reasons.ROOM_FULL)
        return room
