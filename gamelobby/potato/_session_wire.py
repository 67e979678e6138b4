"""
The bytes of a session, as docs/sessions.rst lays them out.

A datagram is a command, a token and then *chunks*. The segments among the chunks
carry one stream in each direction, and a stream is a row of *records*.
"""

import struct
from collections.abc import Iterator

import attrs

from gamelobby.errors import MalformedDatagram
from gamelobby.potato import _wire as wire

# Each direction has its own command, so two servers cannot be set talking.
FROM_CLIENT, FROM_SERVER, UNKNOWN_TOKEN = 0x80, 0x81, 0x82
TOKEN_BYTES = 8
TOKEN = slice(1, 1 + TOKEN_BYTES)
HEAD_BYTES = TOKEN.stop
# This fits in the smallest packet that IPv6 allows, with room for a tunnel.
MAX_DATAGRAM = 1200
MAX_MESSAGE = 16 * 1024
MAX_STATE = 4096
# An input is its argument count, and then its data.
MAX_INPUT = 1 + wire.DATA_BYTES
MAX_SEGMENT = 1024
ROUNDS = 0x10000

ACK, SEGMENT, PING, PONG, PIECE = range(1, 6)
_ACK = struct.Struct("!BII")
_SEGMENT = struct.Struct("!BIH")
_PING = struct.Struct("!BQ")
_PONG = struct.Struct("!BQH")
PIECE_HEAD = struct.Struct("!BHIBB")
MAX_PIECE = MAX_DATAGRAM - HEAD_BYTES - PIECE_HEAD.size
_MAX_PIECES = 4

RECORD_HEAD = struct.Struct("!BH")
_MESSAGE = 0x50
_NEW_ROUND = struct.Struct("!H32s")
_LOADED = struct.Struct("!H")


@attrs.frozen
class Ack:
    """All segments before *next* have arrived, and ``next + n`` if bit n is set."""

    next: int
    bits: int


@attrs.frozen
class Segment:
    """A numbered part of the stream."""

    number: int
    data: bytes


@attrs.frozen
class Ping:
    value: int


@attrs.frozen
class Pong:
    value: int
    # The milliseconds for which the answer waited for a datagram to ride in.
    held: int


@attrs.frozen
class Piece:
    """A part of a state or an input. It runs to the end of its datagram."""

    round: int
    number: int
    index: int
    pieces: int
    data: bytes


Chunk = Ack | Segment | Ping | Pong | Piece


@attrs.frozen
class Message:
    """What ``send`` was given."""

    data: bytes


@attrs.frozen
class NewRound:
    """A session's LEVEL."""

    round: int
    sha256: str
    level: wire.Level


@attrs.frozen
class Loaded:
    """A session's READY."""

    round: int


Record = Message | NewRound | Loaded | wire.Join | wire.Part | wire.Quit


def checked(datagram: bytes) -> bytes:
    """Return *datagram*, if a session's may have its length."""
    if not HEAD_BYTES < len(datagram) <= MAX_DATAGRAM:
        raise MalformedDatagram("it is too short or too long for a session")
    return datagram


def unknown_token(datagram: bytes) -> bytes:
    """Return the refusal of a datagram's token, which is shorter than the datagram."""
    return bytes([UNKNOWN_TOKEN]) + datagram[TOKEN]


def encode_chunk(chunk: Chunk) -> bytes:
    match chunk:
        case Ack(next, bits):
            return _ACK.pack(ACK, next, bits)
        case Segment(number, data):
            return _SEGMENT.pack(SEGMENT, number, len(data)) + data
        case Ping(value):
            return _PING.pack(PING, value)
        case Pong(value, held):
            return _PONG.pack(PONG, value, held)
        case Piece(round, number, index, pieces, data):
            return PIECE_HEAD.pack(PIECE, round, number, index, pieces) + data


def decode_chunks(datagram: bytes) -> list[Chunk]:
    """Return all of a datagram's chunks, or raise ``MalformedDatagram``."""
    try:
        return list(_chunks(checked(datagram)))
    except struct.error:
        raise MalformedDatagram("a chunk is cut short") from None


def _chunks(datagram: bytes) -> Iterator[Chunk]:
    at = HEAD_BYTES
    while at < len(datagram):
        if (kind := datagram[at]) == ACK:
            yield Ack(*_ACK.unpack_from(datagram, at)[1:])
            at += _ACK.size
        elif kind == PING:
            yield Ping(*_PING.unpack_from(datagram, at)[1:])
            at += _PING.size
        elif kind == PONG:
            yield Pong(*_PONG.unpack_from(datagram, at)[1:])
            at += _PONG.size
        elif kind == SEGMENT:
            _, number, size = _SEGMENT.unpack_from(datagram, at)
            at += _SEGMENT.size + size
            if not 0 < size <= MAX_SEGMENT or at > len(datagram):
                raise MalformedDatagram("a segment's length is wrong")
            yield Segment(number, datagram[at - size : at])
        elif kind == PIECE:
            _, round, number, index, pieces = PIECE_HEAD.unpack_from(datagram, at)
            if not index < pieces <= _MAX_PIECES:
                raise MalformedDatagram("a piece's index is wrong")
            yield Piece(round, number, index, pieces, datagram[at + PIECE_HEAD.size :])
            return
        else:
            raise MalformedDatagram("a chunk's kind is unknown")


def message(data: bytes) -> Message:
    """Return the record for what an author sends, or raise if it cannot be sent."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"a message must be bytes, not {type(data).__name__}")
    if len(data := bytes(data)) > MAX_MESSAGE:
        raise ValueError(f"{len(data)} bytes do not fit in a message's {MAX_MESSAGE}")
    return Message(data)


def encode_record(record: Record) -> bytes:
    kind: int
    match record:
        case Message(data):
            kind, body = _MESSAGE, data
        case NewRound(round, sha256, level):
            start = _NEW_ROUND.pack(round, bytes.fromhex(sha256))
            kind, body = wire.Command.LEVEL, start + wire.arguments_of(level)[1]
        case Loaded(round):
            kind, body = wire.Command.READY, _LOADED.pack(round)
        case _:
            kind, body = wire.command_of(record), wire.arguments_of(record)[1]
    return RECORD_HEAD.pack(kind, len(body)) + body


def decode_record(kind: int, body: bytes) -> Record:
    if kind == _MESSAGE:
        return Message(body)
    if kind == wire.Command.READY and len(body) == _LOADED.size:
        return Loaded(*_LOADED.unpack(body))
    if kind == wire.Command.LEVEL and len(body) >= _NEW_ROUND.size:
        round, digest = _NEW_ROUND.unpack_from(body)
        level = wire.parse(kind, body[_NEW_ROUND.size :])
        assert isinstance(level, wire.Level)
        return NewRound(round, digest.hex(), level)
    if isinstance(said := wire.parse(kind, body), wire.Join | wire.Part | wire.Quit):
        return said
    raise MalformedDatagram("a record's kind or length is wrong")
