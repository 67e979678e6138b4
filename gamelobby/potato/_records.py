"""
What a player and the server say to each other, over a session or a WebSocket.

A *record* arrives once and in order. It is a JSON object with a ``type``, or a message
of the game's own. *States* and *inputs* may be lost. docs/websocket.rst has them all.
"""

import struct
import zlib
from typing import Annotated

import msgspec

from gamelobby.errors import MalformedDatagram

# The first byte of whatever is not JSON.
STATE, DEFLATED_STATE, INPUT, MESSAGE = range(1, 5)

MAX_MESSAGE = 16 * 1024
MAX_RECORD = 1 + MAX_MESSAGE
# The length of the options as JSON.
MAX_OPTIONS = 4096
MAX_INPUT = 1024
# What a match's view may have, and what may be left of it once it is deflated.
MAX_VIEW = 64 * 1024
MAX_SENT_VIEW = 4096
# A state is its first byte, the server's time in seconds, and the view.
STATE_HEAD = struct.Struct("<Bd")
MAX_STATE = STATE_HEAD.size + MAX_SENT_VIEW
# The longest state or input that fits in one of a session's datagrams.
MAX_PIECE = 1158
# The number of a round goes back to 0 here.
ROUNDS = 0x10000

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
_Seconds = Annotated[float, msgspec.Meta(ge=0)]
_Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]


class _JSON(msgspec.Struct, frozen=True, tag=str.lower):
    """A record whose ``type`` is the name of its class."""


class Connect(_JSON, frozen=True):
    """A player's request for a seat. It is the first record on a link."""

    nick: str = ""
    room: str = ""
    options: dict[str, str] = {}
    ticket: str = ""
    # For how long the seat should be held after the link has failed.
    resume: _Seconds = 0
    # Whether another node sent the player here, so that it is not sent on again.
    redirected: bool = False


class Accept(_JSON, frozen=True):
    """The player has a seat."""

    id: _Count
    nick: str
    room: str = ""
    ticket: str = ""
    resume: _Seconds = 0
    encoding: str = "bytes"
    # The secret with which a WebSocket's player continues on a new connection.
    session: str = ""


class Redirect(_JSON, frozen=True):
    """The player should ask another node: at a UDP port, or at a WebSocket's URL."""

    host: str
    port: _Port
    url: str


class Level(_JSON, frozen=True):
    """A round begins. Its *name* is empty if the game has no levels."""

    round: Annotated[int, msgspec.Meta(ge=0, lt=ROUNDS)]
    name: str
    sha256: str
    # The archive's URL on a mirror, and the port of the server's own copy, if any.
    mirror: str = ""
    port: _Port = 0


class Ready(_JSON, frozen=True):
    """The player has loaded the level of a round."""

    round: _Count


class Join(_JSON, frozen=True):
    id: _Count
    nick: str


class Part(_JSON, frozen=True):
    id: _Count


class Quit(_JSON, frozen=True):
    """The last record, from either end."""

    reason: str = ""


class Ack(_JSON, frozen=True):
    """On a WebSocket: how many records have arrived. The server adds the round trip."""

    received: _Count
    rtt: _Seconds | None = None


class Resume(_JSON, frozen=True):
    """On a WebSocket: the first record on a connection that continues a link."""

    session: str
    received: _Count
    # With this, another node can say where the seat is.
    ticket: str = ""


class Message(msgspec.Struct, frozen=True):
    """What a player's or a room's ``send`` was given, once it is encoded."""

    data: bytes


_JSONRecord = (
    Connect | Accept | Redirect | Level | Ready | Join | Part | Quit | Ack | Resume
)
Record = _JSONRecord | Message
_DECODER: msgspec.json.Decoder[_JSONRecord] = msgspec.json.Decoder(_JSONRecord)


def encode(record: Record) -> bytes:
    if isinstance(record, Message):
        return bytes([MESSAGE]) + record.data
    return msgspec.json.encode(record)


def decode(data: bytes) -> Record:
    """:raises MalformedDatagram: If *data* is not a record."""
    if data and data[0] == MESSAGE:
        return Message(data[1:])
    try:
        record = _DECODER.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise MalformedDatagram("a record's type or fields are wrong") from None
    if isinstance(record, Connect) and not options_fit(record.options):
        raise MalformedDatagram(f"the options have more than {MAX_OPTIONS} bytes")
    return record


def options_fit(options: dict[str, str]) -> bool:
    return len(msgspec.json.encode(options)) <= MAX_OPTIONS


def encode_state(time: float, view: bytes) -> bytes:
    """
    Return the state for a view, which is deflated if that saves a datagram.

    :raises ValueError: If the view is too large.
    """
    if len(view) > MAX_VIEW:
        raise ValueError(f"a view has {len(view)} bytes, and may have {MAX_VIEW}")
    state = STATE_HEAD.pack(STATE, time) + view
    if len(state) > MAX_PIECE:
        deflated = STATE_HEAD.pack(DEFLATED_STATE, time) + _deflate(view)
        if len(state) > MAX_STATE or _pieces(deflated) < _pieces(state):
            state = deflated
    if len(state) > MAX_STATE:
        size = len(state) - STATE_HEAD.size
        raise ValueError(
            f"a view has {size} bytes when deflated, and may have {MAX_SENT_VIEW}"
        )
    return state


def _deflate(view: bytes) -> bytes:
    # zlib's usual tables take longer to clear than a view takes to deflate.
    deflater = zlib.compressobj(level=1, wbits=13, memLevel=5)
    return deflater.compress(view) + deflater.flush()


def _pieces(state: bytes) -> int:
    return -(-len(state) // MAX_PIECE)


def decode_state(state: bytes) -> tuple[float, bytes]:
    """Return a state's time and its view, or raise ``MalformedDatagram``."""
    try:
        kind, time = STATE_HEAD.unpack_from(state)
        view = state[STATE_HEAD.size :]
        if kind == STATE:
            return time, view
        inflater = zlib.decompressobj()
        view = inflater.decompress(view, MAX_VIEW + 1)
        if kind == DEFLATED_STATE and inflater.eof and len(view) <= MAX_VIEW:
            return time, view
    except (struct.error, zlib.error):
        pass
    raise MalformedDatagram("a state is damaged or too large")
