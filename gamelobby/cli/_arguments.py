"""
The options that several commands share.

A protocol is imported inside the function that needs it, so that no command waits
for another's imports.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from gamelobby.config import parse_duration
from gamelobby.net import Socket, split_host_port
from gamelobby.text import parse_encoding

F = TypeVar("F", bound=Callable[..., Any])

BYTE = click.IntRange(0, 255)


def endpoint(default_port: int) -> Callable[[str], Socket]:
    """Return the type of an argument that is ``HOST`` or ``HOST:PORT``."""
    return lambda text: split_host_port(text, default_port)


def seconds_option(name: str, default: float | None, help: str) -> Callable[[F], F]:
    """Return an option that takes a time, in seconds or with a unit."""
    return click.option(
        name,
        type=lambda given: parse_duration(str(given)),
        metavar="S",
        default=default,
        show_default=True,
        help=help,
    )


def list_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command ``--ogc`` and ``--torque``, as *ogc_at* and *torque_at*."""
    from gamelobby import ogc, torque

    for name, port, what in (
        ("torque", torque.DEFAULT_PORT, "A Torque master."),
        ("ogc", ogc.DEFAULT_PORT, "An OGC server."),
    ):
        option = click.option(
            f"--{name}",
            f"{name}_at",
            type=endpoint(port),
            metavar="HOST[:PORT]",
            help=what,
        )
        command = option(command)
    return command


def require_one(ogc_at: Socket | None, torque_at: Socket | None) -> None:
    """Refuse a command that names both lists, or neither."""
    if bool(ogc_at) == bool(torque_at):
        raise click.UsageError("give either --ogc or --torque")


def encoded(text: str, encoding: str) -> bytes:
    """Return an argument as a game would send it. Bytes that were not text stay."""
    try:
        return text.encode(encoding, "surrogateescape")
    except UnicodeError:
        raise click.UsageError(f"{text} cannot be written in {encoding}") from None


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise ValueError(f"{text!r} is not KEY=VALUE")
    return key, value


def room_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that :func:`admission` reads."""
    room = click.option("--room", metavar="CODE", help="Enter the room with this code.")
    new_room = click.option(
        "--new-room", is_flag=True, help="Open a private room, and print its code."
    )
    option = click.option(
        "--option",
        "options",
        type=_pair,
        multiple=True,
        metavar="KEY=VALUE",
        help="Tell the world something, such as a password. It may be repeated.",
    )
    return room(new_room(option(command)))


def levels_url_option(command: F) -> F:
    """Give a command ``--levels-url``."""
    from gamelobby.levels import parse_url

    text = "The folder that holds NAME.zip."
    option = click.option("--levels-url", type=parse_url, metavar="URL", help=text)
    return option(command)


def admission(
    room: str | None, new_room: bool, options: tuple[tuple[str, str], ...]
) -> dict[str, Any]:
    """Turn :func:`room_options` into the arguments of ``potato.join``."""
    from gamelobby import potato

    if room is not None and new_room:
        raise click.UsageError("give either --room or --new-room")
    if room is not None and not (room := room.strip()):
        raise click.UsageError("--room is empty")
    wanted = potato.NEW_PRIVATE_ROOM if new_room else room
    return {"room": wanted, "options": dict(options)}


@contextmanager
def as_usage(doing: str) -> Iterator[None]:
    """Report a ``ValueError`` from a client as a mistake in the command's arguments."""
    try:
        yield
    except ValueError as error:
        raise click.UsageError(f"cannot {doing}: {error}") from None


encoding_option = click.option(
    "--text-encoding",
    "encoding",
    type=parse_encoding,
    default="utf-8",
    show_default=True,
    metavar="NAME",
    help="The encoding that the game uses for names.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
cache_option = click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where to keep levels. By default, your user's cache folder.",
)
