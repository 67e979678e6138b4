"""What the racer tells a player who has a session, once and reliably."""

import struct

import attrs

from gamelobby.errors import MalformedDatagram
from gamelobby.potato.racer._track import Track
from gamelobby.text import display

_BRIEFING, _LAP_TIME, _RESULTS, _TRACK = b"\x01", b"\x02", b"\x03", b"\x04"
_LAPS = struct.Struct("<B")
_LAP = struct.Struct("<BI")
_RESULT = struct.Struct("<I32sBIIH")
_TITLE_BYTES = 64
_ROAD = struct.Struct(f"<{_TITLE_BYTES}sBf")
_POINT = struct.Struct("<ff")


@attrs.frozen
class Briefing:
    """A race begins for the player, whose car is put on the grid."""

    #: The laps of this race. The operator may have chosen other than the track's.
    laps: int


@attrs.frozen
class LapTime:
    """The player has completed a lap."""

    #: The lap's number, from 1.
    lap: int
    seconds: float


@attrs.frozen
class Result:
    """How one player's race ended."""

    #: The player's id.
    id: int
    nick: str
    #: Laps completed.
    laps: int
    #: The time from the start to the finish, or ``None`` if the car did not finish.
    seconds: float | None
    #: The quickest lap's time, or ``None`` if no lap was completed.
    best_lap: float | None
    score: int


@attrs.frozen
class Results:
    """The last message of a race."""

    #: Up to 16 players, the winner first. One who finished and then left is kept.
    places: tuple[Result, ...]


# The track is sent too, so that a browser needs neither the level nor a TOML parser.
Message = Briefing | LapTime | Results | Track


def encode_message(message: Message) -> bytes:
    """Return a message's bytes."""
    match message:
        case Briefing(laps):
            return _BRIEFING + _LAPS.pack(laps)
        case LapTime(lap, seconds):
            return _LAP_TIME + _LAP.pack(lap, _milliseconds(seconds))
        case Results(places):
            return _RESULTS + b"".join(map(_encode_result, places))
        case Track(title, laps, width, points):
            # Decoding drops a character that the cut has split.
            short = title.encode()[:_TITLE_BYTES].decode(errors="ignore").encode()
            line = b"".join(_POINT.pack(each.real, each.imag) for each in points)
            return _TRACK + _ROAD.pack(short, laps, width) + line


def decode_message(data: bytes) -> Message:
    """Read what ``on_message`` is given, or raise ``MalformedDatagram``."""
    kind, body = data[:1], data[1:]
    try:
        if kind == _BRIEFING:
            return Briefing(*_LAPS.unpack(body))
        if kind == _LAP_TIME:
            lap, milliseconds = _LAP.unpack(body)
            return LapTime(lap, milliseconds / 1000)
        if kind == _RESULTS:
            rows = _RESULT.iter_unpack(body)
            return Results(tuple(_decode_result(*row) for row in rows))
        if kind == _TRACK:
            title, laps, width = _ROAD.unpack_from(body)
            points = tuple(complex(*p) for p in _POINT.iter_unpack(body[_ROAD.size :]))
            return Track(display(title.rstrip(b"\0")), laps, width, points)
    except struct.error:
        pass
    raise MalformedDatagram("it is not a racer's message")


def _milliseconds(seconds: float | None) -> int:
    return round((seconds or 0) * 1000)


def _encode_result(result: Result) -> bytes:
    return _RESULT.pack(
        result.id & 0xFFFFFFFF,
        result.nick.encode(),
        result.laps,
        _milliseconds(result.seconds),
        _milliseconds(result.best_lap),
        result.score,
    )


def _decode_result(
    id: int, nick: bytes, laps: int, total: int, best: int, score: int
) -> Result:
    name = display(nick.rstrip(b"\0"))
    return Result(id, name, laps, total / 1000 or None, best / 1000 or None, score)
