"""What the racer puts in CONTROLLER and GAMESTATE."""

import math
import struct
from collections.abc import Sequence
from enum import IntEnum

import attrs

from gamelobby.errors import MalformedDatagram

_CONTROLS = struct.Struct("<Hbb")
_HEADER = struct.Struct("<HBHB")
_CAR = struct.Struct("<IHHBBBBBH")

MAX_CARS = 16
# Positions travel in eighths of a unit.
_FINE = 8
FIELD_SIZE = 8000


def is_newer(number: int, than: int) -> bool:
    """Compare counters that wrap at 16 bits."""
    return 0 < (number - than) & 0xFFFF < 0x8000


class Phase(IntEnum):
    COUNTDOWN = 0
    RACING = 1
    RESULTS = 2


@attrs.frozen
class Controls:
    """A player's input. *throttle* and *steering* run from -1 to 1."""

    #: Goes up by one each time, so that late input can be told from new.
    number: int
    throttle: float
    #: Positive turns clockwise on screen.
    steering: float

    def encode(self) -> bytes:
        pedal, wheel = (
            round(127 * max(-1, min(x, 1))) for x in (self.throttle, self.steering)
        )
        return _CONTROLS.pack(self.number & 0xFFFF, pedal, wheel)

    @classmethod
    def decode(cls, data: bytes) -> "Controls":
        number, pedal, wheel = _CONTROLS.unpack_from(data.ljust(_CONTROLS.size, b"\0"))
        return cls(number, max(pedal, -127) / 127, max(wheel, -127) / 127)


@attrs.frozen
class Car:
    #: The player's id.
    id: int
    #: As ``x + yj``, with y growing downward.
    position: complex
    #: In radians.
    heading: float
    speed: float
    #: Laps completed.
    laps: int
    #: The index of the point that it must pass next.
    checkpoint: int
    #: From 1.
    place: int
    score: int


@attrs.frozen
class State:
    """One player's view: that player's car, and then up to 15 of the leaders."""

    number: int
    phase: Phase
    #: Seconds until the phase ends at the latest.
    seconds: float
    cars: tuple[Car, ...]

    def follows(self, other: "State | None") -> bool:
        """Whether this is newer than *other*, rather than late or repeated."""
        return other is None or is_newer(self.number, other.number)

    @classmethod
    def decode(cls, data: bytes) -> "State":
        """:raises MalformedDatagram: If this is not the racer's state."""
        try:
            number, phase, tenths, count = _HEADER.unpack_from(data)
            rows = [
                _CAR.unpack_from(data, _HEADER.size + n * _CAR.size)
                for n in range(count or 1)
            ]
            cars = tuple(
                Car(
                    id,
                    complex(x, y) / _FINE,
                    turn * math.tau / 256,
                    2 * (speed - 50),
                    *rest,
                )
                for id, x, y, turn, speed, *rest in rows
            )
            return cls(number, Phase(phase), tenths / 10, cars)
        except (struct.error, ValueError):
            raise MalformedDatagram("it is not a racer's state") from None


def pack_car(car: Car) -> bytes:
    return _CAR.pack(
        car.id & 0xFFFFFFFF,
        round(car.position.real * _FINE),
        round(car.position.imag * _FINE),
        round(car.heading / math.tau * 256) & 0xFF,
        round(car.speed / 2) + 50,
        car.laps,
        car.checkpoint,
        min(car.place, 0xFF),
        min(car.score, 0xFFFF),
    )


def pack_state(
    number: int, phase: Phase, seconds: float, cars: Sequence[bytes]
) -> bytes:
    tenths = max(0, min(math.ceil(seconds * 10), 0xFFFF))
    return _HEADER.pack(number & 0xFFFF, phase, tenths, len(cars)) + b"".join(cars)
