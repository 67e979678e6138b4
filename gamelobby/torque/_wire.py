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
from gamelobby.torque import _messages as messages
from gamelobby.torque._messages import Bare, Filter, Info, Message, Server, Type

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
    return _pack(f"<{len(ids)}I", *ids)


def _pack(format: str, *numbers: int) -> bytes:
    try:
        return struct.pack(format, *numbers)
    except struct.error as error:
        raise ValueError(str(error)) from None


def decode(datagram: bytes) -> Message | None:
    """
    Return the message in *datagram*, or ``None`` if it is one of OpenMBU's own.

    :raises MalformedDatagram: If it is no message at all.
    """
    try:
        if datagram[0] in _NAT_TYPES:
            return None
        kind, flags, key = HEADER.unpack_from(datagram)
        match kind:
            case Type.LIST_REQUEST:
                return _list_request(flags, key, datagram)
            case _ if kind in _BARE_TYPES:
                return Bare(flags, key, kind)
            case Type.INFO_RESPONSE:
                return messages.InfoResponse(flags, key, datagram[HEADER.size :])
            case Type.PAGE_REQUEST:
                return messages.PageRequest(flags, key, datagram[HEADER.size])
            case Type.LIST_RESPONSE | Type.EXTENDED_LIST_RESPONSE:
                return _list_response(flags, key, datagram)
            case Type.PING_RESPONSE if flags & messages.PLAIN_STRINGS:
                return _ping_response(flags, key, datagram)
            case Type.GAME_INFO_RESPONSE if flags & messages.PLAIN_STRINGS:
                return _game_info_response(flags, key, datagram)
        raise MalformedDatagram("its type is unknown")
    except (IndexError, struct.error):
        raise MalformedDatagram("it ends too soon") from None


def _list_request(flags: int, key: int, data: bytes) -> Message:
    if len(data) == HEADER.size:
        return messages.ListRequest(flags, key, _EVERYTHING)
    # Some clients start a query with page 0. A true re-request has no filter.
    if data[6] != messages.NEW_QUERY and not data[7:].strip(b"\0"):
        return messages.PageRequest(flags, key, data[6])
    return messages.ListRequest(flags, key, _filter(data[7 : 7 + _MAX_FILTER_BYTES]))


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
    return messages.ListResponse(flags, key, page, pages, tuple(servers))


def _ping_response(flags: int, key: int, data: bytes) -> Message:
    marker, at = _string(data, HEADER.size)
    if marker != b"VER1":
        raise MalformedDatagram("it is not a ping response")
    protocol, oldest, version = _PING.unpack_from(data, at)
    name, _ = _string(data, at + _PING.size)
    versions = {"version": version, "protocol": protocol, "min_protocol": oldest}
    return messages.Description(flags, key, {"name": name, **versions})


def _game_info_response(flags: int, key: int, data: bytes) -> Message:
    game_type, at = _string(data, HEADER.size)
    mission_type, at = _string(data, at)
    mission, at = _string(data, at)
    status, players, max_players, bots, cpu = _GAME_INFO.unpack_from(data, at)
    info, at = _string(data, at + _GAME_INFO.size)
    fields = {
        "game_type": game_type,
        "mission_type": mission_type,
        "mission": mission,
        "players": players,
        "max_players": max_players,
        "bots": bots,
        "cpu": cpu,
        "dedicated": bool(status & messages.DEDICATED),
        "password": bool(status & messages.PASSWORD),
        "info": info,
        "status_text": data[at + 2 :][: _U16.unpack_from(data, at)[0]],
    }
    return messages.Description(flags, key, fields)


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
    private = has_code and bool(status & messages.PRIVATE)
    fields = (game_type, mission_type, *numbers, ids, private, code)
    return Info(*fields)


def encode_info(info: Info) -> bytes:
    """Write the body of an info response, leaving out any invite code."""
    numbers = _pack(
        _INFO.format,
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


def encode(request: messages.ListRequest | messages.PageRequest) -> bytes:
    """Write a request, or raise ``ValueError`` if a number does not fit its field."""
    flags, key = request.flags, request.key
    if isinstance(request, messages.PageRequest):
        kind = Type.PAGE_REQUEST if flags & messages.EXTENDED else Type.LIST_REQUEST
        return HEADER.pack(kind, flags, key) + bytes([request.page]) + bytes(17)
    filter = request.filter
    numbers = _pack(
        _FILTER.format,
        filter.min_players,
        filter.max_players,
        filter.regions,
        filter.version,
        filter.dedicated | filter.no_password << 1,
        filter.max_bots,
        filter.min_cpu,
        len(filter.buddies),
    )
    header = HEADER.pack(Type.LIST_REQUEST, flags, key) + bytes([messages.NEW_QUERY])
    types = _pack_string(filter.game_type) + _pack_string(filter.mission_type)
    return header + types + numbers + _pack_ids(filter.buddies)


def answer(server: Server, request: Bare) -> bytes | None:
    """
    Write a game server's answer, if the request has one.

    :raises ValueError: If a number does not fit its field.
    """
    s, flags, key = server, request.flags, request.key
    status = s.dedicated * messages.DEDICATED | s.password * messages.PASSWORD
    if request.type == Type.INFO_REQUEST:
        numbers = (s.max_players, s.regions, s.version, status, s.bots, s.cpu)
        # Strict masters expect exactly one id for each player.
        ids = (s.player_ids + (0,) * s.players)[: s.players]
        info = Info(s.game_type, s.mission_type, *numbers, s.players, ids)
        return HEADER.pack(Type.INFO_RESPONSE, flags, key) + encode_info(info)
    if flags & messages.OFFLINE:
        return None
    if request.type == Type.PING_REQUEST:
        versions = _pack(_PING.format, s.protocol, s.min_protocol, s.version)
        body = _bit_stream(flags, (b"VER1", versions), (cut(s.name, 24), b""))
        return HEADER.pack(Type.PING_RESPONSE, flags, key) + body
    if request.type == Type.GAME_INFO_REQUEST:
        counts = (status, s.players, s.max_players, s.bots, min(s.cpu, 0xFFFF))
        # With four full strings, this keeps within the engines' 1,500 bytes.
        text = cut(s.status_text, 448)
        body = _bit_stream(
            flags,
            (s.game_type, b""),
            (s.mission_type, b""),
            (s.mission, _pack(_GAME_INFO.format, *counts)),
            (s.info, _U16.pack(len(text)) + text),
        )
        return HEADER.pack(Type.GAME_INFO_RESPONSE, flags, key) + body
    return None


def _bit_stream(flags: int, *parts: tuple[bytes, bytes]) -> bytes:
    """
    Join the *parts* of an answer to a player, each a text and the bytes after it.

    Unless plain strings are asked for, each text starts with a bit that says it
    is not compressed, and all that follows is shifted by that bit.
    """
    value = bits = 0
    for text, rest in parts:
        bits += not flags & messages.PLAIN_STRINGS
        data = _pack_string(text) + rest
        value |= int.from_bytes(data, "little") << bits
        bits += 8 * len(data)
    return value.to_bytes((bits + 7) // 8, "little")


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
