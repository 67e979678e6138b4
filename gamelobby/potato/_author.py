"""What a game's author implements, and what the server provides to work with."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from types import MappingProxyType
from typing import Any, Protocol

import attrs
from twisted.internet.interfaces import IDelayedCall
from zope.interface import Attribute, Interface

from gamelobby.potato._link import Link
from gamelobby.text import readable

_LABEL_CHARACTERS = 48


# pydoc shows only an interface's docstring, so the members are described there.
class IMatch(Interface):
    """
    One round, in one room. Its methods run within the tick, so keep them quick.

    ``finished``
        Set this to end the round, and have the next one start.
    ``join(player, nick)``
        A player has loaded the level. *player* is its id, a number.
    ``leave(player)``
        A player who had joined is gone.
    ``control(player, data)``
        A player's controls, which may be repeated or nonsense. If the encoding is
        bytes, this is ``control(player, data, count)``: *data* is padded with zeros to
        253 bytes, and *count* is the frame's argument count.
    ``step(seconds)``
        Move on by one step, which is always the same length.
    ``view(player)``
        Return what this player is to see. It may have 64 KiB, if that deflates to
        4,096 bytes. A plain client can take only 253.
    """

    finished: bool = Attribute("Whether the round is over.")

    def join(player: int, nick: str) -> None: ...

    def leave(player: int) -> None: ...

    def control(player: int, data: Any, count: int) -> None: ...

    def step(seconds: float) -> None: ...

    def view(player: int) -> Any: ...


class IWorld(Interface):
    """
    A game's rules. To be found by its name it must provide ``IPlugin`` as well.

    ``name``
        Its name for ``--potato-world``.
    ``start(loaded)``
        Return the :class:`IMatch` for a new round. *loaded* is what ``load`` returned,
        or ``None`` if there is no ``load``.

    All the rest is optional:

    ``game``, ``version``
        The text that the lists show. By default, "Potato" and gamelobby's version.
    ``encoding``
        ``"json"`` makes views, inputs and messages plain data. The default is
        ``"bytes"``.
    ``web``
        The folder that is served at ``/play/``, relative to the world's module.
    ``defaults``
        A dict with any of ``max_players``, ``rooms``, ``rate``, ``send_rate`` and
        ``round``. Each applies unless the operator gives that setting.
    ``load(level)``
        Read what a match needs from a :class:`~gamelobby.levels.Level`, or raise
        ``LevelError``. It is called once for each version of a level, in a thread.
        Without it, the game has no levels.
    ``bundled_levels``
        A folder of levels that come with the game, relative to the world's module.
    ``prepare(reactor)``
        Called once, before the first player.
    ``identify(guest)``
        Return the guest's :class:`Identity` or ``None``, or raise ``Refused``. It is
        called before a room is chosen, may be async, and has 10 s.
    """

    name: str = Attribute("Its name for ``--potato-world``.")

    def start(loaded: Any) -> IMatch: ...


class IRoomWorld(Interface):
    """
    As :class:`IWorld`, but with a say in each room. In place of ``start`` it has:

    ``open(room)``
        Return the :class:`RoomHandler` for a new :class:`Room`, or raise ``Refused``.
    ``settings``
        Optionally, an attrs class of :func:`~gamelobby.config.setting` fields, as an
        attribute of the world's class. They become the table ``[world]``, the flags
        ``--world-KEY`` and :attr:`Room.settings`.
    ``configure(settings)``
        Optionally, is given those before ``prepare``, and after each reload.
    """

    name: str = Attribute("Its name for ``--potato-world``.")

    def open(room: Room) -> RoomHandler: ...


World = IWorld | IRoomWorld


@attrs.frozen
class Identity:
    """
    Who a guest is, as the world's ``identify`` found.

    :ivar key: What tells it from everyone else, such as an account's id. A guest with
        the key of one who has a seat takes that seat over.
    :ivar nick: Its nick, in place of the one that it asked for.
    :ivar data: Anything that the world wants to keep with it.
    """

    key: Hashable
    nick: str | None = attrs.field(
        default=None, validator=attrs.validators.instance_of(str | None)
    )
    data: Any = None


class _Seat(Protocol):
    """What a guest is a view of."""

    id: int
    nick: str
    options: Mapping[str, str]
    identity: Identity | None
    link: Link
    loading: bool
    away: bool


class Guest:
    """
    Someone who has a seat in a room, or asks for one. It is always up to date.

    It is one object from ``identify`` to ``exit``, and keeps any attribute of your own.
    A program that takes its seat over changes only its ``identity``.
    """

    def __init__(self, seat: _Seat) -> None:
        self._seat = seat

    def __repr__(self) -> str:
        return f"<Guest {self.id} {self.nick!r}>"

    @property
    def id(self) -> int:
        """The ``player`` that the handler and the match are given."""
        return self._seat.id

    @property
    def nick(self) -> str:
        """Its nick, which no other guest in the room has."""
        return self._seat.nick

    @property
    def options(self) -> Mapping[str, str]:
        """The ``options`` that it joined with."""
        return self._seat.options

    @property
    def identity(self) -> Identity | None:
        """What the world's ``identify`` returned for it."""
        return self._seat.identity

    @property
    def host(self) -> str:
        """Its IP address."""
        return self._seat.link.peer.host

    @property
    def rtt(self) -> float | None:
        """The round trip to it in seconds, once that has been measured."""
        return self._seat.link.rtt

    @property
    def plain(self) -> bool:
        """Whether it knows only the published protocol, which has no messages."""
        return self._seat.link.plain

    @property
    def loading(self) -> bool:
        """Whether it is getting the level."""
        return self._seat.loading and not self._seat.away

    @property
    def playing(self) -> bool:
        """Whether it is in the match, and not away."""
        return not (self._seat.loading or self._seat.away)

    @property
    def away(self) -> bool:
        """Whether it has gone quiet, with its seat held."""
        return self._seat.away


class _LiveRoom(Protocol):
    """What a room is a view of."""

    code: str
    private: bool
    options: Mapping[str, str]
    guests: dict[int, Guest]
    handler: RoomHandler
    locked: bool
    label: str

    @property
    def settings(self) -> Any: ...
    @property
    def match(self) -> IMatch | None: ...
    @property
    def level_name(self) -> str: ...
    @property
    def rotation(self) -> Any: ...

    def send(self, players: Any, data: Any) -> None: ...
    def lock(self, locked: bool) -> None: ...
    def kick(self, player: int, reason: str) -> None: ...
    def call_later(self, seconds: float, call: Callable[[], Any]) -> IDelayedCall: ...


class Room:
    """
    A group of players who stay together from round to round.

    No method calls the world back, so each is safe in the middle of a step.
    """

    def __init__(self, room: _LiveRoom) -> None:
        self._room = room

    def __repr__(self) -> str:
        return f"<Room {self.code}>"

    @property
    def code(self) -> str:
        """The code by which players can ask for it."""
        return self._room.code

    @property
    def private(self) -> bool:
        """Whether only its code leads to it."""
        return self._room.private

    @property
    def options(self) -> Mapping[str, str]:
        """The options of the guest for whom it was opened."""
        return self._room.options

    @property
    def guests(self) -> Mapping[int, Guest]:
        """The guests who have a seat, by id, in the order in which they came."""
        return MappingProxyType(self._room.guests)

    @property
    def locked(self) -> bool:
        """Set this to keep newcomers out of a public room, even those with its code."""
        return self._room.locked

    @locked.setter
    def locked(self, locked: bool) -> None:
        self._room.lock(bool(locked))

    @property
    def label(self) -> str:
        """Set this to a few words, which the site shows beside a public room."""
        return self._room.label

    @label.setter
    def label(self, label: str) -> None:
        self._room.label = readable(str(label)[:_LABEL_CHARACTERS])

    @property
    def settings(self) -> Any:
        """The instance of the world's ``settings`` class. It follows reloads."""
        return self._room.settings.world_settings

    @property
    def max_players(self) -> int:
        """How many seats it has."""
        return int(self._room.settings.max_players)

    @property
    def handler(self) -> RoomHandler:
        """What the world's ``open`` returned."""
        return self._room.handler

    @property
    def match(self) -> IMatch | None:
        """The current match, or ``None`` before the first and between two."""
        return self._room.match

    @property
    def level(self) -> str:
        """The name of the level that is being played, or is starting."""
        return self._room.level_name

    @property
    def levels(self) -> list[str]:
        """The names of the levels in the rotation."""
        return list(self._room.rotation.names())

    def send(self, player: int, data: Any) -> None:
        """
        Send a message, which arrives once and in order.

        Nothing happens if the player is plain, or has no seat here.

        :raises ValueError: If *data* has more than 16 KiB.
        """
        self._room.send([player], data)

    def broadcast(self, data: Any) -> None:
        """Send a message to every guest, whether loading, playing or away."""
        self._room.send(self._room.guests, data)

    def kick(self, player: int, reason: str = "") -> None:
        """Remove a player at the next tick. It gets its messages, then *reason*."""
        self._room.kick(player, str(reason) or "kicked")

    def next_level(self, name: str) -> None:
        """
        Choose the level of the next round. The match's ``finished`` ends this one.

        :raises LevelError: If the world cannot play a level of that name.
        """
        self._room.rotation.choose(name)

    def call_later(
        self, seconds: float, function: Callable[..., object], *arguments: object
    ) -> IDelayedCall:
        """Call *function* after *seconds*, unless cancelled or the room closes."""
        return self._room.call_later(seconds, lambda: function(*arguments))


class RoomHandler:
    """
    The rules of one room, which outlast its matches. Only :meth:`start` is required.

    An exception in :meth:`fits`, :meth:`admit` or :meth:`message` costs only that guest
    or that message. One in any other method closes the room. No method may be async.
    """

    def __init__(self, room: Room) -> None:
        #: The room that it looks after.
        self.room = room

    def fits(self, guest: Guest) -> bool:
        """Say whether a guest who named no room belongs here, or should try another."""
        return True

    def admit(self, guest: Guest) -> None:
        """Raise ``Refused`` to keep *guest* out. Its address has been proved."""

    def enter(self, player: int) -> None:
        """A player has got a seat, and is now in ``room.guests``."""

    def exit(self, player: int) -> None:
        """A player is leaving. It is in ``room.guests`` until this returns."""

    def away(self, player: int) -> None:
        """A player has gone quiet, and its seat is held."""

    def back(self, player: int) -> None:
        """A player has returned, perhaps as a new program that has had no messages."""

    def message(self, player: int, data: Any) -> None:
        """A player has sent a message. It may be nonsense."""

    def start(self, loaded: Any) -> IMatch:
        """Begin a round on what the world's ``load`` returned, or on ``None``."""
        raise NotImplementedError(f"{type(self).__name__} must have a start method")

    def end(self, match: IMatch) -> None:
        """A round is over, for whatever reason."""

    def draining(self) -> None:
        """The server is to stop. The room closes when its round ends."""

    def close(self) -> None:
        """The room has closed. This is the last call."""
