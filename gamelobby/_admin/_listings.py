"""A listing as the API, the operator's commands, the log and the webhook show it."""

from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from gamelobby._guard import Scope, join_host_port
from gamelobby.lobby import Lobby
from gamelobby.registry import Listing
from gamelobby.text import readable
from gamelobby.tools import cooperator

# A Torque server is listed before it gives its name, so news of it waits this long.
NAME_SECONDS = 1


def shown(lobby: Lobby, raw: bytes) -> str:
    """Return a host's text as people should see it."""
    return readable(lobby.guard.decode(raw))


def is_public(lobby: Lobby, host: str) -> bool:
    """Say whether anyone may know of a game at *host*. One on this machine counts."""
    guard = lobby.guard
    return guard.verdict(host).scope is not Scope.PRIVATE or bool(guard.outer(host))


def describe(
    lobby: Lobby, id: int, listing: Listing, clean: Callable[[str], str] = readable
) -> dict[str, Any]:
    """
    Return a listing as data for JSON, under the keys of ``/api/games``.

    A hide rule that matches the name hides the whole listing. One that matches
    another text only blanks that text.

    :param clean: Is applied to each text. ``str`` leaves it as the host sent it.
    """
    guard = lobby.guard

    def unless_hidden(raw: bytes) -> str:
        return "" if not raw or guard.hides(raw) else clean(guard.decode(raw))

    return {
        "id": id,
        "protocol": listing.protocol,
        "game": unless_hidden(listing.game),
        "name": clean(guard.decode(listing.name)),
        "version": unless_hidden(listing.version),
        "host": listing.host,
        "port": listing.port,
        "status": unless_hidden(listing.status),
        "players": listing.players,
        "max_players": listing.max_players,
        "verified": listing.verified,
        "official": lobby.registry.is_official(id),
        "details": dict(listing.details.items()),
    }


async def describe_all(
    lobby: Lobby, test: Callable[[int, Listing], object]
) -> list[dict[str, Any]]:
    """Describe the listings that pass *test*, over many turns if need be."""
    registry, games = lobby.registry, []

    def gather() -> Iterator[None]:
        for id in sorted(registry.all_ids()):
            if (listing := registry.get(id, hidden=True)) and test(id, listing):
                more = {"private": listing.hidden, "hidden_by": registry.hidden_by(id)}
                games.append(describe(lobby, id, listing) | more)
            yield

    await cooperator(lobby.reactor).coiterate(gather())
    return games


def utc(unix_time: float) -> str:
    """Write a time for people."""
    return f"{datetime.fromtimestamp(unix_time, UTC):%Y-%m-%d %H:%M:%S} UTC"


def title(game: Mapping[str, Any]) -> str:
    """Name a described game in a sentence."""
    return f'"{game["name"]}" ({game["game"] or "unknown game"})'


def address(game: Mapping[str, Any]) -> str:
    """Return a described game's address, in a form that ``ban`` takes."""
    return join_host_port(game["host"] or "here", game["port"])
