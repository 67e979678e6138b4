"""A track, as read from a level's ``track.toml``."""

import tomllib
from typing import Any

import attrs

from gamelobby.errors import LevelError
from gamelobby.levels import Level
from gamelobby.potato.racer._wire import FIELD_SIZE

FILE_NAME = "track.toml"
_MAX_FILE_BYTES = 64 * 1024
# A car that is off the road is measured against every segment on each step.
_MAX_POINTS = 100


@attrs.frozen
class Track:
    title: str
    laps: int
    width: float
    #: The centre line, as ``x + yj``. Each point is a checkpoint.
    points: tuple[complex, ...]

    @classmethod
    def load(cls, level: Level) -> "Track":
        """:raises LevelError: If the level has no valid track."""
        raw = level.read(FILE_NAME, max_size=_MAX_FILE_BYTES)
        try:
            document = tomllib.loads(raw.decode("utf-8-sig"))
            return _track(
                {key.lower(): value for key, value in document.items()}, level.name
            )
        except UnicodeDecodeError:
            raise LevelError(f"{FILE_NAME}: save this file as UTF-8") from None
        except (ValueError, RecursionError) as error:
            raise LevelError(f"{FILE_NAME}: {error}") from None

    def on_road(self, position: complex, near: int = 0) -> bool:
        """*near* is a hint: the checkpoint that is probably next."""
        count = len(self.points)
        for index in range(near - 1, near - 1 + count):
            start, end = self.points[(index - 1) % count], self.points[index % count]
            along = min(1, max(0, ((position - start) / (end - start)).real))
            if abs(start + along * (end - start) - position) <= self.width / 2:
                return True
        return False


def _within(value: object, low: float, high: float) -> bool:
    return isinstance(value, int | float) and value is not True and low <= value <= high


def _track(fields: dict[str, Any], name: str) -> Track:
    if unknown := fields.keys() - attrs.fields_dict(Track).keys():
        raise ValueError(f"unknown key {min(unknown)!r}")
    laps, width = fields.get("laps", 3), fields.get("width", 80)
    if type(laps) is not int or not _within(laps, 1, 99):
        raise ValueError("laps must be a whole number from 1 to 99")
    if not _within(width, 20, 1000):
        raise ValueError("width must be a number from 20 to 1000")
    pairs = fields.get("points")
    if not isinstance(pairs, list) or not 3 <= len(pairs) <= _MAX_POINTS:
        raise ValueError(f"points must list from 3 to {_MAX_POINTS} pairs [x, y]")
    for number, pair in enumerate(pairs, 1):
        valid = isinstance(pair, list) and len(pair) == 2
        if not valid or not all(_within(each, 0, FIELD_SIZE) for each in pair):
            raise ValueError(f"point {number} is not [x, y] within 0 to {FIELD_SIZE}")
    points = [complex(x, y) for x, y in pairs]
    # Closing the loop by repeating the first point is a natural thing to do.
    distinct = [p for n, p in enumerate(points) if p != points[(n + 1) % len(points)]]
    if len(distinct) < 3:
        raise ValueError("points must hold at least 3 different places")
    return Track(str(fields.get("title", name)), laps, width, tuple(distinct))
