"""Running one coroutine under the reactor."""

import signal
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import click
from twisted.internet.defer import CancelledError, Deferred
from twisted.python.failure import Failure

from gamelobby.tools import steady_clock

T = TypeVar("T")

# SIGBREAK is Windows's Ctrl-Break, and how one program there asks another to stop.
_ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGBREAK")


class Interrupted(click.Abort):
    """A signal ended the command, which has had time to sign off."""


def run(main: Callable[[Any], Coroutine[Any, Any, T]]) -> T:
    """Return the result of ``main(reactor)``. A signal cancels it."""
    from twisted.internet import reactor as untyped

    reactor: Any = untyped
    steady_clock(reactor)
    outcome: list[T | Failure] = []

    task: Deferred[Any] = Deferred()
    task.addCallback(lambda _: Deferred.fromCoroutine(main(reactor)))
    task.addBoth(outcome.append).addBoth(lambda _: reactor.stop())
    for name in _ENDING_SIGNALS:
        if number := getattr(signal, name, None):
            signal.signal(number, lambda *_: reactor.callFromThread(task.cancel))
    reactor.callWhenRunning(task.callback, None)
    reactor.run(installSignalHandlers=False)
    if not isinstance(outcome[0], Failure):
        return outcome[0]
    if outcome[0].check(CancelledError):
        raise Interrupted
    outcome[0].raiseException()
