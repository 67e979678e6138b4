"""What the racer puts in CONTROLLER and GAMESTATE."""

import math
import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import attrs

from gamelobby.errors import MalformedDatagram

CONTROLS = struct.Struct("<Hbb")
_HEADER = struct.Struct("<HBHB")
_CAR = struct.Struct("<IHHBBBBBH")

MAX_CARS = 16
FIELD_SIZE = 8000
#: A countdown that has more than this left is still waiting for players.
COUNTDOWN_SECONDS = 2
#: What a pedal or the wheel sends when it is at its limit.
FULL = 127
_STATE_BYTES = 253
# A position travels in eighths of a unit, and a heading in 256ths of a turn.
_EIGHTHS = 8.0
_PER_RADIAN = 256 / math.tau


def is_newer(number: int, than: int) -> bool:
    """Compare counters that wrap at 16 bits."""
    return 0 < (number - than) & 0xFFFF < 0x8000


class Phase(IntEnum):
    """The parts of a round, in order. The countdown includes the wait for players."""

    COUNTDOWN = 0
    RACING = 1
    RESULTS = 2


@attrs.frozen
class Controls:
    """A player's input. *throttle* and *steering* run from -1 to 1."""

    #: This goes up with each change, so that late input can be told from new.
    number: int
    throttle: float
    #: Positive turns clockwise on screen.
    steering: float

    def encode(self) -> bytes:
        """Return the data for :meth:`.Player.control`."""
        pedal, wheel = (
            round(FULL * max(-1, min(x, 1))) for x in (self.throttle, self.steering)
        )
        return CONTROLS.pack(self.number & 0xFFFF, pedal, wheel)


@attrs.frozen
class Car:
    """One car in a :class:`State`."""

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
    #: Its place in the race, from 1.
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
        """Read a GAMESTATE, or raise ``MalformedDatagram`` if it is not a racer's."""
        try:
            number, phase, tenths, count = _HEADER.unpack_from(data)
            rows = [
                _CAR.unpack_from(data, _HEADER.size + n * _CAR.size)
                for n in range(count or 1)
            ]
            cars = tuple(
                Car(
                    id,
                    complex(x, y) / _EIGHTHS,
                    turn / _PER_RADIAN,
                    2 * (speed - 50),
                    *rest,
                )
                for id, x, y, turn, speed, *rest in rows
            )
            return cls(number, Phase(phase), tenths / 10, cars)
        except (struct.error, ValueError):
            raise MalformedDatagram("it is not a racer's state") from None


def pack_views(
    number: int, phase: Phase, seconds: float, ranked: Sequence[Any]
) -> dict[int, bytes]:
    """
    Return each player's state, by id. *ranked* holds the cars, the leader first.

    This is much of a room's cost. So each car is packed once, by plain arithmetic,
    and each state is made from the one before.
    """
    pack, floor = _CAR.pack, math.floor
    cars = [
        pack(
            car.id & 0xFFFFFFFF,
            floor(car.position.real * _EIGHTHS + 0.5),
            floor(car.position.imag * _EIGHTHS + 0.5),
            floor(car.heading * _PER_RADIAN + 0.5) & 0xFF,
            floor(car.speed * 0.5 + 50.5),
            car.laps,
            car.checkpoint,
            place if place < 0xFF else 0xFF,
            car.score,
        )
        for place, car in enumerate(ranked, 1)
    ]
    shown, tenths = cars[:MAX_CARS], max(0, min(math.ceil(seconds * 10), 0xFFFF))
    header = _HEADER.pack(number & 0xFFFF, phase, tenths, len(shown))
    padding = bytes(_STATE_BYTES - _HEADER.size - len(shown) * _CAR.size)
    parts, views = [header, *shown, padding], {}
    for place, car in enumerate(ranked, 1):
        # The last player's car leaves the front, for the slot that this one vacates.
        if place <= MAX_CARS:
            parts[place] = parts[1]
        parts[1] = cars[place - 1]
        views[car.id] = b"".join(parts)
    return views
