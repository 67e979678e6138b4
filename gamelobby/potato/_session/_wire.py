"""
The bytes of a session's datagrams.

A datagram is a kind, a token, a counter, and a sealed row of *chunks*. The segments
among the chunks carry one stream in each direction, which is a row of records.
"""

import struct
from collections.abc import Iterator

import attrs

from gamelobby.errors import MalformedDatagram

# Each direction has its own kinds, so two servers cannot be set talking.
FROM_CLIENT, FROM_SERVER, UNKNOWN_TOKEN, CHALLENGE, ANSWER, WELCOME = range(0x80, 0x86)
TOKEN_BYTES = 8
TOKEN, COUNTER = slice(1, 9), slice(9, 17)
# The nonce is the counter, after as much of the token as makes up twelve bytes.
NONCE = slice(5, 17)
# Where the sealed part begins, and what a datagram has besides its chunks.
SEALED = COUNTER.stop
OVERHEAD = SEALED + 16
# This fits in the smallest packet that IPv6 allows, with room for a tunnel.
MAX_DATAGRAM = 1200
MAX_PAYLOAD = MAX_DATAGRAM - OVERHEAD
MAX_SEGMENT = 1024

ACK, SEGMENT, PING, PONG, PIECE = range(1, 6)
_ACK = struct.Struct("!BII")
_SEGMENT = struct.Struct("!BIH")
_PING = struct.Struct("!BQ")
_PONG = struct.Struct("!BQH")
PIECE_HEAD = struct.Struct("!BHIBB")
_MAX_PIECES = 4

# In the stream, each record follows its length.
RECORD_LENGTH = struct.Struct("!H")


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


def checked(datagram: bytes) -> bytes:
    """Return *datagram*, if a session's may have its length."""
    if not OVERHEAD < len(datagram) <= MAX_DATAGRAM:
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


def decode_chunks(payload: bytes) -> list[Chunk]:
    """Return the chunks in a datagram's payload, or raise ``MalformedDatagram``."""
    try:
        return list(_chunks(payload))
    except struct.error:
        raise MalformedDatagram("a chunk is cut short") from None


def _chunks(payload: bytes) -> Iterator[Chunk]:
    at = 0
    while at < len(payload):
        if (kind := payload[at]) == ACK:
            yield Ack(*_ACK.unpack_from(payload, at)[1:])
            at += _ACK.size
        elif kind == PING:
            yield Ping(*_PING.unpack_from(payload, at)[1:])
            at += _PING.size
        elif kind == PONG:
            yield Pong(*_PONG.unpack_from(payload, at)[1:])
            at += _PONG.size
        elif kind == SEGMENT:
            _, number, size = _SEGMENT.unpack_from(payload, at)
            at += _SEGMENT.size + size
            if not 0 < size <= MAX_SEGMENT or at > len(payload):
                raise MalformedDatagram("a segment's length is wrong")
            yield Segment(number, payload[at - size : at])
        elif kind == PIECE:
            _, round, number, index, pieces = PIECE_HEAD.unpack_from(payload, at)
            if not index < pieces <= _MAX_PIECES:
                raise MalformedDatagram("a piece's index is wrong")
            yield Piece(round, number, index, pieces, payload[at + PIECE_HEAD.size :])
            return
        else:
            raise MalformedDatagram("a chunk's kind is unknown")
