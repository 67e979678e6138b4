"""A room and its guests, as a game's author sees them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from gamelobby.potato import _session_wire as session
from gamelobby.potato._client import Client, State
from gamelobby.potato._world import IMatch, RoomHandler

if TYPE_CHECKING:
    from gamelobby.potato._room import LiveRoom


class Guest:
    """Someone who has a seat in a room, or asks for one. It is always up to date."""

    def __init__(self, client: Client) -> None:
        #: The ``player`` that the handler and the match are given.
        self.id: int = client.id
        #: Its nick, which no other guest in the room has.
        self.nick: str = client.nick
        #: The ``options`` that it joined with.
        self.options: Mapping[str, str] = dict(client.request.options)
        #: Whether it has no session, and so no messages and only small states.
        self.plain: bool = client.channel is None
        self._client = client

    def __repr__(self) -> str:
        return f"<Guest {self.id} {self.nick!r}>"

    @property
    def host(self) -> str:
        """Its IP address."""
        return self._client.peer.host

    @property
    def rtt(self) -> float | None:
        """The round trip to it in seconds, or ``None`` before its first PONG."""
        return (self._client.channel or self._client).rtt

    @property
    def loading(self) -> bool:
        """Whether it is getting the level."""
        return self._client.state in (State.LOADING, State.STANDING)

    @property
    def playing(self) -> bool:
        """Whether it is in the match, and not away."""
        return self._client.state is State.PLAYING

    @property
    def away(self) -> bool:
        """Whether it has gone quiet, with its seat held."""
        return self._client.state is State.AWAY


class Room:
    """
    A group of players who stay together through level changes.

    No method calls the world back, so each is safe in the middle of a step.
    """

    def __init__(self, room: "LiveRoom") -> None:
        #: The code by which players can ask for it.
        self.code: str = room.code
        #: Whether only its code leads to it.
        self.private: bool = room.private
        #: The guests who have a seat, by id, in the order in which they came.
        self.guests: Mapping[int, Guest] = MappingProxyType(room.guests)
        #: Set this to keep out those who join without the code.
        self.locked: bool = False
        self._room = room

    def __repr__(self) -> str:
        return f"<Room {self.code}>"

    @property
    def settings(self) -> Any:
        """The instance of the world's ``settings`` class. It follows reloads."""
        return self._room.settings.world_settings

    @property
    def max_players(self) -> int:
        """How many seats it has."""
        return self._room.settings.max_players

    @property
    def handler(self) -> RoomHandler:
        """What the world's ``open`` returned."""
        return self._room.handler

    @property
    def match(self) -> IMatch | None:
        """The current match, or ``None`` before the first and between two."""
        return self._room.round.match if self._room.round else None

    @property
    def level(self) -> str:
        """The name of the level that is being played, or is starting."""
        return self._room.level_name

    @property
    def levels(self) -> list[str]:
        """The names of the levels in the rotation."""
        return self._room.rotation.names()

    def send(self, player: int, data: bytes) -> None:
        """
        Send a message, which arrives once and in order.

        Nothing happens if the player is plain, or has no seat here.

        :raises ValueError: If *data* has more than 16 KiB.
        """
        record = session.encode_record(session.message(data))
        if (client := self._room.seated.get(player)) and client.channel:
            client.channel.queue(record)

    def broadcast(self, data: bytes) -> None:
        """Send a message to every guest, whether loading, playing or away."""
        record = session.encode_record(session.message(data))
        for client in self._room.seated.values():
            if client.channel:
                client.channel.queue(record)

    def kick(self, player: int, reason: str = "") -> None:
        """Remove a player at the next tick. It gets its messages, then *reason*."""
        if client := self._room.seated.get(player):
            client.dismissal = client.dismissal or str(reason) or "kicked"

    def next_level(self, name: str) -> None:
        """
        Choose the level of the next round. The match's ``finished`` ends this one.

        :raises LevelError: If the world cannot play a level of that name.
        """
        self._room.rotation.choose(name)
