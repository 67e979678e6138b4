"""One room: its seats, its rounds, and every call to its handler."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gamelobby.errors import MalformedDatagram, Refused
from gamelobby.levels import level_key
from gamelobby.potato import _reasons as reasons
from gamelobby.potato import _session_wire as session
from gamelobby.potato import _wire as wire
from gamelobby.potato._author import Guest, Room
from gamelobby.potato._channel import Channel
from gamelobby.potato._client import Client, State
from gamelobby.potato._roster import Roster
from gamelobby.potato._rotation import Course, Rotation
from gamelobby.potato._round import Round
from gamelobby.potato._settings import PotatoSettings
from gamelobby.potato._world import (
    RoomHandler,
    checked_match,
    open_handler,
    wrong_result,
)
from gamelobby.text import name_key, printable

if TYPE_CHECKING:
    from gamelobby.potato._rooms import Rooms

CHORE_SECONDS = 0.25
# The bytes of messages that are read from one player in a second, and the least that
# a message counts for. What is not read stays unacknowledged, which slows its sender.
_MESSAGE_RATE = 64 * 1024
_MIN_MESSAGE_COST = 256

SHUTTING_DOWN = "the server is shutting down"


def plain_nick(wanted: str) -> str:
    """Return a nick that is printable, visible and short enough."""
    nick = wire.shortened(printable(wanted.strip()), wire.NICK_BYTES).strip()
    return nick if name_key(nick) else "Player"


class LiveRoom:
    """
    A room as the server runs it. The world sees only its :attr:`face`.

    An error in the world marks the room as failed, and the work in hand goes on
    without the match. Each public method ends by closing a room that has failed or is
    empty. So the handler gets its last calls once each, whatever went wrong.

    :ivar clients: Everyone in it, by id.
    :ivar seated: Those of them who have a seat. The others are all unproven.
    :ivar proven: How many of the seated are proven.
    """

    def __init__(
        self, rooms: "Rooms", code: str, private: bool, rotation: Rotation, phase: float
    ) -> None:
        self.code = code
        self.private = private
        self.rotation = rotation
        self.clients: dict[int, Client] = {}
        self.seated: dict[int, Client] = {}
        self.guests: dict[int, Guest] = {}
        self.proven = 0
        self.round: Round | None = None
        self.failed = self.closed = False
        self.face = Room(self)
        # This stands in if the world fails to give a handler.
        self.handler = RoomHandler(self.face)
        self._rooms = rooms
        self._ticker = rooms.ticker
        self._seconds: Callable[[], float] = rooms.lobby.reactor.seconds
        self._roster = Roster()
        self._nicks: set[str] = set()
        self._rounds = 0
        self._release_level: Callable[[], None] = lambda: None
        self._chores_due = 0.0
        # A state is sent whenever this reaches 1. Rooms start at different values,
        # so that under --potato-send-rate they do not all send in the same tick.
        self._states_owed = phase
        if (handler := self._ask(open_handler, rooms.world, self.face)) is not None:
            self.handler = handler

    @property
    def settings(self) -> PotatoSettings:
        return self._rooms.settings

    @property
    def label(self) -> str:
        """What the log and the operator call it. A private code is for its players."""
        return "a private room" if self.private else f"room {self.code}"

    @property
    def level_name(self) -> str:
        return (self.round or self.rotation.current).level.name

    @property
    def has_place(self) -> bool:
        """Whether a proven newcomer would get a seat, if need be an unproven one's."""
        return self.proven < self.settings.max_players

    # Coming

    def admit(self, client: Client) -> None:
        """Ask the handler about a client, and start the first round for it."""
        client.nick = self._free_nick(client)
        try:
            if not self.failed:
                self._ask_to_admit(client)
            if self.round is None and not self.failed:
                self._start_round(self.rotation.begin())
            if self.failed:
                raise reasons.NotSeated(reasons.FAILED)
        except reasons.NotSeated:
            self.settle()
            raise
        client.room = self
        self.clients[client.id] = client
        self._nicks.add(name_key(client.nick))
        client.begin_loading(self._ticker.now)

    def _ask_to_admit(self, client: Client) -> None:
        try:
            # False or a Deferred is an author's way of not saying yes.
            answer: object = self.handler.admit(Guest(client))  # type: ignore[func-returns-value]
            if answer is not None and answer is not True:
                wanted = "None (to refuse, raise Refused)"
                raise wrong_result(self.handler, "admit", wanted, answer)
        except Refused as refusal:
            text = wire.shortened(str(refusal), wire.DATA_BYTES) or "refused"
            raise reasons.NotSeated(reasons.REFUSED, text) from None
        except Exception:
            self._rooms.report_error()
            raise reasons.NotSeated(reasons.FAILED) from None

    def _free_nick(self, client: Client) -> str:
        nick = base = plain_nick(client.request.nick)
        number = client.id
        while name_key(nick) in self._nicks:
            suffix = f"-{number}"
            start = wire.shortened(base, wire.NICK_BYTES - len(suffix)).strip()
            nick, number = start + suffix, number + 1
        return nick

    def seat_proven(self, client: Client) -> None:
        """Seat a client that has just been proved, unless it had borrowed a seat."""
        self.proven += 1
        self._seat(client)
        self.settle()

    def borrower(self) -> Client | None:
        """Return the newest unproven client with a seat, if none is free."""
        if len(self.seated) < self.settings.max_players:
            return None
        return next((c for c in reversed(self.seated.values()) if not c.proven), None)

    def _seat(self, client: Client) -> None:
        if client.id not in self.seated:
            self._rooms.clients.waiting.pop(client.id)
            self.seated[client.id], self.guests[client.id] = client, Guest(client)
            self._ask(self.handler.enter, client.id)
        if client.state is State.STANDING and self.round and not self.failed:
            client.state = State.PLAYING
            self._roster.joined(client, self.round.players.values())
            self.round.players[client.id] = client
            self._ask(self.round.match.join, client.id, client.nick)

    def send_level(self, client: Client) -> None:
        assert self.round is not None
        round, rooms = self.round, self._rooms
        peer = None if client.channel else client.peer
        level = rooms.catalogue.where(round.level, rooms.port(), peer)
        if client.channel:
            client.channel.round = round.number
            news = session.NewRound(round.number, round.level.sha256, level)
            client.channel.queue(session.encode_record(news))
            return
        try:
            client.write(wire.encode(level))
        except ValueError:
            client.dismissal = "this level's address is too long for your client"

    def hear_ready(self, client: Client, level: str) -> None:
        """Act on a plain client's READY, which may name a level."""
        assert self.round is not None
        if level and level_key(level) != level_key(self.round.level.name):
            self.send_level(client)
        elif level and client.outdated:
            client.outdated = False
            self.send_level(client)
        else:
            self._ready(client)
            self.settle()

    def _ready(self, client: Client) -> None:
        assert self.round is not None
        match client.state:
            case State.LOADING | State.STANDING:
                client.state, client.loading_since = State.STANDING, None
                is_open = not (self.face.locked or self._rooms.draining)
                free = is_open and len(self.seated) < self.settings.max_players
                if free or client.id in self.seated:
                    self._seat(client)
            case State.PLAYING if client.channel is None:
                players = self.round.players.values()
                self._roster.restate(client, players, self._ticker.now)

    def welcome_back(self, client: Client) -> None:
        """End a player's absence."""
        client.state = State.PLAYING if client.loading_since is None else State.LOADING
        self._ask(self.handler.back, client.id)
        self.settle()

    # Going

    def drop(self, client: Client, reason: str, *, silently: bool = False) -> None:
        """Send a client away from the server."""
        self._drop(client, reason, silently=silently)
        self.settle()

    def _drop(self, client: Client, reason: str, *, silently: bool = False) -> None:
        self.release(client)
        self._rooms.clients.dismiss(client, reason, silently=silently)
        if client.proven:
            self._rooms.changed()

    def release(self, client: Client) -> None:
        """Take a client out of this room. The caller must then :meth:`settle`."""
        client.state = State.GONE
        del self.clients[client.id]
        self._nicks.remove(name_key(client.nick))
        self._roster.left(client, self._ticker.now)
        if self.round and self.round.players.pop(client.id, None) and not self.failed:
            self._ask(self.round.match.leave, client.id)
        if client.id in self.seated:
            self._ask(self.handler.exit, client.id)
            del self.seated[client.id], self.guests[client.id]
            self.proven -= client.proven

    def settle(self) -> None:
        """Close the room if it has failed or is empty."""
        if self.failed or not self.clients:
            self.close(reasons.goodbye(reasons.FAILED))

    def close(self, reason: str) -> None:
        """End the round, and send everyone away with *reason*."""
        if self.closed:
            return
        self.closed = True
        self._end_round()
        self._release_level()
        self._roster = Roster()
        for client in list(self.clients.values()):
            self._drop(client, reason)
        self._ask(self.handler.close)
        self._rooms.forget(self)

    # Rounds

    def try_round(self) -> None:
        """Start a round with nobody in it, to learn whether one can start."""
        if not self.failed:
            self._start_round(self.rotation.begin())
        self.settle()

    def change_level(self, name: str = "") -> None:
        """End the round, and start one on the level *name*, or else on the next."""
        assert self.round is not None
        if self._rooms.draining:
            self.close(SHUTTING_DOWN)
            return
        old = self.round.level
        self._end_round()
        if name:
            self.rotation.choose(name)
        if not self.failed:
            self.rotation.advance()
            self._start_round(self.rotation.current)
        if self.round:
            new = self.round.level
            same_name = level_key(old.name) == level_key(new.name)
            self._roster.new_round()
            for client in self.clients.values():
                client.outdated = same_name and old.sha256 != new.sha256
                client.begin_loading(self._ticker.now)
                self.send_level(client)
            self._rooms.changed()
        self.settle()

    def _start_round(self, course: Course) -> None:
        handler, level = self.handler, course.level
        match = self._ask(lambda: checked_match(handler, handler.start(course.loaded)))
        self._rooms.cannot_start = self.failed
        if not self.failed:
            self._rounds = (self._rounds + 1) % session.ROUNDS
            self.round = Round(self._rooms.world, self._rounds, level, match)
            self._release_level()
            self._release_level = self._rooms.lobby.levels.hold(level)

    def _end_round(self) -> None:
        if self.round:
            self._ask(self.handler.end, self.round.match)
            self.round = None

    def _ask(self, method: Callable[..., Any], *arguments: object) -> Any:
        """Call the world. If that raises, the room has failed."""
        try:
            return method(*arguments)
        except Exception:
            self._fail()
            return None

    def _fail(self) -> None:
        self._rooms.report_error(None if self.failed else self)
        self.failed = True

    # The tick

    def tick(self, steps: int) -> None:
        """Read the messages, step the match, and send what is due."""
        if self.closed:
            return
        if self._ticker.now >= self._chores_due:
            self._do_chores()
        for client in list(self.seated.values()):
            channel = client.channel
            if client.dismissal or (channel and (channel.unread or channel.overflowed)):
                self._attend_to(client)
        over = not self.failed and self._ask(self._play, steps)
        if over:
            self.change_level()
        elif self.failed or not self.clients:
            self.settle()

    def _play(self, steps: int) -> bool:
        """Step the match and send. Say whether the round is over."""
        assert self.round is not None
        round, settings = self.round, self._rooms.settings
        round.step(steps, self._ticker.step)
        self._roster.flush()
        over, seconds = round.is_over(settings.round), self._seconds()
        self._states_owed += (
            steps * (settings.send_rate or settings.rate) / settings.rate
        )
        if self._states_owed >= 1 or over:
            self._states_owed %= 1
            round.send_states(seconds)
            if round.players:
                self._rooms.round_runs()
        for client in self.seated.values():
            if client.channel and client.channel.busy:
                client.flush(seconds)
        return over

    def _attend_to(self, client: Client) -> None:
        if client.channel and client.channel.overflowed:
            client.dismissal = "too many messages were waiting for this player"
        elif client.channel and client.state is not State.AWAY:
            try:
                self._read(client, client.channel)
            except MalformedDatagram as error:
                client.dismissal = f"this client broke the protocol: {error}"
        if client.dismissal and client.state is not State.GONE:
            self._drop(client, client.dismissal)

    def _read(self, client: Client, channel: Channel) -> None:
        assert self.round is not None
        while client.spent < _MESSAGE_RATE and not (client.dismissal or self.failed):
            if (record := channel.next_record()) is None:
                return
            client.spent += _MIN_MESSAGE_COST
            match record:
                case session.Message(data):
                    client.spent += max(0, len(data) - _MIN_MESSAGE_COST)
                    try:
                        self.handler.message(client.id, data)
                    except Exception:
                        self._rooms.report_error()
                case session.Loaded(number) if number == self.round.number:
                    self._ready(client)
                case wire.Quit():
                    self._drop(client, "quit", silently=True)
                    return

    def _do_chores(self) -> None:
        now, settings = self._ticker.now, self.settings
        # The tick may be slower than the chores, so the refill goes by the time.
        refill = _MESSAGE_RATE * (now - self._chores_due + CHORE_SECONDS)
        self._chores_due = now + CHORE_SECONDS
        for client in list(self.clients.values()):
            client.spent = max(0, client.spent - refill)
            if reason := client.dismissal or self._lapse(client, now, settings):
                self._drop(client, reason)
                continue
            if client.is_owed_ping(now, settings):
                client.ping(now, self._seconds())
            if client.is_owed_level(now):
                self.send_level(client)

    def _lapse(self, client: Client, now: float, settings: PotatoSettings) -> str:
        """Return why a client has lost its place by now. It may go away instead."""
        timed_out = client.has_timed_out(now, settings)
        match client.state:
            case State.AWAY:
                return "timed out" if now > client.away_until else ""
            case _ if timed_out and client.resume and client.confirmed:
                client.state, client.away_until = State.AWAY, now + client.resume
                self._ask(self.handler.away, client.id)
            case _ if timed_out:
                return "timed out"
            case State.LOADING if client.has_loaded_too_long(now, settings):
                return "loading took too long"
        return ""
