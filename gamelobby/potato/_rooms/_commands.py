"""What the operator can ask of the game: ``status``, ``kick``, ``level``, ``drain``."""

from collections.abc import Callable, Mapping
from typing import Any

from gamelobby.config import parse_duration
from gamelobby.errors import CommandError, LevelError
from gamelobby.interfaces import Answer
from gamelobby.net import join_host_port
from gamelobby.potato._rooms._drain import Drain
from gamelobby.potato._rooms._publisher import Publisher
from gamelobby.potato._rooms._room import LiveRoom
from gamelobby.potato._rooms._rooms import Rooms
from gamelobby.potato._rooms._seat import Seat
from gamelobby.text import name_key, printable

_DRAIN_SECONDS = 600


def _describe_player(room: LiveRoom, seat: Seat) -> dict[str, Any]:
    link = seat.link
    return {
        "id": seat.id,
        "nick": seat.nick,
        "address": join_host_port(link.peer.host or "unknown", link.peer.port),
        "room": room.code,
        "state": "away" if seat.away else "loading" if seat.loading else "playing",
        "session": not link.plain,
        "link": link.kind,
        "rtt": link.rtt,
        "state_bytes": len(seat.last_state),
    }


def _status_text(data: Any) -> str:
    lines = [f"level {data['level']}"] if data["level"] else []
    players = {player["id"]: player for player in data["players"]}
    for room in data["rooms"]:
        facts = [
            room["label"],
            room["level"],
            f"{room['players']} of {room['max_players']} seats",
            room["locked"] and "locked",
        ]
        name = f"{'private ' * room['private']}room {room['code']}"
        lines.append(f"{name}: {', '.join(filter(None, facts))}")
        lines += [_player_text(players[id]) for id in room["ids"]]
    return "\n".join(lines) or "no room is open"


def _player_text(player: Any) -> str:
    facts = [
        f"{player['nick']} at {player['address']}",
        player["link"],
        player["rtt"] is not None and f"{player['rtt'] * 1000:.0f} ms",
        player["state_bytes"] and f"states of {player['state_bytes']} bytes",
        player["state"] != "playing" and player["state"],
    ]
    return f"player {player['id']}: {', '.join(filter(None, facts))}"


class Commands:
    """The game's admin commands."""

    def __init__(self, rooms: Rooms, publisher: Publisher, drain: Drain) -> None:
        self._rooms = rooms
        self._publisher = publisher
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
            self._publisher.describe(room)
            | {"private": room.private, "ids": list(room.seats)}
            for room in self._rooms
        ]
        data = {
            "level": self._rooms.level_name(),
            "draining": self._rooms.game.draining,
            "rooms": rooms,
            "players": [_describe_player(*each) for each in self._rooms.seats()],
        }
        return Answer(data, _status_text)

    def _kick(self, player: str, reason: str = "", *, by: str = "") -> Answer:
        (room, seat), why = self._find(player.strip()), printable(reason.strip())
        data = {"kicked": _describe_player(room, seat), "reason": why}
        who = "a moderator" if by else "the operator"
        room.drop(seat, f"kicked by {who}" + (why and f": {why}"))
        return Answer(data, lambda data: f"kicked {data['kicked']['nick']}")

    def _find(self, player: str) -> tuple[LiveRoom, Seat]:
        everyone, key = self._rooms.seats(), name_key(player)
        found = [(room, seat) for room, seat in everyone if str(seat.id) == player] or [
            (room, seat) for room, seat in everyone if name_key(seat.nick) == key
        ]
        if not found:
            raise CommandError(f"there is no player {printable(player)}")
        if len(found) > 1:
            ids = ", ".join(str(seat.id) for _, seat in found)
            raise CommandError(f"several players have that nick; give an id: {ids}")
        return found[0]

    def _level(self, name: str, room: str = "") -> Answer:
        rooms = self._rooms
        if rooms.game.draining:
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
        rooms.game.changed.tell()
        data = {"level": rotation.current.name}
        return Answer(data, lambda data: f"the level is now {data['level']}")

    async def _drain(self, duration: str = "") -> Answer:
        try:
            seconds = parse_duration(duration) if duration else _DRAIN_SECONDS
        except ValueError as error:
            raise CommandError(str(error)) from None
        await self._draining.begin(seconds)
        return Answer({}, lambda data: "drained; the server is stopping")
