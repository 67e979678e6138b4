"""Potato's frame: a command, a count, 253 bytes of data and a checksum."""

import struct
import zlib
from enum import IntEnum

import attrs

from gamelobby.errors import MalformedDatagram
from gamelobby.text import cut

DEFAULT_PORT = 28080
FRAME_BYTES = 256
DATA_BYTES = 253
NICK_BYTES = 32
#: Give this as the ``room`` to open a private one.
NEW_PRIVATE_ROOM = "*"
# The places of the count and the data in a frame.
COUNT, DATA = 1, slice(2, -1)


class Command(IntEnum):
    PING = 0x01
    PONG = 0x02
    CONNECT = 0x10
    READY = 0x11
    QUIT = 0x12
    LEVEL = 0x20
    ACCEPT = 0x21
    JOIN = 0x22
    PART = 0x23
    CONTROLLER = 0x30
    GAMESTATE = 0x40


@attrs.frozen
class Opaque:
    """Data that may hold any bytes. It arrives padded with zeros."""

    data: bytes
    count: int = 1


@attrs.frozen
class Ping(Opaque):
    pass


@attrs.frozen
class Pong(Opaque):
    pass


@attrs.frozen
class Controller(Opaque):
    pass


@attrs.frozen
class GameState(Opaque):
    pass


@attrs.frozen
class Connect:
    """A request to join. A client that follows only the document gives a nick."""

    nick: str
    # Whether it asks for a session, inside which the real request will travel.
    secure: bool = False
    room: str = ""
    options: tuple[tuple[str, str], ...] = ()


@attrs.frozen
class Ready:
    nick: str
    level: str = ""


@attrs.frozen
class Quit:
    reason: str = ""


@attrs.frozen
class Level:
    name: str
    # The archive's URL or the HTTP port, if the archive is not at the usual place.
    where: str = ""


@attrs.frozen
class Accept:
    nick: str
    id: int
    # The room's code, for a client that named a room.
    room: str = ""


@attrs.frozen
class Join:
    nick: str
    id: int


@attrs.frozen
class Part:
    id: int


Message = Opaque | Connect | Ready | Quit | Level | Accept | Join | Part

_OPAQUE: dict[int, type[Opaque]] = {
    Command.PING.value: Ping,
    Command.PONG.value: Pong,
    Command.CONTROLLER.value: Controller,
    Command.GAMESTATE.value: GameState,
}
_COMMANDS: dict[type, int] = {kind: command for command, kind in _OPAQUE.items()} | {
    Connect: Command.CONNECT,
    Ready: Command.READY,
    Quit: Command.QUIT,
    Level: Command.LEVEL,
    Accept: Command.ACCEPT,
    Join: Command.JOIN,
    Part: Command.PART,
}
_START = struct.Struct(f"BB{DATA_BYTES}s")
_BYTES = [bytes([value]) for value in range(256)]


def checksum(start: bytes) -> int:
    """Return the sum of a frame's first 255 bytes, modulo 256."""
    # Adler-32's low half is one more than the sum, and much faster than sum().
    return (zlib.adler32(start) - 1) & 0xFF


def seal(start: bytes) -> bytes:
    """Make a frame of its first 255 bytes."""
    return start + _BYTES[checksum(start)]


def _id(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise MalformedDatagram("its id is not a number")
    return int(text)


def checked(frame: bytes, verify: bool = True) -> bytes:
    """Return *frame*, if it is a whole one."""
    if len(frame) != FRAME_BYTES:
        raise MalformedDatagram(f"it is not {FRAME_BYTES} bytes long")
    if verify and checksum(frame[:-1]) != frame[-1]:
        raise MalformedDatagram("its checksum is wrong")
    return frame


def decode(frame: bytes, verify: bool = True) -> Message:
    checked(frame, verify)
    if opaque := _OPAQUE.get(frame[0]):
        return opaque(frame[DATA], frame[COUNT])
    return parse(frame[0], frame[DATA])


def parse(command: int, data: bytes) -> Message:
    """Return the message of a command whose *data* is text between zeros."""
    text = data.rstrip(b"\0").decode("utf-8", "replace")
    first, second, *rest = f"{text}\0".split("\0")
    match command:
        case Command.CONNECT:
            named = _named([second, *rest])
            return Connect(
                first,
                ":secure" in named,
                named.get(":room", ""),
                tuple(pair for pair in named.items() if pair[0][0] != ":"),
            )
        case Command.READY:
            return Ready(first, second)
        case Command.QUIT:
            return Quit(first)
        case Command.LEVEL:
            return Level(first, second)
        case Command.ACCEPT:
            return Accept(first, _id(second), _named(rest).get(":room", ""))
        case Command.JOIN:
            return Join(first, _id(second))
        case Command.PART:
            return Part(_id(first))
        case _:
            raise MalformedDatagram("its command is unknown")


def _named(arguments: list[str]) -> dict[str, str]:
    """Return the arguments of the form KEY=VALUE. Any others are surplus."""
    parts = (argument.partition("=") for argument in arguments)
    return {key: value for key, equals, value in parts if key and equals}


def frame(command: int, count: int, data: bytes) -> bytes:
    """:raises ValueError: If *data* does not fit. It is never cut."""
    if len(data) > DATA_BYTES:
        raise ValueError(f"{len(data)} bytes do not fit in a frame's {DATA_BYTES}")
    return seal(_START.pack(command, count, data))


def pong(ping: bytes) -> bytes:
    """Answer a PING's frame. A PONG's command is one more, and so is its checksum."""
    return b"\2%b%c" % (ping[1:-1], (ping[-1] + 1) & 0xFF)


def encode(message: Message) -> bytes:
    """:raises ValueError: If it does not fit in a frame."""
    if isinstance(message, Opaque):
        return frame(_COMMANDS[type(message)], message.count, message.data)
    return frame(_COMMANDS[type(message)], *_arguments(message))


def _arguments(message: Message) -> tuple[int, bytes]:
    """Return how many text arguments a message has, and those between zeros."""
    values: list[object]
    match message:
        case Connect(nick, secure, room, options):
            pairs = [(":secure", "1" if secure else ""), (":room", room), *options]
            values = [nick, *("=".join(pair) for pair in pairs if pair[1])]
        case Accept(nick, id, room):
            values = [nick, id, room and f":room={room}"]
        case _:
            values = list(attrs.astuple(message))
    arguments = [str(value).replace("\0", " ") for value in values]
    if not arguments[-1]:
        arguments.pop()
    return len(arguments), "\0".join(arguments).encode("utf-8", "replace")


def shortened(text: str, size: int) -> str:
    """Return as much of *text* as fits in *size* bytes."""
    return cut(text.encode("utf-8", "replace"), size).decode()
