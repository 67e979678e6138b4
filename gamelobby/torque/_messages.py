"""Torque's messages, as values."""

from enum import IntEnum

import attrs

DEFAULT_PORT = 28002
DEFAULT_GAME_PORT = 28000

# Header flags.
OFFLINE = 1
PLAIN_STRINGS = 2
EXTENDED = 4

# Status bits.
DEDICATED = 1
PASSWORD = 2
LINUX = 4
PRIVATE = 8  # OpenMBU only.

NEW_QUERY = 255


class Type(IntEnum):
    TYPES_REQUEST = 2
    TYPES_RESPONSE = 4
    LIST_REQUEST = 6
    LIST_RESPONSE = 8
    INFO_REQUEST = 10
    INFO_RESPONSE = 12
    PING_REQUEST = 14
    PING_RESPONSE = 16
    GAME_INFO_REQUEST = 18
    GAME_INFO_RESPONSE = 20
    HEARTBEAT = 22
    EXTENDED_LIST_RESPONSE = 40
    PAGE_REQUEST = 44


@attrs.frozen
class Message:
    """*key* is the engine's key and session together, the session on top."""

    flags: int
    key: int


@attrs.frozen
class Bare(Message):
    """A heartbeat, or a request that is only a header."""

    type: int


@attrs.frozen(kw_only=True, cache_hash=True)
class Filter:
    """Which servers a list should hold. The defaults let every server through."""

    #: Compared without regard to case. Empty or ``any`` matches all.
    game_type: bytes = b"any"
    mission_type: bytes = b"any"
    #: Bounds on the number of players now.
    min_players: int = 0
    max_players: int = 255
    #: A mask. A server must share a bit with it, unless it is 0.
    regions: int = 0
    #: A server must have just this version, unless it is 0.
    version: int = 0
    dedicated: bool = False
    no_password: bool = False
    max_bots: int = 255
    min_cpu: int = 0
    #: Player ids. If there are any, they alone decide.
    buddies: tuple[int, ...] = ()


@attrs.frozen
class ListRequest(Message):
    filter: Filter


@attrs.frozen
class PageRequest(Message):
    page: int


@attrs.frozen
class ListResponse(Message):
    page: int
    pages: int
    servers: tuple[tuple[str, int], ...]


@attrs.frozen
class Info:
    """The body of an info response. An OpenMBU invite code is not kept."""

    game_type: bytes
    mission_type: bytes
    max_players: int
    regions: int
    version: int
    status: int
    bots: int
    cpu: int
    players: int
    player_ids: tuple[int, ...] = ()
    private: bool = False


@attrs.frozen
class InfoResponse(Message):
    """*body* is left encoded, since it usually says what it said last time."""

    body: bytes


@attrs.frozen
class PingResponse(Message):
    protocol: int
    min_protocol: int
    version: int
    name: bytes


@attrs.frozen
class GameInfoResponse(Message):
    game_type: bytes
    mission_type: bytes
    mission: bytes
    status: int
    players: int
    max_players: int
    bots: int
    cpu: int
    info: bytes
    status_text: bytes


@attrs.frozen(kw_only=True)
class Server:
    """What a game server says about itself."""

    game_type: bytes
    #: Engines show 24 bytes of it.
    name: bytes = b""
    mission_type: bytes = b""
    mission: bytes = b""
    players: int = 0
    max_players: int = 0
    bots: int = 0
    version: int = 0
    #: Only a master is told the regions and the player ids.
    regions: int = 2
    player_ids: tuple[int, ...] = ()
    #: In MHz. Stock browsers hide a server that claims less than 100.
    cpu: int = 1000
    dedicated: bool = True
    password: bool = False
    info: bytes = b""
    status_text: bytes = b""
    #: The game's network protocol, and the oldest it accepts. OpenMBU's are 14.
    protocol: int = 12
    min_protocol: int = 12
