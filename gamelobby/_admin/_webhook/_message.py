"""The body of a webhook's POST, as Discord's "Execute Webhook" takes it."""

from collections.abc import Mapping, Sequence
from typing import Any

from gamelobby._guard import join_host_port
from gamelobby.text import cut

# Discord takes 2,000 characters. Bytes are counted here, which can only be more.
_CONTENT_BYTES = 2000
_ROOM_FOR_THE_REST = len("\nand 1000 more")
_NAME_BYTES = 120
_MAX_LINES = 10
_SUPPRESS_EMBEDS = 1 << 2


def message(games: Sequence[Mapping[str, Any]], site_url: str | None) -> dict[str, Any]:
    """Return ``content`` for people, and ``games`` for programs."""
    lines: list[str] = []
    link = [f"<{site_url}/>"] if site_url else []
    room = _CONTENT_BYTES - _ROOM_FOR_THE_REST - len("\n".join(["", *link]).encode())
    for line in map(_line, games[:_MAX_LINES]):
        room -= len(line.encode()) + 1
        if room >= 0:
            lines.append(line)
    if rest := len(games) - len(lines):
        lines.append(f"and {rest} more")
    return {
        "content": "\n".join(lines + link),
        "allowed_mentions": {"parse": []},
        "flags": _SUPPRESS_EMBEDS,
        "games": games,
    }


def _line(game: Mapping[str, Any]) -> str:
    """
    Describe a game, with the stranger's text in a code span, where it is only text.

    Escaping would not do, since a bare URL would still become a link. The span has
    our own brackets in it, so it is never empty, whatever characters Discord strips.
    """
    line = f"New game: `{_literal(game['name'])} ({_literal(game['game'])})`"
    if game["max_players"]:
        line += f", {game['players']}/{game['max_players']} players"
    if game["host"]:
        line += f", at `{join_host_port(game['host'], game['port'])}`"
    return line


def _literal(text: str) -> str:
    """Shorten a name, and replace its backticks, which alone can end a code span."""
    return cut(text.replace("`", "'").encode(), _NAME_BYTES).decode() or "?"
