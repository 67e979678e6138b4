"""
Torque's messages as bytes. Numbers are little-endian, ports included.

A surplus after a message is ignored, as the engines ignore it.
"""

import socket
import struct
from collections.abc import Iterable, Sequence
from functools import lru_cache

from gamelobby.errors import MalformedDatagram
from gamelobby.text import cut
from gamelobby.torque._messages import (
    EXTENDED,
    NEW_QUERY,
    PLAIN_STRINGS,
    PRIVATE,
    Bare,
    Filter,
    GameInfoResponse,
    Info,
    InfoResponse,
    ListRequest,
    ListResponse,
    Message,
    PageRequest,
    PingResponse,
    Type,
)

# An engine reads no more of a datagram than this.
LONGEST_DATAGRAM = 1500
# A page stays well under that, so that no path fragments it.
PAGE_BYTES = 1200
# A page's number must fit in a byte, and 255 means a new query.
MAX_PAGES = 255

HEADER = struct.Struct("<BBI")
_FILTER = struct.Struct("<BBIIBBHB")
_INFO = struct.Struct("<BIIBBIB")
_PING = struct.Struct("<III")
_GAME_INFO = struct.Struct("<BBBBH")
_PAGE = struct.Struct("<BBH")
_EXTENDED_PAGE = struct.Struct("<HHH")
_U16 = struct.Struct("<H")

# The sizes of a packed address with its port.
IPV4_BYTES, IPV6_BYTES = 6, 18
_PAGE_ENTRIES = (PAGE_BYTES - HEADER.size - _PAGE.size) // IPV4_BYTES
_MAX_FILTER_BYTES = 2 * 256 + _FILTER.size + 4 * 255
_EVERYTHING = Filter()
# These are OpenMBU's, which the nat package reads. Many of them have no header.
_NAT_TYPES = frozenset(range(46, 80, 2))
_BARE_TYPES = frozenset(
    {
        Type.TYPES_REQUEST,
        Type.INFO_REQUEST,
        Type.PING_REQUEST,
        Type.GAME_INFO_REQUEST,
        Type.HEARTBEAT,
    }
)


def _string(data: bytes, at: int) -> tuple[bytes, int]:
    end = at + 1 + data[at]
    if end > len(data):
        raise IndexError
    return data[at + 1 : end], end


def _pack_string(text: bytes) -> bytes:
    text = cut(text, 255)
    return bytes([len(text)]) + text


def _ids(data: bytes, at: int, count: int) -> tuple[int, ...]:
    return struct.unpack_from(f"<{count}I", data, at) if count else ()


def _pack_ids(ids: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(ids)}I", *ids)


def decode(datagram: bytes) -> Message | None:
    """
    Return the message in *datagram*, or ``None`` if it is one of OpenMBU's own.

    :raises MalformedDatagram: If it is no message at all.
    """
    try:
        if datagram[0] in _NAT_TYPES:
            return None
        kind, flags, key = HEADER.unpack_from(datagram)
        if kind in _BARE_TYPES:
            return Bare(flags, key, kind)
        if (decoder := _DECODERS.get(kind)) is None:
            raise MalformedDatagram("its type is unknown")
        return decoder(flags, key, datagram)
    except (IndexError, struct.error):
        raise MalformedDatagram("it ends too soon") from None


def _list_request(flags: int, key: int, data: bytes) -> Message:
    if len(data) == HEADER.size:
        return ListRequest(flags, key, _EVERYTHING)
    # Some clients start a query with page 0. A true re-request has no filter.
    if data[6] != NEW_QUERY and not data[7:].strip(b"\0"):
        return PageRequest(flags, key, data[6])
    return ListRequest(flags, key, _filter(data[7 : 7 + _MAX_FILTER_BYTES]))


@lru_cache(256)  # All of a game's players send the same filter.
def _filter(data: bytes) -> Filter:
    game_type, at = _string(data, 0)
    mission_type, at = _string(data, at)
    least, most, regions, version, wants, bots, cpu, count = _FILTER.unpack_from(
        data, at
    )
    return Filter(
        game_type=game_type,
        mission_type=mission_type,
        min_players=least,
        max_players=most,
        regions=regions,
        version=version,
        dedicated=bool(wants & 1),
        no_password=bool(wants & 2),
        max_bots=bots,
        min_cpu=cpu,
        buddies=_ids(data, at + _FILTER.size, count),
    )


def _list_response(flags: int, key: int, data: bytes) -> Message:
    extended = data[0] == Type.EXTENDED_LIST_RESPONSE
    layout = _EXTENDED_PAGE if extended else _PAGE
    page, pages, count = layout.unpack_from(data, HEADER.size)
    at, servers = HEADER.size + layout.size, []
    for _ in range(count):
        form = "<16sH" if extended and data[at] else "<4sH"
        address, port = struct.unpack_from(form, data, at + extended)
        family = socket.AF_INET if len(address) == 4 else socket.AF_INET6
        servers.append((socket.inet_ntop(family, address), port))
        at += extended + len(address) + 2
    return ListResponse(flags, key, page, pages, tuple(servers))


def _ping_response(flags: int, key: int, data: bytes) -> Message:
    marker, at = _string(data, HEADER.size)
    if not flags & PLAIN_STRINGS or marker != b"VER1":
        raise MalformedDatagram("it is not a ping response with plain strings")
    protocol, min_protocol, version = _PING.unpack_from(data, at)
    name, _ = _string(data, at + _PING.size)
    return PingResponse(flags, key, protocol, min_protocol, version, name)


def _game_info_response(flags: int, key: int, data: bytes) -> Message:
    if not flags & PLAIN_STRINGS:
        raise MalformedDatagram("it is not a game info response with plain strings")
    game_type, at = _string(data, HEADER.size)
    mission_type, at = _string(data, at)
    mission, at = _string(data, at)
    numbers = _GAME_INFO.unpack_from(data, at)
    info, at = _string(data, at + _GAME_INFO.size)
    text = data[at + 2 :][: _U16.unpack_from(data, at)[0]]
    fields = (game_type, mission_type, mission, *numbers, info, text)
    return GameInfoResponse(flags, key, *fields)


_DECODERS = {
    int(Type.LIST_REQUEST): _list_request,
    Type.PAGE_REQUEST: lambda flags, key, data: PageRequest(flags, key, data[6]),
    Type.INFO_RESPONSE: lambda flags, key, data: InfoResponse(flags, key, data[6:]),
    Type.LIST_RESPONSE: _list_response,
    Type.EXTENDED_LIST_RESPONSE: _list_response,
    Type.PING_RESPONSE: _ping_response,
    Type.GAME_INFO_RESPONSE: _game_info_response,
}


def decode_info(body: bytes) -> Info:
    """Read the body of an info response, or raise ``MalformedDatagram``."""
    try:
        game_type, at = _string(body, 0)
        mission_type, at = _string(body, at)
        # Nothing marks OpenMBU's invite code, but with it the lengths differ.
        without_code = len(body) - at - _INFO.size
        with_code = without_code - 1 - body[at]
        has_code = without_code % 4 != 0 and with_code >= 0 and with_code % 4 == 0
        code, at = _string(body, at) if has_code else (b"", at)
        numbers = _INFO.unpack_from(body, at)
    except (IndexError, struct.error):
        raise MalformedDatagram("the info response ends too soon") from None
    _, _, _, status, _, _, players = numbers
    at += _INFO.size
    # Stock Torque3D sends fewer ids than players.
    ids = _ids(body, at, min(players, (len(body) - at) // 4))
    private = has_code and bool(status & PRIVATE)
    fields = (game_type, mission_type, *numbers, ids, private, code)
    return Info(*fields)


def encode_info(info: Info) -> bytes:
    """Write the body of an info response, leaving out any invite code."""
    numbers = _INFO.pack(
        info.max_players,
        info.regions,
        info.version,
        info.status,
        info.bots,
        info.cpu,
        info.players,
    )
    code = b"\0" if info.private else b""
    types = _pack_string(info.game_type) + _pack_string(info.mission_type)
    return types + code + numbers + _pack_ids(info.player_ids)


def _encode_filter(filter: Filter) -> bytes:
    numbers = _FILTER.pack(
        filter.min_players,
        filter.max_players,
        filter.regions,
        filter.version,
        filter.dedicated | filter.no_password << 1,
        filter.max_bots,
        filter.min_cpu,
        len(filter.buddies),
    )
    types = _pack_string(filter.game_type) + _pack_string(filter.mission_type)
    return types + numbers + _pack_ids(filter.buddies)


class _Stream:
    """
    A writer of the bit stream in which a server answers a player.

    Unless plain strings are asked for, each text starts with a bit that says it
    is not compressed, and all that follows is shifted by that bit.
    """

    def __init__(self, flags: int) -> None:
        self._plain = flags & PLAIN_STRINGS
        self._value = self._bits = 0

    def raw(self, data: bytes) -> "_Stream":
        self._value |= int.from_bytes(data, "little") << self._bits
        self._bits += 8 * len(data)
        return self

    def text(self, text: bytes) -> "_Stream":
        self._bits += not self._plain
        return self.raw(_pack_string(text))

    def __bytes__(self) -> bytes:
        return self._value.to_bytes((self._bits + 7) // 8, "little")


def _encode_body(message: Message) -> tuple[int, bytes]:
    match message:
        case Bare():
            return message.type, b""
        case ListRequest():
            return Type.LIST_REQUEST, bytes([NEW_QUERY]) + _encode_filter(
                message.filter
            )
        case PageRequest():
            kind = Type.PAGE_REQUEST if message.flags & EXTENDED else Type.LIST_REQUEST
            return kind, bytes([message.page]) + bytes(17)
        case InfoResponse():
            return Type.INFO_RESPONSE, message.body
        case PingResponse() as m:
            stream = _Stream(m.flags).text(b"VER1")
            stream.raw(_PING.pack(m.protocol, m.min_protocol, m.version))
            return Type.PING_RESPONSE, bytes(stream.text(cut(m.name, 24)))
        case GameInfoResponse() as m:
            stream = _Stream(m.flags).text(m.game_type).text(m.mission_type)
            numbers = _GAME_INFO.pack(m.status, m.players, m.max_players, m.bots, m.cpu)
            stream.text(m.mission).raw(numbers).text(m.info)
            # With four full strings, this keeps within the engines' 1,500 bytes.
            text = cut(m.status_text, 448)
            return Type.GAME_INFO_RESPONSE, bytes(
                stream.raw(_U16.pack(len(text)) + text)
            )
        case _:
            raise TypeError(f"cannot encode {message!r}")


def encode(message: Message) -> bytes:
    """Write a message, or raise ``ValueError`` if a number does not fit its field."""
    try:
        kind, body = _encode_body(message)
    except struct.error as error:
        raise ValueError(str(error)) from None
    return HEADER.pack(kind, message.flags, message.key) + body


def info_request(key: int) -> bytes:
    """Ask a server to describe itself, and so to show that it is there."""
    return HEADER.pack(Type.INFO_REQUEST, 0, key)


# The bodies below are built once, and sent to many askers behind their own headers.


def pack_address(host: str, port: int) -> bytes:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.inet_pton(family, host) + _U16.pack(port)


def pages(addresses: bytes) -> list[bytes]:
    """Lay out packed and joined IPv4 addresses as the bodies of type 8 pages."""
    size = _PAGE_ENTRIES * IPV4_BYTES
    starts = range(0, len(addresses), size)[:MAX_PAGES]
    bodies = []
    for page, start in enumerate(starts):
        run = addresses[start : start + size]
        bodies.append(_PAGE.pack(page, len(starts), len(run) // IPV4_BYTES) + run)
    return bodies or [_PAGE.pack(0, 0, 0)]


def extended_pages(addresses: Iterable[bytes]) -> list[bytes]:
    """Lay out packed addresses of either family as the bodies of type 40 pages."""
    room = PAGE_BYTES - HEADER.size - _EXTENDED_PAGE.size
    runs: list[list[bytes]] = [[]]
    left = room
    for address in addresses:
        entry = (b"\0" if len(address) == IPV4_BYTES else b"\1") + address
        if len(entry) > left:
            runs.append([])
            left = room
        runs[-1].append(entry)
        left -= len(entry)
    del runs[MAX_PAGES:]
    return [
        _EXTENDED_PAGE.pack(page, len(runs), len(run)) + b"".join(run)
        for page, run in enumerate(runs)
    ]


def types_body(game_types: Iterable[bytes], mission_types: Iterable[bytes]) -> bytes:
    """
    Lay out a type 4 response, in which each kind of name has half the room.

    The shortest names go first, so that a few long ones cannot crowd out the rest.
    """
    body, room = b"", (PAGE_BYTES - HEADER.size) // 2
    for names in (game_types, mission_types):
        count, run = 0, b""
        for name in sorted(names, key=len):
            if count == 255 or len(run) + len(name) + 2 > room:
                break
            count, run = count + 1, run + _pack_string(name)
        body += bytes([count]) + run
    return body
