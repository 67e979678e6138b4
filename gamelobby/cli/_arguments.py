"""The options that several commands share."""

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
    from gamelobby import ogc, torque  # The other commands need not wait for these.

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
