"""A driver for bots."""

import cmath

from gamelobby.potato.racer._track import Track
from gamelobby.potato.racer._wire import Controls, State


def drive(track: Track, state: State, pace: float = 1) -> Controls:
    """Steer the first car at its next checkpoint, easing off to turn."""
    car = state.cars[0]
    target = track.points[car.checkpoint % len(track.points)]
    off_course = cmath.phase((target - car.position) / cmath.rect(1, car.heading))
    wanted_speed = 320 * pace / (1 + 2.5 * abs(off_course))
    return Controls(
        state.number, 1 if car.speed < wanted_speed else -0.5, 3 * off_course
    )
