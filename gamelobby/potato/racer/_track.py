"""A track, as read from a level's ``track.toml``."""

import math
import tomllib
from typing import Any

import attrs

from gamelobby.errors import LevelError
from gamelobby.levels import Level
from gamelobby.potato.racer._wire import FIELD_SIZE

TRACK_FILE = "track.toml"
MAX_LAPS = 99
_MAX_FILE_BYTES = 64 * 1024
# A car that is off the road is measured against every segment, so they are limited.
_MAX_POINTS = 100


@attrs.frozen
class Track:
    """A closed road of one width, which is driven in the order of its points."""

    title: str
    laps: int
    width: float
    #: The centre line, as ``x + yj``. Each point is a checkpoint.
    points: tuple[complex, ...]

    @classmethod
    def load(cls, level: Level) -> "Track":
        """Read a level's track, or raise ``LevelError`` if it has no valid one."""
        raw = level.read(TRACK_FILE, max_size=_MAX_FILE_BYTES)
        try:
            document = tomllib.loads(raw.decode("utf-8-sig"))
            return _track(
                {key.lower(): value for key, value in document.items()}, level.name
            )
        except UnicodeDecodeError:
            raise LevelError(f"{TRACK_FILE}: save this file as UTF-8") from None
        except (ValueError, RecursionError) as error:
            raise LevelError(f"{TRACK_FILE}: {error}") from None


def margin(track: Track, position: complex, near: int) -> float:
    """
    Return a distance that a car can go without crossing the edge of the road.

    It is negative on the grass. The search starts at the checkpoint *near*.
    """
    points, widest = track.points, -math.inf
    # These indices run backward through zero, and so once round the track.
    for index in range(near % len(points), near % len(points) - len(points), -1):
        start = points[index - 1]
        segment, offset = points[index] - start, position - start
        along = (offset / segment).real
        if along > 0:
            offset -= segment if along > 1 else segment * along
        inside = track.width / 2 - abs(offset)
        if inside >= 0:
            return inside
        if inside > widest:
            widest = inside
    return widest


def _within(value: object, low: float, high: float) -> bool:
    return isinstance(value, int | float) and value is not True and low <= value <= high


def _track(fields: dict[str, Any], name: str) -> Track:
    if unknown := fields.keys() - attrs.fields_dict(Track).keys():
        raise ValueError(f"unknown key {min(unknown)!r}")
    laps, width = fields.get("laps", 3), fields.get("width", 80)
    if type(laps) is not int or not _within(laps, 1, MAX_LAPS):
        raise ValueError(f"laps must be a whole number from 1 to {MAX_LAPS}")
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
