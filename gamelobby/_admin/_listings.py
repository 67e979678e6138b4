"""A listing as the operator's commands, the log and the webhook show it."""

from collections.abc import Mapping
from typing import Any

from gamelobby._guard import join_host_port
from gamelobby.lobby import Lobby
from gamelobby.registry import Listing
from gamelobby.text import readable

# A Torque server is listed before it gives its name, so news of it waits this long.
NAME_SECONDS = 1


def shown(lobby: Lobby, raw: bytes) -> str:
    """Return a host's text as people should see it."""
    return readable(lobby.guard.decode(raw))


def describe(lobby: Lobby, id: int, listing: Listing) -> dict[str, Any]:
    """Return a listing's facts, under the keys of ``/api/games``."""
    return {
        "id": id,
        "protocol": listing.protocol,
        "game": shown(lobby, listing.game),
        "name": shown(lobby, listing.name),
        "version": shown(lobby, listing.version),
        "host": listing.host,
        "port": listing.port,
        "status": shown(lobby, listing.status),
        "players": listing.players,
        "max_players": listing.max_players,
        "verified": listing.verified,
        "official": lobby.registry.is_official(id),
    }


def title(game: Mapping[str, Any]) -> str:
    """Name a described game in a sentence."""
    return f'"{game["name"]}" ({game["game"] or "unknown game"})'


def address(game: Mapping[str, Any]) -> str:
    """Return a described game's address, in a form that ``ban`` takes."""
    return join_host_port(game["host"] or "here", game["port"])
