"""Potato's frame: a command, a count, 253 bytes of data and a checksum."""

import struct
import zlib
from enum import IntEnum

import attrs

from gamelobby.errors import MalformedDatagram

DEFAULT_PORT = 28080
FRAME_BYTES = 256
DATA_BYTES = 253
# Where they are in a frame, after its command.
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
    nick: str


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
    # The archive's URL or the HTTP port, if it is not at the usual place.
    where: str = ""


@attrs.frozen
class Accept:
    nick: str
    id: int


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
    first, second, *_ = (frame[DATA] + b"\0").decode("utf-8", "replace").split("\0", 2)
    match frame[0]:
        case Command.CONNECT:
            return Connect(first)
        case Command.READY:
            return Ready(first, second)
        case Command.QUIT:
            return Quit(first)
        case Command.LEVEL:
            return Level(first, second)
        case Command.ACCEPT:
            return Accept(first, _id(second))
        case Command.JOIN:
            return Join(first, _id(second))
        case Command.PART:
            return Part(_id(first))
        case _:
            raise MalformedDatagram("its command is unknown")


def frame(command: int, count: int, data: bytes) -> bytes:
    """:raises ValueError: If *data* does not fit. It is never cut."""
    if len(data) > DATA_BYTES:
        raise ValueError(f"{len(data)} bytes do not fit in a frame's {DATA_BYTES}")
    return seal(_START.pack(command, count, data))


def pong(ping: bytes) -> bytes:
    """Answer a PING's frame. A PONG's command is one more, and so is its checksum."""
    return b"\2%b%c" % (ping[1:-1], (ping[-1] + 1) & 0xFF)


def encode(message: Message) -> bytes:
    command = _COMMANDS[type(message)]
    if isinstance(message, Opaque):
        return frame(command, message.count, message.data)
    arguments = [str(value).replace("\0", " ") for value in attrs.astuple(message)]
    if not arguments[-1]:
        arguments.pop()
    return frame(
        command, len(arguments), "\0".join(arguments).encode("utf-8", "replace")
    )
