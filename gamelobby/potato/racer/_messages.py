"""What the racer tells a player who has a session, once and reliably."""

import struct

import attrs

from gamelobby.errors import MalformedDatagram
from gamelobby.text import display

_BRIEFING, _LAP_TIME, _RESULTS = b"\x01", b"\x02", b"\x03"
_LAPS = struct.Struct("<B")
_LAP = struct.Struct("<BI")
_RESULT = struct.Struct("<I32sBIIH")


@attrs.frozen
class Briefing:
    """The first message of a race, sent as the player's car is put on the grid."""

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


Message = Briefing | LapTime | Results


def encode_message(message: Message) -> bytes:
    """Return a message's bytes."""
    match message:
        case Briefing(laps):
            return _BRIEFING + _LAPS.pack(laps)
        case LapTime(lap, seconds):
            return _LAP_TIME + _LAP.pack(lap, _milliseconds(seconds))
        case Results(places):
            return _RESULTS + b"".join(map(_encode_result, places))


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
