"""Running one coroutine under the reactor, and the options that commands share."""

import math
import signal
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

import click
from twisted.internet.defer import CancelledError, Deferred
from twisted.python.failure import Failure

from gamelobby.levels._settings import parse_url
from gamelobby.net._address import split_host_port

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class Interrupted(Exception):
    """SIGINT or SIGTERM ended the command, which has had time to sign off."""


def run(main: Callable[[Any], Coroutine[Any, Any, T]]) -> T:
    """Return the result of ``main(reactor)``. A signal cancels it."""
    from twisted.internet import reactor as untyped

    reactor: Any = untyped
    outcome: list[T | Failure] = []

    task: Deferred[Any] = Deferred()
    task.addCallback(lambda _: Deferred.fromCoroutine(main(reactor)))
    task.addBoth(outcome.append).addBoth(lambda _: reactor.stop())
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: reactor.callFromThread(task.cancel))
    reactor.callWhenRunning(task.callback, None)
    reactor.run(installSignalHandlers=False)
    if not isinstance(outcome[0], Failure):
        return outcome[0]
    if outcome[0].check(CancelledError):
        raise Interrupted
    outcome[0].raiseException()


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
