"""The way in: from a link's request to a seat in a room, or to another node."""

import hmac
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

from twisted.internet.defer import Deferred

from gamelobby.errors import MalformedDatagram, Refused
from gamelobby.net import Peer, Ranges, Reason
from gamelobby.potato import _records as records
from gamelobby.potato._encodings import BYTES
from gamelobby.potato._link import Link, ignore
from gamelobby.potato._records import Connect
from gamelobby.potato._rooms import _reasons as reasons
from gamelobby.potato._rooms._identities import IDENTIFY_SECONDS, Identities
from gamelobby.potato._rooms._publisher import TICKET_START, Publisher
from gamelobby.potato._rooms._reading import broke_protocol
from gamelobby.potato._rooms._reasons import NotSeated
from gamelobby.potato._rooms._room import LiveRoom
from gamelobby.potato._rooms._rooms import Rooms, clean_code
from gamelobby.potato._rooms._round import level_record
from gamelobby.potato._rooms._seat import Seat
from gamelobby.potato._wire import NEW_PRIVATE_ROOM
from gamelobby.potato._world import wrong_result
from gamelobby.tools import RateLimit

# How long a link has to bring its request.
_REQUEST_SECONDS = 10
# An address may begin this many sessions or WebSockets at once, and then each second.
_ATTEMPTS, _ATTEMPTS_A_SECOND = 32, 4
# It may give this many wrong codes or passwords at once, and then one in each interval.
_GUESSES, _GUESS_SECONDS = 10, 6
_TICKET_BYTES = 20
# Another node may have a seat for a player whom this one turns away for these reasons.
_NO_PLACE_HERE = (
    reasons.DRAINING,
    reasons.FULL,
    reasons.LOCKED,
    reasons.NO_PRIVATE_PLACE,
)


class Door:
    """
    The part of the server that decides who gets in, and to which room.

    :param explain: Records a refusal for ``/why``.
    """

    def __init__(
        self,
        rooms: Rooms,
        publisher: Publisher,
        explain: Callable[[Peer, str, Reason, str], object],
    ) -> None:
        self.game = game = rooms.game
        self._rooms = rooms
        self._publisher = publisher
        self._explain = explain
        self._identities = Identities(game)
        self._ids = itertools.count(1)
        self._attempts = RateLimit(game.lobby.reactor, _ATTEMPTS_A_SECOND, _ATTEMPTS)
        self._guesses = RateLimit(game.lobby.reactor, 1 / _GUESS_SECONDS, _GUESSES)

    # What links call

    def allows_attempt(self, peer: Peer) -> bool:
        """Say whether a proven address may have one more link made for it."""
        if peer.trusted or self._attempts.take(peer.origin):
            return True
        self._explain(peer, "CONNECT", reasons.TOO_MANY_ATTEMPTS, "")
        return False

    def expect(self, link: Link) -> None:
        """Wait for a proven link's first record, which must be its request."""
        link.on_record = partial(self._hear_request, link)
        self.game.unseated.add(link, _REQUEST_SECONDS)

    def enter(self, link: Link, request: Connect, id: int = 0) -> None:
        """Seat a proven link, or send it away. *id* is one that :meth:`greet` gave."""
        began = self.game.lobby.reactor.seconds()
        Deferred.fromCoroutine(self._enter(self._applicant(link, request, id), request))
        took = self.game.lobby.reactor.seconds() - began
        self.game.health.note_time("identify, open, fits or admit", took)

    def may_greet(self, request: Connect) -> bool:
        """Say whether *request* may be answered before its address is proved."""
        return not (request.room or self._rooms.world_decides)

    def greet(self, link: Link, request: Connect) -> int:
        """
        Accept or refuse an unproven link, as :meth:`enter` most likely will.

        This gives it nothing but an id, which is returned.
        """
        seat, rooms = self._applicant(link, request), self._rooms
        try:
            self._check_client(seat)
            self._check_newcomer(seat)
            if not rooms.count_free_seats():
                raise self._no_public_seat()
        except NotSeated as refusal:
            self._refuse(link, refusal)
            return seat.id
        room = next(iter(rooms.with_free_seats()), None)
        nick = room.free_nick(seat) if room else seat.nick
        link.send_record(records.Accept(seat.id, nick))
        first = level_record(self.game.lobby, 0, rooms.rotation.current)
        link.send_record(room.round.level if room and room.round else first)
        return seat.id

    # What the server calls

    def enforce_hidden_names(self) -> None:
        for room, seat in self._rooms.seats():
            if self._is_hidden(seat):
                self._explain(seat.link.peer, "CONNECT", reasons.HIDDEN_NICK, "")
                room.drop(seat, reasons.goodbye(reasons.HIDDEN_NICK))

    def enforce_bans(self, ranges: Ranges[Any]) -> None:
        for room, seat in self._rooms.seats():
            if seat.link.peer.host in ranges:
                room.drop(seat, reasons.BANNED)

    def stop(self) -> None:
        self._identities.stop()

    # One request

    def _hear_request(self, link: Link) -> None:
        try:
            request = link.next_record()
            if not isinstance(request, Connect | None):
                raise MalformedDatagram("its first record is not connect")
        except MalformedDatagram as error:
            self._refuse(link, NotSeated(reasons.BAD_REQUEST, broke_protocol(error)))
            return
        if request is not None:
            link.on_record = ignore
            self.enter(link, request)

    def _applicant(self, link: Link, request: Connect, id: int = 0) -> Seat:
        resume = min(request.resume, self.game.settings.resume)
        return Seat(id or next(self._ids), link, request, resume)

    async def _enter(self, seat: Seat, request: Connect) -> None:
        link, game = seat.link, self.game
        game.unseated.add(link, IDENTIFY_SECONDS + 1)
        try:
            await self._place(seat, request)
        except NotSeated as refusal:
            if not (refusal.reason in _NO_PLACE_HERE and self._pass_on(link, request)):
                self._refuse(link, refusal)
        except Refused as refusal:
            self._count_guess(link.peer)
            self._refuse(link, NotSeated(reasons.REFUSED, str(refusal) or "refused"))
        except Exception:
            game.health.report_error()
            self._refuse(link, NotSeated(reasons.FAILED))

    async def _place(self, seat: Seat, request: Connect) -> None:
        self._check_client(seat)
        if self._take_over(seat, request):
            return
        self._check_guesses(seat.link.peer)
        if self.send_to_room(seat.link, request):
            return
        await self._identities.identify(seat)
        if seat.link.ended or seat.link.cut or seat.link.peer.banned:
            seat.link.end()
        elif not self._take_over(seat, request):
            self._check_newcomer(seat)
            self._seat(seat, request, self._room_for(seat, clean_code(request.room)))

    def _seat(self, seat: Seat, request: Connect, room: LiveRoom) -> None:
        try:
            seat.nick = room.free_nick(seat)
            self._admit(seat, room)
        except BaseException:
            room.close_if_done()
            raise
        for old_room, old_seat in self._seats_of(seat, request.ticket):
            old_room.kick(old_seat.id, "this player has gone to another room")
        seat.ticket = self.game.lobby.random.randbytes(_TICKET_BYTES).hex()
        self._hand_over(seat.link)
        room.seat(seat)

    def _admit(self, seat: Seat, room: LiveRoom) -> None:
        # False or a Deferred is an author's way of not saying yes.
        answer: object = room.handler.admit(seat.guest)  # type: ignore[func-returns-value]
        if answer is not None and answer is not True:
            wanted = "None (to refuse, raise Refused)"
            raise wrong_result(room.handler, "admit", wanted, answer)
        room.begin()
        if room.failed:
            raise NotSeated(reasons.FAILED)

    def _hand_over(self, link: Link) -> None:
        """Leave a link to the room that is about to welcome it."""
        self.game.unseated.remove(link)
        link.on_move = partial(self._check_move, link)

    def _refuse(self, link: Link, refusal: NotSeated) -> None:
        self._explain(link.peer, "CONNECT", refusal.reason, refusal.detail[:200])
        self.game.send_away(link, str(refusal))

    # A player who has a seat already

    def _seats_of(self, newcomer: Seat, ticket: str) -> list[tuple[LiveRoom, Seat]]:
        """Return the seats that have this ticket, or the newcomer's identity."""
        identity, given = newcomer.identity, ticket.encode(errors="replace")
        return [
            (room, seat)
            for room, seat in (self._rooms.seats() if ticket or identity else ())
            if hmac.compare_digest(seat.ticket.encode(), given)
            or (identity and seat.identity and seat.identity.key == identity.key)
        ]

    def _take_over(self, newcomer: Seat, request: Connect) -> bool:
        """Give a player its own seat again, unless it asks for another room."""
        code = clean_code(request.room)
        for room, seat in self._seats_of(newcomer, request.ticket):
            suits = code in ("", room.code) or (
                code == NEW_PRIVATE_ROOM and room.private
            )
            # A plain client must pass admit, which may know that it cannot play.
            if suits and not (seat.dismissal or newcomer.link.plain):
                if self._is_crowded(newcomer.link.peer, besides=seat.link):
                    raise NotSeated(reasons.CROWDED)
                self._hand_over(newcomer.link)
                room.take_over(seat, newcomer)
                return True
        return False

    # Other nodes

    def send_to_room(self, link: Link, request: Connect) -> bool:
        """Send a player to another node, if that has its room or its seat."""
        code = clean_code(request.room).strip(NEW_PRIVATE_ROOM)
        ticket = request.ticket[TICKET_START]
        for notice, redirect in self._publisher.other_nodes(link):
            is_there = code in notice.codes if code else ticket in notice.tickets
            if is_there and not (request.redirected or self._rooms.find(code)):
                self.game.send_away(link, redirect)
                return True
        return False

    def _pass_on(self, link: Link, request: Connect) -> bool:
        """Send a player to the node that has most space for it, if any has."""
        code = clean_code(request.room)
        if request.redirected or code not in ("", NEW_PRIVATE_ROOM):
            return False
        nodes = [
            (notice.unopened_private_rooms if code else notice.free_seats, redirect)
            for notice, redirect in self._publisher.other_nodes(link)
        ]
        space, redirect = max(nodes, key=lambda node: node[0], default=(0, None))
        if space and redirect:
            self.game.send_away(link, redirect)
        return space > 0

    # The limits

    def _check_client(self, seat: Seat) -> None:
        if seat.link.plain and self.game.world.encoding is not BYTES:
            raise NotSeated(reasons.NEEDS_BETTER_CLIENT)

    def _check_guesses(self, peer: Peer) -> None:
        # A right guess is refused too, or the limit would not slow a guesser.
        if self._guesses.available(peer.origin) < 1 and not peer.trusted:
            raise NotSeated(reasons.GUESSING)

    def _count_guess(self, peer: Peer) -> None:
        if not peer.trusted:
            self._guesses.spend(peer.origin)

    def _check_newcomer(self, seat: Seat) -> None:
        if self.game.draining:
            raise NotSeated(reasons.DRAINING)
        if self._is_hidden(seat):
            raise NotSeated(reasons.HIDDEN_NICK)
        if self._is_crowded(seat.link.peer):
            raise NotSeated(reasons.CROWDED)

    def _check_move(self, link: Link) -> None:
        """Apply the limit on seats at the address to which a link has moved."""
        if self._is_crowded(link.peer, besides=link):
            self._explain(link.peer, "CONNECT", reasons.CROWDED, "")
            link.fault = reasons.goodbye(reasons.CROWDED)

    def _is_hidden(self, seat: Seat) -> bool:
        # The name is judged as it was given too, since cutting may hide a match.
        return any(map(self.game.lobby.hides_name, (seat.wanted_nick, seat.nick)))

    def _is_crowded(self, peer: Peer, besides: Link | None = None) -> bool:
        others = [seat for _, seat in self._seats_at(peer) if seat.link is not besides]
        return len(others) >= self.game.settings.max_address_players

    def _seats_at(self, peer: Peer) -> list[tuple[LiveRoom, Seat]]:
        """Return the seats that count against *peer*. Those of the trusted do not."""
        return [
            (room, seat)
            for room, seat in (() if peer.trusted else self._rooms.seats())
            if seat.link.peer.origin == peer.origin and not seat.link.peer.trusted
        ]

    # Choosing a room

    def _room_for(self, seat: Seat, code: str) -> LiveRoom:
        if code == NEW_PRIVATE_ROOM:
            return self._private_room(seat)
        return self._room_by_code(seat, code) if code else self._public_room(seat)

    def _public_room(self, seat: Seat) -> LiveRoom:
        rooms = self._rooms.with_free_seats()
        if fitting := next((x for x in rooms if x.handler.fits(seat.guest)), None):
            return fitting
        if not self._rooms.count_unopened():
            raise self._no_public_seat()
        # Odd options must not let one address open every room.
        held = {room for room, _ in self._seats_at(seat.link.peer) if room in rooms}
        if len(held) >= max(1, self.game.settings.max_address_rooms):
            raise NotSeated(reasons.TOO_MANY_ROOMS)
        return self._rooms.open(private=False, options=seat.options)

    def _no_public_seat(self) -> NotSeated:
        some_free = any(room.free_seats for room in self._rooms)
        return NotSeated(reasons.LOCKED if some_free else reasons.FULL)

    def _private_room(self, seat: Seat) -> LiveRoom:
        peer, settings = seat.link.peer, self.game.settings
        if settings.rooms == 1 or not (settings.max_address_rooms or peer.trusted):
            raise NotSeated(reasons.NO_PRIVATE_ROOMS)
        held = {room for room, _ in self._seats_at(peer) if room.private}
        if held and len(held) >= settings.max_address_rooms:
            raise NotSeated(reasons.TOO_MANY_ROOMS)
        if not self._rooms.count_unopened(private=True):
            raise NotSeated(reasons.NO_PRIVATE_PLACE)
        return self._rooms.open(private=True, options=seat.options)

    def _room_by_code(self, seat: Seat, code: str) -> LiveRoom:
        if (room := self._rooms.find(code)) is None:
            self._count_guess(seat.link.peer)
            raise NotSeated(reasons.NO_SUCH_ROOM)
        # The site shows a public room's code to anyone, so it is no key to a lock.
        if room.locked and not room.private:
            raise NotSeated(reasons.ROOM_LOCKED)
        if not room.free_seats:
            raise NotSeated(reasons.ROOM_FULL)
        return room
