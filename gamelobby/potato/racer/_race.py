"""The racer's rules: one race on one track."""

import cmath
import operator
from collections.abc import Callable, Iterator

import attrs
from zope.interface import implementer

from gamelobby.potato import IMatch
from gamelobby.potato.racer import _wire as wire
from gamelobby.potato.racer._messages import (
    Briefing,
    LapTime,
    Result,
    Results,
    encode_message,
)
from gamelobby.potato.racer._settings import RacerSettings
from gamelobby.potato.racer._track import Track, margin
from gamelobby.potato.racer._wire import COUNTDOWN_SECONDS, FIELD_SIZE, FULL, Phase

# Distances are in the track's units, and times in seconds.
_ACCELERATION = 320.0
_DRAG = 1.0
_GRASS_DRAG = 3.5
_REVERSE_SPEED = -80.0
_TURN_RATE = 3.6
_FULL_TURN_SPEED = 80.0
# A checkpoint counts from this many road widths away, which allows for cut corners.
_REACH = 0.75
# This is more than any distance on the field.
_FAR = 2.0 * FIELD_SIZE

_TIME_LIMIT_EACH_LAP = 60
_GRACE_AFTER_WINNER = 15
# After this long without input, the car coasts, and input with any number is taken.
_STALE_INPUT = 1.0

_CHECKPOINT_SCORE = 1
_LAP_SCORE = 10
_PODIUM_SCORES = {1: 50, 2: 30, 3: 20}


@attrs.define
class _Car:
    """A car as the rules know it. Players are shown a part of this."""

    id: int
    nick: str
    position: complex
    heading: float
    speed: float = 0.0
    #: Whether it is on the road, and how far it can go before that must be checked.
    on_road: bool = True
    clear_for: float = 0.0

    input_number: int = 0
    #: Until when the input counts, on the race's clock.
    input_until: float = 0.0
    throttle: int = 0
    steering: int = 0

    laps: int = 0
    checkpoint: int = 1
    #: The standings are in order of this: _FAR for each checkpoint that is left,
    #: plus the distance to the next one.
    behind: float = 0.0
    behind_at_checkpoint: float = 0.0
    score: int = 0
    finished: bool = False
    #: When its current lap began, in seconds from the race's start. For a car that
    #: has finished, this is therefore its time.
    lap_began: float = 0.0
    lap_times: list[float] = attrs.Factory(list)

    def result(self) -> Result:
        seconds = self.lap_began if self.finished else None
        best_lap = min(self.lap_times, default=None)
        return Result(self.id, self.nick, self.laps, seconds, best_lap, self.score)


_BEHIND = operator.attrgetter("behind")


@implementer(IMatch)
class Race:
    """
    One round of the racer: a countdown, the laps, and the results.

    :param numbers: The source of the states' numbers.
    :param send: Sends a message to one player.
    :param anyone_loading: Says whether there is somebody for the start to wait for.
    """

    def __init__(
        self,
        track: Track,
        numbers: Iterator[int],
        settings: RacerSettings,
        send: Callable[[int, bytes], object] = lambda player, data: None,
        anyone_loading: Callable[[], bool] = lambda: False,
    ) -> None:
        self.finished = False
        self._track = track
        self._laps = settings.laps or track.laps
        self._pause = settings.pause
        self._send = send
        self._anyone_loading = anyone_loading
        self._numbers = numbers
        self._number = 0
        self._cars: dict[int, _Car] = {}
        self._views: dict[int, bytes] = {}
        self._phase = Phase.COUNTDOWN
        self._now = self._started = 0.0
        self._left = settings.wait + COUNTDOWN_SECONDS
        self._joined = self._still_racing = 0
        self._finishers: list[_Car] = []
        self._results = b""

    def join(self, player: int, nick: str) -> None:
        start, before = self._track.points[0], self._track.points[-1]
        forward = (start - before) / abs(start - before)
        row, side = divmod(self._joined % wire.MAX_CARS, 2)
        offset = complex(-20 - 26 * row, (side - 0.5) * self._track.width / 2)
        position = _in_field(start + offset * forward)
        car = _Car(player, nick, position, cmath.phase(forward))
        car.behind_at_checkpoint = _FAR * self._laps * len(self._track.points)
        if self._phase is Phase.RACING:
            car.lap_began = self._now - self._started
        self._cars[player] = car
        self._measure(car)
        self._joined += 1
        self._still_racing += 1
        self.brief(player)

    def brief(self, player: int) -> None:
        """Tell a player all that it would have been told of this race."""
        if car := self._cars.get(player):
            car.input_until = 0  # A new program numbers its inputs afresh.
            self._send(player, encode_message(Briefing(self._laps)))
            self._send(player, encode_message(self._track))
            for lap, seconds in enumerate(car.lap_times, 1):
                self._send(player, encode_message(LapTime(lap, seconds)))
            if self._phase is Phase.RESULTS:
                self._send(player, self._results)

    def leave(self, player: int) -> None:
        if not self._cars.pop(player).finished:
            self._still_racing -= 1

    def control(self, player: int, data: bytes, count: int) -> None:
        car = self._cars[player]
        number, throttle, steering = wire.CONTROLS.unpack_from(data)
        late = wire.is_newer(car.input_number, number)
        if not late or self._now >= car.input_until:
            car.input_number, car.input_until = number, self._now + _STALE_INPUT
            car.throttle = throttle if throttle > -FULL else -FULL
            car.steering = steering if steering > -FULL else -FULL

    def step(self, seconds: float) -> None:
        self._number, self._views = next(self._numbers), {}
        if self._phase is not Phase.COUNTDOWN:
            self._drive(seconds)
        elif self._left > COUNTDOWN_SECONDS and not self._anyone_loading():
            self._left = COUNTDOWN_SECONDS
        self._now += seconds
        self._left -= seconds
        if self._left <= 0 or (not self._still_racing and self._phase is Phase.RACING):
            self._end_phase()

    def view(self, player: int) -> bytes:
        if player not in self._views:
            ranked = sorted(self._cars.values(), key=_BEHIND)
            self._views = wire.pack_views(self._number, self._phase, self._left, ranked)
        return self._views[player]

    def _end_phase(self) -> None:
        if self._phase is Phase.COUNTDOWN:
            self._phase, self._started = Phase.RACING, self._now
            self._left = _TIME_LIMIT_EACH_LAP * self._laps
        elif self._phase is Phase.RACING:
            self._phase, self._left = Phase.RESULTS, self._pause
            self._send_results()
        else:
            self.finished = True

    def _send_results(self) -> None:
        others = (car for car in self._cars.values() if not car.finished)
        ranked = [*self._finishers, *sorted(others, key=_BEHIND)][: wire.MAX_CARS]
        self._results = encode_message(Results(tuple(car.result() for car in ranked)))
        for player in self._cars:
            self._send(player, self._results)

    def _drive(self, seconds: float) -> None:
        """
        Move every car by one step.

        A full server spends much of its time in this loop. So whatever the cars have
        in common is worked out first, and comparisons stand in for min() and max().
        """
        track, now, racing = self._track, self._now, self._phase is Phase.RACING
        push, turn = _ACCELERATION * seconds / FULL, _TURN_RATE * seconds / FULL
        # Drag divides the speed, so that even a long step cannot reverse it.
        road, grass = 1 + _DRAG * seconds, 1 + _GRASS_DRAG * seconds
        points, reach = track.points, _REACH * track.width
        for car in self._cars.values():
            if car.clear_for <= 0.0:
                inside = margin(track, car.position, car.checkpoint)
                car.on_road, car.clear_for = inside >= 0, abs(inside)

            in_race = racing and not car.finished
            if not in_race or now >= car.input_until:
                car.throttle = car.steering = 0
            speed = (car.speed + car.throttle * push) / (road if car.on_road else grass)
            car.speed = speed = speed if speed > _REVERSE_SPEED else _REVERSE_SPEED
            grip = speed / _FULL_TURN_SPEED if speed < _FULL_TURN_SPEED else 1.0
            car.heading += car.steering * turn * grip

            car.clear_for -= abs(speed * seconds)
            to = car.position + cmath.rect(speed * seconds, car.heading)
            in_field = 0.0 <= to.real <= FIELD_SIZE and 0.0 <= to.imag <= FIELD_SIZE
            car.position = to if in_field else _in_field(to)

            if in_race:
                to_go = abs(car.position - points[car.checkpoint])
                car.behind = car.behind_at_checkpoint + to_go
                if to_go <= reach:
                    self._pass_checkpoint(car, now + seconds)

    def _measure(self, car: _Car) -> None:
        to_go = abs(car.position - self._track.points[car.checkpoint])
        car.behind = car.behind_at_checkpoint + to_go

    def _pass_checkpoint(self, car: _Car, now: float) -> None:
        on_the_line = car.checkpoint == 0
        car.checkpoint = (car.checkpoint + 1) % len(self._track.points)
        car.score += _CHECKPOINT_SCORE
        car.behind_at_checkpoint -= _FAR
        self._measure(car)
        if on_the_line:
            self._end_lap(car, now - self._started)

    def _end_lap(self, car: _Car, since_start: float) -> None:
        seconds, car.lap_began = since_start - car.lap_began, since_start
        car.lap_times.append(seconds)
        car.laps += 1
        car.score += _LAP_SCORE
        self._send(car.id, encode_message(LapTime(car.laps, seconds)))
        if car.laps == self._laps:
            self._finishers.append(car)
            self._still_racing -= 1
            place = len(self._finishers)
            car.finished, car.behind = True, place
            car.score += _PODIUM_SCORES.get(place, 0)
            self._left = min(self._left, _GRACE_AFTER_WINNER)


def _in_field(position: complex) -> complex:
    x, y = position.real, position.imag
    return complex(max(0, min(x, FIELD_SIZE)), max(0, min(y, FIELD_SIZE)))
