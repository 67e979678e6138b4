"""The options with which ``play`` and ``bots`` join a game."""

from collections.abc import Callable
from typing import Any

import click

from gamelobby import potato
from gamelobby.cli._arguments import cache_option
from gamelobby.levels import parse_url


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise ValueError(f"{text!r} is not KEY=VALUE")
    return key, value


def joining_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command ``--cache``, and the options that :func:`for_join` reads."""
    room = click.option("--room", metavar="CODE", help="Enter the room with this code.")
    new_room = click.option(
        "--new-room", is_flag=True, help="Open a private room, and print its code."
    )
    text = "Tell the world something, such as a password. It may be repeated."
    option = click.option(
        "--option", type=_pair, multiple=True, metavar="KEY=VALUE", help=text
    )
    text = "The folder that holds NAME.zip."
    levels_url = click.option("--levels-url", type=parse_url, metavar="URL", help=text)
    return room(new_room(option(cache_option(levels_url(command)))))


def for_join(
    room: str | None, new_room: bool, option: Any, levels_url: str | None
) -> dict[str, Any]:
    """Turn the options into arguments of ``potato.join``."""
    if room is not None and new_room:
        raise click.UsageError("give either --room or --new-room")
    if room is not None and not (room := room.strip()):
        raise click.UsageError("--room is empty")
    wanted = potato.NEW_PRIVATE_ROOM if new_room else room
    return {"room": wanted, "options": dict(option), "levels_url": levels_url}
