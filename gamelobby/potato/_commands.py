"""What the operator can ask of the game: ``status``, ``kick``, ``level``, ``drain``."""

from collections.abc import Callable, Mapping
from typing import Any

from twisted.internet.defer import Deferred
from twisted.logger import Logger

from gamelobby.config import parse_duration
from gamelobby.errors import CommandError, LevelError
from gamelobby.interfaces import Answer
from gamelobby.net import join_host_port
from gamelobby.potato._client import Client
from gamelobby.potato._room import SHUTTING_DOWN, LiveRoom
from gamelobby.potato._rooms import Rooms
from gamelobby.text import name_key, printable
from gamelobby.tools import Periodic

_log = Logger()

_DRAIN_SECONDS = 600
# Once the rooms have closed, sessions have this long to get their last messages.
_GOODBYE_SECONDS = 3
_LOOK_SECONDS = 0.1


def describe_room(room: LiveRoom) -> dict[str, Any]:
    """Return a public room's entry in ``/api/rooms``."""
    return {
        "code": room.code,
        "level": room.level_name,
        "players": room.proven,
        "max_players": room.settings.max_players,
        "locked": bool(room.face.locked),
    }


def _describe_player(client: Client) -> dict[str, Any]:
    return {
        "id": client.id,
        "nick": client.nick,
        "address": join_host_port(*client.peer.socket),
        "room": None if client.room.private else client.room.code,
        "state": client.state.name.lower(),
        "session": client.channel is not None,
    }


def _status_text(data: Any) -> str:
    lines = [f"level {data['level']}"]
    players = {player["id"]: player for player in data["players"]}
    for room in data["rooms"]:
        name = f"room {room['code']}" if room["code"] else "private room"
        seats = f"{room['players']} of {room['max_players']} seats"
        locked = ", locked" if room["locked"] else ""
        lines.append(f"{name}: {room['level']}, {seats}{locked}")
        for player in map(players.__getitem__, room["ids"]):
            state = "" if player["state"] == "playing" else f", {player['state']}"
            who = f"{player['nick']} at {player['address']}"
            lines.append(f"player {player['id']}: {who}{state}")
    return "\n".join(lines)


class Drain:
    """The end of the server's run: it waits for the rounds, then stops the process."""

    def __init__(self, rooms: Rooms) -> None:
        self._rooms = rooms
        self._clock = rooms.lobby.reactor
        self._deadline = self._last_call = float("inf")
        self._waiting: list[Deferred[None]] = []
        self._watch = Periodic(self._clock, _LOOK_SECONDS, self._look)

    def begin(self, seconds: float) -> Deferred[None]:
        """Start to drain, or bring its end forward. The result fires at the end."""
        if (deadline := self._clock.seconds() + seconds) < self._deadline:
            self._deadline = deadline
            _log.info(
                "Draining: the server stops when the rounds end, within {seconds:g} s",
                seconds=seconds,
            )
        done: Deferred[None] = Deferred()
        self._waiting.append(done)
        self._rooms.draining = True
        self._rooms.changed()
        self._watch.start()
        return done

    def stop(self) -> None:
        """Stop watching, and answer those who wait."""
        self._watch.stop()
        waiting, self._waiting = self._waiting, []
        for done in waiting:
            done.callback(None)

    def _look(self) -> None:
        now, rooms = self._clock.seconds(), self._rooms
        for room in rooms:
            if now >= self._deadline or not room.proven:
                room.close(SHUTTING_DOWN)
        if not len(rooms):
            self._last_call = min(self._last_call, now + _GOODBYE_SECONDS)
            if rooms.clients.all_told or now >= self._last_call:
                self.stop()
                rooms.lobby.shut_down()


class Commands:
    """The game's admin commands."""

    def __init__(self, rooms: Rooms, drain: Drain) -> None:
        self._rooms = rooms
        self._draining = drain

    def by_name(self) -> Mapping[str, Callable[..., Any]]:
        return {
            "status": self._status,
            "kick": self._kick,
            "level": self._level,
            "drain": self._drain,
        }

    def _status(self) -> Answer:
        rooms = [
            describe_room(room)
            | ({"code": None} if room.private else {})
            | {"ids": list(room.seated)}
            for room in self._rooms
        ]
        seated = (client for room in self._rooms for client in room.seated.values())
        data = {
            "level": self._rooms.level_name(),
            "draining": self._rooms.draining,
            "rooms": rooms,
            "players": [_describe_player(client) for client in seated],
        }
        return Answer(data, _status_text)

    def _kick(self, player: str, reason: str = "") -> Answer:
        client, why = self._find(player.strip()), printable(reason.strip())
        data = {"kicked": _describe_player(client), "reason": why}
        client.room.drop(client, "kicked by the operator" + (why and f": {why}"))
        return Answer(data, lambda data: f"kicked {data['kicked']['nick']}")

    def _find(self, player: str) -> Client:
        everyone = self._rooms.clients.in_rooms()
        found = [each for each in everyone if str(each.id) == player] or [
            each for each in everyone if name_key(each.nick) == name_key(player)
        ]
        if not found:
            raise CommandError(f"there is no player {printable(player)}")
        if len(found) > 1:
            ids = ", ".join(str(each.id) for each in found)
            raise CommandError(f"several players have that nick; give an id: {ids}")
        return found[0]

    def _level(self, name: str, room: str = "") -> Answer:
        rooms = self._rooms
        if rooms.draining:
            raise CommandError("the server is draining, and starts no new round")
        one = rooms.find(room)
        if room and one is None:
            raise CommandError(f"there is no room {printable(room)}")
        rotation = rooms.rotation.fork()
        try:
            rotation.choose(name)
        except LevelError as error:
            raise CommandError(str(error)) from None
        rotation.advance()
        if one is None:
            rooms.rotation = rotation
        for each in [one] if one else rooms:
            each.change_level(name)
        rooms.changed()
        data = {"level": rotation.current.level.name}
        return Answer(data, lambda data: f"the level is now {data['level']}")

    async def _drain(self, duration: str = "") -> Answer:
        try:
            seconds = parse_duration(duration) if duration else _DRAIN_SECONDS
        except ValueError as error:
            raise CommandError(str(error)) from None
        await self._draining.begin(seconds)
        return Answer({}, lambda data: "drained; the server is stopping")
