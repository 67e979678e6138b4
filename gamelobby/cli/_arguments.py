"""The options that several commands share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from gamelobby.levels._settings import parse_url
from gamelobby.net._address import split_host_port
from gamelobby.ogc._wire import DEFAULT_PORT as OGC_PORT
from gamelobby.torque._messages import DEFAULT_PORT as TORQUE_PORT

F = TypeVar("F", bound=Callable[..., Any])
Address = tuple[str, int]

BYTE = click.IntRange(0, 255)


def _seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(f"{text} is not a positive number")
    return float(text)


def endpoint(default_port: int) -> Callable[[str], tuple[str, int]]:
    return lambda text: split_host_port(text, default_port)


def seconds_option(name: str, default: float | None, help: str) -> Callable[[F], F]:
    return click.option(
        name, type=_seconds, metavar="S", default=default, show_default=True, help=help
    )


def list_options(command: Callable[..., None]) -> Callable[..., None]:
    for name, port, what in (
        ("torque", TORQUE_PORT, "A Torque master."),
        ("ogc", OGC_PORT, "An OGC server."),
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


def require_one(ogc_at: Address | None, torque_at: Address | None) -> None:
    if bool(ogc_at) == bool(torque_at):
        raise click.UsageError("give either --ogc or --torque")


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
cache_option = click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where to keep levels. By default, ~/.cache/gamelobby.",
)
levels_url_option = click.option(
    "--levels-url",
    type=parse_url,
    metavar="URL",
    help="The folder that holds NAME.zip.",
)
