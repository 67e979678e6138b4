"""One room: its seats, its rounds, and every call to its handler."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from twisted.internet.interfaces import IDelayedCall

from gamelobby.errors import MalformedDatagram, Refused
from gamelobby.potato import _records as records
from gamelobby.potato import _wire as wire
from gamelobby.potato._author import Guest, IMatch, Room, RoomHandler
from gamelobby.potato._link import ignore
from gamelobby.potato._rooms import _reasons as reasons
from gamelobby.potato._rooms._game import Game
from gamelobby.potato._rooms._reading import broke_protocol
from gamelobby.potato._rooms._roster import Roster
from gamelobby.potato._rooms._rotation import LoadedLevel, Rotation
from gamelobby.potato._rooms._round import Round, level_record
from gamelobby.potato._rooms._seat import Seat
from gamelobby.potato._settings import PotatoSettings
from gamelobby.potato._world import checked_match
from gamelobby.text import name_key
from gamelobby.tools import cancel

_CHORE_SECONDS = 0.25
# Multiples of this fraction spread evenly between 0 and 1, however many are taken.
_GOLDEN = 0.618034


class LiveRoom:
    """
    A room as the server runs it. The world sees only its :attr:`face`.

    An error in the world marks the room as failed, and the work in hand goes on
    without the match. Each public method ends by closing a room that has failed or is
    empty. So the handler gets its last calls once each, whatever went wrong.

    :param id: A number that no other room has had.
    :ivar on_close: Called once it has closed.
    :ivar trial: Whether it was opened for nobody, to see whether the world works.
    :raises Refused: If the world will not open a room with these options.
    """

    def __init__(
        self,
        game: Game,
        id: int,
        code: str,
        private: bool,
        options: Mapping[str, str],
        rotation: Rotation,
        trial: bool = False,
    ) -> None:
        self.id, self.code, self.private, self.options = id, code, private, options
        self.rotation = rotation
        self.trial = trial
        self.seats: dict[int, Seat] = {}
        self.guests: dict[int, Guest] = {}
        self.round: Round | None = None
        self.locked = self.failed = self.closed = False
        self.label = ""
        self.on_close: Callable[[LiveRoom], object] = ignore
        self.face = Room(self)
        self._game = game
        self._ticker = game.ticker
        self._seconds: Callable[[], float] = game.lobby.reactor.seconds
        self._roster = Roster()
        self._nicks: set[str] = set()
        self._behind: set[Seat] = set()
        self._timers: set[IDelayedCall] = set()
        self._rounds = 0
        self._release_level: Callable[[], None] = ignore
        self._chores_at = game.ticker.now
        # A state is sent whenever this reaches 1. Rooms start at different values,
        # so that under --potato-send-rate they do not all send in the same tick.
        self._states_owed = id * _GOLDEN % 1
        # This stands in if the world fails to give a handler.
        self.handler = RoomHandler(self.face)
        try:
            self.handler = game.world.open(self.face)
        except Refused:
            self.close("")
            raise
        except Exception:
            self._fail()
            game.health.cannot_start = True

    @property
    def settings(self) -> PotatoSettings:
        return self._game.settings

    @property
    def name(self) -> str:
        """What the log calls it. A private code is kept out of the log."""
        return "a private room" if self.private else f"room {self.code}"

    @property
    def match(self) -> IMatch | None:
        return self.round.match if self.round else None

    @property
    def level_name(self) -> str:
        return self.round.level.name if self.round else self.rotation.current.name

    @property
    def free_seats(self) -> int:
        return max(0, self.settings.max_players - len(self.seats))

    # What the world calls, through the face

    def send(self, players: Iterable[int], data: Any) -> None:
        message = self._game.world.encoding.message(data)
        for seat in filter(None, map(self.seats.get, players)):
            seat.link.send_record(message)
            if seat.behind:
                self._behind.add(seat)

    def lock(self, locked: bool) -> None:
        if locked != self.locked:
            self.locked = locked
            self._game.changed.tell()

    def kick(self, player: int, reason: str) -> None:
        if seat := self.seats.get(player):
            seat.dismissal = seat.dismissal or reason

    def call_later(self, seconds: float, call: Callable[[], Any]) -> IDelayedCall:
        def fire() -> None:
            self._ask("call_later", call)
            self.close_if_done()

        timer: IDelayedCall = self._game.lobby.reactor.callLater(max(0, seconds), fire)
        self._timers.add(timer)
        if self.closed:
            timer.cancel()
        return timer

    # Coming

    def free_nick(self, seat: Seat) -> str:
        """Return *seat*'s nick, with a number if somebody here has it."""
        nick, number = seat.nick, seat.id
        while name_key(nick) in self._nicks:
            suffix = f"-{number}"
            start = wire.shortened(seat.nick, wire.NICK_BYTES - len(suffix)).strip()
            nick, number = start + suffix, number + 1
        return nick

    def begin(self) -> None:
        """Start the first round, unless that has been done. It may fail."""
        if self.round is None and not self.failed:
            self._start_round(self.rotation.begin())

    def seat(self, seat: Seat) -> None:
        """Seat a player whom the handler has admitted, once the room has begun."""
        self.seats[seat.id], self.guests[seat.id] = seat, seat.guest
        self._nicks.add(name_key(seat.nick))
        self._game.log(seat, "joined {room} from {address}", self.name)
        self._welcome(seat)
        self._tell("enter", seat.id)
        self._game.changed.tell()
        self.close_if_done()

    def take_over(self, seat: Seat, newcomer: Seat) -> None:
        """Hand a seat to the program that has asked as *newcomer*."""
        self._game.send_away(seat.link, reasons.TAKEN_OVER)
        seat.link, seat.resume = newcomer.link, newcomer.resume
        seat.identity = newcomer.identity or seat.identity
        self._game.log(seat, "returned to {room} from {address}", self.name)
        self._welcome(seat)
        self._tell("back", seat.id)
        self.close_if_done()

    def _welcome(self, seat: Seat) -> None:
        seat.begin(self._ticker.now)
        encoding = self._game.world.encoding.name
        seat.link.send_record(
            records.Accept(
                seat.id, seat.nick, self.code, seat.ticket, seat.resume, encoding
            )
        )
        self._send_level(seat)
        seat.link.flush()

    def _send_level(self, seat: Seat) -> None:
        assert self.round is not None
        seat.begin_loading(self._ticker.now)
        seat.link.on_input = ignore
        seat.link.send_record(self.round.level)

    def _hear_ready(self, seat: Seat, round: Round) -> None:
        players, seat.loading = round.players, False
        if seat.id in players:
            self._roster.restate(seat, players.values(), self._ticker.now)
        else:
            self._roster.joined(seat, players.values())
            players[seat.id] = seat
            self._ask("join", lambda: round.match.join(seat.id, seat.nick))
        seat.link.on_input = self._game.reader.input_handler(seat, round.match)

    # Going

    def drop(self, seat: Seat, reason: str) -> None:
        """Send a player away from the server."""
        self._drop(seat, reason)
        self.close_if_done()

    def _drop(self, seat: Seat, reason: str) -> None:
        if seat.id not in self.seats:
            return
        seat.dismissal, round = reason, self.round
        self._roster.left(seat, self._ticker.now)
        if round and round.players.pop(seat.id, None) and not self.failed:
            self._ask("leave", lambda: round.match.leave(seat.id))
        self._tell("exit", seat.id)
        del self.seats[seat.id], self.guests[seat.id]
        self._nicks.remove(name_key(seat.nick))
        self._behind.discard(seat)
        self._game.log(seat, "left {room}: {reason}", self.name, reason)
        self._game.send_away(seat.link, reason)
        self._game.changed.tell()

    def close_if_done(self) -> None:
        """Close the room if it has failed or is empty."""
        if self.failed or not self.seats:
            self.close(reasons.goodbye(reasons.FAILED))

    def drain(self) -> None:
        """Tell the handler that the server is to stop."""
        self._tell("draining")
        self.close_if_done()

    def close(self, reason: str) -> None:
        """End the round, and send everyone away with *reason*."""
        if self.closed:
            return
        self.closed = True
        self._end_round()
        self._release_level()
        self._roster = Roster()
        for seat in list(self.seats.values()):
            self._drop(seat, reason)
        self._tell("close")
        for timer in self._timers:
            cancel(timer)
        self.on_close(self)

    # Rounds

    def change_level(self, name: str = "") -> None:
        """End the round, and start one on the level *name*, or else on the next."""
        if self._game.draining:
            self.close(reasons.SHUTTING_DOWN)
            return
        self._end_round()
        if name:
            self.rotation.choose(name)
        if not self.failed:
            self.rotation.advance()
            self._start_round(self.rotation.current)
        if self.round:
            self._roster.new_round()
            for seat in self.seats.values():
                self._send_level(seat)
            self._game.changed.tell()
        self.close_if_done()

    def _start_round(self, loaded: LoadedLevel) -> None:
        game, handler = self._game, self.handler
        match = self._ask(
            "start", lambda: checked_match(handler, handler.start(loaded.loaded))
        )
        game.health.cannot_start = self.failed
        if not self.failed:
            self._rounds = (self._rounds + 1) % records.ROUNDS
            level = level_record(game.lobby, self._rounds, loaded)
            self.round = Round(level, match, game.world.encoding)
            self._release_level()
            if loaded.level:
                self._release_level = game.lobby.levels.hold(loaded.level)

    def _end_round(self) -> None:
        if self.round:
            self._tell("end", self.round.match)
            self.round = None

    # Calling the world

    def _tell(self, hook: str, *arguments: object) -> None:
        """Call one of the handler's methods. If that raises, the room has failed."""
        self._ask(hook, getattr(self.handler, hook), *arguments)

    def _ask(self, hook: str, work: Callable[..., Any], *arguments: object) -> Any:
        """Return the result of the world's *work*. If it raises, the room fails."""
        began = self._seconds()
        try:
            return work(*arguments)
        except Exception:
            self._fail()
        finally:
            self._game.health.note_time(hook, self._seconds() - began)

    def _fail(self) -> None:
        self._game.health.report_error()
        if not (self.failed or self.trial):
            self._game.health.round_aborted(self.level_name, self.name)
        self.failed = True

    # The tick

    def tick(self, steps: int) -> None:
        """Read the records, step the match, and send what is due."""
        if self.closed:
            return
        seats, crowded = self.seats.values(), self._game.crowded
        for seat in seats:
            seat.link.gather(crowded)
        if waiting := [seat for seat in seats if seat.link.unread or seat.dismissal]:
            self._attend_to(waiting)
        if self._ticker.now >= self._chores_at + _CHORE_SECONDS:
            self._do_chores()
        if not self.failed and self._ask("step and view", self._play, steps):
            self.change_level()
        elif self.failed or not self.seats:
            self.close_if_done()

    def _play(self, steps: int) -> bool:
        """Step the match and send. Say whether the round is over."""
        assert self.round is not None
        round, settings = self.round, self._game.settings
        round.step(steps, self._ticker.step)
        self._roster.flush()
        over = round.is_over(settings.round)
        self._states_owed += (
            steps * (settings.send_rate or settings.rate) / settings.rate
        )
        if self._states_owed >= 1 or over:
            self._states_owed %= 1
            round.send_states(self._ticker.now)
            if round.players:
                self._game.health.failing = False
        for seat in self.seats.values():
            seat.link.flush()
        return over

    def _attend_to(self, waiting: list[Seat]) -> None:
        for seat, record in self._game.reader.read(waiting, self._behind):
            match record:
                case _ if self.failed:
                    break
                case records.Message(data):
                    self._ask("message", self._hear_message, seat, data)
                case records.Ready(n) if self.round and n == self.round.level.round:
                    self._hear_ready(seat, self.round)
                case records.Quit():
                    seat.link.end()
                    self._drop(seat, "quit")
        for seat in waiting:
            if seat.dismissal:
                self._drop(seat, seat.dismissal)

    def _hear_message(self, seat: Seat, data: bytes) -> None:
        try:
            message = self._game.world.encoding.decode_from_player(data)
        except MalformedDatagram as error:
            seat.dismissal = broke_protocol(error)
            return
        try:
            self.handler.message(seat.id, message)
        except Exception:
            self._game.health.report_error()

    def _do_chores(self) -> None:
        now, settings = self._ticker.now, self.settings
        # The tick may be slower than the chores, so this goes by the time.
        elapsed, self._chores_at = now - self._chores_at, now
        self._timers = {timer for timer in self._timers if timer.active()}
        self._behind = {seat for seat in self._behind if seat.behind}
        for seat in list(self.seats.values()):
            self._game.reader.forgive(seat, elapsed)
            was_away = seat.away
            seat.keep_in_touch(now, settings)
            if reason := seat.reason_to_drop(now, settings):
                self._drop(seat, reason)
            elif seat.away != was_away:
                self._tell("away" if seat.away else "back", seat.id)
