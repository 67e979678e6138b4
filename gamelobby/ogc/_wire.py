"""OGC's messages: a word, a colon, and fields between tabs."""

import attrs

from gamelobby.errors import MalformedDatagram
from gamelobby.text import cut

DEFAULT_PORT = 11111

VERSION_BYTES = 12
STATUS_BYTES = 6
# BomberClone runs a longer game or netname into its next field.
SHOWN_NAME_BYTES = 31
# What is kept of a game, netname or status, for lists that can show more.
NAME_BYTES = 255
MAX_COUNT = 65535

# With these, the game's port is the one that the datagram came from.
_OLD_NETTYPES = {b"IPV4": "IPv4", b"IPV6": "IPv6"}
_NEW_NETTYPES = {b"UDP4": "UDP4", b"UDP6": "UDP6", b"TCP4": "TCP4", b"TCP6": "TCP6"}
NETTYPES = (*_NEW_NETTYPES.values(), *_OLD_NETTYPES.values())

# These would end a field or the message, for a client written in C.
_SEPARATORS = bytes.maketrans(b"\t\n\r\0", b"    ")


@attrs.frozen(kw_only=True)
class Game:
    """``GAME``: a host adds or updates its game."""

    game: bytes
    netname: bytes
    #: Where players connect. ``None`` with the nettypes ``IPv4`` and ``IPv6``.
    port: int | None
    #: ``UDP4``, ``UDP6``, ``TCP4``, ``TCP6``, ``IPv4`` or ``IPv6``.
    nettype: str = "UDP4"
    version: bytes = b""
    status: bytes = b""
    players: int = 0
    max_players: int = 0


@attrs.frozen
class Quit:
    """``QUIT``: a host removes a game. With no *game*, it is the bare ``QUIT:``."""

    game: bytes = b""
    netname: bytes = b""


@attrs.frozen
class ListGames:
    """``LISTGAMES``: a browser wants a list. With no *game*, it is ``LISTALL:``."""

    game: bytes | None


@attrs.frozen
class ListQuit:
    """``LISTQUIT``: a browser wants no more updates."""


@attrs.frozen
class Entry:
    """``ENTRY``: a game on the server's list."""

    id: int
    host: str
    port: int
    game: bytes
    version: bytes
    nettype: str
    netname: bytes
    status: bytes
    players: int
    max_players: int


@attrs.frozen
class DelEntry:
    """``DELENTRY``: a game has left the list."""

    id: int


Request = Game | Quit | ListGames | ListQuit
Reply = Entry | DelEntry


def _split(datagram: bytes) -> tuple[bytes, list[bytes]]:
    # A C sender may include its string's NUL, and stale bytes behind it.
    word, colon, rest = datagram.partition(b"\0")[0].rstrip(b"\r\n").partition(b":")
    if not colon:
        raise MalformedDatagram("it does not start with a command and a colon")
    return word.upper(), rest.split(b"\t", 10)


def _number(field: bytes, what: str) -> int:
    digits = field.strip()
    if not digits.isdigit() or len(digits) > 20:
        raise MalformedDatagram(f"{what} is not a number")
    return int(digits)


def _port(field: bytes) -> int:
    port = _number(field, "the port")
    if not 0 < port < 65536:
        raise MalformedDatagram("the port is not between 1 and 65535")
    return port


def _game(fields: list[bytes], encoding: str) -> Game:
    if len(fields) < 7:
        raise MalformedDatagram(f"GAME needs 7 fields between tabs, not {len(fields)}")
    game, version, netname, net, players, max_players, status = fields[:7]
    if not game:
        raise MalformedDatagram("GAME names no game")
    kind, colon, digits = net.upper().partition(b":")
    nettype = (_NEW_NETTYPES if colon else _OLD_NETTYPES).get(kind)
    if nettype is None:
        raise MalformedDatagram(
            "GAME's fourth field is not IPv4, IPv6, or UDP4, UDP6, TCP4 or TCP6"
            " with a colon and a port"
        )
    return Game(
        game=cut(game, NAME_BYTES, encoding),
        netname=cut(netname, NAME_BYTES, encoding),
        port=_port(digits) if colon else None,
        nettype=nettype,
        version=cut(version, VERSION_BYTES, encoding),
        status=cut(status, NAME_BYTES, encoding),
        players=min(_number(players, "GAME's player count"), MAX_COUNT),
        max_players=min(_number(max_players, "GAME's player limit"), MAX_COUNT),
    )


def decode_request(datagram: bytes, encoding: str = "utf-8") -> Request:
    """Read what a host or a browser sent. Text that is too long is cut."""
    match _split(datagram):
        case b"GAME", fields:
            return _game(fields, encoding)
        case b"QUIT", [b"", *_]:
            return Quit()
        case b"QUIT", [game, netname, *_]:
            return Quit(
                cut(game, NAME_BYTES, encoding), cut(netname, NAME_BYTES, encoding)
            )
        case b"QUIT", _:
            raise MalformedDatagram("QUIT needs both game and netname, or neither")
        case b"LISTGAMES" | b"LISTGAME", [game, *_]:
            if not game:
                raise MalformedDatagram("LISTGAMES names no game")
            return ListGames(cut(game, NAME_BYTES, encoding))
        case b"LISTALL", _:
            return ListGames(None)
        case b"LISTQUIT", _:
            return ListQuit()
        case _:
            raise MalformedDatagram("its command is unknown")


def decode_reply(datagram: bytes) -> Reply:
    """Read what the server sent. Text that is too long is cut."""
    match _split(datagram):
        case b"ENTRY", fields if len(fields) >= 10:
            texts = (field[:NAME_BYTES] for field in fields[:10])
            id, host, port, game, version, net, name, status, now, most = texts
            return Entry(
                _number(id, "the id"),
                host.decode("ascii", "replace"),
                _port(port),
                game,
                version,
                net.decode("ascii", "replace"),
                name,
                status,
                _number(now, "the player count"),
                _number(most, "the player limit"),
            )
        case b"DELENTRY", [id, *_]:
            return DelEntry(_number(id, "the id"))
        case _:
            raise MalformedDatagram("it is neither a whole ENTRY nor a DELENTRY")


def _count(count: int) -> int:
    return max(0, min(count, MAX_COUNT))


def encode(message: Request | Reply, encoding: str = "utf-8") -> bytes:
    """Write a message. Whatever its text, each field keeps its place and its size."""

    def field(text: bytes, size: int = NAME_BYTES) -> bytes:
        return cut(text, size, encoding).translate(_SEPARATORS)

    match message:
        case Entry():
            return b"ENTRY:%d\t%b\t%d\t%b\t%b\t%b\t%b\t%b\t%d\t%d" % (
                message.id,
                message.host.encode(),
                message.port,
                field(message.game, SHOWN_NAME_BYTES),
                field(message.version, VERSION_BYTES),
                field(message.nettype.encode(), 4),
                field(message.netname, SHOWN_NAME_BYTES),
                field(message.status, STATUS_BYTES),
                _count(message.players),
                _count(message.max_players),
            )
        case DelEntry(id):
            return b"DELENTRY:%d" % id
        case Game():
            return b"GAME:%b\t%b\t%b\t%b%b\t%d\t%d\t%b" % (
                field(message.game),
                field(message.version, VERSION_BYTES),
                field(message.netname),
                field(message.nettype.encode()),
                b"" if message.port is None else b":%d" % message.port,
                _count(message.players),
                _count(message.max_players),
                field(message.status, STATUS_BYTES),
            )
        case Quit(game, netname):
            return b"QUIT:%b\t%b" % (field(game), field(netname)) if game else b"QUIT:"
        case ListGames(game):
            return b"LISTALL:" if game is None else b"LISTGAMES:" + field(game)
        case ListQuit():
            return b"LISTQUIT:"
