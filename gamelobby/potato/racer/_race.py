"""The racer's rules."""

import cmath
import itertools
from collections.abc import Iterator

import attrs
from twisted.plugin import IPlugin
from zope.interface import implementer

from gamelobby.levels import Level
from gamelobby.potato._world import IMatch, IWorld
from gamelobby.potato.racer import _wire as wire
from gamelobby.potato.racer._track import Track
from gamelobby.potato.racer._wire import Controls, Phase

# Distances are in the track's units, and times in seconds.
_ACCELERATION = 320
_DRAG = 1.0
_GRASS_DRAG = 3.5
_REVERSE_SPEED = 80
_TURN_RATE = 3.6
_FULL_TURN_SPEED = 80
# Of a checkpoint, in road widths. More than a half, which allows for corners.
_REACH = 0.75

_COUNTDOWN = 2
_TIME_LIMIT_EACH_LAP = 60
_GRACE_AFTER_WINNER = 15
_RESULTS = 3
# After this long without fresh input, the car coasts and any number is taken.
_STALE_INPUT = 1
_COASTING = Controls(0, 0, 0)

_CHECKPOINT_SCORE = 1
_LAP_SCORE = 10
_PODIUM_SCORES = (50, 30, 20)


@attrs.define
class _Car:
    position: complex
    heading: float
    speed: float = 0
    passed: int = 0
    score: int = 0
    finished_as: int = 0
    controls: Controls = _COASTING
    input_age: float = _STALE_INPUT


@implementer(IMatch)
class Race:
    def __init__(self, track: Track, numbers: Iterator[int]) -> None:
        self.finished = False
        self._track = track
        self._numbers = numbers
        self._number = 0
        self._cars: dict[int, _Car] = {}
        self._phase = Phase.COUNTDOWN
        self._left: float = _COUNTDOWN
        self._joined = self._finishers = 0
        self._standings: dict[int, bytes] = {}

    def join(self, player: int, nick: str) -> None:
        start, before = self._track.points[0], self._track.points[-1]
        forward = (start - before) / abs(start - before)
        row, side = divmod(self._joined % wire.MAX_CARS, 2)
        offset = complex(-20 - 26 * row, (side - 0.5) * self._track.width / 2)
        self._cars[player] = _Car(
            _in_field(start + offset * forward), cmath.phase(forward)
        )
        self._joined += 1

    def leave(self, player: int) -> None:
        del self._cars[player]

    def control(self, player: int, data: bytes, count: int) -> None:
        car, controls = self._cars[player], Controls.decode(data)
        late = wire.is_newer(car.controls.number, controls.number)
        if not late or car.input_age >= _STALE_INPUT:
            car.controls, car.input_age = controls, 0

    def step(self, seconds: float) -> None:
        self._number = next(self._numbers)
        self._standings = {}
        self._left -= seconds
        if self._phase is not Phase.COUNTDOWN:
            for car in self._cars.values():
                self._drive(car, seconds)
        all_home = all(car.finished_as for car in self._cars.values())
        if self._phase is Phase.RACING and all_home:
            self._left = 0
        if self._left > 0:
            return
        if self._phase is Phase.COUNTDOWN:
            self._phase = Phase.RACING
            self._left = _TIME_LIMIT_EACH_LAP * self._track.laps
        elif self._phase is Phase.RACING:
            self._phase, self._left = Phase.RESULTS, _RESULTS
        else:
            self.finished = True

    def view(self, player: int) -> bytes:
        if player not in self._standings:
            self._rank()
        others = (car for id, car in self._standings.items() if id != player)
        cars = [self._standings[player], *itertools.islice(others, wire.MAX_CARS - 1)]
        return wire.pack_state(self._number, self._phase, self._left, cars)

    def _next(self, car: _Car) -> int:
        return (car.passed + 1) % len(self._track.points)

    def _drive(self, car: _Car, seconds: float) -> None:
        racing = self._phase is Phase.RACING and not car.finished_as
        driven = racing and car.input_age < _STALE_INPUT
        controls = car.controls if driven else _COASTING
        car.input_age += seconds
        on_road = self._track.on_road(car.position, self._next(car))
        # Drag is applied so that even a long step cannot overshoot.
        slowing = 1 + (_DRAG if on_road else _GRASS_DRAG) * seconds
        speed = (car.speed + controls.throttle * _ACCELERATION * seconds) / slowing
        car.speed = max(speed, -_REVERSE_SPEED)
        grip = max(-1, min(car.speed / _FULL_TURN_SPEED, 1))
        car.heading += controls.steering * grip * _TURN_RATE * seconds
        travel = cmath.rect(car.speed * seconds, car.heading)
        car.position = _in_field(car.position + travel)
        if racing and self._to_go(car) <= _REACH * self._track.width:
            self._pass_checkpoint(car)

    def _to_go(self, car: _Car) -> float:
        return abs(car.position - self._track.points[self._next(car)])

    def _pass_checkpoint(self, car: _Car) -> None:
        car.passed += 1
        laps, into_lap = divmod(car.passed, len(self._track.points))
        car.score += _CHECKPOINT_SCORE + (0 if into_lap else _LAP_SCORE)
        if laps == self._track.laps:
            car.score += sum(_PODIUM_SCORES[self._finishers : self._finishers + 1])
            car.finished_as = self._finishers = self._finishers + 1
            self._left = min(self._left, _GRACE_AFTER_WINNER)

    def _rank(self) -> None:
        def behind(id: int) -> tuple[int, float]:
            car = self._cars[id]
            return -car.passed, car.finished_as or self._to_go(car)

        self._standings = {}
        for place, id in enumerate(sorted(self._cars, key=behind), 1):
            car = self._cars[id]
            laps = car.passed // len(self._track.points)
            self._standings[id] = wire.pack_car(
                wire.Car(
                    id,
                    car.position,
                    car.heading,
                    car.speed,
                    laps,
                    self._next(car),
                    place,
                    car.score,
                )
            )


def _in_field(position: complex) -> complex:
    x, y = position.real, position.imag
    return complex(max(0, min(x, wire.FIELD_SIZE)), max(0, min(y, wire.FIELD_SIZE)))


@implementer(IPlugin, IWorld)
class Racer:
    """The world. A level needs only a ``track.toml``."""

    name = "racer"
    game: str | None = None

    def __init__(self) -> None:
        # States are numbered across rounds, so a late one is never taken for new.
        self._numbers = itertools.count(1)

    def load(self, level: Level) -> Track:
        return Track.load(level)

    def start(self, loaded: Track) -> IMatch:
        return Race(loaded, self._numbers)
