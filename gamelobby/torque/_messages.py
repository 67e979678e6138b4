"""
Torque's messages, as values.

Nothing changes a message. They are not frozen because that makes them slower to build.
"""

from enum import IntEnum
from typing import Any

import attrs

#: The UDP port of a master.
DEFAULT_PORT = 28002
#: The UDP port of a game server.
DEFAULT_GAME_PORT = 28000

# These are the flags of a header.
OFFLINE = 1
PLAIN_STRINGS = 2
EXTENDED = 4

# These are the bits of a server's status.
DEDICATED = 1
PASSWORD = 2
LINUX = 4
PRIVATE = 8  # OpenMBU only.

# This page number asks for a new list.
NEW_QUERY = 255


class Type(IntEnum):
    """A message's first byte."""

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


@attrs.define
class Message:
    """The header that each message has. An answer repeats that of its request."""

    flags: int
    #: The engine's 16-bit key, with its session number above it.
    key: int

    @property
    def session(self) -> int:
        """The number that all the requests of one query share."""
        return self.key >> 16


@attrs.define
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


@attrs.define
class ListRequest(Message):
    """A request for a new list."""

    filter: Filter


@attrs.define
class PageRequest(Message):
    """A request for a lost page of the list that this session was sent."""

    page: int


@attrs.define
class ListResponse(Message):
    """One page of a list."""

    page: int
    pages: int
    servers: tuple[tuple[str, int], ...]


@attrs.frozen
class Info:
    """The body of an info response: what a server tells a master about its game."""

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
    #: OpenMBU's password for the game. It is read, but never written or shown.
    invite_code: bytes = attrs.field(default=b"", eq=False, repr=False)


@attrs.define
class InfoResponse(Message):
    """An answer to a poll. Its *body* stays encoded, since it seldom changes."""

    body: bytes


@attrs.define
class Description(Message):
    """An answer to a ping or a game info request: some fields of a ``Server``."""

    fields: dict[str, Any]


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
